"""Times crop and flip at 224 px beside FFCV, TurboLoader and DALI, and then how it grows with threads.

Each loader has a process of its own and one working thread. They take turns, and medians count.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from input import BATCH, ROOT, SIZE, jpegs, json_from, print_row, timm_batches

SCULLER = ROOT / "build/bin/sculler"

# An epoch, as the size of each batch; and the bytes that it is read from.
Loader = tuple[Callable[[], Iterator[int]], int]


def bytes_of(files: list[str]) -> int:
    return sum(os.path.getsize(file) for file in files)


def timm_loader(data: Path, _: Path) -> Loader:
    return lambda: map(len, timm_batches(data, "crop") or ()), bytes_of(jpegs(data))


def ffcv_loader(data: Path, work: Path, **storage: Any) -> Loader:
    from ffcv import loader, writer
    from ffcv.fields import IntField, RGBImageField
    from ffcv.fields.decoders import RandomResizedCropRGBImageDecoder
    from ffcv.transforms import RandomHorizontalFlip
    from torchvision.datasets import ImageFolder

    multiprocessing.set_start_method("fork", force=True)  # Its writer needs that.
    file = work / f"{os.getpid()}.beton"
    fields = {"image": RGBImageField(**storage), "label": IntField()}
    writer.DatasetWriter(str(file), fields, num_workers=1).from_indexed_dataset(ImageFolder(data))
    steps = [RandomResizedCropRGBImageDecoder((SIZE, SIZE)), RandomHorizontalFlip()]
    batches = loader.Loader(
        str(file), BATCH, 1, order=loader.OrderOption.RANDOM, pipelines={"image": steps, "label": None}
    )
    return lambda: (len(images) for (images,) in batches), int(batches.reader.alloc_table["size"].sum())


def turbo_loader(data: Path, work: Path, raw_side: int | None = None) -> Loader:
    import turboloader

    file = work / f"{os.getpid()}.tar"
    with tarfile.open(file, "w") as archive:
        for number, photo in enumerate(jpegs(data)):
            archive.add(photo, f"{number}.jpg")
    settings: dict[str, Any] = {"output_format": "numpy"}
    if raw_side:
        turboloader.preprocess_to_tbl(str(file), str(file := file.with_suffix(".tbl")), raw_side)
        settings = {"output_format": "pytorch", "dtype": "float16", "channels_last": True}
    batches = turboloader.DataLoader(str(file), BATCH, 1, True, image_size=SIZE, train_aug=True, **settings)
    return lambda: (len(images) for images, _ in batches), file.stat().st_size


def dali_loader(data: Path, _: Path) -> Loader:
    from nvidia.dali import Pipeline, fn

    files = jpegs(data)
    # Without a queue, so that it does not work ahead between its turns.
    pipeline = Pipeline(BATCH, 1, None, prefetch_queue_depth=1)
    with pipeline:
        encoded, _labels = fn.readers.file(files=files, random_shuffle=True)
        crops = fn.decoders.image_random_crop(encoded, random_area=[0.08, 1])
        pipeline.set_outputs(fn.flip(fn.resize(crops, size=[SIZE, SIZE]), horizontal=fn.random.coin_flip()))
    return lambda: (len(pipeline.run()[0]) for _ in range(len(files) // BATCH)), bytes_of(files)


PEERS: dict[str, Callable[[Path, Path], Loader]] = {
    "timm": timm_loader,
    "DALI on the CPU": dali_loader,
    "TurboLoader": turbo_loader,
    "FFCV, JPEG at quality 90": partial(ffcv_loader, write_mode="jpg"),
    "FFCV, raw": partial(ffcv_loader, write_mode="raw"),
    "FFCV, raw, shrunk to 256 px": partial(ffcv_loader, write_mode="raw", max_resolution=256),
    "TurboLoader, raw, shrunk to 256 px": partial(turbo_loader, raw_side=256),
}


@cache
def warm_loader(peer: str, data: Path, work: Path) -> Loader:
    torch.set_num_threads(1)
    epoch, stored = PEERS[peer](data, work)
    sum(epoch())
    return epoch, stored


def time_peer(peer: str, data: Path, work: Path) -> tuple[float, int]:
    """Images per CPU second, and the bytes that it stores."""
    epoch, stored = warm_loader(peer, data, work)
    began, images = time.process_time(), 0
    while time.process_time() < began + 1:
        images += sum(epoch())
    return images / (time.process_time() - began), stored


def input_command(data: Path, workers: int, flags: str = "") -> list[str]:
    shared = f"--img-size {SIZE} -b {BATCH} --color-jitter 0 --preset none --seconds 1.5 --json"
    return f"{SCULLER} bench input {data} {shared} --workers {workers} {flags}".split()


def compare_loaders(data: Path, work: Path, rounds: int) -> None:
    json_from(SCULLER, "pack", data, work / "pack", "--json")
    own = {
        "sculler": ("", bytes_of([str(file) for file in (work / "pack").rglob("*") if file.is_file()])),
        "sculler, `--cache off`": ("--cache off", bytes_of(jpegs(data))),
    }
    processes = {peer: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for peer in PEERS}
    turns = [
        {
            name: (json_from(*input_command(data, 1, flags))["images_per_cpu_second"], stored)
            for name, (flags, stored) in own.items()
        }
        | {peer: process.submit(time_peer, peer, data, work).result() for peer, process in processes.items()}
        for _ in range(rounds)
    ]
    rates = {name: statistics.median(turn[name][0] for turn in turns) for name in turns[0]}
    print("| | images per CPU second | ratio to timm | MB stored |\n|---|--:|--:|--:|")
    for name, rate in rates.items():
        print_row(name, f"{rate:,.0f}", f"{rate / rates['timm']:.1f}", f"{turns[0][name][1] / 1e6:.0f}")


def side_by_side(data: Path, processes: int, workers: int) -> tuple[float, float, float]:
    """Their images/s in all, their images per CPU second, and how often they slept in a CPU second."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = input_command(data, workers)
    running = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(processes)
    ]
    results = [json.loads(process.communicate()[0]) for process in running]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (
        sum(result["images_per_second"] for result in results),
        statistics.mean(result["images_per_cpu_second"] for result in results),
        (after.ru_nvcsw - before.ru_nvcsw) / (after.ru_utime - before.ru_utime),
    )


