// Lowers products to Hopper's asynchronous `wgmma`.
#include "compiler/analysis/Slices.h"
#include "compiler/lowering/Patterns.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace attile::tile;
using namespace attile::warp;

namespace attile::lowering {
namespace {

/// An operand in a swizzled buffer, as `wgmma` describes it.
class SharedOperand {
public:
  /// `skip` counts the rows or columns of the product that are other warpgroups'.
  SharedOperand(Emitter &b, BufferType buffer, Value address, StringAttr depth, Value skip = {})
      : b(b), buffer(buffer), transposed(buffer.getAxes().front().getName() == depth) {
    if (skip)
      address = b.add(address, b.mul(skip, offset(kMmaRows, 0)));
    // The low word holds the address and the step between panels; both count 16 bytes.
    low = b.add(b.rem(b.div(address, 16), 1 << 14), buffer.getPanelBytes() / 16 << 16);
    // LLVM would otherwise keep every descriptor of a loop's first turn in registers for the
    // others.
    low = b.pin(low).front();
  }

  /// The part from row or column `along` of the product, and from `depth` of the sum.
  Value descriptor(int64_t along, int64_t depth) const {
    const int64_t mode = buffer.getSwizzle() == 128 ? 1 : buffer.getSwizzle() == 64 ? 2 : 3;
    const auto high = static_cast<int32_t>(mode << 30 | 8 * buffer.getSwizzle() / 16);
    return b.bitcast(b.pack({b.add(low, offset(along, depth) / 16), b.i32(high)}), b.getI64Type());
  }

  bool isTransposed() const { return transposed; }

private:
  int64_t offset(int64_t along, int64_t depth) const {
    const int64_t row = transposed ? depth : along, column = transposed ? along : depth;
    return row * buffer.getSwizzle() + column / buffer.getPanelColumns() * buffer.getPanelBytes() +
           column % buffer.getPanelColumns() * buffer.getElementBytes();
  }

  Emitter &b;
  BufferType buffer;
  /// Whether the summed axis is the buffer's rows.
  bool transposed;
  Value low;
};

/// The operands of one inline instruction. Results come first, as LLVM numbers them.
struct Instruction {
  explicit Instruction(ValueRange results, bool readsResults)
      : types(results.getTypes()), next(std::ssize(results)) {
    for (Value result : results)
      constraints.push_back(result.getType().isF32() ? "=f" : "=r");
    if (readsResults)
      tied = results;
  }

  /// The text of an operand that is passed in a register of class `constraint`.
  std::string pass(Value value, const char *constraint) {
    constraints.emplace_back(constraint);
    operands.push_back(value);
    return fmt::format("${}", next++);
  }

  Values emit(Emitter &b, StringRef text) {
    for (size_t result = 0; result < tied.size(); ++result)
      constraints.push_back(std::to_string(result));
    operands.append(tied);
    return b.inlinePtx(text, constraints, types, operands);
  }

