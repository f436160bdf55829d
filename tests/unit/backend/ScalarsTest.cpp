// Runs the PTX of every element-wise function and cast on the emulator, against Scalar.h.
#include "compiler/lowering/Scalars.h"

#include "compiler/analysis/HostValues.h"
#include "compiler/backend/Codegen.h"
#include "dialects/warp/Warp.h"
#include "driver/Api.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/IR/Verifier.h>

#include <cfloat>
#include <random>

using namespace mlir;
using namespace attile;
using tile::Function;
using tile::Scalar;
using enum tile::Function;

namespace {

using Values = SmallVector<Value>;
using Formula = function_ref<Values(ImplicitLocOpBuilder &, ValueRange)>;
/// The operands or the results of one thread.
using Row = SmallVector<Scalar, 3>;

constexpr unsigned kThreads = 128;
/// A thread has this many 64-bit words, for its operands and then for its results.
constexpr unsigned kWords = 4;

uint64_t encode(Scalar value, Type type) {
  if (auto number = dyn_cast<FloatAttr>(tile::toAttribute(value, type)))
    return number.getValue().bitcastToAPInt().getZExtValue();
  return std::get<int64_t>(value);
}

Scalar decode(uint64_t word, Type type) {
  const APInt bits = APInt(64, word).trunc(type.getIntOrFloatBitWidth());
  if (auto format = dyn_cast<FloatType>(type))
    return APFloat(format.getFloatSemantics(), bits).convertToFloat();
  return tile::convert(bits.getSExtValue(), type);
}

std::string show(const Row &row) {
  auto text = [](Scalar s) { return std::visit([](auto x) { return fmt::to_string(x); }, s); };
  return fmt::to_string(fmt::join(llvm::map_to_vector(row, text), ", "));
}

bool isClose(Scalar actual, Scalar expected, float tolerance) {
  if (std::holds_alternative<int64_t>(expected))
    return actual == expected;
  const float a = std::get<float>(actual), e = std::get<float>(expected);
  if (!std::isfinite(e))
    return a == e || (std::isnan(a) && std::isnan(e));
  // Below FLT_MIN, the last place no longer shrinks.
  return std::abs(a - e) <= tolerance * std::max(std::abs(e), FLT_MIN);
}

class Scalars : public testing::Test {
protected:
  Scalars() {
    DialectRegistry registry;
    registerBackend(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  }

  std::string ptxOf(ArrayRef<Type> operandTypes, Formula formula) {
    ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
    const OwningOpRef<ModuleOp> top = ModuleOp::create(b.getLoc());
    b.setInsertionPointToStart(top.get().getBody());
    b.setInsertionPointToStart(ModuleOp::create(b, warp::kDeviceModule).getBody());
    const Type pointer = LLVM::LLVMPointerType::get(&context, 1), i32 = b.getI32Type();
    auto kernel = LLVM::LLVMFuncOp::create(
        b, "test", LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(&context), pointer));
    kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
    b.setInsertionPointToStart(kernel.addEntryBlock(b));
    const Value first = LLVM::MulOp::create(b, NVVM::BlockIdXOp::create(b, i32),
                                            LLVM::ConstantOp::create(b, i32, kThreads));
    const Value thread = LLVM::AddOp::create(b, first, NVVM::ThreadIdXOp::create(b, i32));
    auto word = [&](size_t index) -> Value {
      return LLVM::GEPOp::create(b, pointer, LLVM::LLVMArrayType::get(b.getI64Type(), kWords),
                                 kernel.getArgument(0),
                                 ArrayRef<LLVM::GEPArg>{thread, static_cast<int32_t>(index)});
    };
    Values operands;
    for (auto [index, type] : llvm::enumerate(operandTypes))
      operands.push_back(LLVM::LoadOp::create(b, registerType(type), word(index)));
    for (auto [index, result] : llvm::enumerate(formula(b, operands)))
      LLVM::StoreOp::create(b, result, word(index));
    LLVM::ReturnOp::create(b, ValueRange());
    EXPECT_TRUE(succeeded(verify(*top)));
    return emitPtx(*top, Target()).value_or("");
  }

