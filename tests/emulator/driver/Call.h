// The frame around every entry point that can fail.
#pragma once

#include "Fault.h"

#include <functional>

namespace attile::emulator {

/// Runs `body` under the driver's one lock. A Fault becomes the result, and this thread's report.
Status call(const std::function<void()> &body);

} // namespace attile::emulator
