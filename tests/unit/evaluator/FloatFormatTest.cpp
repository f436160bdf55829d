#include "runtime/evaluator/FloatFormat.h"
#include "compiler/analysis/HostValues.h"

#include <gtest/gtest.h>

namespace attile::evaluator {
namespace {

/// Every value of each format, the ties between neighbours, and the floats on either side of both.
TEST(FloatFormat, AgreesWithTheDefinitionOfCasts) {
  mlir::MLIRContext context;
  using enum ElementType;
  for (const ElementType element : {F16, BF16, E4M3, E5M2}) {
    auto type = mlir::cast<mlir::FloatType>(toMlirType(element, &context));
    const FloatFormat &format = FloatFormat::of(type.getFloatSemantics());
    std::vector<float> centres = {INFINITY, -INFINITY, 3.4e38F, 65520.F, 464.F, 1e-45F};
    for (uint32_t bits = 1; bits >> type.getWidth() == 0; ++bits)
      centres.insert(centres.end(),
                     {format.decode(bits), format.decode(bits - 1) / 2 + format.decode(bits) / 2});
    for (const float centre : centres)
      for (const float value :
           {std::nextafter(centre, -INFINITY), centre, std::nextafter(centre, INFINITY)}) {
        const float expected = std::get<float>(tile::convert(value, type));
        for (const float actual : {format.round(value), format.decode(format.encode(value))})
          ASSERT_TRUE(std::isnan(expected)
                          ? std::isnan(actual)
                          : std::bit_cast<uint32_t>(actual) == std::bit_cast<uint32_t>(expected))
              << value << " became " << actual << " and should be " << expected;
      }
  }
}

} // namespace
} // namespace attile::evaluator
