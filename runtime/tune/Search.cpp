#include "runtime/tune/Search.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Threading.h>

#include <future>

namespace attile::runtime {
namespace {

/// The part of the budget for the model's list. The rest is for single changes.
constexpr double kListShare = 0.6;
/// A smaller gain may be noise.
constexpr double kLeastGain = 1.005;
constexpr size_t kMostThreads = 16, kChallengers = 3, kFinalRounds = 5;

struct Timed {
  Schedule schedule;
  double seconds;
};

class Search {
public:
  Search(const Schedule &start, Bench &bench)
      : bench(bench), timed{{start, bench.measure(start).seconds}}, best(timed.front()) {
    seen.insert(start.str());
  }

  const Schedule &leader() const { return best.schedule; }

  /// Tries each of `options` for one grid of the best schedule, until `deadline`. Returns whether
  /// one was faster.
  bool vary(size_t grid, llvm::ArrayRef<GridSchedule> options, double deadline) {
    std::vector<Schedule> queue;
    for (const GridSchedule &option : options) {
      Schedule schedule = best.schedule;
      schedule.grids[grid] = option;
      if (!seen.contains(schedule.str()))
        queue.push_back(std::move(schedule));
    }
    const size_t threads =
        std::min<size_t>(llvm::hardware_concurrency().compute_thread_count(), kMostThreads);
    const double before = best.seconds;
    for (size_t next = 0; next < queue.size() && bench.spent() < deadline; ++next) {
      if (next % threads == 0)
        prepare(llvm::ArrayRef(queue).drop_front(next).take_front(threads));
      measure(queue[next]);
    }
    return best.seconds < before;
  }

  /// The fastest of many noisy times is likely to be a lucky one, and a card's clock drifts. So the
  /// leaders take turns with the start, and their medians decide.
  Finding finish() {
    std::ranges::sort(llvm::drop_begin(timed), {}, &Timed::seconds);
    timed.resize(std::min(timed.size(), 1 + kChallengers));
    if (timed.size() > 1) {
      std::vector<std::vector<double>> rounds(timed.size());
      for (size_t round = 0; round < kFinalRounds; ++round)
        for (auto [finalist, times] : llvm::zip(timed, rounds))
          times.push_back(bench.measure(finalist.schedule).seconds);
      for (auto [finalist, times] : llvm::zip(timed, rounds)) {
        llvm::sort(times);
        finalist.seconds = times[times.size() / 2];
      }
    }
    const Timed &start = timed.front(),
                &fastest = *std::ranges::min_element(timed, {}, &Timed::seconds),
                &winner = fastest.seconds * kLeastGain < start.seconds ? fastest : start;
    return {winner.schedule, winner.seconds, start.seconds};
  }

private:
  /// Nothing is timed meanwhile, and no thread outlives it.
  void prepare(llvm::ArrayRef<Schedule> batch) {
    std::vector<std::future<void>> threads;
    for (const Schedule &schedule : batch)
      threads.push_back(std::async(std::launch::async, [&] { bench.prepare(schedule); }));
    for (std::future<void> &thread : threads)
      thread.get();
  }

  void measure(const Schedule &schedule) {
    seen.insert(schedule.str());
    const Trial trial = bench.measure(schedule);
    if (!trial.error.empty())
      return;
    timed.push_back({schedule, trial.seconds});
    if (trial.seconds * kLeastGain < best.seconds)
      best = timed.back();
  }

  Bench &bench;
  llvm::StringSet<> seen;
  /// The start comes first.
  std::vector<Timed> timed;
  Timed best;
};

} // namespace

Finding search(const Candidates &candidates, llvm::ArrayRef<Argument> arguments,
               const Schedule &start, Bench &bench) {
  Search search(start, bench);
  const size_t grids = start.grids.size();
  for (size_t grid = 0; grid < grids; ++grid)
    search.vary(grid, candidates.allFor(grid, arguments),
                kListShare * static_cast<double>(grid + 1) / static_cast<double>(grids));
  for (bool gained = true; std::exchange(gained, false);)
    for (size_t grid = 0; grid < grids; ++grid)
      gained |= search.vary(grid, candidates.around(grid, search.leader().grids[grid]), 1);
  return search.finish();
}

} // namespace attile::runtime
