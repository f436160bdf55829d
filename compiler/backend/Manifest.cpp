#include "compiler/backend/Manifest.h"

#include "dialects/tile/Scalar.h"

#include <fmt/ranges.h>

using attile::tile::Scalar;
using llvm::ArrayRef;
using llvm::Error;

namespace attile {
namespace {

using Step = Manifest::Step;
using Opcode = Manifest::Opcode;

/// Of all of a call's host loops together.
constexpr uint64_t kMaxIterations = 100'000;

unsigned bitsOf(ElementType type) { return type == ElementType::Bool ? 1 : 8 * bytesOf(type); }

Scalar convert(Scalar value, ElementType to) {
  using llvm::APFloat;
  switch (to) {
  case ElementType::F32: return tile::toFloat(value, APFloat::IEEEsingle());
  case ElementType::F16: return tile::toFloat(value, APFloat::IEEEhalf());
  case ElementType::BF16: return tile::toFloat(value, APFloat::BFloat());
  case ElementType::E4M3: return tile::toFloat(value, APFloat::Float8E4M3FN());
  case ElementType::E5M2: return tile::toFloat(value, APFloat::Float8E5M2());
  default: return tile::toInteger(value, bitsOf(to), to == ElementType::U8);
  }
}

/// The error of a step whose last two texts go before and after it.
Error complain(const Step &step, const llvm::Twine &complaint) {
  return llvm::createStringError(step.texts.end()[-2] + complaint + step.texts.back());
}

struct Tensor {
  Plan::Tensor identity;
  ElementType type;
  llvm::SmallVector<int64_t, 5> shape, strides;

  /// Frameworks leave the stride of a dimension of size 1 arbitrary.
  int64_t stride(size_t dim) const { return shape[dim] == 1 ? 0 : strides[dim]; }
};

/// A tensor map and a fault word enter the plan when a launch first uses them.
struct TensorMap {
  Plan::TensorMap description;
  std::optional<size_t> index;
};
struct FaultWord {
  const Step *step;
};

using Slot = std::variant<Scalar, Tensor, TensorMap, FaultWord>;

class Planner {
public:
  Planner(const Manifest &manifest, ArrayRef<Argument> arguments, int64_t multiprocessors)
      : arguments(arguments), multiprocessors(multiprocessors), slots(manifest.slots) {}

  llvm::Expected<Plan> planCall(const Manifest::Block &body, ArrayRef<ElementType> resultTypes) {
    if (Error error = run(body))
      return error;
    for (auto [slot, type] : llvm::zip_equal(body.results, resultTypes)) {
      if (const auto *tensor = std::get_if<Tensor>(&slots[slot]))
        plan.results.emplace_back(tensor->identity);
      else if (const auto *number = std::get_if<float>(&scalar(slot)))
        plan.results.emplace_back(double{*number});
      else if (type == ElementType::Bool)
        plan.results.emplace_back(integer(slot) != 0);
      else
        plan.results.emplace_back(integer(slot));
    }
    return std::move(plan);
  }

private:
  const Scalar &scalar(uint32_t slot) const { return std::get<Scalar>(slots[slot]); }
  int64_t integer(uint32_t slot) const { return std::get<int64_t>(scalar(slot)); }
  llvm::SmallVector<int64_t, 5> integers(ArrayRef<uint32_t> from) const {
    return llvm::map_to_vector<5>(from, [&](uint32_t slot) { return integer(slot); });
  }

  Error define(const Step &step, Slot value) {
    slots[step.outputs[0]] = std::move(value);
    return Error::success();
  }

  /// All at once, since a loop may swap its variables.
  void copy(ArrayRef<uint32_t> from, ArrayRef<uint32_t> to) {
    auto values = llvm::map_to_vector<4>(from, [&](uint32_t slot) { return slots[slot]; });
    for (auto [slot, value] : llvm::zip_equal(to, values))
      slots[slot] = std::move(value);
  }

  Error run(const Manifest::Block &block) {
    for (const Step &step : block.steps)
      if (Error error = run(step))
        return error;
    return Error::success();
  }

