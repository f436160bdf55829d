// RUN: attile-opt %s --cheapen-scores --cse | FileCheck %s

!q = !tile.of<[d:16, i:64], bf16>
!k = !tile.of<[d:16, j:32], bf16>
!s = !tile.of<[i:64, j:32], f32>
!row = !tile.of<[i:64], f32>

// CHECK-LABEL: func @bias(
// CHECK-SAME: %[[SCALE:[^:]*]]: f32, %[[BIAS:[^:]*]]: !
// CHECK: %[[S:.*]] = tile.mma
// CHECK-NEXT: %[[FUSED:.*]] = tile.map fma %[[S]], %[[SCALE]], %[[BIAS]]
// CHECK-NEXT: tile.online_softmax %[[FUSED]]
func.func @bias(%scale: f32, %bias: !s,
    %q: !q, %k: !k, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %s = tile.mma %q, %k over d : (!q, !k) -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %biased = tile.map add %bias, %scaled : (!s, !s) -> !s
    %p, %lse = tile.online_softmax %biased over j : !s -> !row
    %term = tile.reduce add %p over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}

// CHECK-LABEL: func @penalty(
// CHECK: %[[MINUS:.*]] = tile.map neg %arg2
// CHECK-NEXT: tile.map fma %arg0, %arg1, %[[MINUS]]
func.func @penalty(%s: !s, %scale: f32, %penalty: !row, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %less = tile.map sub %scaled, %penalty : (!s, !row) -> !s
    %p, %lse = tile.online_softmax %less over j : !s -> !row
    %term = tile.reduce add %p over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}

// Of two products, the one of the scores is fused.
// CHECK-LABEL: func @two_products(
// CHECK-DAG: %[[S:.*]] = tile.mma
// CHECK-DAG: %[[TILT:.*]] = tile.map mul %arg1, %arg2
// CHECK: tile.map fma %[[S]], %arg0, %[[TILT]]
func.func @two_products(%scale: f32, %distance: !s, %slope: f32,
    %q: !q, %k: !k, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %s = tile.mma %q, %k over d : (!q, !k) -> !s
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %tilt = tile.map mul %distance, %slope : (!s, f32) -> !s
    %tilted = tile.map add %tilt, %scaled : (!s, !s) -> !s
    %p, %lse = tile.online_softmax %tilted over j : !s -> !row
    %term = tile.reduce add %p over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}

// CHECK-LABEL: func @soft_cap(
// CHECK: %[[FACTOR:.*]] = tile.map div %{{.*}}, %arg1 : (f32, f32)
// CHECK-NEXT: %[[X:.*]] = tile.map mul %arg0, %[[FACTOR]]
// CHECK-NEXT: tile.map tanh_rough %[[X]]
func.func @soft_cap(%s: !s, %cap: f32, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %scale = arith.constant 0.125 : f32
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %x = tile.map div %scaled, %cap : (!s, f32) -> !s
    %capped = tile.map tanh %x : (!s) -> !s
    %p, %lse = tile.online_softmax %capped over j {tile.sharers = 4} : !s -> !row
    %term = tile.reduce add %p over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}

// Off the tensor cores `tanh` stays exact, and a tiny scale could underflow in the next factor.
// CHECK-LABEL: func @exact(
// CHECK: tile.map mul %arg0
// CHECK-NEXT: tile.map div
// CHECK-NEXT: tile.map tanh %
func.func @exact(%s: !s, %cap: f32, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %scale = arith.constant 1.0e-30 : f32
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %x = tile.map div %scaled, %cap : (!s, f32) -> !s
    %capped = tile.map tanh %x : (!s) -> !s
    %p, %lse = tile.online_softmax %capped over j : !s -> !row
    %term = tile.reduce add %p over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}

// A product with another user is computed anyway, and only scores may be rounded differently.
// CHECK-LABEL: func @left_alone(
// CHECK-NOT: fma
func.func @left_alone(%s: !s, %scale: f32, %bias: !s, %n: i64, %zeros: !row) -> !row {
  %c0 = arith.constant 0 : i64
  %sum = tile.for %j = %c0 to %n tiles j:32 carrying(%acc = %zeros) : i64 -> !row {
    %scaled = tile.map mul %s, %scale : (!s, f32) -> !s
    %biased = tile.map add %scaled, %bias : (!s, !s) -> !s
    %p, %lse = tile.online_softmax %biased over j : !s -> !row
    %weighted = tile.map mul %p, %scale : (!s, f32) -> !s
    %other = tile.map add %weighted, %bias : (!s, !s) -> !s
    %both = tile.map mul %scaled, %other : (!s, !s) -> !s
    %term = tile.reduce add %both over j : !s -> !row
    tile.yield %term : !row
  }
  return %sum : !row
}
