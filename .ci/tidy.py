"""Runs clang-tidy on every source of a finished build, except those that have passed before.

A pass is remembered under a hash of all that decides it: the tool, its configuration, the compile
command and each file that the compiler read. Paths are relative in it, so checkouts share passes.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_read(build: Path) -> dict[str, list[str]]:
    """By object file. A precompiled header stands there beside the headers that it is made of."""
    records = (r.splitlines() for r in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"))
    return {
        lines[0].split(": #deps")[0]: [x.strip() for x in lines[1:] if not x.endswith(".pch")]
        for lines in records
        if lines
    }


def main(build: Path, passes: Path) -> int:
    tool = output_of(TIDY, "--version") + output_of(TIDY, "--dump-config")
    dependencies = files_read(build)
    passes.mkdir(parents=True, exist_ok=True)

    @functools.cache
    def digest(name: str) -> bytes:
        return hashlib.sha256((build / name).read_bytes()).digest()

    def check(entry: dict[str, str]) -> bool:
        key = hashlib.sha256((tool + entry["command"].replace(str(ROOT), "")).encode())
        for name in dependencies[re.findall(r" -o (\S+)", entry["command"])[0]]:
            key.update(digest(name))
        mark = passes / key.hexdigest()
        if not mark.exists():
            command = TIDY, "-p", build, "--quiet", entry["file"]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode:
                print(run.stdout, run.stderr, flush=True)
                return False
            mark.touch()
        return True

    entries = json.loads((build / "compile_commands.json").read_text())
    sources = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(check, sources))
    print(f"clang-tidy: {passed} of {len(sources)} sources passed")
    return passed != len(sources)


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
