#include "compiler/schedule/WorkOrder.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

using namespace mlir;
using namespace attile;

namespace {

struct Grid {
  int64_t rows, tiles, blocks;

  std::string str() const { return fmt::format("{} by {} on {} blocks", rows, tiles, blocks); }
};

struct Visit {
  int64_t block, row, tile;
};

/// Builds the arithmetic of an order once, and works it out for each number.
class WorkOrder : public testing::Test {
protected:
  WorkOrder() {
    context.loadDialect<tile::TileDialect>();
    b.setInsertionPointToEnd(&code);
    for (Value *input : {&number, &rows, &tiles, &blocks})
      *input = code.addArgument(b.getI64Type(), b.getLoc());
    exists = b.boolean(true);
  }

  std::vector<Visit> visit(WorkPoint point, Grid grid, int64_t numbers) {
    DenseMap<Value, int64_t> known = {
        {rows, grid.rows}, {tiles, grid.tiles}, {blocks, grid.blocks}};
    std::vector<Visit> visits;
    for (const int64_t next : llvm::seq(numbers)) {
      known[number] = next;
      for (Operation &op : code) {
        const int64_t result = evaluate(op, known);
        known[op.getResult(0)] = result;
      }
      if (known.at(exists))
        visits.push_back({next % grid.blocks, known.at(point.row), known.at(point.tile)});
    }
    return visits;
  }

  /// Numbers run to the end of the last round.
  std::vector<Visit> visitRounds(WorkPoint point, Grid grid) {
    return visit(point, grid, llvm::alignTo(grid.rows * grid.tiles, grid.blocks));
  }

  Grid randomGrid() {
    auto upTo = [&](int64_t most) {
      return std::uniform_int_distribution<int64_t>(1, most)(random);
    };
    return {upTo(upTo(48)), upTo(upTo(48)), upTo(upTo(140))};
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Block code;
  tile::Builder b{UnknownLoc::get(&context), &context};
  Value number, rows, tiles, blocks, exists;

private:
  static int64_t evaluate(Operation &op, const DenseMap<Value, int64_t> &known) {
    auto map = dyn_cast<tile::MapOp>(op);
    if (!map)
      return tile::integerOf(op.getResult(0)).value_or(-1);
    const auto in = llvm::map_to_vector(map.getInputs(), [&](Value it) { return known.at(it); });
    if (map.getFunction() == tile::Function::Select)
      return in[in[0] ? 1 : 2];
    return tile::applyToIntegers(map.getFunction(), in.front(), in.back());
  }

  std::mt19937 random{1};
};

testing::AssertionResult visitsEachOnce(const std::vector<Visit> &visits, Grid grid) {
  std::set<std::pair<int64_t, int64_t>> seen;
  for (const auto [block, row, tile] : visits)
    if (row < 0 || row >= grid.rows || tile < 0 || tile >= grid.tiles ||
        !seen.emplace(row, tile).second)
      return testing::AssertionFailure()
             << grid.str() << ": " << row << ", " << tile << " is outside or repeated";
  if (std::ssize(seen) != grid.rows * grid.tiles)
    return testing::AssertionFailure() << grid.str() << ": only " << seen.size() << " points";
  return testing::AssertionSuccess();
}

} // namespace

TEST_F(WorkOrder, BandsVisitEveryPointOnce) {
  for (const int64_t height : {1, 3, 16}) {
    const WorkPoint point = inBands(b, number, rows, tiles, height);
    for (int trial = 0; trial < 60; ++trial) {
      const Grid grid = randomGrid();
      ASSERT_TRUE(visitsEachOnce(visit(point, grid, grid.rows * grid.tiles), grid)) << height;
    }
  }
}

TEST_F(WorkOrder, ABandTakesOneTileOfAllItsRowsTogether) {
  std::string order;
  for (const Visit at : visit(inBands(b, number, rows, tiles, 2), {3, 2, 1}, 6))
    order += fmt::format("{}{} ", at.row, at.tile);
  EXPECT_EQ(order, "00 10 01 11 20 21 ");
}

TEST_F(WorkOrder, PairsVisitEveryPointOnce) {
  const WorkPoint point = inPairs(b, number, rows, tiles, blocks, exists);
  for (int trial = 0; trial < 400; ++trial) {
    const Grid grid = randomGrid();
    ASSERT_TRUE(visitsEachOnce(visitRounds(point, grid), grid));
  }
}

TEST_F(WorkOrder, PairsBalanceLinearCosts) {
  const WorkPoint point = inPairs(b, number, rows, tiles, blocks, exists);
  for (const Grid grid :
       {Grid{256, 8, 132}, Grid{64, 32, 132}, Grid{32, 64, 132}, Grid{16, 256, 132},
        Grid{512, 6, 132}, Grid{128, 22, 132}, Grid{64, 43, 132}}) {
    std::vector<int64_t> loads(grid.blocks);
    for (const Visit at : visitRounds(point, grid))
      loads[at.block] += grid.tiles - at.tile;
    const double mean = std::reduce(loads.begin(), loads.end(), 0.) / std::ssize(loads);
    EXPECT_LE(std::ranges::max(loads), 1.02 * mean) << grid.str();
  }
}
