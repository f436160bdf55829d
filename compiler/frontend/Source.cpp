#include "compiler/frontend/Source.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

using namespace mlir;

namespace attile::frontend {

Trace traceOf(Location location) {
  Trace trace;
  SmallVector<Location> pending = {location};
  while (!pending.empty()) {
    Location next = pending.pop_back_val();
    if (auto call = dyn_cast<CallSiteLoc>(next))
      pending.append({call.getCaller(), call.getCallee()});
    else if (auto fused = dyn_cast<FusedLoc>(next); fused && !fused.getLocations().empty())
      pending.push_back(fused.getLocations().front());
    else if (auto place = next->findInstanceOf<FileLineColLoc>())
      trace.push_back({place.getFilename(), place.getLine(), place.getColumn()});
  }
  return trace;
}

Location toLocation(MLIRContext *context, Position position) {
  return FileLineColLoc::get(context, position.file, position.line, position.column);
}

void fail(std::string message, std::string remedy, Trace trace) {
  throw SourceError{std::move(message), std::move(remedy), std::move(trace)};
}

std::string counted(size_t count, StringRef noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

SourceFile::SourceFile(StringRef name, StringRef bytes, unsigned firstLine)
    : name(name), firstLine(firstLine) {
  bytes.consume_front("\xEF\xBB\xBF");
  for (auto [offset, c] : llvm::enumerate(bytes))
    if (!bytes.substr(offset).starts_with("\r\n"))
      text += c == '\r' ? '\n' : c;
  if (!text.ends_with('\n'))
    text += '\n';
}

/// The characters of `line`, with "?" for any that a terminal would not show as text.
static SmallVector<StringRef> printableCharacters(StringRef line) {
  SmallVector<StringRef> characters;
  while (!line.empty()) {
    StringRef next = line.take_front(
        std::max(1U, llvm::getUTF8SequenceSize(line.bytes_begin(), line.bytes_end())));
    characters.push_back(next == "\t" || llvm::sys::unicode::columnWidthUTF8(next) >= 0 ? next
                                                                                        : "?");
    line = line.drop_front(next.size());
  }
  return characters;
}

const SourceFile *Sources::find(StringRef name) const {
  const auto file = llvm::find_if(files, [&](auto &file) { return file.name == name; });
  return file == files.end() ? nullptr : &*file;
}

std::string Sources::quote(Position position) const {
  const SourceFile *file = find(position.file);
  if (!file || position.line < file->firstLine || position.column == 0)
    return "";
  StringRef rest = file->text;
  for (unsigned line = file->firstLine; line < position.line && !rest.empty(); ++line)
    rest = rest.split('\n').second;
  if (rest.empty())
    return "";

  constexpr size_t kReach = 120; // Characters shown on each side of the caret.
  const size_t column = position.column - 1;
  std::string line, indent;
  for (auto [index, character] : llvm::enumerate(printableCharacters(rest.split('\n').first))) {
    if (index + kReach < column || index > column + kReach)
      continue;
    line += character;
    if (index < column && character == "\t")
      indent += '\t';
    else if (index < column)
      indent.append(llvm::sys::unicode::columnWidthUTF8(character), ' ');
  }
  return fmt::format("\n{}\n{}^", line, indent);
}

static std::string prefixOf(Position position) {
  if (position.line == 0)
    return fmt::format("{}: ", position.file);
  return fmt::format("{}:{}:{}: ", position.file, position.line, position.column);
}

std::string Sources::render(ArrayRef<Position> trace, StringRef severity, StringRef message,
                            ArrayRef<std::string> remedies) const {
  std::string text = fmt::format("{}: {}", severity, message);
  if (!trace.empty()) {
    const Position place = trace.consume_front();
    text = prefixOf(place) + text + quote(place);
  } else if (severity == "error") {
    // A bare sentence, like every other error that has no place.
    text = message;
  }
  for (const std::string &remedy : remedies)
    if (!remedy.empty())
      text += "\nnote: " + remedy;
  for (Position call : trace)
    text += fmt::format("\n{}note: called from here{}", prefixOf(call), quote(call));
  return text;
}

} // namespace attile::frontend
