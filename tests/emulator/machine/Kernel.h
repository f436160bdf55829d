// A decoded kernel: what is left of PTX once names and modifiers have been resolved.
#pragma once

#include "machine/Device.h"
#include "ptx/Syntax.h"

#include <functional>
#include <string>

namespace attile::emulator {

class Warp;
using syntax::Space;

/// One bit for each lane of a warp.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};
template <class T>
using Lanes = std::array<T, kLanes>;
using Dim3 = std::array<unsigned, 3>;

inline uint64_t volume(Dim3 size) { return uint64_t{size[0]} * size[1] * size[2]; }

/// A place in a warp's register file. Constants and special registers have places too.
struct Reg {
  uint32_t slot = 0;
  bool wide = false;    ///< The next slot holds bits 32 to 63.
  bool negated = false; ///< A predicate written as !p.
};

/// Runs an instruction on the given lanes.
using Action = std::function<void(Warp &, Mask)>;

struct Instruction {
  Action action;
  std::optional<Reg> guard;
  std::optional<Reg> members;          ///< The lanes that must all be here before it runs.
  std::vector<uint32_t> reads, writes; ///< Slots, checked against the wgmmas in flight.
  bool isCopy = false;                 ///< From one register to another.
  unsigned line = 0, sourceLine = 0;
  std::string_view opcode;
};

/// Computes a special register such as %tid.x.
using SpecialValue = std::function<uint32_t(const Warp &, unsigned lane)>;

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<uint32_t> initialSlots; ///< A constant, or poison.
  std::vector<std::string_view> slotNames;
  std::vector<std::pair<Reg, SpecialValue>> specials;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0, localBytes = 0, staticSharedBytes = 0;
  uint32_t dynamicSharedLimit = 0; ///< Raised by cuFuncSetAttribute.
  uint64_t maxThreads = kMaxWarps * kLanes;
  std::optional<Dim3> requiredThreads;
  unsigned maxRegisters = 255;
};

} // namespace attile::emulator
