// RUN: attile-opt %s --drop-scratch --simplify | FileCheck %s

!t = !tile.tensor<rank 1, f32>

// CHECK-LABEL: func @only_written(
// CHECK-NEXT: return
func.func @only_written(%x: f32, %n: i64) {
  %t = tile.alloc [%n] : !t
  tile.store %x, %t[%n] : f32, !t[i64]
  return
}

// CHECK-LABEL: func @read_or_returned(
// CHECK-COUNT-3: tile.store
func.func @read_or_returned(%x: f32, %n: i64, %argument: !t) -> !t {
  %read = tile.alloc [%n] : !t
  %returned = tile.alloc [%n] : !t
  tile.store %x, %read[%n] : f32, !t[i64]
  %y = tile.load %read[%n] : !t[i64] -> f32
  tile.store %y, %returned[%n] : f32, !t[i64]
  tile.store %y, %argument[%n] : f32, !t[i64]
  return %returned : !t
}
