"""Compiles sculler's training steps and plain JAX's for one H100, and prints their kernels and traffic.

Both go through the same CUDA plugin, which needs no card. Traffic is the bytes of each kernel's operands and
results. Nothing is run or autotuned, so it only stands in for time.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax_steps
from jax._src import xla_bridge
from jax._src.cudnn import fused_attention_stablehlo
from jax.experimental import topologies

ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / ".deps/wheels"
# The batch, sculler's flags, and JAX's steps.
MODELS = {
    "vit_base_patch16_224": (128, "--opt adamw --lr 1e-3 --weight-decay 0.05", ["vit", "vit_cudnn"]),
    "resnet50": (256, "--opt sgd --weight-decay 2e-5", ["resnet50"]),
}
NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}


class Traffic(NamedTuple):
    kernels: int
    bytes: int


def count(program: str) -> Traffic:
    """The rule of src/runtime/traffic.cpp, for the text of an optimised program that has no control flow."""
    sizes: dict[str, int] = {}
    moved = []
    for line in program.partition("\nENTRY ")[2].partition("\n}")[0].splitlines()[1:]:
        [(name, shape, opcode, operands)] = re.findall(r"^ *(?:ROOT )?(%\S+) = (.+?) ([\w-]+)\((.*?)\)", line)
        if opcode in ("while", "conditional", "call") or opcode.endswith("-start"):
            sys.exit(f"{name} is a {opcode}, whose kernels this script does not count")
        parts = [
            math.ceil(int(bits or 8) / 8) * math.prod(map(int, re.findall(r"\d+", sides)))
            for bits, sides in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
        ]
        # The text writes an element of a tuple as %name#0.
        sizes |= {name: sum(parts)} | {f"{name}#{place}": size for place, size in enumerate(parts)}
        if opcode not in NO_KERNEL:
            moved.append(sum(sizes[array] for array in {name, *re.findall(r"%[\w.#-]+", operands)}))
    return Traffic(len(moved), sum(moved))


def of_sculler(flags: str) -> Traffic:
    flags += " --target h100 --num-devices 1 --preset none --amp --smoothing 0.1 --json"
    with tempfile.TemporaryDirectory() as dump:
        output = subprocess.check_output(
            [ROOT / "build/bin/sculler", "compile", *flags.split()],
            env=os.environ | {"XLA_FLAGS": f"--xla_dump_to={dump}"},
        )
        [program] = Path(dump).glob("*gpu_after_optimizations.txt")
        counted = count(program.read_text())
    result = json.loads(output)
    if counted != Traffic(result["kernels"], result["traffic_bytes"]):
        sys.exit(f"JAX would be counted by another rule: this script finds {counted}, and sculler {result}")
    return counted


def absent_h100() -> Any:
    """The device that `sculler compile` describes to the plugin."""
    jax.config.update("jax_platforms", "cpu")
    xla_bridge.register_plugin("cuda", library_path=str(WHEELS / "jax_plugins/xla_cuda13/xla_cuda_plugin.so"))
    fused_attention_stablehlo.check_cudnn_version = lambda: 91200  # There is no cuDNN to ask.
    [config] = re.findall(r'kH100 = R"\((.*?)\)"', (ROOT / "src/runtime/target.cpp").read_text(), re.DOTALL)
    return topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1").devices[0]


def of_jax(name: str, batch: int, device: Any) -> Traffic:
    step, shapes = jax_steps.training_step(name, batch)
    place = jax.sharding.SingleDeviceSharding(device)
    lowered = step.lower(*jax.tree.map(lambda shape: shape.update(sharding=place), shapes))
    return count(lowered.compile({"xla_gpu_cuda_data_dir": str(WHEELS / "nvidia/cu13")}).as_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    models = parser.parse_args().models
    device = absent_h100()

    rows = ["| model | batch | step | kernels | GB |", "|---|--:|---|--:|--:|"]
    for model in models:
        batch, flags, names = MODELS[model]
        theirs = {f"JAX, `{name}`": of_jax(name, batch, device) for name in names}
        ours = of_sculler(f"--model {model} -b {batch} {flags}")
        start = f"| `{model}` | {batch} |"
        for side, traffic in (theirs | {"sculler": ours}).items():
            rows.append(f"{start} {side} | {traffic.kernels:,} | {traffic.bytes / 1e9:.1f} |")
        kernels, moved = map(min, zip(*theirs.values(), strict=True))
        rows.append(
            f"{start} ratio to JAX's best | {ours.kernels / kernels:.2f} | {ours.bytes / moved:.2f} |"
        )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
