// Sets of axes, and the syntax of the tile dialect's types.
#include "dialects/tile/Tile.h"

#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

namespace attile::tile {

static Axes sortedSet(Axes axes) {
  llvm::sort(axes, [](AxisAttr a, AxisAttr b) { return a.getName().compare(b.getName()) < 0; });
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

ArrayRef<AxisAttr> axesOf(Type type) {
  auto tile = dyn_cast<TileType>(type);
  return tile ? tile.getAxes() : ArrayRef<AxisAttr>();
}

Type elementOf(Type type) {
  auto tile = dyn_cast<TileType>(type);
  return tile ? tile.getElementType() : type;
}

AxisAttr findAxis(Type type, StringAttr name) {
  for (AxisAttr axis : axesOf(type))
    if (axis.getName() == name)
      return axis;
  return {};
}

Axes unionOfAxes(TypeRange types) {
  Axes axes;
  for (Type type : types)
    llvm::append_range(axes, axesOf(type));
  return sortedSet(axes);
}

Axes withoutAxis(ArrayRef<AxisAttr> axes, StringAttr name) {
  return llvm::filter_to_vector<4>(axes, [&](AxisAttr axis) { return axis.getName() != name; });
}

Type typeOver(ArrayRef<AxisAttr> axes, Type element) {
  if (axes.empty())
    return element;
  return TileType::get(element.getContext(), sortedSet(Axes(axes)), element);
}

ParseResult parseAxisName(AsmParser &parser, StringAttr &name) {
  std::string text;
  if (parser.parseKeywordOrString(&text))
    return failure();
  name = parser.getBuilder().getStringAttr(text);
  return success();
}

void printAxisName(AsmPrinter &printer, Operation *, StringAttr name) {
  printer.printKeywordOrString(name);
}

ParseResult parseAxis(AsmParser &parser, AxisAttr &axis) {
  StringAttr name;
  int64_t size = AxisAttr::kUnsized;
  Attribute layout;
  if (parseAxisName(parser, name) || parser.parseColon() ||
      (parser.parseOptionalQuestion() && parser.parseInteger(size)) ||
      (succeeded(parser.parseOptionalKeyword("as")) && parser.parseAttribute(layout)))
    return failure();
  axis = AxisAttr::get(parser.getContext(), name, size, layout);
  return success();
}

void printAxis(AsmPrinter &printer, AxisAttr axis) {
  printAxisName(printer, nullptr, axis.getName());
  printer << ':' << (axis.isSized() ? std::to_string(axis.getSize()) : "?");
  if (axis.getLayout())
    printer << " as " << axis.getLayout();
}

Attribute AxisAttr::parse(AsmParser &parser, Type) {
  AxisAttr axis;
  return parser.parseLess() || parseAxis(parser, axis) || parser.parseGreater() ? nullptr : axis;
}

void AxisAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printAxis(printer, *this);
  printer << '>';
}

Type TileType::parse(AsmParser &parser) {
  Axes axes;
  Type element;
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parseAxis(parser, axes.emplace_back()); }) ||
      parser.parseComma() || parser.parseType(element) || parser.parseGreater())
    return {};
  return typeOver(axes, element);
}

void TileType::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getAxes(), printer, [&](AxisAttr axis) { printAxis(printer, axis); });
  printer << "], " << getElementType() << '>';
}

Type TensorType::parse(AsmParser &parser) {
  int64_t rank = 0, unitDim = kNoUnitDim;
  bool aligned = false, narrow = false;
  Type element;
  if (parser.parseLess() || parser.parseKeyword("rank") || parser.parseInteger(rank) ||
      parser.parseComma() || parser.parseType(element))
    return {};
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("aligned")))
      aligned = true;
    else if (succeeded(parser.parseOptionalKeyword("narrow")))
      narrow = true;
    else if (parser.parseKeyword("unit") || parser.parseInteger(unitDim))
      return {};
  }
  return parser.parseGreater() ? nullptr
                               : get(parser.getContext(), rank, element, unitDim, aligned, narrow);
}

void TensorType::print(AsmPrinter &printer) const {
  printer << "<rank " << getRank() << ", " << getElementType();
  if (getUnitDim() != kNoUnitDim)
    printer << ", unit " << getUnitDim();
  printer << (getAligned() ? ", aligned" : "") << (getNarrow() ? ", narrow" : "") << '>';
}

} // namespace attile::tile
