// Lowers `warp.convert`, by which producer warps make 8-bit tiles fit for the tensor cores.
#include "compiler/lowering/Rings.h"
#include "compiler/lowering/Scalars.h"

#include <deque>

using namespace mlir;
using namespace attile::warp;
using attile::tile::Function;

namespace attile::lowering {
namespace {

class Converter {
public:
  Converter(Emitter &b, ConvertOp op)
      : b(b), from(op.getSource().getType().getBuffer()), to(op.getRing().getType().getBuffer()),
        warps(static_cast<int64_t>(*op.getRing().getDefiningOp<RingOp>().getFillers())),
        warp(b.add(b.thread.warp, -static_cast<int64_t>(op.getFirst()))),
        barrier(kConverterBarrier + static_cast<int64_t>(op.getFirst()) / kWarpgroupWarps % 2),
        chunks(from.getAxes().back().getSize() / kChunkBytes) {}

  Team team() const {
    return {b.add(b.mul(warp, kWarpThreads), b.thread.lane), warps * kWarpThreads, barrier};
  }

  /// A warp takes 4 chunks of 8 rows at a time, so that no two lanes of an access meet in a bank.
  void widen(Value source, Value target) {
    Value row = b.add(b.mul(warp, 8), b.rem(b.thread.lane, 8));
    SmallVector<Move> moves;
    for (int64_t first = 0; first < chunks; first += 4)
      for (int64_t down = 0; down < from.getRows(); down += 8 * warps) {
        Value chunk = b.add(b.div(b.thread.lane, 8), first), column = b.mul(chunk, kChunkBytes);
        auto load = [=, this]() -> Values {
          return b.unpack(LLVM::LoadOp::create(b, VectorType::get(8, b.getI16Type()),
                                               at(source, from, row, column, down), kChunkBytes));
        };
        auto store = [=, this](const Values &pairs) {
          for (const int64_t half : {0, 1}) {
            const Values words = llvm::map_to_vector(ArrayRef(pairs).slice(4 * half, 4),
                                                     [&](Value it) { return widenPair(it); });
            LLVM::StoreOp::create(b, b.pack(words),
                                  at(target, to, row, b.add(column, 8 * half), down), kChunkBytes);
          }
        };
        const bool isWhole = first + 4 <= chunks && down + 8 * warps <= from.getRows();
        moves.push_back(
            {load, store,
             isWhole ? Value()
                     : b.both(isBelow(chunk, chunks), isBelow(row, from.getRows() - down))});
      }
    run(moves, warps > 2 ? 4 : 2);
  }

  /// A warp takes one chunk of 32 rows at a time. Moving it as pairs of bytes leaves each lane with
  /// two columns of the rows 2t, 2t + 1, 2t + 8 and 2t + 9, which is the order of an accumulator.
  void transpose(Value source, Value target) {
    constexpr int64_t kEven = 0x6420, kOdd = 0x7531;
    auto shape = NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
    auto four =
        LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(4, b.getI32Type()));
    Value lane = b.thread.lane;
    // Half of a matrix's rows take the odd column first, so that all eight lie in different banks.
    Value isLow = isBelow(lane, 16);
    const Values orders = {LLVM::SelectOp::create(b, isLow, b.i32(kEven), b.i32(kOdd)),
                           LLVM::SelectOp::create(b, isLow, b.i32(kOdd), b.i32(kEven))};
    Value odd = b.rem(LLVM::XOrOp::create(b, b.div(lane, 8), b.div(lane, 4)), 2);
    Value row = b.add(b.mul(b.rem(lane, 8), 2), odd), column = b.mul(b.div(lane, 16), kChunkBytes);

    SmallVector<Move> moves;
    for (int64_t first = 0; first < chunks; first += warps)
      for (int64_t down = 0; down < from.getRows(); down += kWarpThreads) {
        Value chunk = b.add(warp, first);
        auto load = [=, this] {
          return b.fields(NVVM::LdMatrixOp::create(
              b, four, at(source, from, lane, b.mul(chunk, kChunkBytes), down), 4,
              NVVM::MMALayout::col, shape, NVVM::LdStMatrixEltType::B16));
        };
        auto store = [=, this](const Values &words) {
          Values mixed;
          for (const size_t pair : {0, 2})
            for (Value order : orders)
              mixed.push_back(
                  call("llvm.nvvm.prmt", b.getI32Type(), {words[pair], words[pair + 1], order}));
          Value band = b.add(target, b.mul(warp, kChunkBytes * to.getSwizzle()));
          NVVM::StMatrixOp::create(b, at(band, to, row, b.add(column, down), first * kChunkBytes),
                                   mixed, NVVM::MMALayout::row, shape,
                                   NVVM::LdStMatrixEltType::B16);
        };
        moves.push_back({load, store, first + warps <= chunks ? Value() : isBelow(chunk, chunks)});
      }
    run(moves, 4);
  }

private:
  /// What a warp converts at once: always, or only where a `condition` holds.
  struct Move {
    std::function<Values()> load;
    std::function<void(const Values &)> store;
    Value condition;
  };

