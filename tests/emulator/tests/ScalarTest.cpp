// Scalar instructions at their edges. The expected bits follow from the PTX manual's definitions.
#include "tests/Harness.h"

#include <bit>
#include <random>

namespace attile::emulator {
namespace {

class Scalar : public Emulator {
protected:
  /// Each case leaves its result in %h0, %r0 or %d0, whichever its last instruction writes.
  void expect(std::initializer_list<std::pair<std::string, uint64_t>> cases) {
    data = share(out);
    for (const auto &[ptx, expected] : cases) {
      const char kind = ptx[ptx.find('%', ptx.rfind(';') + 1) + 1];
      out[0] = 0;
      EXPECT_THAT(run(fmt::format("{}; st.global.b{} [%data], %{}0;", ptx,
                                  kind == 'h'   ? 16
                                  : kind == 'r' ? 32
                                                : 64,
                                  kind),
                      1),
                  succeeds());
      EXPECT_EQ(out[0], expected) << ptx << fmt::format(" gives {:#x}", out[0]);
    }
  }

  std::vector<uint64_t> out = {0};
};

TEST_F(Scalar, Integers) {
  expect({
      {"mul.hi.s32 %r0, -2, 0x7fffffff", 0xffffffff},
      {"mul.hi.u64 %d0, -1, -1", ~uint64_t{1}},
      {"mul.wide.s16 %r0, -3, 1000", static_cast<uint32_t>(-3000)},
      {"mad.wide.u32 %d0, -1, 2, 0x100000000", 0x2fffffffe},
      {"div.s32 %r0, -7, 2", static_cast<uint32_t>(-3)},
      {"rem.s32 %r0, -7, 2", static_cast<uint32_t>(-1)},
      {"div.s64 %d0, 0x8000000000000000, -1", uint64_t{1} << 63},
      {"add.sat.s32 %r0, 0x7fffffff, 1", 0x7fffffff},
      {"add.cc.s64 %d1, -1, 1; addc.cc.s64 %d0, 2, 3", 6},
      {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 3", 1},
      {"min.u32 %r0, -1, 1", 1},
      {"max.s16x2 %r0, 0xffff0005, 0x0001fffe", 0x00010005},
  });
}

TEST_F(Scalar, Bits) {
  expect({
      {"shl.b32 %r0, 1, 32", 0},
      {"shr.s16 %h0, 0x8000, 0x10000", 0xffff},
      {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36", 0x1f},
      {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
      {"bfe.s32 %r0, 0xa0, 4, 4", static_cast<uint32_t>(-6)},
      {"bfe.u32 %r0, 0xf0000000, 30, 8", 3},
      {"bfi.b32 %r0, 0xff, 0x10001, 4, 4", 0x100f1},
      {"prmt.b32 %r0, 0x33221100, 0x87665544, 0xf413U", 0xff441133},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96", 0x96},
      {"clz.b64 %r0, 1", 63},
      {"bfind.s32 %r0, -3", 1},
      {"mov.b64 {%r1, %r2}, 0x100000002; mov.b64 %d0, {%r2, %r1}", 0x200000001},
  });
}

TEST_F(Scalar, Floats) {
  expect({
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"add.rp.f32 %r0, 1.0, 0f00800000", 0x3f800001},
      {"mul.ftz.f32 %r0, 0f80800000, 0.5", 0x80000000},
      {"add.sat.f32 %r0, 0f7FC00000, 1.0", 0},
      {"sub.f32 %r0, 0f7F800000, 0f7F800000", 0x7fffffff},
      {"max.f32 %r0, 0f7FC00000, -1.0", 0xbf800000},
      {"max.NaN.f32 %r0, 0f7FC00000, -1.0", 0x7fffffff},
      {"max.f32 %r0, 0f00000000, 0f80000000", 0},
      {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
      {"ex2.approx.ftz.f32 %r0, -127.0", 0},
      {"div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0},
      {"sqrt.rn.f64 %d0, 0d4022000000000000", 0x4008000000000000},
      {"fma.rn.relu.bf16x2 %r0, 0x4000c000, 0x40404040, 0x3f803f80", 0x40e00000},
      {"add.f16 %h0, 0x7bff, 0x4c00", 0x7c00},
  });
}

TEST_F(Scalar, Comparisons) {
  expect({
      {"set.ne.u32.f32 %r0, 0f7FC00000, 1.0", 0},
      {"set.neu.f32.f32 %r0, 0f7FC00000, 1.0", 0x3f800000},
      {"set.lt.u32.f16x2 %r0, 0x3c004000, 0x40003c00", 0xffff0000},
      {"set.hi.u32.u32 %r0, -1, 1", 0xffffffff},
      {"setp.gt.s64 %p0|%p1, -1, 1; selp.b16 %h0, 5, 6, %p1", 5},
  });
}

TEST_F(Scalar, Conversions) {
  expect({
      {"cvt.s64.s8 %d0, 0x180", static_cast<uint64_t>(-128)},
      {"cvt.sat.u8.s32 %r0, -5", 0},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rmi.f32.f32 %r0, -0.5", 0xbf800000},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7fffffff},
      {"cvt.rzi.u32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
      {"cvt.rz.f32.s32 %r0, 0x7fffffff", 0x4effffff},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000", 0x3f803f82},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 %h0, 100000.0", 0x7bff},
      {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f802000},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f7F800000, -0.001953125", 0x7e81},
      {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7FC00000, 1000000.0", 0x7f7b},
      {"cvt.rn.f16x2.e4m3x2 %r0, 0x7e81", 0x5f009800},
  });
}

TEST_F(Scalar, Atomics) {
  const std::string seven = "st.shared.b32 [smem], 7;", load = "; ld.shared.b32 %r0, [smem]";
  expect({
      {seven + "atom.shared.inc.u32 %r1, [smem], 7" + load, 0},
      {seven + "atom.shared.cas.b32 %r1, [smem], 7, 9" + load, 9},
      {seven + "atom.shared.cas.b32 %r1, [smem], 8, 9" + load, 7},
      {seven + "atom.acq_rel.gpu.shared.max.s32 %r1, [smem], -1" + load, 7},
      {"st.shared.b32 [smem], 0x3f804000; red.shared.add.noftz.bf16x2 [smem], 0x3f803f80" + load,
       0x40004040},
  });
}

TEST_F(Scalar, RoundingToBF16MatchesIntegerArithmetic) {
  std::mt19937 random(1);
  std::vector<uint32_t> values(1024);
  for (uint32_t &bits : values) // Finite, and half of them ties.
    bits = (random() % 0x7f800000 | (random() & 0x80000000)) & (random() % 2 ? ~0u : 0xffff8000);
  std::vector<uint32_t> rounded = values;
  data = share(rounded);
  ASSERT_THAT(run(R"(mad.wide.u32 %d0, %tx, 4, %data; ld.global.b32 %r0, [%d0];
                     cvt.rn.bf16x2.f32 %r0, 0f00000000, %r0; st.global.b32 [%d0], %r0;)",
                  1024),
              succeeds());
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_EQ(rounded[i], (values[i] + 0x7fff + (values[i] >> 16 & 1)) >> 16)
        << std::bit_cast<float>(values[i]);
}

} // namespace
} // namespace attile::emulator
