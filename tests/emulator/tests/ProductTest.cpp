// A pipelined matrix product with TMA and wgmma: right in every layout, and caught when broken.
#include "tests/Harness.h"

#include <bit>
#include <random>

namespace attile::emulator {
namespace {

// C[64, 64] = A[64, 192] B[64, 192]^T. Warp 4 feeds one slot with 64 x 64 tiles; warps 0 to 3
// multiply. A is at offset 0, B at 8192, the "full" mbarrier at 16384 and the "empty" at 16392.
constexpr const char *kPipeline = R"(
  setp.eq.u32 %p0, %tx, 128;
  @%p0 mbarrier.init.shared::cta.b64 [%smem+16384], 1;
  @%p0 mbarrier.init.shared::cta.b64 [%smem+16392], 4;
  bar.sync 0;
  mov.b32 %r0, 0; // The tile.
  setp.lt.u32 %p1, %tx, 128;
  @%p1 bra Consume;
  @!%p0 ret;
Produce:
  not.b32 %r1, %r0; and.b32 %r1, %r1, 1;
  { .reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%smem+16392], %r1; @!p bra L; }
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [%smem+16384], 16384;
  LOADS
  add.s32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 3;
  @%p2 bra Produce;
  ret;
Consume:
  and.b32 %r2, %r0, 1;
  { .reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%smem+16384], %r2; @!p bra L; }
  setp.ne.u32 %p3, %r0, 0;
  wgmma.fence.sync.aligned;
  PRODUCTS
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  elect.sync _|%p4, -1;
  @%p4 mbarrier.arrive.shared::cta.b64 _, [%smem+16392];
  add.s32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 3;
  @%p2 bra Consume;
  mad.wide.u32 %d0, %tx, 128, %data;
  STORES
)";

constexpr unsigned kSide = 64, kDepth = 192;

struct Layout {
  unsigned span;
  bool mnMajor;
  bool half = false; ///< f16 instead of bf16.
  bool aInRegisters = false;
};

class Product : public Emulator {
protected:
  /// Sets up the operands, and returns the kernel.
  std::string prepare(Layout chosen) {
    layout = chosen;
    std::mt19937 random(1);
    for (unsigned operand = 0; operand < 2; ++operand) {
      for (unsigned mn = 0; mn < kSide; ++mn)
        for (unsigned k = 0; k < kDepth; ++k) {
          const float value = values[operand][mn][k] = static_cast<float>(random() % 17) - 8;
          encoded[operand][layout.mnMajor ? k * kSide + mn : mn * kDepth + k] =
              layout.half ? toHalf(value) : std::bit_cast<uint32_t>(value) >> 16;
        }
      maps[operand] = matrixMap(encoded[operand], layout.mnMajor ? kSide : kDepth, kSide,
                                layout.span / 2, layout.span);
    }
    data = share(result);
    std::string stores;
    for (unsigned i = 0; i < 32; ++i)
      stores += fmt::format("st.global.f32 [%d0+{}], %f{};\n", 4 * i, i);
    return edit(edit(edit(kPipeline, "LOADS", loads()), "PRODUCTS", products()), "STORES", stores);
  }