  static void launch(const std::string &ptx, std::vector<uint64_t> &words) {
    using namespace emulator;
    auto check = [](Status status) {
      const char *report = "";
      cuGetErrorString(status, &report);
      EXPECT_EQ(status, Status::Success) << report;
      return status == Status::Success;
    };
    const auto blocks = static_cast<unsigned>(llvm::divideCeil(words.size(), kThreads * kWords));
    words.resize(size_t{blocks} * kThreads * kWords);
    const LaunchConfig config{{blocks, 1, 1}, {kThreads, 1, 1}};
    void *device = nullptr, *data = words.data(), *parameter = static_cast<void *>(&data);
    emulator::Module *module = nullptr;
    Kernel *kernel = nullptr;
    if (check(cuInit(0)) && check(cuDevicePrimaryCtxRetain(&device, 0)) &&
        check(cuCtxPushCurrent_v2(device)) &&
        check(cuModuleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr)) &&
        check(cuModuleGetFunction(&kernel, module, "test")) &&
        check(cuMemHostRegister_v2(data, words.size() * sizeof(uint64_t), 0))) {
      check(cuLaunchKernelEx(&config, kernel, &parameter, nullptr));
      check(cuMemHostUnregister(data));
      check(cuModuleUnload(module));
      check(cuCtxPopCurrent_v2(&device));
    }
  }

  void expectSame(ArrayRef<Type> operandTypes, Type resultType, ArrayRef<Row> rows, Formula formula,
                  function_ref<Row(const Row &)> reference, float tolerance = 0) {
    std::vector<uint64_t> words(rows.size() * kWords);
    for (auto [thread, row] : llvm::enumerate(rows))
      for (auto [index, type] : llvm::enumerate(operandTypes))
        words[thread * kWords + index] = encode(row[index], type);
    launch(ptxOf(operandTypes, formula), words);
    for (auto [thread, row] : llvm::enumerate(rows))
      for (auto [index, expected] : llvm::enumerate(reference(row))) {
        const Scalar actual = decode(words[thread * kWords + index], resultType);
        ASSERT_TRUE(isClose(actual, expected, tolerance))
            << "of " << show(row) << " is " << show({actual}) << ", not " << show({expected});
      }
  }

  /// With `constant`, the operand at `position` is that.
  void expectFunction(Function f, Type type, std::vector<Row> rows, float tolerance = 0,
                      std::optional<Scalar> constant = {}, size_t position = 1) {
    SCOPED_TRACE(tile::stringifyFunction(f).str());
    const Type result = tile::isComparison(f) ? typeOf(ElementType::Bool) : type;
    for (Row &row : rows)
      if (constant)
        row[position] = *constant;
    expectSame(
        SmallVector<Type>(tile::arityOf(f), type), result, rows,
        [&](ImplicitLocOpBuilder &b, Values operands) {
          if (constant)
            operands[position] = LLVM::ConstantOp::create(b, tile::toAttribute(*constant, type));
          return Values{emitFunction(b, f, operands)};
        },
        [&](const Row &row) { return Row{tile::apply(f, row, result.getIntOrFloatBitWidth())}; },
        tolerance);
  }

  Scalar randomValue(Type type) {
    if (type.isInteger())
      return tile::convert(static_cast<int64_t>(random()) >> random() % 64, type);
    const float normal = std::normal_distribution<float>()(random);
    // Adding 0 quiets a signalling NaN, which C's `pow` treats specially.
    const float anyBits = std::get<float>(decode(random(), type)) + 0;
    const Scalar choices[] = {anyBits, normal, normal * 30, 1 + normal / 64,
                              std::round(normal * 20) / 2};
    return tile::convert(choices[random() % std::size(choices)], type);
  }

  /// Every combination of special values, and then random ones.
  std::vector<Row> rowsOf(Type type, unsigned arity, size_t randomRows = 2000) {
    Row specials;
    for (const int64_t n : {0L, 1L, 2L, 3L, 31L, 32L, 63L, 64L, 127L, 255L, 1L << 31, INT64_MAX})
      specials.append({n, -n, ~n});
    if (type.isFloat())
      for (const float x : {0.F, 0.5F, 88.F, 100.F, 126.5F, 464.F, 65520.F, FLT_TRUE_MIN, FLT_MIN,
                            FLT_MAX, INFINITY, NAN})
        specials.append({x, -x});
    std::vector<Row> rows{{}};
    for (unsigned operand = 0; operand < arity; ++operand)
      for (const Row &prefix : std::exchange(rows, {}))
        for (const Scalar special : operand < 2 ? specials : Row{randomValue(type)})
          rows.emplace_back(prefix).push_back(tile::convert(special, type));
    for (size_t i = 0; i < randomRows; ++i)
      std::generate_n(std::back_inserter(rows.emplace_back()), arity,
                      [&] { return randomValue(type); });
    return rows;
  }

