// RUN: attile-opt %s --lower-loops --simplify | FileCheck %s --implicit-check-not=tile.for

!ints = !tile.tensor<rank 1, i64>

// CHECK-LABEL: func @counts_tiles(
// CHECK: scf.for %[[TURN:.*]] = %c0_i64 to %c4_i64 step %c1_i64
// CHECK: %[[STEPS:.*]] = tile.map mul %[[TURN]], %c32_i64
// CHECK: tile.map add {{%c5_i64, .*|.*, %c5_i64}}
func.func @counts_tiles(%t: !ints) {
  %c5 = arith.constant 5 : i64
  %c102 = arith.constant 102 : i64
  tile.for %j = %c5 to %c102 tiles j:32 : i64 {
    tile.store %j, %t[%j] : i64, !ints[i64]
    tile.yield
  }
  return
}

// Tiles 4, 3 and 2.
// CHECK-LABEL: func @backward(
// CHECK: scf.for %[[TURN:.*]] = %c0_i64 to %c3_i64
// CHECK: tile.map mul %[[TURN]], %c-32_i64
// CHECK: tile.map add {{%c128_i64, .*|.*, %c128_i64}}
func.func @backward(%t: !ints, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %c5 = arith.constant 5 : i64
  tile.for %j = %c0 to %n tiles j:32 visiting %c2 to %c5 backward : i64 {
    tile.store %j, %t[%j] : i64, !ints[i64]
    tile.yield
  }
  return
}

// CHECK-LABEL: func @an_empty_loop_does_not_run(
// CHECK-NEXT: return
func.func @an_empty_loop_does_not_run(%t: !ints) {
  %c7 = arith.constant 7 : i64
  tile.for %j = %c7 to %c7 tiles j:32 : i64 {
    tile.store %j, %t[%j] : i64, !ints[i64]
    tile.yield
  }
  return
}

// It visits one tile, none of whose positions exist, so that its first turn can be peeled.
// CHECK-LABEL: func @unless_its_products_overlap(
// CHECK: tile.store %c16_i64
func.func @unless_its_products_overlap(%t: !ints) {
  %c7 = arith.constant 7 : i64
  tile.for %j = %c7 to %c7 tiles j:32 : i64 attributes {warp.overlap} {
    tile.store %j, %t[%j] : i64, !ints[i64]
    tile.yield
  }
  return
}

// CHECK-LABEL: func @grid(
// CHECK-NOT: tile.grid
// CHECK: scf.for {{.*}} to %c9_i64
func.func @grid(%t: !ints) {
  %c0 = arith.constant 0 : i64
  %c9 = arith.constant 9 : i64
  tile.grid %b = %c0 to %c9 : i64 {
    tile.store %b, %t[%b] : i64, !ints[i64]
  }
  return
}
