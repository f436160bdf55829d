#include "compiler/frontend/Program.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/syntax/Parser.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Path.h>

#include <fstream>

using llvm::StringRef;

namespace attile::frontend {

llvm::ArrayRef<LibraryFile> library() {
  static constexpr LibraryFile kFiles[] = {
#include "compiler/frontend/Library.inc"
  };
  return kFiles;
}

namespace {

/// Stops just past the limit, so that an endless file is refused too.
std::string readSource(StringRef path, StringRef remedy, const Trace &trace) {
  std::ifstream stream(path.str(), std::ios::binary);
  std::string text;
  for (std::array<char, 1 << 14> chunk; stream && std::ssize(text) <= kMaxSourceBytes;)
    text.append(chunk.data(), stream.read(chunk.data(), chunk.size()).gcount());
  if (!stream && !stream.eof())
    fail(fmt::format("cannot read '{}': {}", path, llvm::errnoAsErrorCode().message()),
         remedy.str(), trace);
  return text;
}

std::optional<Argument> toArgument(const Object &object) {
  return std::visit(
      []<typename T>(const T &value) -> std::optional<Argument> {
        if constexpr (llvm::is_one_of<T, None, bool, int64_t, double, ElementType>::value)
          return value;
        return std::nullopt;
      },
      static_cast<const Object::variant &>(object));
}

/// Without its margins, as Python's `inspect.cleandoc` gives it.
std::string docstringOf(const Definition &definition) {
  const Stmt *first = definition.body.empty() ? nullptr : definition.body.front();
  const auto *text = first && first->kind == Stmt::Kind::Expression
                         ? std::get_if<std::string>(&first->value->literal)
                         : nullptr;
  if (!text)
    return "";
  llvm::SmallVector<StringRef> lines;
  StringRef(*text).split(lines, '\n');
  size_t margin = StringRef::npos;
  for (const StringRef line : llvm::drop_begin(lines))
    margin = std::min(margin, line.find_first_not_of(" \t"));
  for (StringRef &line : llvm::drop_begin(lines))
    line = line.substr(margin);
  return StringRef(llvm::join(lines, "\n")).trim().str();
}

KernelSignature signatureOf(StringRef name, const Closure &kernel) {
  KernelSignature signature{name.str(), docstringOf(*kernel.definition)};
  for (auto [parameter, fallback] : llvm::zip(kernel.definition->parameters, kernel.defaults)) {
    const std::optional<Argument> argument = fallback ? toArgument(*fallback) : std::nullopt;
    if (fallback && !argument)
      fail(fmt::format("the default of '{}' is {}, which no caller could pass", parameter.name,
                       describe(*fallback)),
           "give a number, a boolean, a dtype or None; set anything else in the kernel's body",
           {parameter.position});
    signature.parameters.push_back({parameter.name.str(), argument, parameter.isConstexpr});
  }
  return signature;
}

class Loader {
public:
  explicit Loader(Program &program) : program(program) {}

  /// Parses and runs a file, after the files that it imports.
  const Scope &load(StringRef name, StringRef text, unsigned firstLine = 1,
                    bool mayBeIndented = false) {
    if (std::ssize(text) > kMaxSourceBytes)
      fail(fmt::format("the source is larger than {} bytes", kMaxSourceBytes),
           "split it into files that import one another", {{program.sources.add(name, "").name}});
    loaded[name] = nullptr;
    Ast &ast = program.trees.emplace_back();
    Parser(tokenize(program.sources.add(name, text, firstLine), mayBeIndented), ast).parseFile();
    for (const Import &import : ast.imports)
      if (import.module != "__future__")
        program.imports.insert({&import, resolve(import)});
    Emitter constantsOnly;
    return *(loaded[name] =
                 &Interpreter(constantsOnly, program.heap, program.imports).runFile(ast.root()));
  }

  const Scope &loadLibrary(StringRef name, const Trace &trace) {
    const auto *file =
        llvm::find_if(library(), [&](const LibraryFile &f) { return f.name == name; });
    if (file == library().end())
      fail(fmt::format("the library has no file '{}'", name),
           fmt::format("it has {}", fmt::join(SourceModule::libraryNames(), ", ")), trace);
    return loadOnce(
        fmt::format("attile/kernels/{}.attile", name), [&] { return file->text.str(); }, trace);
  }

  void listKernels(const Scope &scope) {
    llvm::DenseSet<const Closure *> imported;
    for (const auto &entry : loaded)
      if (entry.second != &scope)
        for (const Binding &binding : entry.second->variables.values())
          imported.insert(binding.value.as<const Closure *>());
    for (const auto &[name, binding] : scope.variables) {
      const auto *closure = binding.value.as<const Closure *>();
      if (!closure || !closure->isKernel || imported.contains(closure))
        continue;
      program.kernels.push_back(signatureOf(name, *closure));
      program.bodies.push_back(closure);
    }
  }

private:
  Namespace resolve(const Import &import) {
    StringRef module = import.module;
    const Trace trace = {import.position};
    if (module == "attile" || module == "attile.language")
      return {};
    if (module.consume_front("attile.kernels."))
      return {&loadLibrary(module, trace)};
    constexpr StringRef kRemedy =
        "import from attile.kernels.NAME, or from a file NAME.attile beside this one; "
        "functions such as exp and sqrt are built in";
    if (module.contains('.'))
      fail(fmt::format("cannot import '{}'", module), kRemedy.str(), trace);
    llvm::SmallString<128> path = llvm::sys::path::parent_path(import.position.file);
    llvm::sys::path::append(path, module + ".attile");
    return {&loadOnce(path, [&] { return readSource(path, kRemedy, trace); }, trace)};
  }

  const Scope &loadOnce(StringRef name, llvm::function_ref<std::string()> read,
                        const Trace &trace) {
    if (const Scope *scope = loaded.lookup(name))
      return *scope;
    if (loaded.contains(name))
      fail(fmt::format("'{}' imports itself through this line", name),
           "move what the files share into a file of its own", trace);
    if (loaded.size() == kMaxFiles)
      fail(fmt::format("a program has at most {} files", kMaxFiles), "merge some of them", trace);
    return load(name, read());
  }

  Program &program;
  /// By file name; null while a file's imports are still being read.
  llvm::StringMap<const Scope *> loaded;
};

} // namespace

void loadFile(Program &program, StringRef path) {
  Loader loader(program);
  loader.listKernels(loader.load(path, readSource(path, "give the path of an .attile file", {})));
}

void loadLibrary(Program &program, StringRef name) {
  Loader loader(program);
  loader.listKernels(loader.loadLibrary(name, {}));
}

void loadText(Program &program, StringRef text, StringRef fileName, unsigned firstLine) {
  Loader loader(program);
  loader.listKernels(loader.load(fileName, text, std::max(firstLine, 1U), /*mayBeIndented=*/true));
}

} // namespace attile::frontend
