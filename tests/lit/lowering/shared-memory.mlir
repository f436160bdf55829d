// RUN: attile-opt %s --lower-device --emit=ptx | FileCheck %s

#rows = #warp.layout<t 8 / 4, r 2, t 4 / 32>
#columns = #warp.layout<r 2, t 4 / 1, r 16>
!tile = !tile.of<[i:64 as #rows, j:128 as #columns], bf16>
!sums = !tile.of<[i:64 as #rows, j:128 as #columns], f32>
!plain = !warp.buffer<[i:64, j:128], bf16>
!swizzled = !warp.buffer<[i:64, j:128], bf16, swizzle 128>
!ring = !warp.ring<3 of !swizzled>

func.func @host() {
  return
}

module @device {
// CHECK-LABEL: .entry staging_stands_between_barriers(
// CHECK: bar.sync
// CHECK: st.shared
// CHECK-NOT: fence.proxy
// CHECK: bar.sync
func.func @staging_stands_between_barriers(%a: bf16)
    attributes {warp.threads = 128, warp.workers = 128} {
  %x = tile.broadcast %a : bf16 -> !tile
  %buffer = warp.stage %x : !tile -> !plain
  return
}

// CHECK-LABEL: .entry the_tensor_cores_need_a_fence_too(
// CHECK-COUNT-8: stmatrix
// CHECK: fence.proxy.async
// CHECK: bar.sync
func.func @the_tensor_cores_need_a_fence_too(%a: bf16)
    attributes {warp.threads = 128, warp.workers = 128} {
  %x = tile.broadcast %a : bf16 -> !tile
  %buffer = warp.stage %x : !tile -> !swizzled
  return
}

// The fetching warp is not warp 0. A slot is two panels, and one copy moves one.
// CHECK-LABEL: .entry a_producer_fills(
// CHECK-COUNT-6: mbarrier.init
// CHECK: mbarrier.try_wait.parity
// CHECK: mbarrier.arrive.expect_tx
// CHECK-COUNT-2: cp.async.bulk.tensor.2d.shared::cluster.global
// CHECK-NOT: cp.async
func.func @a_producer_fills(%map: !warp.tensor_map, %i: i32)
    attributes {warp.threads = 256, warp.workers = 128} {
  %ring = warp.ring barriers 49152 : !ring
  warp.sync everyone
  warp.role 1 from 4 {
    warp.fill %ring from %map[%i, %i] : !ring
  }
  return
}

// With one panel to pass through, the second half must wait for the first to be read.
// CHECK-LABEL: .entry sending(
// CHECK: cp.async.bulk.wait_group.read 0
// CHECK-COUNT-4: stmatrix
// CHECK: fence.proxy.async
// CHECK: cp.async.bulk.tensor.2d.global.shared::cta
// CHECK: cp.async.bulk.wait_group.read 0
// CHECK-COUNT-4: stmatrix
// CHECK: cp.async.bulk.tensor.2d.global.shared::cta
// CHECK: cp.async.bulk.wait_group 0
func.func @sending(%map: !warp.tensor_map, %i: i32, %a: bf16)
    attributes {warp.threads = 128, warp.workers = 128} {
  %x = tile.broadcast %a : bf16 -> !tile
  warp.send %x to %map[%i, %i] rows 1 via 1 panels of 128 : !tile
  warp.drain
  return
}

// CHECK-LABEL: .entry adding_transposed(
// CHECK-COUNT-64: st.shared.b32
// CHECK: cp.reduce.async.bulk.tensor.2d.global.shared::cta.add
// CHECK-NOT: cp.reduce
func.func @adding_transposed(%map: !warp.tensor_map, %i: i32, %a: f32)
    attributes {warp.threads = 128, warp.workers = 128} {
  %x = tile.broadcast %a : f32 -> !sums
  warp.send add transposed %x to %map[%i, %i] rows 1 via 8 panels of 64 : !sums
  return
}
}