  /// Small integers multiply exactly.
  void expectRightResult() {
    for (unsigned thread = 0; thread < 128; ++thread)
      for (unsigned i = 0; i < 32; ++i) {
        const unsigned row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8,
                       column = i / 4 * 8 + thread % 4 * 2 + i % 2;
        double sum = 0;
        for (unsigned k = 0; k < kDepth; ++k)
          sum += values[0][row][k] * values[1][column][k];
        ASSERT_EQ(result[thread * 32 + i], sum) << "at row " << row << ", column " << column;
      }
  }

private:
  static uint16_t toHalf(float integer) {
    const auto bits = std::bit_cast<uint32_t>(integer);
    return integer == 0 ? 0 : (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) >> 13) - (112 << 10);
  }

  /// A tile is a row of panels, each of 64 rows of `span` bytes.
  unsigned panelBytes() const { return kSide * layout.span; }

  std::string loads() const {
    std::string ptx;
    for (unsigned panel = 0; panel < 128 / layout.span; ++panel) {
      const unsigned column = panel * layout.span / 2;
      ptx += fmt::format(layout.mnMajor
                             ? fmt::runtime("mov.b32 %r3, {}; mul.lo.s32 %r4, %r0, 64;\n")
                             : fmt::runtime("mad.lo.s32 %r3, %r0, 64, {}; mov.b32 %r4, 0;\n"),
                         column);
      for (unsigned operand = 0; operand < 2; ++operand)
        ptx += fmt::format("cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_"
                           "tx::bytes [%smem+{}], [%map{}, {{%r3, %r4}}], [%smem+16384];\n",
                           8192 * operand + panel * panelBytes(), "AB"[operand]);
    }
    return ptx;
  }

  uint64_t descriptor(unsigned tile, unsigned k) const {
    constexpr unsigned kBase = 1024;
    const unsigned start =
        kBase + tile +
        (layout.mnMajor ? k * layout.span
                        : 2 * k / layout.span * panelBytes() + 2 * k % layout.span);
    uint64_t leading = panelBytes(), stride = 8 * layout.span;
    if (layout.mnMajor && layout.span == 16)
      std::swap(leading, stride);
    const uint64_t mode = layout.span == 16 ? 0 : 8 - std::countr_zero(layout.span);
    return mode << 62 | stride >> 4 << 32 | leading >> 4 << 16 | start >> 4;
  }

  /// Reads 16 columns of A, which must have no swizzle, into four registers from `first`.
  std::string loadFragment(unsigned k, unsigned first) const {
    // Lane l addresses a row of the 8 x 8 block at row l / 8 % 2 and column l / 16.
    return fmt::format(R"(
      bfe.u32 %r5, %tx, 5, 2; bfe.u32 %r6, %tx, 3, 1; bfe.u32 %r7, %tx, 4, 1; and.b32 %r8, %tx, 7;
      mad.lo.s32 %r5, %r5, 2, %r6; add.s32 %r7, %r7, {};
      mad.lo.s32 %r8, %r8, 16, %smem; mad.lo.s32 %r8, %r5, {}, %r8; mad.lo.s32 %r8, %r7, {}, %r8;
      ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [%r8];
      wgmma.fence.sync.aligned;)",
                       k / 8, layout.mnMajor ? 1024 : 128, layout.mnMajor ? 128 : 1024,
                       layout.mnMajor ? ".trans" : "", registers(first, 4));
  }

  static std::string registers(unsigned first, unsigned count) {
    std::string list;
    for (unsigned i = 0; i < count; ++i)
      list += fmt::format("{}%f{}", i ? ", " : "{", first + i);
    return list + "}";
  }

  std::string products() const {
    std::string ptx;
    for (unsigned k = 0; k < kSide; k += 16) {
      const unsigned fragment = 32 + k / 4;
      ptx += layout.aInRegisters ? loadFragment(k, fragment)
                                 : fmt::format("mov.b64 %d1, {:#x};", descriptor(0, k));
      ptx += fmt::format("wgmma.mma_async.sync.aligned.m64n64k16.f32.{0}.{0} {1}, {2}, {3:#x}, "
                         "{4}, 1, 1, {5}{6:d};\n",
                         layout.half ? "f16" : "bf16", registers(0, 32),
                         layout.aInRegisters ? registers(fragment, 4) : "%d1", descriptor(8192, k),
                         k ? "1" : "%p3",
                         layout.aInRegisters ? ""
                         : layout.mnMajor    ? "1, "
                                             : "0, ",
                         layout.mnMajor);
    }
    return ptx;
  }

  Layout layout{};
  float values[2][kSide][kDepth] = {};
  std::vector<uint16_t> encoded[2] = {std::vector<uint16_t>(kSide * kDepth),
                                      std::vector<uint16_t>(kSide * kDepth)};
  std::vector<float> result = std::vector<float>(kSide * kSide);
};

class ProductLayout : public Product, public testing::WithParamInterface<Layout> {};

TEST_P(ProductLayout, IsRight) {
  expectAlways(prepare(GetParam()), 160, succeeds());
  expectRightResult();
}

