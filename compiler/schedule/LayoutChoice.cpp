#include "compiler/schedule/LayoutChoice.h"

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Sends.h"

using namespace mlir;
using namespace attile::tile;
using attile::warp::Digit;

namespace attile {

/// Sixteen bytes of 16-bit elements: the widest access.
constexpr int64_t kLongestRun = 8;

static AxisAttr named(ArrayRef<AxisAttr> axes, AxisAttr axis) {
  const auto *found = std::ranges::find(axes, axis.getName(), &AxisAttr::getName);
  return found == axes.end() ? nullptr : *found;
}

Type layOutLike(Type type, ArrayRef<AxisAttr> wider) {
  return typeOver(
      llvm::map_to_vector(axesOf(type), [&](AxisAttr axis) { return named(wider, axis); }),
      elementOf(type));
}

LayoutChoice::LayoutChoice(warp::BlockOp block, int64_t warpgroups) : warpgroups(warpgroups) {
  const GridSchedule schedule = scheduleOf(block);
  auto fixAccumulator = [&](Type tile, AxisAttr rows) {
    AxisAttr columns = withoutAxis(axesOf(tile), rows.getName())[0];
    fix({warp::asRows(rows, schedule.across ? 1 : warpgroups),
         warp::asColumns(columns, schedule.sharersOf(columns.getSize()))});
  };
  // The tensor cores dictate the layouts of their accumulators, and of operands in registers.
  block.walk([&](warp::MmaOp op) {
    auto held = dyn_cast<TileType>(op.getLhs().getType());
    ArrayRef<AxisAttr> left =
        held ? held.getAxes() : cast<warp::BufferType>(op.getLhs().getType()).getAxes();
    AxisAttr rows = withoutAxis(left, op.getAxisAttr())[0];
    SmallVector<Type> tiles(op.getType().getTiles());
    if (held)
      tiles.push_back(held);
    for (Type tile : tiles)
      fixAccumulator(tile, rows);
  });
  block.walk([&](warp::SendOp op) {
    Type tile = op.getInput().getType();
    if (Attribute rows = op->removeAttr(kSentRowsAttr))
      fixAccumulator(tile, findAxis(tile, cast<StringAttr>(rows)));
  });

  // One warp deals the rows that it fetches out to its lanes.
  block.walk([&](Operation *op) {
    if (isa<warp::GatherOp, warp::FillPagesOp>(op))
      for (AxisAttr rows : unionOfAxes(op->getOperandTypes()))
        fix(warp::withDigits(rows,
                             {{warp::kWarpThreads, 1}, {rows.getSize() / warp::kWarpThreads}}));
  });

  auto fixLine = [&](auto op) {
    // A line is longer than the warps are many.
    const auto [warps, line] = std::ranges::minmax(axesOf(op.getLine()), {}, &AxisAttr::getSize);
    fix({warp::withDigits(warps, Digit{warps.getSize(), warp::kWarpThreads}),
         warp::withDigits(line, {{warp::kWarpThreads, 1}, {line.getSize() / warp::kWarpThreads}})});
  };
  block.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<warp::SpreadOp, warp::CollectOp>(fixLine);
  });

  SmallVector<Axes> others;
  block.walk([&](Operation *op) {
    if (auto axis = op->getAttrOfType<StringAttr>(warp::kContiguousAttr))
      ++contiguous[axis];
    for (Type type : op->getResultTypes())
      others.emplace_back(axesOf(type));
    if (isa<StoreOp>(op))
      others.push_back(unionOfAxes(op->getOperandTypes()));
    // Partial sums stay in the threads that made them.
    auto reduce = dyn_cast<ReduceOp>(op);
    if (const Axes *input =
            reduce && reduce.getPartsAxis() ? supersetOf(axesOf(reduce.getInput())) : nullptr) {
      Axes result = withoutAxis(*input, reduce.getAxisAttr());
      AxisAttr summed = named(*input, findAxis(reduce.getInput().getType(), reduce.getAxisAttr()));
      result.push_back(warp::withDigits(
          reduce.getPartsAxis(), llvm::filter_to_vector(warp::digitsOf(summed), [](Digit digit) {
            return !digit.isRegister();
          })));
      fix(result);
    }
  });
  std::ranges::stable_sort(others, std::greater(), &Axes::size);
  for (const Axes &axes : others)
    if (!supersetOf(axes))
      fix(spread(axes));
}

void LayoutChoice::fix(ArrayRef<AxisAttr> axes) {
  if (!supersetOf(axes))
    sets.emplace_back(axes);
}

const Axes *LayoutChoice::supersetOf(ArrayRef<AxisAttr> axes) const {
  const auto *found = llvm::find_if(sets, [&](const Axes &set) {
    return llvm::all_of(axes, [&](AxisAttr axis) { return named(set, axis); });
  });
  return found == sets.end() ? nullptr : found;
}

/// Lanes go along memory, so that accesses coalesce. Warps go across it, so that a reduction along
/// it stays in one warp.
Axes LayoutChoice::spread(Axes axes) const {
  std::ranges::stable_sort(axes, std::greater(), [&](AxisAttr axis) {
    return std::pair(contiguous.lookup(axis.getName()), axis.getSize());
  });
  SmallVector<SmallVector<Digit>> digits(axes.size());
  auto left = llvm::map_to_vector(axes, [](AxisAttr axis) { return axis.getSize(); });
  auto take = [&](size_t i, int64_t most, int64_t stride) {
    const int64_t size = std::gcd(left[i], most);
    digits[i].push_back({size, stride});
    left[i] /= size;
    return size;
  };

  const int64_t threads = warpgroups * warp::kWarpgroupThreads;
  const int64_t each = std::max<int64_t>(llvm::product_of(left) / threads, 1);
  if (!axes.empty())
    take(0, std::min<int64_t>(kLongestRun, llvm::bit_floor<uint64_t>(each)), 0);
  int64_t lanes = 1, warps = 1;
  for (size_t i = 0; i < axes.size(); ++i)
    lanes *= take(i, warp::kWarpThreads / lanes, lanes);
  for (size_t i = axes.size(); i-- > 0;)
    warps *= take(i, threads / warp::kWarpThreads / warps, warp::kWarpThreads * warps);
  for (size_t i = 0; i < axes.size(); ++i) {
    digits[i].push_back({left[i], 0});
    axes[i] = warp::withDigits(axes[i], digits[i]);
  }
  return axes;
}

Type LayoutChoice::of(Type type) const {
  return isa<TileType>(type) ? layOutLike(type, *supersetOf(axesOf(type))) : type;
}

} // namespace attile
