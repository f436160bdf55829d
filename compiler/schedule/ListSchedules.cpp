#include "compiler/schedule/ListSchedules.h"

#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Feeds.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// Elements of a tile for each thread, without the tensor cores; and the most that compiles
/// quickly.
constexpr int64_t kPlainElements = 32, kMostElements = 2048;
/// The elements that four warpgroups hold with ease.
constexpr int64_t kRoomyTile = 4 * warp::kWarpgroupThreads * kPlainElements;
/// The most slots of a ring.
constexpr int64_t kDeepRing = 8;
/// Tiles are unrolled, and the assembler takes a minute over a few times this many.
constexpr int64_t kMostInstructions = 6000;
constexpr int64_t kWidths[] = {256, 192, 176, 160, 144, 128, 112, 96, 80, 64, 48, 32, 16};

ScheduleLister::ScheduleLister(GridOp grid, Target target, StringRef overrides)
    : grid(grid), axes(grid), target(std::move(target)), overrides(overrides) {}

bool ScheduleLister::hasAxis(StringRef name) const {
  return axes.contains(StringAttr::get(grid->getContext(), name));
}

GridSchedule ScheduleLister::overridden(GridSchedule schedule) const {
  llvm::cantFail(schedule.set(overrides));
  std::erase_if(schedule.sizes, [&](const auto &size) { return !hasAxis(size.first); });
  return schedule;
}

bool ScheduleLister::compilesQuickly(const GridSchedule &schedule) const {
  return modelOf(schedule).largestTile() <=
         kMostElements * schedule.warpgroups * warp::kWarpgroupThreads;
}

bool ScheduleLister::fits(const GridSchedule &schedule) const {
  const CostModel model = modelOf(schedule);
  return model.registers() <= schedule.registers() && model.sharedBytes() <= target.sharedBytes &&
         model.instructions() <= kMostInstructions;
}

bool ScheduleLister::stagesInLoop() const {
  return llvm::any_of(axes.products(), [&](const Product &it) {
    auto loop = it.op->getParentOfType<ForOp>();
    return loop && !axes.mayRotate(loop);
  });
}

bool ScheduleLister::plays(AxisAttr axis, StringAttr Product::*part) const {
  return llvm::any_of(axes.products(),
                      [&](const Product &it) { return it.*part == axis.getName(); });
}

GridSchedule ScheduleLister::lean(int64_t warpgroups, int64_t width, int64_t widest) {
  GridSchedule schedule = {
      .warpgroups = warpgroups, .cores = 1, .stages = 2, .overlap = 2, .turns = 1, .tensorize = 1};
  schedule.assist = axes.needsAssistance();
  const bool isNarrow = llvm::any_of(axes.products(), std::mem_fn(&Product::isNarrow));
  // An accumulator that is too wide for one warpgroup, and that cannot be cut.
  schedule.across = warpgroups > 1 && llvm::any_of(axes.all(), [&](GridAxes::Axis it) {
                      return !it.binder && it.attr.getSize() > widest &&
                             plays(it.attr, &Product::columns) && !axes.canCut(it.attr.getName());
                    });
  schedule.tensorize = !isNarrow && !schedule.across;
  // Rotating keeps a tile through the next turn, and such wide tiles have only two slots.
  schedule.overlap = schedule.across ? 0 : schedule.overlap;
  schedule = overridden(schedule);
  for (auto [axis, binder] : axes.all()) {
    const bool isColumns = plays(axis, &Product::columns);
    if (!axis.isSized())
      schedule.sizes[axis.getName().str()] =
          plays(axis, &Product::rows)    ? warp::kMmaRows * (schedule.across ? 1 : warpgroups)
          : isColumns                    ? width
          : plays(axis, &Product::depth) ? (isNarrow ? 128 : 64)
                                         : 16;
    else if (isColumns && axis.getSize() > widest && !schedule.across &&
             axes.canCut(axis.getName()))
      schedule.sizes[axis.getName().str()] = llvm::alignTo(
          llvm::divideCeil(axis.getSize(), llvm::divideCeil(axis.getSize(), widest)), 32);
  }
  return overridden(schedule);
}

