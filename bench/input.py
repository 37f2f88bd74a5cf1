"""Times `sculler bench input` beside timm's loader, torchvision v2 and tf.data, in images per CPU second.

Every loader makes uint8 batches at 224 px from the same files, after an epoch that warms the caches. The
peers run in one process with no workers, which spares them the cost of passing batches between processes.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SIZE = 224
RESIZED = 256
BATCH = 50
JITTER = 0.4
POLICY = "rand-m9-mstd0.5-inc1"


@dataclass(frozen=True)
class Case:
    title: str
    flags: str
    work: str  # What a peer does: "crop", "jitter", "policy" or "evaluation".


CASES = {
    "crop": Case("crop and flip", "--color-jitter 0", "crop"),
    "jitter": Case("timm's defaults", f"--color-jitter {JITTER}", "jitter"),
    "policy": Case(f"`--aa {POLICY}`", f"--aa {POLICY}", "policy"),
    "evaluation": Case("evaluation", "--split validation", "evaluation"),
    "uncached": Case("crop and flip, `--cache off`", "--color-jitter 0 --cache off", "crop"),
}


def jpegs(data: Path) -> list[str]:
    return sorted(str(path) for path in data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def timm_batches(data: Path, work: str) -> Iterable[Any] | None:
    import timm.data
    import torch

    torch.set_num_threads(1)
    prefetcher = timm.data.create_loader(
        timm.data.create_dataset("", str(data)),
        (3, SIZE, SIZE),
        BATCH,
        is_training=work != "evaluation",
        color_jitter=JITTER if work == "jitter" else None,
        auto_augment=POLICY if work == "policy" else None,
        interpolation="bicubic" if work == "evaluation" else "random",
        num_workers=0,
        persistent_workers=False,
        device=torch.device("cpu"),
    )
    # The prefetcher around the loader normalises, which is the accelerator's work.
    return (images for images, _ in prefetcher.loader)


def torchvision_batches(data: Path, work: str) -> Iterable[Any] | None:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import InterpolationMode, v2

    torch.set_num_threads(1)
    modes = (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
    crop = [
        v2.RandomChoice([v2.RandomResizedCrop(SIZE, interpolation=mode) for mode in modes]),
        v2.RandomHorizontalFlip(),
    ]
    # timm applies each of its two operations half of the time.
    half_an_operation = v2.RandomApply([v2.RandAugment(1, 9, 11, InterpolationMode.BILINEAR)], p=0.5)
    transform = v2.Compose(
        {
            "crop": crop,
            "jitter": [*crop, v2.ColorJitter(JITTER, JITTER, JITTER)],
            "policy": [*crop, half_an_operation, half_an_operation],
            "evaluation": [v2.Resize(RESIZED, InterpolationMode.BICUBIC), v2.CenterCrop(SIZE)],
        }[work]
    )
    files = jpegs(data)
    return (
        torch.stack([transform(decode_image(file, "RGB")) for file in files[first : first + BATCH]])
        for first in range(0, len(files), BATCH)
    )


def tensorflow_batches(data: Path, work: str) -> Iterable[Any] | None:
    """The usual ImageNet recipe, which decodes only the crop and resizes it without antialiasing."""
    import tensorflow as tf

    def random_box(shape: Any) -> Any:
        start, size, _ = tf.image.sample_distorted_bounding_box(
            shape,
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        return tf.concat([start[:2], size[:2]], 0)

    def central_box(shape: Any) -> Any:
        side = tf.reduce_min(shape[:2]) * SIZE // RESIZED
        return tf.concat([(shape[:2] - side) // 2, [side, side]], 0)

    def load(file: Any) -> Any:
        jpeg = tf.io.read_file(file)
        box = (central_box if work == "evaluation" else random_box)(tf.io.extract_jpeg_shape(jpeg))
        image = tf.io.decode_and_crop_jpeg(jpeg, box, channels=3)
        image = tf.image.resize(image, (SIZE, SIZE), "bicubic" if work == "evaluation" else "bilinear")
        if work != "evaluation":
            image = tf.image.random_flip_left_right(image)
        if work == "jitter":
            image *= tf.random.uniform([], 1 - JITTER, 1 + JITTER)
            image = tf.image.random_contrast(image, 1 - JITTER, 1 + JITTER)
            image = tf.image.random_saturation(image, 1 - JITTER, 1 + JITTER)
        return tf.saturate_cast(image, tf.uint8)

    if work == "policy":  # TensorFlow has no RandAugment of its own.
        return None
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    batches: Iterable[Any] = tf.data.Dataset.from_tensor_slices(jpegs(data)).map(load).batch(BATCH)
    return batches


PEERS: dict[str, Callable[[Path, str], Iterable[Any] | None]] = {
    "timm": timm_batches,
    "torchvision v2": torchvision_batches,
    "tf.data": tensorflow_batches,
}


def time_peer(peer: str, data: Path, work: str, epochs: int) -> float | None:
    """The best epoch after the first."""
    rates = []
    for _ in range(1 + epochs):
        batches = PEERS[peer](data, work)
        if batches is None:
            return None
        start = time.process_time()
        images = sum(len(batch) for batch in batches)
        rates.append(images / (time.process_time() - start))
    return max(rates[1:])


def json_from(*command: object) -> Any:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return json.loads(result.stdout)


def time_sculler(arguments: argparse.Namespace, case: Case, threads: int, figure: str) -> float:
    """The median run."""
    shape = f"--img-size {SIZE} --crop-pct {SIZE / RESIZED} --interpolation bicubic --batch-size {BATCH}"
    flags = f"{shape} {case.flags} --preset none --workers {threads} --seconds 2 --json"
    command = [ROOT / "build/bin/sculler", "bench", "input", arguments.data, *flags.split()]
    return statistics.median(float(json_from(*command)[figure]) for _ in range(arguments.runs))


def interpreters(arguments: argparse.Namespace) -> dict[str, str]:
    found = {"timm": sys.executable, "torchvision v2": sys.executable}
    if arguments.tensorflow or importlib.util.find_spec("tensorflow"):
        found["tf.data"] = arguments.tensorflow or sys.executable
    return found


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    data_root = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", type=Path, default=data_root / "imagenet-500", help="class folders of JPEGs"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each loader")
    parser.add_argument("--tensorflow", metavar="PYTHON", help="an interpreter that has TensorFlow")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not jpegs(arguments.data):
        parser.error(f"{arguments.data} holds no JPEGs; name a folder of class folders")
    if arguments.peer:
        peer, work = arguments.peer
        print(json.dumps(time_peer(peer, arguments.data, work, arguments.runs)))
        return

    peers = interpreters(arguments)
    print_row("images per CPU second", "sculler", *peers, "ratio to timm", "speed-up with two threads")
    print_row("---", *["---:"] * (len(peers) + 3))
    for case in (CASES[name] for name in arguments.cases):
        theirs = {
            peer: json_from(
                python, __file__, arguments.data, "--runs", arguments.runs, "--peer", peer, case.work
            )
            for peer, python in peers.items()
        }
        ours = time_sculler(arguments, case, 1, "images_per_cpu_second")
        one, two = (time_sculler(arguments, case, threads, "images_per_second") for threads in (1, 2))
        rates = [f"{rate:,.0f}" if rate else "" for rate in (ours, *theirs.values())]
        print_row(case.title, *rates, f"{ours / theirs['timm']:.1f}", f"{two / one:.2f}")


if __name__ == "__main__":
    main()
