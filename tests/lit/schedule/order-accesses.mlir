// RUN: attile-opt %s --order-accesses | FileCheck %s

!vector = !tile.tensor<rank 1, f32, unit 0, aligned>
!strided = !tile.tensor<rank 1, f32>
!j = !tile.of<[j:32], i64>
!x = !tile.of<[j:32], f32>

// CHECK-LABEL: func @marks(
// CHECK-NOT: warp.sync
// CHECK: tile.load {{.*}} {warp.aligned, warp.contiguous = "j", warp.read_only}
// CHECK: tile.load {{.*}} {warp.contiguous = "j", warp.read_only}
// CHECK: tile.load {{.*}} {warp.read_only}
// CHECK: tile.load {{.*}} {warp.read_only}
// CHECK-NEXT: tile.store {{.*}} {warp.aligned, warp.contiguous = "j"}
// CHECK-NOT: warp.sync
func.func @marks(%t: !vector, %u: !strided, %n: i64) {
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n] : !vector
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    %shifted = tile.map add %j, %n : (!j, i64) -> !j
    %squared = tile.map mul %j, %j : (!j, !j) -> !j
    %aligned = tile.load %t[%j] : !vector[!j] -> !x
    %contiguous = tile.load %t[%shifted] : !vector[!j] -> !x
    %gathered = tile.load %t[%squared] : !vector[!j] -> !x
    %strided = tile.load %u[%j] : !strided[!j] -> !x
    tile.store %aligned, %out[%j] : !x, !vector[!j]
  }
  return
}

// The thread that loads an element need not be the one that stores it.
// CHECK-LABEL: func @a_store_that_a_load_may_see(
// CHECK-NOT: warp.read_only
// CHECK: warp.sync
// CHECK-NEXT: tile.store
// CHECK-NEXT: warp.sync
func.func @a_store_that_a_load_may_see(%t: !vector, %u: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %j0 = %c0 to %n tiles j:32 : i64 {
    %j = tile.positions %j0 : i64 -> !j
    %x = tile.load %t[%j] : !vector[!j] -> !x
    tile.store %x, %u[%j] : !x, !vector[!j]
  }
  return
}

// CHECK-LABEL: func @not_atomic_sums(
// CHECK-NOT: warp.sync
func.func @not_atomic_sums(%t: !vector, %n: i64, %a: f32) {
  %c0 = arith.constant 0 : i64
  tile.grid %b = %c0 to %n : i64 {
    tile.store add %a, %t[%b] : f32, !vector[i64]
    tile.store add %a, %t[%c0] : f32, !vector[i64]
  }
  return
}
