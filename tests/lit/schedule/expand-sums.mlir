// RUN: attile-opt %s --expand-sums --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=tile.mma --implicit-check-not=tile.cumsum

!a = !tile.of<[d:8, i:16], f32>
!b = !tile.of<[d:8, j:16], f32>
!c = !tile.of<[i:16, j:16], f32>

// CHECK-LABEL: func @product(
// CHECK: %[[A:.*]] = warp.stage %arg0 {{.*}} -> !buffer_d_i
// CHECK: %[[B:.*]] = warp.stage %arg1 {{.*}} -> !buffer_d_j
// CHECK: scf.for %[[D:.*]] = {{.*}} to %c8_i32 {{.*}} iter_args(%[[SUM:.*]] = %arg2)
// CHECK-NEXT: %[[X:.*]] = warp.read %[[A]][%[[D]]]
// CHECK-NEXT: %[[Y:.*]] = warp.read %[[B]][%[[D]]]
// CHECK-NEXT: tile.map fma %[[X]], %[[Y]], %[[SUM]]
func.func @product(%a: !a, %b: !b, %c: !c) -> !c {
  // expected-remark @below {{does not run on the tensor cores: its operands are f32}}
  %sum = tile.mma %a, %b over d into %c : (!a, !b, !c) -> !c
  return %sum : !c
}

// No element of the matrix is used twice.
// CHECK-LABEL: func @matrix_by_vector_is_not_staged(
// CHECK-NOT: warp.stage
// CHECK: tile.reduce add {{.*}} over d
func.func @matrix_by_vector_is_not_staged(%a: !a, %x: !tile.of<[d:8], f32>)
    -> !tile.of<[i:16], f32> {
  // expected-remark @below {{does not run on the tensor cores: its operands are f32}}
  %sum = tile.mma %a, %x over d : (!a, !tile.of<[d:8], f32>) -> !tile.of<[i:16], f32>
  return %sum : !tile.of<[i:16], f32>
}

// CHECK-LABEL: func @running_sum(
// CHECK: warp.stage %arg0 {{.*}} -> !buffer_i_d
// CHECK: %[[OWN:.*]] = tile.positions
// CHECK: scf.for %[[I:.*]] = {{.*}} to %c16_i32
// CHECK: tile.map le %[[I]], %[[OWN]]
// CHECK: tile.map select
func.func @running_sum(%a: !a) -> !a {
  %sums = tile.cumsum %a over i : !a
  return %sums : !a
}
