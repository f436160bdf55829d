// RUN: attile-opt %s --emit=program --split-input-file --verify-diagnostics

func.func @device_op(%x: !tile.tensor<rank 1, f32>, %i: i64) {
  // expected-error @below {{'tile.load' op cannot run on the host}}
  %element = tile.load %x[%i] : !tile.tensor<rank 1, f32>[i64] -> f32
  return
}

// -----

// expected-error @below {{a program needs exactly one host function}}
module {
}
