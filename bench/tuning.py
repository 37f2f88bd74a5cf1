"""Measures what fine-tuning gains on TrashNet, and how long it takes. Each part prints a table.

timm: the README's line beside ten epochs of timm's train.py, which SCULLER_TIMM_CHECKOUT holds.
default: --pretrained and --fine-tune beside the probe that they start from.
lora: --lora 8 beside tuning every weight.
growing: pictures that grow beside pictures of one size, over three seeds.
"""

import argparse
import csv
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data").resolve() / "trashnet"
TIMMS_SHARED = "--num-classes 6 --epochs 10 -b 32 --scale 0.5 1 --color-jitter 0 --sched-on-updates"
TIMMS_LINES = [
    "--opt adamw --lr 1e-3 --warmup-epochs 0",
    "--opt adamw --lr 3e-3 --warmup-epochs 1 --layer-decay 0.7",
    "--opt sgd --lr 0.05 --warmup-epochs 1",
]


@dataclass
class Run:
    start: float
    best: float
    last: float
    seconds: float
    training_seconds: float
    optimizer_bytes: int


def timed(command: list[str], folder: str) -> tuple[subprocess.CompletedProcess[str], float]:
    """With an empty compile cache."""
    variables = {"XDG_CACHE_HOME": folder, "HF_HOME": constants.HF_HOME}
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done, time.perf_counter() - began


def sculler(flags: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(ROOT / "build/bin/sculler"), "train", str(DATA), "--model-dir", "run", "--json"]
        done, seconds = timed(command + flags.split(), folder)
        state = load_file(f"{folder}/run/last.safetensors")
    result = json.loads(done.stdout)
    return Run(
        result["start_metric"],
        result["best_metric"],
        result["epochs"][-1]["eval_top1"],
        seconds,
        sum(map(float, re.findall(r"Trained for (\d+)s", done.stderr))),
        sum(array.nbytes for name, array in state.items() if name.startswith("optimizer.")),
    )


def timm(flags: str) -> tuple[float, float]:
    """Its best top-1, and its seconds."""
    script = os.environ.get("SCULLER_TIMM_CHECKOUT") or sys.exit("set SCULLER_TIMM_CHECKOUT")
    own = f"--data-dir {DATA} --device cpu --channels-last --workers 2 --output . --experiment run"
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = timed([sys.executable, f"{script}/train.py", *f"{own} {flags}".split()], folder)
        rows = csv.DictReader(Path(folder, "run/summary.csv").read_text().splitlines())
        return max(float(row["eval_top1"]) for row in rows), seconds


def beside_timm(model: str) -> None:
    print("| | top-1 | seconds |\n|---|--:|--:|")
    ours = sculler(f"{model} --pretrained --epochs 3")
    print(f"| sculler, `--pretrained --epochs 3` | {ours.best:.1f} | {ours.seconds:.0f} |")
    for line in TIMMS_LINES:
        print(
            "| timm, `{}` | {:.1f} | {:.0f} |".format(
                line, *timm(f"{model} --pretrained {TIMMS_SHARED} {line}")
            )
        )


def compare(model: str, lines: list[str]) -> None:
    print("| | the probe | best epoch | last epoch | seconds | optimizer's MB |\n|---|" + "--:|" * 5)
    for line in lines:
        run = sculler(f"{model} {line}")
        scores = f"{run.start:.1f} | {run.best:.1f} | {run.last:.1f}"
        print(f"| `{line}` | {scores} | {run.seconds:.0f} | {run.optimizer_bytes / 1e6:.1f} |")


def growing(model: str, size: int) -> None:
    sizes = " ".join(str(size * fifths // 5) for fifths in (2, 3, 5))
    lines = {"one size": "", sizes: f"--train-img-sizes {sizes} --train-size-schedule progressive"}
    shared = f"{model} --pretrained --val-interval 1000"
    seeds = [[sculler(f"{shared} {line} --seed {seed}") for line in lines.values()] for seed in (1, 2, 3)]
    print("| | top-1 of each seed | mean | seconds of updates | in all |\n|---|---|" + "--:|" * 3)
    for name, runs in zip(lines, zip(*seeds, strict=True), strict=True):
        each = ", ".join(f"{run.last:.1f}" for run in runs)
        means = (
            statistics.mean(getattr(run, key) for run in runs)
            for key in ("last", "training_seconds", "seconds")
        )
        print("| {} | {} | {:.1f} | {:.0f} | {:.0f} |".format(name, each, *means))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("part", choices=["timm", "default", "lora", "growing"])
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--img-size", type=int, default=224)
    options, others = parser.parse_known_args()
    model = " ".join([f"--model {options.model} --img-size {options.img_size}", *others])
    if options.part == "timm":
        beside_timm(model)
    elif options.part == "growing":
        growing(model, options.img_size)
    else:
        compare(model, ["--pretrained", "--pretrained --lora 8" if options.part == "lora" else "--fine-tune"])


if __name__ == "__main__":
    main()
