// RUN: attile-opt %s --emit=llvm | FileCheck %s --check-prefix=LLVM
// RUN: attile-opt %s --emit=ptx | FileCheck %s --check-prefix=PTX --implicit-check-not=.loc
// RUN: attile-opt %s --emit=ptx --places | FileCheck %s --check-prefix=PLACES
// RUN: attile-opt %s --emit=ptx --arch=sm_80 | FileCheck %s --check-prefix=AMPERE
// RUN: not attile-opt %s --emit=ptx --arch=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// LLVM: define ptx_kernel void @scale
// LLVM: load i64, ptr addrspace(1) %{{.*}}, align 8
// LLVM-COUNT-1: fmul
// LLVM-NOT: fmul

// PTX: .version 8.0
// PTX: .target sm_90a
// PTX: .entry scale(
// The product and the sum stay apart, and the assembler may not join them either.
// PTX: mul.rn.f32
// PTX: add.rn.f32
// Shared memory has 32-bit addresses.
// PTX: st.shared.b32 [%r{{[0-9]+}}]

// PLACES: .loc {{[0-9]+}} 7 3
// PLACES: .file {{.*}}kernel.attile

// AMPERE: .target sm_80

// UNKNOWN: error: cannot compile for 'sm_1'; choose one of sm_80,

func.func @host(%x: f32) {
  return
}

module @device {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.func @scale(%table: !llvm.ptr<1>, %x: f32) attributes {nvvm.kernel} {
    %index = llvm.load %table : !llvm.ptr<1> -> i64
    %square = llvm.fmul %x, %x : f32 loc("kernel.attile":7:3)
    %again = llvm.fmul %x, %x : f32
    %sum = llvm.fadd %square, %again : f32
    %base = llvm.mlir.addressof @shared : !llvm.ptr<3>
    %address = llvm.getelementptr %base[%index] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, f32
    llvm.store %sum, %address : f32, !llvm.ptr<3>
    llvm.return
  } loc("kernel.attile":5:1)
}
