// Lowers the moves between registers and shared memory.
#include "compiler/lowering/Rings.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::tile;
using namespace attile::warp;

namespace attile::lowering {

Value offsetIn(Emitter &b, BufferType buffer, ValueRange positions) {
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
    // As a step from a pointer, a constant stays in the instruction and takes no register.
    if (!buffer.getSwizzle()) {
      int64_t step = 0;
      for (auto [axis, stored] : llvm::zip_equal(axes, buffer.getAxes()))
        step = step * stored.getSize() + (axis ? offsetOf(axis, registers.along(axis, index)) : 0);
      Value first = b.sharedPointer(b.add(address, offsetIn(b, buffer, firsts)));
      return LLVM::GEPOp::create(b, first.getType(), b.getI8Type(), first,
                                 ValueRange{b.i32(step * buffer.getElementBytes())});
    }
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

static Fragment read(Emitter &b, BufferType buffer, Value address, Type type, Value position) {
  Fragment result(type);
  const Placement place(b, buffer, address, type, position);
  for (const int64_t first : place.runs()) {
    Value loaded = LLVM::LoadOp::create(b, place.runType(), place.pointer(first), place.runBytes());
    Values run = place.length > 1 ? b.unpack(loaded) : Values{loaded};
    for (Value &value : run)
      value = emitCast(b, value, place.element, registerType(elementOf(type)));
    result.setRun(first, place.axes.back(), run);
  }
  return result;
}

/// Whether the rows or the columns of the accumulator `tile` are contiguous in `buffer`.
static NVVM::MMALayout orderOf(BufferType buffer, Type tile) {
  return Accumulator::match(tile)->columns.getName() == buffer.getAxes().back().getName()
             ? NVVM::MMALayout::row
             : NVVM::MMALayout::col;
}

/// Where this lane points when its warp moves the 16 by 16 elements from `row` and `column` on.
static Value matrixPointer(Emitter &b, BufferType buffer, NVVM::MMALayout order, Value address,
                           Value row, int64_t column) {
  Value lane = b.thread.lane, left = b.add(b.mul(b.div(lane, 16), 8), column);
  const Values place =
      order == NVVM::MMALayout::row
          ? Values{b.add(row, b.rem(lane, 16)), left}
          : Values{b.add(left, b.rem(lane, 8)), b.add(row, b.mul(b.rem(b.div(lane, 8), 2), 8))};
  return b.sharedPointer(b.add(address, offsetIn(b, buffer, place)));
}

/// The first of this warp's 16 rows in a band of an accumulator.
static Value firstRow(Emitter &b, AxisAttr rows, int64_t band) {
  return b.add(b.mul(b.thread.warp, SendOp::kRowsPerWarp), offsetOf(rows, 2 * band));
}

static NVVM::LdStMatrixShapeAttr matrixShape(Emitter &b) {
  return NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
}

/// The layout of `tile`, if it can move to and from `buffer` in whole matrices.
static std::optional<Accumulator> matrixLayout(Emitter &b, BufferType buffer, Type tile) {
  const std::optional<Accumulator> layout = Accumulator::match(tile);
  const bool fits = layout && layout->down() * kWarpgroupThreads == b.thread.workers &&
                    buffer.getSwizzle() && buffer.getElementBytes() == 2 &&
                    layout->columns.getSize() % 16 == 0;
  return fits ? layout : std::nullopt;
}

static Fragment readMatrices(Emitter &b, BufferType buffer, Value address, Type type) {
  const auto [rows, columns] = *Accumulator::match(type);
  Fragment result(type);
  auto four =
      LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(4, b.getI32Type()));
  auto pair = VectorType::get(2, buffer.getElementType());
  const NVVM::MMALayout order = orderOf(buffer, type);
  for (int64_t band = 0; band < registersOf(rows) / 2; ++band) {
    const SmallVector<int64_t> matrices = result.matrices(band);
    for (int64_t next = 0; next < std::ssize(matrices); next += 4) {
      Value pointer = matrixPointer(b, buffer, order, address, firstRow(b, rows, band), 4 * next);
      Value loaded = NVVM::LdMatrixOp::create(b, four, pointer, 4, order, matrixShape(b),
                                              NVVM::LdStMatrixEltType::B16);
      for (auto [i, word] : llvm::enumerate(b.fields(loaded)))
        result.setRun(matrices[next + i], columns, b.unpack(b.bitcast(word, pair)));
    }
  }
  return result;
}

/// Writes some of an accumulator's 8 by 8 `matrices`, from `row` and the first column on.
static void writeMatrices(Emitter &b, const Fragment &input, ArrayRef<int64_t> matrices,
                          BufferType buffer, Value address, Value row) {
  AxisAttr columns = Accumulator::match(input.type)->columns;
  const NVVM::MMALayout order = orderOf(buffer, input.type);
  for (size_t next = 0; next < matrices.size(); next += 4) {
    Values words;
    for (const int64_t first : matrices.slice(next, 4))
      words.push_back(b.bitcast(b.pack(input.run(first, columns, 2)), b.getI32Type()));
    NVVM::StMatrixOp::create(b, matrixPointer(b, buffer, order, address, row, 4 * next), words,
                             order, matrixShape(b), NVVM::LdStMatrixEltType::B16);
  }
}

/// The same for 32-bit elements, into a buffer of one warp's rows.
static void writeWords(Emitter &b, const Fragment &input, ArrayRef<int64_t> matrices,
                       BufferType buffer, Value address) {
  AxisAttr columns = Accumulator::match(input.type)->columns;
  Value row = b.div(b.thread.lane, 4), column = b.mul(b.rem(b.thread.lane, 4), 2);
  // Neighbouring rows would meet in the same banks, so odd ones write other columns meanwhile.
  const bool swaps = buffer.getSwizzle() == 128 && matrices.size() % 8 == 0;
  Value isOdd = swaps ? b.equals(b.rem(row, 2), 1) : b.zero(b.getI1Type());
  for (auto [number, first] : llvm::enumerate(matrices)) {
    Values pair = input.run(first, columns, 2);
    if (swaps)
      for (auto [mine, other] : llvm::zip(pair, input.run(matrices[number ^ 4], columns, 2)))
        mine = LLVM::SelectOp::create(b, isOdd, other, mine);
    // The pattern repeats every eight rows and every panel, so those steps become constants.
    const int64_t down = number % 2 * 8, across = number / 2 * 8;
    const int64_t within = across % buffer.getPanelColumns();
    Value left = LLVM::SelectOp::create(b, isOdd, b.i32(within ^ 16), b.i32(within));
    Value place = b.add(b.add(address, offsetIn(b, buffer, {row, b.add(column, left)})),
                        down * buffer.getSwizzle() +
                            across / buffer.getPanelColumns() * buffer.getPanelBytes());
    LLVM::StoreOp::create(b, b.pack(pair), b.sharedPointer(place), 8);
  }
}

/// The same into a buffer whose rows are the accumulator's columns.
static void writeWordsTransposed(Emitter &b, const Fragment &input, ArrayRef<int64_t> matrices,
                                 BufferType buffer, Value address) {
  AxisAttr columns = Accumulator::match(input.type)->columns;
  Value row = b.div(b.thread.lane, 4), column = b.mul(b.rem(b.thread.lane, 4), 2);
  // Even columns all lie in half of the banks, so odd lanes write their pairs in the other order.
  Value parity = b.rem(b.thread.lane, 2), isOdd = b.equals(parity, 1);
  for (auto [number, first] : llvm::enumerate(matrices)) {
    const Values pair = input.run(first, columns, 2);
    const int64_t down = number % 2 * 8, across = number / 2 * 8;
    for (const int half : {0, 1}) {
      Value side = LLVM::XOrOp::create(b, parity, b.i32(half));
      Value place = b.add(address, offsetIn(b, buffer, {b.add(column, side), b.add(row, down)}));
      LLVM::StoreOp::create(b, LLVM::SelectOp::create(b, isOdd, pair[1 - half], pair[half]),
                            b.sharedPointer(b.add(place, across * buffer.getSwizzle())));
    }
  }
}

/// Writes this warp's part of a tile, for the tensor cores too.
static void share(Emitter &b, const Fragment &input, BufferType buffer, Value address) {
  if (const std::optional<Accumulator> layout = matrixLayout(b, buffer, input.type))
    for (int64_t band = 0; band < registersOf(layout->rows) / 2; ++band)
      writeMatrices(b, input, input.matrices(band), buffer, address,
                    firstRow(b, layout->rows, band));
  else
    b.when(b.isOwner(axesOf(input.type)), [&] { write(b, input, buffer, address); });
  if (buffer.getSwizzle())
    b.fenceAsync();
}

static Values lowerStage(Emitter &b, StageOp op, Operands<StageOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  Value address = b.add(b.thread.shared, op.getOffset());
  b.syncWorkers();
  share(b, input, op.getType(), address);
  b.syncWorkers();
  return {address, b.i32(0)};
}

static void lowerPut(Emitter &b, PutOp op, Operands<PutOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  const Slot slot = awaitEmpty(b, op.getRing(), operands.getRing());
  share(b, input, op.getRing().getType().getBuffer(), slot.address);
  arriveOnce(b, slot.full);
}

static Values lowerRead(Emitter &b, ReadOp op, Operands<ReadOp> operands) {
  BufferType buffer = op.getBuffer().getType();
  Value address = operands.getBuffer()[kAddress];
  if (matrixLayout(b, buffer, op.getType()))
    return readMatrices(b, buffer, address, op.getType()).carried(b);
  Value position = op.getPosition() ? operands.getPosition().front() : Value();
  return read(b, buffer, address, op.getType(), position).carried(b);
}

static Values lowerSpread(Emitter &b, SpreadOp op, Operands<SpreadOp> operands) {
  BufferType buffer = op.getBuffer();
  Value address = b.add(b.thread.shared, op.getOffset());
  b.syncWarp();
  write(b, Fragment(b, op.getLine().getType(), operands.getLine()), buffer, address);
  b.syncWarp();
  address = b.add(address, offsetIn(b, buffer, {b.div(b.thread.index, kWarpThreads), b.i32(0)}));
  const std::optional<Accumulator> layout = Accumulator::match(op.getType());
  if (!layout) {
    auto line = BufferType::get(b.getContext(), withoutLayout(axesOf(op.getType())[0]),
                                buffer.getElementType(), /*swizzle=*/0, false);
    return read(b, line, address, op.getType(), {}).carried(b);
  }

  Fragment result(op.getType());
  const auto [rows, columns] = *layout;
  Value row = b.rem(b.firstPosition(rows), SpreadOp::kRows);
  Value first = b.add(b.firstPosition(columns), b.add(b.mul(row, -1), SpreadOp::kRows - 1));
  address = b.add(address, b.mul(first, buffer.getElementBytes()));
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

static void lowerSend(Emitter &b, SendOp op, Operands<SendOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  const auto [rows, columns] = *Accumulator::match(input.type);
  Axes axes = {AxisAttr::get(rows.getName(), SendOp::kRowsPerWarp), withoutLayout(columns)};
  int64_t rowDim = op.getRowDim(), columnDim = 0;
  if (op.getTransposed()) {
    std::swap(axes[0], axes[1]);
    std::swap(rowDim, columnDim);
  }
  auto buffer =
      BufferType::get(b.getContext(), axes, elementOf(input.type), op.getSwizzle(), false);
  const int64_t stride = std::max<int64_t>(op.getStride(), op.getBytesPerWarp());
  Value address = b.add(b.add(b.thread.shared, op.getOffset()), b.mul(b.thread.warp, stride));
  const int64_t box = op.getTransposed() ? columns.getSize() : buffer.getPanelColumns();
  const int64_t batch = op.getTransposed() ? box : op.getPanels() * box;

  auto copyOut = [&](int64_t band, int64_t column, Value from) {
    Values at = scalars(operands.getCoordinates());
    at[columnDim] = b.add(at[columnDim], column);
    at[rowDim] = b.add(at[rowDim], firstRow(b, rows, band));
    Value map = operands.getMap().front(), source = b.sharedPointer(from);
    if (op.getAdd())
      NVVM::CpAsyncBulkTensorReduceOp::create(b, map, source, NVVM::TMAReduxKind::ADD,
                                              NVVM::TMAStoreMode::TILE, at, Value());
    else
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(b, map, source, at, Value(),
                                                         NVVM::TMAStoreMode::TILE, Value());
  };
  for (int64_t band = 0; band < registersOf(rows) / 2; ++band) {
    const SmallVector<int64_t> all = input.matrices(band);
    for (int64_t start = 0; start < columns.getSize(); start += batch) {
      const int64_t width = std::min(batch, columns.getSize() - start);
      ArrayRef<int64_t> matrices = ArrayRef(all).slice(start / 4, width / 4);
      // The copy engine may still be reading what this warp sent last.
      NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
      b.syncWarp();
      if (buffer.getElementBytes() == 2)
        writeMatrices(b, input, matrices, buffer, address, b.i32(0));
      else if (op.getTransposed())
        writeWordsTransposed(b, input, matrices, buffer, address);
      else
        writeWords(b, input, matrices, buffer, address);
      b.fenceAsync();
      b.syncWarp();
      b.when(b.equals(b.thread.lane, 0), [&] {
        for (int64_t panel = 0; panel * box < width; ++panel)
          copyOut(band, start + panel * box, b.add(address, panel * buffer.getPanelBytes()));
        NVVM::CpAsyncBulkCommitGroupOp::create(b);
      });
      // If the lanes met only at the top of a loop, the assembler would take all of it as
      // divergent.
      b.syncWarp();
    }
  }
}

static void lowerDrain(Emitter &b, DrainOp, Operands<DrainOp>) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, nullptr);
}

void addSharedMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerStage);
  patterns.add(lowerPut);
  patterns.add(lowerSpread);
  patterns.add(lowerRead);
  patterns.add(lowerSend);
  patterns.add(lowerDrain);
}

} // namespace attile::lowering
