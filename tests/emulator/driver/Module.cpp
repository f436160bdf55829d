#include "driver/Module.h"

#include "instructions/Decoder.h"

namespace attile::emulator {
namespace {

void applyDirectives(const syntax::Entry &entry, Kernel &kernel) {
  for (const auto &[name, values] : entry.directives) {
    if (name == ".maxntid")
      kernel.maxThreads = std::min(kernel.maxThreads, volume(values));
    else if (name == ".reqntid")
      kernel.requiredThreads = values;
    else if (name == ".maxnreg")
      kernel.maxRegisters = values[0];
    else if (name == ".reqnctapercluster" && volume(values) != 1)
      fail(Status::NotSupported, "kernel {}: the emulator has no clusters", entry.name);
  }
}

Kernel decode(const syntax::Module &module, const syntax::Entry &entry,
              const GlobalAddresses &globals) {
  Kernel kernel{.name = std::string(entry.name)};
  applyDirectives(entry, kernel);
  Symbols symbols(module, entry, globals, kernel);
  for (const syntax::Statement &statement : entry.statements)
    kernel.code.push_back(Decoder(statement, symbols).decode());
  kernel.code.push_back({.action = &Warp::exit, .opcode = "the end of the kernel"});
  kernel.dynamicSharedLimit = kDefaultSharedBytes - kernel.staticSharedBytes;
  return kernel;
}

} // namespace

Module::Module(std::string text, GlobalMemory &memory) : ptx(std::move(text)) {
  const syntax::Module module = syntax::parse(ptx);
  try {
    for (const syntax::Variable &variable : module.variables)
      if (variable.space == Space::Global) {
        uint8_t *data =
            memory.at(globals[variable.name] = memory.allocate(variable.bytes), variable.bytes);
        std::fill(std::ranges::copy(variable.initial, data).out, data + variable.bytes, 0);
      }
    for (const syntax::Entry &entry : module.entries)
      kernels[entry.name] = decode(module, entry, globals);
  } catch (const Fault &) {
    unload(memory);
    throw;
  }
}

Kernel &Module::kernel(std::string_view name) {
  if (!kernels.contains(name))
    fail(Status::NotFound, "the module has no kernel '{}'", name);
  return kernels.at(name);
}

void Module::unload(GlobalMemory &memory) {
  for (const auto &[name, address] : std::exchange(globals, {}))
    memory.free(address);
}

} // namespace attile::emulator
