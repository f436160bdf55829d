#include "tools/attile/Safetensors.h"

#include "tools/attile/Files.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/EndianStream.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MathExtras.h>
#include <nlohmann/json.hpp>

#include <set>

namespace attile::cli {
namespace {

using nlohmann::json;

constexpr size_t kLengthBytes = sizeof(uint64_t);
/// The limit of the format's own implementation.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

struct TypeName {
  std::string_view file, language;
};
constexpr TypeName kTypeNames[] = {
    {"F32", "f32"}, {"F16", "f16"}, {"BF16", "bf16"}, {"F8_E4M3", "e4m3"}, {"F8_E5M2", "e5m2"},
    {"I64", "i64"}, {"I32", "i32"}, {"I8", "i8"},     {"U8", "u8"},        {"BOOL", "bool"}};

/// The member `key` of `object`, if it is a list of sizes.
std::optional<std::vector<int64_t>> sizesAt(const json &object, const char *key) {
  auto isSize = [](const json &value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array() || !llvm::all_of(*list, isSize))
    return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

std::string headerFor(std::span<const std::pair<std::string, DLTensor>> tensors) {
  json header = json::object();
  size_t offset = 0;
  for (const auto &[name, view] : tensors) {
    const size_t begin = std::exchange(offset, offset + contentsOf(view).size());
    header[name] = {
        {"dtype", std::ranges::find(kTypeNames, nameOf(view.dtype), &TypeName::language)->file},
        {"shape", TensorType::of(view).shape},
        {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.resize(llvm::alignTo(text.size(), kLengthBytes), ' ');
  return text;
}

} // namespace

SafetensorsFile::SafetensorsFile(std::string path) : path(std::move(path)) {
  auto file = llvm::MemoryBuffer::getFile(this->path, false, /*RequiresNullTerminator=*/false);
  if (!file)
    throw Error(fmt::format("cannot read '{}': {}", this->path, file.getError().message()));
  buffer = std::move(*file);

  const llvm::StringRef bytes = buffer->getBuffer();
  if (bytes.size() <= kLengthBytes)
    fail(fmt::format("it is truncated, at {} bytes", bytes.size()));
  const uint64_t length = llvm::support::endian::read64le(bytes.data());
  const llvm::StringRef rest = bytes.drop_front(kLengthBytes);
  if (length > kMaxHeaderBytes || !rest.starts_with("{"))
    fail("it does not start with a header");
  if (length > rest.size())
    fail(fmt::format("it is truncated, {} bytes into a header of {}", rest.size(), length));
  data = rest.drop_front(length);
  readHeader(rest.take_front(length));
  checkOffsets();
}

void SafetensorsFile::readHeader(llvm::StringRef header) {
  std::set<std::string> names;
  auto refuseRepeats = [&](int depth, json::parse_event_t event, const json &key) {
    if (depth == 1 && event == json::parse_event_t::key && !names.insert(key).second)
      fail(fmt::format("it holds {} twice", key.dump()));
    return true;
  };
  const json root = json::parse(header.begin(), header.end(), refuseRepeats, false);
  if (!root.is_object())
    fail("its header is not JSON");

  for (const auto &[name, fields] : root.get_ref<const json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    const auto shape = sizesAt(fields, "shape"), offsets = sizesAt(fields, "data_offsets");
    if (!shape || !offsets || offsets->size() != 2 || offsets->front() > offsets->back() ||
        !fields.contains("dtype") || !fields["dtype"].is_string())
      fail(fmt::format("'{}' needs a dtype, a shape and two data_offsets in order", name));

    Entry &entry = entries[name];
    entry = {fields["dtype"], std::nullopt, static_cast<uint64_t>(offsets->front()),
             static_cast<uint64_t>(offsets->back())};
    const TypeName *known = std::ranges::find(kTypeNames, entry.dtype, &TypeName::file);
    if (known == std::end(kTypeNames))
      continue;
    entry.type = {*typeNamed(known->language), *shape};
    if (entry.type->bytes() != static_cast<int64_t>(entry.end - entry.begin))
      fail(fmt::format("'{}' has {} bytes, which is not the size of {}", name,
                       entry.end - entry.begin, entry.type->str()));
  }
}

void SafetensorsFile::checkOffsets() const {
  std::set<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  for (const auto &[name, entry] : entries)
    ranges.emplace(entry.begin, entry.end, name);
  uint64_t covered = 0;
  for (const auto &[begin, end, name] : ranges) {
    if (begin != covered)
      fail(fmt::format("'{}' {}", name, begin < covered ? "overlaps a tensor" : "follows a gap"));
    covered = end;
  }
  if (covered > data.size())
    fail(fmt::format("it is truncated, with {} of {} bytes of data", data.size(), covered));
  if (covered < data.size())
    fail(fmt::format("{} bytes follow its last tensor", data.size() - covered));
}

void SafetensorsFile::fail(std::string_view problem) const {
  throw Error(fmt::format("'{}' is not a valid safetensors file: {}", path, problem));
}

std::optional<DLTensor> SafetensorsFile::find(const std::string &name) const {
  const auto found = entries.find(name);
  if (found == entries.end())
    return std::nullopt;
  const Entry &entry = found->second;
  if (!entry.type)
    throw Error(fmt::format(
        "'{}' in '{}' has the type {}; convert it to one of {}", name, path, entry.dtype,
        fmt::join(llvm::map_range(kTypeNames, std::mem_fn(&TypeName::file)), " ")));
  return entry.type->view(data.data() + entry.begin);
}

void writeSafetensors(const std::string &path,
                      std::vector<std::pair<std::string, DLTensor>> tensors) {
  // The widest types go first, which aligns every tensor.
  std::ranges::sort(tensors, std::greater(),
                    [](const auto &tensor) { return tensor.second.dtype.bits; });
  const std::string header = headerFor(tensors);

  writeFile(path, [&](llvm::raw_ostream &stream) {
    llvm::support::endian::write<uint64_t>(stream, header.size(), llvm::endianness::little);
    stream << header;
    for (const auto &[name, view] : tensors)
      stream << contentsOf(view);
  });
}

} // namespace attile::cli
