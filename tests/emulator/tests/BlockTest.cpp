// Divergence, barriers, races, stray accesses and deadlocks.
#include "tests/Harness.h"

namespace attile::emulator {
namespace {

using testing::Each;
using testing::ElementsAre;

class Threads : public Emulator {
protected:
  Threads() { data = share(out); }

  std::vector<uint32_t> out = std::vector<uint32_t>(64);
};

const std::string kStoreR0 = "mad.wide.u32 %d0, %tx, 4, %data; st.global.b32 [%d0], %r0;";

/// Two warps swap single bytes, which share their words and chunks.
const std::string kExchange = R"(
  and.b32 %r1, %tx, 31; shr.u32 %r2, %tx, 5; mad.lo.s32 %r1, %r1, 2, %r2; add.s32 %r1, %r1, %smem;
  st.shared.u8 [%r1], %tx;
  bar.sync 0;
  xor.b32 %r1, %r1, 1; cvt.u64.u32 %d1, %r1; cvta.shared.u64 %d1, %d1;
  ld.u8 %r0, [%d1];
)" + kStoreR0;

TEST_F(Threads, ABarrierOrdersSharedMemory) {
  expectAlways(kExchange, 64, succeeds());
  for (unsigned thread = 0; thread < 64; ++thread)
    EXPECT_EQ(out[thread], thread ^ 32);
}

TEST_F(Threads, ReadRacesWithWrite) {
  expectAlways(edit(kExchange, "bar.sync 0;", ""), 64,
               failsWith(Status::LaunchFailed, "race on shared memory.*a barrier is missing"));
}

TEST_F(Threads, OverwriteRacesWithRead) {
  expectAlways(kExchange + "xor.b32 %r1, %r1, 1; st.shared.u8 [%r1], 0;", 64,
               failsWith(Status::LaunchFailed, "race on shared memory"));
}

TEST_F(Threads, AtomicsDoNotRace) {
  expectAlways(R"(setp.eq.u32 %p0, %tx, 0; @%p0 st.shared.b32 [smem], 0; bar.sync 0;
                  red.shared.add.u32 [smem], %tx; bar.sync 0; ld.shared.b32 %r0, [smem];)" +
                   kStoreR0,
               64, succeeds());
  EXPECT_THAT(out, Each(63 * 64 / 2));
}

TEST_F(Threads, WarpsTakeTurnsAndLeaveAnArrivalUnmatched) {
  expectAlways(R"(
    shr.u32 %r1, %tx, 5; add.s32 %r2, %r1, 1; sub.s32 %r3, 2, %r1; mov.b32 %r4, 0;
    setp.eq.u32 %p0, %r1, 1;
    @%p0 st.shared.b32 [smem], 0;
    @%p0 bar.arrive 1, 64;
  Turn:
    bar.sync %r2, 64;
    ld.shared.b32 %r0, [smem]; add.s32 %r0, %r0, 1; st.shared.b32 [smem], %r0;
    bar.arrive %r3, 64;
    add.s32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 3; @%p1 bra Turn;)" +
                   kStoreR0,
               64, succeeds());
  EXPECT_EQ(out[0], 5);
  EXPECT_EQ(out[32], 6);
}

TEST_F(Threads, ABarrierReducesOverThoseThatHaveNotExited) {
  expectAlways(R"(setp.ge.u32 %p0, %tx, 64; @%p0 ret; setp.lt.u32 %p1, %tx, 40;
                  bar.red.popc.u32 %r0, 0, %p1; barrier.red.and.pred %p2, 1, 64, %p1; bar.red.or.pred %p3, 0, !%p1;
                  @%p2 add.s32 %r0, %r0, 100; @%p3 add.s32 %r0, %r0, 1000;)" +
                   kStoreR0,
               96, succeeds());
  EXPECT_THAT(out, Each(1040));
}

TEST_F(Threads, LanesRejoinFromABlockPlacedAfterTheJoin) {
  ASSERT_THAT(run(R"(
    mov.b32 %r1, 0; and.b32 %r2, %tx, 3; setp.ne.u32 %p0, %r2, 0; @%p0 bra Loop;
  Join:
    shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;)" +
                      kStoreR0 + R"(ret;
  Loop:
    add.s32 %r1, %r1, 10; sub.s32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra Loop;
    bra.uni Join;)",
                  64),
              succeeds());
  for (unsigned thread = 0; thread < 64; ++thread)
    EXPECT_EQ(out[thread], (thread ^ 1) % 4 * 10);
}

TEST_F(Threads, EachLaneFollowsItsOwnEntryOfAJumpTable) {
  ASSERT_THAT(run(R"(
    rem.u32 %r1, %tx, 3; mov.b32 %r0, 0;
    Table: .branchtargets Two, None, One;
    brx.idx %r1, Table;
    Two: add.s32 %r0, %r0, 1;
    One: add.s32 %r0, %r0, 1;
    None:)" + kStoreR0,
                  64),
              succeeds());
  for (unsigned thread = 0; thread < 64; ++thread)
    EXPECT_EQ(out[thread], (thread + 2) % 3);
}

