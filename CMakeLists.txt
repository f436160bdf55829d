cmake_minimum_required(VERSION 3.25)
project(Attile VERSION 0.1.0 LANGUAGES C CXX)

option(ATTILE_TESTS "Build the tests and the emulated driver" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Assertions stay on: a broken invariant must stop a compile, not miscompile it.
set(CMAKE_CXX_FLAGS_RELEASE -O1)
# -fPIC for executables too, so that they share the precompiled header.
add_compile_options(-fPIC -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
add_link_options(-fuse-ld=lld)

include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(tools)
if(ATTILE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
