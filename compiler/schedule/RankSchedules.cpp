// Lists the schedules worth trying for a kernel. The list depends on the kernel alone, and only its
// order on the arguments, so that changing lengths leads to a handful of programs at most.
#include "compiler/schedule/RankSchedules.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/Workload.h"
#include "compiler/transforms/PackRows.h"
#include "compiler/transforms/SplitLoops.h"

#include <fmt/ranges.h>

#include <deque>
#include <future>

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// The length that stands for "long", and for a length that only the device knows.
constexpr int64_t kTypicalExtent = 8192;
/// Calls choose among the schedules that are the best at one of these lengths.
constexpr int64_t kSampleExtents[] = {8 * kTypicalExtent, 1024};
/// Elements of a tile for each thread, without the tensor cores; and the most that compiles
/// quickly.
constexpr int64_t kPlainElements = 32, kMostElements = 2048;
/// The elements that four warpgroups hold with ease.
constexpr int64_t kRoomyTile = 4 * warp::kWarpgroupThreads * kPlainElements;
/// The most slots of a ring, and the blocks without producers that keep a multiprocessor busy.
constexpr int64_t kDeepRing = 8, kPlainPlaces = 4;
constexpr int64_t kWidths[] = {256, 192, 176, 160, 144, 128, 112, 96, 80, 64, 48, 32, 16};

/// Of a grid or loop; empty if only the device knows.
static std::optional<int64_t> extentOf(Operation *op, HostValues &values) {
  const std::optional<Scalar> lower = values.get(op->getOperand(0)),
                              upper = values.get(op->getOperand(1));
  if (!lower || !upper)
    return std::nullopt;
  return std::max<int64_t>(
      applyToIntegers(Function::Sub, std::get<int64_t>(*upper), std::get<int64_t>(*lower)), 1);
}

/// The schedules of one top-level grid. It does not change once it is made.
class Chooser {
public:
  Chooser(GridOp grid, Target target, StringRef overrides)
      : grid(grid), axes(grid), target(std::move(target)), overrides(overrides) {
    grid.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<GridOp, ForOp>(op))
        ranges.push_back(op);
    });
    for (const int64_t warpgroups : {2, 3, 1}) {
      std::vector<const Priced *> fitting;
      for (const GridSchedule &schedule : withTensorCores(warpgroups))
        fitting.push_back(&priced.emplace_back(*this, schedule));
      for (const int64_t length : kSampleExtents) {
        sortByTime(fitting, [&](Operation *op) { return op->hasAttr("axis") ? length : 64; });
        if (!fitting.empty() && !llvm::is_contained(favourites, fitting.front()))
          favourites.push_back(fitting.front());
      }
      for (const Priced *schedule : ArrayRef(fitting).take_front(3))
        if (!llvm::is_contained(favourites, schedule))
          fallbacks.push_back(schedule);
    }
    if (const GridSchedule schedule = plain(); compilesQuickly(schedule))
      plainest = schedule;
    thin = streaming();
  }

  bool isEmpty() const { return priced.empty() && !plainest; }

  /// With no values, the order is that for long inputs.
  std::vector<GridSchedule> rank(HostValues *values) const {
    std::vector<GridSchedule> ranked = ordered(favourites, values);
    // After a setback, a narrower tile usually beats another number of warpgroups.
    ranked.resize(std::min<size_t>(ranked.size(), 1));
    std::vector<const Priced *> others = favourites;
    llvm::append_range(others, fallbacks);
    for (const GridSchedule &schedule : ordered(std::move(others), values))
      if (schedule != ranked.front())
        ranked.push_back(schedule);
    if (values)
      fitToShape(ranked, *values);
    if (plainest && !llvm::is_contained(ranked, *plainest))
      ranked.push_back(*plainest);
    return ranked;
  }

  std::vector<GridSchedule> all(HostValues &values) const {
    const auto pointers = llvm::make_pointer_range(priced);
    std::vector<GridSchedule> schedules = ordered({pointers.begin(), pointers.end()}, &values);
    fitToShape(schedules, values);
    return schedules;
  }

  std::vector<GridSchedule> around(const GridSchedule &centre) {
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
          add(name, value);
    }
    return near;
  }

  std::string shapeClass(HostValues &values) const {
    return llvm::join(llvm::map_range(ranges,
                                      [&](Operation *op) {
                                        const auto axis = op->getAttrOfType<AxisAttr>("axis");
                                        const std::optional<int64_t> extent = extentOf(op, values);
                                        return (axis ? axis.getName().str() + ":" : "") +
                                               (extent ? std::to_string(llvm::PowerOf2Ceil(*extent))
                                                       : "?");
                                      }),
                      " x ");
  }

  bool hasAxis(StringRef name) const {
    return axes.contains(StringAttr::get(grid->getContext(), name));
  }

