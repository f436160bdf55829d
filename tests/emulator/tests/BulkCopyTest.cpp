// Bulk copies at the edges of tensors, and the rules for the memory that they read.
#include "tests/Harness.h"

#include <numeric>

namespace attile::emulator {
namespace {

/// Loads the box of A at (%r0, %r1), and copies shared memory to `data` as it lies.
constexpr const char *kLoad = R"(
  mbarrier.init.shared::cta.b64 [%smem+2048], 1;
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [%smem+2048], 1024;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%mapA, {%r0, %r1}], [%smem+2048];
  mbarrier.try_wait.parity.shared::cta.b64 %p0, [%smem+2048], 0;
  cp.async.bulk.global.shared::cta.bulk_group [%data], [%smem], 1024;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
)";

/// A warp writes four 8 x 8 matrices, one under the other, which lane 0 stores at row 4 of A.
constexpr const char *kStore = R"(
  mad.lo.s32 %r0, %tx, 0x20002, 0x10000; // Elements 2 * lane and 2 * lane + 1.
  add.s32 %r1, %r0, 0x400040; add.s32 %r2, %r0, 0x800080; add.s32 %r3, %r0, 0xc000c0;
  mad.lo.s32 %r4, %tx, 16, %smem;
  stmatrix.sync.aligned.m8n8.x4.shared.b16 [%r4], {%r0, %r1, %r2, %r3};
  fence.proxy.async.shared::cta;
  bar.warp.sync -1;
  elect.sync _|%p0, -1;
  @%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%mapA, {8, 4}], [%smem];
  @%p0 cp.async.bulk.commit_group;
  @%p0 cp.async.bulk.wait_group.read 0;
  bar.warp.sync -1;
  st.shared.b32 [%r4], 0;
)";

class BulkLoad : public Emulator {
protected:
  BulkLoad() {
    std::iota(matrix.begin(), matrix.end(), 1);
    maps[0] = matrixMap(matrix, 40, 8, 64, 128);
    data = share(box);
  }
  static std::string at(int column, int row) {
    return fmt::format("mov.b32 %r0, {}; mov.b32 %r1, {};", column, row) + kLoad;
  }

  std::vector<uint16_t> matrix = std::vector<uint16_t>(5 * 40), box = std::vector<uint16_t>(8 * 64);
};

TEST_F(BulkLoad, SwizzlesAndFillsWithZeros) {
  ASSERT_THAT(run(at(-8, -2), 1), succeeds());
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 64; ++column) {
      const bool inside = row >= 2 && row < 7 && column >= 8 && column < 48;
      ASSERT_EQ(box[row * 64 + (column ^ row * 8)],
                inside ? matrix[(row - 2) * 40 + column - 8] : 0)
          << row << ", " << column;
    }
}

TEST_F(BulkLoad, StartsOnSixteenBytes) {
  EXPECT_THAT(run(at(4, 0), 1), failsWith(Status::MisalignedAddress, "innermost coordinate"));
}

TEST_F(BulkLoad, ReadBeforeItsWait) {
  expectAlways(
      edit(at(0, 0), "mbarrier.try_wait", "ld.shared.b32 %r2, [%smem+64]; mbarrier.try_wait"), 1,
      failsWith(Status::LaunchFailed, "this read may overtake the bulk load"));
}

TEST_F(BulkLoad, NeverWaitedFor) {
  expectAlways(edit(at(0, 0), "mbarrier.try_wait", "ret; mbarrier.try_wait"), 1,
               failsWith(Status::LaunchFailed, "exit with the bulk load"));
}

/// Lane l copies the first l % 17 bytes of a chunk of `data`, and stores the result in its place.
constexpr const char *kChunks = R"(
  setp.eq.u32 %p0, %tx, 0;
  @%p0 mbarrier.init.shared::cta.b64 [%smem+2048], 1;
  bar.warp.sync -1;
  mad.lo.s32 %r0, %tx, 16, %smem; mad.wide.u32 %d0, %tx, 16, %data; rem.u32 %r1, %tx, 17;
  cp.async.cg.shared.global [%r0], [%d0], 16, %r1;
  cp.async.mbarrier.arrive.shared.b64 [%smem+2048];
  @%p0 mbarrier.arrive.shared::cta.b64 _, [%smem+2048];
  mbarrier.try_wait.parity.shared::cta.b64 %p1, [%smem+2048], 0;
  ld.shared.v4.b32 {%r2, %r3, %r4, %r5}, [%r0];
  st.global.v4.b32 [%d0], {%r2, %r3, %r4, %r5};
)";

class ChunkCopy : public Emulator {
protected:
  ChunkCopy() { data = share(bytes); }

  std::vector<uint8_t> bytes = std::vector<uint8_t>(32 * 16, 7);
};

TEST_F(ChunkCopy, FillsTheRestWithZeros) {
  expectAlways(kChunks, 32, succeeds());
  for (size_t byte = 0; byte < bytes.size(); ++byte)
    ASSERT_EQ(bytes[byte], byte % 16 < byte / 16 % 17 ? 7 : 0) << byte;
}

TEST_F(ChunkCopy, ReadBeforeItsWait) {
  expectAlways(edit(kChunks, "mbarrier.try_wait", "ld.shared.b32 %r2, [%r0]; mbarrier.try_wait"),
               32, failsWith(Status::LaunchFailed, "this read may overtake"));
}

class BulkStore : public Emulator {
protected:
  BulkStore() { maps[0] = matrixMap(matrix, 16, 32, 8, 16); }

  std::vector<uint16_t> matrix = std::vector<uint16_t>(30 * 16, 999);
};

TEST_F(BulkStore, IsClippedToTheTensor) {
  expectAlways(kStore, 32, succeeds());
  for (int row = 0; row < 30; ++row)
    for (int column = 0; column < 16; ++column)
      ASSERT_EQ(matrix[row * 16 + column],
                row >= 4 && column >= 8 ? (row - 4) * 8 + column - 8 : 999)
          << row << ", " << column;
}

TEST_F(BulkStore, NeedsAProxyFence) {
  expectAlways(edit(kStore, "fence.proxy.async.shared::cta;", ""), 32,
               failsWith(Status::LaunchFailed, "missing fence.proxy.async"));
}

TEST_F(BulkStore, SourceOverwrittenBeforeTheIssuingThreadWaits) {
  expectAlways(edit(kStore, "@%p0 cp.async.bulk.wait_group", "@!%p0 cp.async.bulk.wait_group"), 32,
               failsWith(Status::LaunchFailed, "this write may overtake the bulk store"));
}

TEST_F(BulkStore, InFlightAtExit) {
  expectAlways(edit(kStore, "@%p0 cp.async.bulk.wait_group.read 0;", "ret;"), 32,
               failsWith(Status::LaunchFailed, "exit with the bulk store"));
}

} // namespace
} // namespace attile::emulator
