// Source text, places in it, and errors that point at them.
#pragma once

#include <fmt/format.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>
#include <mlir/IR/Location.h>

#include <deque>
#include <string>
#include <vector>

template <>
struct fmt::formatter<llvm::StringRef> : formatter<std::string_view> {};

namespace attile::frontend {

/// Lines and columns count from 1, and columns count characters. Line 0 means the whole file.
struct Position {
  llvm::StringRef file;
  unsigned line = 0, column = 0;
};

/// A place, then the calls through which it was inlined, innermost first.
using Trace = std::vector<Position>;
Trace traceOf(mlir::Location location);
mlir::Location toLocation(mlir::MLIRContext *context, Position position);

/// Ends a load or an emission. It never leaves the front end: `SourceModule` renders it.
struct SourceError {
  std::string message, remedy;
  /// If empty, the interpreter fills in where it stands.
  Trace trace;
};

[[noreturn]] void fail(std::string message, std::string remedy, Trace trace = {});

/// "1 dimension", "2 dimensions".
std::string counted(size_t count, llvm::StringRef noun);

struct SourceFile {
  /// Drops a byte-order mark, and ends every line with "\n".
  SourceFile(llvm::StringRef name, llvm::StringRef bytes, unsigned firstLine);

  std::string name, text;
  unsigned firstLine;
};

/// The files of one program, from which messages quote.
class Sources {
public:
  const SourceFile &add(llvm::StringRef name, llvm::StringRef bytes, unsigned firstLine = 1) {
    return files.emplace_back(name, bytes, firstLine);
  }
  size_t size() const { return files.size(); }
  const SourceFile &front() const { return files.front(); }
  /// Null if there is no such file.
  const SourceFile *find(llvm::StringRef name) const;

  /// `file:line:column: severity: message`, the line and a caret, the remedy, then the calls.
  std::string render(llvm::ArrayRef<Position> trace, llvm::StringRef severity,
                     llvm::StringRef message, llvm::ArrayRef<std::string> remedies = {}) const;
  std::string render(const SourceError &error) const {
    return render(error.trace, "error", error.message, error.remedy);
  }

private:
  std::string quote(Position position) const;

  std::deque<SourceFile> files;
};

} // namespace attile::frontend
