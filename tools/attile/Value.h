// The syntax of NAME=VALUE on the command line.
#pragma once

#include "tools/attile/Tensors.h"

#include <attile/kernel.h>

namespace attile::cli {

/// Anything but a tensor; a type and shape, to be filled at random; or the elements of a list.
using Value = std::variant<Input, TensorType, std::vector<int32_t>>;

struct Binding {
  std::string name;
  Value value;
};

/// Throws `CLI::ValidationError`.
Binding parseBinding(const std::string &text);

} // namespace attile::cli
