"""Times `sculler bench inference` beside onnxruntime and OpenVINO in float32, and prints a table.

The peers run PyTorch's own export of timm's model, and are given pictures that are normalised already.
With SCULLER_TIMM_CHECKOUT set, it also times `sculler predict` beside timm's inference.py on 500 photos.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from commands import DATA, time_command
from huggingface_hub import hf_hub_download

from step import MODELS, SCULLER, Timer, medians_in_turns, print_comparison, time_sculler


def onnxruntime_timer(file: str, pictures: Any, steps: int) -> Timer:
    import onnxruntime  # After PyTorch, which needs the newer C++ library that it loads.

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Between runs only: its threads would take the cores from the next in turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, settings)

    def timer() -> float:
        began = time.perf_counter()
        for _ in range(steps):
            session.run(None, {"pictures": pictures})
        return steps * len(pictures) / (time.perf_counter() - began)

    timer()
    return timer


def openvino_timer(file: str, pictures: Any, steps: int, hint: str) -> Timer:
    import openvino

    settings = {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
    requests = openvino.AsyncInferQueue(openvino.Core().compile_model(file, "CPU", settings))
    count = -(-steps // len(requests)) * len(requests)

    def timer() -> float:
        began = time.perf_counter()
        for _ in range(count):
            requests.start_async([pictures], share_inputs=True)
        requests.wait_all()
        return count * len(pictures) / (time.perf_counter() - began)

    timer()
    return timer


def compare(name: str, options: argparse.Namespace) -> float:
    # Trained norms differ from each other. The exporter would share equal ones, which hinders fusing.
    model = timm.create_model(name).eval()
    for weight in model.parameters():
        weight.data += 1e-3 * torch.randn_like(weight)
    pictures = torch.randn(options.batch_size, 3, 224, 224)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        file = f"{folder}/model.onnx"
        torch.onnx.export(model, (pictures,), file, input_names=["pictures"], dynamo=False)
        arguments = (file, pictures.numpy(), options.steps)
        timers: list[Timer | None] = [
            partial(time_sculler, name, "float32", options, "inference"),
            onnxruntime_timer(*arguments),
            openvino_timer(*arguments, "LATENCY"),
            openvino_timer(*arguments, "THROUGHPUT"),
        ]
    return print_comparison(f"`{name}`", medians_in_turns(timers, options.rounds))


def compare_commands(checkout: str, rounds: int) -> None:
    for file in ("config.json", "model.safetensors"):
        hf_hub_download("timm/resnet18.a1_in1k", file)
    flags = f"--data-dir {DATA.resolve()}/imagenet-500 --model resnet18 --pretrained -b 32 --device cpu"
    flags += f" --workers {len(os.sched_getaffinity(0))} --results-dir ."

    def rate(command: str) -> float:
        with tempfile.TemporaryDirectory() as folder:  # So the compile cache is empty.
            return 500 / time_command(f"{command} {flags}".split(), Path(folder))[0]

    theirs = f"{sys.executable} {checkout}/inference.py --split all"
    commands = [f"{SCULLER} predict", theirs, f"{theirs} --channels-last"]
    print("\n| photos/s | sculler | timm, contiguous | channels-last | ratio |\n|---|" + "--:|" * 4)
    print_comparison(
        "the whole command", medians_in_turns([partial(rate, command) for command in commands], rounds)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=MODELS)
    parser.add_argument("-b", "--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.set_defaults(device="cpu")
    options = parser.parse_args()

    print("| images/s | sculler | onnxruntime | OpenVINO, for latency | for throughput | ratio |")
    print("|---|" + "--:|" * 5)
    if ratios := [compare(name, options) for name in options.models]:
        print(f"| geometric mean | | | | | {statistics.geometric_mean(ratios):.2f} |")
    if checkout := os.environ.get("SCULLER_TIMM_CHECKOUT"):
        compare_commands(checkout, options.rounds)


if __name__ == "__main__":
    main()
