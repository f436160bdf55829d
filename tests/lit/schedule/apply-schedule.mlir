// RUN: split-file %s %t
// RUN: attile-opt %t/product.mlir --apply-schedule=schedule=i=64,j=32 | FileCheck %s
// RUN: attile-opt %t/product.mlir --apply-schedule=schedule=i=64,j=32,e=16 \
// RUN:   | FileCheck %s --check-prefix=CUT
// RUN: attile-opt %t/product.mlir \
// RUN:   --apply-schedule=schedule=i=64,j=32,cores=1,stages=2,overlap=1,tensorize=1 \
// RUN:   | FileCheck %s --check-prefix=CORES
// RUN: attile-opt %t/two.mlir --apply-schedule='schedule=i=8;k=16,warpgroups=2' \
// RUN:   | FileCheck %s --check-prefix=TWO
// RUN: not attile-opt %t/product.mlir --apply-schedule=schedule=i=64 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MISSING
// RUN: not attile-opt %t/product.mlir --apply-schedule=schedule=i=64,j=32,d=16 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SUMMED
// RUN: not attile-opt %t/product.mlir --apply-schedule=schedule=stages=99 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RANGE

// CHECK-NOT: :?
// CHECK: tile.grid {{.*}} tiles i:64 {{.*}}warp.schedule = "i=64,j=32,
// CHECK-NOT: tile.grid
// CHECK: tile.for {{.*}} tiles j:32
// CHECK-NOT: {{warp.overlap|tile.sharers|tile.tensorize}}

// A whole axis that nothing sums over can become a grid of its own.
// CUT: tile.grid {{.*}} tiles i:64
// CUT: tile.grid %[[E:.*]] = {{.*}} tiles e:16
// CUT: tile.positions %[[E]]

// CORES: tile.for {{.*}}warp.overlap
// CORES: tile.online_softmax {{.*}} {tile.sharers = 4 : i64, tile.tensorize}

// TWO: tiles i:8 {{.*}}warpgroups=1
// TWO: tiles k:16 {{.*}}warpgroups=2

// MISSING: error: the schedule has no size for the axis "j"
// SUMMED: error: the schedule cannot cut the axis "d"
// RANGE: bad schedule setting 'stages=99'; write stages=N, with N from 0 to

//--- product.mlir
!matrix = !tile.tensor<rank 2, bf16>
!floats = !tile.tensor<rank 2, f32>
!i = !tile.of<[i:?], i64>
!j = !tile.of<[j:?], i64>
!d = !tile.of<[d:64], i64>
!e = !tile.of<[e:64], i64>
!q = !tile.of<[d:64, i:?], bf16>
!k = !tile.of<[d:64, j:?], bf16>
!v = !tile.of<[e:64, j:?], bf16>
!s = !tile.of<[i:?, j:?], f32>
!p = !tile.of<[i:?, j:?], bf16>
!row = !tile.of<[i:?], f32>
!acc = !tile.of<[e:64, i:?], f32>

func.func @attention(%x: !matrix, %n: i64) {
  %c0 = arith.constant 0 : i64
  %zero = arith.constant 0.0 : f32
  %out = tile.alloc[%n, %n] : !floats
  tile.grid %i0 = %c0 to %n tiles i:? : i64 {
    %i = tile.positions %i0 : i64 -> !i
    %d = tile.positions %c0 : i64 -> !d
    %e = tile.positions %c0 : i64 -> !e
    %q = tile.load %x[%i, %d] : !matrix[!i, !d] -> !q
    %zeros = tile.broadcast %zero : f32 -> !acc
    %sum = tile.for %j0 = %c0 to %n tiles j:? carrying(%acc = %zeros) : i64 -> !acc {
      %j = tile.positions %j0 : i64 -> !j
      %k = tile.load %x[%j, %d] : !matrix[!j, !d] -> !k
      %v = tile.load %x[%j, %e] : !matrix[!j, !e] -> !v
      %s = tile.mma %q, %k over d : (!q, !k) -> !s
      %weights, %lse = tile.online_softmax %s over j : !s -> !row
      %p = tile.cast %weights : !s -> !p
      %term = tile.mma %p, %v over j : (!p, !v) -> !acc
      %next = tile.map add %acc, %term : (!acc, !acc) -> !acc
      tile.yield %next : !acc
    }
    tile.store %sum, %out[%i, %e] : !acc, !floats[!i, !e]
  }
  return
}

//--- two.mlir
func.func @two_grids(%x: !tile.tensor<rank 1, f32>, %n: i64) {
  %c0 = arith.constant 0 : i64
  tile.grid %i = %c0 to %n tiles i:? : i64 {}
  tile.grid %k = %c0 to %n tiles k:? : i64 {}
  return
}
