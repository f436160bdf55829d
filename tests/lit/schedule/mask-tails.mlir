// RUN: attile-opt %s --mask-tails --cse | FileCheck %s --implicit-check-not=tile.padded

!vector = !tile.tensor<rank 1, f32>
!j = !tile.of<[j:32], i64>
!x = !tile.of<[j:32], f32>

// CHECK-LABEL: func @sums_see_their_identity(
// CHECK: %[[EXISTS:.*]] = tile.map lt %{{.*}}, %arg1
// CHECK: %[[NONE:.*]] = arith.constant 0xFF800000
// CHECK: %[[MASKED:.*]] = tile.map select %[[EXISTS]], %{{.*}}, %[[NONE]]
// CHECK: tile.reduce max %[[MASKED]]
func.func @sums_see_their_identity(%t: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    %x = tile.load %t[%j] : !vector[!j] -> !x
    %top = tile.reduce max %x over j : !x -> f32
    tile.store %top, %t[%j0] : f32, !vector[i64]
  }
  return
}

// CHECK-LABEL: func @stores_miss_the_tensor(
// CHECK: %[[NOWHERE:.*]] = arith.constant -1
// CHECK: %[[J:.*]] = tile.map select %{{.*}}, %{{.*}}, %[[NOWHERE]]
// CHECK: tile.store %arg2, %arg0[%[[J]]]
func.func @stores_miss_the_tensor(%t: !vector, %n: i64, %a: f32) {
  %c0 = arith.constant 0 : i64
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    tile.store %a, %t[%j] : f32, !vector[!j]
  }
  return
}

// 0 times NaN is NaN.
// CHECK-LABEL: func @products_mask_both_sides(
// CHECK: %[[LHS:.*]] = tile.map select
// CHECK: %[[RHS:.*]] = tile.map select
// CHECK: tile.mma %[[LHS]], %[[RHS]]
func.func @products_mask_both_sides(%t: !vector, %u: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    %x = tile.load %t[%j] : !vector[!j] -> !x
    %y = tile.load %u[%j] : !vector[!j] -> !x
    %dot = tile.mma %x, %y over j : (!x, !x) -> f32
    tile.store %dot, %t[%j0] : f32, !vector[i64]
  }
  return
}

// CHECK-LABEL: func @odd_axes_are_padded(
// CHECK: %[[SIZE:.*]] = arith.constant 13
// CHECK: tile.map lt %{{.*}}, %[[SIZE]]
// CHECK: tile.map select
// CHECK: tile.reduce add
func.func @odd_axes_are_padded(%t: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %b = %c0 to %n : i64 {
    %d = tile.positions %c0 : i64 -> !tile.of<[d:13], i64>
    %x = tile.load %t[%d] : !vector[!tile.of<[d:13], i64>] -> !tile.of<[d:13], f32>
    %sum = tile.reduce add %x over d : !tile.of<[d:13], f32> -> f32
    tile.store %sum, %t[%b] : f32, !vector[i64]
  }
  return
}

// CHECK-LABEL: func @not_whole_tiles(
// CHECK-NOT: select
// CHECK: return
func.func @not_whole_tiles(%t: !vector, %a: f32) {
  %c0 = arith.constant 0 : i64
  %c96 = arith.constant 96 : i64
  tile.grid %j0 = %c0 to %c96 tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    tile.store %a, %t[%j] : f32, !vector[!j]
  }
  return
}

// CHECK-LABEL: func @not_what_is_promised(
// CHECK-NOT: select
// CHECK: return
func.func @not_what_is_promised(%t: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    %x = tile.load %t[%j] : !vector[!j] -> !x
    %harmless = tile.padded %x along j : !x
    %sum = tile.reduce add %harmless over j : !x -> f32
    tile.store %sum, %t[%j0] : f32, !vector[i64]
  }
  return
}
