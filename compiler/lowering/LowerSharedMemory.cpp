// Lowers the moves between registers and shared memory.
#include "compiler/lowering/Patterns.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::tile;
using namespace attile::warp;

namespace attile::lowering {

/// The byte offset of an element, given its position on each axis of the buffer.
static Value offsetIn(Emitter &b, BufferType buffer, ValueRange positions) {
  const int64_t swizzle = buffer.getSwizzle();
  if (!swizzle) {
    Value offset = b.i32(0);
    for (auto [axis, position] : llvm::zip_equal(buffer.getAxes(), positions))
      offset = b.add(b.mul(offset, axis.getSize()), position);
    return b.mul(offset, buffer.getElementBytes());
  }
  // Within a row, 16-byte chunks are permuted by the bits of the offset from the seventh up.
  Value row = b.mul(positions[0], swizzle), column = b.mul(positions[1], buffer.getElementBytes());
  Value pattern = b.mul(b.rem(b.div(row, 128), swizzle / 16), 16);
  Value within = LLVM::XOrOp::create(b, b.rem(column, swizzle), pattern);
  return b.add(b.add(row, within), b.mul(b.div(column, swizzle), buffer.getPanelBytes()));
}

namespace {

/// Where the elements of a thread's fragment lie in a buffer, in runs as long as one access takes.
struct Placement {
  Placement(Emitter &b, BufferType buffer, Value address, Type tile, Value missing = {})
      : b(b), buffer(buffer), address(address), registers(tile), element(storedType(b, tile)) {
    for (AxisAttr stored : buffer.getAxes()) {
      axes.push_back(findAxis(tile, stored.getName()));
      firsts.push_back(axes.back() ? b.firstPosition(axes.back()) : missing);
    }
    if (axes.back())
      length = std::gcd(runOf(axes.back()), 16 / buffer.getElementBytes());
  }

  /// Booleans are kept as bytes.
  static Type storedType(Emitter &b, Type tile) {
    return elementOf(tile).isInteger(1) ? b.getI8Type() : registerType(elementOf(tile));
  }

  SmallVector<int64_t> runs() const { return registers.runs(axes.back(), length); }
  unsigned runBytes() const { return length * buffer.getElementBytes(); }
  Type runType() const { return length > 1 ? VectorType::get(length, element) : element; }

  Value pointer(int64_t index) const {
    Values positions;
    for (auto [axis, first] : llvm::zip_equal(axes, firsts))
      positions.push_back(axis ? b.add(first, offsetOf(axis, registers.along(axis, index)))
                               : first);
    return b.sharedPointer(b.add(address, offsetIn(b, buffer, positions)));
  }

  Emitter &b;
  BufferType buffer;
  Value address;
  Registers registers;
  Type element;
  Axes axes;
  Values firsts;
  int64_t length = 1;
};

} // namespace

static void write(Emitter &b, const Fragment &input, BufferType buffer, Value address) {
  const Placement place(b, buffer, address, input.type);
  for (const int64_t first : place.runs()) {
    Values run = input.run(first, place.axes.back(), place.length);
    for (Value &value : run)
      value = emitCast(b, value, value.getType(), place.element);
    LLVM::StoreOp::create(b, run.size() > 1 ? b.pack(run) : run[0], place.pointer(first),
                          place.runBytes());
  }
}

static Values lowerStage(Emitter &b, StageOp op, Operands<StageOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  Value address = b.add(b.thread.shared, op.getOffset());
  b.syncWorkers();
  b.when(b.isOwner(axesOf(input.type)), [&] { write(b, input, op.getType(), address); });
  if (op.getType().getSwizzle())
    b.fenceAsync();
  b.syncWorkers();
  return {address, b.i32(0)};
}

static Values lowerDiagonals(Emitter &b, DiagonalsOp op, Operands<DiagonalsOp> operands) {
  BufferType buffer = op.getBuffer();
  Value address = b.add(b.thread.shared, op.getOffset());
  b.syncWarp();
  write(b, Fragment(b, op.getLine().getType(), operands.getLine()), buffer, address);
  b.syncWarp();

  Fragment result(op.getType());
  const auto [rows, columns] = *Accumulator::match(result.type);
  Value row = b.rem(b.firstPosition(rows), DiagonalsOp::kRows);
  Value first = b.add(b.firstPosition(columns), b.add(b.mul(row, -1), DiagonalsOp::kRows - 1));
  address = b.add(address, offsetIn(b, buffer, {b.div(b.thread.index, kWarpThreads), first}));
  Type stored = Placement::storedType(b, result.type), held = registerType(elementOf(result.type));
  // A thread's rows share most of their diagonals.
  DenseMap<int64_t, Value> diagonals;
  for (const int64_t element : result.registers.all()) {
    const int64_t diagonal = offsetOf(columns, result.registers.along(columns, element)) -
                             offsetOf(rows, result.registers.along(rows, element));
    Value &value = diagonals[diagonal];
    if (!value) {
      Value pointer = b.sharedPointer(b.add(address, diagonal * buffer.getElementBytes()));
      value = emitCast(b, LLVM::LoadOp::create(b, stored, pointer), stored, held);
    }
    result.elements[element] = value;
  }
  return result.carried(b);
}

/// Where this lane points when its warp moves the 16 by 16 elements from `row` and `column` on.
static Value matrixPointer(Emitter &b, BufferType buffer, Value address, Value row,
                           int64_t column) {
  Value lane = b.thread.lane;
  return b.sharedPointer(b.add(
      address, offsetIn(b, buffer,
                        {b.add(row, b.rem(lane, 16)), b.add(b.mul(b.div(lane, 16), 8), column)})));
}

/// The first of this warp's 16 rows in a band of an accumulator.
static Value firstRow(Emitter &b, AxisAttr rows, int64_t band) {
  return b.add(b.mul(b.thread.warp, SendOp::kRowsPerWarp), offsetOf(rows, 2 * band));
}

static NVVM::LdStMatrixShapeAttr matrixShape(Emitter &b) {
  return NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
}

static void readMatrices(Emitter &b, BufferType buffer, Value address, Accumulator layout,
                         Fragment &result) {
  auto four =
      LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(4, b.getI32Type()));
  auto pair = VectorType::get(2, buffer.getElementType());
  for (int64_t band = 0; band < registersOf(layout.rows) / 2; ++band) {
    const SmallVector<int64_t> matrices = result.matrices(band);
    for (int64_t next = 0; next < std::ssize(matrices); next += 4) {
      Value pointer = matrixPointer(b, buffer, address, firstRow(b, layout.rows, band), 4 * next);
      Value loaded = NVVM::LdMatrixOp::create(b, four, pointer, 4, NVVM::MMALayout::row,
                                              matrixShape(b), NVVM::LdStMatrixEltType::B16);
      for (auto [i, word] : llvm::enumerate(b.fields(loaded)))
        result.setRun(matrices[next + i], layout.columns, b.unpack(b.bitcast(word, pair)));
    }
  }
}

