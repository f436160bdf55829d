// Device memory is host memory. This is the list of the ranges that kernels may touch.
#pragma once

#include <cstdint>
#include <set>
#include <utility>

namespace attile::emulator {

class GlobalMemory {
public:
  /// Returns a new range, full of poison.
  uint64_t allocate(uint64_t bytes);
  void free(uint64_t address);

  /// Ranges may overlap and repeat: each `add` is undone by one `remove`.
  void add(uint64_t address, uint64_t bytes) { ranges.emplace(address, bytes); }
  void remove(uint64_t address);

  /// Faults unless the bytes lie within one range.
  uint8_t *at(uint64_t address, uint64_t bytes) {
    if (!holds(recent, address, bytes))
      recent = find(address, bytes);
    return reinterpret_cast<uint8_t *>(address);
  }
  /// The same if any of the bytes is in a range: a byte is added to by swapping the word around it.
  uint8_t *around(uint64_t address, uint64_t bytes);

private:
  using Range = std::pair<uint64_t, uint64_t>; // Start and length.

  static bool holds(Range range, uint64_t address, uint64_t bytes) {
    return bytes <= range.second && address - range.first <= range.second - bytes;
  }
  Range find(uint64_t address, uint64_t bytes) const;

  std::multiset<Range> ranges;
  std::set<uint64_t> allocations;
  Range recent;
};

} // namespace attile::emulator
