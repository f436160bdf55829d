// A compiled kernel as plain data: what the caches hold and the runtime launches.
#pragma once

#include "compiler/backend/Manifest.h"

namespace attile {

/// What the assembler reports of one device function.
struct Resources {
  std::string function;
  int64_t registers = 0;
  /// Bytes for each thread.
  int64_t spillStores = 0, spillLoads = 0, stack = 0;

  bool operator==(const Resources &) const = default;
};

struct Program {
  std::string arch;
  /// `Schedule::str()`.
  std::string schedule;
  std::string ptx;
  /// Empty if it was not assembled; the driver then compiles `ptx`.
  std::string cubin;
  /// One for each device function; empty if it was not assembled.
  std::vector<Resources> resources;
  /// Why the next schedule should be tried: the assembler serialised `wgmma`, ignored `setmaxnreg`
  /// or spilled heavily. Usually empty. Such a program is slow, but correct.
  std::string setback;
  /// Each optimisation that declined, with its place and its reason.
  std::vector<std::string> remarks;
  Manifest manifest;

  std::string serialize() const;
  /// Fails on anything but the unchanged output of `serialize`.
  static llvm::Expected<Program> deserialize(llvm::StringRef bytes);

  bool operator==(const Program &) const = default;
};

} // namespace attile
