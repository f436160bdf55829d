#include "runtime/inspect/Page.h"

#include <llvm/Support/JSON.h>

namespace attile::runtime {
namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral kTemplate =
#include "runtime/inspect/Page.inc"
    ;

/// Source text and file names need not be UTF-8.
json::Value textOf(llvm::StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

json::Array arrayOf(const auto &range, auto convert) {
  json::Array array;
  for (const auto &element : range)
    array.push_back(convert(element));
  return array;
}

json::Value toJson(const Listing &listing, llvm::StringRef title, llvm::StringRef schedule) {
  auto file = [](const Listing::File &file) {
    return json::Object{
        {"name", textOf(file.name)}, {"text", textOf(file.text)}, {"firstLine", file.firstLine}};
  };
  auto origin = [](const Listing::Origin &origin) {
    return arrayOf(origin,
                   [](Listing::Place place) { return json::Array{place.file, place.line}; });
  };
  json::Array stages;
  for (auto [name, text] : llvm::zip_equal(kStageNames, listing.stages))
    stages.push_back(json::Object{{"name", llvm::StringRef(name)},
                                  {"lines", arrayOf(text.lines, textOf)},
                                  {"origins", json::Array(text.origins)},
                                  {"problem", textOf(text.problem)}});
  return json::Object{{"title", textOf(title)},
                      {"schedule", textOf(schedule)},
                      {"files", arrayOf(listing.files, file)},
                      {"origins", arrayOf(listing.origins, origin)},
                      {"stages", std::move(stages)}};
}

} // namespace

std::string renderPage(const Listing &listing, llvm::StringRef title, llvm::StringRef schedule) {
  std::string data;
  llvm::raw_string_ostream(data) << toJson(listing, title, schedule);
  const auto [before, after] = kTemplate.split("LISTING");
  std::string page = before.str();
  // Only "<" means anything inside a script element.
  for (const char c : data)
    page += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return page + after.str();
}

} // namespace attile::runtime
