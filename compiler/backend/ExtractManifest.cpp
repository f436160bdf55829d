#include "compiler/backend/ExtractManifest.h"

#include "compiler/analysis/HostValues.h"
#include "dialects/warp/Warp.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace attile {
namespace {

using Step = Manifest::Step;
using Opcode = Manifest::Opcode;

/// Of a scalar or a tensor. Other types have no use for one.
ElementType elementTypeOf(Type type) {
  if (auto tensor = dyn_cast<tile::TensorType>(type))
    type = tensor.getElementType();
  return type.isIntOrFloat() ? toElementType(type) : ElementType::I64;
}

Step mapStep(tile::Function function) {
  return {.opcode = Opcode::Map, .numbers = {llvm::to_underlying(function)}};
}

Step constantStep(tile::Scalar value) {
  const auto *number = std::get_if<float>(&value);
  return {.opcode = Opcode::Constant,
          .numbers = {number ? std::bit_cast<uint32_t>(*number) : std::get<int64_t>(value)}};
}

class Extractor {
public:
  explicit Extractor(RenderError render) : render(render) {}

  FailureOr<Manifest> extract(func::FuncOp host) {
    Manifest manifest;
    for (const BlockArgument argument : host.getArguments()) {
      auto tensor = dyn_cast<tile::TensorType>(argument.getType());
      manifest.body.steps.push_back(
          {.opcode = Opcode::Parameter,
           .type = elementTypeOf(argument.getType()),
           .outputs = slotsOf(argument),
           .numbers = {*parameterOf(argument), tensor ? tensor.getRank() : -1}});
    }
    if (failed(extract(host.getBody(), manifest.body)))
      return failure();
    manifest.slots = slots.size();
    llvm::append_range(manifest.resultTypes, llvm::map_range(host.getResultTypes(), elementTypeOf));
    return manifest;
  }

private:
  std::vector<uint32_t> slotsOf(ValueRange values) {
    std::vector<uint32_t> result;
    for (const Value value : values)
      result.push_back(slots.try_emplace(value, slots.size()).first->second);
    return result;
  }

  LogicalResult extract(Region &region, Manifest::Block &block) {
    if (region.empty())
      return success();
    block.arguments = slotsOf(region.getArguments());
    for (Operation &op : region.front().without_terminator()) {
      // Guards choose a program; by the time it runs, they hold.
      if (isa<tile::GuardOp>(op))
        continue;
      std::optional<Step> step = describe(&op);
      if (!step)
        return op.emitOpError("cannot run on the host");
      step->inputs = slotsOf(op.getOperands());
      step->outputs = slotsOf(op.getResults());
      if (op.getNumResults() == 1)
        step->type = elementTypeOf(op.getResult(0).getType());
      for (Region &nested : op.getRegions())
        if (failed(extract(nested, step->blocks.emplace_back())))
          return failure();
      block.steps.push_back(std::move(*step));
    }
    block.results = slotsOf(region.front().getTerminator()->getOperands());
    return success();
  }

  /// Adds the texts before and after a complaint that follows `message`.
  Step fallible(Step step, Location place, StringRef message = "") const {
    constexpr StringLiteral kHole = "<<complaint>>";
    const std::string text = render(place, (message + kHole).str());
    const auto [before, after] = StringRef(text).split(kHole);
    step.texts.insert(step.texts.end(), {before.str(), after.str()});
    return step;
  }

  /// A step's opcode, numbers and texts.
  std::optional<Step> describe(Operation *operation) const {
    using tile::Function;
    const Location place = operation->getLoc();
    return llvm::TypeSwitch<Operation *, std::optional<Step>>(operation)
        .Case([](arith::ConstantOp op) { return constantStep(tile::toScalar(op.getValue())); })
        .Case([](tile::DimOp op) {
          return Step{.opcode = Opcode::Dim, .numbers = {static_cast<int64_t>(op.getDim())}};
        })
        .Case([](tile::MapOp op) { return mapStep(op.getFunction()); })
        .Case([](tile::CastOp) { return Step{Opcode::Cast}; })
        .Case([&](tile::AssertOp op) { return fallible({Opcode::Assert}, place, op.getMessage()); })
        .Case([&](tile::AllocOp) { return fallible({Opcode::Alloc}, place); })
        .Case([](warp::MultiprocessorsOp) { return Step{Opcode::Multiprocessors}; })
        .Case([](warp::TensorMapOp op) {
          Step step{.opcode = Opcode::TensorMap, .numbers = {op.getSwizzleAttr().getInt()}};
          llvm::append_range(step.numbers, op.getDims());
          llvm::append_range(step.numbers, op.getBox());
          return step;
        })
        .Case([&](warp::FaultWordOp op) {
          Step step{Opcode::FaultWord};
          for (auto [message, at] : llvm::zip(op.getMessages(), op.getPlaces()))
            step.texts.push_back(render(cast<LocationAttr>(at), cast<StringAttr>(message)));
          return step;
        })
        .Case([&](warp::LaunchOp op) {
          return fallible({.opcode = Opcode::Launch,
                           .numbers = {op.getThreadsAttr().getInt(),
                                       op.getSharedBytesAttr().getInt(), op.getOverlap()},
                           .texts = {op.getCallee().getLeafReference().str()}},
                          place);
        })
        .Case([](scf::IfOp) { return Step{Opcode::If}; })
        .Case([&](scf::ForOp) { return fallible({Opcode::For}, place); })
        // What canonicalisation makes of `scf.if`.
        .Case([](arith::SelectOp) { return mapStep(Function::Select); })
        .Case([](arith::AndIOp) { return mapStep(Function::And); })
        .Case([](arith::OrIOp) { return mapStep(Function::Or); })
        .Case([](arith::XOrIOp) { return mapStep(Function::Xor); })
        .Case([](arith::ExtUIOp op) {
          return op.getIn().getType().isInteger(1) ? std::optional(Step{Opcode::Cast})
                                                   : std::nullopt;
        })
        .Default([](Operation *) { return std::nullopt; });
  }

  RenderError render;
  DenseMap<Value, uint32_t> slots;
};

} // namespace

FailureOr<Manifest> extractManifest(func::FuncOp host, RenderError render) {
  return Extractor(render).extract(host);
}

} // namespace attile
