get_property(components GLOBAL PROPERTY ATTILE_COMPONENTS)
add_executable(attile-opt attile-opt/main.cpp)
attile_use_internals(attile-opt)
target_link_libraries(attile-opt PRIVATE ${components})
target_link_options(attile-opt PRIVATE LINKER:--gc-sections)

# The command line sees only the public API. Its own copy of LLVMSupport is for files and floats.
file(GLOB sources CONFIGURE_DEPENDS attile/*.cpp)
add_executable(attile-cli ${sources})
set_target_properties(attile-cli PROPERTIES OUTPUT_NAME attile
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
target_include_directories(attile-cli PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(attile-cli SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(attile-cli PRIVATE ATTILE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(attile-cli PRIVATE <CLI/CLI.hpp> <fmt/format.h>)
target_link_libraries(attile-cli PRIVATE
  attile CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json LLVMSupport)
target_link_options(attile-cli PRIVATE LINKER:--gc-sections)
install(TARGETS attile-cli)
