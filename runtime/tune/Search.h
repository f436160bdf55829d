// The order in which tuning tries schedules, and when it stops. It knows nothing of devices.
#pragma once

#include "compiler/schedule/RankSchedules.h"

#include <attile/kernel.h>

namespace attile::runtime {

/// What a search needs done.
class Bench {
public:
  virtual ~Bench() = default;
  /// Called on several threads at once, ahead of `measure`.
  virtual void prepare(const Schedule &schedule) = 0;
  virtual Trial measure(const Schedule &schedule) = 0;
  /// How much of the time budget has gone; 1 is all.
  virtual double spent() const = 0;
};

struct Finding {
  Schedule best;
  double bestSeconds = 0, startSeconds = 0;
};

/// One grid at a time, tries all that fit and then single changes to the best. `start`, which must
/// run, is kept unless another beats it in a final round.
Finding search(const Candidates &candidates, llvm::ArrayRef<Argument> arguments,
               const Schedule &start, Bench &bench);

} // namespace attile::runtime
