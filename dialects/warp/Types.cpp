// The syntax of layouts and buffers, and the sizes of buffers.
#include "dialects/warp/Warp.h"

#include <mlir/IR/DialectImplementation.h>

using namespace mlir;
using attile::tile::AxisAttr;

namespace attile::warp {

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SmallVector<Digit> digits;
  auto parseDigit = [&] {
    Digit &digit = digits.emplace_back();
    if (succeeded(parser.parseOptionalKeyword("r")))
      return parser.parseInteger(digit.size);
    return ParseResult(failure(parser.parseKeyword("t") || parser.parseInteger(digit.size) ||
                               parser.parseSlash() || parser.parseInteger(digit.threadStride)));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseDigit))
    return {};
  return get(parser.getContext(), digits);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getDigits(), printer, [&](Digit digit) {
    if (digit.isRegister())
      printer << "r " << digit.size;
    else
      printer << "t " << digit.size << " / " << digit.threadStride;
  });
  printer << '>';
}

Type BufferType::parse(AsmParser &parser) {
  tile::Axes axes;
  Type element;
  int64_t swizzle = 0;
  bool ones = false;
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(
          AsmParser::Delimiter::Square,
          [&] { return tile::parseAxis(parser, axes.emplace_back()); }) ||
      parser.parseComma() || parser.parseType(element))
    return {};
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("ones")))
      ones = true;
    else if (parser.parseKeyword("swizzle") || parser.parseInteger(swizzle))
      return {};
  }
  return parser.parseGreater() ? nullptr : get(parser.getContext(), axes, element, swizzle, ones);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getAxes(), printer, [&](AxisAttr axis) { tile::printAxis(printer, axis); });
  printer << "], " << getElementType();
  if (getSwizzle())
    printer << ", swizzle " << getSwizzle();
  printer << (getOnes() ? ", ones" : "") << '>';
}

int64_t BufferType::getElementBytes() const {
  return llvm::divideCeil(getElementType().getIntOrFloatBitWidth(), 8);
}

int64_t BufferType::getPanels() const {
  return llvm::divideCeilSigned(getAxes().back().getSize(), getPanelColumns());
}

int64_t BufferType::getBytes() const {
  if (getSwizzle())
    return (getPanels() + getOnes()) * getPanelBytes();
  int64_t bytes = getElementBytes();
  for (AxisAttr axis : getAxes())
    bytes *= axis.getSize();
  return bytes;
}

} // namespace attile::warp
