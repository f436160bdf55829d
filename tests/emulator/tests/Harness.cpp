#include "tests/Harness.h"

#include <bit>
#include <cstdlib>

namespace attile::emulator {
namespace {

constexpr const char *kPrologue = R"(.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 smem[];
.visible .entry test(.param .u64 .ptr .align 1 data, .param .align 64 .b8 a[128], .param .align 64 .b8 b[128]) {
  .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %f<128>, %tx, %smem; .reg .b64 %d<16>, %data, %mapA, %mapB;
  mov.u32 %tx, %tid.x; mov.u32 %smem, smem; ld.param.b64 %data, [data];
  mov.b64 %mapA, a; cvta.param.u64 %mapA, %mapA; cvta.param.u64 %mapB, b;
  // The body starts on line 10.
)";

} // namespace

std::string edit(std::string ptx, const std::string &from, const std::string &to) {
  EXPECT_THAT(ptx, testing::HasSubstr(from));
  for (size_t at = ptx.find(from); at != std::string::npos; at = ptx.find(from, at + to.size()))
    ptx.replace(at, from.size(), to);
  return ptx;
}

Emulator::Emulator() {
  void *context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent_v2(context);
}

Emulator::~Emulator() {
  for (void *pointer : registered)
    cuMemHostUnregister(pointer);
  cuCtxPopCurrent_v2(nullptr);
}

void *Emulator::share(void *pointer, size_t bytes) {
  EXPECT_EQ(cuMemHostRegister_v2(pointer, bytes, 0), Status::Success);
  return registered.emplace_back(pointer);
}

EncodedMap Emulator::matrixMap(std::vector<uint16_t> &matrix, unsigned columns, unsigned boxRows,
                               unsigned boxColumns, unsigned span) {
  constexpr int kUint16 = 1;
  const uint64_t sizes[] = {columns, matrix.size() / columns},
                 strides[] = {columns * sizeof(uint16_t)};
  const uint32_t box[] = {boxColumns, boxRows}, steps[] = {1, 1};
  EncodedMap map;
  EXPECT_THAT(outcomeOf(cuTensorMapEncodeTiled(&map, kUint16, 2, share(matrix), sizes, strides, box,
                                               steps, 0, std::countr_zero(span / 16), 0, 0)),
              succeeds());
  return map;
}

Outcome Emulator::outcomeOf(Status status) {
  const char *report = nullptr;
  cuGetErrorString(status, &report);
  return {status, report};
}

Outcome Emulator::run(const std::string &body, unsigned threads, unsigned blocks) {
  setenv("ATTILE_EMULATOR_SEED", std::to_string(seed).c_str(), 1);
  Module *module = nullptr;
  if (const Status status =
          cuModuleLoadDataEx(&module, (kPrologue + body + "\nret; }").c_str(), 0, nullptr, nullptr);
      status != Status::Success)
    return outcomeOf(status);
  Kernel *kernel = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&kernel, module, "test"), Status::Success);
  const LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, kSharedBytes};
  void *parameters[] = {static_cast<void *>(&data), &maps[0], &maps[1]};
  const Outcome outcome = outcomeOf(cuLaunchKernelEx(&config, kernel, parameters, nullptr));
  cuModuleUnload(module);
  return outcome;
}

void Emulator::expectAlways(const std::string &body, unsigned threads,
                            const testing::Matcher<Outcome> &matcher) {
  for (seed = 0; seed < kSeeds; ++seed)
    ASSERT_THAT(run(body, threads), matcher) << "with seed " << seed;
}

} // namespace attile::emulator
