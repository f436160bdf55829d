// RUN: attile-opt %s --check-loops --separate-accumulators --simplify | FileCheck %s

!x = !tile.tensor<rank 1, f32>
!j = !tile.of<[j:?], i64>
!s = !tile.of<[j:?], f32>

// CHECK-LABEL: func @already_private
// CHECK: %[[SUM:.*]] = tile.for {{.*}} : i64 -> f32 {
// CHECK: return %[[SUM]]
func.func @already_private(%x: !x, %lo: i64, %hi: i64) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = tile.for %j0 = %lo to %hi tiles j:? carrying(%acc = %zero) : i64 -> f32 {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%j] : !x[!j] -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> f32
    %next = tile.mma %p, %s over j into %acc : (!s, !s, f32) -> f32
    tile.yield %next : f32
  }
  return %sum : f32
}

// CHECK-LABEL: func @starts_elsewhere
// CHECK-SAME: %[[START:[a-z0-9]*]]: f32
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[SUM:.*]] = tile.for {{.*}} carrying(%{{[a-z0-9]*}} = %[[ZERO]]) : i64 -> f32 {
// CHECK: %[[TOTAL:.*]] = tile.map add %[[START]], %[[SUM]]
// CHECK: return %[[TOTAL]]
func.func @starts_elsewhere(%x: !x, %lo: i64, %hi: i64, %start: f32) -> f32 {
  %sum = tile.for %j0 = %lo to %hi tiles j:? carrying(%acc = %start) : i64 -> f32 {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%j] : !x[!j] -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> f32
    %next = tile.mma %p, %s over j into %acc : (!s, !s, f32) -> f32
    tile.yield %next : f32
  }
  return %sum : f32
}

// CHECK-LABEL: func @shared_with_a_plain_term
// CHECK: %[[SUMS:.*]]:2 = tile.for {{.*}} carrying(%[[PLAIN:.*]] = %{{.*}}, %[[OWN:.*]] = %{{.*}}) :
// CHECK-DAG: %[[P:.*]], %{{.*}} = tile.online_softmax
// CHECK-DAG: %[[WEIGHTED:.*]] = tile.mma %[[P]]
// CHECK-DAG: %[[REST:.*]] = tile.reduce add
// CHECK-DAG: %[[NEXT_OWN:.*]] = tile.map add %[[OWN]], %[[WEIGHTED]]
// CHECK-DAG: %[[NEXT_PLAIN:.*]] = tile.map add %[[PLAIN]], %[[REST]]
// CHECK: tile.yield %[[NEXT_PLAIN]], %[[NEXT_OWN]]
// CHECK: tile.map add %[[SUMS]]#0, %[[SUMS]]#1
func.func @shared_with_a_plain_term(%x: !x, %lo: i64, %hi: i64) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = tile.for %j0 = %lo to %hi tiles j:? carrying(%acc = %zero) : i64 -> f32 {
    %j = tile.positions %j0 : i64 -> !j
    %s = tile.load %x[%j] : !x[!j] -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> f32
    %weighted = tile.mma %p, %s over j : (!s, !s) -> f32
    %plain = tile.reduce add %s over j : !s -> f32
    %both = tile.map add %weighted, %plain : (f32, f32) -> f32
    %next = tile.map add %acc, %both : (f32, f32) -> f32
    tile.yield %next : f32
  }
  return %sum : f32
}
