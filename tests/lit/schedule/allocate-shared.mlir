// RUN: attile-opt %s --allocate-shared=limit=40000 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// Swizzled slots come first, since they need the most alignment, and barriers last.
// CHECK-LABEL: func @rings(
// CHECK: warp.shared_bytes = 16464
// CHECK-NEXT: warp.ring at 16384 barriers 16416
// CHECK-NEXT: warp.ring barriers 16432
func.func @rings() {
  warp.block {
    %mail = warp.ring : !warp.ring<1 of !warp.buffer<[word:3], i64>>
    %tiles = warp.ring : !warp.ring<2 of !warp.buffer<[j:64, d:64], bf16, swizzle 128>>
  }
  return
}

// -----

!tile = !tile.of<[i:256], f32>
!buffer = !warp.buffer<[i:256], f32>

// CHECK-LABEL: func @a_place_is_reused_after_its_last_read(
// CHECK: warp.shared_bytes = 2048
// CHECK-NEXT: warp.stage %arg0 :
// CHECK-NEXT: warp.stage %arg0 at 1024 :
// CHECK: warp.stage %arg0 :
func.func @a_place_is_reused_after_its_last_read(%x: !tile) {
  warp.block {
    %first = warp.stage %x : !tile -> !buffer
    %second = warp.stage %x : !tile -> !buffer
    %a = warp.read %first : !buffer -> !tile
    %third = warp.stage %x : !tile -> !buffer
    %b = warp.read %second : !buffer -> !tile
  }
  return
}

// The next turn reads it again.
// CHECK-LABEL: func @not_while_a_loop_reads_it(
// CHECK: scf.for
// CHECK: warp.stage %arg0 at 1024 :
func.func @not_while_a_loop_reads_it(%x: !tile, %c1: i32, %n: i32) {
  warp.block {
    %outer = warp.stage %x : !tile -> !buffer
    scf.for %turn = %c1 to %n step %c1 : i32 {
      %a = warp.read %outer : !buffer -> !tile
      %inner = warp.stage %x : !tile -> !buffer
    }
  }
  return
}

// -----

!tile = !tile.of<[d:64, i:64], bf16>
!a = !warp.buffer<[i:64, d:64], bf16, swizzle 128>
!b = !warp.buffer<[j:64, d:64], bf16, swizzle 128>
!pending = !warp.pending<!tile.of<[i:64, j:64], f32>>

// CHECK-LABEL: func @not_while_a_product_runs(
// CHECK: warp.mma
// CHECK-NEXT: warp.stage %arg0 at 8192 :
func.func @not_while_a_product_runs(%x: !tile, %b: !b) {
  warp.block {
    %a = warp.stage %x : !tile -> !a
    %pending = warp.mma %a, %b over d : (!a, !b) -> !pending
    %other = warp.stage %x : !tile -> !a
    %sums = warp.wait %pending : !pending
  }
  return
}

// -----

func.func @too_much(%x: !tile.of<[i:16384], f32>) {
  // expected-error @below {{need 65536 bytes of shared memory, and the GPU has 40000}}
  // expected-note @below {{use a smaller `arange`}}
  warp.block {
    %buffer = warp.stage %x : !tile.of<[i:16384], f32> -> !warp.buffer<[i:16384], f32>
  }
  return
}
