// Loads, stores and atomics.
#include "instructions/Decoder.h"

#include <cmath>
#include <cstring>

namespace attile::emulator {
namespace {

void ignoreCacheHints(Decoder &d) {
  d.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal",
            "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate",
            "L2::64B", "L2::128B", "L2::256B"});
}

/// What ld, st, atom and red have in common.
struct Transfer {
  explicit Transfer(Decoder &d)
      : type(d.type()), space(d.space()), strong(d.ordering()), hinted(d.take("L2::cache_hint")) {
    if (const std::optional<unsigned> width = d.takeOneOf({"v2", "v4", "v8"}))
      count = 2u << *width;
    ignoreCacheHints(d);
    if (count * type.bytes() - 1 >= kChunkBytes)
      fail(Status::InvalidPtx, "an access has from 1 to 16 bytes");
  }

  void takeCachePolicy(Decoder &d) const {
    if (hinted)
      d.source();
  }
  uint8_t *locate(Warp &warp, const Address &address, unsigned lane, Access::Kind kind) const {
    const bool synchronises = strong && space != Space::Param;
    return warp.access(space, address.of(warp, lane), count * type.bytes(),
                       synchronises ? Access::Atomic : kind);
  }
  uint64_t load(const uint8_t *data, size_t i) const {
    uint64_t value = 0;
    std::memcpy(&value, data + i * type.bytes(), type.bytes());
    return type.isSigned() ? type.extend(value) : value;
  }
  void store(uint8_t *data, size_t i, uint64_t value) const {
    std::memcpy(data + i * type.bytes(), &value, type.bytes());
  }

  Type type;
  Space space;
  bool strong, hinted;
  unsigned count = 1;
};

Action decodeLoad(Decoder &d) {
  const Transfer transfer(d);
  const std::vector<Reg> results = d.destinations(transfer.count);
  const Address address = d.address(transfer.space);
  transfer.takeCachePolicy(d);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      const uint8_t *data = transfer.locate(warp, address, lane, Access::Read);
      for (size_t i = 0; i < results.size(); ++i)
        warp.set(results[i], lane, transfer.load(data, i));
    });
  };
}

Action decodeStore(Decoder &d) {
  const Transfer transfer(d);
  const Address address = d.address(transfer.space);
  const std::vector<Reg> values = d.sources(transfer.type, transfer.count);
  transfer.takeCachePolicy(d);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      uint8_t *data = transfer.locate(warp, address, lane, Access::Write);
      for (size_t i = 0; i < values.size(); ++i)
        transfer.store(data, i, warp.get(values[i], lane));
    });
  };
}

enum class Update : uint8_t { Add, Min, Max, And, Or, Xor, Inc, Dec, Exchange, CompareAndSwap };

uint64_t updatedFloat(Update update, Type type, uint64_t old, uint64_t operand, bool flush) {
  const auto flushed = [&](uint64_t bits) { return flush ? flushSubnormal(bits, type) : bits; };
  uint64_t packed = 0;
  for (unsigned shift = 0; shift < type.bytes() * 8; shift += type.bits) {
    const double a = decodeFloat(flushed(old >> shift), type),
                 b = decodeFloat(flushed(operand >> shift), type);
    const double value = update == Update::Add   ? a + b
                         : update == Update::Min ? std::fmin(a, b)
                                                 : std::fmax(a, b);
    packed |= flushed(encodeFloat(value, type)) << shift;
  }
  return packed;
}

uint64_t updatedInteger(Update update, Type type, uint64_t old, uint64_t operand, uint64_t swap) {
  const bool below =
      type.isSigned() ? static_cast<int64_t>(old) < static_cast<int64_t>(operand) : old < operand;
  switch (update) {
  case Update::Add: return old + operand;
  case Update::Min: return below ? old : operand;
  case Update::Max: return below ? operand : old;
  case Update::And: return old & operand;
  case Update::Or: return old | operand;
  case Update::Xor: return old ^ operand;
  case Update::Inc: return below ? old + 1 : 0;
  case Update::Dec: return old == 0 || old > operand ? operand : old - 1;
  case Update::Exchange: return operand;
  case Update::CompareAndSwap: return old == operand ? swap : old;
  }
  return old;
}

