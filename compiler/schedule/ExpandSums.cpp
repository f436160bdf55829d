#include "compiler/schedule/Passes.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_EXPANDSUMS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// Stages `value` with `axis` outermost, so that one position of it is a contiguous read.
Value stageAlong(Value value, AxisAttr axis, Operation *user) {
  Axes order = withoutAxis(axesOf(value), axis.getName());
  order.insert(order.begin(), axis);
  tile::Builder b(value.getParentBlock()->findAncestorOpInBlock(*user));
  return warp::StageOp::create(
      b, warp::BufferType::get(b.getContext(), order, elementOf(value), /*swizzle=*/0, false),
      value);
}

Value readAt(tile::Builder &b, Value buffer, Value position) {
  auto type = cast<warp::BufferType>(buffer.getType());
  return warp::ReadOp::create(b, typeOver(type.getAxes().drop_front(), type.getElementType()),
                              buffer, position);
}

/// Runs `step(position, sum)` for each position of `axis`.
Value sumOver(tile::Builder &b, AxisAttr axis, Value init, function_ref<Value(Value, Value)> step) {
  auto loop = scf::ForOp::create(b, b.i32(0), b.i32(axis.getSize()), b.i32(1), init);
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b, step(loop.getInductionVar(), loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

StringRef whyOffTensorCores(MmaOp op) {
  if (elementOf(op.getLhs()).isF32())
    return "its operands are f32";
  if (axesOf(op.getLhs()).size() != 2 || axesOf(op.getRhs()).size() != 2 ||
      axesOf(op.getType()).size() != 2)
    return "each operand needs one axis of its own, beside the one that is summed";
  return "the schedule has cores=0";
}

Value expand(MmaOp op) {
  emitRemark(op.getLoc(), "this product does not run on the tensor cores: ")
      << whyOffTensorCores(op);
  tile::Builder b(op);
  Type f32 = b.getF32Type();
  AxisAttr axis = findAxis(op.getLhs().getType(), op.getAxisAttr());
  Value init = op.getAcc() ? op.getAcc() : b.constant(0.F, op.getType());
  // When one operand has all the axes, no element of it is used twice, and staging gains nothing.
  if (axesOf(op.getType()).size() <
      std::max(axesOf(op.getLhs()).size(), axesOf(op.getRhs()).size()))
    return b.add(init,
                 b.reduce(Function::Add, b.mul(b.cast(op.getLhs(), f32), b.cast(op.getRhs(), f32)),
                          axis.getName()));
  Value lhs = stageAlong(op.getLhs(), axis, op), rhs = stageAlong(op.getRhs(), axis, op);
  return sumOver(b, axis, init, [&](Value position, Value sum) {
    Value x = b.cast(readAt(b, lhs, position), f32), y = b.cast(readAt(b, rhs, position), f32);
    return b.map(Function::Fma, {x, y, sum});
  });
}

Value expand(CumsumOp op) {
  tile::Builder b(op);
  AxisAttr axis = findAxis(op.getType(), op.getAxisAttr());
  Value terms = stageAlong(op.getInput(), axis, op), own = b.positions(b.i32(0), axis);
  return sumOver(b, axis, b.constant(int64_t{0}, op.getType()), [&](Value position, Value sum) {
    return b.select(b.le(position, own), b.add(sum, readAt(b, terms, position)), sum);
  });
}

struct ExpandSums : impl::ExpandSumsBase<ExpandSums> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op).Case<MmaOp, CumsumOp>([](auto sum) {
        sum.replaceAllUsesWith(expand(sum));
        sum.erase();
      });
    });
  }
};

} // namespace
} // namespace attile
