#include "compiler/schedule/Feeds.h"

#include "compiler/schedule/GridAxes.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

Value beforeWidening(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  const bool widens = cast && isa<Float16Type, BFloat16Type>(elementOf(value)) &&
                      elementOf(cast.getInput()).getIntOrFloatBitWidth() == 8;
  return widens ? cast.getInput() : value;
}

std::optional<Feed> Feed::of(Value value, const GridSchedule &schedule, IntegerRanges &ranges,
                             StringRef &why, StringAttr depth, bool mayTranspose) {
  Value loaded = schedule.assist ? beforeWidening(value) : value;
  Feed feed;
  feed.element = elementOf(loaded);
  if (std::optional<Box> box = Box::ofLoad(loaded, ranges, why))
    feed.source = *box;
  else if (auto gather = schedule.assist ? Gather::ofLoad(loaded, ranges) : std::nullopt)
    feed.source = *gather;
  else
    return std::nullopt;

  why = "";
  feed.transposed = elementOf(value).isFloat(8) && feed.sourceColumns().getName() != depth;
  if (feed.transposed && !(schedule.assist && mayTranspose))
    why = "its summed axis does not run along the stride of 1, as 8-bit products need";
  else if (loaded != value && feed.sourceColumns().getSize() % 16 != 0)
    why = "its rows are too short to be widened on the way";
  return why.empty() ? std::optional(feed) : std::nullopt;
}

AxisAttr Feed::sourceRows() {
  return std::visit([](auto &it) { return it.rows(); }, source);
}

AxisAttr Feed::sourceColumns() {
  return std::visit([](auto &it) { return it.columns(); }, source);
}

static warp::RingOp createRing(warp::BlockOp block, Location place, warp::BufferType type,
                               int64_t slots) {
  tile::Builder top(place, OpBuilder::atBlockBegin(block.getBody()));
  if (!isa<warp::RingOp>(block.getBody()->front()))
    top.setInsertionPoint(warp::SyncOp::create(top, /*everyone=*/true));
  return warp::RingOp::create(top, warp::RingType::get(top.getContext(), type, slots));
}

Value passAround(tile::Builder &b, Value value, warp::BufferType type) {
  auto block = b.getBlock()->getParent()->getParentOfType<warp::BlockOp>();
  warp::RingOp ring = createRing(block, b.getLoc(), type, /*slots=*/1);
  ring.setFillers(scheduleOf(block).warpgroups * warp::kWarpgroupWarps);
  warp::PutOp::create(b, ring, value);
  return warp::AcquireOp::create(b, type, ring);
}

Value streamLine(tile::Builder &b, LoadOp load, IntegerRanges &ranges) {
  auto block = load->getParentOfType<warp::BlockOp>();
  const GridSchedule schedule = scheduleOf(block);
  std::optional<Box> box = schedule.hasProducers() ? Box::ofLine(load, ranges) : std::nullopt;
  if (!box)
    return {};
  auto type = warp::BufferType::get(b.getContext(), box->columns(), elementOf(load.getType()),
                                    /*swizzle=*/0, false);
  Value ring = createRing(block, load.getLoc(), type, schedule.stages);
  warp::FillOp::create(b, ring, box->createMap(1, 0), box->coordinates(b));
  Value buffer = warp::AcquireOp::create(b, type, ring);
  Value line = warp::ReadOp::create(b, load.getType(), buffer, Value());
  warp::ReleaseOp::create(b, buffer);
  return line;
}

Value Feed::stream(tile::Builder &b, warp::BufferType type, bool repeats) {
  auto block = b.getBlock()->getParent()->getParentOfType<warp::BlockOp>();
  const GridSchedule schedule = scheduleOf(block);
  const bool converts = transposed || element != type.getElementType();
  const warp::BufferType fetched =
      converts ? operandBuffer(sourceRows(), sourceColumns(), element, /*sumsColumns=*/false)
               : type;
  warp::RingOp ring =
      createRing(block, b.getLoc(), fetched, repeats ? schedule.stages : schedule.prefetch);

  Value stray;
  if (Box *box = std::get_if<Box>(&source)) {
    warp::FillOp::create(b, ring, box->createMap(fetched.getRows(), fetched.getSwizzle()),
                         box->coordinates(b));
    stray = box->firstStrayRow(b);
  } else {
    stray = std::get<Gather>(source).fill(b, ring);
  }
  if (converts) {
    Value source =
        std::exchange(ring, createRing(block, b.getLoc(), type, repeats ? kConvertedSlots : 1));
    warp::ConvertOp::create(b, ring, source, std::exchange(stray, {}));
  }
  Value buffer = warp::AcquireOp::create(b, type, ring);
  if (stray)
    warp::ClearOp::create(b, buffer, stray);
  return buffer;
}

} // namespace attile
