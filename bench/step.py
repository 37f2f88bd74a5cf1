"""Times `sculler bench step` beside the same step in PyTorch, and prints a table.

Both sides normalise uint8 pictures, and run the model, a smoothed cross-entropy and Nesterov SGD with weight
decay, on every core or on one GPU. PyTorch runs in several ways. All take turns, and medians count.

Without AVX-512 BF16, PyTorch is several times slower in bfloat16, so there it keeps float32.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
from timm.loss import LabelSmoothingCrossEntropy
from timm.optim import create_optimizer_v2

SCULLER = os.environ.get("SCULLER_COMMAND") or Path(__file__).resolve().parent.parent / "build/bin/sculler"
MODELS = [
    "resnet18",
    "resnet50",
    "vit_tiny_patch16_224",
    "convnext_atto",
    "efficientnet_b0",
    "mobilenetv3_large_100",
]
WAYS = {"cpu": ["contiguous", "channels-last", "compiled"], "cuda": ["channels-last", "compiled"]}
HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()

Step = Callable[[], torch.Tensor]
Timer = Callable[[], float]


def layout_for(way: str) -> torch.memory_format:
    return torch.contiguous_format if way == "contiguous" else torch.channels_last


def pytorch_update(name: str, dtype: str, way: str, device: str) -> Callable[..., torch.Tensor]:
    """From normalised pictures and labels to the loss."""
    # As timm's train.py has them.
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    model = timm.create_model(name).to(device, memory_format=layout_for(way))
    optimizer = create_optimizer_v2(model, "sgd", lr=1e-3, weight_decay=2e-5)
    forward = torch.compile(model) if way == "compiled" else model

    def update(pictures: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = LabelSmoothingCrossEntropy(0.1)(forward(pictures), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return update


def pytorch_step(name: str, dtype: str, way: str, options: argparse.Namespace) -> Step:
    update = pytorch_update(name, dtype, way, options.device)
    pixels = torch.randint(256, (options.batch_size, 3, 224, 224), dtype=torch.uint8, device=options.device)
    pixels = pixels.contiguous(memory_format=layout_for(way))
    labels = torch.randint(1000, (options.batch_size,), device=options.device)

    def step() -> torch.Tensor:
        return update((pixels.float() - 114) / 58, labels)

    for _ in range(2):
        step().item()
    return step


def time_pytorch(step: Step, options: argparse.Namespace) -> float:
    if options.device == "cuda":
        step().item()  # Takes back the memory that was freed for sculler.
    began = time.perf_counter()
    losses = [step() for _ in range(options.steps)]
    losses[-1].item()  # Waits for a GPU.
    return float(options.batch_size * options.steps / (time.perf_counter() - began))


def time_sculler(name: str, dtype: str, options: argparse.Namespace, what: str = "step") -> float:
    torch.cuda.empty_cache()
    flags = f"--model {name} -b {options.batch_size} --max-steps {options.steps} --amp --amp-dtype {dtype}"
    flags += f" --device {options.device} --num-devices 1 --seconds 1e9 --json"
    done = subprocess.run([SCULLER, "bench", what, *flags.split()], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    sys.stderr.writelines(
        line for line in done.stderr.splitlines(keepends=True) if line.startswith("warning")
    )
    return float(json.loads(done.stdout)["images_per_second"])


def medians_in_turns(timers: list[Timer | None], rounds: int) -> list[float]:
    rates = [[timer() if timer else 0 for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*rates, strict=True)]


def print_comparison(name: str, rates: list[float]) -> float:
    """Returns the first rate over the best of the others."""
    ratio = rates[0] / max(rates[1:])
    cells = " | ".join(f"{rate:.1f}" if rate else "fails" for rate in rates)
    print(f"| {name} | {cells} | {ratio:.2f} |", flush=True)
    return ratio


def pytorch_timer(name: str, dtype: str, way: str, options: argparse.Namespace) -> Timer | None:
    try:
        return partial(time_pytorch, pytorch_step(name, dtype, way, options), options)
    except torch._dynamo.exc.TorchDynamoException as error:
        print(f"torch.compile fails on {name}: {str(error)[:300]}", file=sys.stderr)
        return None


def compare(name: str, options: argparse.Namespace) -> list[float]:
    """A ratio for each type. The types take turns too, so that they can be compared."""
    torch.compiler.reset()  # It gives up on a function after a few models.
    timers: dict[tuple[str, str], Timer | None] = {}
    rows = {}
    for dtype in options.dtypes:
        theirs = dtype if options.device == "cuda" or HAS_BFLOAT16 else "float32"
        timers[dtype, "sculler"] = partial(time_sculler, name, dtype, options)
        rows[dtype] = [(dtype, "sculler")]
        for way in WAYS[options.device]:
            rows[dtype].append((theirs, way))
            if (theirs, way) not in timers:
                timers[theirs, way] = pytorch_timer(name, theirs, way, options)
    rates = dict(zip(timers, medians_in_turns(list(timers.values()), options.rounds), strict=True))
    return [
        print_comparison(f"`{name}` | {dtype}", [rates[key] for key in row]) for dtype, row in rows.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=WAYS, default="cpu")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("-b", "--batch-size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    machine = torch.cuda.get_device_name() if options.device == "cuda" else "the CPU"
    print(f"Images/s on {machine} at batch {options.batch_size}, beside PyTorch {torch.__version__}")
    ways = WAYS[options.device]
    print(f"| model | type | sculler | PyTorch, {' | '.join(ways)} | ratio |")
    print("|---|---|" + "--:|" * (len(ways) + 2))
    by_model = [compare(name, options) for name in options.models]
    for dtype, *ratios in zip(options.dtypes, *by_model, strict=True):
        if len(ratios) > 1:
            mean = statistics.geometric_mean(ratios)
            print(f"| geometric mean | {dtype} |{' |' * (len(ways) + 1)} {mean:.2f} |")


if __name__ == "__main__":
    main()
