// Attention written by hand in the warp dialect, so that the lowering and the back end are tested
// with no scheduling pass in front of them. It is the classic Hopper loop: bf16, a head size of
// 128, tiles of 128 queries by 128 keys, and a running maximum.
//
// RUN: attile-opt %s --lower-device --emit=ptx | FileCheck %s
// RUN: attile-opt %s --lower-device --emit=program -o %t
// RUN: %run_attention %t | FileCheck %s --check-prefix=RESULT
//
// To time it on a GPU, give the program to `run-attention --gpu --time`.

// RESULT: passed

// [batch, token, head, feature], and [batch, head, token].
!heads = !tile.tensor<rank 4, bf16, unit 3, aligned, narrow>
!per_row = !tile.tensor<rank 3, f32, unit 2, aligned, narrow>

// An accumulator of the tensor cores. Each of eight warps has 16 rows, a quad of threads shares a
// row, and a thread holds two neighbours out of every eight columns.
#rows = #warp.layout<t 8 / 4, r 2, t 8 / 32>
#columns = #warp.layout<r 2, t 4 / 1, r 16>
#quad = #warp.layout<t 4 / 1>

// `i` counts queries, `j` keys, `d` the features of a key and `e` those of a value.
!queries = !tile.of<[d:128 as #columns, i:128 as #rows], bf16>
!scores = !tile.of<[i:128 as #rows, j:128 as #columns], f32>
!weights = !tile.of<[i:128 as #rows, j:128 as #columns], bf16>
!sums = !tile.of<[e:128 as #columns, i:128 as #rows], f32>
!results = !tile.of<[e:128 as #columns, i:128 as #rows], bf16>
!row = !tile.of<[i:128 as #rows], f32>
!positions = !tile.of<[i:128 as #rows], i32>
// A row's total stays in four parts, one for each of its threads, until the loop ends.
!parts = !tile.of<[i:128 as #rows, part:4 as #quad], f32>

!q_tile = !warp.buffer<[i:128, d:128], bf16, swizzle 128>
!k_tile = !warp.buffer<[j:128, d:128], bf16, swizzle 128>
!v_tile = !warp.buffer<[j:128, e:128], bf16, swizzle 128>
!q_ring = !warp.ring<1 of !q_tile>
!k_ring = !warp.ring<2 of !k_tile>
!v_ring = !warp.ring<2 of !v_tile>

// The host: checks, tensor maps and one launch. k and v have the shape of q.
func.func @attention(%q: !heads {tile.parameter = 0}, %k: !heads {tile.parameter = 1},
                     %v: !heads {tile.parameter = 2}) -> (!heads, !per_row) {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  %batch = tile.dim %q, 0 : !heads
  %tokens = tile.dim %q, 1 : !heads
  %heads = tile.dim %q, 2 : !heads
  %tail = tile.map mod %tokens, %c128 : (i64, i64) -> i64
  %whole = tile.map eq %tail, %c0 : (i64, i64) -> i1
  tile.assert %whole, "the length must be a multiple of 128" : i1

  %out = tile.alloc[%batch, %tokens, %heads, %c128] : !heads
  %lse = tile.alloc[%batch, %heads, %tokens] : !per_row
  // A box is one panel: 64 features, which fill the 128 bytes of the swizzle.
  %q_map = warp.tensor_map %q dims [3, 2, 1, 0] extents [%c128, %heads, %tokens, %batch]
      box [64, 1, 128, 1] swizzle 128 : !heads
  %k_map = warp.tensor_map %k dims [3, 2, 1, 0] extents [%c128, %heads, %tokens, %batch]
      box [64, 1, 128, 1] swizzle 128 : !heads
  %v_map = warp.tensor_map %v dims [3, 2, 1, 0] extents [%c128, %heads, %tokens, %batch]
      box [64, 1, 128, 1] swizzle 128 : !heads
  %out_map = warp.tensor_map %out dims [3, 2, 1, 0] extents [%c128, %heads, %tokens, %batch]
      box [64, 1, 16, 1] swizzle 128 : !heads

  // An item is one tile of one head's queries. Blocks stay resident, and take items in turn.
  %tiles = tile.map floordiv %tokens, %c128 : (i64, i64) -> i64
  %all_heads = tile.map mul %batch, %heads : (i64, i64) -> i64
  %items = tile.map mul %all_heads, %tiles : (i64, i64) -> i64
  %processors = warp.multiprocessors
  %blocks = tile.map min %items, %processors : (i64, i64) -> i64
  %heads32 = tile.cast %heads : i64 -> i32
  %tiles32 = tile.cast %tiles : i64 -> i32
  %items32 = tile.cast %items : i64 -> i32
  %blocks32 = tile.cast %blocks : i64 -> i32
  warp.launch @device::@classic blocks %blocks threads 384 shared 196688 overlap
      (%q_map, %k_map, %v_map, %out_map, %lse, %heads32, %tiles32, %items32, %blocks32)
      : !warp.tensor_map, !warp.tensor_map, !warp.tensor_map, !warp.tensor_map, !per_row,
        i32, i32, i32, i32
  return %out, %lse : !heads, !per_row
}

module @device {
// CHECK: .entry classic(
// CHECK: .maxntid 384
func.func @classic(%q_map: !warp.tensor_map, %k_map: !warp.tensor_map, %v_map: !warp.tensor_map,
                   %out_map: !warp.tensor_map, %lse: !per_row,
                   %heads: i32, %tiles: i32, %items: i32, %blocks: i32)
    attributes {warp.threads = 384, warp.workers = 256} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c128 = arith.constant 128 : i32
  %block = warp.block_index

  // Shared memory: five slots of 32 KB, 32 KB for the results, and then the slots' barriers.
  // CHECK-COUNT-10: mbarrier.init
  // CHECK: griddepcontrol.wait
  %qs = warp.ring at 0 barriers 196608 : !q_ring
  %ks = warp.ring at 32768 barriers 196624 : !k_ring
  %vs = warp.ring at 98304 barriers 196656 : !v_ring
  warp.sync everyone
  warp.follow

  // The third warpgroup gives its registers away, and one of its warps fetches.
  warp.role 4 from 8 {
    warp.registers 24
    // CHECK-DAG: setmaxnreg.dec.sync.aligned.u32 24
    // CHECK-DAG: cp.async.bulk.tensor.4d.shared::cluster.global
    warp.role 1 from 8 {
      scf.for %item = %block to %items step %blocks : i32 {
        %tile = tile.map mod %item, %tiles {tile.nonnegative} : (i32, i32) -> i32
        %pair = tile.map floordiv %item, %tiles {tile.nonnegative} : (i32, i32) -> i32
        %h = tile.map mod %pair, %heads {tile.nonnegative} : (i32, i32) -> i32
        %b = tile.map floordiv %pair, %heads {tile.nonnegative} : (i32, i32) -> i32
        %i = tile.map mul %tile, %c128 : (i32, i32) -> i32
        warp.fill %qs from %q_map[%c0, %h, %i, %b] : !q_ring
        scf.for %turn = %c0 to %tiles step %c1 : i32 {
          %j = tile.map mul %turn, %c128 : (i32, i32) -> i32
          warp.fill %ks from %k_map[%c0, %h, %j, %b] : !k_ring
          warp.fill %vs from %v_map[%c0, %h, %j, %b] : !v_ring
        }
      }
    }
  }

  // Two warpgroups compute, with 64 queries each.
  // CHECK: setmaxnreg.inc.sync.aligned.u32 240
  warp.role 8 from 0 {
    warp.registers claim 240
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1.0 : f32
    %ln2 = arith.constant 0.693147182 : f32
    // log2(e) / sqrt(128): exponents are in base 2.
    %factor = arith.constant 0.127517432 : f32
    warp.pass_turn opening

    scf.for %item = %block to %items step %blocks : i32 {
      // The queries move to registers, which frees their slot for the next item's.
      // CHECK-COUNT-8: ldmatrix.sync.aligned.m8n8.x4
      %q_tile = warp.acquire %qs : !q_ring
      %q = warp.read %q_tile : !q_tile -> !queries
      warp.release %q_tile : !q_tile

      // The first tile of keys has no earlier product to overlap, and nothing to rescale.
      // CHECK-COUNT-8: wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16
      // CHECK: wgmma.wait_group.sync.aligned 0
      // CHECK-COUNT-64: ex2.approx.ftz.f32
      %k0 = warp.acquire %ks : !k_ring
      warp.take_turn
      %scoring0 = warp.mma %q, %k0 over d : (!queries, !k_tile) -> !warp.pending<!scores>
      warp.pass_turn
      %s0 = warp.wait %scoring0 : !warp.pending<!scores>
      warp.release %k0 : !k_tile
      %largest0 = tile.reduce max_number %s0 over j : !scores -> !row
      %top0 = tile.map mul %largest0, %factor : (!row, f32) -> !row
      %down0 = tile.map neg %top0 : (!row) -> !row
      %x0 = tile.map fma %s0, %factor, %down0 : (!scores, f32, !row) -> !scores
      %w0 = tile.map exp2_flush %x0 : (!scores) -> !scores
      %total0 = tile.reduce add %w0 over j : !scores -> !parts
      %p0 = tile.cast %w0 : !scores -> !weights
      %acc0 = tile.broadcast %zero : f32 -> !sums

      // Each turn starts this tile's scores and the last tile's weighted values together.
      %state:4 = scf.for %turn = %c1 to %tiles step %c1
          iter_args(%p = %p0, %top = %top0, %total = %total0, %acc = %acc0)
          -> (!weights, !row, !parts, !sums) : i32 {
        // CHECK: bar.sync
        // CHECK-COUNT-8: wgmma.mma_async
        // CHECK: wgmma.commit_group
        // CHECK-NOT: wgmma.wait_group
        // CHECK-COUNT-8: wgmma.mma_async
        // CHECK: wgmma.commit_group
        // CHECK: bar.arrive
        %k = warp.acquire %ks : !k_ring
        %v = warp.acquire %vs : !v_ring
        warp.take_turn
        %scoring = warp.mma %q, %k over d : (!queries, !k_tile) -> !warp.pending<!scores>
        %summing = warp.mma %p, %v over j into %acc
            : (!weights, !v_tile, !sums) -> !warp.pending<!sums>
        warp.pass_turn

        // The maximum is taken while the second product still runs.
        // CHECK: wgmma.wait_group.sync.aligned 1
        // CHECK: shfl.sync.bfly
        %s = warp.wait %scoring leaving 1 : !warp.pending<!scores>
        warp.release %k : !k_tile
        %largest = tile.reduce max_number %s over j : !scores -> !row
        %scaled = tile.map mul %largest, %factor : (!row, f32) -> !row
        %next_top = tile.map max_number %top, %scaled : (!row, !row) -> !row
        %fall = tile.map sub %top, %next_top : (!row, !row) -> !row
        %shrink = tile.map exp2_flush %fall : (!row) -> !row

        // The new weights take the registers of the old, so that product must end first.
        // CHECK: wgmma.wait_group.sync.aligned 0
        %sums = warp.wait %summing : !warp.pending<!sums>
        warp.release %v : !v_tile
        %next_acc = tile.map mul %sums, %shrink : (!sums, !row) -> !sums
        %down = tile.map neg %next_top : (!row) -> !row
        %x = tile.map fma %s, %factor, %down : (!scores, f32, !row) -> !scores
        %w = tile.map exp2_flush %x : (!scores) -> !scores
        %added = tile.reduce add %w over j : !scores -> !parts
        %next_total = tile.map fma %total, %shrink, %added : (!parts, !row, !parts) -> !parts
        %next_p = tile.cast %w : !scores -> !weights
        scf.yield %next_p, %next_top, %next_total, %next_acc : !weights, !row, !parts, !sums
      }

      // The last tile's weighted values.
      %v = warp.acquire %vs : !v_ring
      %summing = warp.mma %state#0, %v over j into %state#3
          : (!weights, !v_tile, !sums) -> !warp.pending<!sums>
      %sums = warp.wait %summing : !warp.pending<!sums>
      warp.release %v : !v_tile

      %tile = tile.map mod %item, %tiles {tile.nonnegative} : (i32, i32) -> i32
      %pair = tile.map floordiv %item, %tiles {tile.nonnegative} : (i32, i32) -> i32
      %h = tile.map mod %pair, %heads {tile.nonnegative} : (i32, i32) -> i32
      %b = tile.map floordiv %pair, %heads {tile.nonnegative} : (i32, i32) -> i32
      %i = tile.map mul %tile, %c128 : (i32, i32) -> i32

      %total = tile.reduce add %state#2 over part : !parts -> !row
      %inverse = tile.map div %one, %total : (f32, !row) -> !row
      %means = tile.map mul %sums, %inverse : (!sums, !row) -> !sums
      %results = tile.cast %means : !sums -> !results
      warp.send %results to %out_map[%c0, %h, %i, %b] rows 2 via 2 panels of 128 at 163840
          : !results

      %log = tile.map log2 %total : (!row) -> !row
      %exponent = tile.map add %state#1, %log : (!row, !row) -> !row
      %natural = tile.map mul %exponent, %ln2 : (!row, f32) -> !row
      %rows = tile.positions %i : i32 -> !positions
      tile.store %natural, %lse[%b, %h, %rows] : !row, !per_row[i32, i32, !positions]
    }
    warp.drain
  }
  return
}
}
