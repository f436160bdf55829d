// Runs the points of a grid: in order, on several threads, or only a sample of them.
#include "compiler/analysis/Dependence.h"
#include "runtime/evaluator/Interpreter.h"
#include "runtime/evaluator/Memory.h"

#include <llvm/Support/SaveAndRestore.h>

#include <atomic>
#include <future>
#include <numeric>
#include <random>
#include <thread>

using namespace mlir;
using namespace attile::tile;

namespace attile::evaluator {

/// Below this much work, starting threads costs more than it saves.
constexpr int64_t kWorkWorthThreads = 2'000'000;
/// Short tiles let a budget reach more of a grid.
constexpr int64_t kSampledTileSize = 16;
/// A sampled point may use one part in this many of what is left of its grid's budget.
constexpr uint64_t kBudgetShares = 8;

namespace {

/// The loads and stores of one top-level grid.
class Accesses {
public:
  Accesses(GridOp grid, const Interpreter &interpreter) : grid(grid), interpreter(interpreter) {
    grid.walk([&](StoreOp store) { stores.push_back(store); });
  }

  /// Whether points may run at once. Atomic adds stay in order, so that results repeat.
  bool areIndependent() const {
    return llvm::none_of(stores, [&](StoreOp store) {
      return store.getAdd() || anyAccess<LoadOp>(grid, store, [](Operation *) { return true; });
    });
  }

  /// Whether what a point stores is final and right even if other points never run.
  bool allowSampling() const {
    return !grid->getParentOfType<LoopLikeOpInterface>() &&
           llvm::none_of(stores, [&](StoreOp store) { return store.getAdd() || isNeeded(store); });
  }

  SmallVector<StoreOp> stores;

private:
  bool mayOverlap(Value a, Value b) const {
    if (isa<BlockArgument>(a) && isa<BlockArgument>(b) && isRoot(a) && isRoot(b))
      return a == b || overlap(interpreter.tensorOf(a), interpreter.tensorOf(b));
    return mayBeSameTensor(a, b);
  }

