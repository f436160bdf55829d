// A kernel's host function as plain data: a list of steps over numbered slots, each of which holds
// a scalar, a tensor, a tensor map or a fault word.
#pragma once

#include "compiler/backend/Plan.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace attile {

struct Manifest {
  /// One for each op of a host function. The comments list a step's fields; `in` is `inputs`. A
  /// step that can fail ends its texts with what goes before and after its complaint.
  enum class Opcode : uint8_t {
    Parameter,       ///< numbers: its position in the call, and its rank or -1 for a scalar
    Constant,        ///< numbers: an integer, or the bits of an f32
    Multiprocessors, ///< none
    Dim,             ///< in: tensor; numbers: dimension
    Map,             ///< in: operands; numbers: `tile::Function`
    Cast,            ///< in: operand
    Assert,          ///< in: condition, details
    Alloc,           ///< in: sizes
    TensorMap,       ///< in: tensor, extents; numbers: swizzle, dimensions, box
    FaultWord,       ///< texts: messages
    Launch,          ///< in: blocks, arguments; numbers: threads, shared, overlap; texts: function
    If,              ///< in: condition; blocks: then, else
    For,             ///< in: lower, upper, step, initial values; blocks: body
  };

  struct Block;

  struct Step {
    Opcode opcode = Opcode::Constant;
    /// The element type of the output, if it is a scalar or a tensor.
    ElementType type = ElementType::I64;
    std::vector<uint32_t> inputs, outputs;
    std::vector<int64_t> numbers;
    std::vector<std::string> texts;
    std::vector<Block> blocks;

    bool operator==(const Step &) const = default;
  };

  struct Block {
    std::vector<uint32_t> arguments;
    std::vector<Step> steps;
    std::vector<uint32_t> results;

    bool operator==(const Block &) const = default;
  };

  uint32_t slots = 0;
  Block body;
  std::vector<ElementType> resultTypes;

  /// Runs the steps. `arguments` must be of the class that the program was compiled for. Fails with
  /// the message of a failed assertion, a bad size, or a host loop that is far too long.
  llvm::Expected<Plan> plan(llvm::ArrayRef<Argument> arguments, int64_t multiprocessors) const;

  bool operator==(const Manifest &) const = default;
};

} // namespace attile
