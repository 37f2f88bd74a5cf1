"""Runs clang-tidy on each unit that the build compiles, or on those of the folders named as arguments."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
# Clang's own omp.h is a package that conflicts with that of every other Clang.
GCC_HEADERS = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()


def passes(unit: str) -> bool:
    # Earlier versions run every check over the system's headers too, which takes several times as long.
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", str(BUILD)]
    command += [f"--extra-arg=-idirafter{GCC_HEADERS}", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(folders: list[str]) -> int:
    units = sorted({entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())})
    # nanobind's own sources are compiled too.
    units = [unit for unit in units if ".deps" not in Path(unit).parts]
    if folders:
        units = [unit for unit in units if set(folders) & set(Path(unit).relative_to(ROOT).parts)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(passes, units))
    print(f"clang-tidy: {clean} of {len(units)} units are clean.")
    return clean < len(units)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
