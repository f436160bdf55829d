# A component is the sources of one folder. All of them end up in the one shared library.

add_custom_target(attile_tablegen)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(attile_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(attile_precompiled PRIVATE attile_dependencies)
target_compile_options(attile_precompiled PRIVATE -fvisibility=hidden)
target_precompile_headers(attile_precompiled PRIVATE
  <llvm/ADT/TypeSwitch.h> <llvm/Support/Error.h> <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/SCF/IR/SCF.h> <mlir/IR/DialectImplementation.h>
  <mlir/IR/Matchers.h> <mlir/Pass/PassManager.h> <mlir/Transforms/DialectConversion.h>)

# Lets TARGET include the project's headers and MLIR's.
function(attile_use_internals target)
  target_link_libraries(${target} PRIVATE attile_dependencies)
  target_compile_options(${target} PRIVATE -fvisibility=hidden)
  target_precompile_headers(${target} REUSE_FROM attile_precompiled)
  add_dependencies(${target} attile_tablegen)
endfunction()

# attile_component(NAME FOLDER...): the object library attile_NAME, from those folders' sources.
function(attile_component name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(sources)
    add_library(attile_${name} OBJECT ${sources})
    attile_use_internals(attile_${name})
    set_property(GLOBAL APPEND PROPERTY ATTILE_COMPONENTS attile_${name})
  endif()
endfunction()

# attile_generate(SOURCE.td OUTPUT.inc FLAGS...): one run of mlir-tblgen.
function(attile_generate source output)
  get_filename_component(folder ${output} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${output} ${ARGN} -I${PROJECT_SOURCE_DIR} -I${LLVM_INCLUDE_DIR})
  string(MAKE_C_IDENTIFIER "attile_generate_${output}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(attile_tablegen ${target})
endfunction()
