// A serialised program is a tag, a checksum of the rest, and the fields in order. Numbers and
// lengths are SLEB128.
#include "compiler/backend/Program.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/DataExtractor.h>
#include <llvm/Support/LEB128.h>
#include <llvm/Support/xxhash.h>

using llvm::StringRef;

namespace attile {
namespace {

/// The digit changes with the format.
constexpr StringRef kTag = "Attile program 1\n";

std::string checksumOf(StringRef payload) {
  return llvm::utohexstr(llvm::xxh3_64bits(payload), /*LowerCase=*/true, /*Width=*/16);
}

template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

auto fieldsOf(Is<Program> auto &p) {
  return std::tie(p.arch, p.schedule, p.ptx, p.cubin, p.resources, p.setback, p.remarks,
                  p.manifest);
}
auto fieldsOf(Is<Resources> auto &r) {
  return std::tie(r.function, r.registers, r.spillStores, r.spillLoads, r.stack);
}
auto fieldsOf(Is<Manifest> auto &m) { return std::tie(m.slots, m.body, m.resultTypes); }
auto fieldsOf(Is<Manifest::Block> auto &b) { return std::tie(b.arguments, b.steps, b.results); }
auto fieldsOf(Is<Manifest::Step> auto &s) {
  return std::tie(s.opcode, s.type, s.inputs, s.outputs, s.numbers, s.texts, s.blocks);
}

struct Writer {
  llvm::raw_ostream &out;

  template <typename T>
  void write(const T &value) {
    if constexpr (std::is_scalar_v<T>) {
      llvm::encodeSLEB128(static_cast<int64_t>(value), out);
    } else if constexpr (std::is_same_v<T, std::string>) {
      write(value.size());
      out << value;
    } else if constexpr (requires { value.size(); }) {
      write(value.size());
      for (const auto &element : value)
        write(element);
    } else {
      std::apply([&](const auto &...fields) { (write(fields), ...); }, fieldsOf(value));
    }
  }
};

/// After a read past the end, `cursor` holds an error and everything reads as 0.
struct Reader {
  llvm::DataExtractor in;
  llvm::DataExtractor::Cursor cursor{0};

  template <typename T>
  void read(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      value = static_cast<T>(in.getSLEB128(cursor));
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = in.getBytes(cursor, in.getSLEB128(cursor));
    } else if constexpr (requires { value.size(); }) {
      for (int64_t left = in.getSLEB128(cursor); left > 0 && cursor; --left)
        read(value.emplace_back());
    } else {
      std::apply([&](auto &...fields) { (read(fields), ...); }, fieldsOf(value));
    }
  }
};

} // namespace

std::string Program::serialize() const {
  std::string payload;
  llvm::raw_string_ostream out(payload);
  Writer{out}.write(*this);
  return kTag.str() + checksumOf(payload) + payload;
}

llvm::Expected<Program> Program::deserialize(StringRef bytes) {
  if (!bytes.consume_front(kTag))
    return llvm::createStringError("this is not a program of this version of Attile");
  const StringRef payload = bytes.substr(checksumOf("").size());
  if (!bytes.starts_with(checksumOf(payload)))
    return llvm::createStringError("the program is damaged: its checksum does not match");
  Program program;
  Reader reader{{payload, /*IsLittleEndian=*/true, /*AddressSize=*/8}};
  reader.read(program);
  if (llvm::Error error = reader.cursor.takeError())
    return error;
  return program;
}

} // namespace attile
