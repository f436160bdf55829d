// RUN: attile-opt %s --assign-layouts --mlir-print-local-scope | FileCheck %s

!vector = !tile.tensor<rank 1, f32>
!matrix = !tile.tensor<rank 2, f32>
!i = !tile.of<[i:64], i32>
!j = !tile.of<[j:64], i32>
!ij = !tile.of<[i:64, j:64], f32>
!a = !warp.buffer<[i:64, d:64], bf16, swizzle 128>
!b = !warp.buffer<[j:64, d:64], bf16, swizzle 128>

// The tensor cores fix the layout, and the subscripts follow it without moving.
// CHECK-LABEL: func @accumulators(
// CHECK-NOT: warp.stage
// CHECK: warp.wait
// CHECK-SAME: i:64 as [[ROWS:#warp.layout<t 8 / 4, r 2, t 4 / 32>]]
// CHECK-SAME: j:64 as [[COLUMNS:#warp.layout<r 2, t 4 / 1, r 8>]]
// CHECK-NEXT: tile.positions {{.*}} [[ROWS]]
// CHECK-NEXT: tile.positions {{.*}} [[COLUMNS]]
// CHECK-NEXT: tile.store
func.func @accumulators(%a: !a, %b: !b, %out: !matrix, %start: i32) {
  warp.block {
    %pending = warp.mma %a, %b over d : (!a, !b) -> !warp.pending<!ij>
    %sums = warp.wait %pending : !warp.pending<!ij>
    %i = tile.positions %start : i32 -> !i
    %j = tile.positions %start : i32 -> !j
    tile.store %sums, %out[%i, %j] : !ij, !matrix[!i, !j]
  }
  return
}

// CHECK-LABEL: func @lanes_go_along_memory(
// CHECK: tile.store {{.*}}i:64 as #warp.layout<r {{[0-9]+}}, t {{[0-9]+}} / 1>
func.func @lanes_go_along_memory(%out: !matrix, %start: i32, %a: f32) {
  warp.block {
    %i = tile.positions %start : i32 -> !i
    %j = tile.positions %start : i32 -> !j
    tile.store %a, %out[%j, %i] {warp.contiguous = "i"} : f32, !matrix[!j, !i]
  }
  return
}

// CHECK-LABEL: func @reduction_across_warps(
// CHECK: %[[PARTS:.*]] = tile.reduce add {{.*}} over n {{.*}}n.warp:4 as #warp.layout<t 4 / 32>
// CHECK-NEXT: %[[BUFFER:.*]] = warp.stage %[[PARTS]]
// CHECK-NEXT: %[[ALL:.*]] = warp.read %[[BUFFER]] {{.*}} #warp.layout<r 4>
// CHECK-NEXT: tile.reduce add %[[ALL]] over n.warp
!n = !tile.of<[n:1024], i32>
func.func @reduction_across_warps(%x: !vector, %start: i32) {
  warp.block {
    %n = tile.positions %start : i32 -> !n
    %values = tile.load %x[%n] : !vector[!n] -> !tile.of<[n:1024], f32>
    %sum = tile.reduce add %values over n : !tile.of<[n:1024], f32> -> f32
    tile.store %sum, %x[%start] : f32, !vector[i32]
  }
  return
}

// Here `j` is the columns of one tile and lies differently in another. Positions are made again in
// the second layout; a load that may not be repeated passes through shared memory.
// CHECK-LABEL: func @two_layouts_of_one_axis(
// CHECK: %[[LOADED:.*]] = tile.load
// CHECK: %[[BUFFER:.*]] = warp.stage %[[LOADED]]
// CHECK-NEXT: %[[MOVED:.*]] = warp.read %[[BUFFER]]
// CHECK-NEXT: %[[J:.*]] = tile.positions
// CHECK-NEXT: tile.store %[[MOVED]], %arg2[%[[J]],
!k = !tile.of<[k:256], i32>
func.func @two_layouts_of_one_axis(%a: !a, %b: !b, %out: !matrix, %start: i32) {
  warp.block {
    %pending = warp.mma %a, %b over d : (!a, !b) -> !warp.pending<!ij>
    %j = tile.positions %start : i32 -> !j
    %k = tile.positions %start : i32 -> !k
    %column = tile.load %out[%j, %start] : !matrix[!j, i32] -> !tile.of<[j:64], f32>
    tile.store %column, %out[%j, %k] : !tile.of<[j:64], f32>, !matrix[!j, !k]
  }
  return
}
