# Finds the libraries that Attile builds on. LLVM and MLIR are linked statically.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Attile needs LLVM and MLIR 22, but found ${LLVM_PACKAGE_VERSION}")
endif()
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

list(APPEND CMAKE_MODULE_PATH ${LLVM_CMAKE_DIR} ${MLIR_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# Packaged MLIR links libLLVM.so, and LLVMSupport links libz3; users should need neither.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^LLVM$" LLVMSupport)
    set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
  endif()
endforeach()
set_property(TARGET LLVMSupport PROPERTY INTERFACE_LINK_LIBRARIES
  LLVMDemangle ZLIB::ZLIB zstd::libzstd_static)

add_library(attile_dependencies INTERFACE)
target_include_directories(attile_dependencies INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(attile_dependencies SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
# In every stable sort, libstdc++ 12 calls a function that it has itself deprecated.
target_compile_options(attile_dependencies INTERFACE -Wno-deprecated-declarations)
target_link_libraries(attile_dependencies INTERFACE
  fmt::fmt-header-only nlohmann_json::nlohmann_json
  MLIROptLib MLIRTransforms MLIRFuncDialect MLIRSCFTransforms MLIRMathTransforms MLIRUBToLLVM
  MLIRNVVMToLLVM MLIRArithToLLVM MLIRMathToLLVM MLIRSCFToControlFlow MLIRControlFlowToLLVM
  MLIRReconcileUnrealizedCasts MLIRNVVMToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation
  MLIRBuiltinToLLVMIRTranslation LLVMPasses LLVMNVPTXCodeGen)
