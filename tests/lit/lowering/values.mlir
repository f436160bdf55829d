// RUN: attile-opt %s --lower-device --emit=ptx | FileCheck %s

!vector = !tile.tensor<rank 1, f32, unit 0, aligned, narrow>
// Each of 128 threads has four neighbours.
#spread = #warp.layout<r 4, t 128 / 1>
!n = !tile.of<[n:512 as #spread], i32>
!values = !tile.of<[n:512 as #spread], f32>
// Each group of eight lanes has a copy of all of it.
#copied = #warp.layout<r 2, t 8 / 1>
!d = !tile.of<[d:16 as #copied], i32>
!few = !tile.of<[d:16 as #copied], f32>

func.func @host() {
  return
}

module @device {
// A run that crosses the end of the tensor is read one element at a time.
// CHECK-LABEL: .entry aligned_runs_are_one_access(
// CHECK-DAG: @%p{{[0-9]+}} ld.global.v4.b32
// CHECK-DAG: @%p{{[0-9]+}} ld.global.b32
// CHECK-DAG: @%p{{[0-9]+}} st.global.v4.b32
func.func @aligned_runs_are_one_access(%t: !vector, %start: i32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %n = tile.positions %start : i32 -> !n
  %x = tile.load %t[%n] {warp.aligned, warp.contiguous = "n"} : !vector[!n] -> !values
  tile.store %x, %t[%n] {warp.aligned, warp.contiguous = "n"} : !values, !vector[!n]
  return
}

// CHECK-LABEL: .entry not_without_alignment(
// CHECK-NOT: .v4
// CHECK-COUNT-4: ld.global.b32
// CHECK-COUNT-4: ex2.approx
// CHECK-COUNT-4: red.global.add.f32
// CHECK-NOT: .global
func.func @not_without_alignment(%t: !vector, %start: i32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %n = tile.positions %start : i32 -> !n
  %x = tile.load %t[%n] {warp.contiguous = "n"} : !vector[!n] -> !values
  %y = tile.map exp2_flush %x : (!values) -> !values
  tile.store add %y, %t[%n] : !values, !vector[!n]
  return
}

// Three shuffles join eight lanes, and only the thread that owns the sum stores it.
// CHECK-LABEL: .entry reduction(
// CHECK-COUNT-3: shfl.sync.bfly
// CHECK-NOT: shfl
// CHECK: @%p{{[0-9]+}} st.global.b32
func.func @reduction(%t: !vector, %start: i32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %d = tile.positions %start : i32 -> !d
  %x = tile.load %t[%d] : !vector[!d] -> !few
  %sum = tile.reduce add %x over d : !few -> f32
  tile.store %sum, %t[%start] : f32, !vector[i32]
  return
}

// A warp takes the branch as one, so that the body may shuffle.
// CHECK-LABEL: .entry speculation(
// CHECK: vote.sync.any
// CHECK: bra
// CHECK: ex2.approx
func.func @speculation(%t: !vector, %start: i32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %d = tile.positions %start : i32 -> !d
  %x = tile.load %t[%d] : !vector[!d] -> !few
  %doubt = tile.map ne %x, %x : (!few, !few) -> !tile.of<[d:16 as #copied], i1>
  %y = tile.speculate %x unless %doubt : !few unless !tile.of<[d:16 as #copied], i1> {
    %careful = tile.map exp2_flush %x : (!few) -> !few
    tile.yield %careful : !few
  }
  tile.store %y, %t[%d] : !few, !vector[!d]
  return
}
}