  /// Whether `test` holds for an `Access` within `scope` to the memory that `store` writes.
  template <typename Access>
  bool anyAccess(Operation *scope, StoreOp store, auto test) const {
    return scope
        ->walk([&](Access access) {
          return mayOverlap(access.getTensor(), store.getTensor()) && test(access)
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  }

  /// Whether leaving out some runs of `store` could change an element that counts as determined.
  bool isNeeded(StoreOp store) const {
    auto kernel = grid->getParentOfType<func::FuncOp>();
    auto point = store->getParentOfType<GridOp>();
    auto isEarlier = [&](Operation *op) {
      Block &host = kernel.front();
      return host.findAncestorOpInBlock(*op)->isBeforeInBlock(host.findAncestorOpInBlock(*grid));
    };
    return !isRoot(store.getTensor()) || anyAccess<LoadOp>(kernel, store, [&](LoadOp load) {
      return !isEarlier(load) && !point->isAncestor(load);
    }) || anyAccess<StoreOp>(kernel, store, [&](StoreOp other) {
      if (other.getTensor() != store.getTensor())
        return true;
      return grid->isAncestor(other) ? other->getParentOfType<GridOp>() != point
                                     : other.getAdd() && !isEarlier(other);
    });
  }

  GridOp grid;
  const Interpreter &interpreter;
};

} // namespace

static bool loadsAnything(Operation *op) {
  return op->walk([](LoadOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// Grids that compute share the budget. One that only fills a tensor has little to show.
static int64_t budgetOf(GridOp grid, int64_t total) {
  if (!loadsAnything(grid))
    return total / 32;
  int64_t sharers = 0;
  grid->getParentOfType<func::FuncOp>().walk<WalkOrder::PreOrder>([&](GridOp other) {
    sharers += loadsAnything(other);
    return WalkResult::skip();
  });
  return total / sharers;
}

LogicalResult Interpreter::execute(GridOp grid) {
  if (!grid->getParentOfType<GridOp>())
    return runTopLevel(grid);
  return sample ? runSomePoints(grid) : runAllPoints(grid);
}

LogicalResult Interpreter::runTopLevel(GridOp grid) {
  const Accesses accesses(grid, *this);
  mayUseThreads = !call.options.observer && accesses.areIndependent();
  const std::optional<Sampling> &sampling = call.options.sampling;
  if (!sampling)
    return runAllPoints(grid);

  llvm::SetVector<Tensor *> written;
  for (StoreOp store : accesses.stores)
    if (values.contains(store.getTensor()))
      written.insert(&tensorOf(store.getTensor()));
  for (Tensor *tensor : written)
    if (!tensor->determined)
      tensor->determined.emplace(llvm::product_of(tensor->shape), true);
  if (!accesses.allowSampling())
    return runAllPoints(grid);

  for (Tensor *tensor : written)
    tensor->sampled.emplace(tensor->determined->size(), false);
  const llvm::SaveAndRestore<std::optional<Sample>> scope(
      sample, Sample{sampling->seed, work + budgetOf(grid, sampling->budget)});
  const LogicalResult result = runSomePoints(grid);
  for (Tensor *tensor : written) {
    // A point that did not run might have stored anywhere.
    if (sample->skippedPoints)
      tensor->determined.swap(tensor->sampled);
    tensor->sampled.reset();
  }
  return result;
}

LogicalResult Interpreter::runPoint(GridOp grid, const Range &range, uint64_t number) {
  ++work;
  return enter(*grid.getBody(), grid.getAxisAttr(), range, number,
               [&] { return run(*grid.getBody()); });
}

LogicalResult Interpreter::runAllPoints(GridOp grid) {
  const Range range = {integerOf(grid.getLower()), integerOf(grid.getUpper()),
                       sizeOf(grid.getAxisAttr())};
  if (call.options.observer && !call.options.observer->begins(grid, range.count()))
    return success();
  const int64_t start = work;
  for (uint64_t done = 0, count = range.count(); done < count; ++done) {
    // The points so far tell what the others will cost.
    if (mayUseThreads && done > 0 && count - done > 1 &&
        (work - start) / done > kWorkWorthThreads / (count - done))
      return runOnThreads(grid, range, done);
    if (failed(runPoint(grid, range, done)))
      return failure();
  }
  return success();
}

LogicalResult Interpreter::runOnThreads(GridOp grid, const Range &range, uint64_t first) {
  const uint64_t count = range.count();
  std::vector<Interpreter> workers(
      std::clamp<uint64_t>(std::thread::hardware_concurrency(), 1, count - first), *this);
  std::vector<uint64_t> failedAt(workers.size(), count);
  std::atomic<uint64_t> next = first;
  auto runWorker = [&](size_t id) {
    workers[id].mayUseThreads = false;
    workers[id].work = 0;
    for (uint64_t number = next++; number < count; number = next++)
      if (failed(workers[id].runPoint(grid, range, number))) {
        failedAt[id] = number;
        next = count;
      }
  };
  // No thread outlives the grid, so a process may fork between calls.
  std::vector<std::future<void>> threads;
  threads.reserve(workers.size());
  for (size_t id = 0; id < workers.size(); ++id)
    threads.push_back(std::async(std::launch::async, runWorker, id));
  for (std::future<void> &thread : threads)
    thread.get();
  for (const Interpreter &worker : workers)
    work += worker.work;
  // Points are claimed in order, so the lowest failure is the one that a single thread would meet.
  error = workers[llvm::min_element(failedAt) - failedAt.begin()].error;
  return failure(error.has_value());
}

LogicalResult Interpreter::runSomePoints(GridOp grid) {
  AxisAttr axis = grid.getAxisAttr();
  const int64_t size = sizeOf(axis);
  const Range range = {integerOf(grid.getLower()), integerOf(grid.getUpper()),
                       axis && !axis.isSized() ? std::min(size, kSampledTileSize) : size};
  const uint64_t count = range.count();
  if (count == 0)
    return success();

  const Sample outer = *sample;
  llvm::SmallSetVector<uint64_t, 2> required;
  if (outer.atFirst)
    required.insert(0);
  if (outer.atLast)
    required.insert(count - 1);
  // Steps of a size coprime to `count` meet every point once.
  std::mt19937_64 random(outer.seed);
  uint64_t cursor = random() % count, stride = random() % count;
  while (std::gcd(stride, count) != 1)
    ++stride;
  auto nextAtRandom = [&] {
    do
      cursor = (cursor + stride) % count;
    while (required.contains(cursor));
    return cursor;
  };

  uint64_t done = 0;
  for (; done < count && (done < required.size() || done == 0 || work < outer.deadline); ++done) {
    const uint64_t number = done < required.size() ? required[done] : nextAtRandom();
    const auto shares = static_cast<int64_t>(std::min(count - done, kBudgetShares));
    sample = {random(), work + (outer.deadline - work) / shares, outer.atFirst && number == 0,
              outer.atLast && number == count - 1, sample->skippedPoints};
    if (failed(runPoint(grid, range, number)))
      return failure();
  }
  const bool skippedPoints = sample->skippedPoints || done < count;
  sample = outer;
  sample->skippedPoints = skippedPoints;
  return success();
}

} // namespace attile::evaluator
