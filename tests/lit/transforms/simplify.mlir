// RUN: attile-opt %s --simplify | FileCheck %s --implicit-check-not=scf.if \
// RUN:   --implicit-check-not=arith.select --implicit-check-not=arith.xori

!v = !tile.of<[d:4], f32>

// CHECK-LABEL: func @choice
// CHECK: tile.map select
// CHECK: return
func.func @choice(%c: i1, %a: !v, %b: !v) -> (!v, i1) {
  %true = arith.constant true
  %false = arith.constant false
  %value = scf.if %c -> !v {
    scf.yield %a : !v
  } else {
    scf.yield %b : !v
  }
  %not = scf.if %c -> i1 {
    scf.yield %false : i1
  } else {
    scf.yield %true : i1
  }
  return %value, %not : !v, i1
}
