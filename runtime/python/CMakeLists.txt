# The Python package. `PYTHONPATH=build/python` imports it; `pip install .` takes the component.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${PROJECT_BINARY_DIR}/python/attile)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(attile_python MODULE ${sources})
set_target_properties(attile_python PROPERTIES
  OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN
  CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(attile_python PRIVATE Py_LIMITED_API=0x030B0000
  ATTILE_VERSION="${PROJECT_VERSION}")
target_include_directories(attile_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(attile_python PRIVATE attile)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/attile
  attile/*.py attile/*.pyi attile/py.typed)
foreach(file IN LISTS files)
  configure_file(attile/${file} ${package}/${file} COPYONLY)
endforeach()

install(TARGETS attile_python attile attile-cli DESTINATION attile COMPONENT python
  EXCLUDE_FROM_ALL)
install(FILES _attile_command.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
