foreach(stage transforms schedule lowering)
  attile_generate(${stage}/Passes.td ${stage}/Passes.h.inc -gen-pass-decls -name ${stage})
endforeach()

# The front end embeds the library, as one {name, text} pair for each file.
file(GLOB library CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.attile)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
foreach(path IN LISTS library)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND library_entries "{\"${name}\", R\"attile(${text})attile\"},\n")
endforeach()
file(CONFIGURE OUTPUT frontend/Library.inc CONTENT "@library_entries@" @ONLY)
attile_component(frontend frontend frontend/syntax frontend/emit frontend/interpreter)

foreach(stage analysis transforms gradients schedule lowering backend)
  attile_component(${stage} ${stage})
endforeach()
attile_component(compiler .)
