// Reads and writes safetensors files: the length of a JSON header in 8 little-endian bytes, the
// header, and then the tensors' elements with no gaps.
#pragma once

#include "tools/attile/Tensors.h"

#include <llvm/Support/MemoryBuffer.h>

#include <map>

namespace attile::cli {

class SafetensorsFile {
public:
  /// Maps the file, and checks its header against itself and the file's size.
  explicit SafetensorsFile(std::string path);

  /// A read-only view into the file, at any alignment. Throws if the language lacks its type.
  std::optional<DLTensor> find(const std::string &name) const;

private:
  struct Entry {
    std::string dtype;
    /// Nothing if the language lacks `dtype`.
    std::optional<TensorType> type;
    uint64_t begin = 0, end = 0;
  };

  void readHeader(llvm::StringRef header);
  void checkOffsets() const;
  [[noreturn]] void fail(std::string_view problem) const;

  std::string path;
  std::unique_ptr<llvm::MemoryBuffer> buffer;
  llvm::StringRef data;
  std::map<std::string, Entry> entries;
};

/// Writes contiguous host tensors, as `writeFile` does.
void writeSafetensors(const std::string &path,
                      std::vector<std::pair<std::string, DLTensor>> tensors);

} // namespace attile::cli
