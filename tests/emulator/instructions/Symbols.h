// Resolves the names in one kernel: gives registers their slots and variables their addresses.
#pragma once

#include "machine/Kernel.h"

namespace attile::emulator {

/// The addresses of a module's .global and .const variables.
using GlobalAddresses = std::map<std::string_view, uint64_t>;

class Symbols {
public:
  /// Lays out the parameters, local memory and shared memory of `kernel`.
  Symbols(const syntax::Module &module, const syntax::Entry &entry, const GlobalAddresses &globals,
          Kernel &kernel);

  std::optional<Reg> findRegister(std::string_view name, unsigned scope);
  /// The space of a variable, and its address there.
  std::optional<std::pair<Space, uint64_t>> findVariable(std::string_view name) const;
  unsigned label(std::string_view name, unsigned scope) const;
  std::vector<unsigned> jumpTable(std::string_view name, unsigned scope) const;
  Reg constant(uint64_t value);
  /// Takes the results that are written to _.
  Reg sink() const { return discarded; }
  /// The flag that add.cc writes and addc reads.
  Reg carry() const { return carryFlag; }

private:
  Reg allocate(std::string_view name, bool wide,
               uint64_t initial = uint64_t{kPoison} << 32 | kPoison);
  void place(const syntax::Variable &variable);

  const syntax::Entry &entry;
  Kernel &kernel;
  Reg discarded, carryFlag;
  std::map<std::pair<unsigned, std::string_view>, Reg> registers; ///< By declaring scope and name.
  std::map<uint64_t, Reg> constants;
  std::map<std::string_view, std::pair<Space, uint64_t>> variables;
};

} // namespace attile::emulator
