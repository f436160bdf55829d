// RUN: attile-opt %s --rotate-products --chain-items --verify-diagnostics | FileCheck %s

!q = !tile.of<[d:64, i:64], bf16>
!s = !tile.of<[i:64, j:64], f32>
!p = !tile.of<[i:64, j:64], bf16>
!acc = !tile.of<[e:64, i:64], f32>
!k = !warp.buffer<[j:64, d:64], bf16, swizzle 128>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128>
!ks = !warp.ring<2 of !k>
!vs = !warp.ring<2 of !v>
!mail = !warp.ring<1 of !warp.buffer<[word:3], i64>>

// CHECK-LABEL: func @chained(
// The first point opens alone.
// CHECK: %[[FIRST:.*]]:3 = warp.receive
// CHECK-NEXT: scf.if
// CHECK: warp.mma {{.*}} over d
// The role reads only the last part of each message.
// CHECK: scf.while (%{{.*}} = %[[FIRST]]#2,
// CHECK: scf.for
// CHECK: %[[NEXT:.*]]:3 = warp.receive
// CHECK-NEXT: scf.if %[[NEXT]]#0
// The next point's first scores start with this one's last sum.
// CHECK: warp.take_turn
// CHECK-NEXT: warp.mma {{.*}} over d
// CHECK-NEXT: warp.mma {{.*}} over j
// CHECK-NEXT: warp.pass_turn
// The new weights take the registers of the old ones, so the sum must have ended.
// CHECK: warp.wait {{.*}} leaving 1
// CHECK: warp.wait
// CHECK: tile.cast
// CHECK: else
// CHECK-NOT: over d
// CHECK: warp.mma {{.*}} over j
// The result goes to this point's place, not to the next one's.
// CHECK: warp.send {{.*}}[%arg4, %arg{{[0-9]+}}]
// CHECK-NEXT: scf.condition(%[[NEXT]]#0)
func.func @chained(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32, %mail: !mail, %map: !warp.tensor_map) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1,overlap=2"} {
    %done = scf.while : () -> i32 {
      %more, %unread, %point = warp.receive %mail : !mail -> i1, i32, i32
      scf.condition(%more) %point : i32
    } do {
    ^bb0(%point: i32):
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc : i32 {
        %k = warp.acquire %ks : !ks
        %scoring = warp.mma %q, %k over d : (!q, !k) -> !warp.pending<!s>
        %s = warp.wait %scoring : !warp.pending<!s>
        warp.release %k : !k
        %p = tile.cast %s : !s -> !p
        %v = warp.acquire %vs : !vs
        %summing = warp.mma %p, %v over j into %acc : (!p, !v, !acc) -> !warp.pending<!acc>
        %next = warp.wait %summing : !warp.pending<!acc>
        warp.release %v : !v
        scf.yield %next : !acc
      } {warp.overlap}
      warp.send %sum to %map[%c0, %point] rows 1 via 1 panels of 128 : !acc
      scf.yield
    }
  }
  return
}

// CHECK-LABEL: func @not_unless_asked(
// CHECK-NOT: scf.if
func.func @not_unless_asked(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32, %mail: !mail, %map: !warp.tensor_map) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1,overlap=1"} {
    %done = scf.while : () -> i32 {
      %more, %point = warp.receive %mail : !mail -> i1, i32
      scf.condition(%more) %point : i32
    } do {
    ^bb0(%point: i32):
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc : i32 {
        %k = warp.acquire %ks : !ks
        %scoring = warp.mma %q, %k over d : (!q, !k) -> !warp.pending<!s>
        %s = warp.wait %scoring : !warp.pending<!s>
        warp.release %k : !k
        %p = tile.cast %s : !s -> !p
        %v = warp.acquire %vs : !vs
        %summing = warp.mma %p, %v over j into %acc : (!p, !v, !acc) -> !warp.pending<!acc>
        %next = warp.wait %summing : !warp.pending<!acc>
        warp.release %v : !v
        scf.yield %next : !acc
      } {warp.overlap}
      warp.send %sum to %map[%c0, %point] rows 1 via 1 panels of 128 : !acc
      scf.yield
    }
  }
  return
}

// Slots are taken in order, and the next point's opening would take this one.
// CHECK-LABEL: func @not_if_the_ending_uses_a_ring(
// CHECK-NOT: scf.if
func.func @not_if_the_ending_uses_a_ring(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32, %mail: !mail, %map: !warp.tensor_map) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1,overlap=2"} {
    %done = scf.while : () -> i32 {
      %more, %point = warp.receive %mail : !mail -> i1, i32
      scf.condition(%more) %point : i32
    } do {
    ^bb0(%point: i32):
      // expected-remark @below {{this loop does not overlap the next grid point's}}
      %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc : i32 {
        %k = warp.acquire %ks : !ks
        %scoring = warp.mma %q, %k over d : (!q, !k) -> !warp.pending<!s>
        %s = warp.wait %scoring : !warp.pending<!s>
        warp.release %k : !k
        %p = tile.cast %s : !s -> !p
        %v = warp.acquire %vs : !vs
        %summing = warp.mma %p, %v over j into %acc : (!p, !v, !acc) -> !warp.pending<!acc>
        %next = warp.wait %summing : !warp.pending<!acc>
        warp.release %v : !v
        scf.yield %next : !acc
      } {warp.overlap}
      warp.send %sum to %map[%c0, %point] rows 1 via 1 panels of 128 : !acc
      %late = warp.acquire %ks : !ks
      warp.release %late : !k
      scf.yield
    }
  }
  return
}
