// What the driver refuses: PTX that it does not understand, and calls past the real one's limits.
#include "tests/Harness.h"

#include <thread>

namespace attile::emulator {
namespace {

using Driver = Emulator;

TEST_F(Driver, RefusesWhatItDoesNotUnderstand) {
  const auto expectRefused = [&](const std::string &ptx, const std::string &report) {
    EXPECT_THAT(run(ptx, 1), failsWith(Status::InvalidPtx, "PTX line 10.*" + report));
  };
  expectRefused("frobnicate.b32 %r0;", "frobnicate.b32.*does not know this instruction");
  expectRefused("prmt.b32.f4e %r0, 1, 2, 3;", "does not know the modifier .f4e");
  expectRefused("add.s32 %r32, 1, 2;", "unknown name '%r32'");
  expectRefused("add.s32 %r0, 1;", "too few operands");
  expectRefused("{ Inner: ret; } bra Inner;", "unknown label 'Inner'");
  expectRefused("add.s32 %r0, 1 2;", "expected ';', found '2'");
}

TEST_F(Driver, RefusesEveryTruncationOfAModule) {
  const std::string ptx = ".version 8.0\n.entry k(.param .u32 n[2]) .maxntid 32, 1 { /* c */ .reg "
                          ".b32 r<2>; L: @!p ld.b32 {r0}, [n+-4]; .pragma \"x\"; }";
  Module *module = nullptr;
  for (size_t length = ptx.find(" k"); length < ptx.size(); ++length)
    ASSERT_EQ(cuModuleLoadDataEx(&module, ptx.substr(0, length).c_str(), 0, nullptr, nullptr),
              Status::InvalidPtx)
        << length;
}

TEST_F(Driver, EnforcesLaunchLimits) {
  Module *module = nullptr;
  Kernel *kernel = nullptr;
  ASSERT_EQ(cuModuleLoadDataEx(&module, ".version 8.0\r\n.entry k() .maxntid 64 { ret; }", 0,
                               nullptr, nullptr),
            Status::Success);
  EXPECT_EQ(cuModuleGetFunction(&kernel, module, "other"), Status::NotFound);
  ASSERT_EQ(cuModuleGetFunction(&kernel, module, "k"), Status::Success);
  const auto launch = [&](LaunchConfig config) {
    return cuLaunchKernelEx(&config, kernel, nullptr, nullptr);
  };
  EXPECT_EQ(launch({{0, 1, 1}, {64, 1, 1}}), Status::InvalidValue);
  EXPECT_EQ(launch({{1, 65536, 1}, {64, 1, 1}}), Status::InvalidValue);
  EXPECT_EQ(launch({{1, 1, 1}, {65, 1, 1}}), Status::InvalidValue);

  constexpr int kMaxDynamicShared = 8, kMost = 227 * 1024;
  EXPECT_EQ(launch({{1, 1, 1}, {64, 1, 1}, kMost}), Status::InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(kernel, kMaxDynamicShared, kMost + 1), Status::InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(kernel, kMaxDynamicShared, kMost), Status::Success);
  EXPECT_EQ(launch({{1, 1, 1}, {64, 1, 1}, kMost}), Status::Success);
  std::thread([&] { EXPECT_EQ(launch({{1, 1, 1}, {64, 1, 1}}), Status::InvalidContext); }).join();
  cuModuleUnload(module);
}

TEST_F(Driver, EnforcesTensorMapLimits) {
  const auto encode = [&](uint64_t size, uint64_t stride, uint32_t columns, uint32_t rows) {
    constexpr int kBF16 = 9, kSwizzle128 = 3;
    const uint64_t sizes[] = {64, size};
    const uint32_t box[] = {columns, rows}, steps[] = {1, 1};
    return outcomeOf(cuTensorMapEncodeTiled(&maps[0], kBF16, 2, &maps[1], sizes, &stride, box,
                                            steps, 0, kSwizzle128, 0, 0));
  };
  EXPECT_THAT(encode(1, 128, 64, 256), succeeds());
  EXPECT_THAT(encode(0, 128, 64, 256), failsWith(Status::InvalidValue, "a size must be"));
  EXPECT_THAT(encode(1, 136, 64, 256), failsWith(Status::InvalidValue, "a stride must be"));
  EXPECT_THAT(encode(1, 128, 64, 257), failsWith(Status::InvalidValue, "from 1 to 256, not 257"));
  EXPECT_THAT(encode(1, 128, 60, 256), failsWith(Status::InvalidValue, "multiple of 16, not 120"));
  EXPECT_THAT(encode(1, 128, 72, 256), failsWith(Status::InvalidValue, "swizzle's span"));
}

TEST_F(Driver, RegisteredRangesMayOverlapAndRepeat) {
  std::vector<uint32_t> words(8);
  data = words.data();
  const std::string touchLast = "st.global.b32 [%data+28], 1;";
  cuMemHostRegister_v2(data, 32, 0), cuMemHostRegister_v2(data, 32, 0),
      cuMemHostRegister_v2(&words[2], 4, 0);
  cuMemHostUnregister(data);
  EXPECT_THAT(run(touchLast, 1), succeeds());
  cuMemHostUnregister(data), cuMemHostUnregister(&words[2]);
  EXPECT_THAT(run(touchLast, 1), failsWith(Status::IllegalAddress, "stray access"));
  EXPECT_EQ(cuMemHostUnregister(data), Status::NotRegistered);
}

TEST_F(Driver, AllocationsStartPoisonedAndEndWhenFreed) {
  uint64_t address = 0;
  uint32_t word = 0;
  ASSERT_EQ(cuMemAllocAsync(&address, 8, nullptr), Status::Success);
  EXPECT_EQ(cuMemcpyDtoH_v2(&word, address + 4, 4), Status::Success);
  EXPECT_EQ(word, 0x7fff7fff);
  EXPECT_EQ(cuMemFreeAsync(address, nullptr), Status::Success);
  EXPECT_EQ(cuMemcpyDtoH_v2(&word, address, 4), Status::IllegalAddress);
}

} // namespace
} // namespace attile::emulator
