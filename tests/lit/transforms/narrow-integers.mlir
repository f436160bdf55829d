// RUN: attile-opt %s --narrow-integers | FileCheck %s

!t = !tile.tensor<rank 2, i1, narrow>
!lengths = !tile.tensor<rank 1, i64, narrow>
!huge = !tile.tensor<rank 1, i1>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:128], i64>
!bi = !tile.of<[i:64], i1>
!mask = !tile.of<[i:64, j:128], i1>

// The only casts are those of the two sizes, outside the loops.
// CHECK-LABEL: func @causal
// CHECK-COUNT-2: tile.cast %{{.*}} : i64 -> i32
// CHECK-NOT: {{tile.cast|i64}}
// CHECK: tile.grid {{.*}} : i32
// CHECK-NOT: {{tile.cast|i64}}
// CHECK: tile.for {{.*}} visiting {{.*}} : i32
// CHECK-NOT: {{tile.cast|i64}}
// CHECK: tile.map le {{.*}} (!i32_j, !i32_i)
// CHECK-NEXT: tile.store {{.*}}[!i32_i, !i32_j]
func.func @causal(%out: !t) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %m = tile.dim %out, 0 : !t
  %n = tile.dim %out, 1 : !t
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    tile.for %j0 = %c0 to %n tiles j:128 visiting %c0 to %c1 : i64 {
      %j = tile.positions %j0 : i64 -> !j
      %sum = tile.map add %i, %n : (!i, i64) -> !i
      %last = tile.map sub %sum, %m : (!i, i64) -> !i
      %kept = tile.map le %j, %last : (!j, !i) -> !mask
      tile.store %kept, %out[%i, %j] : !mask, !t[!i, !j]
      tile.yield
    }
  }
  return
}

// CHECK-LABEL: func @huge_tensor
// CHECK-NOT: i32
// CHECK: return
func.func @huge_tensor(%out: !huge, %value: i1) {
  %c0 = arith.constant 0 : i64
  %m = tile.dim %out, 0 : !huge
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    tile.store %value, %out[%i] : i1, !huge[!i]
  }
  return
}

// CHECK-LABEL: func @product_stays_wide
// CHECK: %[[SUM:.*]] = tile.map add {{.*}} -> i32
// CHECK: %[[WIDE:.*]] = tile.cast %[[SUM]] : i32 -> i64
// CHECK: tile.map mul %[[WIDE]], %arg0 : (i64, i64) -> i64
func.func @product_stays_wide(%a: i64 {tile.narrow}) -> i64 {
  %sum = tile.map add %a, %a : (i64, i64) -> i64
  %product = tile.map mul %sum, %a : (i64, i64) -> i64
  return %product : i64
}

// The step past the last index would wrap.
// CHECK-LABEL: func @loop_near_the_limit
// CHECK: tile.grid {{.*}} : i64
func.func @loop_near_the_limit(%out: !huge, %value: i1,
                               %m: i64 {tile.range = array<i64: 0, 2147483647>}) {
  %c0 = arith.constant 0 : i64
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    tile.store %value, %out[%i] : i1, !huge[!i]
  }
  return
}

// CHECK-LABEL: func @divisions
// CHECK: tile.map mod {{.*}} {tile.nonnegative} : (i32, i32)
// CHECK: tile.map floordiv %{{[^ ]*}}, %{{[^ ]*}} : (i32, i32)
func.func @divisions(%size: i64 {tile.range = array<i64: 0, 1000>}, %any: i64 {tile.narrow})
    -> (i64, i64) {
  %count = warp.multiprocessors
  %rest = tile.map mod %size, %count : (i64, i64) -> i64
  %signed = tile.map floordiv %any, %count : (i64, i64) -> i64
  return %rest, %signed : i64, i64
}

