#include "instructions/Symbols.h"

#include "Fault.h"
#include "machine/Block.h"

#include <charconv>

namespace attile::emulator {
namespace {

#define SPECIAL(value)                                                                             \
  []([[maybe_unused]] const Warp &warp, [[maybe_unused]] unsigned lane) { return value; }

SpecialValue findSpecial(std::string_view name) {
  static const std::map<std::string_view, Dim3 (*)(const Warp &, unsigned)> vectors = {
      {"%tid", SPECIAL(coordinatesOf(warp.index * kLanes + lane, warp.block.launch.threads))},
      {"%ntid", SPECIAL(warp.block.launch.threads)},
      {"%ctaid", SPECIAL(warp.block.index)},
      {"%nctaid", SPECIAL(warp.block.launch.blocks)}};
  static const std::map<std::string_view, SpecialValue> scalars = {
      {"%laneid", SPECIAL(lane)},
      {"%warpid", SPECIAL(warp.index)},
      {"%smid", SPECIAL(warp.block.multiprocessor)},
      {"%nsmid", SPECIAL(kMultiprocessors)},
      {"%lanemask_eq", SPECIAL(1u << lane)},
      {"%lanemask_lt", SPECIAL(~(kAllLanes << lane))},
      {"%lanemask_le", SPECIAL(~(kAllLanes << lane << 1))},
      {"%lanemask_ge", SPECIAL(kAllLanes << lane)},
      {"%lanemask_gt", SPECIAL(kAllLanes << lane << 1)},
      {"%dynamic_smem_size", SPECIAL(warp.block.launch.dynamicSharedBytes)},
      {"WARP_SZ", SPECIAL(kLanes)}};
  if (scalars.contains(name))
    return scalars.at(name);
  const auto vector = vectors.find(name.substr(0, name.size() - 2));
  const unsigned axis = name.back() - 'x';
  if (vector == vectors.end() || axis > 2)
    return nullptr;
  return [axis, value = vector->second](const Warp &warp, unsigned lane) {
    return value(warp, lane)[axis];
  };
}

#undef SPECIAL

std::optional<Type> declaredType(const syntax::Scope &scope, std::string_view name) {
  if (const auto single = scope.registers.find(name); single != scope.registers.end())
    return single->second;
  const size_t prefix = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.registerRanges.find(name.substr(0, prefix));
  uint64_t number = UINT64_MAX;
  std::from_chars(name.begin() + prefix, name.end(), number);
  if (range != scope.registerRanges.end() && number < range->second.second)
    return range->second.first;
  return std::nullopt;
}

bool mentions(const std::vector<syntax::Operand> &operands, std::string_view name) {
  return std::ranges::any_of(operands, [&](const syntax::Operand &operand) {
    return operand.name == name || mentions(operand.items, name);
  });
}

} // namespace

Symbols::Symbols(const syntax::Module &module, const syntax::Entry &entry,
                 const GlobalAddresses &globals, Kernel &kernel)
    : entry(entry), kernel(kernel), discarded(allocate("_", true)),
      carryFlag(allocate("CC.CF", false)) {
  for (const auto &[name, address] : globals)
    variables[name] = {Space::Global, address};
  for (const syntax::Variable &variable : entry.variables)
    place(variable);
  for (const bool dynamic : {false, true}) // Dynamic shared memory follows the static.
    for (const syntax::Variable &variable : module.variables)
      if (variable.space == Space::Shared && variable.external == dynamic &&
          std::ranges::any_of(entry.statements, [&](const syntax::Statement &s) {
            return mentions(s.operands, variable.name);
          }))
        place(variable);
}

void Symbols::place(const syntax::Variable &variable) {
  const auto [used, limit] =
      variable.space == Space::Param   ? std::pair(&kernel.parameterBytes, 4096u)
      : variable.space == Space::Local ? std::pair(&kernel.localBytes, 512u * 1024)
                                       : std::pair(&kernel.staticSharedBytes, kDefaultSharedBytes);
  const uint64_t offset =
      (*used + variable.alignment - 1) / variable.alignment * variable.alignment;
  if (offset + variable.bytes > limit)
    fail(Status::InvalidPtx, "'{}' goes past the {} bytes that its state space has", variable.name,
         limit);
  *used = offset + variable.bytes;
  variables[variable.name] = {variable.space,
                              offset + (variable.space == Space::Shared ? kSharedStart : 0)};
  if (variable.space == Space::Param)
    kernel.parameters.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(variable.bytes)});
}

Reg Symbols::allocate(std::string_view name, bool wide, uint64_t initial) {
  const Reg reg{static_cast<uint32_t>(kernel.initialSlots.size()), wide};
  for (unsigned half = 0; half <= unsigned{wide}; ++half) {
    kernel.initialSlots.push_back(initial >> 32 * half);
    kernel.slotNames.push_back(name);
  }
  return reg;
}

std::optional<Reg> Symbols::findRegister(std::string_view name, unsigned scope) {
  for (;; scope = entry.scopes[scope].parent) {
    if (const auto known = registers.find({scope, name}); known != registers.end())
      return known->second;
    if (const std::optional<Type> type = declaredType(entry.scopes[scope], name))
      return registers[{scope, name}] = allocate(name, type->bytes() == 8);
    if (scope == 0)
      break;
  }
  SpecialValue special = findSpecial(name);
  if (!special)
    return std::nullopt;
  return registers[{0, name}] =
             kernel.specials.emplace_back(allocate(name, false), std::move(special)).first;
}

std::optional<std::pair<Space, uint64_t>> Symbols::findVariable(std::string_view name) const {
  const auto variable = variables.find(name);
  return variable == variables.end() ? std::nullopt : std::optional(variable->second);
}

unsigned Symbols::label(std::string_view name, unsigned scope) const {
  for (;; scope = entry.scopes[scope].parent) {
    if (entry.scopes[scope].labels.contains(name))
      return entry.scopes[scope].labels.at(name);
    if (scope == 0)
      fail(Status::InvalidPtx, "unknown label '{}'", name);
  }
}

std::vector<unsigned> Symbols::jumpTable(std::string_view name, unsigned scope) const {
  const auto &tables = entry.scopes[scope].jumpTables;
  if (!tables.contains(name))
    fail(Status::InvalidPtx, "'{}' is not a list of branch targets in this scope", name);
  std::vector<unsigned> targets;
  for (const syntax::Operand &target : tables.at(name))
    targets.push_back(label(target.name, scope));
  return targets;
}

Reg Symbols::constant(uint64_t value) {
  const auto [known, isNew] = constants.try_emplace(value);
  if (isNew)
    known->second = allocate("a constant", value >> 32, value);
  return known->second;
}

} // namespace attile::emulator
