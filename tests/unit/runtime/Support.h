// What the runtime's tests share.
#pragma once

#include "runtime/Views.h"

#include <attile/attile.h>
#include <gmock/gmock.h>
#include <llvm/Support/FileSystem.h>

#include <filesystem>

namespace attile::runtime {

constexpr DLDataType kF32 = {kDLFloat, 32, 1}, kI32 = {kDLInt, 32, 1};

/// A view of `values`, which it borrows, that owns its shape and strides.
struct View {
  template <typename T>
  View(std::vector<T> &values, const Dimensions &sizes = {}, Dimensions steps = {},
       size_t offset = 0)
      : shape(sizes.empty() ? Dimensions{std::ssize(values)} : sizes), strides(std::move(steps)),
        tensor(prototypeOf(std::is_integral_v<T> ? kI32 : kF32, shape, kCpu)) {
    tensor.data = values.data();
    tensor.byte_offset = offset * sizeof(T);
    tensor.strides = strides.empty() ? nullptr : strides.data();
  }
  View(const View &) = delete;

  operator Input() const { return tensor; }

  Dimensions shape, strides;
  DLTensor tensor;
};

template <typename T = float>
std::vector<T> valuesOf(const DLTensor &view) {
  std::vector<T> values(contiguousBytes(view.dtype, shapeOf(view)) / sizeof(T));
  gather(view, reinterpret_cast<char *>(values.data()));
  return values;
}

inline auto failsWith(const std::string &text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

struct TemporaryDirectory {
  TemporaryDirectory() {
    llvm::SmallString<128> made;
    EXPECT_FALSE(llvm::sys::fs::createUniqueDirectory("attile-test", made));
    path = made.c_str();
  }
  TemporaryDirectory(const TemporaryDirectory &) = delete;
  ~TemporaryDirectory() { std::filesystem::remove_all(path); }

  std::string path;
};

} // namespace attile::runtime
