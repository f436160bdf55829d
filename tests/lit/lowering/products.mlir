// RUN: attile-opt %s --lower-device --emit=ptx | FileCheck %s
//
// `wgmma` ends with: whether it adds to the accumulator, two signs, and whether each operand in
// shared memory is transposed.

#rows = #warp.layout<t 8 / 4, r 2, t 4 / 32>
#wide = #warp.layout<r 2, t 4 / 1, r 8>
#narrow = #warp.layout<r 2, t 4 / 1, r 4>
#ones = #warp.layout<r 2, t 4 / 1>
!held = !tile.of<[d:32 as #narrow, i:64 as #rows], f16>
!sums = !tile.of<[i:64 as #rows, j:64 as #wide], f32>
!totals = !tile.of<[i:64 as #rows, ones:8 as #ones], f32>
!left = !warp.buffer<[i:64, d:32], f16, swizzle 64>
!right = !warp.buffer<[j:64, d:32], f16, swizzle 64>
!with_ones = !warp.buffer<[d:32, j:64], f16, swizzle 128, ones>

func.func @host() {
  return
}

module @device {
// The first step overwrites the accumulator.
// CHECK-LABEL: .entry both_in_shared_memory(
// CHECK: wgmma.fence
// CHECK: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{.*}}}, %rd{{[0-9]+}}, %rd{{[0-9]+}}, 0, 1, 1, 0, 0;
// CHECK: wgmma.mma_async{{.*}}, 1, 1, 1, 0, 0;
// CHECK-NOT: wgmma.mma_async
// CHECK: wgmma.commit_group
// CHECK: wgmma.wait_group.sync.aligned 0
func.func @both_in_shared_memory() attributes {warp.threads = 128, warp.workers = 128} {
  %lefts = warp.ring barriers 8192 : !warp.ring<1 of !left>
  %rights = warp.ring at 4096 barriers 8208 : !warp.ring<1 of !right>
  %a = warp.acquire %lefts : !warp.ring<1 of !left>
  %b = warp.acquire %rights : !warp.ring<1 of !right>
  %pending = warp.mma %a, %b over d : (!left, !right) -> !warp.pending<!sums>
  %sums = warp.wait %pending : !warp.pending<!sums>
  return
}

// The ones make the instruction eight columns wider, and need none of their own.
// CHECK-LABEL: .entry registers_by_transposed_with_ones(
// CHECK-COUNT-2: m64n72k16.f32.f16.f16 {{.*}}}, {{[{].*}}}, %rd{{[0-9]+}}, 1, 1, 1, 1;
// CHECK-NOT: wgmma.mma_async
func.func @registers_by_transposed_with_ones(%x: f16, %y: f32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %ring = warp.ring barriers 8192 : !warp.ring<1 of !with_ones>
  %a = tile.broadcast %x : f16 -> !held
  %b = warp.acquire %ring : !warp.ring<1 of !with_ones>
  %sums = tile.broadcast %y : f32 -> !sums
  %totals = tile.broadcast %y : f32 -> !totals
  %pending = warp.mma %a, %b over d into %sums, %totals
      : (!held, !with_ones, !sums, !totals) -> !warp.pending<!sums, !totals>
  %both:2 = warp.wait %pending : !warp.pending<!sums, !totals>
  return
}
}
