// RUN: attile-opt %s --read-blocks-once --simplify | FileCheck %s

!t = !tile.tensor<rank 2, i32, narrow>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:48], i64>
!both = !tile.of<[i:64, j:48], i32>

// Tiles of 64 rows lie within blocks of 128, and tiles of 48 columns within blocks of 96.
// CHECK-LABEL: func @within(
// CHECK: %[[ENTRY:.*]] = tile.load %{{.*}}[i64, i64] -> i32
// CHECK: tile.broadcast %[[ENTRY]]
func.func @within(%table: !t, %out: !t, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c96 = arith.constant 96 : i64
  %c128 = arith.constant 128 : i64
  tile.grid %i0 = %c0 to %n tiles i:64 : i64 {
    tile.grid %j0 = %c0 to %n tiles j:48 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %j = tile.positions %j0 : i64 -> !j
      %row = tile.map floordiv %i, %c128 : (!i, i64) -> !i
      %block = tile.map floordiv %j, %c96 : (!j, i64) -> !j
      %column = tile.map add %block, %n : (!j, i64) -> !j
      %entry = tile.load %table[%row, %column] : !t[!i, !j] -> !both
      tile.store %entry, %out[%i, %j] : !both, !t[!i, !j]
    }
  }
  return
}

// The rows start anywhere, and tiles of 48 straddle blocks of 128.
// CHECK-LABEL: func @straddling(
// CHECK-NOT: tile.broadcast
// CHECK: return
func.func @straddling(%table: !t, %out: !t, %start: i64, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  tile.grid %i0 = %start to %n tiles i:64 : i64 {
    tile.grid %j0 = %c0 to %n tiles j:48 : i64 {
      %i = tile.positions %i0 : i64 -> !i
      %j = tile.positions %j0 : i64 -> !j
      %row = tile.map floordiv %i, %c128 : (!i, i64) -> !i
      %column = tile.map floordiv %j, %c128 : (!j, i64) -> !j
      %entry = tile.load %table[%row, %column] : !t[!i, !j] -> !both
      tile.store %entry, %out[%i, %j] : !both, !t[!i, !j]
    }
  }
  return
}
