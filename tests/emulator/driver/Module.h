// A loaded module: PTX text, its decoded kernels and its global variables.
#pragma once

#include "instructions/Symbols.h"
#include "machine/GlobalMemory.h"

namespace attile::emulator {

class Module {
public:
  explicit Module(std::string text, GlobalMemory &memory);
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  Kernel &kernel(std::string_view name);
  /// Frees the global variables.
  void unload(GlobalMemory &memory);

private:
  const std::string ptx; ///< The kernels point into it.
  GlobalAddresses globals;
  std::map<std::string_view, Kernel> kernels;
};

} // namespace attile::emulator
