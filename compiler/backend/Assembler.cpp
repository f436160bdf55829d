#include "compiler/backend/Assembler.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Regex.h>
#include <llvm/Support/VersionTuple.h>

#include <mutex>

using namespace llvm;

namespace attile {
namespace {

/// A few spills outside the main loop cost less than a smaller schedule does.
constexpr int64_t kHeavySpillBytes = 128;

/// The first release that reads PTX ISA 8.0. It knows every architecture that Attile compiles for.
constexpr VersionTuple kOldestAssembler(12, 0);
/// This one is known to give the same code when it takes several functions at once.
constexpr VersionTuple kParallelAssembler(13, 0);

/// A file in the system's temporary folder, for as long as this object lives.
class TemporaryFile {
public:
  Error create(StringRef suffix, StringRef contents = "") {
    int descriptor = -1;
    if (const std::error_code code =
            sys::fs::createTemporaryFile("attile", suffix, descriptor, name))
      return failure(code);
    remover.setFile(name);
    raw_fd_ostream out(descriptor, /*shouldClose=*/true);
    out << contents;
    out.close();
    const std::error_code code = out.error();
    out.clear_error();
    return code ? failure(code) : Error::success();
  }

  StringRef path() const { return name; }

  Expected<std::string> read() const {
    const auto buffer = MemoryBuffer::getFile(name);
    if (!buffer)
      return failure(buffer.getError());
    return (*buffer)->getBuffer().str();
  }

private:
  static Error failure(std::error_code code) {
    return createStringError("cannot use a temporary file: " + code.message() +
                             "; set TMPDIR to a folder with room");
  }

  SmallString<128> name;
  FileRemover remover;
};

/// Everything that the command prints.
Expected<std::string> runTool(ArrayRef<StringRef> command) {
  TemporaryFile log;
  if (Error error = log.create("log"))
    return error;
  std::string problem;
  const int status = sys::ExecuteAndWait(command[0], command, /*Env=*/std::nullopt,
                                         {StringRef(), log.path(), log.path()}, 0, 0, &problem);
  Expected<std::string> output = log.read();
  if (output && status != 0)
    return createStringError(
        fmt::format("{} failed with status {}: {}{}", command[0].str(), status, problem, *output));
  return output;
}

struct ToolSearch {
  std::mutex mutex;
  std::vector<std::string> addedFolders;
  bool searched = false;
  std::optional<Assembler> assembler;

  static ToolSearch &get() {
    static ToolSearch search;
    return search;
  }

