#include "instructions/Decoder.h"

#include <cctype>

namespace attile::emulator {
namespace {

using syntax::Operand;

/// Returns the table entry with the longest name that starts `opcode`.
const OpcodeTable::value_type &findOpcode(std::string_view opcode) {
  const std::optional<Type> type = parseType(opcode.substr(opcode.rfind('.') + 1));
  const OpcodeTable *arithmetic = type && type->isFloat() ? &kFloatOpcodes : &kIntegerOpcodes;
  for (size_t end = opcode.size(); end != std::string_view::npos; end = opcode.rfind('.', end - 1))
    for (const OpcodeTable *table :
         {arithmetic, &kMoveOpcodes, &kMemoryOpcodes, &kControlOpcodes, &kCollectiveOpcodes,
          &kBarrierOpcodes, &kBulkCopyOpcodes, &kWgmmaOpcodes})
      if (const auto entry = table->find(opcode.substr(0, end)); entry != table->end())
        return *entry;
  fail(Status::InvalidPtx, "the emulator does not know this instruction");
}

} // namespace

Decoder::Decoder(const syntax::Statement &statement, Symbols &symbols)
    : statement(statement), symbols(symbols),
      instruction{
          .line = statement.line, .sourceLine = statement.sourceLine, .opcode = statement.opcode} {}

Instruction Decoder::decode() && {
  try {
    const auto &[name, decodeAction] = findOpcode(statement.opcode);
    for (std::string_view rest = statement.opcode.substr(name.size()); !rest.empty();) {
      modifiers.push_back(rest.substr(1, rest.find('.', 1) - 1));
      rest.remove_prefix(modifiers.back().size() + 1);
    }
    instruction.action = decodeAction(*this);
    if (statement.guard)
      instruction.guard = read(*statement.guard);
    if (!modifiers.empty())
      fail(Status::InvalidPtx, "the emulator does not know the modifier .{} here",
           modifiers.front());
    if (operandsLeft())
      fail(Status::InvalidPtx, "too many operands");
  } catch (const Fault &fault) {
    fail(fault.status, "PTX line {} ({}): {}", statement.line, statement.opcode, fault.what());
  }
  return std::move(instruction);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers, modifier);
  return found != modifiers.end() && (modifiers.erase(found), true);
}

std::optional<unsigned> Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return std::nullopt;
}

unsigned Decoder::require(std::initializer_list<std::string_view> choices) {
  if (const std::optional<unsigned> choice = takeOneOf(choices))
    return *choice;
  std::string list;
  for (const std::string_view choice : choices)
    list += text("{}.{}", list.empty() ? "" : " or ", choice);
  fail(Status::InvalidPtx, "the emulator needs the modifier {} here", list);
}

void Decoder::ignore(std::initializer_list<std::string_view> harmless) {
  for (const std::string_view modifier : harmless)
    take(modifier);
}

std::string_view Decoder::takeNumbered(std::string_view prefix) {
  for (const std::string_view modifier : modifiers)
    if (modifier.starts_with(prefix) && modifier.size() > prefix.size() &&
        std::isdigit(modifier[prefix.size()])) {
      take(modifier);
      return modifier;
    }
  return {};
}

Type Decoder::type() {
  for (const std::string_view modifier : modifiers)
    if (const std::optional<Type> type = parseType(modifier)) {
      take(modifier);
      return *type;
    }
  fail(Status::InvalidPtx, "a type that the emulator knows is missing");
}

Space Decoder::space() {
  // A cluster is one block, so its shared memory is the block's.
  return takeOneOf({"shared", "shared::cta", "shared::cluster"}) ? Space::Shared
         : takeOneOf({"global", "const"})                        ? Space::Global
         : takeOneOf({"param", "param::entry"})                  ? Space::Param
         : take("local")                                         ? Space::Local
                                                                 : Space::Generic;
}

Rounding Decoder::rounding() {
  return Rounding(takeOneOf({"rn", "rna", "rz", "rm", "rp"}).value_or(0));
}

bool Decoder::ordering() {
  ignore({"weak", "cta", "cluster", "gpu", "sys"});
  return takeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}).has_value();
}