def compare_threads(data: Path, rounds: int) -> None:
    """Processes share nothing but the machine, so they are the control."""
    cores = len(os.sched_getaffinity(0))
    ways = {
        "one thread": (1, 1),
        f"{cores} processes": (cores, 1),
        f"{cores} threads": (1, cores),
        f"{16 * cores} threads": (1, 16 * cores),
    }
    turns = [{name: side_by_side(data, *way) for name, way in ways.items()} for _ in range(rounds)]
    print("\n| | images/s | gain | images per CPU second | waits per CPU second |\n|---|" + "--:|" * 4)
    for name in ways:
        rate, by_cpu, waits = map(statistics.median, zip(*(turn[name] for turn in turns), strict=True))
        gain = statistics.median(turn[name][0] / turn["one thread"][0] for turn in turns)
        print_row(name, f"{rate:,.0f}", f"{gain:.2f}", f"{by_cpu:,.0f}", f"{waits:,.0f}")


def main() -> None:
    data_root = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=data_root / "imagenet-500")
    parser.add_argument("--parts", nargs="+", choices=["loaders", "threads"], default=["loaders", "threads"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if "loaders" in options.parts:
        with tempfile.TemporaryDirectory() as work:
            compare_loaders(options.data, Path(work), options.rounds)
    if "threads" in options.parts:
        compare_threads(options.data, options.rounds)


if __name__ == "__main__":
    main()
