#include "dialects/tile/Scalar.h"

#include <gtest/gtest.h>

using namespace attile::tile;

TEST(Scalar, DivisionRoundsDownAndIsTotal) {
  EXPECT_EQ(applyToIntegers(Function::FloorDiv, -7, 2), -4);
  EXPECT_EQ(applyToIntegers(Function::Mod, -7, 2), 1);
  EXPECT_EQ(applyToIntegers(Function::Mod, 7, -2), -1);
  EXPECT_EQ(applyToIntegers(Function::FloorDiv, 7, 0), 0);
  EXPECT_EQ(applyToIntegers(Function::FloorDiv, INT64_MIN, -1), INT64_MIN);
}

TEST(Scalar, CastsSaturate) {
  mlir::MLIRContext context;
  mlir::Builder b(&context);
  EXPECT_EQ(convert(1e9F, mlir::Float8E4M3FNType::get(&context)), Scalar(448.F));
  EXPECT_EQ(convert(-1e9F, b.getI8Type()), Scalar(int64_t{-128}));
  EXPECT_EQ(convert(NAN, b.getI32Type()), Scalar(int64_t{0}));
}
