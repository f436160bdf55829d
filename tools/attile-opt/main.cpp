// attile-opt: runs any of the compiler's passes on textual IR.
#include "compiler/Pipeline.h"

#include <mlir/Tools/mlir-opt/MlirOptMain.h>

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  attile::registerDialects(registry);
  attile::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Attile's optimizer\n", registry));
}
