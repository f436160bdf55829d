find_package(GTest REQUIRED)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/emulator)
  add_subdirectory(emulator)
endif()
add_subdirectory(runner)

# Tests of internals link the components themselves, because the shared library hides MLIR.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
get_property(components GLOBAL PROPERTY ATTILE_COMPONENTS)
add_executable(attile_unit_tests ${sources})
attile_use_internals(attile_unit_tests)
target_link_libraries(attile_unit_tests PRIVATE
  ${components} attile_emulator GTest::gmock GTest::gtest_main)
target_link_options(attile_unit_tests PRIVATE LINKER:--gc-sections)
add_dependencies(attile_unit_tests attile_emulator)
add_test(NAME unit COMMAND attile_unit_tests)

# Under the driver's name, the emulator also serves the tests that need tensors on a GPU.
set(driver ${CMAKE_CURRENT_BINARY_DIR}/driver)
file(MAKE_DIRECTORY ${driver})
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libattile_emulator.so ${driver}/libcuda.so.1
  SYMBOLIC)
add_test(NAME device-memory COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${driver}
  $<TARGET_FILE:attile_unit_tests> --gtest_filter=DeviceMemory.*)

add_test(NAME install COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
  -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install.cmake)

add_test(NAME lit COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}/lit
  -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR})
