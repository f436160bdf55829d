// The GPU route, with programs and plans made by hand.
#include "runtime/call/Routes.h"
#include "runtime/gpu/GraphTimer.h"
#include "tests/unit/runtime/Support.h"

#include <bit>
#include <thread>

namespace attile::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;

const Program program = {.ptx = R"(
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 128 .b8 buffer[];

.visible .entry scale(.param .u64 source, .param .u64 target, .param .f32 factor) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<3>;
  .reg .f32 %f<2>;
  mov.u32 %r0, %tid.x;
  mul.wide.u32 %rd0, %r0, 4;
  ld.param.u64 %rd1, [source];
  ld.param.u64 %rd2, [target];
  ld.param.f32 %f1, [factor];
  add.s64 %rd1, %rd1, %rd0;
  add.s64 %rd2, %rd2, %rd0;
  ld.global.f32 %f0, [%rd1];
  mul.rn.f32 %f0, %f0, %f1;
  st.global.f32 [%rd2], %f0;
  ret;
}

.visible .entry fault(.param .u64 word) {
  .reg .b64 %rd<1>;
  ld.param.u64 %rd0, [word];
  st.global.u32 [%rd0], 2;
  ret;
}

.visible .entry fill(.param .align 64 .b8 map[128]) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<1>;
  mov.u32 %r0, buffer;
  mov.u32 %r1, 7;
  st.shared.v4.b32 [%r0], {%r1, %r1, %r1, %r1};
  fence.proxy.async;
  mov.u32 %r1, 0;
  mov.u64 %rd0, map;
  cvta.param.u64 %rd0, %rd0;
  cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd0, {%r1}], [%r0];
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
  ret;
})"};

constexpr Plan::Tensor kArgument = {Plan::Tensor::Source::Argument, 0};
constexpr Plan::Tensor kScratch = {Plan::Tensor::Source::Allocation, 0};
constexpr Plan::Tensor kResult = {Plan::Tensor::Source::Allocation, 1};

Plan::Launch scale(Plan::Tensor source, Plan::Tensor target, float factor, uint32_t threads = 4) {
  return {"scale", 1,    threads,
          0,       true, {source, target, Plan::Bits{std::bit_cast<uint32_t>(factor)}}};
}

/// Returns six times its argument, the argument itself, and the first again.
Plan sixfold() {
  const Plan::Allocation four = {ElementType::F32, {4}, {1}, 16};
  return {.allocations = {four, four},
          .launches = {scale(kArgument, kScratch, 2), scale(kScratch, kResult, 3)},
          .results = {kResult, kArgument, kResult}};
}

std::vector<Output> run(Launcher &launcher, Input x, const CallOptions &options = {}) {
  static const std::vector<ParameterInfo> parameters = {{"x"}};
  return runOnGpu(launcher, Call("test", parameters, {x}), options);
}

TEST(GpuRoute, LaunchesInOrderAndSaysWhoOwnsEachOutput) {
  Launcher launcher(Gpu::emulator(), program, sixfold(), 1);
  std::vector<float> x = {1, 2, 3, 4};
  const std::vector<Output> outputs = run(launcher, View(x));
  ASSERT_EQ(outputs.size(), 3U);
  EXPECT_THAT(valuesOf(outputs[0].tensor.view()), ElementsAre(6, 12, 18, 24));
  EXPECT_EQ(outputs[1].parameter, 0);
  EXPECT_EQ(outputs[1].view.data, x.data());
  EXPECT_EQ(outputs[2].earlier, 0);
  EXPECT_EQ(outputs[2].view.data, outputs[0].view.data);
  EXPECT_FALSE(outputs[1].tensor || outputs[2].tensor);
}

TEST(GpuRoute, ThreadsShareALauncherAndKeepTheirContext) {
  Launcher launcher(Gpu::emulator(), program, sixfold(), 1);
  std::vector<std::jthread> threads(8);
  for (auto [index, thread] : llvm::enumerate(threads))
    thread = std::jthread([&, value = static_cast<float>(index)] {
      std::vector<float> x(4, value);
      for (int round = 0; round < 20; ++round)
        EXPECT_THAT(valuesOf(run(launcher, View(x))[0].view), Each(6 * value));
      cuda::Context context = nullptr;
      launcher.gpu.driver.ctxGetCurrent(&context);
      EXPECT_EQ(context, nullptr);
    });
}

TEST(GpuRoute, TensorMapsFollowTheAddress) {
  Launcher launcher(Gpu::emulator(), program,
                    {.tensorMaps = {{kArgument, ElementType::I32, {3}, {}, {4}}},
                     .launches = {{"fill", 1, 1, 100000, false, {Plan::TensorMapIndex{0}}}}},
                    1);
  std::vector<int32_t> first(4), second(4);
  for (std::vector<int32_t> *x : {&first, &first, &second, &first}) {
    x->assign(4, 0);
    run(launcher, View(*x));
    EXPECT_THAT(*x, ElementsAre(7, 7, 7, 0));
  }
}

