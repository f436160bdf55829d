// The tensor memory accelerator, and `cp.async`. A copy is checked when it is issued, and lands at
// a random later time.
#include "instructions/Mbarrier.h"
#include "machine/TensorMap.h"

#include <cstring>

#include <atomic>

namespace attile::emulator {
namespace {

struct Copy {
  std::vector<Piece> pieces;
  unsigned span = 0;
};

void requireAligned(const char *what, uint64_t value, unsigned alignment) {
  if (value % alignment)
    fail(Status::MisalignedAddress, "misaligned access: {} is {:#x}, not a multiple of {}", what,
         value, alignment);
}

TensorMap readTensorMap(Warp &warp, uint64_t address) {
  requireAligned("the address of the tensor map", address, TensorMap::kAlignment);
  std::array<uint64_t, sizeof(TensorMap) / 8> words;
  for (size_t i = 0; i < words.size(); ++i)
    std::memcpy(&words[i], warp.access(Space::Generic, address + 8 * i, 8, Access::Read), 8);
  const auto map = std::bit_cast<TensorMap>(words);
  if (map.magic != TensorMap::kMagic)
    fail(Status::IllegalInstruction, "{:#x} does not hold a tensor map from cuTensorMapEncodeTiled",
         address);
  return map;
}

Copy planBox(Warp &warp, unsigned lane, const Address &tensor, uint32_t shared, bool stores) {
  const TensorMap map = readTensorMap(warp, tensor.of(warp, lane));
  if (map.rank != tensor.coordinates.size())
    fail(Status::IllegalInstruction, "the tensor map has {} dimensions", map.rank);
  std::array<int64_t, TensorMap::kMaxRank> corner{};
  uint32_t rows = 1;
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    corner[axis] = static_cast<int32_t>(warp[tensor.coordinates[axis]][lane]);
    if (stores && corner[axis] < 0)
      fail(Status::IllegalInstruction, "a store cannot start at the negative coordinate {}",
           corner[axis]);
    rows *= axis ? map.box[axis] : 1;
  }
  const int64_t rowBytes = int64_t{map.box[0]} * map.elementBytes,
                start = corner[0] * map.elementBytes;
  const auto end = static_cast<int64_t>(map.sizes[0] * map.elementBytes);
  requireAligned("the box in shared memory", shared, 128);
  requireAligned("the innermost coordinate in bytes", start, kChunkBytes);
  if (map.span != kChunkBytes && rowBytes != map.span)
    fail(Status::NotSupported,
         "the emulator needs a swizzled box to be as wide as its span of {} bytes, not {}",
         map.span, rowBytes);

  Copy copy{.span = map.span};
  copy.pieces.reserve(rows * rowBytes / kChunkBytes);
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t address = map.address;
    bool inside = true;
    for (uint32_t axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
      const uint64_t coordinate = corner[axis] + int64_t{rest % map.box[axis]} * map.steps[axis];
      inside &= coordinate < map.sizes[axis];
      address += coordinate * map.strides[axis];
    }
    for (int64_t at = start; at < start + rowBytes; at += kChunkBytes, shared += kChunkBytes) {
      Piece &piece = copy.pieces.emplace_back(swizzle(shared, map.span));
      if (inside && at >= 0 && at < end) {
        piece.bytes = std::min<int64_t>(end - at, kChunkBytes);
        piece.global = warp.block.launch.global.at(address + at, piece.bytes);
      }
    }
  }
  return copy;
}

Copy planRange(Warp &warp, uint64_t global, uint32_t shared, uint32_t bytes) {
  requireAligned("the global address", global, kChunkBytes);
  requireAligned("the shared address", shared, kChunkBytes);
  requireAligned("the size", bytes, kChunkBytes);
  uint8_t *data = warp.block.launch.global.at(global, bytes);
  Copy copy;
  for (uint32_t at = 0; at < bytes; at += kChunkBytes)
    copy.pieces.push_back({shared + at, kChunkBytes, data + at});
  return copy;
}

