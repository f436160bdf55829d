// Modules, and the members of `Kernel` that only describe or call it.
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"

#include <llvm/Support/FileSystem.h>

namespace attile {

using namespace runtime;

struct Module::State {
  explicit State(SourceModule loaded) : source(std::move(loaded)) {
    for (const KernelSignature &signature : source.kernels())
      kernels.push_back(std::make_shared<Kernel::State>(source, signature));
  }

  SourceModule source;
  /// One for each of `source.kernels()`.
  std::vector<std::shared_ptr<Kernel::State>> kernels;
};

Module Module::load(const std::string &pathOrName) {
  // A bare word that names no file is meant for the library, whose error lists what it has.
  const bool isName =
      llvm::is_contained(libraryNames(), pathOrName) ||
      (pathOrName.find_first_of("./") == std::string::npos && !llvm::sys::fs::exists(pathOrName));
  return Module(std::make_shared<State>(valueOrThrow(isName ? SourceModule::fromLibrary(pathOrName)
                                                            : SourceModule::fromFile(pathOrName))));
}

Module Module::compile(std::string_view text, const std::string &path, unsigned firstLine) {
  return Module(
      std::make_shared<State>(valueOrThrow(SourceModule::fromText(text, path, firstLine))));
}

std::vector<std::string> Module::libraryNames() { return SourceModule::libraryNames(); }

std::vector<std::string> Module::kernelNames() const {
  std::vector<std::string> names;
  for (const KernelSignature &signature : state->source.kernels())
    names.push_back(signature.name);
  return names;
}

Kernel Module::kernel(std::string_view name) const {
  const KernelSignature *signature = valueOrThrow(state->source.findKernel(name));
  return Kernel(state->kernels[signature - state->source.kernels().data()]);
}

const std::string &Kernel::name() const { return state->signature.name; }
const std::string &Kernel::docstring() const { return state->signature.docstring; }
std::span<const ParameterInfo> Kernel::parameters() const { return state->parameters; }

std::vector<Output> Kernel::operator()(Inputs inputs, const CallOptions &options,
                                       CallEffects *effects) const {
  CallEffects unwanted;
  return state->run(state->bind(inputs), options, effects ? *effects : unwanted);
}

} // namespace attile