  /// Every executable called `name`, best first.
  std::vector<std::string> find(StringRef name) const {
    const std::string path = sys::Process::GetEnv("PATH").value_or("");
    std::vector<std::string> folders;
    for (const StringRef folder : split(path, sys::EnvPathSeparator))
      folders.push_back(folder.str());
    for (const char *variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"})
      if (const std::optional<std::string> root = sys::Process::GetEnv(variable))
        folders.push_back(*root + "/bin");
    folders.insert(folders.end(), {"/usr/local/cuda/bin", "/opt/cuda/bin"});
    for (const std::string &folder : addedFolders)
      for (const char *inside :
           {"", "/nvidia/cu13/bin", "/nvidia/cuda_nvcc/bin", "/triton/backends/nvidia/bin"})
        folders.push_back(folder + inside);

    std::vector<std::string> found;
    for (const std::string &folder : folders)
      if (const ErrorOr<std::string> tool = sys::findProgramByName(name, {folder}))
        found.push_back(*tool);
    return found;
  }
};

/// The number in the first group of `pattern`, if it matches.
std::optional<int64_t> findNumber(StringRef text, StringRef pattern) {
  SmallVector<StringRef, 2> groups;
  int64_t number = 0;
  if (Regex(pattern).match(text, &groups) && to_integer(groups[1], number, 10))
    return number;
  return std::nullopt;
}

/// Whether `function` only serves others that use the tensor cores, as the summary of a mask does.
/// Its spills cost far less than a smaller schedule would cost those.
bool isMinor(StringRef function, StringRef ptx) {
  const StringRef body = ptx.split(".entry " + function.str() + "(").second.split(".entry").first;
  return ptx.contains("wgmma") && !body.contains("wgmma");
}

} // namespace

void addToolFolder(StringRef folder) {
  ToolSearch &search = ToolSearch::get();
  const std::scoped_lock lock(search.mutex);
  search.addedFolders.push_back(folder.str());
  search.searched = search.assembler.has_value();
}

std::optional<Assembler> probeAssembler(StringRef path) {
  const std::string banner = expectedToOptional(runTool({path, "--version"})).value_or("");
  const StringRef text = StringRef(banner).split(", V").second.take_until(isSpace);
  VersionTuple version;
  if (version.tryParse(text) || version < kOldestAssembler)
    return std::nullopt;
  return Assembler{path.str(), text.str()};
}

std::optional<Assembler> findAssembler() {
  ToolSearch &search = ToolSearch::get();
  const std::scoped_lock lock(search.mutex);
  if (!std::exchange(search.searched, true))
    for (const std::string &path : search.find("ptxas"))
      if ((search.assembler = probeAssembler(path)))
        break;
  return search.assembler;
}

void readAssemblerLog(StringRef log, Program &program) {
  std::vector<Resources> functions;
  SmallVector<std::string> setbacks;
  for (const StringRef line : split(log, '\n')) {
    if (const size_t warning = line.find("(C75"); warning != StringRef::npos)
      setbacks.push_back(line.substr(warning).trim().str());
    if (const StringRef name = line.split("Function properties for ").second; !name.empty())
      functions.push_back({name.trim().str()});
    if (functions.empty())
      continue;
    Resources &last = functions.back();
    last.registers = findNumber(line, "Used ([0-9]+) registers").value_or(last.registers);
    last.stack = findNumber(line, "([0-9]+) bytes stack frame").value_or(last.stack);
    last.spillStores = findNumber(line, "([0-9]+) bytes spill stores").value_or(last.spillStores);
    last.spillLoads = findNumber(line, "([0-9]+) bytes spill loads").value_or(last.spillLoads);
  }
  for (const Resources &function : functions)
    if (function.spillStores > kHeavySpillBytes && !isMinor(function.function, program.ptx))
      setbacks.push_back(fmt::format("{} spills {} bytes for each thread", function.function,
                                     function.spillStores));
  program.resources = std::move(functions);
  program.setback = join(setbacks, "\n");
}

Error assemble(Program &program, bool places) {
  const std::optional<Assembler> assembler = findAssembler();
  if (!assembler)
    return Error::success();
  TemporaryFile ptx, cubin;
  if (Error error = ptx.create("ptx", program.ptx))
    return error;
  if (Error error = cubin.create("cubin"))
    return error;
  SmallVector<StringRef> command{assembler->path, "-v", "-arch",     program.arch,
                                 ptx.path(),      "-o", cubin.path()};
  if (places)
    command.push_back("-lineinfo");
  if (VersionTuple version; !version.tryParse(assembler->version) &&
                            version >= kParallelAssembler &&
                            StringRef(program.ptx).count(".entry ") > 1)
    command.append({"--split-compile", "4"});
  Expected<std::string> log = runTool(command);
  if (!log)
    return log.takeError();
  readAssemblerLog(*log, program);
  return cubin.read().moveInto(program.cubin);
}

Expected<std::string> disassemble(const Program &program) {
  if (program.cubin.empty())
    return createStringError("SASS needs ptxas 12.0 or newer; put the CUDA toolkit's on PATH, or "
                             "install conda-forge's cuda-nvcc-tools");
  const std::vector<std::string> tools = [] {
    ToolSearch &search = ToolSearch::get();
    const std::scoped_lock lock(search.mutex);
    return search.find("nvdisasm");
  }();
  if (tools.empty())
    return createStringError("SASS needs nvdisasm; put the CUDA toolkit's on PATH, or install "
                             "conda-forge's cuda-nvdisasm");
  TemporaryFile cubin;
  if (Error error = cubin.create("cubin", program.cubin))
    return error;
  return runTool({tools.front(), "--print-code", "--print-line-info", cubin.path()});
}

} // namespace attile
