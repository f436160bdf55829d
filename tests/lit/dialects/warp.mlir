// Every op, type and attribute of the warp dialect survives printing and parsing.
// RUN: attile-opt %s | attile-opt --mlir-print-op-generic | attile-opt | FileCheck %s

// CHECK-DAG: #warp.layout<t 8 / 4, r 2, t 4 / 32>
// CHECK-DAG: !buffer_j_e = !warp.buffer<[j:64, e:64], bf16, swizzle 128, ones>
// CHECK-DAG: !buffer_word = !warp.buffer<[word:2], i64>
#rows = #warp.layout<t 8 / 4, r 2, t 4 / 32>
#columns = #warp.layout<r 2, t 4 / 1, r 8>
!matrix = !tile.tensor<rank 2, bf16, unit 1, aligned>
!counter = !tile.tensor<rank 0, i64>
!p = !tile.of<[i:64 as #rows, j:64 as #columns], bf16>
!column = !tile.of<[i:64 as #rows], bf16>
!acc = !tile.of<[e:64, i:64], f32>
!totals = !tile.of<[i:64, ones:8], f32>
!plain = !warp.buffer<[j:64, i:64], bf16>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128, ones>
!vs = !warp.ring<3 of !v>
!mail = !warp.ring<1 of !warp.buffer<[word:2], i64>>

// CHECK-LABEL: func @host(
// CHECK-NEXT: warp.multiprocessors
// CHECK-NEXT: warp.tensor_map %arg0 dims [1, 0] extents[%arg1, %arg1] box [64, 16] swizzle 128
// CHECK-NEXT: warp.fault_word ["too long"] at [
// CHECK-NEXT: warp.launch @device::@f blocks %0 threads 384 shared 1024 overlap(%1, %2)
// CHECK-NEXT: warp.launch @device::@g blocks %0 threads 128 shared 0()
func.func @host(%t: !matrix, %n: i64) {
  %blocks = warp.multiprocessors
  %map = warp.tensor_map %t dims [1, 0] extents [%n, %n] box [64, 16] swizzle 128 : !matrix
  %word = warp.fault_word ["too long"] at [loc("kernel.attile":3:5)]
  warp.launch @device::@f blocks %blocks threads 384 shared 1024 overlap (%map, %word)
      : !warp.tensor_map, !warp.fault_word
  warp.launch @device::@g blocks %blocks threads 128 shared 0 ()
  return
}

// CHECK-LABEL: func @threads(
// CHECK-NEXT: warp.block %arg0 {
// CHECK-NEXT: warp.block_index
// CHECK-NEXT: warp.sync everyone
// CHECK-NEXT: warp.follow
// CHECK-NEXT: warp.role 4 from 8 {
// CHECK-NEXT: warp.registers 24
// CHECK-NEXT: warp.claim %arg1
// CHECK: warp.item {
// CHECK-NEXT: warp.registers claim 240
// CHECK-NEXT: warp.pass_turn opening
// CHECK-NEXT: warp.take_turn
// CHECK-NEXT: warp.pass_turn{{$}}
// CHECK-NEXT: warp.sync{{$}}
// CHECK-NEXT: warp.fault %arg2, 1 unless %arg3 : i1
func.func @threads(%blocks: i64, %counter: !counter, %word: !warp.fault_word, %holds: i1) {
  warp.block %blocks {
    %block = warp.block_index
    warp.sync everyone
    warp.follow
    warp.role 4 from 8 {
      warp.registers 24
      %next = warp.claim %counter : !counter
    }
    warp.item {
      warp.registers claim 240
      warp.pass_turn opening
      warp.take_turn
      warp.pass_turn
      warp.sync
      warp.fault %word, 1 unless %holds : i1
    }
  }
  return
}

// CHECK-LABEL: func @memory(
// CHECK-NEXT: warp.stage %arg0 at 2048
// CHECK-NEXT: warp.read %0 :
// CHECK-NEXT: warp.read %0[%arg2]
// CHECK-NEXT: %[[MAIL:.*]] = warp.ring at 16 barriers 32 listeners 1 : !warp.ring<1 of
// CHECK-NEXT: warp.post %[[MAIL]](%arg2)
// CHECK-NEXT: warp.post %[[MAIL]]()
// CHECK-NEXT: warp.receive %[[MAIL]] {{.*}} -> i32
// CHECK-NEXT: warp.send %arg0 to %arg1[%arg2, %arg2] rows 1 via 2 panels of 64 at 4096
// CHECK-NEXT: warp.drain
func.func @memory(%p: !p, %map: !warp.tensor_map, %i: i32) {
  %buffer = warp.stage %p at 2048 : !p -> !plain
  %whole = warp.read %buffer : !plain -> !p
  %column = warp.read %buffer[%i] : !plain -> !column
  %mail = warp.ring at 16 barriers 32 listeners 1 : !mail
  warp.post %mail(%i) : !mail(i32)
  warp.post %mail() : !mail
  %received = warp.receive %mail : !mail -> i32
  warp.send %p to %map[%i, %i] rows 1 via 2 panels of 64 at 4096 : !p
  warp.drain
  return
}

// CHECK-LABEL: func @products(
// CHECK-NEXT: warp.ring : !warp.ring<3 of !buffer_j_e>
// CHECK-NEXT: warp.fill %0 from %arg1[%arg2, %arg2]
// CHECK-NEXT: warp.acquire %0
// CHECK-NEXT: warp.clear %1 from %arg2
// CHECK-NEXT: warp.mma %arg0, %1 over j into %arg3, %arg4
// CHECK-NEXT: %3:2 = warp.wait %2 leaving 1
// CHECK-NEXT: warp.release %1
func.func @products(%p: !p, %map: !warp.tensor_map, %i: i32, %acc: !acc, %totals: !totals) {
  %vs = warp.ring : !vs
  warp.fill %vs from %map[%i, %i] : !vs
  %v = warp.acquire %vs : !vs
  warp.clear %v from %i : !v
  %pending = warp.mma %p, %v over j into %acc, %totals
      : (!p, !v, !acc, !totals) -> !warp.pending<!acc, !totals>
  %sums:2 = warp.wait %pending leaving 1 : !warp.pending<!acc, !totals>
  warp.release %v : !v
  return
}
