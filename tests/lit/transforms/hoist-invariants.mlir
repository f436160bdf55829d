// RUN: attile-opt %s --hoist-invariants | FileCheck %s

!vector = !tile.tensor<rank 1, f32>
!d = !tile.of<[d:8], i64>
!j = !tile.of<[j:16], i64>
!along_j = !tile.of<[j:16], f32>
!along_d = !tile.of<[d:8], f32>

// A scalar goes all the way to the host. A load stops at the grid, where device code starts.
// CHECK-LABEL: func @out_of_a_loop(
// CHECK: tile.map exp
// CHECK-NEXT: tile.grid
// CHECK-NEXT: tile.positions
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.map mul
// CHECK-NEXT: tile.for
// CHECK-NEXT: tile.store
func.func @out_of_a_loop(%x: !vector, %n: i64, %a: f32) {
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n] : !vector
  tile.grid %b = %c0 to %n : i64 {
    tile.for %j0 = %c0 to %n tiles j:16 : i64 {
      %factor = tile.map exp %a : (f32) -> f32
      %d = tile.positions %c0 : i64 -> !d
      %values = tile.load %x[%d] : !vector[!d] -> !along_d
      %terms = tile.map mul %values, %factor : (!along_d, f32) -> !along_d
      tile.store add %terms, %out[%d] : !along_d, !vector[!d]
      tile.yield
    }
  }
  return
}

// Two arguments may be the same memory.
// CHECK-LABEL: func @not_a_load_of_what_may_be_written(
// CHECK: tile.for
// CHECK-NEXT: tile.load
func.func @not_a_load_of_what_may_be_written(%x: !vector, %y: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %b = %c0 to %n : i64 {
    tile.for %j0 = %c0 to %n tiles j:16 : i64 {
      %value = tile.load %x[%b] : !vector[i64] -> f32
      tile.store add %value, %y[%b] : f32, !vector[i64]
      tile.yield
    }
  }
  return
}

// CHECK-LABEL: func @not_a_tile_over_the_loops_axis(
// CHECK: tile.for
// CHECK-NEXT: tile.broadcast
func.func @not_a_tile_over_the_loops_axis(%x: !vector, %n: i64, %a: f32) {
  %c0 = arith.constant 0 : i64
  tile.grid %b = %c0 to %n : i64 {
    tile.for %j0 = %c0 to %n tiles j:16 : i64 {
      %values = tile.broadcast %a : f32 -> !along_j
      %j = tile.positions %j0 : i64 -> !j
      tile.store %values, %x[%j] : !along_j, !vector[!j]
      tile.yield
    }
  }
  return
}

// The host cannot load, and tiles exist only in the innermost grid.
// CHECK-LABEL: func @only_scalars_leave_a_grid(
// CHECK: tile.grid
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.grid
// CHECK-NEXT: tile.positions
func.func @only_scalars_leave_a_grid(%x: !vector, %n: i64) {
  %c0 = arith.constant 0 : i64
  %out = tile.alloc[%n] : !vector
  tile.grid %b = %c0 to %n : i64 {
    tile.grid %h = %c0 to %n : i64 {
      %value = tile.load %x[%c0] : !vector[i64] -> f32
      %d = tile.positions %c0 : i64 -> !d
      tile.store add %value, %out[%d] : f32, !vector[!d]
    }
  }
  return
}
