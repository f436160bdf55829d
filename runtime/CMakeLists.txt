set(public_headers ${CMAKE_CURRENT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/third_party)
target_include_directories(attile_dependencies INTERFACE ${public_headers})

attile_component(evaluator evaluator)
# The loops over elements. A precompiled header serves only the level that it was built at.
set_source_files_properties(evaluator/Array.cpp evaluator/Memory.cpp evaluator/Product.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
attile_component(runtime . api cache gpu)

get_property(components GLOBAL PROPERTY ATTILE_COMPONENTS)
add_library(attile SHARED)
add_library(Attile::attile ALIAS attile)
target_link_libraries(attile PRIVATE ${components} attile_dependencies)
target_include_directories(attile PUBLIC "$<BUILD_INTERFACE:${public_headers}>")
target_compile_features(attile PUBLIC cxx_std_20)
# The version script hides LLVM, so that a process may also hold another copy of it.
target_link_options(attile PRIVATE LINKER:--gc-sections,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
