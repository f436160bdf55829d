attile_component(evaluator evaluator)
attile_component(runtime .)

get_property(components GLOBAL PROPERTY ATTILE_COMPONENTS)
add_library(attile SHARED)
target_link_libraries(attile PRIVATE ${components} attile_dependencies)
# The version script hides LLVM, so that a process may also hold another copy of it.
target_link_options(attile PRIVATE LINKER:--gc-sections,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
