// How the commands write their output files.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/Support/raw_ostream.h>

namespace attile::cli {

/// Writes beside `path` and then renames, so that a failure leaves an existing file as it was.
void writeFile(const std::string &path, llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace attile::cli
