// Lists the schedules worth trying for a kernel. The list depends on the kernel alone, and only its
// order on the arguments, so that changing lengths leads to a handful of programs at most.
#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/CostModel.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {
namespace {

/// The length that stands for "long", and for a length that only the device knows.
constexpr int64_t kTypicalExtent = 8192;
/// Elements of a tile for each thread, without the tensor cores; and the most that compiles
/// quickly.
constexpr int64_t kPlainElements = 32, kMostElements = 2048;
/// The elements that four warpgroups hold with ease.
constexpr int64_t kRoomyTile = 4 * warp::kWarpgroupThreads * kPlainElements;
constexpr int64_t kWidths[] = {256, 192, 176, 160, 144, 128, 112, 96, 80, 64, 48, 32, 16};

class Chooser {
public:
  Chooser(GridOp grid, const Target &target, StringRef overrides)
      : grid(grid), axes(grid), target(target), overrides(overrides) {}

  llvm::Expected<std::vector<GridSchedule>> rank(HostValues &values) {
    if (llvm::Error error = GridSchedule().set(overrides))
      return error;
    auto actual = [&](Operation *op) {
      const std::optional<Scalar> lower = values.get(op->getOperand(0)),
                                  upper = values.get(op->getOperand(1));
      return lower && upper
                 ? std::max<int64_t>(applyToIntegers(Function::Sub, std::get<int64_t>(*upper),
                                                     std::get<int64_t>(*lower)),
                                     1)
                 : kTypicalExtent;
    };
    std::vector<GridSchedule> ranked, fallbacks;
    for (const int64_t warpgroups : {2, 3, 1}) {
      std::vector<GridSchedule> fitting = withTensorCores(warpgroups);
      sortByTime(fitting,
                 [](Operation *op) { return op->hasAttr("axis") ? 8 * kTypicalExtent : 64; });
      for (auto [place, schedule] : llvm::enumerate(ArrayRef(fitting).take_front(2)))
        (place == 0 ? ranked : fallbacks).push_back(schedule);
    }
    sortByTime(ranked, actual);
    sortByTime(fallbacks, actual);
    llvm::append_range(ranked, fallbacks);
    if (GridSchedule last = plain(); CostModel(grid, axes, last).largestTile() <=
                                     kMostElements * last.warpgroups * warp::kWarpgroupThreads)
      ranked.push_back(last);
    return ranked;
  }

  bool hasAxis(StringRef name) { return axes.contains(StringAttr::get(grid.getContext(), name)); }

private:
  GridSchedule overridden(GridSchedule schedule) {
    llvm::cantFail(schedule.set(overrides));
    std::erase_if(schedule.sizes, [&](const auto &size) { return !hasAxis(size.first); });
    return schedule;
  }

  void sortByTime(std::vector<GridSchedule> &schedules, Extents extents) const {
    std::vector<std::pair<double, GridSchedule>> timed;
    for (const GridSchedule &schedule : schedules)
      timed.emplace_back(CostModel(grid, axes, schedule).cycles(extents, target.multiprocessors),
                         schedule);
    std::ranges::stable_sort(timed, {}, &std::pair<double, GridSchedule>::first);
    llvm::copy(llvm::make_second_range(timed), schedules.begin());
  }

  bool fits(const GridSchedule &schedule) const {
    const CostModel model(grid, axes, schedule);
    return model.registers() <= schedule.registers() && model.sharedBytes() <= target.sharedBytes;
  }

  bool plays(AxisAttr axis, StringAttr Product::*part) const {
    return llvm::any_of(axes.products(),
                        [&](const Product &it) { return it.*part == axis.getName(); });
  }

  /// The leanest schedule with these tiles. Whole axes of columns are cut to `widest`.
  GridSchedule lean(int64_t warpgroups, int64_t width, int64_t widest) {
    GridSchedule schedule = {.warpgroups = warpgroups,
                             .cores = 1,
                             .stages = 2,
                             .overlap = 2,
                             .turns = 1,
                             .tensorize = 1};
    for (auto [axis, binder] : axes.all()) {
      const bool isColumns = plays(axis, &Product::columns);
      if (!axis.isSized())
        schedule.sizes[axis.getName().str()] = plays(axis, &Product::rows)
                                                   ? warp::kMmaRows * warpgroups
                                               : isColumns                    ? width
                                               : plays(axis, &Product::depth) ? 64
                                                                              : 16;
      else if (isColumns && axis.getSize() > widest && axes.canCut(axis.getName()))
        schedule.sizes[axis.getName().str()] = llvm::alignTo(
            llvm::divideCeil(axis.getSize(), llvm::divideCeil(axis.getSize(), widest)), 32);
    }
    return overridden(schedule);
  }

  std::vector<GridSchedule> withTensorCores(int64_t warpgroups) {
    std::vector<GridSchedule> fitting;
    if (axes.products().empty())
      return fitting;
    for (const int64_t width : kWidths) {
      GridSchedule schedule = lean(warpgroups, width, warp::kMmaMaxColumns);
      // What the user fixed is tried even where the model has its doubts.
      const bool isFixed =
          schedule.sizes == lean(warpgroups, 2 * width, warp::kMmaMaxColumns).sizes;
      if (!schedule.cores || schedule.warpgroups != warpgroups ||
          !(fits(schedule) || (isFixed && !overrides.empty())))
        continue;
      // Spend what is left, on what gains most first.
      using Upgrade = std::pair<int64_t GridSchedule::*, int64_t>;
      for (auto [field, value] : std::initializer_list<Upgrade>{{&GridSchedule::hold, 1},
                                                                {&GridSchedule::send, 1},
                                                                {&GridSchedule::send, 2},
                                                                {&GridSchedule::prefetch, 2},
                                                                {&GridSchedule::stages, 3},
                                                                {&GridSchedule::stages, 4},
                                                                {&GridSchedule::send, 4}}) {
        GridSchedule better = schedule;
        better.*field = value;
        // An operand that is held gives its slot back at once.
        if (field == &GridSchedule::prefetch && schedule.hold)
          continue;
        if (better = overridden(better); fits(better))
          schedule = better;
      }
      if (!llvm::is_contained(fitting, schedule))
        fitting.push_back(schedule);
    }
    return fitting;
  }

