// A listing as one web page that needs nothing else.
#pragma once

#include "compiler/Listing.h"

namespace attile::runtime {

std::string renderPage(const Listing &listing, llvm::StringRef title, llvm::StringRef schedule);

} // namespace attile::runtime
