#include "compiler/Pipeline.h"
#include "compiler/backend/Codegen.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <mlir/Parser/Parser.h>

using namespace attile;
using testing::ElementsAre;
using testing::HasSubstr;
using Source = Plan::Tensor::Source;

namespace {

/// Errors read "LINE: MESSAGE!". The program comes back from its serialised form.
Program programOf(const std::string &text) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerBackend(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  auto render = [](mlir::Location place, llvm::StringRef message) {
    return fmt::format("{}: {}!", cast<mlir::FileLineColLoc>(place).getLine(), message.str());
  };
  const std::optional<Program> program = emitProgram(*module, Target(), render);
  return llvm::cantFail(Program::deserialize(program.value().serialize()));
}

Plan planOf(const Program &program, llvm::ArrayRef<Argument> arguments) {
  return llvm::cantFail(program.manifest.plan(arguments, 132));
}

std::string errorOf(const Program &program, llvm::ArrayRef<Argument> arguments) {
  return toString(program.manifest.plan(arguments, 132).takeError());
}

std::vector<uint64_t> bitsOf(llvm::ArrayRef<Plan::Parameter> parameters) {
  std::vector<uint64_t> bits;
  for (const Plan::Parameter &parameter : parameters)
    bits.push_back(std::get<Plan::Bits>(parameter).bits);
  return bits;
}

constexpr const char *kCopy = R"(
!in = !tile.tensor<rank 3, bf16, unit 2, aligned>
!out = !tile.tensor<rank 2, f32, unit 1>
func.func @copy(%x: !in {tile.parameter = 1}, %scale: f32 {tile.parameter = 2}) -> (!out, !in) {
  %c64 = arith.constant 64 : i64
  %one = tile.dim %x, 0 : !in
  %rows = tile.dim %x, 1 : !in
  %columns = tile.dim %x, 2 : !in
  %fits = tile.map eq %columns, %c64 : (i64, i64) -> i1
  tile.assert %fits, "sizes differ" (%columns, %c64) : i1
  %out = tile.alloc [%rows, %columns] : !out
  %sms = warp.multiprocessors
  %blocks = tile.map min %rows, %sms : (i64, i64) -> i64
  %map = warp.tensor_map %x dims [2, 1, 0] extents [%columns, %rows, %one] box [64, 8, 1]
      swizzle 128 : !in
  %fault = warp.fault_word ["too big"] at [loc("k":70:1)]
  warp.launch @device::@copy blocks %blocks threads 256 shared 1024 overlap
      (%map, %fault, %out, %scale) : !warp.tensor_map, !warp.fault_word, !out, f32
  return %out, %x : !out, !in
}
module @device {
  llvm.func @copy() attributes {nvvm.kernel} { llvm.return }
})";

std::vector<Argument> copyArguments(int64_t rows, int64_t columns = 64) {
  return {std::monostate(),
          TensorArgument{nullptr, ElementType::BF16, {1, rows, columns}, {7, 80, 1}}, 0.5};
}

TEST(Manifest, PlansALaunch) {
  const Plan plan = planOf(programOf(kCopy), copyArguments(200));
  const Plan::Tensor x{Source::Argument, 1}, out{Source::Allocation, 0};
  EXPECT_THAT(plan.results, ElementsAre(Plan::Result(out), Plan::Result(x)));

  ASSERT_EQ(plan.allocations.size(), 1U);
  EXPECT_THAT(plan.allocations[0].strides, ElementsAre(64, 1));
  EXPECT_EQ(plan.allocations[0].bytes, 200 * 64 * 4);

  ASSERT_EQ(plan.tensorMaps.size(), 1U);
  const Plan::TensorMap &map = plan.tensorMaps[0];
  EXPECT_EQ(map.tensor, x);
  EXPECT_THAT(map.extents, ElementsAre(64, 200, 1));
  EXPECT_THAT(map.byteStrides, ElementsAre(160, 0));
  EXPECT_THAT(map.box, ElementsAre(64, 8, 1));
  EXPECT_EQ(map.swizzleBytes, 128);

  ASSERT_EQ(plan.faultWords.size(), 1U);
  EXPECT_THAT(plan.faultWords[0].messages, ElementsAre("70: too big!"));

  ASSERT_EQ(plan.launches.size(), 1U);
  const Plan::Launch &launch = plan.launches[0];
  EXPECT_EQ(
      std::tie(launch.function, launch.blocks, launch.threads, launch.sharedBytes, launch.overlap),
      std::tuple("copy", 132U, 256U, 1024U, true));
  EXPECT_EQ(std::get<Plan::TensorMapIndex>(launch.parameters[0]).index, 0U);
  EXPECT_EQ(std::get<Plan::FaultWordIndex>(launch.parameters[1]).index, 0U);
  EXPECT_EQ(std::get<Plan::Tensor>(launch.parameters[2]), out);
  EXPECT_THAT(bitsOf(llvm::ArrayRef(launch.parameters).drop_front(3)),
              ElementsAre(200, 64, 64, 1, std::bit_cast<uint32_t>(0.5F)));
}

