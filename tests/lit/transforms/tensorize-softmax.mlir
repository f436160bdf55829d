// RUN: attile-opt %s --tensorize-softmax --simplify --verify-diagnostics | FileCheck %s

!matrix = !tile.tensor<rank 2, f32>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:32], i64>
!row = !tile.of<[i:64], f32>
!s = !tile.of<[i:64, j:32], f32>
!p_bf16 = !tile.of<[i:64, j:32], bf16>
!p_f16 = !tile.of<[i:64, j:32], f16>
!v_bf16 = !tile.of<[e:16, j:32], bf16>
!v_f16 = !tile.of<[e:16, j:32], f16>
!acc = !tile.of<[e:16, i:64], f32>
!v_cube = !tile.of<[e:16, f:4, j:32], bf16>
!acc_cube = !tile.of<[e:16, f:4, i:64], f32>

// The fast step takes no maximum of the scores and rescales nothing; the careful step does both.
// With no `lse` to give, the guard looks at the rounded weights, and nothing adds weights up but a
// product by ones.
// CHECK-LABEL: func @bf16(
// CHECK-DAG: arith.constant 3.200000e+01 : f32
// CHECK-DAG: arith.constant 1.98{{.*}} : f32
// CHECK: tile.for
// CHECK-NOT: {{max_number|rescale|reduce add}}
// CHECK: tile.map exp2_flush
// CHECK-NOT: {{max_number|rescale|reduce add}}
// CHECK: tile.reduce max {{.*}} : !bf16_i_j
// CHECK-NOT: {{max_number|rescale|reduce add}}
// CHECK: tile.speculate
// CHECK: tile.reduce max_number
// CHECK-COUNT-2: tile.map rescale
// CHECK-NOT: reduce add
// CHECK: tile.mma %[[P:[0-9]+]], %arg2 over j
// CHECK: tile.mma %[[P]], {{.*}} -> {{.*}}ones
// CHECK: tile.reduce max {{.*}} over j.ones
// CHECK: tile.map div
func.func @bf16(%x: !matrix, %i: !i, %v: !v_bf16, %n: i64,
    %zeros: !acc, %none: !row) -> !acc {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4, tile.tensorize} : !s -> !row
    %rounded = tile.cast %p : !s -> !p_bf16
    %term = tile.mma %rounded, %v over j : (!p_bf16, !v_bf16) -> !acc
    %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
    tile.yield %next, %lse : !acc, !row
  }
  return %r#0 : !acc
}

// f16 has no headroom below 1, so its weights may grow to 0.99 * 2^15.
// CHECK-LABEL: func @f16(
// CHECK-NOT: arith.constant 3.200000e+01
// CHECK: arith.constant {{32440\.3|3\.24403}}
// CHECK-NOT: arith.constant 3.200000e+01
// CHECK: tile.speculate
func.func @f16(%x: !matrix, %i: !i, %v: !v_f16, %n: i64,
    %zeros: !acc, %none: !row) -> !acc {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4, tile.tensorize} : !s -> !row
    %rounded = tile.cast %p : !s -> !p_f16
    %term = tile.mma %rounded, %v over j : (!p_f16, !v_f16) -> !acc
    %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
    tile.yield %next, %lse : !acc, !row
  }
  return %r#0 : !acc
}

// `lse` needs the sum of the unrounded weights, which then serves as the guard too.
// CHECK-LABEL: func @lse(
// CHECK: %[[SUM:.*]] = tile.reduce add {{.*}} over j : !f32_i_j
// CHECK: tile.map lt %[[SUM]],
// CHECK: tile.speculate
// CHECK: tile.reduce add {{.*}} over j.part
// CHECK: tile.map log2
func.func @lse(%x: !matrix, %i: !i, %v: !v_bf16, %n: i64,
    %zeros: !acc, %none: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4, tile.tensorize} : !s -> !row
    %rounded = tile.cast %p : !s -> !p_bf16
    %term = tile.mma %rounded, %v over j : (!p_bf16, !v_bf16) -> !acc
    %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
    tile.yield %next, %lse : !acc, !row
  }
  return %r#1 : !row
}

// CHECK-LABEL: func @not_unless_asked(
// CHECK: tile.online_softmax
func.func @not_unless_asked(%x: !matrix, %i: !i, %v: !v_bf16, %n: i64,
    %zeros: !acc, %none: !row) -> !acc {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4} : !s -> !row
    %rounded = tile.cast %p : !s -> !p_bf16
    %term = tile.mma %rounded, %v over j : (!p_bf16, !v_bf16) -> !acc
    %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
    tile.yield %next, %lse : !acc, !row
  }
  return %r#0 : !acc
}

// As in dropout or gating.
// CHECK-LABEL: func @not_with_a_factor(
// CHECK: tile.online_softmax
func.func @not_with_a_factor(%x: !matrix, %i: !i, %v: !v_bf16, %n: i64,
    %zeros: !acc, %none: !row) -> !acc {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    // expected-remark @below {{the softmax is not tensorized}}
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4, tile.tensorize} : !s -> !row
    %gated = tile.map mul %p, %s : (!s, !s) -> !s
    %rounded = tile.cast %gated : !s -> !p_bf16
    %term = tile.mma %rounded, %v over j : (!p_bf16, !v_bf16) -> !acc
    %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
    tile.yield %next, %lse : !acc, !row
  }
  return %r#0 : !acc
}

// The tensor cores do not take this product, so a row of its sum may lie in other warps than the
// row's scores. Rescaling it would need a barrier in a branch that each warp takes by itself.
// CHECK-LABEL: func @not_with_a_third_axis(
// CHECK: tile.online_softmax
func.func @not_with_a_third_axis(%x: !matrix, %i: !i, %v: !v_cube, %n: i64,
    %zeros: !acc_cube, %none: !row) -> !acc_cube {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j0 = %c0 to %n tiles j:32 carrying(%acc = %zeros, %unread = %none)
      : i64 -> (!acc_cube, !row) {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%i, %j] : !matrix[!i, !j] -> !s
    // expected-remark @below {{the softmax is not tensorized}}
    %p, %lse = tile.online_softmax %s over j {tile.sharers = 4, tile.tensorize} : !s -> !row
    %rounded = tile.cast %p : !s -> !p_bf16
    %term = tile.mma %rounded, %v over j : (!p_bf16, !v_cube) -> !acc_cube
    %next = tile.map add %acc, %term : (!acc_cube, !acc_cube) -> !acc_cube
    tile.yield %next, %lse : !acc_cube, !row
  }
  return %r#0 : !acc_cube
}
