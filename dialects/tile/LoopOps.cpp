// `tile.grid` and `tile.for`.
#include "dialects/tile/Tile.h"

#include <mlir/IR/PatternMatch.h>

using namespace mlir;

namespace attile::tile {

/// `%index = %lower to %upper`.
static ParseResult parseRange(OpAsmParser &parser, OpAsmParser::Argument &index,
                              SmallVectorImpl<OpAsmParser::UnresolvedOperand> &bounds) {
  return failure(parser.parseArgument(index) || parser.parseEqual() ||
                 parser.parseOperand(bounds.emplace_back()) || parser.parseKeyword("to") ||
                 parser.parseOperand(bounds.emplace_back()));
}

template <typename Loop>
static void printRange(OpAsmPrinter &printer, Loop loop) {
  printer << ' ' << loop.getIndex() << " = " << loop.getLower() << " to " << loop.getUpper();
  if (loop.getAxisAttr()) {
    printer << " tiles ";
    printAxis(printer, loop.getAxisAttr());
  }
}

void GridOp::build(OpBuilder &builder, OperationState &state, Value lower, Value upper,
                   AxisAttr axis) {
  state.addOperands({lower, upper});
  state.getOrAddProperties<Properties>().axis = axis;
  Region *region = state.addRegion();
  region->emplaceBlock().addArgument(lower.getType(), state.location);
  ensureTerminator(*region, builder, state.location);
}

ParseResult GridOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::Argument index;
  SmallVector<OpAsmParser::UnresolvedOperand> bounds;
  Region *region = state.addRegion();
  if (parseRange(parser, index, bounds) ||
      (succeeded(parser.parseOptionalKeyword("tiles")) &&
       parseAxis(parser, state.getOrAddProperties<Properties>().axis)) ||
      parser.parseColonType(index.type) ||
      parser.resolveOperands(bounds, index.type, state.operands) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*region, index))
    return failure();
  ensureTerminator(*region, parser.getBuilder(), state.location);
  return success();
}

void GridOp::print(OpAsmPrinter &printer) {
  printRange(printer, *this);
  printer << " : " << getIndex().getType();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false, /*printBlockTerminators=*/false);
}

SmallVector<Region *> GridOp::getLoopRegions() { return {&getRegion()}; }

void ForOp::build(OpBuilder &, OperationState &state, Value lower, Value upper, AxisAttr axis,
                  ValueRange inits) {
  state.addOperands({lower, upper});
  state.addOperands(inits);
  state.addTypes(inits.getTypes());
  auto &properties = state.getOrAddProperties<Properties>();
  properties.axis = axis;
  properties.operandSegmentSizes = {1, 1, 0, 0, 0, static_cast<int32_t>(inits.size())};
  Block &body = state.addRegion()->emplaceBlock();
  body.addArgument(lower.getType(), state.location);
  for (Value init : inits)
    body.addArgument(init.getType(), init.getLoc());
}

ParseResult ForOp::parse(OpAsmParser &parser, OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  OpAsmParser::Argument index;
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> bounds, table, row, inits;
  SmallVector<Type, 1> tableType;
  if (parseRange(parser, index, bounds) || parser.parseKeyword("tiles") ||
      parseAxis(parser, properties.axis))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("visiting")) &&
      (parser.parseOperand(bounds.emplace_back()) || parser.parseKeyword("to") ||
       parser.parseOperand(bounds.emplace_back())))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("through")) &&
      (parser.parseOperand(table.emplace_back()) ||
       parser.parseOperandList(row, AsmParser::Delimiter::Square) || parser.parseKeyword("of") ||
       parser.parseType(tableType.emplace_back())))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("backward")))
    properties.backward = parser.getBuilder().getUnitAttr();
  if ((succeeded(parser.parseOptionalKeyword("carrying")) &&
       parser.parseAssignmentList(arguments, inits)) ||
      parser.parseColonType(index.type) || parser.parseOptionalArrowTypeList(state.types) ||
      parser.resolveOperands(bounds, index.type, state.operands) ||
      parser.resolveOperands(table, tableType, parser.getNameLoc(), state.operands) ||
      parser.resolveOperands(row, parser.getBuilder().getI64Type(), state.operands) ||
      parser.resolveOperands(inits, state.types, parser.getNameLoc(), state.operands) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  properties.operandSegmentSizes = {1,
                                    1,
                                    static_cast<int32_t>(bounds.size() - 2),
                                    static_cast<int32_t>(table.size()),
                                    static_cast<int32_t>(row.size()),
                                    static_cast<int32_t>(inits.size())};
  for (auto [argument, type] : llvm::zip_equal(arguments, state.types))
    argument.type = type;
  arguments.insert(arguments.begin(), index);
  return parser.parseRegion(*state.addRegion(), arguments);
}

