#include "compiler/schedule/LayoutChoice.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Retype.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/transforms/DeadOps.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The longest chain of ops that is computed again rather than converted.
constexpr int kMostRepeats = 64;

/// `value` in another layout, by way of shared memory.
Value convert(tile::Builder &b, Value value, Type type) {
  Axes order = llvm::map_to_vector<4>(axesOf(value), warp::withoutLayout);
  std::ranges::stable_sort(order, {}, [&](AxisAttr axis) {
    return warp::runOf(findAxis(value.getType(), axis.getName()));
  });
  auto buffer =
      warp::BufferType::get(b.getContext(), order, elementOf(value), /*swizzle=*/0, false);
  return warp::ReadOp::create(b, type, warp::StageOp::create(b, buffer, value), Value());
}

class Assigner {
public:
  explicit Assigner(warp::BlockOp block)
      : block(block), choice(block, scheduleOf(block).warpgroups) {}

  void run() {
    retypeTiles(block, [&](TileType type) { return choice.of(type); });
    SmallVector<Operation *> ops;
    block.walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto reduce = dyn_cast<ReduceOp>(op))
        fitResult(reduce);
      else
        fitOperands(op);
      classify(op);
    }
    eraseDeadOps(block);
  }

private:
  /// How a tile can be made again, in any layout.
  struct Recipe {
    int depth = 1;
    bool readsMemory = false;
  };

  void classify(Operation *op) {
    auto read = dyn_cast<warp::ReadOp>(op);
    Recipe recipe;
    recipe.readsMemory = op->hasAttr(warp::kReadOnlyAttr) ||
                         (read && read.getBuffer().getDefiningOp<warp::StageOp>());
    if (!recipe.readsMemory && !isa<PositionsOp, BroadcastOp, MapOp, CastOp>(op))
      return;
    for (Value operand : op->getOperands()) {
      if (!isa<TileType>(operand.getType()))
        continue;
      auto found = recipes.find(operand.getDefiningOp());
      if (found == recipes.end() || found->second.depth == kMostRepeats)
        return;
      recipe.depth = std::max(recipe.depth, found->second.depth + 1);
      recipe.readsMemory |= found->second.readsMemory;
    }
    recipes[op] = recipe;
  }

  /// `value` as `type`, for an op at the builder.
  Value provide(tile::Builder &b, Value value, Type type) {
    auto recipe = recipes.find(value.getDefiningOp());
    // Arithmetic on positions is cheaper to repeat than to keep in registers through a loop.
    const bool isFar = recipe != recipes.end() && !recipe->second.readsMemory &&
                       value.getParentBlock() != b.getBlock();
    if (!isa<TileType>(type) || (value.getType() == type && !isFar))
      return value;
    if (Value copy = copies.lookup({value, type, b.getBlock()}))
      return copy;

    Value copy;
    if (recipe == recipes.end()) {
      // Once, and not on each turn of the loops between the value and its user.
      tile::Builder early = b;
      for (Operation *op = b.getBlock()->getParentOp();
           !op->isAncestor(value.getParentBlock()->getParentOp()); op = op->getParentOp())
        if (isa<scf::ForOp>(op))
          early.setInsertionPoint(op);
      copy = convert(early, value, type);
    } else {
      Operation *source = value.getDefiningOp();
      auto operands = llvm::map_to_vector(source->getOperands(), [&](Value operand) {
        return provide(b, operand, layOutLike(operand.getType(), axesOf(type)));
      });
      Operation *again = b.clone(*source);
      again->setOperands(operands);
      again->getResult(0).setType(type);
      classify(again);
      copy = again->getResult(0);
    }
    return copies[{value, type, b.getBlock()}] = copy;
  }

  void fitOperands(Operation *op) {
    // These take any layout.
    if (isa<warp::StageOp, warp::PutOp, warp::FaultOp>(op))
      return;
    Type all;
    if (isa<MapOp, CastOp, BroadcastOp, LoadOp>(op))
      all = op->getResult(0).getType();
    else if (isa<StoreOp>(op))
      all = choice.of(
          typeOver(namesOf(op->getOperandTypes()), IntegerType::get(op->getContext(), 1)));
    tile::Builder b(op);
    for (OpOperand &operand : op->getOpOperands()) {
      Type type = operand.get().getType();
      operand.set(provide(b, operand.get(), all ? layOutLike(type, axesOf(all)) : choice.of(type)));
    }
  }

  static Axes namesOf(TypeRange types) {
    return llvm::map_to_vector<4>(unionOfAxes(types), warp::withoutLayout);
  }

  /// A reduction leaves its result where its input was; users that need another layout convert it.
  void fitResult(ReduceOp op) {
    if (op.getPartsAxis())
      return;
    Axes kept = withoutAxis(axesOf(op.getInput()), op.getAxisAttr());
    Type element = elementOf(op.getType());
    op.getResult().setType(typeOver(kept, element));

    ArrayRef<warp::Digit> digits =
        warp::digitsOf(findAxis(op.getInput().getType(), op.getAxisAttr()));
    const auto *warps = llvm::find_if(
        digits, [](warp::Digit digit) { return digit.threadStride >= warp::kWarpThreads; });
    if (warps == digits.end())
      return;
    // Each warp reduces its own part; then every thread reads all the parts.
    tile::Builder b(op);
    auto parts = AxisAttr::get(b.getStringAttr(op.getAxis() + ".warp"), warps->size);
    kept.push_back(warp::withDigits(parts, *warps));
    Value partial = ReduceOp::create(b, typeOver(kept, element), op.getFunction(), op.getInput(),
                                     op.getAxisAttr());
    kept.back() = warp::withDigits(parts, warp::Digit{warps->size});
    op.getInputMutable().assign(convert(b, partial, typeOver(kept, element)));
    op.setAxisAttr(parts.getName());
  }

  warp::BlockOp block;
  LayoutChoice choice;
  DenseMap<Operation *, Recipe> recipes;
  DenseMap<std::tuple<Value, Type, Block *>, Value> copies;
};

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    getOperation().walk([](warp::BlockOp block) { Assigner(block).run(); });
  }
};

} // namespace
} // namespace attile
