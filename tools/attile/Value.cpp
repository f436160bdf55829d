#include "tools/attile/Value.h"

#include <CLI/CLI.hpp>
#include <llvm/ADT/StringExtras.h>

namespace attile::cli {
namespace {

using llvm::StringRef;

/// What follows the opening bracket of a list.
template <typename Integer>
std::optional<std::vector<Integer>> parseList(StringRef text) {
  if (!text.consume_back("]"))
    return std::nullopt;
  std::vector<Integer> list;
  for (text = text.trim(); !text.empty(); text = text.ltrim()) {
    if (text.consumeInteger(10, list.emplace_back()))
      return std::nullopt;
    text = text.ltrim();
    if (!text.empty() && !text.consume_front(","))
      return std::nullopt;
  }
  return list;
}

Value parseValue(StringRef text, const std::string &binding) {
  auto refuse = [&](const std::string &why) { return CLI::ValidationError(binding, why); };
  if (text == "None")
    return Input();
  if (text == "True" || text == "False")
    return Input(text == "True");
  if (auto type = typeNamed(text))
    return Input(*type);

  if (text.consume_front("[")) {
    if (auto list = parseList<int32_t>(text))
      return *list;
    throw refuse("a list holds 32-bit integers, as in [0,3,10]");
  }
  if (text.contains('[')) {
    const auto [name, sizes] = text.split('[');
    const auto element = typeNamed(name);
    if (!element)
      throw refuse("the types are f32 f16 bf16 e4m3 e5m2 i64 i32 i8 u8 bool");
    const auto shape = parseList<int64_t>(sizes);
    if (!shape || llvm::any_of(*shape, [](int64_t size) { return size < 0; }))
      throw refuse("a shape holds sizes of 0 or more, as in bf16[2,4096,16,128]");
    TensorType type{*element, *shape};
    if (!type.bytes())
      throw refuse("the tensor's size does not fit in 64 bits");
    return type;
  }

  if (!text.empty() && llvm::all_of(text.ltrim("+-"), llvm::isDigit)) {
    text.consume_front("+");
    if (int64_t integer = 0; llvm::to_integer(text, integer, 10))
      return Input(integer);
    throw refuse("it is not a 64-bit integer");
  }
  if (double number = 0; !text.empty() && llvm::to_float(text, number))
    return Input(number);
  throw refuse("a value is a number, True, False, None, a type such as bf16, a list such as "
               "[0,3,10], or a tensor such as bf16[2,4096]");
}

} // namespace

Binding parseBinding(const std::string &text) {
  const auto [name, value] = StringRef(text).split('=');
  if (name.empty() || name.size() == text.size())
    throw CLI::ValidationError(text, "write an argument as NAME=VALUE");
  return {name.str(), parseValue(value.trim(), text)};
}

} // namespace attile::cli
