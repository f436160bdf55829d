# A PTX interpreter that stands in for libcuda.so.1 in tests. It is never installed.
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp driver/*.cpp instructions/*.cpp machine/*.cpp ptx/*.cpp)
add_library(attile_emulator SHARED ${sources})
target_include_directories(attile_emulator PUBLIC .)
target_link_libraries(attile_emulator PUBLIC fmt::fmt-header-only)
set_target_properties(attile_emulator PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Every kernel test waits on it, so it is optimised in all build types.
target_compile_options(attile_emulator PRIVATE -O2 -fno-math-errno
  $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-march=x86-64-v3>)
# -Bsymbolic keeps its calls to itself away from a real driver in the same process.
target_link_options(attile_emulator PRIVATE LINKER:-z,defs,-Bsymbolic)

file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
add_executable(attile_emulator_tests ${tests})
target_link_libraries(attile_emulator_tests PRIVATE attile_emulator GTest::gmock GTest::gtest_main)
add_test(NAME emulator COMMAND attile_emulator_tests)
