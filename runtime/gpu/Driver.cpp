#include "runtime/gpu/Driver.h"

#include "runtime/Errors.h"

#include <llvm/Support/Path.h>

#include <dlfcn.h>

namespace attile::runtime::cuda {
namespace {

void *openLibrary(const std::string &path, std::string_view absence) {
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail("{} ({})", absence, dlerror());
  return library;
}

/// In a build tree, this code is in `lib` or, in the unit tests, in `bin`.
std::string emulatorPath() {
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&emulatorPath), &self);
  return (llvm::sys::path::parent_path(self.dli_fname) + "/../lib/libattile_emulator.so").str();
}

} // namespace

Driver::Driver(const std::string &path, std::string_view absence)
    : library(openLibrary(path, absence)) {
  init(0);
}

const Driver &Driver::nvidia() {
  static const Driver driver("libcuda.so.1", "no NVIDIA driver is installed");
  return driver;
}

const Driver &Driver::emulator() {
  static const Driver driver(emulatorPath(), "the emulator exists only in a build tree with tests");
  return driver;
}

void *Driver::find(const char *name) const { return dlsym(library, name); }

std::string Driver::explain(Result result) const {
  if (result == kMissing)
    return "the driver is too old; install one for CUDA 12.0 or later";
  const char *name = nullptr, *text = nullptr;
  if (getErrorName.attempt(result, &name) != kSuccess ||
      getErrorString.attempt(result, &text) != kSuccess)
    return fmt::format("CUDA error {}", result);
  return fmt::format("{} ({})", text, name);
}

void Driver::raise(const char *function, Result result) const {
  fail("{} failed: {}", function, explain(result));
}

} // namespace attile::runtime::cuda
