// `uniform`, as integer arithmetic. docs/language.md has the same definition in Python.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

namespace attile::frontend {

/// A float in [0, 1) that depends on one or more integers alone.
Object uniform(Emitter &emitter, llvm::ArrayRef<Object> counters);

} // namespace attile::frontend
