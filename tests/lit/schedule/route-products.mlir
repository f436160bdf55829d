// RUN: attile-opt %s --route-products --verify-diagnostics | FileCheck %s

!aligned = !tile.tensor<rank 2, bf16, unit 1, aligned, narrow>
!unaligned = !tile.tensor<rank 2, bf16, unit 1, narrow>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:64], i64>
!d = !tile.of<[d:64], i64>
!a = !tile.of<[d:64, i:64], bf16>
!b = !tile.of<[d:64, j:64], bf16>
!c = !tile.of<[i:64, j:64], bf16>
!sum = !tile.of<[i:64, j:64], f32>

// Each buffer is released after the last product that reads it has finished.
// CHECK-LABEL: func @boxes_stream_through_rings(
// CHECK: warp.block
// CHECK-DAG: %[[AS:.*]] = warp.ring : !warp.ring<1 of !buffer_i_d>
// CHECK-DAG: %[[BS:.*]] = warp.ring : !warp.ring<3 of !buffer_j_d>
// CHECK: warp.sync everyone
// CHECK: warp.fill %[[AS]]
// CHECK: %[[A:.*]] = warp.acquire %[[AS]]
// CHECK: tile.for
// CHECK: warp.fill %[[BS]]
// CHECK: %[[B:.*]] = warp.acquire %[[BS]]
// CHECK: warp.mma %[[A]], %[[B]] over d
// CHECK-NEXT: warp.wait
// CHECK-NEXT: warp.release %[[B]]
// CHECK: tile.store
// CHECK: }
// CHECK-NEXT: warp.release %[[A]]
func.func @boxes_stream_through_rings(%x: !aligned, %y: !aligned) {
  %n = tile.dim %x, 0 : !aligned
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n, %n] : !aligned
  warp.block attributes {warp.schedule = "cores=1,stages=3"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %d = tile.positions %c0 : i64 -> !d
      %a = tile.load %x[%i, %d] : !aligned[!i, !d] -> !a
      tile.for %j0 = %c0 to %n tiles j:64 : i64 {
        %j = tile.positions %j0 : i64 -> !j
        %b = tile.load %y[%j, %d] : !aligned[!j, !d] -> !b
        %sum = tile.mma %a, %b over d : (!a, !b) -> !sum
        %c = tile.cast %sum : !sum -> !c
        tile.store %c, %out[%i, %j] : !c, !aligned[!i, !j]
        tile.yield
      }
    }
  }
  return
}

// CHECK-LABEL: func @held_and_sent(
// CHECK: %[[BUFFER:.*]] = warp.acquire
// CHECK-NEXT: %[[A:.*]] = warp.read %[[BUFFER]]
// CHECK-NEXT: warp.release %[[BUFFER]]
// CHECK: tile.for
// CHECK: warp.mma %[[A]],
// CHECK-NOT: tile.store
// CHECK: warp.send
// CHECK: warp.drain
func.func @held_and_sent(%x: !aligned, %y: !aligned) {
  %n = tile.dim %x, 0 : !aligned
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n, %n] : !aligned
  warp.block attributes {warp.schedule = "cores=1,stages=2,hold=1,send=1"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %d = tile.positions %c0 : i64 -> !d
      %a = tile.load %x[%i, %d] : !aligned[!i, !d] -> !a
      tile.for %j0 = %c0 to %n tiles j:64 : i64 {
        %j = tile.positions %j0 : i64 -> !j
        %b = tile.load %y[%j, %d] : !aligned[!j, !d] -> !b
        %sum = tile.mma %a, %b over d : (!a, !b) -> !sum
        %c = tile.cast %sum : !sum -> !c
        tile.store %c, %out[%i, %j] : !c, !aligned[!i, !j]
        tile.yield
      }
    }
  }
  return
}

// CHECK-LABEL: func @unaligned_operands_are_staged(
// CHECK: tile.for
// CHECK: %[[LOADED:.*]] = tile.load
// CHECK: %[[B:.*]] = warp.stage %[[LOADED]]
// CHECK: warp.mma %{{.*}}, %[[B]]
func.func @unaligned_operands_are_staged(%x: !aligned, %y: !unaligned) {
  %n = tile.dim %x, 0 : !aligned
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n, %n] : !aligned
  warp.block attributes {warp.schedule = "cores=1,stages=2"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %d = tile.positions %c0 : i64 -> !d
      %a = tile.load %x[%i, %d] : !aligned[!i, !d] -> !a
      tile.for %j0 = %c0 to %n tiles j:64 : i64 {
        %j = tile.positions %j0 : i64 -> !j
        // expected-remark @below {{the copy engine cannot fetch this tile: its address}}
        %b = tile.load %y[%j, %d] : !unaligned[!j, !d] -> !b
        %sum = tile.mma %a, %b over d : (!a, !b) -> !sum
        %c = tile.cast %sum : !sum -> !c
        tile.store %c, %out[%i, %j] : !c, !aligned[!i, !j]
        tile.yield
      }
    }
  }
  return
}

