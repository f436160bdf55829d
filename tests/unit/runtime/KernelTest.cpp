// The public API from source to results.
#include "tests/unit/runtime/Support.h"

#include <fstream>
#include <numeric>
#include <thread>

namespace attile::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char *kSource = R"(
@kernel
def scale(x, factor=2.0):
    """Multiplies."""
    out = empty(x.shape, f32)
    for i in grid(tiles(x.shape[0])):
        out[i] = x[i] * factor
    return out

@kernel
def bump(x):
    out, nothing = empty(x.shape, f32), empty((0,), f32)
    for i in grid(tiles(x.shape[0])):
        out[i] = x[i]
        x[i] = x[i] + 1
    return x, out, out, nothing

@kernel
def row_sums(x):
    assert x.shape[0] < 100, "too many rows"
    out = empty((x.shape[0],), f32)
    d = arange(x.shape[1])
    for r in grid(x.shape[0]):
        assert x[r, 0] >= 0, "negative start"
        out[r] = sum(x[r, d], over=d)
    return out
)";

Kernel load(std::string_view name) { return Module::compile(kSource, "test.attile").kernel(name); }

TEST(Module, DescribesItsKernels) {
  EXPECT_THAT(Module::compile(kSource).kernelNames(), ElementsAre("scale", "bump", "row_sums"));
  const Kernel scale = load("scale");
  EXPECT_EQ(scale.docstring(), "Multiplies.");
  ASSERT_EQ(scale.parameters().size(), 2U);
  EXPECT_FALSE(scale.parameters()[0].defaultValue);
  EXPECT_EQ(std::get<double>(scale.parameters()[1].defaultValue.value()), 2.0);
  EXPECT_THAT([] { load("missing"); }, failsWith("row_sums"));
  EXPECT_THAT([] { Module::load("no/such.attile"); }, failsWith("no/such.attile"));
  EXPECT_THAT([] { Module::compile("def (", "bad.attile", 7); }, failsWith("bad.attile:7:"));
}

TEST(Kernel, DerivesItsGradients) {
  std::vector<float> values = {1, 2, 3}, incoming = {1, 0, -2};
  const View x(values), gradient(incoming);
  const std::string wanted[] = {"x"};
  const Kernel forward = load("scale").forward(wanted);
  const std::vector<Output> outputs = forward({x, 3.0});
  ASSERT_EQ(outputs.size(), 1U);
  EXPECT_THAT(valuesOf(outputs[0].view), ElementsAre(3, 6, 9));

  const Kernel backward = forward.backward(/*results=*/1, /*saved=*/0);
  EXPECT_THAT(valuesOf(backward({x, 3.0, gradient})[0].view), ElementsAre(3, 0, -6));
  EXPECT_THAT(valuesOf(backward({x, 3.0})[0].view), Each(0));

  std::vector<float> shorter = {1};
  EXPECT_THAT([&] { backward({x, 3.0, View(shorter)}); }, failsWith("shape of 'grad_result0'"));
  EXPECT_THAT([&] { forward.backward(1, 2)({x, 3.0}); }, failsWith("saves 0 tensors"));
  EXPECT_THAT([&] { backward.forward(wanted); }, failsWith("no second derivatives"));
  EXPECT_THAT([&] { load("bump").forward(wanted)({x}); }, failsWith("stores to an argument"));
}

TEST(Module, PrintsIrWithoutData) {
  const Dimensions shape = {1000};
  const DLTensor described = prototypeOf(kF32, shape, {kDLCUDA, 0});
  const Kernel scale = load("scale");
  EXPECT_THAT(scale.ir({described}, "tile", {.arch = "sm_90a"}), HasSubstr("tile.grid"));
  EXPECT_THAT([&] { scale.ir({described}, "asm"); }, failsWith("tile, fused, warp"));
  EXPECT_THAT([&] { scale.ir({described}, "ptx", {.arch = "sm_35"}); }, failsWith("'sm_35'"));
}

class KernelTest : public testing::TestWithParam<Device> {
protected:
  KernelTest() { setenv("ATTILE_CACHE_DIR", cache.path.c_str(), /*replace=*/1); }

  TemporaryDirectory cache;
  CallOptions options = {.device = GetParam()};
};

