#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Program.h"
#include "compiler/frontend/Signature.h"

#include <fmt/ranges.h>
#include <llvm/Support/thread.h>

#include <future>

using namespace mlir;
using namespace attile::frontend;

namespace attile {

/// Runs `action` on a stack that the limits were chosen for, whatever the caller's own.
static llvm::Error run(const Sources &sources, llvm::function_ref<void()> action) {
  std::packaged_task<void()> task(action);
  llvm::thread(std::optional(kStackBytes), [&] { task(); }).join();
  try {
    task.get_future().get();
  } catch (const SourceError &error) {
    return llvm::createStringError(sources.render(error));
  }
  return llvm::Error::success();
}

llvm::Expected<SourceModule> SourceModule::load(llvm::function_ref<void(Program &)> fill) {
  auto program = std::make_shared<Program>();
  if (llvm::Error error = run(program->sources, [&] { fill(*program); }))
    return error;
  return SourceModule(std::move(program));
}

llvm::Expected<SourceModule> SourceModule::fromFile(StringRef path) {
  return load([&](Program &program) { loadFile(program, path); });
}

llvm::Expected<SourceModule> SourceModule::fromLibrary(StringRef name) {
  return load([&](Program &program) { loadLibrary(program, name); });
}

llvm::Expected<SourceModule> SourceModule::fromText(StringRef text, StringRef fileName,
                                                    unsigned firstLine) {
  return load([&](Program &program) { loadText(program, text, fileName, firstLine); });
}

std::vector<std::string> SourceModule::libraryNames() {
  std::vector<std::string> names;
  for (const LibraryFile &file : library())
    names.push_back(file.name.str());
  return names;
}

const Sources &SourceModule::sources() const { return program->sources; }
StringRef SourceModule::fileName() const { return program->sources.front().name; }

ArrayRef<KernelSignature> SourceModule::kernels() const { return program->kernels; }

llvm::Expected<const KernelSignature *> SourceModule::findKernel(StringRef name) const {
  SmallVector<StringRef> names;
  for (const KernelSignature &kernel : kernels()) {
    if (kernel.name == name || (name.empty() && kernels().size() == 1))
      return &kernel;
    names.push_back(kernel.name);
  }
  SourceError error{name.empty() ? "there are several kernels"
                                 : fmt::format("there is no kernel '{}'", name),
                    fmt::format("name one of {}", fmt::join(names, ", ")),
                    {{fileName()}}};
  if (names.empty())
    error = {"there is no kernel", "write @kernel on the line before a def", error.trace};
  return llvm::createStringError(program->sources.render(error));
}

llvm::Expected<OwningOpRef<ModuleOp>> SourceModule::emit(MLIRContext &context,
                                                         const KernelSignature &kernel,
                                                         ArrayRef<Argument> arguments) const {
  context.loadDialect<tile::TileDialect, func::FuncDialect>();
  const Closure &body = *program->bodies.at(&kernel - program->kernels.data());
  const Location location = toLocation(&context, body.definition->position);
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  llvm::Error error = run(program->sources, [&] {
    auto function =
        func::FuncOp::create(location, kernel.name, FunctionType::get(&context, {}, {}));
    module->push_back(function);
    const std::vector<Object> parameters = declareParameters(function, *body.definition, arguments);
    Emitter emitter(function, arguments);
    Heap heap;
    Interpreter(emitter, heap, program->imports).runKernel(body, parameters);
  });
  if (error)
    return error;
  return module;
}

static StringRef nameOf(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note: return "note";
  case DiagnosticSeverity::Warning: return "warning";
  case DiagnosticSeverity::Remark: return "remark";
  case DiagnosticSeverity::Error: return "error";
  }
  llvm_unreachable("every severity has a name");
}

std::string SourceModule::render(const Diagnostic &diagnostic) const {
  // A note with no place of its own is a remedy.
  std::vector<std::string> remedies;
  std::string elsewhere;
  for (const Diagnostic &note : diagnostic.getNotes()) {
    if (note.getLocation() == diagnostic.getLocation())
      remedies.push_back(note.str());
    else
      elsewhere += "\n" + render(note);
  }
  return program->sources.render(traceOf(diagnostic.getLocation()),
                                 nameOf(diagnostic.getSeverity()), diagnostic.str(), remedies) +
         elsewhere;
}

std::string SourceModule::render(Location location, StringRef message, StringRef remedy) const {
  return program->sources.render({message.str(), remedy.str(), traceOf(location)});
}

} // namespace attile