void ForOp::print(OpAsmPrinter &printer) {
  printRange(printer, *this);
  if (!getVisiting().empty())
    printer << " visiting " << getVisiting()[0] << " to " << getVisiting()[1];
  if (getTable())
    printer << " through " << getTable() << '[' << getRow() << "] of " << getTable().getType();
  if (getBackward())
    printer << " backward";
  if (!getInits().empty()) {
    printer << " carrying(";
    llvm::interleaveComma(llvm::zip(getRegionIterArgs(), getInits()), printer, [&](auto pair) {
      printer << std::get<0>(pair) << " = " << std::get<1>(pair);
    });
    printer << ')';
  }
  printer << " : " << getIndex().getType();
  printer.printOptionalArrowTypeList(getResultTypes());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult ForOp::verifyRegions() {
  if (!getVisiting().empty() && getVisiting().size() != 2)
    return emitOpError("needs a first and an end tile to visit");
  for (Type type : getResultTypes())
    if (findAxis(type, getAxis().getName()))
      return emitOpError("carries a value over its own axis");
  return success();
}

SmallVector<Region *> ForOp::getLoopRegions() { return {&getRegion()}; }
Block::BlockArgListType ForOp::getRegionIterArgs() {
  return getBody()->getArguments().drop_front();
}
MutableArrayRef<OpOperand> ForOp::getInitsMutable() { return getInitValuesMutable(); }
std::optional<ResultRange> ForOp::getLoopResults() { return getResults(); }
std::optional<MutableArrayRef<OpOperand>> ForOp::getYieldedValuesMutable() {
  return getBody()->getTerminator()->getOpOperands();
}

ForOp ForOp::withInits(RewriterBase &rewriter, ValueRange inits) {
  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(*this);
  auto loop = ForOp::create(rewriter, getLoc(), getLower(), getUpper(), getAxis(), inits);
  loop.getVisitingMutable().assign(getVisiting());
  if (getTable())
    loop.getTableMutable().assign(getTable());
  loop.getRowMutable().assign(getRow());
  loop.setBackward(getBackward());
  loop->setDiscardableAttrs((*this)->getDiscardableAttrDictionary());
  loop.getRegion().takeBody(getRegion());
  return loop;
}

ForOp ForOp::carryAlso(RewriterBase &rewriter, ValueRange more) {
  ForOp loop = withInits(rewriter, llvm::to_vector(llvm::concat<Value>(getInits(), more)));
  Operation *yield = loop.getBody()->getTerminator();
  for (Value init : more)
    yield->insertOperands(yield->getNumOperands(),
                          loop.getBody()->addArgument(init.getType(), init.getLoc()));
  rewriter.replaceOp(*this, loop.getResults().take_front(getNumResults()));
  return loop;
}

/// Whether the carried value at `position` reaches nothing but its own next value.
static bool isDead(ForOp loop, unsigned position) {
  if (!loop.getResult(position).use_empty())
    return false;
  llvm::SetVector<Value> reached;
  reached.insert(loop.getRegionIterArgs()[position]);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : Value(reached[next]).getUses()) {
      Operation *user = use.getOwner();
      if (user == loop.getBody()->getTerminator()) {
        if (use.getOperandNumber() != position)
          return false;
      } else if (user->hasTrait<OpTrait::IsTerminator>() || !isMemoryEffectFree(user)) {
        return false;
      }
      reached.insert_range(user->getResults());
    }
  return true;
}

/// Stops carrying a value that is dead or that never changes.
LogicalResult ForOp::canonicalize(ForOp loop, PatternRewriter &rewriter) {
  for (auto [position, argument] : llvm::enumerate(loop.getRegionIterArgs())) {
    Value init = loop.getInits()[position];
    if (loop.getYieldedValues()[position] != argument && !isDead(loop, position))
      continue;
    rewriter.replaceAllUsesWith(argument, init);
    Operation *yield = loop.getBody()->getTerminator();
    rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperand(position); });
    loop.getBody()->eraseArgument(position + 1);
    SmallVector<Value> inits = loop.getInits();
    inits.erase(inits.begin() + position);
    SmallVector<Value> results = loop.withInits(rewriter, inits).getResults();
    results.insert(results.begin() + position, init);
    rewriter.replaceOp(loop, results);
    return success();
  }
  return failure();
}

} // namespace attile::tile
