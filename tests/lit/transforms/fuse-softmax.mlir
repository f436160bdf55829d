// RUN: attile-opt %s --fuse-softmax --simplify \
// RUN:   | FileCheck %s --implicit-check-not=online_softmax

!matrix = !tile.tensor<rank 2, f32>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:32], i64>
!row = !tile.of<[i:64], f32>
!s = !tile.of<[i:64, j:32], f32>
!mask = !tile.of<[i:64, j:32], i1>

// The accumulator is rescaled in the loop and divided after it. Nothing computes the unused `lse`.
// CHECK-LABEL: func @weighted_mean(
// CHECK: tile.for {{.*}} carrying(%[[ACC:[a-z0-9]+]] =
// CHECK-NOT: tile.speculate
// CHECK: tile.reduce max_number
// CHECK: %[[SCALED:.*]] = tile.map rescale %[[ACC]],
// CHECK: tile.map exp2_flush
// CHECK: tile.map add %[[SCALED]],
// CHECK: tile.yield
// CHECK: tile.map div
// CHECK-NOT: log2
// CHECK: %[[MEAN:.*]] = tile.map mul
// CHECK-NEXT: return %[[MEAN]]
func.func @weighted_mean(%x: !matrix, %i: !i, %n: i64, %none: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %zero = arith.constant 0.0 : f32
  %init = tile.broadcast %zero : f32 -> !row
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %init, %unread = %none)
      : i64 -> (!row, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> !row
    %terms = tile.map mul %p, %s : (!s, !s) -> !s
    %term = tile.reduce add %terms over j : !s -> !row
    %next = tile.map add %acc, %term : (!row, !row) -> !row
    tile.yield %next, %lse : !row, !row
  }
  return %r#0 : !row
}

// CHECK-LABEL: func @lse_is_taken_after_the_loop(
// CHECK-NOT: log2
// CHECK: tile.yield
// CHECK-NOT: tile.map div
// CHECK: tile.map log2
func.func @lse_is_taken_after_the_loop(%x: !matrix, %i: !i, %n: i64, %none: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}

// The scale joins log2(e) before the loop, and the maximum is taken of unscaled scores.
// CHECK-LABEL: func @fraction_joins_the_exponent(
// CHECK: %[[FACTOR:.*]] = tile.map mul %arg4,
// CHECK: %[[S:.*]] = tile.load
// CHECK-NEXT: tile.map select %arg5, %[[S]],
// CHECK: tile.map fma %{{.*}}, %[[FACTOR]],
func.func @fraction_joins_the_exponent(%x: !matrix, %i: !i, %n: i64, %none: !row,
    %scale: f32 {tile.fraction}, %kept: !mask) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %fill = arith.constant 0xFF800000 : f32
    %masked = tile.map select %kept, %scaled, %fill : (!mask, !s, f32) -> !s
    %p, %lse = tile.online_softmax %masked over j : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}

// It may be 0 or negative, and the maximum would then be the wrong one.
// CHECK-LABEL: func @not_any_scale(
// CHECK: %[[S:.*]] = tile.load
// CHECK-NEXT: tile.map mul %[[S]], %arg4
func.func @not_any_scale(%x: !matrix, %i: !i, %n: i64, %none: !row, %scale: f32) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %p, %lse = tile.online_softmax %scaled over j : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}

// The fill would be scaled too.
// CHECK-LABEL: func @not_a_scale_before_a_finite_fill(
// CHECK: %[[S:.*]] = tile.load
// CHECK-NEXT: tile.map mul %[[S]], %arg4
func.func @not_a_scale_before_a_finite_fill(%x: !matrix, %i: !i, %n: i64, %none: !row,
    %scale: f32 {tile.fraction}, %kept: !mask) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %fill = arith.constant -10.0 : f32
    %masked = tile.map select %kept, %scaled, %fill : (!mask, !s, f32) -> !s
    %p, %lse = tile.online_softmax %masked over j : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}

// CHECK-LABEL: func @not_a_scale_that_the_mask_reads(
// CHECK: %[[S:.*]] = tile.load
// CHECK-NEXT: tile.map mul %[[S]], %arg4
func.func @not_a_scale_that_the_mask_reads(%x: !matrix, %i: !i, %n: i64, %none: !row,
    %scale: f32 {tile.fraction}, %least: f32) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %fill = arith.constant 0xFF800000 : f32
    %kept = tile.map gt %scaled, %least : (!s, f32) -> !mask
    %masked = tile.map select %kept, %scaled, %fill : (!mask, !s, f32) -> !s
    %p, %lse = tile.online_softmax %masked over j : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}

// Threads that share a row each keep a part of its sum, and subtract a base only if there is one.
// CHECK-LABEL: func @sharers(
// CHECK: tile.speculate
// CHECK-NEXT: tile.map sub
// CHECK: tile.reduce add {{.*}} over j : {{.*}} -> {{.*}}part
// CHECK: tile.yield
// CHECK: tile.reduce add {{.*}} over j.part
func.func @sharers(%x: !matrix, %i: !i, %n: i64, %none: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %result = tile.for %j0 = %c0 to %n tiles j:32 carrying(%unread = %none) : i64 -> !row {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4} : !s -> !row
    tile.yield %lse : !row
  }
  return %result : !row
}
