// Tells this build of the compiler from every other, so that none runs another's programs.
#pragma once

#include <string>

namespace attile::runtime {

/// The linker's hash of the binary that holds this code, in hexadecimal.
const std::string &buildId();

} // namespace attile::runtime
