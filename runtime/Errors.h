// The compiler returns its errors and the public API throws them; the runtime converts here.
#pragma once

#include <attile/error.h>
#include <fmt/format.h>
#include <llvm/Support/Error.h>

namespace attile::runtime {

template <typename... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values &&...values) {
  throw Error(fmt::format(format, std::forward<Values>(values)...));
}

/// Throws a message that is ready to print.
[[noreturn]] inline void raise(llvm::StringRef message) { throw Error(message.rtrim('\n').str()); }

template <typename T>
T valueOrThrow(llvm::Expected<T> expected) {
  if (!expected)
    raise(llvm::toString(expected.takeError()));
  return std::move(*expected);
}

} // namespace attile::runtime
