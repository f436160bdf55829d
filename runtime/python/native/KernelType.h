// `_native.Kernel`, the base of `attile.Kernel`. Calling one runs no Python code.
#pragma once

#include "runtime/python/native/Python.h"

#include <attile/kernel.h>

namespace attile::python {

Reference makeKernelType();

/// The opaque object that a subclass's `_load` returns.
Reference makeHandle(Kernel kernel);

} // namespace attile::python
