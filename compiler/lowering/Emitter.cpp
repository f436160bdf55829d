#include "compiler/lowering/Emitter.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace attile::lowering {

Value Emitter::integer(int64_t number, Type type) {
  return LLVM::ConstantOp::create(*this, type, getIntegerAttr(type, number));
}

Value Emitter::zero(Type type) { return LLVM::ZeroOp::create(*this, type); }

Value Emitter::add(Value a, Value b) {
  return LLVM::AddOp::create(*this, a, b, LLVM::IntegerOverflowFlags::nsw);
}

Value Emitter::add(Value a, int64_t b) { return b == 0 ? a : add(a, integer(b, a.getType())); }

Value Emitter::mul(Value a, int64_t b) {
  return b == 1 ? a
                : LLVM::MulOp::create(*this, a, integer(b, a.getType()),
                                      LLVM::IntegerOverflowFlags::nsw);
}

Value Emitter::div(Value a, int64_t b) {
  return b == 1 ? a : LLVM::UDivOp::create(*this, a, integer(b, a.getType()));
}

Value Emitter::rem(Value a, int64_t b) {
  return LLVM::URemOp::create(*this, a, integer(b, a.getType()));
}

Value Emitter::equals(Value a, int64_t b) {
  return LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, a, integer(b, a.getType()));
}

Value Emitter::both(Value a, Value b) { return LLVM::AndOp::create(*this, a, b); }

Value Emitter::bitcast(Value value, Type type) {
  if (auto earlier = value.getDefiningOp<LLVM::BitcastOp>();
      earlier && earlier.getArg().getType() == type)
    return earlier.getArg();
  return value.getType() == type ? value : LLVM::BitcastOp::create(*this, type, value);
}

/// The vector whose lane `index` is `element`, or null.
static Value sourceOf(Value element, size_t index) {
  auto extract = element.getDefiningOp<LLVM::ExtractElementOp>();
  APInt lane;
  if (extract && matchPattern(extract.getPosition(), m_ConstantInt(&lane)) && lane == index)
    return extract.getVector();
  return {};
}

Value Emitter::pack(ValueRange elements) {
  auto type = VectorType::get(std::ssize(elements), elements.front().getType());
  Value source = sourceOf(elements.front(), 0);
  if (source && source.getType() == type && llvm::all_of(llvm::enumerate(elements), [&](auto it) {
        return sourceOf(it.value(), it.index()) == source;
      }))
    return source;
  Value vector = LLVM::PoisonOp::create(*this, type);
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
    vector = LLVM::InsertElementOp::create(*this, vector, elements[lane], i32(lane));
  return vector;
}

Values Emitter::unpack(Value vector) {
  Values elements;
  for (int64_t lane = 0; lane < cast<VectorType>(vector.getType()).getNumElements(); ++lane)
    elements.push_back(LLVM::ExtractElementOp::create(*this, vector, i32(lane)));
  return elements;
}

Values Emitter::fields(Value value) {
  auto type = dyn_cast<LLVM::LLVMStructType>(value.getType());
  if (!type)
    return {value};
  Values fields;
  for (int64_t field = 0; field < std::ssize(type.getBody()); ++field)
    fields.push_back(LLVM::ExtractValueOp::create(*this, value, field));
  return fields;
}

static Value digitValue(Emitter &b, warp::Digit digit) {
  return b.rem(b.div(b.thread.index, digit.threadStride), digit.size);
}

Value Emitter::firstPosition(tile::AxisAttr axis) {
  Value position = i32(0);
  int64_t weight = 1;
  for (warp::Digit digit : warp::digitsOf(axis)) {
    if (!digit.isRegister())
      position = add(position, mul(digitValue(*this, digit), weight));
    weight *= digit.size;
  }
  return position;
}

Value Emitter::isOwner(ArrayRef<tile::AxisAttr> axes) {
  Value first = i32(0);
  int64_t distinct = 1;
  for (tile::AxisAttr axis : axes)
    for (warp::Digit digit : warp::digitsOf(axis))
      if (!digit.isRegister()) {
        first = add(first, mul(digitValue(*this, digit), digit.threadStride));
        distinct *= digit.size;
      }
  if (distinct == thread.workers)
    return integer(1, getI1Type());
  return LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, first, thread.index);
}

