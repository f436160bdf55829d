// RUN: attile-opt %s --split-input-file --verify-diagnostics

!p = !tile.of<[i:64, j:64], bf16>
func.func @staged_as_another_type(%p: !p) {
  // expected-error @below {{needs a buffer with the tile's axes and element type}}
  %buffer = warp.stage %p : !p -> !warp.buffer<[i:64, j:64], f16>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
func.func @staged_with_another_size(%p: !p) {
  // expected-error @below {{needs a buffer with the tile's axes and element type}}
  %buffer = warp.stage %p : !p -> !warp.buffer<[i:64, j:32], bf16>
  return
}

// -----

!buffer = !warp.buffer<[i:64, j:64], bf16>
func.func @read_without_a_position(%buffer: !buffer) {
  // expected-error @below {{must give the buffer's axes}}
  %row = warp.read %buffer : !buffer -> !tile.of<[j:64], bf16>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[j:64, e:64], bf16>
!acc = !tile.of<[e:64, i:64], f32>
func.func @unswizzled_operand(%p: !p, %v: !v) {
  // expected-error @below {{needs a swizzled 16-bit or 8-bit buffer on the right}}
  %sums = warp.mma %p, %v over j : (!p, !v) -> !warp.pending<!acc>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128>
!acc = !tile.of<[e:64, i:64], f32>
func.func @no_such_axis(%p: !p, %v: !v) {
  // expected-error @below {{needs the axis "e" in both operands}}
  %sums = warp.mma %p, %v over e : (!p, !v) -> !warp.pending<!acc>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[j:64, e:64], f16, swizzle 128>
!acc = !tile.of<[e:64, i:64], f32>
func.func @unlike_operands(%p: !p, %v: !v) {
  // expected-error @below {{needs operands of one element type}}
  %sums = warp.mma %p, %v over j : (!p, !v) -> !warp.pending<!acc>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128, ones>
!acc = !tile.of<[e:64, i:64], f32>
func.func @ones_without_an_accumulator(%p: !p, %v: !v) {
  // expected-error @below {{needs one accumulator, and another if the buffer has ones}}
  %sums = warp.mma %p, %v over j : (!p, !v) -> !warp.pending<!acc>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[e:64, j:64], bf16, swizzle 128, ones>
!acc = !tile.of<[e:64, i:64], f32>
!totals = !tile.of<[i:64, ones:8], f32>
func.func @ones_along_the_sum(%p: !p, %v: !v) {
  // expected-error @below {{needs the ones to follow the last column}}
  %sums = warp.mma %p, %v over j : (!p, !v) -> !warp.pending<!acc, !totals>
  return
}

// -----

!p = !tile.of<[i:64, j:64], bf16>
!v = !warp.buffer<[j:64, e:64], bf16, swizzle 128>
!acc = !tile.of<[e:64, i:64], f32>
func.func @wrong_initial_value(%p: !p, %v: !v, %init: !p) {
  // expected-error @below {{needs one initial value for each accumulator, or none}}
  %sums = warp.mma %p, %v over j into %init : (!p, !v, !p) -> !warp.pending<!acc>
  return
}
