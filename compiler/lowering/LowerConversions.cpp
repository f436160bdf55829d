// Lowers `warp.convert`, by which producer warps make 8-bit tiles fit for the tensor cores.
#include "compiler/lowering/Rings.h"
#include "compiler/lowering/Scalars.h"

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
        chunks(from.getAxes().back().getSize() / kChunkBytes) {}

  Team team() const {
    return {b.add(b.mul(warp, kWarpThreads), b.thread.lane), warps * kWarpThreads,
            kConverterBarrier};
  }

  /// A warp takes 4 chunks of 8 rows at a time, so that no two lanes of an access meet in a bank.
  void widen(Value source, Value target) {
    const int64_t step = 8 * warps, batch = warps > 2 ? 4 : 2;
    Value row = b.add(b.mul(warp, 8), b.rem(b.thread.lane, 8));
    for (int64_t first = 0; first < chunks; first += 4) {
      Value chunk = b.add(b.div(b.thread.lane, 8), first), column = b.mul(chunk, kChunkBytes);
      Value in = b.add(source, offsetIn(b, from, {row, column}));
      const Values out = {b.add(target, offsetIn(b, to, {row, column})),
                          b.add(target, offsetIn(b, to, {row, b.add(column, 8)}))};
      auto convert = [&](ArrayRef<int64_t> rows) {
        const Values loaded = llvm::map_to_vector(rows, [&](int64_t down) -> Value {
          return LLVM::LoadOp::create(b, VectorType::get(8, b.getI16Type()),
                                      b.sharedPointer(b.add(in, down * from.getSwizzle())),
                                      kChunkBytes);
        });
        for (auto [down, pairs] : llvm::zip_equal(rows, loaded)) {
          const Values words =
              llvm::map_to_vector(b.unpack(pairs), [&](Value it) { return widenPair(it); });
          for (const size_t half : {0, 1})
            LLVM::StoreOp::create(b, b.pack(ArrayRef(words).slice(4 * half, 4)),
                                  b.sharedPointer(b.add(out[half], down * to.getSwizzle())),
                                  kChunkBytes);
        }
      };
      ifBelow(chunk, chunks, first + 4 <= chunks, [&] {
        const int64_t whole = from.getRows() / step;
        for (int64_t turn = 0; turn < whole; turn += batch)
          convert(llvm::map_to_vector(llvm::seq(turn, std::min(turn + batch, whole)),
                                      [&](int64_t it) { return it * step; }));
        if (from.getRows() % step != 0)
          ifBelow(row, from.getRows() % step, false, [&] { convert(whole * step); });
      });
    }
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
    Value isLow = emitFunction(b, Function::Lt, {lane, b.i32(16)});
    const Values orders = {LLVM::SelectOp::create(b, isLow, b.i32(kEven), b.i32(kOdd)),
                           LLVM::SelectOp::create(b, isLow, b.i32(kOdd), b.i32(kEven))};
    Value odd = b.rem(LLVM::XOrOp::create(b, b.div(lane, 8), b.div(lane, 4)), 2);
    Value row = b.add(b.mul(b.rem(lane, 8), 2), odd), column = b.mul(b.div(lane, 16), kChunkBytes);

    for (int64_t first = 0; first < chunks; first += warps) {
      Value chunk = b.add(warp, first);
      ifBelow(chunk, chunks, first + warps <= chunks, [&] {
        Value in = b.add(source, offsetIn(b, from, {lane, b.mul(chunk, kChunkBytes)}));
        Value out = b.add(target, b.mul(chunk, kChunkBytes * to.getSwizzle()));
        for (int64_t start = 0; start < from.getRows(); start += kRowsAtOnce) {
          SmallVector<std::pair<int64_t, Values>> loaded;
          for (int64_t down = start; down < std::min(start + kRowsAtOnce, from.getRows());
               down += kWarpThreads)
            loaded.emplace_back(down,
                                b.fields(NVVM::LdMatrixOp::create(
                                    b, four, b.sharedPointer(b.add(in, down * from.getSwizzle())),
                                    4, NVVM::MMALayout::col, shape, NVVM::LdStMatrixEltType::B16)));
          for (const auto &[down, words] : loaded) {
            Values mixed;
            for (const size_t pair : {0, 2})
              for (Value order : orders)
                mixed.push_back(
                    call("llvm.nvvm.prmt", b.getI32Type(), {words[pair], words[pair + 1], order}));
            Value place = b.add(out, offsetIn(b, to, {row, b.add(column, down)}));
            NVVM::StMatrixOp::create(b, b.sharedPointer(place), mixed, NVVM::MMALayout::row, shape,
                                     NVVM::LdStMatrixEltType::B16);
          }
        }
      });
    }
  }

private:
  static constexpr int64_t kRowsAtOnce = 64;

  void ifBelow(Value value, int64_t end, bool isCertain, function_ref<void()> then) {
    isCertain ? then() : b.when(emitFunction(b, Function::Lt, {value, b.i32(end)}), then);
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