TEST_P(KernelTest, RepeatedCallsSeeNewScalarsLayoutsAndAddresses) {
  const Kernel scale = load("scale");
  std::vector<float> x(16);
  std::iota(x.begin(), x.end(), 0);
  auto call = [&](Inputs inputs) { return valuesOf(scale(inputs, options)[0].view); };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(call({View(x, {3})}), ElementsAre(0, 2, 4));
    EXPECT_THAT(call({View(x, {3}), 3.0}), ElementsAre(0, 3, 6));
    EXPECT_THAT(call({View(x, {3}, {}, 4)}), ElementsAre(8, 10, 12));
    EXPECT_THAT(call({View(x, {3}, {}, 1)}), ElementsAre(2, 4, 6));
    EXPECT_THAT(call({View(x, {3}, {-2}, 5)}), ElementsAre(10, 6, 2));
    EXPECT_THAT(call({View(x, {0})}), ElementsAre());
  }
}

TEST_P(KernelTest, ReturnsArgumentsAndRepeatedTensors) {
  std::vector<float> x = {1, 2};
  const View view(x);
  CallEffects effects;
  const std::vector<Output> outputs = load("bump")({view}, options, &effects);
  EXPECT_TRUE(effects.returnsTuple);
  EXPECT_THAT(x, ElementsAre(2, 3));
  ASSERT_EQ(outputs.size(), 4U);
  EXPECT_EQ(outputs[0].parameter, 0);
  EXPECT_THAT(valuesOf(outputs[1].tensor.view()), ElementsAre(1, 2));
  EXPECT_EQ(outputs[2].earlier, 1);
  EXPECT_THAT(shapeOf(outputs[3].tensor.view()), ElementsAre(0));
  load("scale")({view}, options, &effects);
  EXPECT_FALSE(effects.returnsTuple);
}

TEST_P(KernelTest, GuardsPickTheVariant) {
  const Kernel rowSums = load("row_sums");
  std::vector<float> x(64, 1);
  for (const int64_t width : {4, 8, 4, 32, 8})
    EXPECT_THAT(valuesOf(rowSums({View(x, {2, width})}, options)[0].view),
                ElementsAre(width, width));
}

TEST_P(KernelTest, AssertionsNameTheirLine) {
  const Kernel rowSums = load("row_sums");
  std::vector<float> x(400, 1);
  EXPECT_THAT([&] { rowSums({View(x, {100, 4})}, options); },
              testing::AllOf(failsWith("test.attile:20:"), failsWith("too many rows")));
  x[4] = -1;
  EXPECT_THAT([&] { rowSums({View(x, {2, 4})}, options); },
              testing::AllOf(failsWith("test.attile:24:"), failsWith("negative start")));
  EXPECT_THAT(valuesOf(rowSums({View(x, {1, 4})}, options)[0].view), ElementsAre(4));
}

TEST_P(KernelTest, AllocatorExceptionsPassThrough) {
  struct Exhausted : TensorAllocator {
    Tensor allocate(const DLTensor &, Stream) override { throw std::bad_alloc(); }
  } allocator;
  options.allocator = &allocator;
  std::vector<float> x(4);
  EXPECT_THROW(load("scale")({View(x)}, options), std::bad_alloc);
}

TEST_P(KernelTest, ThreadsMayMakeTheFirstCall) {
  const Kernel scale = load("scale");
  std::vector<std::jthread> threads(8);
  for (auto [index, thread] : llvm::enumerate(threads))
    thread = std::jthread([&, value = static_cast<float>(index)] {
      std::vector<float> x(5 + static_cast<int>(value) % 2, value);
      for (int round = 0; round < 3; ++round)
        EXPECT_THAT(valuesOf(scale({View(x)}, options)[0].view), Each(2 * value));
    });
}

TEST_P(KernelTest, AnEditedImportIsSeenByTheNextLoad) {
  const TemporaryDirectory folder;
  std::ofstream(folder.path + "/main.attile") << R"(
from constants import VALUE
@kernel
def fill():
    return full((2,), VALUE, f32)
)";
  for (const int value : {1, 2}) {
    std::ofstream(folder.path + "/constants.attile") << "VALUE = " << value << "\n";
    const Kernel fill = Module::load(folder.path + "/main.attile").kernel();
    EXPECT_THAT(valuesOf(fill({}, options)[0].view), ElementsAre(value, value));
  }
}

// Programs stay in memory for good, so these two tests give their source names of their own.