void startLoad(Warp &warp, Copy copy, Mbarrier &barrier) {
  Block &block = warp.block;
  const Access access = warp.stamp(Access::BulkWrite, barrier.agent, Access::kInFlight, copy.span);
  for (const Piece &piece : copy.pieces)
    block.shared.touch(piece.shared, kChunkBytes, access, warp.clock);
  block.defer([&block, &barrier, access, pieces = std::move(copy.pieces)] {
    barrier.lastLoad = access;
    barrier.lastLoad.time = barrier.phases + 1;
    for (const Piece &piece : pieces) {
      uint8_t *chunk = block.shared.land(piece.shared, barrier.lastLoad.time);
      std::fill(std::copy_n(piece.global, piece.bytes, chunk), chunk + kChunkBytes, 0);
    }
    barrier.pendingBytes -= static_cast<int64_t>(pieces.size() * kChunkBytes);
    block.advance(barrier);
  });
}

template <typename Bits>
void addFloats(const uint8_t *terms, const Piece &piece, Type::Kind kind) {
  const Type type = {kind, 8 * sizeof(Bits)};
  for (uint32_t at = 0; at < piece.bytes; at += sizeof(Bits)) {
    Bits term = 0;
    std::memcpy(&term, terms + at, sizeof(Bits));
    const std::atomic_ref sum(*reinterpret_cast<Bits *>(piece.global + at));
    for (Bits old = sum; !sum.compare_exchange_weak(
             old, encodeFloat(decodeFloat(old, type) + decodeFloat(term, type), type));) {
    }
  }
}

void startStore(Warp &warp, unsigned lane, Copy copy, std::optional<Type::Kind> adds = {}) {
  // The source can be read now: whoever overwrites it before the wait is reported.
  const Access access =
      warp.stamp(Access::BulkRead, storeAgent(warp.index), ++warp.storesIssued, copy.span);
  std::vector<std::array<uint8_t, kChunkBytes>> chunks(copy.pieces.size());
  for (size_t i = 0; i < chunks.size(); ++i)
    std::copy_n(warp.block.shared.touch(copy.pieces[i].shared, kChunkBytes, access, warp.clock),
                kChunkBytes, chunks[i].begin());
  const uint64_t work =
      warp.block.defer([chunks = std::move(chunks), pieces = std::move(copy.pieces), adds] {
        for (size_t i = 0; i < chunks.size(); ++i)
          if (adds == Type::F32)
            addFloats<uint32_t>(chunks[i].data(), pieces[i], *adds);
          else if (adds)
            addFloats<uint16_t>(chunks[i].data(), pieces[i], *adds);
          else
            std::copy_n(chunks[i].begin(), pieces[i].bytes, pieces[i].global);
      });
  warp.stores.push_back({lane, access.line, access.time, warp.storeGroups[lane] + 1, work});
}

Action decodeCopy(Decoder &d) {
  const unsigned rank = d.take("tensor") ? 1 + d.require({"1d", "2d", "3d", "4d", "5d"}) : 0;
  const bool stores = d.require({"mbarrier::complete_tx::bytes", "bulk_group"});
  d.require({"global"}), d.require({"shared::cta", "shared::cluster"});
  d.ignore({"tile"});
  Address shared = d.address(Space::Shared), global = d.address(Space::Global);
  if (stores)
    std::swap(shared, global);
  if (global.coordinates.size() != rank)
    fail(Status::InvalidPtx, "expected {} coordinates", rank);
  const Reg bytes = rank ? Reg() : d.source();
  const Address barrier = stores ? Address() : d.address(Space::Shared);
  if (d.take("L2::cache_hint"))
    d.source();
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      Copy copy =
          rank ? planBox(warp, lane, global, shared.of(warp, lane), stores)
               : planRange(warp, global.of(warp, lane), shared.of(warp, lane), warp[bytes][lane]);
      if (stores)
        startStore(warp, lane, std::move(copy));
      else
        startLoad(warp, std::move(copy), useMbarrier(warp, barrier, lane));
    });
  };
}

Address decodeBox(Decoder &d) {
  d.require({"tensor"}), d.require({"global"}), d.ignore({"tile"});
  const unsigned rank = 1 + d.require({"1d", "2d", "3d", "4d", "5d"});
  const Address global = d.address(Space::Global);
  if (global.coordinates.size() != rank)
    fail(Status::InvalidPtx, "expected {} coordinates", rank);
  return global;
}

