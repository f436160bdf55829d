# Installs the library from BUILD, then builds and runs the C++ example against that copy alone.
set(work ${BUILD}/tests/install)
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY
    ECHO_OUTPUT_VARIABLE)
  set(output ${output} PARENT_SCOPE)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix --component library)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/../docs/examples/cpp -B ${work}/build
  -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${work}/prefix)
run(${CMAKE_COMMAND} --build ${work}/build)
run(${CMAKE_COMMAND} -E env ATTILE_CACHE_DIR=${work}/cache ${work}/build/softmax)

# exp(2), exp(4) and exp(6) over their sum; then a row of equal scores.
if(NOT output STREQUAL "0.016 0.117 0.867\n0.333 0.333 0.333\n")
  message(FATAL_ERROR "The example printed the wrong result.")
endif()
file(REMOVE_RECURSE ${work})