  /// Keeps `window` loads under way. Beside the tensor cores, one takes hundreds of cycles, and the
  /// assembler cannot move it above a store.
  void run(ArrayRef<Move> moves, size_t window) {
    std::deque<std::pair<const Move *, Values>> loaded;
    auto retire = [&](size_t left) {
      for (; loaded.size() > left; loaded.pop_front())
        loaded.front().first->store(loaded.front().second);
    };
    for (const Move &move : moves)
      if (!move.condition) {
        retire(window - 1);
        loaded.emplace_back(&move, move.load());
      }
    retire(0);
    for (const Move &move : moves)
      if (move.condition)
        b.when(move.condition, [&] { move.store(move.load()); });
  }

  /// The element `down` rows below (row, column), which is a whole number of swizzle patterns.
  Value at(Value address, BufferType buffer, Value row, Value column, int64_t down) {
    return b.sharedPointer(
        b.add(b.add(address, offsetIn(b, buffer, {row, column})), down * buffer.getSwizzle()));
  }

  Value isBelow(Value value, int64_t end) {
    return emitFunction(b, Function::Lt, {value, b.i32(end)});
  }

  Value call(StringRef intrinsic, Type type, ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(intrinsic), operands)
        .getResult(0);
  }

  /// Two elements in 16 bits, as two in 32.
  Value widenPair(Value pair) {
    Type word = b.getI32Type(), narrow = from.getElementType(), wide = to.getElementType();
    if (!isa<Float8E4M3FNType>(narrow) || !wide.isBF16()) {
      const Values bytes = b.unpack(b.bitcast(pair, VectorType::get(2, b.getI8Type())));
      const auto [first, second] = emitCastPair(b, bytes[0], bytes[1], narrow, wide);
      return b.bitcast(b.pack({first, second}), word);
    }
    // The way through f32 is slow. As f16, every value is 0, NaN or normal with 3 bits, so its bits
    // can move to where bf16 has them. A product by 0 keeps the sign and the NaN.
    auto halves = VectorType::get(2, b.getF16Type()), result = VectorType::get(2, wide);
    Value half = call("llvm.nvvm.e4m3x2.to.f16x2.rn", halves, pair);
    Value kept = b.bitcast(LLVM::FMulOp::create(b, half, b.zero(halves)), word);
    Value moved =
        b.both(LLVM::LShrOp::create(b, b.bitcast(half, word), b.i32(3)), b.i32(0x0fff0fff));
    Value bias = LLVM::ConstantOp::create(b, b.getFloatAttr(wide, 0x1p112));
    return b.bitcast(LLVM::FMulOp::create(b, b.bitcast(LLVM::OrOp::create(b, moved, kept), result),
                                          b.pack({bias, bias})),
                     word);
  }

  Emitter &b;
  BufferType from, to;
  int64_t warps;
  Value warp;
  int64_t barrier;
  /// In one row of the source.
  int64_t chunks;
};

} // namespace

static void lowerConvert(Emitter &b, ConvertOp op, Operands<ConvertOp> operands) {
  Converter converter(b, op);
  BufferType from = op.getSource().getType().getBuffer();
  const Slot source = awaitFull(b, op.getSource(), operands.getSource());
  if (op.getRow())
    clearRows(b, from, source.address, operands.getRow().front(), converter.team());
  const Slot target = awaitEmpty(b, op.getRing(), operands.getRing());
  if (op.getRing().getType().getBuffer().getElementBytes() == from.getElementBytes())
    converter.transpose(source.address, target.address);
  else
    converter.widen(source.address, target.address);
  b.fenceAsync();
  b.syncWarp();
  arriveOnce(b, target.full);
  arriveOnce(b, source.empty);
}

void addConversionPatterns(Patterns &patterns) { patterns.add(lowerConvert); }

} // namespace attile::lowering
