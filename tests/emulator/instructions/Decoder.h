// Turns one statement into an Action. Each family of instructions lists its opcodes in a table,
// with a function that takes the modifiers and operands that it understands from a Decoder.
// Whatever it leaves untaken is an error, so nothing is ever ignored by accident.
#pragma once

#include "Fault.h"
#include "instructions/Symbols.h"
#include "machine/Block.h"

namespace attile::emulator {

/// A memory operand.
struct Address {
  uint64_t of(const Warp &warp, unsigned lane) const { return warp.get(base, lane) + offset; }

  Space space = Space::Generic;
  Reg base;
  uint64_t offset = 0;
  std::vector<Reg> coordinates; ///< Those of [map, {x, y}].
};

class Decoder {
public:
  Decoder(const syntax::Statement &statement, Symbols &symbols);

  /// Finds the opcode in the tables and decodes the statement.
  Instruction decode() &&;

  // Modifiers, in any order.
  bool take(std::string_view modifier);
  /// The position in `choices` of the one that is present.
  std::optional<unsigned> takeOneOf(std::initializer_list<std::string_view> choices);
  unsigned require(std::initializer_list<std::string_view> choices);
  /// Takes modifiers that make no difference here.
  void ignore(std::initializer_list<std::string_view> modifiers);
  /// Takes the first modifier that has a digit after `prefix`, or returns an empty string.
  std::string_view takeNumbered(std::string_view prefix);
  Type type();
  Space space();
  /// .rn, .rna, .rz, .rm or .rp.
  Rounding rounding();
  /// Takes .relaxed, .acquire and the like, with their scope. Returns whether there were any.
  bool ordering();

  // Operands, from left to right.
  size_t operandsLeft() const { return statement.operands.size() - operandsTaken; }
  bool atList() const;
  /// `type` says how to read a floating-point literal.
  Reg source(Type type = {});
  Reg destination();
  /// A list in braces, a pair such as d|p, or a single operand. It must have `count` items, if
  /// given.
  std::vector<Reg> sources(Type type = {}, size_t count = 0);
  std::vector<Reg> destinations(size_t count = 0);
  /// Registers that a wgmma may update while earlier ones are still at work on them.
  std::vector<Reg> accumulators(size_t count);
  /// The operands d or d|p. An absent p is the sink.
  std::pair<Reg, Reg> destinationPair();
  Address address(Space space);
  uint64_t immediate();
  unsigned label();
  std::vector<unsigned> jumpTable();
  Reg carry() const { return symbols.carry(); }
  Reg constant(uint64_t value) { return symbols.constant(value); }

  /// Takes a member mask: the instruction waits for those lanes.
  Reg members() { return *(instruction.members = source()); }
  /// The instruction waits for every lane of the warp that has not exited.
  void wholeWarp();
  /// The instruction only copies its source, if that is a register, to its destination.
  void markAsCopy() { instruction.isCopy = !instruction.reads.empty(); }

private:
  const syntax::Operand &nextOperand();
  std::vector<const syntax::Operand *> nextList(size_t count);
  Reg read(const syntax::Operand &operand, Type type = {});
  Reg namedRegister(const syntax::Operand &operand);

  const syntax::Statement &statement;
  Symbols &symbols;
  std::vector<std::string_view> modifiers;
  size_t operandsTaken = 0;
  Instruction instruction;
};

/// An opcode is matched by its longest prefix that a table has, such as "wgmma.fence".
using OpcodeTable = std::map<std::string_view, Action (*)(Decoder &)>;

extern const OpcodeTable kIntegerOpcodes;
extern const OpcodeTable
    kFloatOpcodes; ///< Tried first if the last modifier is a floating-point type.
extern const OpcodeTable kMoveOpcodes, kMemoryOpcodes, kControlOpcodes, kCollectiveOpcodes,
    kBarrierOpcodes, kBulkCopyOpcodes, kWgmmaOpcodes;

/// For hints, and for orderings that the emulator always keeps.
inline void doNothing(Warp &, Mask) {}

} // namespace attile::emulator
