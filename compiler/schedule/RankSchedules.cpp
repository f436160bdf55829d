// Orders the schedules worth trying for a kernel. The list depends on the kernel alone, and only
// its order on the arguments, so that changing lengths leads to a handful of programs at most.
#include "compiler/schedule/RankSchedules.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/ListSchedules.h"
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
/// The blocks without producers that keep a multiprocessor busy.
constexpr int64_t kPlainPlaces = 4;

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
  Chooser(GridOp grid, const Target &target, StringRef overrides)
      : grid(grid), lister(grid, target, overrides), multiprocessors(target.multiprocessors) {
    grid.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<GridOp, ForOp>(op))
        ranges.push_back(op);
    });
    for (const int64_t warpgroups : {2, 3, 1}) {
      std::vector<const Priced *> fitting;
      for (const GridSchedule &schedule : lister.withTensorCores(warpgroups))
        fitting.push_back(&priced.emplace_back(lister, schedule));
      if (!fitting.empty() && !narrow)
        narrow = fitting[fitting.size() / 2];
      for (const int64_t length : kSampleExtents) {
        sortByTime(fitting, [&](Operation *op) { return op->hasAttr("axis") ? length : 64; });
        if (!fitting.empty() && !llvm::is_contained(favourites, fitting.front()))
          favourites.push_back(fitting.front());
      }
      for (const Priced *schedule : ArrayRef(fitting).take_front(3))
        if (!llvm::is_contained(favourites, schedule))
          fallbacks.push_back(schedule);
    }
    plainest = lister.plain();
    thin = lister.streaming();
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
    if (narrow && !llvm::is_contained(ranked, narrow->schedule))
      ranked.push_back(narrow->schedule);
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

  std::vector<GridSchedule> around(const GridSchedule &centre) { return lister.around(centre); }
  bool hasAxis(StringRef name) const { return lister.hasAxis(name); }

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

private:
  /// A schedule with its model, which refers to it.
  struct Priced {
    Priced(const ScheduleLister &lister, GridSchedule listed)
        : schedule(std::move(listed)), model(lister.modelOf(schedule)) {}

    GridSchedule schedule;
    CostModel model;
  };

  void sortByTime(std::vector<const Priced *> &schedules, Extents extents) const {
    SmallVector<std::pair<double, const Priced *>> timed;
    for (const Priced *schedule : schedules)
      timed.emplace_back(schedule->model.cycles(extents, multiprocessors), schedule);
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
      const int64_t places = multiprocessors * (schedule.hasProducers() ? 1 : kPlainPlaces);
      if (maySplit && work.needsSplit(schedule, places))
        schedule.split = places;
      schedule = lister.overridden(schedule);
    }
  }

  GridOp grid;
  ScheduleLister lister;
  int64_t multiprocessors;
  /// The grids and loops, outermost first.
  SmallVector<Operation *> ranges;
  /// All that fit, and among them the best and the next best for each number of warpgroups.
  std::deque<Priced> priced;
  std::vector<const Priced *> favourites, fallbacks;
  /// Leaves many registers free, for work that the model does not see.
  const Priced *narrow = nullptr;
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