const Operand &Decoder::nextOperand() {
  if (!operandsLeft())
    fail(Status::InvalidPtx, "too few operands");
  return statement.operands[operandsTaken++];
}

bool Decoder::atList() const {
  return operandsLeft() && statement.operands[operandsTaken].kind == Operand::List;
}

std::vector<const Operand *> Decoder::nextList(size_t count) {
  const Operand &operand = nextOperand();
  std::vector<const Operand *> items;
  if (operand.kind != Operand::List)
    items.push_back(&operand);
  else
    for (const Operand &item : operand.items)
      items.push_back(&item);
  if (items.empty() || (count && items.size() != count))
    fail(Status::InvalidPtx, "operand {} cannot have {} items", operandsTaken, items.size());
  return items;
}

Reg Decoder::namedRegister(const Operand &operand) {
  if (operand.kind != Operand::Name)
    fail(Status::InvalidPtx, "operand {} must be a register", operandsTaken);
  std::optional<Reg> reg =
      operand.name == "_" ? symbols.sink() : symbols.findRegister(operand.name, statement.scope);
  if (!reg)
    fail(Status::InvalidPtx, "unknown name '{}'", operand.name);
  reg->negated = operand.negated;
  return *reg;
}

Reg Decoder::read(const Operand &operand, Type type) {
  if (operand.kind == Operand::Integer)
    return constant(operand.value);
  if (operand.kind == Operand::Single || operand.kind == Operand::Double) {
    const Type written =
        operand.kind == Operand::Single ? Type{Type::F32, 32} : Type{Type::F64, 64};
    const bool converts = type.isFloat() && type.kind != written.kind;
    return constant(converts ? encodeFloat(decodeFloat(operand.value, written), type)
                             : operand.value);
  }
  if (const auto variable = symbols.findVariable(operand.name))
    return constant(variable->second + operand.value);
  const Reg reg = namedRegister(operand);
  instruction.reads.push_back(reg.slot);
  return reg;
}

Reg Decoder::source(Type type) { return read(*nextList(1)[0], type); }

Reg Decoder::destination() { return destinations(1)[0]; }

std::vector<Reg> Decoder::sources(Type type, size_t count) {
  std::vector<Reg> regs;
  for (const Operand *item : nextList(count))
    regs.push_back(read(*item, type));
  return regs;
}

std::vector<Reg> Decoder::accumulators(size_t count) {
  std::vector<Reg> regs;
  for (const Operand *item : nextList(count))
    regs.push_back(namedRegister(*item));
  return regs;
}

std::vector<Reg> Decoder::destinations(size_t count) {
  std::vector<Reg> regs = accumulators(count);
  for (const Reg reg : regs)
    instruction.writes.push_back(reg.slot);
  return regs;
}

std::pair<Reg, Reg> Decoder::destinationPair() {
  const std::vector<Reg> regs = destinations(atList() ? 2 : 1);
  return {regs[0], regs.size() == 2 ? regs[1] : symbols.sink()};
}

Address Decoder::address(Space space) {
  const Operand &operand = nextOperand();
  if (operand.kind != Operand::Address || operand.items.empty())
    fail(Status::InvalidPtx, "operand {} must be an address", operandsTaken);
  const Operand &base = operand.items[0];
  Address address{space, read(base)};
  if (const auto variable = symbols.findVariable(base.name))
    address.offset = space == Space::Generic ? windowOf(variable->first) : 0;
  else if (base.kind == Operand::Name)
    address.offset = base.value;
  if (operand.items.size() > 1)
    for (const Operand &coordinate : operand.items[1].items)
      address.coordinates.push_back(read(coordinate));
  return address;
}

uint64_t Decoder::immediate() {
  const Operand &operand = nextOperand();
  if (operand.kind != Operand::Integer)
    fail(Status::InvalidPtx, "operand {} must be an integer", operandsTaken);
  return operand.value;
}

unsigned Decoder::label() { return symbols.label(nextOperand().name, statement.scope); }

std::vector<unsigned> Decoder::jumpTable() {
  return symbols.jumpTable(nextOperand().name, statement.scope);
}

void Decoder::wholeWarp() {
  ignore({"sync", "aligned"});
  instruction.members = constant(kAllLanes);
}

} // namespace attile::emulator
