// Programs on disk, one file each. A file is written aside and renamed, and checked when it is
// read, so processes share a directory with no locks and a bad file is only a miss.
#pragma once

#include "compiler/backend/Program.h"

#include <attile/system.h>

namespace attile::runtime {

class DiskCache {
public:
  static constexpr int64_t kDefaultCapacity = 512 << 20;

  /// An empty `directory` holds nothing.
  explicit DiskCache(std::string directory, int64_t capacityBytes = kDefaultCapacity)
      : directory(std::move(directory)), capacityBytes(capacityBytes) {}

  /// A digest of `parts`, and of the user, to store a program under.
  static std::string keyOf(llvm::ArrayRef<llvm::StringRef> parts);

  /// Empty if there is no such entry, it is damaged, or another user could have written it.
  std::optional<Program> load(llvm::StringRef key) const;
  /// Also removes the least recently used entries beyond the capacity. `kernel` and `tunedFor` only
  /// label the entry.
  llvm::Error store(llvm::StringRef key, llvm::StringRef kernel, const Program &program,
                    llvm::StringRef tunedFor = "") const;

  /// Makes the directory, and fails if nothing can be stored in it.
  llvm::Error prepare() const;
  /// The most recently used come first.
  std::vector<CacheEntry> list() const;
  int64_t clear() const;

private:
  /// Like `list`, without reading the files. Includes those that a killed writer left behind.
  std::vector<CacheEntry> files() const;
  std::string pathOf(llvm::StringRef key) const;

  std::string directory;
  int64_t capacityBytes;
};

} // namespace attile::runtime
