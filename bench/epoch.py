"""Times epochs on real photos, in sculler and in timm's loader with a compiled model, and prints a table.

Both use timm's default augmentation and every core. The photos are linked until they fill an epoch.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from timm.data import create_dataset, create_loader

from step import SCULLER, WAYS, pytorch_update

EPOCHS = 2
CLASSES = 1000


def fill(folder: Path, photos: Path, count: int) -> None:
    originals = sorted(photos.glob("*/*"))
    random.Random(0).shuffle(originals)
    for number in range(count):
        photo = originals[number % len(originals)]
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        os.link(photo, folder / photo.parent.name / f"{number}{photo.suffix}")


def sculler_rates(work: Path, options: argparse.Namespace) -> list[float]:
    flags = f"--model {options.model} --num-classes {CLASSES} -b {options.batch_size} --epochs {EPOCHS}"
    flags += f" --preset none --amp --amp-dtype {options.dtype} --device {options.device} --num-devices 1"
    flags += f" --output {work}"
    done = subprocess.run(
        [SCULLER, "train", work / "train", "--val-split", "", *flags.split()], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return [float(rate) for rate in re.findall(r"Trained for .* at (\d+) img/s", done.stderr)]


def timm_rates(work: Path, options: argparse.Namespace) -> list[float]:
    update = pytorch_update(options.model, options.dtype, WAYS[options.device][1], options.device)
    loader = create_loader(
        create_dataset("", str(work / "train")),
        input_size=(3, 224, 224),
        batch_size=options.batch_size,
        is_training=True,
        interpolation="random",
        num_workers=len(os.sched_getaffinity(0)),
        pin_memory=options.device == "cuda",
        device=torch.device(options.device),
    )
    rates = []
    # One more comes first, in which it compiles.
    for _ in range(EPOCHS + 1):
        began = time.perf_counter()
        losses = [update(x.contiguous(memory_format=torch.channels_last), y) for x, y in loader]
        losses[-1].item()
        rates.append(len(losses) * options.batch_size / (time.perf_counter() - began))
    return rates[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each class")
    parser.add_argument("--device", choices=WAYS, default="cuda")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("-b", "--batch-size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=100, help="in an epoch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.photos.parent) as work:
        fill(Path(work) / "train", options.photos, options.steps * options.batch_size)
        ours, theirs = sculler_rates(Path(work), options), timm_rates(Path(work), options)
    print(f"| epoch of `{options.model}`, images/s | sculler | timm | ratio |\n|---|--:|--:|--:|")
    for epoch, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        print(f"| {epoch} | {own:.0f} | {other:.0f} | {own / other:.2f} |")


if __name__ == "__main__":
    main()
