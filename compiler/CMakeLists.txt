foreach(stage transforms schedule lowering)
  attile_generate(${stage}/Passes.td ${stage}/Passes.h.inc -gen-pass-decls -name ${stage})
endforeach()

foreach(stage frontend analysis transforms schedule lowering backend)
  attile_component(${stage} ${stage})
endforeach()
attile_component(compiler .)
