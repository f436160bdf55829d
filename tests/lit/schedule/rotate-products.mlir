// RUN: attile-opt %s --rotate-products --verify-diagnostics | FileCheck %s

!q = !tile.of<[d:64, i:64], bf16>
!s = !tile.of<[i:64, j:64], f32>
!p = !tile.of<[i:64, j:64], bf16>
!acc = !tile.of<[e:64, i:64], f32>
!k = !warp.buffer<[j:64, d:64], bf16, swizzle 128>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128>
!ks = !warp.ring<2 of !k>
!vs = !warp.ring<2 of !v>

// The first scores come before the loop, and the last sum after it.
// CHECK-LABEL: func @rotated(
// CHECK: warp.pass_turn opening
// CHECK: warp.mma {{.*}} over d
// CHECK-NOT: warp.mma
// CHECK: scf.for
// CHECK-NEXT: %[[K:.*]] = warp.acquire %arg1
// CHECK-NEXT: %[[V:.*]] = warp.acquire %arg2
// CHECK-NEXT: warp.take_turn
// CHECK-NEXT: %[[SCORING:.*]] = warp.mma %arg0, %[[K]]
// CHECK-NEXT: %[[SUMMING:.*]] = warp.mma %{{.*}}, %[[V]]
// CHECK-NEXT: warp.pass_turn
// CHECK-NEXT: warp.wait %[[SCORING]] leaving 1
// CHECK: warp.release %[[K]]
// CHECK: warp.wait %[[SUMMING]] :
// CHECK: warp.release %[[V]]
// CHECK: scf.yield
// CHECK: warp.mma {{.*}} over j
// CHECK-NEXT: warp.wait
// CHECK-NEXT: warp.release
func.func @rotated(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1"} {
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
    warp.drain
  }
  return
}

// CHECK-LABEL: func @one_warpgroup_takes_no_turns(
// CHECK-NOT: _turn
// CHECK: leaving 1
// CHECK-NOT: _turn
func.func @one_warpgroup_takes_no_turns(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=1,turns=1"} {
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
    warp.drain
  }
  return
}

// Without the mark, the loop may not run at all.
// CHECK-LABEL: func @not_unless_marked(
// CHECK-NEXT: warp.role
// CHECK-NEXT: scf.for
func.func @not_unless_marked(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1"} {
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
    }
    warp.drain
  }
  return
}

// A staged buffer has one place, so two turns cannot use it at once.
// CHECK-LABEL: func @not_with_a_staged_operand(
// CHECK-NEXT: warp.role
// CHECK-NEXT: scf.for
// CHECK-NOT: warp.overlap
func.func @not_with_a_staged_operand(%q: !q, %ks: !ks, %vs: !vs, %zeros: !acc,
    %c0: i32, %c1: i32, %n: i32, %values: !tile.of<[e:64, j:64], bf16>) {
  warp.role 8 from 0 attributes {warp.schedule = "warpgroups=2,turns=1"} {
    // expected-remark @below {{do not overlap: a tile of the loop passes through shared memory}}
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc : i32 {
      %k = warp.acquire %ks : !ks
      %scoring = warp.mma %q, %k over d : (!q, !k) -> !warp.pending<!s>
      %s = warp.wait %scoring : !warp.pending<!s>
      warp.release %k : !k
      %p = tile.cast %s : !s -> !p
      %v = warp.stage %values : !tile.of<[e:64, j:64], bf16> -> !v
      %summing = warp.mma %p, %v over j into %acc : (!p, !v, !acc) -> !warp.pending<!acc>
      %next = warp.wait %summing : !warp.pending<!acc>
      scf.yield %next : !acc
    } {warp.overlap}
    warp.drain
  }
  return
}
