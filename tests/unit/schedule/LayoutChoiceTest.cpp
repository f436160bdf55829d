#include "compiler/schedule/LayoutChoice.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <mlir/Parser/Parser.h>

#include <random>

using namespace mlir;
using namespace attile;
using tile::AxisAttr;

namespace {

/// The position in a thread's first register, straight from the definition of a layout.
int64_t firstPosition(AxisAttr axis, int64_t thread) {
  int64_t position = 0, weight = 1;
  for (const warp::Digit digit : warp::digitsOf(axis)) {
    if (!digit.isRegister())
      position += thread / digit.threadStride % digit.size * weight;
    weight *= digit.size;
  }
  return position;
}

/// Whether the threads between them hold every element, and nothing outside the tile.
bool coversExactly(Type type, int64_t threads) {
  std::set<int64_t> held;
  int64_t size = 1;
  for (const int64_t thread : llvm::seq(threads)) {
    for (int64_t index : llvm::seq(warp::registersOf(type))) {
      int64_t element = 0;
      size = 1;
      for (AxisAttr axis : tile::axesOf(type)) {
        const int64_t count = warp::registersOf(axis);
        const int64_t position = firstPosition(axis, thread) + warp::offsetOf(axis, index % count);
        if (position >= axis.getSize())
          return false;
        index /= count;
        element += position * size;
        size *= axis.getSize();
      }
      held.insert(element);
    }
  }
  return std::ssize(held) == size;
}

void expectCovers(const std::string &body, int64_t warpgroups) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<warp::WarpDialect>();
  const OwningOpRef<Operation *> block = parseSourceString("warp.block {" + body + "}", &context);
  ASSERT_TRUE(block) << body;
  const LayoutChoice choice(cast<warp::BlockOp>(*block), warpgroups);
  block.get()->walk([&](Operation *op) {
    for (Type type : llvm::make_filter_range(op->getResultTypes(), llvm::IsaPred<tile::TileType>))
      EXPECT_TRUE(coversExactly(choice.of(type), warpgroups * warp::kWarpgroupThreads))
          << body << " on " << warpgroups << " warpgroups";
  });
}

} // namespace

TEST(LayoutChoice, SpreadsAnyTileOverTheThreads) {
  std::mt19937 random(1);
  constexpr int kSizes[] = {1, 2, 3, 4, 6, 8, 12, 16, 32, 48, 64, 80, 128, 256};
  for (int trial = 0; trial < 100; ++trial) {
    auto size = [&](size_t among) { return kSizes[random() % among]; };
    const int a = size(14), b = size(8), c = size(4);
    const char *hint = std::array{"a", "b", "c"}[random() % 3];
    expectCovers(fmt::format(R"(
      %0 = ub.poison : !tile.of<[a:{0}], f32>
      %1 = ub.poison : !tile.of<[a:{0}, b:{1}], f32>
      %2 = ub.poison : !tile.of<[b:{1}, c:{2}], f32>
      %3 = tile.cast %1 {{warp.contiguous = "{3}"}}
          : !tile.of<[a:{0}, b:{1}], f32> -> !tile.of<[a:{0}, b:{1}], f16>
      %4 = ub.poison : !tile.of<[a:{0}, c:{2}, d:3], f32>)",
                             a, b, c, hint),
                 1 + trial % 4);
  }
}

TEST(LayoutChoice, CoversAccumulatorsAndTheirPartialSums) {
  for (const int64_t warpgroups : {1, 2, 3, 4})
    for (const auto [bands, columns] : {std::pair(1, 8), {1, 80}, {2, 16}})
      expectCovers(fmt::format(R"(
        %a = ub.poison : !tile.of<[d:16, i:{0}], f16>
        %b = ub.poison : !warp.buffer<[j:{1}, d:16], f16, swizzle 32>
        %pending = warp.mma %a, %b over d
            : (!tile.of<[d:16, i:{0}], f16>, !warp.buffer<[j:{1}, d:16], f16, swizzle 32>)
            -> !warp.pending<!tile.of<[i:{0}, j:{1}], f32>>
        %s = warp.wait %pending : !warp.pending<!tile.of<[i:{0}, j:{1}], f32>>
        %parts = tile.reduce add %s over j
            : !tile.of<[i:{0}, j:{1}], f32> -> !tile.of<[i:{0}, part:4], f32>
        %rows = ub.poison : !tile.of<[i:{0}], f32>
        %columns = ub.poison : !tile.of<[j:{1}], f32>)",
                               bands * warpgroups * warp::kMmaRows, columns),
                   warpgroups);
}
