// RUN: attile-opt %s --bound-columns | FileCheck %s

#rows = #warp.layout<t 8 / 4, r 2, t 4 / 32>
#columns = #warp.layout<r 2, t 4 / 1, r 8>
!i = !tile.of<[i:64 as #rows], i32>
!j = !tile.of<[j:64 as #columns], i32>
!wide = !tile.of<[j:64 as #columns], i64>
!tail = !tile.of<[j:64 as #columns], i1>
!gap = !tile.of<[i:64 as #rows, j:64 as #columns], i32>
!mask = !tile.of<[i:64 as #rows, j:64 as #columns], i1>
!s = !tile.of<[i:64 as #rows, j:64 as #columns], f32>

// CHECK-LABEL: func @window(
// CHECK-NOT: tile.map select
// CHECK: %[[MASKED:.*]] = warp.between {{.*}} take %arg0 else %arg1
// CHECK-NEXT: return %[[MASKED]]
func.func @window(%s: !s, %fill: f32, %i: !i, %start: i32, %width: i32) -> !s {
  %j = tile.positions %start : i32 -> !j
  %gap = tile.map sub %i, %j : (!i, !j) -> !gap
  %past = tile.map le %j, %i : (!j, !i) -> !mask
  %near = tile.map lt %gap, %width : (!gap, i32) -> !mask
  %kept = tile.map and %past, %near : (!mask, !mask) -> !mask
  %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
  return %masked : !s
}

// CHECK-LABEL: func @distance(
// CHECK-NOT: tile.map abs
// CHECK: %[[MASKED:.*]] = warp.between
// CHECK-NEXT: return %[[MASKED]]
func.func @distance(%s: !s, %fill: f32, %i: !i, %start: i32, %width: i32) -> !s {
  %j = tile.positions %start : i32 -> !j
  %gap = tile.map sub %i, %j : (!i, !j) -> !gap
  %size = tile.map abs %gap : (!gap) -> !gap
  %near = tile.map lt %size, %width : (!gap, i32) -> !mask
  %masked = tile.map select %near, %s, %fill : (!mask, !s, f32) -> !s
  return %masked : !s
}

// CHECK-LABEL: func @other_conjuncts_stay(
// CHECK: %[[MASKED:.*]] = warp.between
// CHECK: tile.map select %arg4, %[[MASKED]], %arg1
func.func @other_conjuncts_stay(%s: !s, %fill: f32, %i: !i, %start: i32, %other: !mask) -> !s {
  %j = tile.positions %start : i32 -> !j
  %past = tile.map ge %i, %j : (!i, !j) -> !mask
  %kept = tile.map and %past, %other : (!mask, !mask) -> !mask
  %masked = tile.map select %kept, %s, %fill : (!mask, !s, f32) -> !s
  return %masked : !s
}

// CHECK-LABEL: func @wide_positions_may_wrap(
// CHECK-NOT: warp.between
func.func @wide_positions_may_wrap(%s: !s, %fill: f32, %start: i64, %end: i64) -> !s {
  %j = tile.positions %start : i64 -> !wide
  %kept = tile.map lt %j, %end : (!wide, i64) -> !tail
  %masked = tile.map select %kept, %s, %fill : (!tail, !s, f32) -> !s
  return %masked : !s
}