  /// The opcodes between a kernel's last load and its first store.
  std::vector<std::string> opcodesOf(ArrayRef<Type> operandTypes, Formula formula) {
    const std::string ptx = ptxOf(operandTypes, formula);
    const StringRef middle = StringRef(ptx).rsplit("ld.global").second.split("st.global").first;
    std::vector<std::string> opcodes;
    for (const StringRef line : llvm::drop_begin(llvm::split(middle.trim(), '\n')))
      opcodes.push_back(line.trim().take_until(llvm::isSpace).str());
    return opcodes;
  }

  Type typeOf(ElementType type) { return toMlirType(type, &context); }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::mt19937_64 random{1};
  const Type f32 = typeOf(ElementType::F32), i64 = typeOf(ElementType::I64),
             i32 = typeOf(ElementType::I32), i1 = typeOf(ElementType::Bool);
};

TEST_F(Scalars, ExactFloatFunctions) {
  for (const Function f : {Add,   Sub,  Mul, Rescale, Fma, Neg, Abs, Min, Max, MaxNumber,
                           Floor, Ceil, Mod, Detach,  Eq,  Ne,  Lt,  Le,  Gt,  Ge})
    expectFunction(f, f32, rowsOf(f32, tile::arityOf(f)));
}

TEST_F(Scalars, ApproximateFloatFunctions) {
  for (const Function f : {Div, FloorDiv, Pow, Exp, Exp2, Exp2Flush, Expm1, Log, Log2, Log1p, Sqrt,
                           Rsqrt, Tanh, Sigmoid, Softplus, Erf})
    expectFunction(f, f32, rowsOf(f32, tile::arityOf(f), 10000), 1e-6);
}

TEST_F(Scalars, LogAddExp) {
  // Where the result is near 0 its two terms cancel, and neither side is accurate.
  std::vector<Row> rows = rowsOf(f32, 2);
  std::erase_if(rows, [](const Row &row) {
    const float largest = std::max(std::get<float>(row[0]), std::get<float>(row[1]));
    return largest > -2 && largest < 0;
  });
  expectFunction(LogAddExp, f32, rows, 1e-6);
}

