"""Imports models that are native too, and prints how each one's training step compares with the native one's.

The steps take turns on the CPU, and each one's best counts. The bytes are of a step compiled for an H100.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SCULLER = Path(__file__).resolve().parent.parent / "build/bin/sculler"
MODELS = ["resnet50", "vit_small_patch16_224", "convnext_atto"]


def sculler(flags: str) -> Any:
    variables = os.environ | {"SCULLER_PYTHON": sys.executable}
    done = subprocess.run([SCULLER, *flags.split(), "--json"], capture_output=True, text=True, env=variables)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def time_ratio(both: list[str], dtype: str, rounds: int) -> float:
    flags = f"-b 16 --max-steps 4 --seconds 1e9 --amp --amp-dtype {dtype} --device cpu --num-devices 1"
    seconds = [
        [sculler(f"bench step --model {model} {flags}")["seconds_per_step"] for model in both]
        for _ in range(rounds)
    ]
    native, imported = map(min, zip(*seconds, strict=True))
    return float(imported / native)


def traffic_ratio(both: list[str]) -> float:
    flags = "--target h100 --num-devices 1 -b 128 --amp"
    native, imported = (sculler(f"compile --model {model} {flags}")["traffic_bytes"] for model in both)
    return float(imported / native)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| model | seconds to import | time in float32 | in bfloat16 | bytes on an H100 |")
    print("|---|--:|--:|--:|--:|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            sculler(f"import {name} {folder}")
            seconds, both = time.perf_counter() - began, [name, f"local-dir:{folder}"]
            ratios = [time_ratio(both, dtype, options.rounds) for dtype in ("float32", "bfloat16")]
            cells = " | ".join(f"{ratio:.2f}" for ratio in [*ratios, traffic_ratio(both)])
            print(f"| `{name}` | {seconds:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
