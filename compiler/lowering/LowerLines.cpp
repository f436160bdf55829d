// Lowers the sums of an accumulator into a line. A warp's lane `4 * r + c` holds the rows `r` and
// `r + 8`, and of every eight columns the two from `2 * c` on.
#include "compiler/lowering/Patterns.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile::lowering {

static Value isBitSet(Emitter &b, Value number, int64_t bit) {
  return b.equals(b.rem(b.div(number, bit), 2), 1);
}

/// Moves the row of each quad `7 - r` columns to the right, which makes columns of the diagonals.
static Values skew(Emitter &b, ArrayRef<Value> row) {
  Value zero = b.zero(row.front().getType()), lane = b.thread.lane;
  Value shift = b.add(b.mul(b.div(lane, 4), -1), 7), first = b.mul(b.rem(lane, 4), 2);
  auto at = [&](int64_t index) {
    return index >= 0 && index < std::ssize(row) ? row[index] : zero;
  };
  Values moved(row.size() + 2);
  for (const int64_t side : {0, 1}) {
    // Of its pair, a lane gives the element that lands on this side of another pair.
    Value parity = b.rem(b.add(shift, side), 2), givesSecond = b.equals(parity, 1);
    Value passesEight = isBitSet(b, b.add(b.add(first, parity), shift), 8);
    Value column = b.rem(b.add(b.add(first, side + 8), b.mul(shift, -1)), 8);
    Value source = b.add(b.mul(b.div(lane, 4), 4), b.div(column, 2));
    Value previous = zero;
    for (int64_t pair = 0; pair < std::ssize(moved); pair += 2) {
      Value given = emitFunction(b, Select, {givesSecond, at(pair + 1), at(pair)});
      moved[pair + side] =
          b.fromLane(emitFunction(b, Select, {passesEight, previous, given}), source);
      previous = given;
    }
  }
  return moved;
}

/// Sums the values of two lanes that differ in `bit`. Each keeps every other sum.
static Values halve(Emitter &b, Values values, int64_t bit) {
  values.resize(llvm::alignTo(values.size(), 2), b.zero(values.front().getType()));
  Value keepsOdd = isBitSet(b, b.thread.lane, bit);
  Values sums;
  for (size_t even = 0; even < values.size(); even += 2) {
    Value kept = emitFunction(b, Select, {keepsOdd, values[even + 1], values[even]});
    Value given = emitFunction(b, Select, {keepsOdd, values[even], values[even + 1]});
    sums.push_back(emitFunction(b, Add, {kept, b.shuffle(given, NVVM::ShflKind::bfly, bit)}));
  }
  return sums;
}

static Values lowerCollect(Emitter &b, warp::CollectOp op, Operands<warp::CollectOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  const auto [rows, columns] = *warp::Accumulator::match(input.type);
  const int64_t length = warp::registersOf(columns);
  Values sums = input.run(input.registers.strideOf(rows), columns, length);
  // The upper row meets each diagonal eight columns, and so two registers, before the lower one.
  for (auto [index, value] : llvm::enumerate(input.run(0, columns, length))) {
    const size_t place = index + (op.getDiagonals() ? 2 : 0);
    if (place < static_cast<size_t>(length))
      sums[place] = emitFunction(b, Add, {sums[place], value});
    else
      sums.push_back(value);
  }
  if (op.getDiagonals())
    sums = skew(b, sums);
  for (const int64_t bit : {4, 8, 16})
    sums = halve(b, sums, bit);

  Value lane = b.thread.lane;
  Value holder =
      b.add(b.add(b.mul(b.div(lane, 8), 8), b.mul(b.rem(lane, 2), 4)), b.rem(b.div(lane, 2), 4));
  return llvm::map_to_vector(sums, [&](Value sum) { return b.fromLane(sum, holder); });
}

void addLinePatterns(Patterns &patterns) { patterns.add(lowerCollect); }

} // namespace attile::lowering
