set(public_headers ${CMAKE_CURRENT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/third_party)
target_include_directories(attile_dependencies INTERFACE ${public_headers})

attile_component(evaluator evaluator)
# The loops over elements. A precompiled header serves only the level that it was built at.
set_source_files_properties(evaluator/Array.cpp evaluator/Memory.cpp evaluator/Product.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/Page.html)
file(READ inspect/Page.html page)
file(CONFIGURE OUTPUT inspect/Page.inc CONTENT "R\"attile(@page@)attile\"" @ONLY)
attile_component(runtime . api cache call gpu inspect tune)
set_property(SOURCE api/System.cpp PROPERTY COMPILE_DEFINITIONS ATTILE_VERSION="${PROJECT_VERSION}")

get_property(components GLOBAL PROPERTY ATTILE_COMPONENTS)
add_library(attile SHARED)
add_library(Attile::attile ALIAS attile)
target_link_libraries(attile PRIVATE ${components} attile_dependencies)
target_include_directories(attile PUBLIC "$<BUILD_INTERFACE:${public_headers}>")
target_compile_features(attile PUBLIC cxx_std_20)
# The version script hides LLVM, so that a process may also hold another copy of it. The build id
# is part of the key of every cached program.
target_link_options(attile PRIVATE LINKER:--build-id,--gc-sections,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Attile)
# DLPack's header has a folder of its own, so that it replaces no other package's copy.
set(third_party ${CMAKE_INSTALL_INCLUDEDIR}/attile/third_party)
install(TARGETS attile EXPORT Attile LIBRARY COMPONENT library
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${third_party})
install(DIRECTORY include/attile TYPE INCLUDE COMPONENT library)
install(DIRECTORY third_party/dlpack DESTINATION ${third_party} COMPONENT library)
install(EXPORT Attile FILE AttileConfig.cmake NAMESPACE Attile:: DESTINATION ${package}
  COMPONENT library)
write_basic_package_version_file(AttileConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/AttileConfigVersion.cmake DESTINATION ${package}
  COMPONENT library)