  /// Halves whole axes, the longest first, while that shrinks tiles that are too large.
  void cutWholeAxes(GridSchedule &schedule) {
    auto excess = [&](const GridSchedule &it) {
      const CostModel model(grid, axes, it);
      return std::max(model.largestTile(), kRoomyTile) +
             std::max(model.sharedBytes(), target.sharedBytes / 2);
    };
    SmallVector<std::pair<int64_t, std::string>> cuttable;
    for (auto [axis, binder] : axes.all())
      if (axes.canCut(axis.getName()))
        cuttable.emplace_back(llvm::PowerOf2Ceil(axis.getSize()), axis.getName().str());
    while (!cuttable.empty()) {
      auto *longest = std::ranges::max_element(cuttable);
      GridSchedule smaller = schedule;
      smaller.sizes[longest->second] = longest->first /= 2;
      if (longest->first > 0 && excess(smaller) < excess(schedule))
        schedule = smaller;
      else
        cuttable.erase(longest);
    }
  }

  /// Grows tiles evenly if they are multiplied, and otherwise along memory first.
  GridSchedule plain() {
    GridSchedule schedule;
    DenseSet<StringAttr> contiguous;
    auto note = [&](auto access) {
      const int64_t unit = access.getTensor().getType().getUnitDim();
      if (unit >= 0 && !contains<MmaOp>(grid))
        for (AxisAttr axis : axesOf(access.getSubscripts()[unit]))
          contiguous.insert(axis.getName());
    };
    grid.walk([&](Operation *op) { TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>(note); });

    SmallVector<StringAttr> growing;
    for (auto [axis, binder] : axes.all())
      if (!axis.isSized()) {
        growing.push_back(axis.getName());
        schedule.sizes[axis.getName().str()] = 1;
      }
    cutWholeAxes(schedule);
    // Whole axes alone may need more threads.
    const int64_t least = CostModel(grid, axes, schedule).largestTile();
    while (schedule.warpgroups < 4 &&
           least > 2 * kPlainElements * schedule.warpgroups * warp::kWarpgroupThreads)
      schedule.warpgroups *= 2;
    const int64_t most =
        std::max(least, kPlainElements * schedule.warpgroups * warp::kWarpgroupThreads);
    while (!growing.empty()) {
      auto *next = std::ranges::min_element(growing, {}, [&](StringAttr axis) {
        return schedule.sizes[axis.str()] * (contiguous.contains(axis) ? 1 : 256);
      });
      GridSchedule larger = schedule;
      larger.sizes[next->str()] *= 2;
      const CostModel model(grid, axes, larger);
      if (model.largestTile() <= most && larger.sizes[next->str()] <= most &&
          model.sharedBytes() <= target.sharedBytes / 2)
        schedule = larger;
      else
        growing.erase(next);
    }
    return overridden(schedule);
  }

  GridOp grid;
  GridAxes axes;
  const Target &target;
  StringRef overrides;
};

} // namespace

llvm::Expected<std::vector<Schedule>> rankSchedules(func::FuncOp kernel,
                                                    ArrayRef<Argument> arguments,
                                                    const Target &target, StringRef overrides) {
  HostValues values(arguments);
  std::vector<std::vector<GridSchedule>> ranks;
  GridSchedule unknown;
  for (StringRef part : llvm::split(overrides, ';'))
    if (llvm::Error error = unknown.set(part))
      return error;
  const bool isShared = !overrides.contains(';');
  size_t longest = 1;
  for (GridOp grid : topGridsOf(kernel)) {
    Chooser chooser(grid, target, overrides.split(';').first);
    overrides = isShared ? overrides : overrides.split(';').second;
    std::erase_if(unknown.sizes, [&](const auto &size) { return chooser.hasAxis(size.first); });
    if (llvm::Error error = chooser.rank(values).moveInto(ranks.emplace_back()))
      return error;
    if (ranks.back().empty()) {
      grid.emitError("the tiles of this grid fit no schedule: one has more than 2^20 elements")
              .attachNote()
          << "use a `tiles` loop in place of one of its `arange` axes";
      return llvm::createStringError("");
    }
    longest = std::max(longest, ranks.back().size());
  }
  if (!unknown.sizes.empty())
    return llvm::createStringError(fmt::format(
        "error: '{}' is neither an axis of the kernel nor a schedule setting\nnote: the settings "
        "are {}",
        unknown.sizes.begin()->first,
        llvm::join(llvm::map_range(GridSchedule::settings(),
                                   [](auto &setting) { return StringRef(setting.name); }),
                   ", ")));

  std::vector<Schedule> schedules(longest);
  for (auto [place, schedule] : llvm::enumerate(schedules))
    for (const std::vector<GridSchedule> &rank : ranks)
      schedule.grids.push_back(rank[std::min(place, rank.size() - 1)]);
  return schedules;
}

} // namespace attile
