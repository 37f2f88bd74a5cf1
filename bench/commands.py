"""Times whole runs of `sculler train` beside timm's train.py with the same flags, and prints a table.

SCULLER_TIMM_CHECKOUT names a checkout of timm. sculler runs with an empty compile cache, and then with what
that left. timm runs once in each memory format, and goes on with the faster. All take turns, and medians
count. Other flags go to both sides.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from huggingface_hub import constants, hf_hub_download

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data")
SHARED_FLAGS = "--model resnet18 --opt adamw --warmup-epochs 0 --sched-on-updates --checkpoint-hist 1"
RUNS = {
    "pets": "--pretrained --num-classes 3 --epochs 3 -b 32 --lr 1e-3 --scale 0.5 1 --color-jitter 0",
    "cifar10": "--val-split test --num-classes 10 --img-size 32 --crop-pct 1 --epochs 1 -b 128 --lr 2e-3",
}


def lay_out_data(folder: Path) -> None:
    for number, photo in enumerate(sorted((DATA / "pets/images").resolve().glob("*.jpg"))):
        breed = folder / "pets" / ("train" if number % 5 else "val") / photo.stem.rpartition("_")[0]
        breed.mkdir(parents=True, exist_ok=True)
        (breed / photo.name).symlink_to(photo)
    with tarfile.open(DATA / "cifar10-12k.tar.gz") as archive:
        archive.extractall(folder, filter="data")


def time_command(command: list[str], folder: Path) -> tuple[float, float]:
    """The seconds until it ended, and until sculler started its first step."""
    variables = {"XDG_CACHE_HOME": str(folder / "cache"), "HF_HOME": constants.HF_HOME, "HF_HUB_OFFLINE": "1"}
    began, first_step, log = time.perf_counter(), 0.0, ""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            log += line
            if line.startswith("The training step was ready"):
                first_step = time.perf_counter() - began
    if process.returncode:
        sys.exit(log)
    return time.perf_counter() - began, first_step


def compare(ours: list[str], timm: list[str], folder: Path, rounds: int) -> list[float]:
    """The seconds of timm, of sculler as it compiles and from its cache, and until its first step."""
    ways = [timm, [*timm, "--channels-last"]]
    turns = []
    for _ in range(rounds):
        theirs, faster = min((time_command(way, folder)[0], way) for way in ways)
        ways = [faster]
        shutil.rmtree(folder / "cache", ignore_errors=True)
        turns.append((theirs, time_command(ours, folder)[0], *time_command(ours, folder)))
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    options, others = parser.parse_known_args()
    checkout = os.environ.get("SCULLER_TIMM_CHECKOUT") or parser.error("set SCULLER_TIMM_CHECKOUT")
    for file in ("config.json", "model.safetensors"):
        hf_hub_download("timm/resnet18.a1_in1k", file)

    print("| seconds | timm | sculler, compiling | ratio | from its cache | ratio | until its first step |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work)
        lay_out_data(folder)
        for data, own in RUNS.items():
            flags = f"--data-dir {data} {SHARED_FLAGS} {own} --device {options.device}".split() + others
            flags.append(f"--workers={len(os.sched_getaffinity(0))}")
            timm = [sys.executable, f"{checkout}/train.py", *flags]
            ours = [str(ROOT / "build/bin/sculler"), "train", "--num-devices=1", *flags]
            theirs, cold, warm, first_step = compare(ours, timm, folder, options.rounds)
            cells = f"{cold:.1f} | {cold / theirs:.2f} | {warm:.1f} | {warm / theirs:.2f} | {first_step:.1f}"
            print(f"| {data} | {theirs:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
