// LLVM, PTX and SASS keep one line number for an instruction, and each quotes file names in its own
// way. So before code generation, each op's place becomes the number of its whole origin.
#include "compiler/Listing.h"

#include "compiler/backend/Assembler.h"
#include "compiler/backend/Codegen.h"
#include "compiler/frontend/Source.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/AsmState.h>

using namespace mlir;
using llvm::Expected;

namespace attile {
namespace {

/// The number that follows `marker` in `text`, or 0.
size_t numberAfter(StringRef marker, StringRef text) {
  size_t number = 0;
  text.split(marker).second.consumeInteger(10, number);
  return number;
}

class Lister {
public:
  Lister(const Specialization &specialization, const Schedule &schedule, const Target &target)
      : specialization(specialization), schedule(schedule), target(target) {
    fileNumber(specialization.source().fileName());
    originNumber({});
  }

  Listing run() {
    for (const Stage stage : {Stage::Tile, Stage::Fused, Stage::Warp})
      add(listMlir(stage));
    if (llvm::Error error = listCode())
      listing.stages.resize(static_cast<size_t>(Stage::Sass) + 1,
                            {.problem = llvm::toString(std::move(error))});
    return std::move(listing);
  }

private:
  void add(Expected<Listing::Text> text) {
    listing.stages.push_back(text ? std::move(*text)
                                  : Listing::Text{.problem = llvm::toString(text.takeError())});
  }

  size_t fileNumber(StringRef name) {
    const auto known = std::ranges::find(listing.files, name.str(), &Listing::File::name);
    if (known != listing.files.end())
      return known - listing.files.begin();
    const frontend::SourceFile &file = *specialization.source().sources().find(name);
    listing.files.push_back({file.name, file.text, file.firstLine});
    return listing.files.size() - 1;
  }

  size_t originNumber(const frontend::Trace &trace) {
    Listing::Origin origin;
    for (const frontend::Position &position : trace)
      if (position.line > 0 && specialization.source().sources().find(position.file))
        origin.push_back({fileNumber(position.file), position.line});
    const auto [entry, isNew] = numbers.try_emplace(origin, listing.origins.size());
    if (isNew)
      listing.origins.push_back(std::move(origin));
    return entry->second;
  }

  Expected<Listing::Text> listMlir(Stage stage) {
    Expected<OwnedModule> ir = specialization.lower(stage, schedule, target);
    if (!ir)
      return ir.takeError();
    AsmState::LocationMap printedAt;
    AsmState state(*ir->module, OpPrintingFlags().assumeVerified(), &printedAt);
    std::string printed;
    llvm::raw_string_ostream out(printed);
    ir->module->print(out, state);

    Listing::Text text;
    for (const StringRef line : llvm::split(StringRef(printed).rtrim(), '\n'))
      text.lines.push_back(line.str());
    text.origins.resize(text.lines.size());
    ir->module->walk([&](Operation *op) {
      if (const unsigned line = printedAt.lookup(op).first; line > 0 && line <= text.lines.size())
        text.origins[line - 1] = originNumber(frontend::traceOf(op->getLoc()));
    });
    return text;
  }

  llvm::Error listCode() {
    Expected<OwnedModule> ir = specialization.lower(Stage::Llvm, schedule, target);
    if (!ir)
      return ir.takeError();
    ir->module->walk([&](Operation *op) {
      const size_t origin = originNumber(frontend::traceOf(op->getLoc()));
      op->setLoc(FileLineColLoc::get(op->getContext(), "origins", origin, 0));
    });
    const FailureOr<std::string> llvmIr = emitLlvm(*ir->module, target, /*places=*/true),
                                 ptx = emitPtx(*ir->module, target, /*places=*/true);
    if (failed(llvmIr) || failed(ptx))
      return llvm::createStringError("code generation failed");
    add(listLlvm(*llvmIr));
    add(listAssembly(*ptx, ".loc\t1 ", ".file"));
    Program program = {.arch = target.arch, .ptx = *ptx};
    if (llvm::Error error = assemble(program, /*places=*/true))
      return error;
    Expected<std::string> sass = disassemble(program);
    if (!sass)
      return sass.takeError();
    add(listAssembly(*sass, "origins\", line ", "//--"));
    return llvm::Error::success();
  }

  void append(Listing::Text &text, StringRef line, size_t origin) const {
    text.lines.push_back(line.rtrim().str());
    text.origins.push_back(origin < listing.origins.size() ? origin : 0);
  }

  Listing::Text listLlvm(StringRef code) const {
    DenseMap<size_t, size_t> originOfNode;
    for (const StringRef line : llvm::split(code, '\n'))
      if (line.starts_with("!") && line.contains("!DILocation("))
        originOfNode[numberAfter("!", line)] = numberAfter("(line: ", line);
    Listing::Text text;
    for (const StringRef line : llvm::split(code, '\n')) {
      const auto [instruction, node] = line.split(", !dbg");
      if (!line.starts_with("!"))
        append(text, instruction, node.empty() ? 0 : originOfNode.lookup(numberAfter("!", node)));
    }
    return text;
  }

  /// A line with `marker` gives the origin of the instructions after it.
  Listing::Text listAssembly(StringRef code, StringRef marker, StringRef noise) const {
    Listing::Text text;
    size_t origin = 0;
    for (const StringRef line : llvm::split(code, '\n')) {
      const StringRef bare = line.trim();
      if (line.contains(marker))
        origin = numberAfter(marker, line);
      else if (!bare.empty() && !bare.starts_with(noise))
        append(text, line, bare.starts_with(".") || bare.ends_with(":") ? 0 : origin);
    }
    return text;
  }

  const Specialization &specialization;
  const Schedule &schedule;
  const Target &target;
  Listing listing;
  std::map<Listing::Origin, size_t> numbers;
};

} // namespace

Listing listStages(const Specialization &specialization, const Schedule &schedule,
                   const Target &target) {
  return Lister(specialization, schedule, target).run();
}

} // namespace attile