INSTANTIATE_TEST_SUITE_P(All, ProductLayout,
                         testing::Values(Layout{16, false}, Layout{32, false}, Layout{64, false},
                                         Layout{128, false}, Layout{16, true}, Layout{32, true},
                                         Layout{64, true}, Layout{128, true},
                                         Layout{128, false, true}, Layout{16, false, false, true},
                                         Layout{16, true, true, true}),
                         [](const testing::TestParamInfo<Layout> &info) {
                           const Layout &layout = info.param;
                           return fmt::format("{}Major{}{}{}", layout.mnMajor ? "MN" : "K",
                                              layout.span, layout.half ? "F16" : "",
                                              layout.aInRegisters ? "Registers" : "");
                         });

class BrokenProduct : public Product {
protected:
  void expectCaught(const std::string &from, const std::string &to, Status status,
                    const std::string &report, Layout layout = {128, false}) {
    expectAlways(edit(prepare(layout), from, to), 160, failsWith(status, report));
  }
};

constexpr const char *kCommit = "wgmma.commit_group.sync.aligned;";

TEST_F(Product, CopiesOfAccumulatorsInFlightAreFolded) {
  expectAlways(edit(prepare({128, false}), kCommit,
                    std::string("mov.b32 %f99, %f0; mov.b32 %f0, %f99;") + kCommit),
               160, succeeds());
  expectRightResult();
}

TEST_F(BrokenProduct, AccumulatorReadBeforeItsWait) {
  expectCaught(kCommit, std::string(kCommit) + "mov.b32 %f99, %f7; add.f32 %f98, %f99, %f99;",
               Status::LaunchFailed, "%f99 is read while the wgmma at PTX line");
}

TEST_F(BrokenProduct, FragmentWrittenBeforeItsWait) {
  expectCaught(kCommit, std::string(kCommit) + "mov.b32 %f33, 0;", Status::LaunchFailed,
               "%f33 is written while the wgmma", {16, false, false, true});
}

TEST_F(BrokenProduct, SlotReleasedBeforeTheWait) {
  const std::string wait = "wgmma.wait_group.sync.aligned 0;",
                    ptx = edit(prepare({128, false}), wait, "");
  expectAlways(edit(ptx, "@%p2 bra Consume;", wait + "@%p2 bra Consume;"), 160,
               failsWith(Status::LaunchFailed, "this bulk load may overtake the wgmma"));
}

TEST_F(BrokenProduct, ConsumerWaitsForTheWrongPhase) {

  expectAlways(edit(prepare({128, false}), "and.b32 %r2, %r0, 1;", "mov.b32 %r2, 0;"), 160,
               failsWith(Status::LaunchFailed, "race on"));
}

TEST_F(BrokenProduct, ProducerWaitsForTheWrongPhase) {
  expectCaught("not.b32 %r1, %r0;", "mov.b32 %r1, %r0;", Status::LaunchTimeout,
               "deadlock.*warp 4.*parity 0 of the mbarrier at 0x4408, which lacks 4 of 4 arrivals");
}

TEST_F(BrokenProduct, TooFewBytesExpected) {
  expectCaught("], 16384;", "], 8192;", Status::LaunchFailed,
               "this wgmma may overtake the bulk load");
}

TEST_F(BrokenProduct, TooManyBytesExpected) {
  expectCaught("], 16384;", "], 16400;", Status::LaunchTimeout,
               "lacks 0 of 1 arrivals and 16 bytes");
}

TEST_F(BrokenProduct, TooFewArrivalsExpected) {
  expectCaught("16392], 4;", "16392], 3;", Status::LaunchFailed, "race on");
}

TEST_F(BrokenProduct, WrongSwizzle) {
  expectCaught("%d1, 0x4", "%d1, 0x8", Status::LaunchFailed,
               "wrong swizzle.*span of 64 bytes, but the bulk load .* used 128");
}

TEST_F(BrokenProduct, MbarrierUsedBeforeItsInitIsVisible) {
  expectCaught("bar.sync 0;", "", Status::LaunchFailed, "race on|not been initialised");
}

} // namespace
} // namespace attile::emulator
