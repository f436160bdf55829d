// RUN: attile-opt %s --fold-accumulators | FileCheck %s

!a = !tile.of<[d:16, i:64], bf16>
!b = !tile.of<[d:16, e:32], bf16>
!sum = !tile.of<[e:32, i:64], f32>

// CHECK-LABEL: func @running_sum(
// CHECK: carrying(%[[ACC:.*]] = %
// CHECK-NEXT: %[[NEXT:.*]] = tile.mma {{.*}} into %[[ACC]]
// CHECK-NEXT: tile.yield %[[NEXT]]
func.func @running_sum(%a: !a, %b: !b, %init: !sum, %n: i64) -> !sum {
  %c0 = arith.constant 0 : i64
  %total = tile.for %j = %c0 to %n tiles j:16 carrying(%acc = %init) : i64 -> !sum {
    %term = tile.mma %a, %b over d : (!a, !b) -> !sum
    %next = tile.map add %acc, %term : (!sum, !sum) -> !sum
    tile.yield %next : !sum
  }
  return %total : !sum
}

// CHECK-LABEL: func @two_products(
// CHECK-NEXT: %[[FIRST:.*]] = tile.mma
// CHECK-NEXT: %[[BOTH:.*]] = tile.mma {{.*}} into %[[FIRST]]
// CHECK-NEXT: return %[[BOTH]]
func.func @two_products(%a: !a, %b: !b, %c: !b) -> !sum {
  %first = tile.mma %a, %b over d : (!a, !b) -> !sum
  %second = tile.mma %a, %c over d : (!a, !b) -> !sum
  %both = tile.map add %first, %second : (!sum, !sum) -> !sum
  return %both : !sum
}

// CHECK-LABEL: func @running_sum_of_two(
// CHECK: carrying(%[[ACC:.*]] = %
// CHECK-NEXT: %[[FIRST:.*]] = tile.mma {{.*}} into %[[ACC]]
// CHECK-NEXT: %[[NEXT:.*]] = tile.mma {{.*}} into %[[FIRST]]
// CHECK-NEXT: tile.yield %[[NEXT]]
func.func @running_sum_of_two(%a: !a, %b: !b, %c: !b, %init: !sum, %n: i64) -> !sum {
  %c0 = arith.constant 0 : i64
  %total = tile.for %j = %c0 to %n tiles j:16 carrying(%acc = %init) : i64 -> !sum {
    %first = tile.mma %a, %b over d : (!a, !b) -> !sum
    %second = tile.mma %a, %c over d : (!a, !b) -> !sum
    %both = tile.map add %first, %second : (!sum, !sum) -> !sum
    %next = tile.map add %acc, %both : (!sum, !sum) -> !sum
    tile.yield %next : !sum
  }
  return %total : !sum
}

// The product would have to wait for the bias.
// CHECK-LABEL: func @not_a_bias(
// CHECK-NOT: into
// CHECK: tile.map add
func.func @not_a_bias(%a: !a, %b: !b, %bias: !sum) -> !sum {
  %product = tile.mma %a, %b over d : (!a, !b) -> !sum
  %biased = tile.map add %product, %bias : (!sum, !sum) -> !sum
  return %biased : !sum
}

// CHECK-LABEL: func @not_a_product_with_another_use(
// CHECK-NOT: into
// CHECK: tile.map add
func.func @not_a_product_with_another_use(%a: !a, %b: !b, %init: !sum, %n: i64) -> (!sum, !sum) {
  %c0 = arith.constant 0 : i64
  %r:2 = tile.for %j = %c0 to %n tiles j:16 carrying(%acc = %init, %last = %init)
      : i64 -> (!sum, !sum) {
    %term = tile.mma %a, %b over d : (!a, !b) -> !sum
    %next = tile.map add %acc, %term : (!sum, !sum) -> !sum
    tile.yield %next, %term : !sum, !sum
  }
  return %r#0, %r#1 : !sum, !sum
}

// CHECK-LABEL: func @not_a_product_from_outside_the_loop(
// CHECK-NOT: into
// CHECK: tile.map add
func.func @not_a_product_from_outside_the_loop(%a: !a, %b: !b, %init: !sum, %n: i64) -> !sum {
  %c0 = arith.constant 0 : i64
  %term = tile.mma %a, %b over d : (!a, !b) -> !sum
  %total = tile.for %j = %c0 to %n tiles j:16 carrying(%acc = %init) : i64 -> !sum {
    %next = tile.map add %acc, %term : (!sum, !sum) -> !sum
    tile.yield %next : !sum
  }
  return %total : !sum
}
