#include "runtime/evaluator/Interpreter.h"

#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Loops.h"
#include "runtime/evaluator/Memory.h"

#include <fmt/ranges.h>

#include <numeric>

using namespace mlir;
using namespace attile::tile;

namespace attile::evaluator {

constexpr int64_t kMaxTileElements = int64_t{1} << 26;
/// In the unit of `work`: what any op costs, and how many products an `mma` does for one.
constexpr int64_t kWorkPerOp = 100, kProductsPerWork = 8;

void Interpreter::bind(Value value, Tensor tensor) {
  bind(value, Array(static_cast<int64_t>(call.tensors.size())));
  call.tensors.push_back(std::move(tensor));
}

void Interpreter::bind(ValueRange range, const Arrays &arrays) {
  for (auto [value, array] : llvm::zip_equal(range, arrays))
    if (array)
      bind(value, array);
}

/// A value made outside a loop may have positions that do not exist in this tile.
Array Interpreter::get(Value value) const {
  return values.at(value).arranged(shapeOf(axesOf(value)));
}

/// What an observer left out has no value.
Interpreter::Arrays Interpreter::get(ValueRange range) const {
  return llvm::map_to_vector<4>(
      range, [&](Value value) { return values.contains(value) ? get(value) : Array(); });
}

int64_t Interpreter::sizeOf(AxisAttr axis) const {
  return !axis ? 1 : axis.isSized() ? axis.getSize() : call.options.tileSize;
}

Shape Interpreter::shapeOf(ArrayRef<AxisAttr> axes) const {
  return llvm::map_to_vector<4>(axes, [&](AxisAttr axis) {
    return Extent{axis.getName(), existing.lookup_or(axis.getName(), sizeOf(axis))};
  });
}

LogicalResult Interpreter::fail(Operation *op, std::string text) {
  error.emplace(op->getLoc(), std::move(text));
  return failure();
}

LogicalResult Interpreter::reserve(Operation *op, const Shape &shape) {
  if (countOf(shape) > kMaxTileElements)
    return fail(op, fmt::format("this tile has more than the {} elements that the CPU evaluator "
                                "holds; loop over one of its axes with tiles(...)",
                                kMaxTileElements));
  work += kWorkPerOp + countOf(shape);
  return success();
}

LogicalResult Interpreter::run(Block &block) {
  Observer *observer = call.options.observer;
  for (Operation &op : block.without_terminator())
    if ((!observer || observer->runs(&op)) && failed(execute(&op)))
      return failure();
  return success();
}

/// Whether 64-bit arithmetic may give `op` a result outside its type.
static bool needsWrapping(Operation *op) {
  Type element = elementOf(op->getResult(0));
  if (auto map = dyn_cast<MapOp>(op); map && element.isInteger(1))
    return map.getFunction() == Function::Not;
  return element.isInteger(32);
}

LogicalResult Interpreter::execute(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<AllocOp, StoreOp, AssertOp, OnlineSoftmaxOp, StatisticsOp, SpeculateOp, scf::IfOp,
            GridOp>([&](auto typed) { return execute(typed); })
      .Case<ForOp, scf::ForOp>([&](auto loop) { return runLoop(loop); })
      .Case([](GuardOp) { return success(); })
      .Case<MapOp, LoadOp, CastOp, PositionsOp, BroadcastOp, MmaOp, ReduceOp, CumsumOp, PaddedOp,
            DimOp, arith::ConstantOp>([&](auto) {
        const Shape shape = shapeOf(axesOf(op->getResult(0)));
        if (failed(reserve(op, shape)))
          return failure();
        Array result = compute(op, shape);
        if (needsWrapping(op))
          result = wrap(result, elementOf(op->getResult(0)).getIntOrFloatBitWidth());
        bind(op->getResult(0), std::move(result));
        return success();
      })
      .Default([&](Operation *) {
        return fail(op, "the CPU evaluator cannot run " + op->getName().getStringRef().str());
      });
}

Array Interpreter::compute(Operation *op, const Shape &shape) {
  return llvm::TypeSwitch<Operation *, Array>(op)
      .Case([&](MapOp op) { return map(op.getFunction(), get(op.getInputs()), shape); })
      .Case([&](LoadOp op) {
        const Tensor &tensor = tensorOf(op.getTensor());
        work += 2 * countOf(shape);
        return load(tensor, locate(tensor.shape, tensor.strides, get(op.getSubscripts()), shape));
      })
      .Case([&](CastOp op) { return convert(op, shape); })
      .Case([&](PositionsOp op) {
        const Array steps = Array::of<int64_t>(shape);
        std::iota(steps.data<int64_t>(), steps.data<int64_t>() + steps.size(), 0);
        return map(Function::Add, {get(op.getStart()), steps}, shape);
      })
      .Case<BroadcastOp, PaddedOp>([&](auto op) { return get(op.getInput()).arranged(shape); })
      .Case([&](MmaOp op) {
        const Array lhs = get(op.getLhs()),
                    product = mma(lhs, get(op.getRhs()), op.getAxisAttr(), shape);
        work += product.size() * findExtent(lhs.shape(), op.getAxisAttr())->size / kProductsPerWork;
        return op.getAcc() ? map(Function::Add, {get(op.getAcc()), product}, shape) : product;
      })
      .Case([&](ReduceOp op) {
        return reduce(op.getFunction(), get(op.getInput()), op.getAxisAttr(), shape,
                      identityOf(op.getFunction(), elementOf(op.getType())));
      })
      .Case([&](CumsumOp op) { return cumsum(get(op.getInput()), op.getAxisAttr()); })
      .Case([&](DimOp op) { return Array(tensorOf(op.getTensor()).shape[op.getDim()]); })
      .Case([&](arith::ConstantOp op) { return Array(toScalar(op.getValue())); })
      .DefaultUnreachable("not an op that computes one value");
}

Array Interpreter::convert(CastOp op, const Shape &shape) const {
  Array input = get(op.getInput());
  Type element = elementOf(op.getType());
  if (call.skippedCasts.contains(op))
    return input;
  OnlineSoftmaxOp softmax = call.weightCasts.lookup(op);
  if (!softmax)
    return cast(input, element);
  const Array divisor =
      map(Function::Mul,
          {statistics.at(softmax).divisor().arranged(shape), Array(std::exp2(anchorOf(softmax)))},
          shape);
  const Array rounded = cast(map(Function::Mul, {input, divisor}, shape), element);
  return map(Function::Div, {rounded, divisor}, shape);
}

LogicalResult Interpreter::execute(AllocOp op) {
  Tensor tensor;
  tensor.type = toElementType(op.getType().getElementType());
  for (Value size : op.getSizes())
    tensor.shape.push_back(integerOf(size));
  auto refuse = [&](std::string_view reason) {
    return fail(op, fmt::format("cannot allocate a tensor of shape ({}): {}",
                                fmt::join(tensor.shape, ", "), reason));
  };
  if (llvm::any_of(tensor.shape, [](int64_t size) { return size < 0; }))
    return refuse("a size is negative");
  int64_t bytes = llvm::is_contained(tensor.shape, 0) ? 0 : bytesOf(tensor.type);
  for (const int64_t size : tensor.shape)
    if (llvm::MulOverflow(bytes, size, bytes))
      return refuse("its size in bytes does not fit 64 bits");
  tensor.data = call.allocate(tensor.type, tensor.shape, bytes);
  if (!tensor.data && bytes > 0)
    return refuse(fmt::format("there is no room for {} bytes", bytes));
  tensor.strides = contiguousStrides(tensor.shape);
  if (call.options.sampling)
    tensor.determined.emplace(bytes / bytesOf(tensor.type), false);
  bind(op, std::move(tensor));
  return success();
}

LogicalResult Interpreter::execute(StoreOp op) {
  if (!hasEffects)
    return success();
  const Shape shape = shapeOf(unionOfAxes(op.getSubscripts().getTypes()));
  if (failed(reserve(op, shape)))
    return failure();
  work += 8 * countOf(shape);
  Tensor &tensor = tensorOf(op.getTensor());
  const Arrays subscripts = get(op.getSubscripts());
  store(tensor, locate(tensor.shape, tensor.strides, subscripts, shape),
        get(op.getValue()).arranged(shape), op.getAdd());

  // Adding to an unspecified element leaves it so.
  if (!tensor.determined || op.getAdd())
    return success();
  const Array elements = locate(tensor.shape, contiguousStrides(tensor.shape), subscripts, shape);
  const std::scoped_lock lock(call.marking);
  for (const int64_t element : ArrayRef(elements.data<int64_t>(), elements.size())) {
    if (element == kOutside)
      continue;
    (*tensor.determined)[element] = true;
    if (tensor.sampled)
      (*tensor.sampled)[element] = true;
  }
  return success();
}

LogicalResult Interpreter::execute(AssertOp op) {
  const Array condition = get(op.getCondition());
  if (!hasEffects || !llvm::is_contained(ArrayRef(condition.data<int64_t>(), condition.size()), 0))
    return success();
  if (op.getDetails().empty())
    return fail(op, op.getMessage().str());
  const auto details = llvm::map_to_vector(op.getDetails(), [&](Value v) { return integerOf(v); });
  return fail(op, fmt::format("{} ({})", op.getMessage().str(), fmt::join(details, " and ")));
}

} // namespace attile::evaluator
