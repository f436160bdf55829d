// The one exception type that Attile throws.
#pragma once

#include <stdexcept>

#define ATTILE_API __attribute__((visibility("default")))

namespace attile {

/// `what()` is the whole message, ready to print, with no newline at its end. An error in a kernel
/// starts "file:line:column: error: " and quotes the source line; any other is a bare sentence.
class ATTILE_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
  ~Error() override;
};

} // namespace attile
