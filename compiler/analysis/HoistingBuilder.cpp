#include "compiler/analysis/HoistingBuilder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

tile::Builder HoistingBuilder::near(ArrayRef<Value> operands) {
  auto isOutside = [&](Value operand) { return loop.isDefinedOutsideOfLoop(operand); };
  return tile::Builder(llvm::all_of(operands, isOutside) ? loop : cursor);
}

Value HoistingBuilder::constant(Scalar number, Type type) {
  return tile::Builder(loop).constant(number, type);
}

Value HoistingBuilder::i64(int64_t number) { return tile::Builder(loop).i64(number); }

Value HoistingBuilder::boolean(bool truth) { return tile::Builder(loop).boolean(truth); }

Value HoistingBuilder::cast(Value value, Type element) { return near(value).cast(value, element); }

Value HoistingBuilder::widen(Value value) {
  return cast(value, IntegerType::get(value.getContext(), 64));
}

Value HoistingBuilder::map(Function f, ArrayRef<Value> operands) {
  Value result = near(operands).map(f, SmallVector<tile::Builder::Operand, 3>(operands));
  if (const IntegerRange range = ranges.get(result); range.isConstant())
    return constant(range.lo, elementOf(result));
  auto built = result.getDefiningOp<MapOp>();
  Value chosen = built ? ranges.chosenOperand(built) : Value();
  return chosen ? chosen : result;
}

Value HoistingBuilder::exact(Function f, ArrayRef<Value> operands) {
  if (llvm::is_contained(operands, Value()) ||
      !applyToRanges(f, llvm::map_to_vector(operands, [&](Value v) { return ranges.get(v); })))
    return {};
  return map(f, operands);
}

} // namespace attile
