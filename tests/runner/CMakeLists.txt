# Only the objects that launch a program, so that it is small enough to copy to a GPU machine.
add_executable(run-attention RunAttention.cpp
  "$<FILTER:$<TARGET_OBJECTS:attile_backend>,INCLUDE,/(Manifest|Program)\\.cpp>"
  "$<FILTER:$<TARGET_OBJECTS:attile_runtime>,INCLUDE,/(gpu/[A-Za-z]+|Errors|Views)\\.cpp>")
attile_use_internals(run-attention)
target_link_libraries(run-attention PRIVATE attile_tile)
target_link_options(run-attention PRIVATE LINKER:--gc-sections)
add_dependencies(run-attention attile_emulator)