Value Emitter::elect() { return NVVM::ElectSyncOp::create(*this, getI1Type(), Value()); }

Value Emitter::shuffle(Value value, NVVM::ShflKind kind, Value lane, int64_t width) {
  Type type = value.getType(), word = getI32Type();
  const unsigned bits = type.getIntOrFloatBitWidth();
  if (bits == 64) {
    Values halves = unpack(bitcast(value, VectorType::get(2, word)));
    return bitcast(
        pack({shuffle(halves[0], kind, lane, width), shuffle(halves[1], kind, lane, width)}), type);
  }
  if (bits < 32) {
    Value wide = LLVM::ZExtOp::create(*this, word, bitcast(value, getIntegerType(bits)));
    return bitcast(
        LLVM::TruncOp::create(*this, getIntegerType(bits), shuffle(wide, kind, lane, width)), type);
  }
  const int64_t runs = (warp::kWarpThreads - width) << 8 | (warp::kWarpThreads - 1);
  return NVVM::ShflOp::create(*this, type, i32(-1), value, lane, i32(runs), kind, nullptr);
}

void Emitter::syncWarp() { NVVM::SyncWarpOp::create(*this, i32(-1)); }

void Emitter::syncWorkers() {
  NVVM::BarrierOp::create(*this, Type(), i32(kWorkerBarrier), i32(thread.workers), nullptr,
                          Value());
}

Value Emitter::sharedPointer(Value address) {
  auto space = static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);
  return LLVM::IntToPtrOp::create(*this, LLVM::LLVMPointerType::get(getContext(), space), address);
}

void Emitter::fenceAsync() {
  NVVM::FenceProxyOp::create(
      *this, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(getContext(), NVVM::SharedSpace::shared_cta));
}

Values Emitter::inlinePtx(StringRef instruction, ArrayRef<std::string> constraints,
                          TypeRange results, ValueRange operands) {
  Type result = results.size() > 1
                    ? LLVM::LLVMStructType::getLiteral(getContext(), llvm::to_vector(results))
                : results.empty() ? Type()
                                  : results.front();
  auto op = LLVM::InlineAsmOp::create(*this, result, operands, instruction,
                                      llvm::join(constraints, ",") +
                                          (constraints.empty() ? "" : ",") + "~{memory}",
                                      /*has_side_effects=*/true, /*is_align_stack=*/false,
                                      LLVM::TailCallKind::None, nullptr, nullptr);
  return result ? fields(op.getRes()) : Values();
}

Values Emitter::pin(ValueRange values) {
  if (values.empty())
    return {};
  SmallVector<std::string> constraints;
  Values words;
  for (Value value : values) {
    constraints.emplace_back(value.getType().isF32() ? "=f" : "=r");
    words.push_back(value.getType().isF32() ? value : bitcast(value, getI32Type()));
  }
  for (size_t tied = 0; tied < values.size(); ++tied)
    constraints.push_back(std::to_string(tied));
  words = inlinePtx("", constraints, ValueRange(words).getTypes(), words);
  for (auto [word, value] : llvm::zip_equal(words, values))
    word = bitcast(word, value.getType());
  return words;
}

void Emitter::when(Value condition, function_ref<void()> then) {
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
}

Values Emitter::choose(Value condition, function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  auto side = [&](function_ref<Values()> body) {
    return [&, body](OpBuilder &inside, Location) {
      const InsertionGuard guard(*this);
      restoreInsertionPoint(inside.saveInsertionPoint());
      scf::YieldOp::create(*this, body());
    };
  };
  return scf::IfOp::create(*this, condition, side(then), side(otherwise)).getResults();
}

void Emitter::forEach(Value first, int64_t end, int64_t step, function_ref<void(Value)> body) {
  auto loop = scf::ForOp::create(*this, first, i32(end), i32(step));
  const InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

} // namespace attile::lowering
