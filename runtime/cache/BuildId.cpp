#include "runtime/cache/BuildId.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/MathExtras.h>

#include <elf.h>

/// The linker defines this as the binary's own ELF header, where it is loaded.
extern "C" const Elf64_Ehdr kOwnHeader asm("__ehdr_start") __attribute__((visibility("hidden")));

namespace attile::runtime {
namespace {

std::string readBuildId() {
  const auto *image = reinterpret_cast<const char *>(&kOwnHeader);
  const llvm::ArrayRef segments(reinterpret_cast<const Elf64_Phdr *>(image + kOwnHeader.e_phoff),
                                kOwnHeader.e_phnum);
  // The header starts the first loaded segment.
  const Elf64_Addr base =
      llvm::find_if(segments, [](const Elf64_Phdr &s) { return s.p_type == PT_LOAD; })->p_vaddr;
  for (const Elf64_Phdr &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    const char *notes = image + (segment.p_vaddr - base);
    for (uint64_t offset = 0; offset < segment.p_memsz;) {
      const auto *note = reinterpret_cast<const Elf64_Nhdr *>(notes + offset);
      offset = llvm::alignTo(offset + sizeof(*note) + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return llvm::toHex(llvm::StringRef(notes + offset, note->n_descsz), /*LowerCase=*/true);
      offset = llvm::alignTo(offset + note->n_descsz, segment.p_align);
    }
  }
  llvm::reportFatalInternalError("Attile must be linked with --build-id");
}

} // namespace

const std::string &buildId() {
  static const std::string id = readBuildId();
  return id;
}

} // namespace attile::runtime