  Error run(const Step &step) {
    const ArrayRef<uint32_t> in = step.inputs;
    switch (step.opcode) {
    case Opcode::Parameter: return readParameter(step);
    case Opcode::Constant:
      return define(step, step.type < ElementType::I64
                              ? Scalar(std::bit_cast<float>(static_cast<uint32_t>(step.numbers[0])))
                              : Scalar(step.numbers[0]));
    case Opcode::Multiprocessors: return define(step, multiprocessors);
    case Opcode::Dim: return define(step, std::get<Tensor>(slots[in[0]]).shape[step.numbers[0]]);
    case Opcode::Map: return define(step, map(step));
    case Opcode::Cast: return define(step, convert(scalar(in[0]), step.type));
    case Opcode::Assert: return check(step);
    case Opcode::Alloc: return allocate(step);
    case Opcode::TensorMap: return define(step, TensorMap{describe(step)});
    case Opcode::FaultWord: return define(step, FaultWord{&step});
    case Opcode::Launch: return launch(step);
    case Opcode::If: return branch(step);
    case Opcode::For: return loop(step);
    }
    llvm_unreachable("not an opcode");
  }

  Error readParameter(const Step &step) {
    const auto position = static_cast<size_t>(step.numbers[0]);
    const int64_t rank = step.numbers[1];
    const Argument *argument = position < arguments.size() ? &arguments[position] : nullptr;
    if (rank >= 0) {
      const auto *tensor = std::get_if<TensorArgument>(argument);
      if (tensor && tensor->type == step.type && std::ssize(tensor->shape) == rank)
        return define(step, Tensor{{Plan::Tensor::Source::Argument, position},
                                   tensor->type,
                                   tensor->shape,
                                   tensor->strides});
    } else if (const auto *number = std::get_if<double>(argument)) {
      return define(step, convert(static_cast<float>(*number), step.type));
    } else if (const auto *whole = std::get_if<int64_t>(argument)) {
      return define(step, convert(*whole, step.type));
    } else if (const auto *truth = std::get_if<bool>(argument)) {
      return define(step, convert(int64_t{*truth}, step.type));
    }
    return llvm::createStringError(fmt::format(
        "argument {} is not of the kind that this program was compiled for", position + 1));
  }

  Slot map(const Step &step) const {
    const auto function = static_cast<tile::Function>(step.numbers[0]);
    if (function == tile::Function::Select) // It may also choose between tensors.
      return slots[step.inputs[integer(step.inputs[0]) != 0 ? 1 : 2]];
    return tile::apply(
        function, llvm::map_to_vector<3>(step.inputs, [&](uint32_t slot) { return scalar(slot); }),
        bitsOf(step.type));
  }

  Error check(const Step &step) const {
    if (integer(step.inputs[0]) != 0)
      return Error::success();
    const auto details = integers(ArrayRef(step.inputs).drop_front());
    return complain(step, details.empty() ? "" : fmt::format(" ({})", fmt::join(details, " and ")));
  }

  Error allocate(const Step &step) {
    const auto shape = integers(step.inputs);
    auto refuse = [&](const char *reason) {
      return complain(step, fmt::format("cannot allocate a tensor of shape [{}]: {}",
                                        fmt::join(shape, ", "), reason));
    };
    if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
      return refuse("a size is negative");
    llvm::SmallVector<int64_t, 5> strides(shape.size());
    int64_t bytes = bytesOf(step.type);
    for (const size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
      strides[dim] = bytes / bytesOf(step.type);
      if (llvm::MulOverflow(bytes, std::max<int64_t>(shape[dim], 1), bytes))
        return refuse("its size in bytes overflows 64 bits");
    }
    const Plan::Tensor identity{Plan::Tensor::Source::Allocation, plan.allocations.size()};
    plan.allocations.push_back(
        {step.type, shape, strides, llvm::is_contained(shape, 0) ? 0 : bytes});
    return define(step, Tensor{identity, step.type, shape, strides});
  }

  Plan::TensorMap describe(const Step &step) const {
    const auto &tensor = std::get<Tensor>(slots[step.inputs[0]]);
    const size_t rank = tensor.shape.size();
    Plan::TensorMap map{.tensor = tensor.identity, .type = tensor.type};
    map.swizzleBytes = step.numbers[0];
    for (size_t i = 0; i < rank; ++i) {
      map.extents.push_back(integer(step.inputs[1 + i]));
      map.box.push_back(step.numbers[1 + rank + i]);
      if (i > 0)
        map.byteStrides.push_back(tensor.stride(step.numbers[1 + i]) * bytesOf(tensor.type));
    }
    return map;
  }