TEST(Manifest, LeavesOutAnEmptyLaunchAndWhatOnlyItUses) {
  const Plan plan = planOf(programOf(kCopy), copyArguments(0));
  EXPECT_TRUE(plan.launches.empty() && plan.tensorMaps.empty() && plan.faultWords.empty());
  EXPECT_EQ(plan.allocations.at(0).bytes, 0);
}

TEST(Manifest, ReportsAFailedAssertionWithItsDetails) {
  EXPECT_EQ(errorOf(programOf(kCopy), copyArguments(8, 32)), "10: sizes differ (32 and 64)!");
}

TEST(Manifest, RefusesArgumentsOfAnotherClass) {
  const Program program = programOf(kCopy);
  EXPECT_THAT(errorOf(program, {}), HasSubstr("argument 2 is not of the kind"));
  EXPECT_THAT(errorOf(program, {true, true, true}), HasSubstr("argument 2 is not of the kind"));
}

TEST(Manifest, RefusesBadSizes) {
  const Program program = programOf(R"(func.func @f(%a: i64, %b: i64) {
    %t = tile.alloc [%a, %b] : !tile.tensor<rank 2, f32, unit 1>
    warp.launch @device::@f blocks %a threads 32 shared 0 ()
    return
  }
  module @device { llvm.func @f() attributes {nvvm.kernel} { llvm.return } })");
  EXPECT_EQ(errorOf(program, {4L, -1L}),
            "2: cannot allocate a tensor of shape [4, -1]: a size is negative!");
  EXPECT_THAT(errorOf(program, {1L << 31, 1L << 30}), HasSubstr("overflows"));
  EXPECT_THAT(errorOf(program, {1L << 31, 1L}), HasSubstr("3: this grid needs 2147483648 thread"));
}

constexpr const char *kFibonacci =
    R"(func.func @f(%from: i64, %to: i64, %step: i64) -> (i64, f32, i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %a, %b = scf.for %i = %from to %to step %step iter_args(%x = %c0, %y = %c1) -> (i64, i64) : i64 {
    %positive = tile.map gt %i, %c0 : (i64, i64) -> i1
    %next = scf.if %positive -> i64 {
      warp.launch @device::@f blocks %c1 threads 32 shared 0 (%i) : i64
      %sum = tile.map add %x, %y : (i64, i64) -> i64
      scf.yield %sum : i64
    } else {
      scf.yield %x : i64
    }
    scf.yield %y, %next : i64, i64
  }
  %coarse = tile.cast %b : i64 -> f8E5M2
  %float = tile.cast %coarse : f8E5M2 -> f32
  %truth = tile.cast %a : i64 -> i1
  return %a, %float, %truth : i64, f32, i1
}
module @device { llvm.func @f() attributes {nvvm.kernel} { llvm.return } })";

TEST(Manifest, RunsLoopsAndBranches) {
  const Program program = programOf(kFibonacci);
  const Plan plan = planOf(program, {1L, 20L, 3L});
  EXPECT_THAT(plan.results, ElementsAre(Plan::Result(13L), Plan::Result(20.), Plan::Result(true)));
  ASSERT_EQ(plan.launches.size(), 7U);
  EXPECT_THAT(bitsOf(plan.launches.back().parameters), ElementsAre(19));

  EXPECT_EQ(planOf(program, {-3L, 0L, 1L}).results[0], Plan::Result(1L));
  EXPECT_EQ(planOf(program, {5L, 0L, 1L}).results[0], Plan::Result(0L));
  EXPECT_EQ(planOf(program, {INT64_MIN, INT64_MAX, INT64_MAX}).launches.size(), 1U);
}

TEST(Manifest, RefusesAbsurdLoops) {
  const Program program = programOf(kFibonacci);
  EXPECT_THAT(errorOf(program, {INT64_MIN, INT64_MAX, 1L}), HasSubstr("4: loops outside a grid"));
  EXPECT_THAT(errorOf(program, {0L, 1L, 0L}), HasSubstr("step must be positive"));
}

TEST(Program, SurvivesSerialisation) {
  Program program = programOf(kFibonacci);
  program.schedule = "j=64";
  program.cubin = std::string("\0\xff", 2);
  program.resources = {{"f", 168, 4, 8, 16}};
  program.setback = "spills";
  program.remarks = {"one", "", "three"};
  EXPECT_EQ(llvm::cantFail(Program::deserialize(program.serialize())), program);
}

TEST(Program, RejectsEveryTruncationAndChangedByte) {
  const std::string bytes = programOf(kCopy).serialize();
  auto isRejected = [](const std::string &input) {
    return llvm::errorToBool(Program::deserialize(input).takeError());
  };
  EXPECT_TRUE(isRejected(bytes + '\0'));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= static_cast<char>(1 << i % 8);
    ASSERT_TRUE(isRejected(changed)) << i;
    ASSERT_TRUE(isRejected(bytes.substr(0, i))) << i;
  }
}

} // namespace