void ScheduleLister::addConverters(GridSchedule &schedule) const {
  // One warpgroup of workers has too few rows to keep two of them busy.
  const int64_t most = schedule.warpgroups == 1 ? 2 : 3;
  for (const Product &product : axes.products()) {
    GridSchedule more = schedule;
    more.assist = std::min(more.assist + 1, most);
    if (beforeWidening(product.rhs) != product.rhs && schedule.assist && fits(overridden(more)))
      schedule = overridden(more);
  }
}

bool ScheduleLister::opensAndClosesWithOneTile() const {
  return llvm::any_of(axes.products(), [&](const Product &first) {
    auto loop = dyn_cast<ForOp>(first.op->getParentOp());
    auto closes = [&](const Product &it) {
      return it.rhs == first.rhs && it.depth == first.columns;
    };
    return loop && first.columns == loop.getAxis().getName() &&
           llvm::any_of(axes.products(), closes) && axes.mayRotate(loop);
  });
}

std::vector<GridSchedule> ScheduleLister::withTensorCores(int64_t warpgroups) {
  std::vector<GridSchedule> fitting;
  if (axes.products().empty())
    return fitting;
  for (const int64_t width : kWidths) {
    GridSchedule schedule = lean(warpgroups, width, warp::kMmaMaxColumns);
    // So many exponents at once leave too few warpgroups to hide one another's waits.
    if (width == warp::kMmaMaxColumns && contains<OnlineSoftmaxOp>(grid))
      continue;
    // What the user fixed is tried even where the model has its doubts.
    const bool isFixed = schedule.sizes == lean(warpgroups, 2 * width, warp::kMmaMaxColumns).sizes;
    // Rotating a loop keeps two turns' tiles in registers, which may cost it too much width.
    GridSchedule unrotated = schedule;
    unrotated.overlap = 0;
    if (unrotated = overridden(unrotated); !fits(schedule) && fits(unrotated))
      schedule = unrotated;
    if (llvm::any_of(schedule.sizes, [&](const auto &size) {
          return size.second == width &&
                 width % axes.granuleOf(StringAttr::get(grid.getContext(), size.first), width,
                                        schedule) !=
                     0 &&
                 !isFixed;
        }))
      continue;
    if (!schedule.cores || schedule.warpgroups != warpgroups ||
        !(fits(schedule) || (isFixed && !overrides.empty())))
      continue;
    // Spend what is left, on what gains most first.
    addConverters(schedule);
    using Upgrade = std::pair<int64_t GridSchedule::*, int64_t>;
    for (auto [field, value] : std::initializer_list<Upgrade>{{&GridSchedule::eager, 1},
                                                              {&GridSchedule::hold, 1},
                                                              {&GridSchedule::send, 1},
                                                              {&GridSchedule::send, 2},
                                                              {&GridSchedule::prefetch, 2},
                                                              {&GridSchedule::stages, 3},
                                                              {&GridSchedule::stages, 4},
                                                              {&GridSchedule::send, 4}}) {
      GridSchedule better = schedule;
      better.*field = value;
      // A late product hides the passing of a tile through shared memory.
      if (field == &GridSchedule::eager && stagesInLoop())
        continue;
      // An operand that is held gives its slot back at once.
      if (field == &GridSchedule::prefetch && schedule.hold)
        continue;
      if (better = overridden(better); fits(better))
        schedule = better;
    }
    // Two turns would hold both slots of such a tile, and leave none to fetch the next into.
    if (schedule.stages < 3 && opensAndClosesWithOneTile()) {
      schedule.overlap = 0;
      schedule = overridden(schedule);
    }
    if (!llvm::is_contained(fitting, schedule))
      fitting.push_back(schedule);
  }
  return fitting;
}