Action decodeReduce(Decoder &d) {
  d.require({"shared::cta"}), d.require({"add"}), d.require({"bulk_group"});
  const Address global = decodeBox(d), shared = d.address(Space::Shared);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      const Type::Kind kind = readTensorMap(warp, global.of(warp, lane)).kind;
      if (kind == Type::Unsigned)
        fail(Status::NotSupported, "the emulator adds only boxes of f32, f16 and bf16");
      startStore(warp, lane, planBox(warp, lane, global, shared.of(warp, lane), true), kind);
    });
  };
}

Action decodeChunkCopy(Decoder &d) {
  d.require({"global"}), d.require({"shared", "shared::cta"});
  d.ignore({"L2::64B", "L2::128B", "L2::256B"});
  const Address shared = d.address(Space::Shared), global = d.address(Space::Global);
  if (d.immediate() != kChunkBytes)
    fail(Status::InvalidPtx, "cp.async.cg copies 16 bytes");
  const Reg size = d.operandsLeft() ? d.source() : d.constant(kChunkBytes);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      const uint32_t to = shared.of(warp, lane), bytes = warp[size][lane];
      requireAligned("the global address", global.of(warp, lane), kChunkBytes);
      requireAligned("the shared address", to, kChunkBytes);
      if (bytes > kChunkBytes)
        fail(Status::IllegalInstruction, "a source size of {} is more than the copy's", bytes);
      // The write may land at once, so whatever read the chunk must have finished.
      warp.access(Space::Shared, to, kChunkBytes, Access::Write);
      warp.copies.push_back(
          {to, bytes, bytes ? warp.block.launch.global.at(global.of(warp, lane), bytes) : nullptr});
    });
  };
}

/// Holding the phase back for an arrival has the same effect as holding it back for bytes.
Action decodeTrack(Decoder &d) {
  d.require({"b64"});
  return [address = d.address(d.space())](Warp &warp, Mask lanes) {
    if (lanes != kAllLanes)
      fail(Status::NotSupported, "the emulator needs a whole warp here");
    Mbarrier &barrier = useMbarrier(warp, address, 0);
    barrier.pendingBytes += static_cast<int64_t>(warp.copies.size() * kChunkBytes);
    startLoad(warp, {std::exchange(warp.copies, {})}, barrier);
  };
}

Action decodeWaitForAll(Decoder &) {
  return [](Warp &warp, Mask) {
    for (const Piece &piece : std::exchange(warp.copies, {})) {
      uint8_t *chunk = warp.access(Space::Shared, piece.shared, kChunkBytes, Access::Write);
      std::fill(std::copy_n(piece.global, piece.bytes, chunk), chunk + kChunkBytes, 0);
    }
  };
}

Action decodeCommit(Decoder &) {
  return [](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) { ++warp.storeGroups[lane]; });
  };
}

Action decodeWait(Decoder &d) {
  return [readOnly = d.take("read"), allowed = d.immediate()](Warp &warp, Mask lanes) {
    std::erase_if(warp.stores, [&](BulkStore &store) {
      if (!(lanes >> store.lane & 1) || store.group + allowed > warp.storeGroups[store.lane])
        return false;
      store.read = true;
      if (!readOnly)
        warp.block.complete(store.work);
      return !readOnly;
    });
    const auto unread = std::ranges::find(warp.stores, false, &BulkStore::read);
    warp.clock.done[storeAgent(warp.index)] =
        unread == warp.stores.end() ? warp.storesIssued : unread->time - 1;
  };
}

} // namespace

const OpcodeTable kBulkCopyOpcodes = {
    {"cp.async.cg", decodeChunkCopy},         {"cp.async.mbarrier.arrive", decodeTrack},
    {"cp.async.wait_all", decodeWaitForAll},  {"cp.async.bulk", decodeCopy},
    {"cp.reduce.async.bulk", decodeReduce},   {"cp.async.bulk.commit_group", decodeCommit},
    {"cp.async.bulk.wait_group", decodeWait},
};

} // namespace attile::emulator
