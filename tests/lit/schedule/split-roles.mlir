// RUN: attile-opt %s --split-roles | FileCheck %s --implicit-check-not=warp.item

!ints = !tile.tensor<rank 1, i32>
!buffer = !warp.buffer<[j:64, d:64], bf16, swizzle 128>
!ring = !warp.ring<2 of !buffer>

// CHECK-LABEL: func @planner_streamer_and_workers(
// CHECK: %[[MAIL:.*]] = warp.ring listeners 1
// CHECK: %[[OWN:.*]] = warp.ring
// CHECK: %[[STREAMED:.*]] = warp.ring
// CHECK: warp.role 4 from 8
// CHECK-NEXT: warp.registers 24
// CHECK-NEXT: warp.role 1 from 8
// CHECK: scf.for %[[POINT:[a-z0-9]+]] =
// CHECK: warp.post %[[MAIL]](%true, %[[POINT]])
// CHECK-NEXT: warp.fill %[[OWN]]
// CHECK-NOT: warp.fill
// CHECK: warp.post %[[MAIL]](%false)
// CHECK: warp.role 1 from 9
// CHECK: warp.receive %[[MAIL]]
// CHECK: scf.for
// CHECK-NEXT: warp.fill %[[STREAMED]]
// CHECK-NEXT: }
// CHECK: warp.role 8 from 0
// CHECK-NEXT: warp.registers claim 240
// CHECK: warp.receive %[[MAIL]]
// CHECK-NOT: warp.fill
// CHECK: warp.acquire %[[OWN]]
// CHECK-NOT: warp.fill
// CHECK: warp.acquire %[[STREAMED]]
// CHECK: warp.drain
func.func @planner_streamer_and_workers(%map: !warp.tensor_map, %c0: i32, %c1: i32, %n: i32) {
  warp.block attributes {warp.schedule = "warpgroups=2,stages=2"} {
    %own = warp.ring : !ring
    %streamed = warp.ring : !ring
    warp.follow
    scf.for %point = %c0 to %n step %c1 : i32 {
      warp.item {
        warp.fill %own from %map[%c0, %point] : !ring
        %first = warp.acquire %own : !ring
        scf.for %j = %c0 to %n step %c1 : i32 {
          warp.fill %streamed from %map[%c0, %j] : !ring
          %next = warp.acquire %streamed : !ring
          warp.release %next : !buffer
        }
        warp.release %first : !buffer
      }
    }
    warp.drain
  }
  return
}

// One warpgroup of workers has all the registers that it can address.
// CHECK-LABEL: func @no_streamer_without_a_loop(
// CHECK-NOT: {{listeners|warp.registers}}
// CHECK: warp.role 1 from 4
// CHECK-NOT: {{warp.role 1|warp.registers}}
// CHECK: warp.role 4 from 0
// CHECK-NOT: warp.registers
func.func @no_streamer_without_a_loop(%map: !warp.tensor_map, %c0: i32) {
  warp.block attributes {warp.schedule = "stages=2"} {
    %ring = warp.ring : !ring
    warp.follow
    warp.item {
      warp.fill %ring from %map[%c0, %c0] : !ring
      %buffer = warp.acquire %ring : !ring
      warp.release %buffer : !buffer
    }
  }
  return
}

// CHECK-LABEL: func @no_roles_without_rings(
// CHECK: warp.follow
// CHECK-NEXT: tile.store
func.func @no_roles_without_rings(%t: !ints, %i: i32) {
  warp.block attributes {warp.schedule = "stages=2"} {
    warp.follow
    warp.item {
      tile.store %i, %t[%i] : i32, !ints[i32]
    }
  }
  return
}
