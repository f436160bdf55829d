// RUN: attile-opt %s --check-loops --split-input-file --verify-diagnostics
// Forms that no source gives. The .attile files beside this one test the rules themselves.

!d = !tile.of<[d:4], f32>

func.func @product_added_for_each_tile(%x: !d, %lo: i64, %hi: i64, %start: f32) -> f32 {
  %sum = tile.for %j0 = %lo to %hi tiles j:? carrying(%acc = %start) : i64 -> f32 {
    // expected-error @+2 {{adds a value once for each tile of 'j'}}
    // expected-note @+1 {{add a sum over 'j' instead}}
    %next = tile.mma %x, %x over d into %acc : (!d, !d, f32) -> f32
    tile.yield %next : f32
  }
  return %sum : f32
}

// -----

!j = !tile.of<[j:?], i64>
!s = !tile.of<[j:?], f32>

func.func @earlier_lse_is_read(%lo: i64, %hi: i64, %start: f32) -> f32 {
  %total = tile.for %j0 = %lo to %hi tiles j:? carrying(%earlier = %start) : i64 -> f32 {
    %j = tile.positions %j0 : i64 -> !j
    %x = tile.cast %j : !j -> !s
    // expected-error @+2 {{the lse of online_softmax is read inside its loop}}
    // expected-note @+1 {{known only after the loop}}
    %s = tile.map sub %x, %earlier : (!s, f32) -> !s
    %p, %lse = tile.online_softmax %s over j : !s -> f32
    tile.yield %lse : f32
  }
  return %total : f32
}