TEST(GpuRoute, TheNextCallReportsAFailedAssertionOnce) {
  Gpu &gpu = Gpu::emulator();
  Launcher failing(gpu, program,
                   {.faultWords = {{{"first", "second"}}},
                    .launches = {{"fault", 1, 1, 0, false, {Plan::FaultWordIndex{0}}}}},
                   0);
  Launcher next(gpu, program, sixfold(), 1);
  std::vector<float> x(4, 1);
  const Gpu::Scope scope(gpu);

  failing.launch({}, {}, nullptr);
  EXPECT_THAT([&] { run(next, View(x)); }, failsWith("second"));
  EXPECT_THAT(valuesOf(run(next, View(x))[0].view), Each(6));

  failing.launch({}, {}, nullptr);
  EXPECT_THAT([&] { gpu.synchronize(nullptr); }, failsWith("second"));
  EXPECT_NO_THROW(gpu.synchronize(nullptr));
}

TEST(GpuRoute, DriverFailuresAreErrors) {
  Launcher overrun(Gpu::emulator(), program, {.launches = {scale(kArgument, kArgument, 1, 5)}}, 1);
  std::vector<float> x(8);
  EXPECT_THAT([&] { run(overrun, View(x, {4})); }, failsWith("cuLaunchKernelEx failed"));

  static const Program broken = {.ptx = "nonsense"};
  EXPECT_THAT([] { Launcher(Gpu::emulator(), broken, sixfold(), 1); },
              failsWith("the driver cannot load the kernel"));
}

TEST(GpuRoute, FallsBackToPtxIfTheCubinIsRefused) {
  static const Program withCubin = {.ptx = program.ptx, .cubin = "from a newer assembler"};
  Launcher launcher(Gpu::emulator(), withCubin, sixfold(), 1);
  std::vector<float> x(4, 1);
  EXPECT_THAT(valuesOf(run(launcher, View(x))[0].view), Each(6));
}

TEST(GpuRoute, UsesAndChecksTheCallersAllocator) {
  struct Recording : TensorAllocator {
    Tensor allocate(const DLTensor &prototype, Stream stream) override {
      streams.push_back(stream);
      return isExhausted ? Tensor() : Tensor::empty(prototype.dtype, shapeOf(prototype));
    }
    std::vector<Stream> streams;
    bool isExhausted = false;
  } allocator;
  Launcher launcher(Gpu::emulator(), program, sixfold(), 1);
  std::vector<float> x(4);
  const CallOptions options = {.stream = &x, .allocator = &allocator};
  run(launcher, View(x), options);
  EXPECT_THAT(allocator.streams, ElementsAre(&x, &x));
  allocator.isExhausted = true;
  EXPECT_THAT([&] { run(launcher, View(x), options); }, failsWith("did not return f32[4]"));
}

/// Tensors in device memory. Without a GPU, ctest also runs these with the emulator as the driver.
class DeviceMemory : public testing::Test {
protected:
  void SetUp() override {
    if (const std::vector<GpuInfo> gpus = listGpus(); gpus.empty() || !gpus[0].supported)
      GTEST_SKIP() << "skipped: there is no Hopper GPU";
    x = Tensor::copyOf(View(values).tensor, {kDLCUDA, 0});
  }

  static std::vector<float> fetch(const DLTensor &view) {
    return valuesOf(Tensor::copyOf(view).view());
  }

  std::vector<float> values = {1, 2, 3, 4};
  Tensor x;
};

TEST_F(DeviceMemory, CopiesStridedViews) {
  EXPECT_EQ(fetch(x.view()), values);
  View reversed(values, {2}, {-2}, 3);
  reversed.tensor.data = x.view().data;
  reversed.tensor.device = x.view().device;
  EXPECT_THAT(fetch(reversed.tensor), ElementsAre(4, 2));
  EXPECT_THAT([] { Tensor::empty(kF32, {}, {kDLCUDA, 99}); }, failsWith("there is no GPU 99"));
}

TEST_F(DeviceMemory, HoldsResultsAndScratch) {
  Launcher launcher(Gpu::withOrdinal(0), program, sixfold(), 1);
  const std::vector<Output> outputs = run(launcher, x.view());
  EXPECT_EQ(outputs[0].view.device.device_type, kDLCUDA);
  EXPECT_THAT(fetch(outputs[0].view), ElementsAre(6, 12, 18, 24));
}

TEST_F(DeviceMemory, TheFirstCallCanBeCaptured) {
  if (llvm::StringRef(listGpus()[0].name).contains("emulator"))
    GTEST_SKIP() << "skipped: the emulator has no graphs";
  static const Program unloaded = program;
  GraphTimer timer(Gpu::withOrdinal(0));
  timer.capture([&] {
    Launcher launcher(Gpu::withOrdinal(0), unloaded,
                      {.faultWords = {{{"unused"}}}, .launches = {scale(kArgument, kArgument, 2)}},
                      1);
    run(launcher, x.view(), {.stream = timer.stream()});
  });
  EXPECT_EQ(fetch(x.view()), values);
  timer.replay();
  EXPECT_THAT(fetch(x.view()), ElementsAre(4, 8, 12, 16));
}

} // namespace
} // namespace attile::runtime
