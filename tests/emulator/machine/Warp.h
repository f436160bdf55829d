// Thirty-two threads that run together. Lanes that branch apart form separate paths; the path
// that is furthest behind runs first, and paths join when they reach the same instruction.
#pragma once

#include "machine/Kernel.h"
#include "machine/SharedMemory.h"

#include <deque>

namespace attile::emulator {

class Block;

/// Generic addresses hold the space in their top byte. Host pointers, which are global, have 0.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0 : static_cast<uint64_t>(space) << 56;
}

/// A warp's wgmmas. They are computed when issued, but their results are off limits until waited
/// for.
struct MmaQueue {
  struct Use {
    uint32_t group = 0, line = 0;
  };
  bool fenced = false;
  uint32_t issued = 0, committed = 0, retired = 0; ///< Groups, numbered from 1.
  std::vector<Use> writing, reading;               ///< For each slot, the last wgmma to use it.
};

/// A bulk store whose thread has not waited for it.
struct BulkStore {
  unsigned lane, line;
  uint32_t time;     ///< Of the warp's storeAgent.
  uint32_t group;    ///< Among those of its thread, from 1.
  uint64_t work;     ///< For Block::complete.
  bool read = false; ///< The thread has waited for it to read its source.
};

/// One chunk of shared memory, and the global bytes that go with its start. The rest is zeros, or
/// out of bounds.
struct Piece {
  uint32_t shared;
  uint32_t bytes = 0;
  uint8_t *global = nullptr;
};

class Warp {
public:
  Warp(Block &block, unsigned index) : block(block), index(index) {}

  void reset();
  bool finished() const { return paths.empty(); }
  bool runnable() const;
  /// Runs up to `limit` instructions, and returns how many.
  unsigned run(unsigned limit);
  /// One line for each path, saying where it is and what it waits for.
  std::string describePaths() const;

  // Registers.
  Lanes<uint32_t> &operator[](Reg reg) { return slots[reg.slot]; }
  uint64_t get(Reg reg, unsigned lane) const {
    return slots[reg.slot][lane] | (reg.wide ? uint64_t{slots[reg.slot + 1][lane]} << 32 : 0);
  }
  void set(Reg reg, unsigned lane, uint64_t value) {
    slots[reg.slot][lane] = value;
    if (reg.wide)
      slots[reg.slot + 1][lane] = value >> 32;
  }
  /// Element `part` of each lane's value, extended to 64 bits.
  Lanes<uint64_t> read(Reg reg, Type type = {Type::Unsigned, 64}, unsigned part = 0) const;
  void write(Reg reg, const Lanes<uint64_t> &values, Mask lanes);
  void write(Reg reg, const Lanes<uint32_t> &values, Mask lanes);
  /// An operand that must be the same in all of `lanes`.
  uint64_t uniform(Reg reg, Mask lanes) const;
  /// The lanes in which a predicate holds.
  Mask test(Reg predicate) const;
  void setPredicate(Reg predicate, Mask values, Mask lanes);

  /// Calls `body` on each lane, which is then the thread that a fault names.
  template <class Body>
  void forEach(Mask lanes, Body body) {
    for (; lanes; lanes &= lanes - 1)
      body(currentLane = std::countr_zero(lanes));
  }

  // Memory.
  /// Checks an ordinary access by the current lane, which must be aligned to its size.
  uint8_t *access(Space space, uint64_t address, unsigned bytes, Access::Kind kind);
  /// Describes an access by the current instruction.
  Access stamp(Access::Kind kind, Agent agent, uint32_t time, unsigned span = 0) const {
    return {kind, agent, time, line(), static_cast<uint8_t>(index), static_cast<uint8_t>(span)};
  }
  /// Hands what this warp knows and has done to whoever later joins `signal`.
  void release(Clock &signal);
  void fenceProxy();

  // Control.
  unsigned line() const { return current->line; }
  Mask live() const { return liveLanes; }
  void jump(Mask lanes, unsigned target) { branches.push_back({target, lanes}); }
  void exit(Mask lanes);
  /// Leaves the current instruction to be run again once something in the block has changed.
  void stall(std::string awaited) { stalledOn = std::move(awaited); }

  Block &block;
  const unsigned index;
  Clock clock;
  MmaQueue mma;
  std::deque<BulkStore> stores;
  std::vector<Piece> copies; ///< Its `cp.async`s that no mbarrier tracks yet.
  uint32_t storesIssued = 0;
  Lanes<uint32_t> storeGroups{};        ///< Committed by each thread.
  std::optional<unsigned> atBarrier;    ///< The named barrier at which it has arrived and waits.
  std::optional<unsigned> barrierVotes; ///< Set, to the true predicates counted, when that opens.
  unsigned registerCount = 0;           ///< For each thread, as setmaxnreg leaves it.

private:
  struct Path {
    unsigned pc;
    Mask lanes;
    uint64_t stalledAt = 0; ///< The block's version when it last stalled.
    std::string awaited;
  };

  void step(Path &path);
  void execute(const Path &path, Mask active);
  void checkRegistersInFlight();
  void joinPaths();

  std::vector<Lanes<uint32_t>> slots;
  std::vector<uint8_t> local;
  std::vector<Path> paths; ///< By rising pc.
  Mask liveLanes = 0;

  // The instruction being run, and what it has asked for.
  const Instruction *current = nullptr;
  unsigned currentLane = 0;
  std::vector<Path> branches;
  std::string stalledOn;
};

} // namespace attile::emulator