std::optional<GridSchedule> ScheduleLister::streaming() {
  std::optional<GridSchedule> best;
  if (axes.products().empty())
    return best;
  // Producers that gather or convert lose time on each tile, so they need wide ones more than many.
  const bool toils = llvm::any_of(axes.products(), [](const Product &product) {
    return GridAxes::needsAssistance(product.rhs, product.depth);
  });
  const int64_t enough = toils ? 2 : kDeepRing / 2;
  for (const int64_t width : {128, 64, 32}) {
    GridSchedule schedule = lean(1, width, warp::kMmaMaxColumns);
    // The ring hides the ends of grid points already, and less code starts sooner.
    schedule.overlap = 1;
    schedule.tensorize = 0;
    if (schedule = overridden(schedule); !schedule.cores || !fits(schedule))
      continue;
    addConverters(schedule);
    for (auto field : {&GridSchedule::hold, &GridSchedule::stages})
      for (GridSchedule more = schedule;
           ++(more.*field) <= (field == &GridSchedule::hold ? 1 : kDeepRing);)
        if (fits(overridden(more)))
          schedule = overridden(more);
    if (!best || (best->stages < enough && schedule.stages > best->stages))
      best = schedule;
  }
  return best;
}

void ScheduleLister::cutWholeAxes(GridSchedule &schedule) {
  // Each cut doubles the work that lacks the axis, so a little room is worth it only in need.
  auto pays = [&](const GridSchedule &smaller) {
    const CostModel before = modelOf(schedule), after = modelOf(smaller);
    const int64_t bytes = before.sharedBytes(), saved = bytes - after.sharedBytes();
    return before.largestTile() > std::max(after.largestTile(), kRoomyTile) ||
           (bytes > target.sharedBytes * 7 / 8
                ? saved > 0
                : bytes > target.sharedBytes / 2 && saved > bytes / 8);
  };
  SmallVector<std::pair<int64_t, std::string>> cuttable;
  for (auto [axis, binder] : axes.all())
    if (axes.canCut(axis.getName()))
      cuttable.emplace_back(llvm::PowerOf2Ceil(axis.getSize()), axis.getName().str());
  while (!cuttable.empty()) {
    auto *longest = std::ranges::max_element(cuttable);
    GridSchedule smaller = schedule;
    smaller.sizes[longest->second] = longest->first /= 2;
    if (longest->first > 0 && pays(smaller))
      schedule = smaller;
    else
      cuttable.erase(longest);
  }
}

std::optional<GridSchedule> ScheduleLister::plain() {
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
  const int64_t least = modelOf(schedule).largestTile();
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
    const CostModel model = modelOf(larger);
    if (model.largestTile() <= most && larger.sizes[next->str()] <= most &&
        model.sharedBytes() <= target.sharedBytes / 2)
      schedule = larger;
    else
      growing.erase(next);
  }
  schedule = overridden(schedule);
  return compilesQuickly(schedule) ? std::optional(schedule) : std::nullopt;
}

std::vector<GridSchedule> ScheduleLister::around(const GridSchedule &centre) {
  std::vector<GridSchedule> near;
  auto add = [&](StringRef name, int64_t value) {
    GridSchedule changed = centre;
    if (llvm::errorToBool(changed.set((name + "=" + Twine(value)).str())))
      return;
    changed = overridden(changed);
    if (changed != centre && !llvm::is_contained(near, changed) && compilesQuickly(changed) &&
        (!changed.cores || fits(changed)))
      near.push_back(changed);
  };
  // Without the tensor cores, only the number of threads matters. Leaving them never pays.
  for (const GridSchedule::Setting &setting : GridSchedule::settings())
    if (setting.field == &GridSchedule::warpgroups ||
        (centre.cores &&
         !llvm::is_contained({&GridSchedule::cores, &GridSchedule::assist, &GridSchedule::across,
                              &GridSchedule::pack, &GridSchedule::split},
                             setting.field)))
      for (const int64_t now = centre.*setting.field;
           const int64_t value : {now + 1, now - 1, now * 2, now / 2})
        add(setting.name, value);
  for (const auto &[name, size] : centre.sizes) {
    const int64_t step =
        centre.cores ? axes.granuleOf(StringAttr::get(grid.getContext(), name), size, centre) : 1;
    for (const int64_t value : {size * 2, size / 2, size + step, size - step})
      if (value % step == 0 && (step > 1 || llvm::isPowerOf2_64(value)))
        add(GridSchedule::keyOf(name), value);
  }
  return near;
}

} // namespace attile