  Error launch(const Step &step) {
    const int64_t blocks = integer(step.inputs[0]);
    if (blocks <= 0)
      return Error::success();
    if (!llvm::isInt<32>(blocks))
      return complain(step, fmt::format("this grid needs {} thread blocks, and the limit is {}",
                                        blocks, INT32_MAX));
    Plan::Launch launch{step.texts[0], static_cast<uint32_t>(blocks),
                        static_cast<uint32_t>(step.numbers[0]),
                        static_cast<uint32_t>(step.numbers[1]), step.numbers[2] != 0};
    for (const uint32_t slot : llvm::drop_begin(step.inputs))
      std::visit([&](auto &value) { pass(value, launch.parameters); }, slots[slot]);
    plan.launches.push_back(std::move(launch));
    return Error::success();
  }

  using Parameters = std::vector<Plan::Parameter>;

  static void pass(const Scalar &value, Parameters &parameters) {
    const auto *number = std::get_if<float>(&value);
    parameters.emplace_back(Plan::Bits{number ? std::bit_cast<uint32_t>(*number)
                                              : std::bit_cast<uint64_t>(std::get<int64_t>(value))});
  }

  static void pass(const Tensor &tensor, Parameters &parameters) {
    parameters.emplace_back(tensor.identity);
    for (const int64_t size : tensor.shape)
      pass(size, parameters);
    for (const size_t dim : llvm::seq(tensor.shape.size()))
      pass(tensor.stride(dim), parameters);
  }

  void pass(TensorMap &map, Parameters &parameters) {
    if (!map.index) {
      map.index = plan.tensorMaps.size();
      plan.tensorMaps.push_back(map.description);
    }
    parameters.emplace_back(Plan::TensorMapIndex{*map.index});
  }

  void pass(FaultWord word, Parameters &parameters) {
    const auto [entry, isNew] = faultWords.try_emplace(word.step, plan.faultWords.size());
    if (isNew)
      plan.faultWords.push_back({word.step->texts});
    parameters.emplace_back(Plan::FaultWordIndex{entry->second});
  }

  Error branch(const Step &step) {
    const Manifest::Block &block = step.blocks[integer(step.inputs[0]) != 0 ? 0 : 1];
    if (Error error = run(block))
      return error;
    copy(block.results, step.outputs);
    return Error::success();
  }

  Error loop(const Step &step) {
    const int64_t lower = integer(step.inputs[0]), upper = integer(step.inputs[1]);
    const int64_t stride = integer(step.inputs[2]);
    if (stride <= 0)
      return complain(step, fmt::format("a loop's step must be positive, not {}", stride));
    const auto first = static_cast<uint64_t>(lower);
    const uint64_t count = upper > lower ? (upper - first - 1) / stride + 1 : 0;
    if (count > iterationsLeft)
      return complain(step, fmt::format("loops outside a grid may run {} times in all, and this "
                                        "one would add {}; move it inside a grid",
                                        kMaxIterations, count));
    iterationsLeft -= count;

    const Manifest::Block &body = step.blocks[0];
    const ArrayRef<uint32_t> carried = ArrayRef(body.arguments).drop_front();
    copy(ArrayRef(step.inputs).drop_front(3), carried);
    for (uint64_t i = 0; i < count; ++i) {
      slots[body.arguments[0]] = static_cast<int64_t>(first + i * stride);
      if (Error error = run(body))
        return error;
      copy(body.results, carried);
    }
    copy(carried, step.outputs);
    return Error::success();
  }

  ArrayRef<Argument> arguments;
  int64_t multiprocessors;
  std::vector<Slot> slots;
  llvm::DenseMap<const Step *, size_t> faultWords;
  uint64_t iterationsLeft = kMaxIterations;
  Plan plan;
};

} // namespace

llvm::Expected<Plan> Manifest::plan(ArrayRef<Argument> arguments, int64_t multiprocessors) const {
  return Planner(*this, arguments, multiprocessors).planCall(body, resultTypes);
}

} // namespace attile
