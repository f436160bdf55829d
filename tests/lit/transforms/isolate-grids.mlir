// RUN: attile-opt %s --isolate-grids | FileCheck %s

!vector = !tile.tensor<rank 1, i64>
!d = !tile.of<[d:8], i64>

// CHECK-LABEL: func @each_grid_makes_its_own_tiles(
// CHECK-NOT: tile.positions
// CHECK: tile.grid
// CHECK: tile.positions
// CHECK: tile.map mul
// CHECK: tile.grid
// CHECK: tile.positions
// CHECK-NOT: tile.map mul
// CHECK: return
func.func @each_grid_makes_its_own_tiles(%x: !vector, %y: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  %d = tile.positions %c0 : i64 -> !d
  %squares = tile.map mul %d, %d : (!d, !d) -> !d
  tile.grid %b = %c0 to %n : i64 {
    tile.store %squares, %x[%d] : !d, !vector[!d]
  }
  tile.grid %b = %c0 to %n : i64 {
    tile.store %d, %y[%d] : !d, !vector[!d]
  }
  return
}

// CHECK-LABEL: func @scalars_stay_on_the_host(
// CHECK: tile.map mul
// CHECK-NEXT: tile.grid
// CHECK-NEXT: tile.store
func.func @scalars_stay_on_the_host(%x: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  %square = tile.map mul %n, %n : (i64, i64) -> i64
  tile.grid %b = %c0 to %n : i64 {
    tile.store %square, %x[%b] : i64, !vector[i64]
  }
  return
}
