// Lets the lowering of an op be a plain function.
#pragma once

#include "compiler/lowering/Fragment.h"

namespace attile::lowering {

/// An op's operands, each as the values that stand for it.
template <typename Op>
using Operands = typename Op::template GenericAdaptor<llvm::ArrayRef<mlir::ValueRange>>;

/// A buffer is its address, and the address of the barrier that says it is empty, if it has one.
enum BufferPart : uint8_t { kAddress, kEmptyBarrier };

/// The types of the values that stand for a value of `type`. A tensor is its address, its sizes and
/// its strides. A ring is the thread's place in it as a filler and as a reader.
void convertType(mlir::Type type, llvm::SmallVectorImpl<mlir::Type> &parts);

/// The first value of each operand: all there is of a scalar.
inline Values scalars(llvm::ArrayRef<mlir::ValueRange> operands) {
  return llvm::map_to_vector(operands, [](mlir::ValueRange values) { return values.front(); });
}

class Patterns {
public:
  Patterns(mlir::TypeConverter &types, mlir::MLIRContext *context) : types(types), set(context) {}

  /// `lower` returns nothing, or the values that stand for all the op's results, one after another.
  template <typename Op, typename Result>
  void add(Result (*lower)(Emitter &, Op, Operands<Op>)) {
    set.add<Pattern<Op, Result>>(types, set.getContext(), lower, thread);
  }

  mlir::TypeConverter &types;
  mlir::RewritePatternSet set;

private:
  template <typename Op, typename Result>
  struct Pattern : mlir::OpConversionPattern<Op> {
    using Function = Result (*)(Emitter &, Op, Operands<Op>);

    Pattern(const mlir::TypeConverter &types, mlir::MLIRContext *context, Function lower,
            Thread &thread)
        : mlir::OpConversionPattern<Op>(types, context), lower(lower), thread(thread) {}

    mlir::LogicalResult matchAndRewrite(Op op, Operands<Op> operands,
                                        mlir::ConversionPatternRewriter &rewriter) const override {
      Emitter b(op, rewriter, thread);
      if constexpr (std::is_void_v<Result>) {
        lower(b, op, operands);
        rewriter.eraseOp(op);
      } else {
        replace(op, lower(b, op, operands), rewriter);
      }
      return mlir::success();
    }

    Function lower;
    Thread &thread;
  };

  static void replace(mlir::Operation *op, llvm::ArrayRef<mlir::Value> values,
                      mlir::ConversionPatternRewriter &rewriter);

  Thread thread;
};

void addValuePatterns(Patterns &patterns);
void addLinePatterns(Patterns &patterns);
void addGlobalMemoryPatterns(Patterns &patterns);
void addSharedMemoryPatterns(Patterns &patterns);
void addRingPatterns(Patterns &patterns);
void addGatherPatterns(Patterns &patterns);
void addConversionPatterns(Patterns &patterns);
void addVaultPatterns(Patterns &patterns);
void addProductPatterns(Patterns &patterns);
void addThreadPatterns(Patterns &patterns);

/// Marks the products whose operands in registers are not safe from the assembler as they are.
void protectHeldOperands(mlir::Operation *root);

} // namespace attile::lowering