static Values lowerRead(Emitter &b, ReadOp op, Operands<ReadOp> operands) {
  BufferType buffer = op.getBuffer().getType();
  Value address = operands.getBuffer()[kAddress];
  Fragment result(op.getType());
  const std::optional<Accumulator> layout = Accumulator::match(result.type);
  if (layout && buffer.getSwizzle() && buffer.getElementBytes() == 2 &&
      withoutLayout(layout->columns) == buffer.getAxes().back() &&
      layout->columns.getSize() % 16 == 0) {
    readMatrices(b, buffer, address, *layout, result);
    return result.carried(b);
  }

  const Placement place(b, buffer, address, result.type,
                        op.getPosition() ? operands.getPosition().front() : Value());
  for (const int64_t first : place.runs()) {
    Value loaded = LLVM::LoadOp::create(b, place.runType(), place.pointer(first), place.runBytes());
    Values run = place.length > 1 ? b.unpack(loaded) : Values{loaded};
    for (Value &value : run)
      value = emitCast(b, value, place.element, registerType(elementOf(result.type)));
    result.setRun(first, place.axes.back(), run);
  }
  return result.carried(b);
}

static void lowerSend(Emitter &b, SendOp op, Operands<SendOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  const auto [rows, columns] = *Accumulator::match(input.type);
  auto buffer = BufferType::get(
      b.getContext(), {AxisAttr::get(rows.getName(), SendOp::kRowsPerWarp), withoutLayout(columns)},
      elementOf(input.type), op.getSwizzle(), /*ones=*/false);
  Value address =
      b.add(b.add(b.thread.shared, op.getOffset()), b.mul(b.thread.warp, op.getBytesPerWarp()));
  const int64_t batch = op.getPanels() * buffer.getPanelColumns();

  for (int64_t band = 0; band < registersOf(rows) / 2; ++band) {
    const SmallVector<int64_t> matrices = input.matrices(band);
    for (int64_t start = 0; start < columns.getSize(); start += batch) {
      const int64_t width = std::min(batch, columns.getSize() - start);
      // The copy engine may still be reading what this warp sent last.
      NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
      b.syncWarp();
      for (int64_t column = 0; column < width; column += 16) {
        Values words;
        for (const int64_t first : ArrayRef(matrices).slice((start + column) / 4, 4))
          words.push_back(b.bitcast(b.pack(input.run(first, columns, 2)), b.getI32Type()));
        NVVM::StMatrixOp::create(b, matrixPointer(b, buffer, address, b.i32(0), column), words,
                                 NVVM::MMALayout::row, matrixShape(b),
                                 NVVM::LdStMatrixEltType::B16);
      }
      b.fenceAsync();
      b.syncWarp();
      b.when(b.equals(b.thread.lane, 0), [&] {
        for (int64_t panel = 0; panel * buffer.getPanelColumns() < width; ++panel) {
          Values at = scalars(operands.getCoordinates());
          at[0] = b.add(at[0], start + panel * buffer.getPanelColumns());
          at[op.getRowDim()] = b.add(at[op.getRowDim()], firstRow(b, rows, band));
          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
              b, operands.getMap().front(),
              b.sharedPointer(b.add(address, panel * buffer.getPanelBytes())), at, Value(),
              NVVM::TMAStoreMode::TILE, Value());
        }
        NVVM::CpAsyncBulkCommitGroupOp::create(b);
      });
    }
  }
}

static void lowerDrain(Emitter &b, DrainOp, Operands<DrainOp>) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, nullptr);
}

void addSharedMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerStage);
  patterns.add(lowerDiagonals);
  patterns.add(lowerRead);
  patterns.add(lowerSend);
  patterns.add(lowerDrain);
}

} // namespace attile::lowering