// CHECK-LABEL: func @no_rings_without_stages(
// CHECK-NOT: warp.ring
// CHECK-COUNT-2: warp.stage
// CHECK: warp.mma
func.func @no_rings_without_stages(%x: !aligned, %y: !aligned) {
  %n = tile.dim %x, 0 : !aligned
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n, %n] : !aligned
  warp.block attributes {warp.schedule = "cores=1,stages=0"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %d = tile.positions %c0 : i64 -> !d
      %a = tile.load %x[%i, %d] : !aligned[!i, !d] -> !a
      tile.for %j0 = %c0 to %n tiles j:64 : i64 {
        %j = tile.positions %j0 : i64 -> !j
        %b = tile.load %y[%j, %d] : !aligned[!j, !d] -> !b
        %sum = tile.mma %a, %b over d : (!a, !b) -> !sum
        %c = tile.cast %sum : !sum -> !c
        tile.store %c, %out[%i, %j] : !c, !aligned[!i, !j]
        tile.yield
      }
    }
  }
  return
}

// CHECK-LABEL: func @nothing_without_cores(
// CHECK-NOT: {{warp.ring|warp.stage}}
// CHECK: tile.mma
func.func @nothing_without_cores(%x: !aligned, %y: !aligned) {
  %n = tile.dim %x, 0 : !aligned
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n, %n] : !aligned
  warp.block attributes {warp.schedule = "cores=0,stages=2"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %d = tile.positions %c0 : i64 -> !d
      %a = tile.load %x[%i, %d] : !aligned[!i, !d] -> !a
      tile.for %j0 = %c0 to %n tiles j:64 : i64 {
        %j = tile.positions %j0 : i64 -> !j
        %b = tile.load %y[%j, %d] : !aligned[!j, !d] -> !b
        %sum = tile.mma %a, %b over d : (!a, !b) -> !sum
        %c = tile.cast %sum : !sum -> !c
        tile.store %c, %out[%i, %j] : !c, !aligned[!i, !j]
        tile.yield
      }
    }
  }
  return
}

// CHECK-LABEL: func @row_sums_share_a_product(
// CHECK: warp.ring
// CHECK: %[[PENDING:.*]] = warp.mma {{.*}} into %arg2, %arg3
// CHECK-NEXT: %{{.*}}:2 = warp.wait %[[PENDING]]
// CHECK-NOT: mma
!ones = !tile.of<[d:64, ones:8], bf16>
!totals = !tile.of<[i:64, ones:8], f32>
!floats = !tile.tensor<rank 1, f32>
func.func @row_sums_share_a_product(%x: !aligned, %n: i64, %sum: !sum, %totals: !totals) {
  %c0 = arith.constant 0 : i64
  %one = arith.constant 1.0 : bf16
  %out = tile.alloc[%n] : !floats
  warp.block attributes {warp.schedule = "cores=1,stages=2"} {
    tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
      %d = tile.positions %c0 : i64 -> !d
      %j = tile.positions %c0 : i64 -> !j
      %a = tile.broadcast %one : bf16 -> !a
      %b = tile.load %x[%d, %j] : !aligned[!d, !j] -> !b
      %ones = tile.broadcast %one : bf16 -> !ones
      %product = tile.mma %a, %b over d into %sum : (!a, !b, !sum) -> !sum
      %rows = tile.mma %a, %ones over d into %totals : (!a, !ones, !totals) -> !totals
      %top = tile.reduce max %rows over ones : !totals -> !tile.of<[i:64], f32>
      %means = tile.map div %product, %top : (!sum, !tile.of<[i:64], f32>) -> !sum
      %i = tile.positions %i0 : i64 -> !i
      %places = tile.map add %i, %j : (!i, !j) -> !tile.of<[i:64, j:64], i64>
      tile.store add %means, %out[%places] : !sum, !floats[!tile.of<[i:64, j:64], i64>]
    }
  }
  return
}
