// RUN: attile-opt %s --lift-grids | FileCheck %s

!t = !tile.tensor<rank 1, i64>

// CHECK-LABEL: func @sole_grid(
// CHECK-NOT: scf.if
// CHECK: %[[N:.*]] = tile.load
// CHECK-NEXT: %[[UPPER:.*]] = tile.map select %arg1, %[[N]], %arg2
// CHECK-NEXT: tile.grid %{{.*}} = %arg2 to %[[UPPER]]
func.func @sole_grid(%t: !t, %test: i1, %from: i64) {
  tile.grid %b = %from to %from : i64 {
    scf.if %test {
      %n = tile.load %t[%b] : !t[i64] -> i64
      tile.grid %i = %from to %n : i64 {
        tile.store %b, %t[%i] : i64, !t[i64]
      }
    }
  }
  return
}

// CHECK-LABEL: func @other_work(
// CHECK: scf.if
func.func @other_work(%t: !t, %test: i1, %from: i64) {
  tile.grid %b = %from to %from : i64 {
    scf.if %test {
      tile.store %b, %t[%b] : i64, !t[i64]
      tile.grid %i = %from to %b : i64 {
        tile.store %b, %t[%i] : i64, !t[i64]
      }
    }
  }
  return
}
