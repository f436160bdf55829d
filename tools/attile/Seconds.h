// How the commands print the time of a call.
#pragma once

#include <fmt/format.h>

namespace attile::cli {

inline std::string formatSeconds(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.3f} ms", seconds * 1e3);
}

} // namespace attile::cli
