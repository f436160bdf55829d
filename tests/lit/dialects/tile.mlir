// RUN: attile-opt %s | attile-opt | FileCheck %s

!t = !tile.tensor<rank 2, bf16, unit 1, aligned, narrow>
!d = !tile.of<[d:64], i64>
!i = !tile.of<[i:?], i64>
!j = !tile.of<[j:?], i64>
!q = !tile.of<[i:?, d:64], bf16>
!k = !tile.of<[j:?, d:64], bf16>
!s = !tile.of<[i:?, j:?], f32>
!p = !tile.of<[i:?, j:?], bf16>
!o = !tile.of<[i:?, d:64], f32>
!row = !tile.of<[i:?], f32>

// Axes are a set: they print sorted by name.
// CHECK: !bf16_d_i = !tile.of<[d:64, i:?], bf16>
// CHECK-LABEL: func @attention
func.func @attention(%x: !t) -> !t {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %n = tile.dim %x, 0 : !t
  %width = tile.dim %x, 1 : !t
  // CHECK: tile.guard %{{.*}} : i64 is 64 : i64
  tile.guard %width : i64 is 64 : i64
  %out = tile.alloc [%n, %c64] : !t
  %d = tile.positions %c0 : i64 -> !d
  // CHECK: tile.grid %{{.*}} = %{{.*}} to %{{.*}} tiles i:? : i64 {
  tile.grid %i0 = %c0 to %n tiles i:? : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %q = tile.load %x[%i, %d] : !t[!i, !d] -> !q
    %init = tile.broadcast %zero : f32 -> !o
    // CHECK: tiles j:? visiting %{{.*}} to %{{.*}} backward carrying(%{{.*}} = %{{.*}}) : i64 -> !f32_d_i {
    %sum = tile.for %j0 = %c0 to %n tiles j:? visiting %c0 to %c0 backward carrying(%acc = %init) : i64 -> !o {
      %j = tile.positions %j0 : i64 -> !j
      %k = tile.load %x[%j, %d] : !t[!j, !d] -> !k
      // CHECK: tile.mma %{{.*}}, %{{.*}} over d : (!bf16_d_i, !bf16_d_j) -> !f32_i_j
      %s = tile.mma %q, %k over d : (!q, !k) -> !s
      %w, %lse = tile.online_softmax %s over j : !s -> !row
      %p = tile.cast %w : !s -> !p
      %term = tile.mma %p, %k over j : (!p, !k) -> !o
      %next = tile.map add %acc, %term : (!o, !o) -> !o
      tile.yield %next : !o
    }
    %rounded = tile.cast %sum : !o -> !q
    tile.store %rounded, %out[%i, %d] : !q, !t[!i, !d]
  }
  return %out : !t
}

// CHECK-LABEL: func @rank_zero(
// CHECK: tile.load %arg0[] : !f32_0d[] -> f32
func.func @rank_zero(%t: !tile.tensor<rank 0, f32>) {
  %x = tile.load %t[] : !tile.tensor<rank 0, f32>[] -> f32
  tile.store add %x, %t[] : f32, !tile.tensor<rank 0, f32>[]
  return
}