private:
  /// A schedule with its model, which refers to it.
  struct Priced {
    Priced(const Chooser &chooser, GridSchedule listed)
        : schedule(std::move(listed)), model(chooser.grid, chooser.axes, schedule) {}

    GridSchedule schedule;
    CostModel model;
  };

  GridSchedule overridden(GridSchedule schedule) const {
    llvm::cantFail(schedule.set(overrides));
    std::erase_if(schedule.sizes, [&](const auto &size) { return !hasAxis(size.first); });
    return schedule;
  }

  void sortByTime(std::vector<const Priced *> &schedules, Extents extents) const {
    SmallVector<std::pair<double, const Priced *>> timed;
    for (const Priced *schedule : schedules)
      timed.emplace_back(schedule->model.cycles(extents, target.multiprocessors), schedule);
    llvm::stable_sort(timed, llvm::less_first());
    llvm::copy(llvm::make_second_range(timed), schedules.begin());
  }

  std::vector<GridSchedule> ordered(std::vector<const Priced *> schedules,
                                    HostValues *values) const {
    sortByTime(schedules, [&](Operation *op) {
      return (values ? extentOf(op, *values) : std::nullopt).value_or(kTypicalExtent);
    });
    const auto sorted = llvm::map_range(schedules, std::mem_fn(&Priced::schedule));
    return {sorted.begin(), sorted.end()};
  }

  void fitToShape(std::vector<GridSchedule> &schedules, HostValues &values) const {
    const Workload work(grid, values);
    if (thin && work.isThin() && !llvm::is_contained(schedules, *thin))
      schedules.insert(schedules.begin(), *thin);
    if (schedules.empty() && plainest)
      schedules.push_back(*plainest);
    for (GridSchedule &schedule : schedules) {
      const int64_t places = target.multiprocessors * (schedule.hasProducers() ? 1 : kPlainPlaces);
      if (maySplit && work.needsSplit(schedule, places))
        schedule.split = places;
      schedule = overridden(schedule);
    }
  }

  bool compilesQuickly(const GridSchedule &schedule) const {
    return CostModel(grid, axes, schedule).largestTile() <=
           kMostElements * schedule.warpgroups * warp::kWarpgroupThreads;
  }

  bool fits(const GridSchedule &schedule) const {
    const CostModel model(grid, axes, schedule);
    return model.registers() <= schedule.registers() && model.sharedBytes() <= target.sharedBytes;
  }

  bool stagesInLoop() const {
    return llvm::any_of(axes.products(), [&](const Product &it) {
      auto loop = it.op->getParentOfType<ForOp>();
      return loop && !axes.mayRotate(loop);
    });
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

  /// Adds a warpgroup of producers for each operand that is widened, as far as they fit.
  void addConverters(GridSchedule &schedule) const {
    // One warpgroup of workers has too few rows to keep two of them busy.
    const int64_t most = schedule.warpgroups == 1 ? 2 : 3;
    for (const Product &product : axes.products()) {
      GridSchedule more = schedule;
      more.assist = std::min(more.assist + 1, most);
      if (beforeWidening(product.rhs) != product.rhs && schedule.assist && fits(overridden(more)))
        schedule = overridden(more);
    }
  }

  /// Whether a loop that may rotate sums a tile of its own along both axes, as dQ's does the keys.
  bool opensAndClosesWithOneTile() const {
    return llvm::any_of(axes.products(), [&](const Product &first) {
      auto loop = dyn_cast<ForOp>(first.op->getParentOp());
      auto closes = [&](const Product &it) {
        return it.rhs == first.rhs && it.depth == first.columns;
      };
      return loop && first.columns == loop.getAxis().getName() &&
             llvm::any_of(axes.products(), closes) && axes.mayRotate(loop);
    });
  }

  std::vector<GridSchedule> withTensorCores(int64_t warpgroups) {
    std::vector<GridSchedule> fitting;
    if (axes.products().empty())
      return fitting;
    for (const int64_t width : kWidths) {
      GridSchedule schedule = lean(warpgroups, width, warp::kMmaMaxColumns);
      // So many exponents at once leave too few warpgroups to hide one another's waits.
      if (width == warp::kMmaMaxColumns && contains<OnlineSoftmaxOp>(grid))
        continue;
      // What the user fixed is tried even where the model has its doubts.
      const bool isFixed =
          schedule.sizes == lean(warpgroups, 2 * width, warp::kMmaMaxColumns).sizes;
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

  /// For few rows and a long loop: one warpgroup, and as much under way as shared memory holds.
  std::optional<GridSchedule> streaming() {
    std::optional<GridSchedule> best;
    if (axes.products().empty())
      return best;
    // Producers that gather or convert lose time on each tile, so they need wide ones more than
    // many.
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
  Target target;
  std::string overrides;
  /// The grids and loops, outermost first.
  SmallVector<Operation *> ranges;
  /// All that fit, and among them the best and the next best for each number of warpgroups.
  std::deque<Priced> priced;
  std::vector<const Priced *> favourites, fallbacks;
  std::optional<GridSchedule> plainest, thin;
  bool maySplit = canSplit(grid);
};

/// A grid as it is written, and with its rows packed if they can be.
struct Candidates::Forms {
  /// `copy` is changed.
  Forms(GridOp grid, GridOp copy, const Target &target, StringRef overrides)
      : written(std::make_unique<Chooser>(grid, target, overrides)), grid(grid) {
    GridSchedule asked = {.pack = -1};
    llvm::cantFail(asked.set(overrides));
    wanted = asked.pack;
    if (wanted == 0 || !packRows(copy).empty())
      return;
    packedGrid = copy;
    // Most calls never need these schedules, and listing them takes time.
    packed = std::async(std::launch::deferred, [=, text = overrides.str() + ",pack=1"] {
      return std::make_unique<Chooser>(copy, target, text);
    });
  }

  /// Each thread needs a future of its own.
  Chooser &form(bool packs) const {
    return packs && packedGrid ? *std::shared_future(packed).get() : *written;
  }

  const Chooser &pick(HostValues *values) const {
    const bool gains = wanted < 0 && values && packedGrid &&
                       Workload(grid, *values).gainsFrom(Workload(packedGrid, *values));
    const Chooser &chooser = form(wanted > 0 || gains);
    return chooser.isEmpty() ? *written : chooser;
  }

  std::unique_ptr<Chooser> written;
  std::shared_future<std::unique_ptr<Chooser>> packed;
  GridOp grid, packedGrid;
  /// The setting `pack` among the overrides, or -1.
  int64_t wanted = -1;
};

Candidates::Candidates() = default;
Candidates::~Candidates() = default;

llvm::Expected<std::unique_ptr<Candidates>> Candidates::list(func::FuncOp kernel,
                                                             const SourceModule &source,
                                                             const Target &target,
                                                             StringRef overrides) {
  auto refuse = [&](Operation *op, StringRef message, StringRef remedy = "") {
    return llvm::createStringError(source.render(op->getLoc(), message, remedy));
  };
  const SmallVector<GridOp> grids = topGridsOf(kernel);
  const auto parts = llvm::to_vector(llvm::split(overrides, ';'));
  if (parts.size() > 1 && parts.size() != grids.size())
    return refuse(kernel,
                  fmt::format("the schedule has {} parts, but the kernel has {} top-level grid{}",
                              parts.size(), grids.size(), grids.size() == 1 ? "" : "s"),
                  "give one list of settings for all grids, or one for each with ';' between them");
  std::vector<GridSchedule> unknown;
  for (const StringRef part : parts)
    if (llvm::Error error = unknown.emplace_back().set(part))
      return refuse(kernel, llvm::toString(std::move(error)));

  std::unique_ptr<Candidates> candidates(new Candidates);
  candidates->packed = kernel.clone();
  for (auto [number, grid, copy] : llvm::enumerate(grids, topGridsOf(*candidates->packed))) {
    const size_t part = parts.size() > 1 ? number : 0;
    const Forms &forms = candidates->grids.emplace_back(grid, copy, target, parts[part]);
    std::erase_if(unknown[part].sizes, [&](const auto &size) {
      return forms.form(false).hasAxis(size.first) || forms.form(true).hasAxis(size.first);
    });
    if (forms.written->isEmpty())
      return refuse(
          grid,
          "the tiles of this grid fit no schedule: one has more than 2048 elements for each thread",
          parts[part].empty() ? "use a `tiles` loop in place of one of its `arange` axes"
                              : "override the schedule with smaller tiles");
  }
  for (const GridSchedule &left : unknown)
    if (!left.sizes.empty())
      return refuse(kernel,
                    fmt::format("'{}' is neither an axis of the kernel nor a schedule setting",
                                left.sizes.begin()->first),
                    "the settings are " +
                        llvm::join(llvm::map_range(GridSchedule::settings(),
                                                   [](auto &it) { return StringRef(it.name); }),
                                   ", "));
  return candidates;
}

std::vector<Schedule> Candidates::rank(ArrayRef<Argument> arguments, bool deterministic) const {
  HostValues known(arguments);
  HostValues *values = deterministic ? nullptr : &known;
  std::vector<std::vector<GridSchedule>> ranks;
  size_t longest = 1;
  for (const auto &grid : grids)
    longest = std::max(longest, ranks.emplace_back(grid.pick(values).rank(values)).size());
  std::vector<Schedule> schedules(longest);
  for (auto [place, schedule] : llvm::enumerate(schedules))
    for (const std::vector<GridSchedule> &rank : ranks)
      schedule.grids.push_back(rank[std::min(place, rank.size() - 1)]);
  return schedules;
}

std::vector<GridSchedule> Candidates::allFor(size_t grid, ArrayRef<Argument> arguments) const {
  HostValues values(arguments);
  return grids[grid].pick(&values).all(values);
}

std::vector<GridSchedule> Candidates::around(size_t grid, const GridSchedule &schedule) const {
  return grids[grid].form(schedule.pack).around(schedule);
}

std::string Candidates::shapeClass(ArrayRef<Argument> arguments) const {
  HostValues values(arguments);
  return llvm::join(
      llvm::map_range(grids, [&](auto &grid) { return grid.written->shapeClass(values); }), "; ");
}

} // namespace attile