  SmallVector<Type> types;
  SmallVector<std::string> constraints;
  Values operands, tied;
  int64_t next;
};

} // namespace

/// On a product that takes a fresh copy of its left operand.
constexpr StringLiteral kCopiesAttr = "warp.copies";

/// Whether `ptxas` (12.8 to 13.0) may overwrite the left operand of `product`. It gives the same
/// registers to the operands of equally wide products that never run together, even if a loop needs
/// the first one again.
static bool isEndangered(warp::MmaOp product) {
  auto widthOf = [](warp::MmaOp op) {
    return llvm::sum_of(
        llvm::map_range(op.getType().getTiles(),
                        [](Type tile) { return registersOf(Accumulator::match(tile)->columns); }),
        int64_t{0});
  };
  auto startsDuring = [](Operation *op, Operation *running) {
    return op->getBlock() == running->getBlock() && running->isBeforeInBlock(op) &&
           op->isBeforeInBlock(*running->user_begin());
  };
  Operation *loop = nullptr;
  for (Operation *op = product; (op = op->getParentOfType<LoopLikeOpInterface>());)
    if (cast<LoopLikeOpInterface>(op).isDefinedOutsideOfLoop(product.getLhs()))
      loop = op;
  return loop && anyInside(loop, [&](Operation *op) {
           auto other = dyn_cast<warp::MmaOp>(op);
           return other && !isa<BufferType>(other.getLhs().getType()) &&
                  other.getLhs() != product.getLhs() &&
                  (widthOf(other) == widthOf(product) || widthOf(other) > kMmaMaxColumns / 4) &&
                  !startsDuring(other, product) && !startsDuring(product, other);
         });
}

void protectHeldOperands(Operation *root) {
  root->walk([](warp::MmaOp product) {
    if (!isa<BufferType>(product.getLhs().getType()) && isEndangered(product))
      product->setAttr(kCopiesAttr, UnitAttr::get(product.getContext()));
  });
}

static const char *ptxNameOf(Type type) {
  return type.isBF16()               ? "bf16"
         : type.isF16()              ? "f16"
         : isa<Float8E5M2Type>(type) ? "e5m2"
                                     : "e4m3";
}

/// Where each register of a band of `wgmma` accumulators lies among all the tiles' registers.
static SmallVector<int64_t> accumulatorOrder(ArrayRef<Type> tiles, int64_t band) {
  SmallVector<int64_t> order;
  int64_t before = 0;
  for (Type type : tiles) {
    const Fragment tile(type);
    const int64_t neighbour = tile.registers.strideOf(Accumulator::match(type)->columns);
    for (const int64_t first : tile.matrices(band))
      order.append({before + first, before + first + neighbour});
    before += tile.registers.size();
  }
  return order;
}

static Values lowerMma(Emitter &b, warp::MmaOp op, Operands<warp::MmaOp> operands) {
  ArrayRef<Type> tiles = op.getType().getTiles();
  BufferType buffer = op.getRhs().getType();
  const Accumulator layout = *Accumulator::match(tiles.front());
  AxisAttr rows = layout.rows;
  const int64_t bytes = buffer.getElementBytes(), eachDepth = 2 * kMmaDepth / bytes;
  const int64_t bands = registersOf(rows) / 2;
  const int64_t depth =
      findAxis(typeOver(buffer.getAxes(), b.getF32Type()), op.getAxisAttr()).getSize();

  const SharedOperand rhs(
      b, buffer, operands.getRhs()[kAddress], op.getAxisAttr(),
      layout.across() > 1
          ? b.mul(b.thread.warpgroup, layout.columns.getSize() / layout.across() / kMmaRows)
          : Value());
  std::optional<SharedOperand> lhs;
  Type lhsElement = elementOf(op.getLhs());
  Values lhsWords;
  if (auto type = dyn_cast<BufferType>(op.getLhs().getType())) {
    lhs.emplace(b, type, operands.getLhs()[kAddress], op.getAxisAttr(),
                layout.down() > 1 ? b.thread.warpgroup : Value());
    lhsElement = type.getElementType();
  } else {
    const Fragment held(b, op.getLhs().getType(), operands.getLhs());
    for (const int64_t band : llvm::seq(bands))
      for (const int64_t first : held.matrices(band))
        lhsWords.push_back(b.bitcast(held.word(b, first), b.getI32Type()));
    if (op->hasAttr(kCopiesAttr)) {
      // All ones, as the assembler neither knows nor can work out before the loop.
      Value ones = NVVM::VoteSyncOp::create(
          b, b.getI32Type(), b.i32(-1), b.integer(1, b.getI1Type()), NVVM::VoteSyncKind::ballot);
      for (Value &word : lhsWords)
        word = LLVM::AndOp::create(b, word, ones);
    }
    lhsWords = b.pin(lhsWords);
  }

  Values sums;
  for (ValueRange init : operands.getInits())
    sums.append(b.pin(init));
  if (sums.empty())
    for (Type tile : tiles)
      sums.append(registersOf(tile), LLVM::PoisonOp::create(b, b.getF32Type()));

  auto issue = [&](int64_t band, ArrayRef<int64_t> registers, int64_t column, int64_t step) {
    const bool adds = step > 0 || !op.getInits().empty();
    Instruction mma(llvm::map_to_vector(registers, [&](int64_t i) { return sums[i]; }), adds);
    std::string left;
    if (lhs) {
      left = mma.pass(lhs->descriptor(offsetOf(rows, 2 * band), step), "l");
    } else {
      auto words =
          llvm::map_to_vector(ArrayRef(lhsWords).slice((band * depth + step) * bytes / 8, 4),
                              [&](Value word) { return mma.pass(word, "r"); });
      left = fmt::format("{{{}}}", fmt::join(words, ", "));
    }
    const std::string right = mma.pass(rhs.descriptor(column, step), "l");
    // Only 16-bit operands can be read across their rows.
    std::string transposes = lhs ? fmt::format(", {:d}", lhs->isTransposed()) : "";
    transposes = bytes == 1 ? "" : fmt::format("{}, {:d}", transposes, rhs.isTransposed());
    // NVVM's own op cannot take its left operand from registers.
    const Values results = mma.emit(
        b, fmt::format(
               "wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {{${}}}, {}, {}, {:d}, 1, 1{};",
               2 * registers.size(), eachDepth, ptxNameOf(lhsElement),
               ptxNameOf(buffer.getElementType()), fmt::join(llvm::seq(registers.size()), ", $"),
               left, right, adds, transposes));
    for (auto [i, result] : llvm::zip_equal(registers, results))
      sums[i] = result;
  };

  // An instruction must fit the registers that a thread starts with, of which more producers take
  // more.
  const bool isCrowded = b.thread.blockThreads - b.thread.workers > kWarpgroupThreads;
  const int64_t widest = kMmaMaxColumns / (isCrowded ? 2 : 1);
  NVVM::WgmmaFenceAlignedOp::create(b);
  for (const int64_t band : llvm::seq(bands)) {
    const SmallVector<int64_t> order = accumulatorOrder(tiles, band);
    const int64_t columns = 2 * std::ssize(order);
    for (int64_t column = 0, width = 0; column < columns; column += width) {
      // Too wide a product is cut where a panel ends.
      width = columns - column > widest ? kMmaMaxColumns / 2 : columns - column;
      for (int64_t step = 0; step < depth; step += eachDepth)
        issue(band, ArrayRef(order).slice(column / 2, width / 2), column, step);
    }
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return sums;
}

static Values lowerWait(Emitter &b, WaitOp op, Operands<WaitOp> operands) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, op.getLeaving());
  return b.pin(operands.getPending());
}

void addProductPatterns(Patterns &patterns) {
  patterns.add(lowerMma);
  patterns.add(lowerWait);
}

} // namespace attile::lowering
