// The function under construction: where ops go, what the host knows, and what was assumed.
#pragma once

#include "compiler/analysis/HostValues.h"
#include "compiler/frontend/emit/Object.h"
#include "dialects/tile/Builder.h"

namespace attile::frontend {

/// Every host value is moved to the top level as it is made, so that a guard or an assert on it can
/// stand there too, and so that discarding a loop's body never discards one.
class Emitter : public mlir::OpBuilder::Listener {
public:
  /// For a file's own statements, which may only compute constants.
  Emitter() = default;
  Emitter(mlir::func::FuncOp kernel, llvm::ArrayRef<Argument> arguments);
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;
  ~Emitter() override = default;

  bool hasKernel() const { return opBuilder.has_value(); }
  tile::Builder &builder();
  int64_t operationCount() const { return operations; }
  bool inGrid();
  /// Moves the insertion point into the body of a new grid, loop or branch.
  void enter(mlir::Block *body);
  /// Ends the function, and leaves nothing at its top level that the host cannot compute.
  void finish(mlir::ValueRange results);

  /// A numeric object as IR. Constants are i1, i64 or f32.
  mlir::Value toValue(const Object &number);
  mlir::Value toValue(const Object &number, mlir::Type element);
  mlir::Value dim(mlir::Value tensor, int64_t index);

  bool isHost(const Object &object) const;
  /// The value of a host scalar in this call, which nothing may depend on without a guard.
  Object peek(const Object &host);
  /// The same value, under a guard. `what` names the object if it is no host scalar.
  Object specialize(const Object &object, llvm::StringRef what);
  /// Turns a scalar that has folded or is guarded into a constant.
  Object simplify(const Object &object) const;

  /// Asserts `condition`: on the host if possible, and then it must hold in this call.
  void require(mlir::Value condition, llvm::StringRef message, llvm::StringRef remedy,
               mlir::ValueRange details = {});
  /// Calls `emit` where the ops that it makes run on the device, and only if `conditions` hold.
  void withEffects(llvm::function_ref<void()> emit);
  /// Whether the operand being evaluated is one that a run-time condition may discard.
  bool isSpeculating() const;

  struct Condition {
    mlir::Value holds;
    /// An `scf.if` enforces it. Otherwise ops run regardless, and a `select` follows.
    bool isBranch;
  };
  /// Those under which the source reaches the current op.
  llvm::SmallVector<Condition> conditions;

  tile::AxisAttr newAxis(llvm::StringRef variable, int64_t size);

  /// A loop's body is emitted again until the types of its variables settle.
  struct Checkpoint {
    size_t axes, asserts;
    bool hadError;
  };
  Checkpoint beginAttempt();
  void discardAttempt(const Checkpoint &checkpoint);
  void keepAttempt();
  bool isNewSince(const Checkpoint &checkpoint, tile::AxisAttr axis) const;
  Checkpoint checkpoint() const;
  /// An error that may vanish once types settle. Inside an attempt, this returns.
  void failUnlessRetried(std::string message, std::string remedy);

private:
  void notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) override;
  void moveToTopLevel(mlir::Operation *op);
  void enterGridOfOne();

  mlir::func::FuncOp kernel;
  std::optional<tile::Builder> opBuilder;
  int64_t operations = 0;

  HostValues hostValues{{}};
  llvm::DenseMap<mlir::Value, tile::Scalar> host;
  llvm::MapVector<mlir::Value, tile::GuardOp> guards;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::Value> dims;
  std::vector<tile::AssertOp> hostAsserts;

  /// Each name, with the order in which it was made.
  llvm::MapVector<mlir::StringAttr, size_t> axes;
  int openAttempts = 0;
  std::optional<SourceError> pendingError;
};

/// Only for a constant.
tile::Scalar toScalar(const Object &constant);
Object fromScalar(tile::Scalar scalar, bool isBoolean);

} // namespace attile::frontend
