// Follows a run of the evaluator, and leaves parts of it out. It answers for whatever runs having
// its inputs. Such a run has one thread, and gives no results.
#pragma once

#include <mlir/IR/Operation.h>

namespace attile {

class Observer {
public:
  virtual ~Observer() = default;

  virtual bool runs(mlir::Operation *op) = 0;
  /// Whether a grid or loop goes ahead. `count` includes the tiles that a loop will not visit.
  virtual bool begins(mlir::Operation *op, uint64_t count) = 0;
  /// Whether the body of a grid or loop runs for this point or tile.
  virtual bool enters(mlir::Operation *op, uint64_t number) = 0;
};

} // namespace attile
