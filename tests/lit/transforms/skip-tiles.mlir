// RUN: attile-opt %s --skip-tiles --canonicalize --cse --verify-diagnostics | FileCheck %s

!scores = !tile.tensor<rank 2, f32, narrow>
!floats = !tile.tensor<rank 1, f32, narrow>
!ints = !tile.tensor<rank 1, i64, narrow>
!i = !tile.of<[i:64], i64>
!j = !tile.of<[j:128], i64>
!ij = !tile.of<[i:64, j:128], i64>
!mask = !tile.of<[i:64, j:128], i1>
!s = !tile.of<[i:64, j:128], f32>
!row = !tile.of<[i:64], f32>

// CHECK-LABEL: func @causal(
// CHECK: tile.grid {{.*}} {tile.work = "rising"}
// CHECK: tile.for {{.*}} visiting %c0_i64 to %{{.*}} backward
// CHECK: %[[S:.*]] = tile.load
// CHECK-COUNT-5: tile.map {{.*}} -> {{i1|i64}}
// CHECK-NEXT: %[[MASKED:.*]] = scf.if
// CHECK-NEXT: scf.yield %[[S]]
// CHECK-NEXT: else
// CHECK-DAG: tile.map lt {{.*}} (!i64_j, i64)
// CHECK-DAG: tile.map le {{.*}} (!i64_j, !i64_i)
// CHECK: tile.map select
// CHECK-NEXT: scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: tile.online_softmax %[[MASKED]]
func.func @causal(%x: !scores, %out: !floats) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %shift = tile.map sub %n, %m : (i64, i64) -> i64
      %last = tile.map add %i, %shift : (!i, i64) -> !i
      %kept = tile.map le %j, %last : (!j, !i) -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @window(
// CHECK-NOT: tile.work
// CHECK: tile.for {{.*}} visiting %{{[0-9]+}} to %{{[0-9]+}} backward
func.func @window(%x: !scores, %out: !floats, %w: i64) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %offset = tile.map sub %i, %j : (!i, !j) -> !ij
      %distance = tile.map abs %offset : (!ij) -> !ij
      %kept = tile.map lt %distance, %w : (!ij, i64) -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %term = tile.reduce max %masked over j : !s -> !row
      %next = tile.map max %acc, %term : (!row, !row) -> !row
      tile.yield %next : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @zero_weights(
// CHECK: tile.grid {{.*}} {tile.work = "falling"}
// CHECK: tile.for {{.*}} visiting %{{[0-9]+}} to %{{[0-9]+}} carrying
// CHECK: scf.if
func.func @zero_weights(%x: !scores, %out: !floats) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0.0 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %kept = tile.map ge %j, %i : (!j, !i) -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %term = tile.reduce add %masked over j : !s -> !row
      %next = tile.map add %acc, %term : (!row, !row) -> !row
      tile.yield %next : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @loaded_length(
// CHECK: tile.load {{.*}} -> i64
// CHECK: tile.for {{.*}} visiting %c0_i64 to %{{[0-9]+}} carrying
func.func @loaded_length(%x: !scores, %out: !floats, %lengths: !ints) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %length = tile.load %lengths[%c0] : !ints[i64] -> i64
      %short = tile.map lt %j, %length : (!j, i64) -> !tile.of<[j:128], i1>
      %kept = tile.broadcast %short : !tile.of<[j:128], i1> -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// The loaded part is applied in every tile, and the causal part still skips.
// CHECK-LABEL: func @loaded_tile(
// CHECK: tile.for {{.*}} visiting
// CHECK: %[[LOADED:.*]] = tile.map select
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %[[LOADED]]
func.func @loaded_tile(%x: !scores, %out: !floats) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %causal = tile.map le %j, %i : (!j, !i) -> !mask
      // expected-remark @+2 {{this condition skips no tiles: it is not monotone}}
      // expected-remark @+1 {{this condition is evaluated in every tile}}
      %large = tile.map gt %s, %fill : (!s, f32) -> !mask
      %kept = tile.map and %causal, %large : (!mask, !mask) -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @may_wrap(
// CHECK-NOT: visiting
// CHECK: tile.online_softmax
func.func @may_wrap(%x: !scores, %out: !floats, %any: i64) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %last = tile.map add %j, %any : (!j, i64) -> !j
      // expected-remark @+2 {{this condition skips no tiles: its arithmetic may wrap}}
      // expected-remark @+1 {{this condition is evaluated in every tile}}
      %kept = tile.map le %last, %i : (!j, !i) -> !mask
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// Only a positive scale keeps -inf.
// CHECK-LABEL: func @scale_after_mask(
// CHECK: tile.map gt %arg2
// CHECK: tile.for {{.*}} visiting
func.func @scale_after_mask(%x: !scores, %out: !floats, %scale: f32) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %kept = tile.map le %j, %i : (!j, !i) -> !mask
      %early = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %masked = tile.map mul %early, %scale : (!s, f32) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @bias_after_mask(
// CHECK-NOT: visiting
// CHECK: tile.online_softmax
func.func @bias_after_mask(%x: !scores, %out: !floats) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0xFF800000 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %kept = tile.map le %j, %i : (!j, !i) -> !mask
      // expected-remark @+1 {{this mask skips no tiles: later arithmetic may turn its -inf into NaN}}
      %early = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %masked = tile.map add %early, %s : (!s, !s) -> !s
      %p, %lse = tile.online_softmax %masked over j : !s -> !row
      tile.yield %lse : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @store(
// CHECK-NOT: visiting
// CHECK: scf.if
func.func @store(%x: !scores, %out: !floats, %copy: !scores) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0.0 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %kept = tile.map le %j, %i : (!j, !i) -> !mask
      // expected-remark @+1 {{this mask skips no tiles: the loop stores or asserts}}
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      tile.store %masked, %copy[%i, %j] : !s, !scores[!i, !j]
      %term = tile.reduce add %masked over j : !s -> !row
      %next = tile.map add %acc, %term : (!row, !row) -> !row
      tile.yield %next : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}

// CHECK-LABEL: func @scan(
// CHECK-NOT: visiting
// CHECK: scf.if
func.func @scan(%x: !scores, %out: !floats) {
  %c0 = arith.constant 0 : i64
  %fill = arith.constant 0.0 : f32
  %init = tile.broadcast %fill : f32 -> !row
  %m = tile.dim %x, 0 : !scores
  %n = tile.dim %x, 1 : !scores
  tile.grid %i0 = %c0 to %m tiles i:64 : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %result = tile.for %j0 = %c0 to %n tiles j:128 carrying(%acc = %init) : i64 -> !row {
      %j = tile.positions %j0 : i64 -> !j
      %s = tile.load %x[%i, %j] : !scores[!i, !j] -> !s
      %kept = tile.map le %j, %i : (!j, !i) -> !mask
      // expected-remark @+1 {{this mask skips no tiles: the loop is a scan}}
      %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
      %term = tile.reduce add %masked over j : !s -> !row
      %next = tile.map mul %acc, %term : (!row, !row) -> !row
      tile.yield %next : !row
    }
    tile.store %result, %out[%i] : !row, !floats[!i]
  }
  return
}
