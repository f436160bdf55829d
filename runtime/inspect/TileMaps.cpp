#include "runtime/inspect/TileMaps.h"

#include "compiler/frontend/Source.h"
#include "runtime/Errors.h"
#include "runtime/evaluator/Evaluator.h"
#include "runtime/inspect/TileCensus.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::runtime {
namespace {

using Rows = ArrayRef<TileCensus::Row>;

constexpr size_t kPictureRows = 32, kPictureColumns = 64;

size_t widthOf(Rows rows) {
  size_t width = 0;
  for (const TileCensus::Row &row : rows)
    width = std::max(width, row.tiles.size());
  return width;
}

/// A letter that stands for unlike tiles is that of a partial one.
std::vector<std::string> draw(Rows rows) {
  const size_t height = llvm::divideCeil(rows.size(), kPictureRows),
               width = std::max<size_t>(llvm::divideCeil(widthOf(rows), kPictureColumns), 1);
  std::vector<std::string> picture(llvm::divideCeil(rows.size(), height));
  for (auto [number, row] : llvm::enumerate(rows))
    for (auto [column, kind] : llvm::enumerate(row.tiles)) {
      std::string &line = picture[number / height];
      if (column / width == line.size())
        line += kind;
      else if (line[column / width] != kind)
        line[column / width] = TileCensus::kPartial;
    }
  return picture;
}

/// Returns whether a mask does more than end the loop.
bool tally(const TileCensus &census, TileMap &map) {
  bool isMasked = false;
  Rows largest;
  for (const auto &[indices, rows] : census.planes) {
    if (rows.size() * widthOf(rows) > largest.size() * widthOf(largest))
      largest = rows;
    for (const auto &[tiles, weight] : rows) {
      map.skipped += weight * static_cast<double>(llvm::count(tiles, TileCensus::kSkipped));
      map.partial += weight * static_cast<double>(llvm::count(tiles, TileCensus::kPartial));
      map.full += weight * static_cast<double>(llvm::count(tiles, TileCensus::kFull));
      const StringRef rest = StringRef(tiles).ltrim(TileCensus::kFull);
      isMasked |= !rest.empty() && rest != StringRef(&TileCensus::kPartial, 1);
    }
  }
  if (!isMasked)
    return false;
  const double total = map.skipped + map.partial + map.full;
  for (double *share : {&map.skipped, &map.partial, &map.full})
    *share /= total;
  map.isSampled = census.isSampled;
  map.picture = draw(largest);
  return true;
}

/// Returns what stood in the way, if anything.
std::string run(func::FuncOp kernel, TileCensus &census, const Call &call,
                std::span<const ParameterInfo> parameters, const InspectOptions &options) {
  std::vector<Argument> arguments = call.arguments();
  std::vector<Tensor> tensors;
  for (const int64_t parameter : census.slice.parametersRead()) {
    const DLTensor &view = *call.tensor(parameter);
    if (!options.readsTensors || (!view.data && extentOf(view).size() > 0))
      return fmt::format("they depend on the elements of '{}', which were not given",
                         parameters[parameter].name);
    const DLTensor &copy = tensors.emplace_back(Tensor::copyOf(view, kCpu, options.stream)).view();
    auto &argument = std::get<TensorArgument>(arguments[parameter]);
    argument.data = copy.data;
    argument.strides = stridesOf(copy);
  }

  std::vector<std::unique_ptr<void, decltype(&std::free)>> scratch;
  auto allocate = [&](ElementType, ArrayRef<int64_t>, size_t bytes) {
    return scratch.emplace_back(std::calloc(bytes, 1), std::free).get();
  };
  const std::string error =
      llvm::toString(evaluate(kernel, arguments, allocate, {.observer = &census}).takeError());
  return census.gaveUp ? "there are too many to count" : error;
}

std::string describe(AxisAttr axis) {
  return axis ? fmt::format("{}={}", axis.getName().getValue(), axis.getSize()) : "";
}

} // namespace

std::vector<TileMap> mapTiles(func::FuncOp kernel, const Call &call,
                              std::span<const ParameterInfo> parameters,
                              const InspectOptions &options) {
  std::vector<TileMap> maps;
  kernel.walk<WalkOrder::PreOrder>([&](ForOp loop) {
    TileCensus census(loop);
    const frontend::Trace trace = frontend::traceOf(loop.getLoc());
    if (trace.empty() || (census.masks.empty() && loop.getVisiting().empty()))
      return;
    TileMap map = {.place = fmt::format("{}:{}:{}", trace[0].file, trace[0].line, trace[0].column),
                   .rows = describe(census.rowAxis),
                   .columns = describe(loop.getAxis()),
                   .problem = run(kernel, census, call, parameters, options)};
    if (!map.problem.empty() || tally(census, map))
      maps.push_back(std::move(map));
  });
  return maps;
}

} // namespace attile::runtime