TEST_F(Threads, LanesExchangeValues) {
  ASSERT_THAT(run(R"(
    shfl.sync.up.b32 %r0|%p0, %tx, 3, 0, -1; shfl.sync.down.b32 %r1, %tx, 2, 0x181f, -1; shfl.sync.idx.b32 %r2, %tx, 1, 0x101f, -1;
    vote.sync.ballot.b32 %r3, !%p0, -1; sub.s32 %r4, %tx, 9; redux.sync.min.s32 %r4, %r4, -1; redux.sync.add.u32 %r5, %tx, -1;
    setp.eq.u32 %p1, %tx, 22;
    @%p1 st.global.v4.b32 [%data], {%r0, %r1, %r2, %r3}; @%p1 st.global.v2.b32 [%data+16], {%r4, %r5};)",
                  32),
              succeeds());
  EXPECT_THAT(std::vector(out.begin(), out.begin() + 6), ElementsAre(19, 22, 17, 7, -9u, 496));
}

TEST_F(Threads, EveryBlockRunsWithItsOwnLocalMemory) {
  ASSERT_THAT(run(R"(.local .align 4 .b8 depot[8];
    mov.u32 %r1, %ctaid.x; mad.lo.s32 %r1, %r1, 100, %tx; st.local.b32 [depot+4], %r1;
    cvta.local.u64 %d1, depot; ld.b32 %r1, [%d1+4];
    mad.wide.u32 %d0, %tx, 4, %data; atom.global.add.u32 %r0, [%d0], %r1;)",
                  33, 10),
              succeeds());
  for (unsigned thread = 0; thread < 64; ++thread)
    EXPECT_EQ(out[thread], thread < 33 ? 4500 + 10 * thread : 0);
}

TEST_F(Threads, WhatIsUninitialisedIsNaN) {
  ASSERT_THAT(
      run(R"(ld.shared.b32 %r1, [smem+64]; setp.nan.f32 %p0, %r1, %r1; setp.nan.and.f32 %p0, %r9, %r9, %p0;
                     selp.b32 %r0, 1, 0, %p0;)" +
              kStoreR0,
          64),
      succeeds());
  EXPECT_THAT(out, Each(1));
}

TEST_F(Threads, AStrayAccessNamesItsPlace) {
  EXPECT_THAT(
      run(".loc 1 7 0\n" + kStoreR0, 65),
      failsWith(Status::IllegalAddress,
                "kernel test, block \\(0, 0, 0\\), PTX line 11 \\(st.global.b32, from source line "
                "7\\), thread 64: stray access: 4 bytes at offset 256 of the 256-byte range"));
}

TEST_F(Threads, EverySpaceHasBounds) {
  EXPECT_THAT(run("ld.shared.b32 %r0, [%smem+40960];", 1),
              failsWith(Status::IllegalAddress, "offset 40960 of 40960 bytes of shared"));
  EXPECT_THAT(run("ld.shared.b32 %r0, [%smem+-4];", 1),
              failsWith(Status::IllegalAddress, "offset -4"));
  EXPECT_THAT(run(".local .b32 x; st.local.b32 [x+4], 0;", 2),
              failsWith(Status::IllegalAddress, "of local memory"));
  EXPECT_THAT(run("ld.param.b32 %r0, [b+128];", 1),
              failsWith(Status::IllegalAddress, "of parameters"));
  EXPECT_THAT(run("ld.b32 %r0, [0];", 1), failsWith(Status::IllegalAddress, "stray access"));
}

TEST_F(Threads, AVectorIsAlignedAsAWhole) {
  EXPECT_THAT(run("ld.global.v2.b32 {%r0, %r1}, [%data+4];", 1),
              failsWith(Status::MisalignedAddress, "misaligned access: 8 bytes"));
}

TEST_F(Threads, ADeadlockSaysWhoWaitsForWhat) {
  expectAlways(
      "shr.u32 %r0, %tx, 5; bar.sync %r0, 64;", 64,
      failsWith(Status::LaunchTimeout,
                "deadlock\n  warp 0 at PTX line 10 .* barrier 0, .*\n  warp 1 at .* barrier 1,"));
}

TEST_F(Threads, RegistersMustBeGivenUpBeforeTheyAreTaken) {
  const std::string ptx = "setp.lt.u32 %p0, %tx, 128; @%p0 setmaxnreg.dec.sync.aligned.u32 24; "
                          "@!%p0 setmaxnreg.inc.sync.aligned.u32 240; bar.sync 0;";
  expectAlways(ptx, 384, succeeds());
  expectAlways(edit(ptx, " 24;", " 40;"), 384,
               failsWith(Status::LaunchTimeout, "72 more registers"));
}

} // namespace
} // namespace attile::emulator
