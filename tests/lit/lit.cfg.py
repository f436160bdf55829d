# ruff: noqa: F821 (lit defines `config` and `lit_config`)
import os
import shutil

import lit.formats

build = lit_config.params["build"]

config.name = "Attile"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".attile", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "tests", "lit")
config.environment["ATTILE_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(build, "bin"), lit_config.params["llvm_tools"], os.environ["PATH"]]
)
if shutil.which("ptxas"):
    config.available_features.add("ptxas")
# It finds the emulator from the path that it is called by.
config.substitutions.append(("%run_attention", os.path.join(build, "bin", "run-attention")))
