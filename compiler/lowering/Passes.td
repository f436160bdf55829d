include "mlir/Pass/PassBase.td"

def LowerToNvvm : Pass<"lower-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Rewrites device functions as the code of one thread";
  let description = [{
    Each tile becomes the registers that its layout gives a thread, and each op becomes LLVM and
    NVVM ops on those. Only `scf` is left, for the upstream conversions.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::scf::SCFDialect"];
}
