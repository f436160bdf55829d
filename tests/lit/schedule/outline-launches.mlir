// RUN: attile-opt %s --outline-launches | FileCheck %s --implicit-check-not='warp.block %'

!ints = !tile.tensor<rank 1, i64>

// Scalars that all threads share are computed on the host; constants go into the device function.
// CHECK-LABEL: func @"two launches"(
// CHECK: %[[SQUARE:.*]] = tile.map mul
// CHECK-NEXT: warp.launch @device::@attile_two_launches_0 blocks %arg1 threads 128 shared 0
// CHECK-NOT: overlap
// CHECK-SAME: (%[[SQUARE]], %arg0)
// CHECK-NEXT: warp.launch @device::@attile_two_launches_1 {{.*}} threads 384 shared 512 overlap
// CHECK: module @device
// CHECK: func @attile_two_launches_0(%arg0: i64, %arg1: !{{.*}}) attributes
// CHECK-SAME: warp.threads = 128 : i64, warp.workers = 128
// CHECK: arith.constant 7
// CHECK: warp.block_index
// CHECK: tile.map add
// CHECK: func @attile_two_launches_1() attributes
// CHECK-SAME: warp.threads = 384 : i64, warp.workers = 256
func.func @"two launches"(%t: !ints, %n: i64) {
  %c7 = arith.constant 7 : i64
  warp.block %n attributes {warp.shared_bytes = 0} {
    %square = tile.map mul %n, %n : (i64, i64) -> i64
    %index = warp.block_index
    %block = tile.cast %index : i32 -> i64
    %place = tile.map add %block, %c7 : (i64, i64) -> i64
    tile.store %square, %t[%place] : i64, !ints[i64]
  }
  warp.block %n attributes {warp.schedule = "warpgroups=2,stages=2", warp.shared_bytes = 512} {
    warp.follow
    warp.role 4 from 8 {
      warp.drain
    }
  }
  return
}
