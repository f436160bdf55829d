#include "tools/attile/Files.h"

#include <attile/error.h>
#include <fmt/format.h>
#include <llvm/Support/FileSystem.h>

#include <filesystem>

namespace attile::cli {

void writeFile(const std::string &path, llvm::function_ref<void(llvm::raw_ostream &)> write) {
  auto check = [&](llvm::Error error) {
    if (error)
      throw Error(fmt::format("cannot write '{}': {}", path, llvm::toString(std::move(error))));
  };
  // Renaming must not replace a link or a device.
  const std::string target = std::filesystem::weakly_canonical(path);
  if (llvm::sys::fs::exists(target) && !llvm::sys::fs::is_regular_file(target))
    check(llvm::createStringError("it is not a regular file"));

  auto aside = llvm::sys::fs::TempFile::create(
      (std::filesystem::path(target).parent_path() / ".attile-%%%%%%%%").string());
  check(aside.takeError());
  llvm::raw_fd_ostream stream(aside->FD, /*shouldClose=*/false);
  write(stream);
  stream.flush();
  const std::error_code failure = stream.error();
  stream.clear_error();
  check(failure ? llvm::joinErrors(llvm::errorCodeToError(failure), aside->discard())
                : aside->keep(target));
}

} // namespace attile::cli
