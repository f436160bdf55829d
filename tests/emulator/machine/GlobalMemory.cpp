#include "machine/GlobalMemory.h"

#include "Fault.h"
#include "machine/Device.h"

#include <cstdlib>

namespace attile::emulator {

uint64_t GlobalMemory::allocate(uint64_t bytes) {
  constexpr uint64_t kAlignment = 256, kCapacity = uint64_t{1} << 32;
  if (bytes == 0)
    fail(Status::InvalidValue, "an allocation cannot be empty");
  // The padding keeps a small overrun from landing in the next allocation.
  void *data = bytes > kCapacity
                   ? nullptr
                   : std::aligned_alloc(kAlignment, (bytes / kAlignment + 2) * kAlignment);
  if (!data)
    fail(Status::OutOfMemory, "cannot allocate {} bytes", bytes);
  poison(static_cast<uint8_t *>(data), bytes);
  const auto address = reinterpret_cast<uint64_t>(data);
  allocations.insert(address);
  add(address, bytes);
  return address;
}

void GlobalMemory::free(uint64_t address) {
  if (!allocations.erase(address))
    fail(Status::InvalidValue, "{:#x} is not the start of an allocation", address);
  uint8_t *data = at(address, 1);
  remove(address);
  std::free(data);
}

void GlobalMemory::remove(uint64_t address) {
  // Of several ranges with this start, the shortest goes: the others cover its owner's bytes.
  const auto range = ranges.lower_bound({address, 0});
  if (range == ranges.end() || range->first != address)
    fail(Status::NotRegistered, "{:#x} is not the start of a registered range", address);
  ranges.erase(range);
  recent = {};
}

uint8_t *GlobalMemory::around(uint64_t address, uint64_t bytes) {
  const auto next = ranges.upper_bound({address, UINT64_MAX});
  const uint64_t before =
      next != ranges.end() && next->first < address + bytes ? next->first - address : 0;
  return at(address + before, 1) - before;
}

GlobalMemory::Range GlobalMemory::find(uint64_t address, uint64_t bytes) const {
  const auto nearest = std::make_reverse_iterator(ranges.upper_bound({address, UINT64_MAX}));
  for (auto range = nearest; range != ranges.rend(); ++range)
    if (holds(*range, address, bytes))
      return *range;
  if (nearest == ranges.rend())
    fail(Status::IllegalAddress, "stray access: {} bytes at {:#x} are below all device memory",
         bytes, address);
  fail(Status::IllegalAddress, "stray access: {} bytes at offset {} of the {}-byte range at {:#x}",
       bytes, address - nearest->first, nearest->second, nearest->first);
}

} // namespace attile::emulator
