// RUN: attile-opt %s --order-work | FileCheck %s --implicit-check-not=tile.grid

!ints = !tile.tensor<rank 1, i64>
!ring = !warp.ring<2 of !warp.buffer<[j:64, d:64], bf16, swizzle 128>>

// CHECK-LABEL: func @a_block_for_each_point(
// CHECK: tile.assert {{.*}} "a grid may have at most 2^29 points
// CHECK-NOT: warp.multiprocessors
// CHECK: warp.block %
// CHECK: warp.block_index
// CHECK: warp.item
// CHECK-NEXT: tile.store
func.func @a_block_for_each_point(%t: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  warp.block {
    tile.grid %b = %c0 to %n : i64 {
      tile.grid %h = %c0 to %n : i64 {
        tile.store %h, %t[%b] : i64, !ints[i64]
      }
    }
  }
  return
}

// CHECK-LABEL: func @blocks_with_rings_stay_resident(
// CHECK: %[[PROCESSORS:.*]] = warp.multiprocessors
// CHECK: %[[BLOCKS:.*]] = tile.map min %{{.*}}, %[[PROCESSORS]]
// CHECK: warp.block %[[BLOCKS]]
// CHECK: scf.for
// CHECK-NOT: {{scf.if|warp.claim}}
// CHECK: warp.item
func.func @blocks_with_rings_stay_resident(%t: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  warp.block {
    %ring = warp.ring : !ring
    tile.grid %b = %c0 to %n : i64 {
      tile.store %b, %t[%b] : i64, !ints[i64]
    }
  }
  return
}

// The last round of pairs has gaps.
// CHECK-LABEL: func @unequal_points_are_paired(
// CHECK: scf.for
// CHECK: scf.if
// CHECK: warp.item
func.func @unequal_points_are_paired(%t: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  warp.block {
    %ring = warp.ring : !ring
    tile.grid %h = %c0 to %n : i64 {
      tile.grid %i = %c0 to %n tiles i:64 : i64 attributes {tile.work = "rising"} {
        tile.store %h, %t[%i] : i64, !ints[i64]
      }
    }
  }
  return
}

// A launch of its own clears the counter first.
// CHECK-LABEL: func @points_of_unknown_cost_are_claimed(
// CHECK: %[[COUNTER:.*]] = tile.alloc[]
// CHECK: warp.block
// CHECK: tile.store %{{.*}}, %[[COUNTER]][]
// CHECK: warp.block
// CHECK: scf.while
// CHECK: warp.item
// CHECK: warp.claim %[[COUNTER]]
func.func @points_of_unknown_cost_are_claimed(%lengths: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n] : !ints
  warp.block {
    %ring = warp.ring : !ring
    tile.grid %b = %c0 to %n : i64 {
      %length = tile.load %lengths[%b] : !ints[i64] -> i64
      tile.for %j = %c0 to %length tiles j:64 : i64 {
        tile.store add %j, %out[%b] : i64, !ints[i64]
        tile.yield
      }
    }
  }
  return
}

// Every block walks the outer points, and takes its share of each one's inner points.
// CHECK-LABEL: func @ragged(
// CHECK: warp.block %
// CHECK: scf.for
// CHECK: tile.load
// CHECK: scf.while
// CHECK: warp.item
// CHECK-NOT: warp.claim
func.func @ragged(%lengths: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n] : !ints
  warp.block {
    tile.grid %b = %c0 to %n : i64 {
      %length = tile.load %lengths[%b] : !ints[i64] -> i64
      tile.grid %i = %c0 to %length : i64 {
        tile.store add %i, %out[%b] : i64, !ints[i64]
      }
    }
  }
  return
}
