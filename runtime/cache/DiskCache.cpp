#include "runtime/cache/DiskCache.h"

#include <fmt/format.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace attile {

std::string cacheDirectory() {
  if (const char *chosen = std::getenv("ATTILE_CACHE_DIR"); chosen && *chosen)
    return chosen;
  llvm::SmallString<128> directory;
  return llvm::sys::path::cache_directory(directory) ? (directory + "/attile").str() : "";
}

} // namespace attile

namespace attile::runtime {
namespace {

namespace fs = llvm::sys::fs;

constexpr size_t kDigestBytes = 16;
constexpr llvm::StringLiteral kSuffix = ".program";

std::string digestOf(llvm::ArrayRef<llvm::StringRef> parts) {
  llvm::BLAKE3 hash;
  for (const llvm::StringRef part : parts) {
    hash.update(fmt::format("{}:", part.size()));
    hash.update(part);
  }
  return llvm::toHex(hash.final<kDigestBytes>(), /*LowerCase=*/true);
}

/// The key in the name of one of the cache's files; empty for any other file.
llvm::StringRef keyIn(llvm::StringRef path) {
  const llvm::StringRef name = llvm::sys::path::filename(path);
  const llvm::StringRef key = name.take_while(llvm::isHexDigit);
  return key.size() == 2 * kDigestBytes && name.substr(key.size()).starts_with(kSuffix) ? key : "";
}

/// A file is a line with a checksum, a line with its labels, and the program. The checksum
/// also covers the key, so that a file is good under one name only.
struct Contents {
  std::string kernel, tunedFor;
  Program program;
};

std::optional<Contents> read(const std::string &path, int64_t mostBytes) {
  // Without O_NONBLOCK, a pipe in the file's place would hang the call.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0)
    return std::nullopt;
  const llvm::scope_exit closer([&] { close(file); });
  // A program is code that will run on this user's data.
  fs::file_status status;
  if (fs::status(file, status) || !fs::is_regular_file(status) || status.getUser() != geteuid() ||
      (status.permissions() & (fs::group_write | fs::others_write)) ||
      std::cmp_greater(status.getSize(), mostBytes))
    return std::nullopt;
  // Volatile, so that it is read and not mapped: another process may cut it short.
  const auto buffer = llvm::MemoryBuffer::getOpenFile(
      file, path, status.getSize(), /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  if (!buffer)
    return std::nullopt;

  const auto [checksum, rest] = (*buffer)->getBuffer().split('\n');
  const auto [labels, bytes] = rest.split('\n');
  if (checksum != digestOf({keyIn(path), labels, bytes}))
    return std::nullopt;
  std::optional<Program> program = llvm::expectedToOptional(Program::deserialize(bytes));
  if (!program)
    return std::nullopt;
  const auto [kernel, tunedFor] = labels.split(' ');
  return Contents{kernel.str(), tunedFor.str(), std::move(*program)};
}

std::error_code write(const std::string &path, llvm::StringRef labels, llvm::StringRef bytes) {
  // Each % of the whole model becomes a digit, so only the name's end can come from it.
  llvm::SmallString<32> ending;
  fs::createUniquePath(".%%%%%%%%%%%%", ending, /*MakeAbsolute=*/false);
  const std::string aside = path + ending.c_str();
  int file = -1;
  if (const std::error_code error = fs::openFileForWrite(aside, file, fs::CD_CreateNew, fs::OF_None,
                                                         fs::owner_read | fs::owner_write))
    return error;
  llvm::raw_fd_ostream out(file, /*shouldClose=*/true);
  out << digestOf({keyIn(path), labels, bytes}) << '\n' << labels << '\n' << bytes;
  out.close();
  const std::error_code error = out.has_error() ? out.error() : fs::rename(aside, path);
  out.clear_error();
  if (error)
    unlink(aside.c_str());
  return error;
}

} // namespace

std::string DiskCache::keyOf(llvm::ArrayRef<llvm::StringRef> parts) {
  return digestOf({digestOf(parts), std::to_string(geteuid())});
}

std::string DiskCache::pathOf(llvm::StringRef key) const {
  return (directory + "/" + key + kSuffix).str();
}

std::optional<Program> DiskCache::load(llvm::StringRef key) const {
  const std::string path = pathOf(key);
  std::optional<Contents> contents = directory.empty() ? std::nullopt : read(path, capacityBytes);
  if (!contents)
    return std::nullopt;
  // The time of the last change stands for that of the last use.
  utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  return std::move(contents->program);
}

llvm::Error DiskCache::prepare() const {
  if (directory.empty())
    return llvm::createStringError("there is no home directory");
  std::error_code error = fs::create_directories(directory, /*IgnoreExisting=*/true, fs::owner_all);
  if (!error)
    error = fs::access(directory + "/.", fs::AccessMode::Write);
  return error ? llvm::createFileError(directory, error) : llvm::Error::success();
}

llvm::Error DiskCache::store(llvm::StringRef key, llvm::StringRef kernel, const Program &program,
                             llvm::StringRef tunedFor) const {
  if (llvm::Error error = prepare())
    return error;
  std::string labels = (kernel + " " + tunedFor).str();
  std::ranges::replace(labels, '\n', ' ');
  if (const std::error_code error = write(pathOf(key), labels, program.serialize()))
    return llvm::createFileError(directory, error);
  int64_t total = 0;
  for (const CacheEntry &entry : files()) {
    total += entry.bytes;
    if (total > capacityBytes)
      unlink(entry.path.c_str());
  }
  return llvm::Error::success();
}

std::vector<CacheEntry> DiskCache::files() const {
  std::vector<std::pair<llvm::sys::TimePoint<>, CacheEntry>> found;
  std::error_code error;
  for (fs::directory_iterator file(directory, error, /*follow_symlinks=*/false), end;
       !error && file != end; file.increment(error)) {
    const auto status = file->status();
    if (keyIn(file->path()).empty() || !status || status->getUser() != geteuid())
      continue;
    const llvm::sys::TimePoint<> used = status->getLastModificationTime();
    found.emplace_back(used, CacheEntry{.path = file->path(),
                                        .bytes = static_cast<int64_t>(status->getSize()),
                                        .lastUsed = llvm::sys::toTimeT(used)});
  }
  llvm::sort(found, [](const auto &a, const auto &b) { return a.first > b.first; });
  const auto entries = llvm::make_second_range(found);
  return {entries.begin(), entries.end()};
}

std::vector<CacheEntry> DiskCache::list() const {
  std::vector<CacheEntry> entries = files();
  for (CacheEntry &entry : entries)
    if (const std::optional<Contents> contents = read(entry.path, capacityBytes)) {
      entry.kernel = contents->kernel;
      entry.arch = contents->program.arch;
      entry.schedule = contents->program.schedule;
      entry.tunedFor = contents->tunedFor;
      entry.setback = contents->program.setback;
    }
  return entries;
}

int64_t DiskCache::clear() const {
  return llvm::count_if(files(),
                        [](const CacheEntry &entry) { return unlink(entry.path.c_str()) == 0; });
}

} // namespace attile::runtime