// CHECK-LABEL: func @divisor_may_be_zero
// CHECK: %[[SAFE:.*]] = tile.map max %[[N:[^ ]*]], %c1_i32
// CHECK: %[[QUOTIENT:.*]] = tile.map floordiv %{{.*}}, %[[SAFE]] {tile.nonnegative}
// CHECK: %[[ZERO:.*]] = tile.map eq %[[N]], %c0_i32
// CHECK: tile.map select %[[ZERO]], %c0_i32{{.*}}, %[[QUOTIENT]]
func.func @divisor_may_be_zero(%x: !t) -> i64 {
  %m = tile.dim %x, 0 : !t
  %n = tile.dim %x, 1 : !t
  %group = tile.map floordiv %m, %n : (i64, i64) -> i64
  return %group : i64
}

// CHECK-LABEL: func @decided
// CHECK-NEXT: %[[N:.*]] = tile.dim
// CHECK-NEXT: %[[FALSE:.*]] = arith.constant false
// CHECK-NEXT: return %[[N]], %[[FALSE]]
func.func @decided(%x: !t) -> (i64, i1) {
  %c0 = arith.constant 0 : i64
  %n = tile.dim %x, 0 : !t
  %most = tile.map max %n, %c0 : (i64, i64) -> i64
  %negative = tile.map lt %n, %c0 : (i64, i64) -> i1
  return %most, %negative : i64, i1
}

// CHECK-LABEL: func @branch
// CHECK: scf.if {{.*}} -> (i32, i64)
func.func @branch(%c: i1, %a: i64 {tile.narrow}, %any: i64) -> (i64, i64) {
  %r:2 = scf.if %c -> (i64, i64) {
    scf.yield %a, %a : i64, i64
  } else {
    %twice = tile.map add %a, %a : (i64, i64) -> i64
    scf.yield %twice, %any : i64, i64
  }
  return %r#0, %r#1 : i64, i64
}

// CHECK-LABEL: func @wide_length
// CHECK: tile.map max {{.*}} -> i64
// CHECK: tile.map min {{.*}} -> i64
// CHECK: tile.map lt {{.*}} (!i32_i, i32)
func.func @wide_length(%lengths: !lengths) -> !bi {
  %c0 = arith.constant 0 : i64
  %i = tile.positions %c0 : i64 -> !i
  %length = tile.load %lengths[%c0] : !lengths[i64] -> i64
  %kept = tile.map lt %i, %length : (!i, i64) -> !bi
  return %kept : !bi
}

// CHECK-LABEL: func @promised
// CHECK: scf.for {{.*}} : i32
// CHECK: tile.load {{.*}}[i32]
func.func @promised(%lengths: !lengths) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.load %lengths[%c0] {tile.range = array<i64: 0, 99>} : !lengths[i64] -> i64
  %last = scf.for %k = %c0 to %n step %c1 iter_args(%old = %c0) -> i64 : i64 {
    %new = tile.load %lengths[%k] : !lengths[i64] -> i64
    scf.yield %new : i64
  }
  return %last : i64
}

// CHECK-LABEL: func @exact_fractions_compare_as_integers(
// CHECK: tile.map ceil
// CHECK: tile.map lt {{.*}} : (i32, i32) -> i1
// CHECK: tile.map lt {{.*}} : (f32, f32) -> i1
func.func @exact_fractions_compare_as_integers(%bits: i32 {tile.range = array<i64: 0, 16777215>},
                                               %any: i32, %rate: f32) -> (i1, i1) {
  %unit = arith.constant 0x33800000 : f32
  %x = tile.cast %bits : i32 -> f32
  %exact = tile.map mul %x, %unit : (f32, f32) -> f32
  %first = tile.map lt %exact, %rate : (f32, f32) -> i1
  %y = tile.cast %any : i32 -> f32
  %rounded = tile.map mul %y, %unit : (f32, f32) -> f32
  %second = tile.map lt %rounded, %rate : (f32, f32) -> i1
  return %first, %second : i1, i1
}