TEST_P(KernelTest, NewLengthsAndScalarsCompileOnlyAHandful) {
  const Kernel scale = Module::compile(kSource, "lengths.attile").kernel("scale");
  std::vector<float> x(2000, 1);
  for (int64_t length = 1; length < 2000; length += 37)
    ASSERT_THAT(valuesOf(scale({View(x, {length}), 0.5 * length}, options)[0].view),
                Each(0.5F * length));
  const std::vector<CacheEntry> entries = listCache();
  EXPECT_EQ(entries.empty(), GetParam() == Device::Cpu);
  EXPECT_LE(entries.size(), 5U);
  EXPECT_THAT(entries, Each(testing::Field(&CacheEntry::kernel, "scale")));
}

TEST_P(KernelTest, RunsWithoutAWritableCache) {
  std::ofstream(cache.path + "/file") << "in the way";
  setenv("ATTILE_CACHE_DIR", (cache.path + "/file/cache").c_str(), /*replace=*/1);
  const Module module = Module::compile(kSource, "unsaved.attile");
  std::vector<float> x(4, 1);
  testing::internal::CaptureStderr();
  EXPECT_THAT(valuesOf(module.kernel("scale")({View(x)}, options)[0].view), Each(2));
  EXPECT_THAT(valuesOf(module.kernel("bump")({View(x)}, options)[0].view), Each(2));
  EXPECT_LE(llvm::count(testing::internal::GetCapturedStderr(), '\n'), 1);
}

TEST_P(KernelTest, CheckCoversStoredArgumentsAndCallsOnce) {
  std::vector<float> x(100, 1);
  const CheckReport report = load("bump").check({View(x)}, options);
  EXPECT_TRUE(report.passed);
  EXPECT_FALSE(report.sampled);
  EXPECT_THAT(x, Each(2));
  ASSERT_EQ(report.comparisons.size(), 5U);
  EXPECT_EQ(report.comparisons.back().name, "x");
  EXPECT_EQ(report.comparisons.back().compared, 100);
}

TEST_P(KernelTest, CheckFailsOnAWrongResult) {
  // The allocator runs after the inputs have been copied for the reference.
  struct Meddling : TensorAllocator {
    Tensor allocate(const DLTensor &prototype, Stream) override {
      x[3] = 5;
      return Tensor::empty(prototype.dtype, shapeOf(prototype));
    }
    std::vector<float> x = std::vector<float>(100, 1);
  } allocator;
  options.allocator = &allocator;
  const CheckReport report = load("scale").check({View(allocator.x)}, options);
  EXPECT_FALSE(report.passed);
  EXPECT_EQ(report.comparisons[0].wrong, 1);
  EXPECT_EQ(report.comparisons[0].maxError, 8);
}

TEST_P(KernelTest, TimeLeavesOutTheFirstCall) {
  std::vector<float> x(1);
  const Timing timing = load("bump").time({View(x)}, options, /*seconds=*/0);
  EXPECT_EQ(timing.calls, 1);
  EXPECT_EQ(x[0], 2);
}

TEST(Tuning, ItsResultIsExplainedAndUsed) {
  const TemporaryDirectory cache;
  setenv("ATTILE_CACHE_DIR", cache.path.c_str(), /*replace=*/1);
  const Kernel bump = load("bump");
  std::vector<float> x(3, 1);
  const CallOptions options = {.device = Device::Emulator, .schedule = "i=64"};
  const InspectOptions inspect = {.schedule = "i=64", .device = Device::Emulator};
  EXPECT_EQ(bump.explain({View(x)}, inspect).tunedFor, "");

  const TuneReport tuned = bump.tune({View(x)}, options, {.seconds = 0.1, .showProgress = false});
  EXPECT_THAT(x, Each(1));
  EXPECT_THAT(tuned.trials, Each(testing::Field(&Trial::schedule, testing::StartsWith("i=64,"))));
  const CompileReport report = bump.explain({View(x)}, inspect);
  EXPECT_EQ(report.schedule, tuned.best.schedule);
  EXPECT_EQ(report.tunedFor, tuned.tunedFor);
  EXPECT_THAT(bump.html({View(x)}, inspect), HasSubstr(tuned.best.schedule));
  bump({View(x)}, options);
  EXPECT_THAT(x, Each(2));
}

INSTANTIATE_TEST_SUITE_P(Devices, KernelTest, testing::Values(Device::Cpu, Device::Emulator),
                         [](const auto &info) {
                           return info.param == Device::Cpu ? "Cpu" : "Emulator";
                         });

} // namespace
} // namespace attile::runtime
