#include "compiler/schedule/Strips.h"

#include "compiler/analysis/Matchers.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// How far `isMultipleOf` looks.
constexpr int kSearchDepth = 8;

std::optional<Tail> Tail::match(Value value, Scalar fill) {
  MapOp select = mapOf(value, Function::Select);
  MapOp test = select ? mapOf(select.getInputs()[0], Function::Lt) : nullptr;
  auto positions = test ? test.getInputs()[0].getDefiningOp<PositionsOp>() : nullptr;
  if (!positions || !axesOf(test.getInputs()[1]).empty() ||
      constantOf(select.getInputs()[2]) != fill ||
      select.getInputs()[1].getType() != value.getType())
    return std::nullopt;
  return Tail{select.getInputs()[1], test.getInputs()[1], positions};
}

Value Tail::peel(Value value, SmallVectorImpl<Tail> &tails) {
  while (const std::optional<Tail> tail = match(value, identityOf(Function::Add, elementOf(value))))
    value = tails.emplace_back(*tail).input;
  return value;
}

std::optional<Strip> Strip::match(Value subscript) {
  Strip strip;
  const std::optional<Tail> tail = Tail::match(subscript, int64_t{-1});
  if (tail) {
    subscript = tail->input;
    strip.limit = tail->limit;
  }
  while (auto map = subscript.getDefiningOp<MapOp>()) {
    const bool adds = map.getFunction() == Function::Add;
    if (!adds && map.getFunction() != Function::Sub)
      return std::nullopt;
    Value tile = map.getInputs()[0], scalar = map.getInputs()[1];
    if (adds && axesOf(tile).empty())
      std::swap(tile, scalar);
    if (!axesOf(scalar).empty())
      return std::nullopt;
    (adds ? strip.added : strip.subtracted).push_back(scalar);
    subscript = tile;
  }
  strip.positions = subscript.getDefiningOp<PositionsOp>();
  if (!strip.positions || (tail && tail->positions != strip.positions))
    return std::nullopt;
  return strip;
}

Value Strip::offset(tile::Builder &b, Value position) const {
  for (Value term : added)
    position = b.add(position, term);
  for (Value term : subtracted)
    position = b.sub(position, term);
  return position;
}

static bool isMultipleOf(Value value, int64_t n, int depth = kSearchDepth) {
  if (std::optional<int64_t> constant = integerOf(value))
    return *constant % n == 0;
  if (depth == 0)
    return false;
  auto holds = [&](Value input) { return isMultipleOf(input, n, depth - 1); };
  if (auto index = dyn_cast<BlockArgument>(value))
    return index.getArgNumber() == 0 &&
           TypeSwitch<Operation *, bool>(index.getOwner()->getParentOp())
               .Case<GridOp, ForOp>([&](auto loop) {
                 AxisAttr axis = loop.getAxisAttr();
                 return axis && axis.getSize() % n == 0 && holds(loop.getLower());
               })
               .Default(false);
  if (MapOp product = mapOf(value, Function::Mul))
    return llvm::any_of(product.getInputs(), holds);
  auto map = value.getDefiningOp<MapOp>();
  using enum Function;
  return map && llvm::is_contained({Add, Sub, Min, Max, Neg}, map.getFunction()) &&
         llvm::all_of(map.getInputs(), holds);
}

bool Strip::startsAtMultipleOf(int64_t n) {
  auto holds = [&](Value term) { return isMultipleOf(term, n); };
  return holds(positions.getStart()) && llvm::all_of(added, holds) &&
         llvm::all_of(subtracted, holds);
}

} // namespace attile