TEST_F(Scalars, SineAndCosineReduceLargeArguments) {
  std::vector<Row> rows = rowsOf(f32, 1, 10000);
  std::erase_if(rows, [](const Row &row) {
    const float x = std::get<float>(row[0]);
    return std::isfinite(x) && std::abs(x) > 1e14;
  });
  for (int64_t turns = 1; turns < 1'000'000'000; turns += 1 + turns / 64)
    rows.push_back({static_cast<float>(static_cast<double>(turns) * M_PI / 2)});
  expectFunction(Sin, f32, rows, 1e-6);
  expectFunction(Cos, f32, rows, 1e-6);
}

TEST_F(Scalars, IntegerFunctions) {
  for (const Type type : {i64, i32})
    for (const Function f : {Add, Sub, Mul, FloorDiv, Mod, Pow, Neg, Abs, Min, Max, And,
                             Or,  Xor, Not, Shl,      Shr, Eq,  Ne,  Lt,  Le,  Gt,  Ge})
      expectFunction(f, type, rowsOf(type, tile::arityOf(f)));
  for (const Function f : {And, Or, Xor, Not, Min, Max, Eq, Ne, Lt, Le, Gt, Ge})
    expectFunction(f, i1, rowsOf(i1, tile::arityOf(f), 0));
}

TEST_F(Scalars, ConstantOperands) {
  for (const Type type : {i64, i32}) {
    const std::vector<Row> rows = rowsOf(type, 2, 500);
    for (const int64_t constant : {-4, -1, 0, 1, 7, 64})
      for (const Function f : {FloorDiv, Mod, Pow})
        expectFunction(f, type, rows, 0, constant);
    expectFunction(Pow, type, rows, 0, int64_t{2}, 0);
  }
  const std::vector<Row> rows = rowsOf(f32, 2);
  for (const float constant : {-1.F, 0.F, 0.5F, 2.F, 7.F})
    expectFunction(Pow, f32, rows, 1e-6, constant);
  expectFunction(Pow, f32, rows, 1e-6, 10000.F, 0);
}

TEST_F(Scalars, Select) {
  expectSame(
      {i1, f32, f32}, f32, {{int64_t{1}, 2.F, NAN}, {int64_t{0}, 2.F, -INFINITY}},
      [](auto &b, ValueRange operands) { return Values{emitFunction(b, Select, operands)}; },
      [](const Row &row) { return Row{tile::apply(Select, row)}; });
}

TEST_F(Scalars, EveryCastAloneAndInPairs) {
  const auto types =
      llvm::map_to_vector(llvm::seq_inclusive(0, static_cast<int>(ElementType::Bool)),
                          [&](int i) { return typeOf(static_cast<ElementType>(i)); });
  for (const Type from : types) {
    std::vector<Row> rows = rowsOf(from, 1, 500);
    for (Row &row : rows)
      row.push_back(randomValue(from));
    for (const Type to : types) {
      if (from == to)
        continue;
      SCOPED_TRACE(fmt::format("from {} to {}", static_cast<int>(toElementType(from)),
                               static_cast<int>(toElementType(to))));
      expectSame(
          {from, from}, to, rows,
          [&](auto &b, ValueRange in) {
            const auto [first, second] = emitCastPair(b, in[0], in[1], from, to);
            return Values{emitCast(b, in[0], from, to), first, second};
          },
          [&](const Row &row) {
            const Scalar first = tile::convert(row[0], to);
            return Row{first, first, tile::convert(row[1], to)};
          });
    }
  }
}

TEST_F(Scalars, HotFunctionsAreOneInstruction) {
  const std::pair<Function, const char *> cases[] = {{Exp2Flush, "ex2.approx.ftz.f32"},
                                                     {Fma, "fma.rn.f32"},
                                                     {MaxNumber, "max.f32"},
                                                     {Max, "max.NaN.f32"},
                                                     {Min, "min.NaN.f32"},
                                                     {Add, "add.rn.f32"},
                                                     {Mul, "mul.rn.f32"}};
  for (const auto [f, opcode] : cases)
    EXPECT_THAT(opcodesOf(SmallVector<Type>(tile::arityOf(f), f32),
                          [&](auto &b, ValueRange in) { return Values{emitFunction(b, f, in)}; }),
                testing::ElementsAre(opcode));
}

TEST_F(Scalars, DivisionByAPowerOfTwoIsAShift) {
  for (const auto [f, opcode] : {std::pair{FloorDiv, "shr.s64"}, std::pair{Mod, "and.b64"}})
    EXPECT_THAT(opcodesOf(i64,
                          [&](auto &b, ValueRange in) {
                            const Value divisor = LLVM::ConstantOp::create(b, i64, 1L << 40);
                            return Values{emitFunction(b, f, {in[0], divisor})};
                          }),
                testing::ElementsAre(opcode));
}

TEST_F(Scalars, RepackingAPairIsFree) {
  auto repacked = [&](Type to) {
    return opcodesOf({f32, f32}, [&](ImplicitLocOpBuilder &b, ValueRange in) {
      const auto [first, second] = emitCastPair(b, in[0], in[1], f32, to);
      Value pair = LLVM::PoisonOp::create(b, VectorType::get(2, first.getType()));
      pair = LLVM::InsertElementOp::create(b, pair, first, LLVM::ConstantOp::create(b, i32, 0));
      pair = LLVM::InsertElementOp::create(b, pair, second, LLVM::ConstantOp::create(b, i32, 1));
      return Values{
          LLVM::BitcastOp::create(b, b.getIntegerType(2 * to.getIntOrFloatBitWidth()), pair)};
    });
  };
  EXPECT_THAT(repacked(typeOf(ElementType::BF16)), testing::ElementsAre("cvt.rn.bf16x2.f32"));
  EXPECT_THAT(repacked(typeOf(ElementType::E4M3)),
              testing::ElementsAre("cvt.rn.satfinite.e4m3x2.f32"));
}

TEST_F(Scalars, NoFloatFunctionCallsASubroutine) {
  const std::string ptx = ptxOf({f32, f32}, [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value x = in[0];
    for (const Function f : {Div, FloorDiv, Mod, Pow, LogAddExp})
      x = emitFunction(b, f, {x, in[1]});
    for (const Function f :
         {Exp, Expm1, Log, Log2, Log1p, Sqrt, Rsqrt, Tanh, Sigmoid, Softplus, Erf, Sin, Cos})
      x = emitFunction(b, f, x);
    return Values{x};
  });
  EXPECT_THAT(ptx, testing::HasSubstr("div.full.f32"));
  EXPECT_THAT(ptx, testing::Not(testing::ContainsRegex("\t(call|bra|(div|rcp|sqrt)\\.r)")));
}

} // namespace
