// What the compiler knows of the GPU that it compiles for.
#pragma once

#include <cstdint>
#include <string>

namespace attile {

/// The defaults describe an H100.
struct Target {
  std::string arch = "sm_90a";
  int64_t multiprocessors = 132;
  /// The most shared memory that one block can ask for.
  int64_t sharedBytes = 232448;
};

} // namespace attile