template <bool Returns>
Action decodeAtomic(Decoder &d) {
  const Transfer transfer(d);
  const Type type = transfer.type;
  const auto update =
      Update(d.require({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  const bool flush = !d.take("noftz") && type.kind == Type::F32 && transfer.space != Space::Shared;
  const std::vector<Reg> results = Returns ? d.destinations(transfer.count) : std::vector<Reg>();
  const Address address = d.address(transfer.space);
  const std::vector<Reg> operands = d.sources(type, transfer.count);
  const Reg swap = update == Update::CompareAndSwap ? d.source(type) : operands[0];
  transfer.takeCachePolicy(d);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      uint8_t *data = transfer.locate(warp, address, lane, Access::Atomic);
      for (size_t i = 0; i < operands.size(); ++i) {
        const uint64_t old = transfer.load(data, i), operand = warp.get(operands[i], lane);
        transfer.store(data, i,
                       type.isFloat() ? updatedFloat(update, type, old, operand, flush)
                                      : updatedInteger(update, type, old, type.extend(operand),
                                                       warp.get(swap, lane)));
        if (Returns)
          warp.set(results[i], lane, old);
      }
    });
  };
}

Action decodeConvertAddress(Decoder &d) {
  const bool fromGeneric = d.take("to");
  const uint64_t window = windowOf(d.space());
  d.type();
  const Reg result = d.destination(), source = d.source();
  return [=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> addresses = warp.read(source);
    for (uint64_t &address : addresses)
      address += fromGeneric ? -window : window;
    warp.write(result, addresses, lanes);
  };
}

Action decodePrefetch(Decoder &d) {
  d.ignore({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  d.address(d.space());
  return doNothing;
}

/// ldmatrix and stmatrix. Lane 8m + r holds the address of row r of matrix m.
template <Access::Kind Kind>
Action decodeMatrixTransfer(Decoder &d) {
  d.wholeWarp();
  d.require({"m8n8"}), d.require({"b16"});
  const unsigned count = 1u << d.require({"x1", "x2", "x4"});
  const bool transposed = d.take("trans");
  const Space space = d.space();
  std::vector<Reg> fragments = Kind == Access::Read ? d.destinations(count) : std::vector<Reg>();
  const Address address = d.address(space);
  if (Kind == Access::Write)
    fragments = d.sources({}, count);
  return [=](Warp &warp, Mask lanes) {
    if (lanes != kAllLanes)
      fail(Status::IllegalInstruction, "it needs a whole warp, but some lanes have exited");
    Lanes<uint8_t *> rows;
    warp.forEach(kAllLanes >> (kLanes - 8 * count), [&](unsigned lane) {
      rows[lane] = warp.access(space, address.of(warp, lane), kChunkBytes, Kind);
    });
    for (size_t matrix = 0; matrix < count; ++matrix) {
      // Lane after lane, a fragment holds its matrix row after row.
      auto *fragment = reinterpret_cast<uint8_t *>(warp[fragments[matrix]].data());
      for (size_t row = 0; row < 8; ++row)
        for (size_t column = 0; column < 8; ++column) {
          uint8_t *inMemory = rows[8 * matrix + row] + 2 * column;
          uint8_t *inRegister = fragment + 2 * (transposed ? 8 * column + row : 8 * row + column);
          Kind == Access::Read ? std::memcpy(inRegister, inMemory, 2)
                               : std::memcpy(inMemory, inRegister, 2);
        }
    }
  };
}

} // namespace

const OpcodeTable kMemoryOpcodes = {
    {"ld", decodeLoad},
    {"ldu", decodeLoad},
    {"st", decodeStore},
    {"atom", decodeAtomic<true>},
    {"red", decodeAtomic<false>},
    {"cvta", decodeConvertAddress},
    {"prefetch", decodePrefetch},
    {"ldmatrix", decodeMatrixTransfer<Access::Read>},
    {"stmatrix", decodeMatrixTransfer<Access::Write>},
};

} // namespace attile::emulator
