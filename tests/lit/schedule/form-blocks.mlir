// RUN: attile-opt %s --form-blocks | FileCheck %s

// CHECK-LABEL: func @a_block_for_each_nest(
// CHECK-NOT: warp.fault_word
// CHECK: warp.block {{.*}}warpgroups=2
// CHECK-NEXT: warp.follow
// CHECK-NEXT: tile.grid
// CHECK-NEXT: tile.grid
// CHECK: warp.block {{.*}}warpgroups=1
func.func @a_block_for_each_nest(%m: i64, %n: i64) {
  tile.grid %b = %m to %n : i64 attributes {warp.schedule = "warpgroups=2"} {
    tile.grid %h = %m to %n : i64 {}
  }
  tile.grid %b = %m to %n : i64 {}
  return
}

// CHECK-LABEL: func @only_device_assertions_become_faults(
// CHECK: tile.assert %arg1, "on the host"
// CHECK: %[[WORD:.*]] = warp.fault_word ["first", "second"]
// CHECK: warp.fault %[[WORD]], 1 unless %arg1
// CHECK-NEXT: warp.fault %[[WORD]], 2 unless %arg2
func.func @only_device_assertions_become_faults(%n: i64, %a: i1, %b: i1, %m: i64) {
  tile.assert %a, "on the host" : i1
  tile.grid %i = %m to %n : i64 {
    tile.assert %a, "first" : i1
    tile.assert %b, "second" : i1
  }
  return
}
