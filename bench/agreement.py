"""Compares one update of whole models in bfloat16 on a device with the same update in float32 on the CPU.

Rounding alone moves some gradients far, so the CPU's own bfloat16 is the measure: it fails if a tensor's
gradient is off by more than three times that, and by more than 5%.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file, save_file

from step import SCULLER

MODELS = {
    "cuda": [
        "resnet18",
        "vit_tiny_patch16_224",
        "convnext_atto",
        "mobilenetv3_small_100",
        "swin_tiny_patch4_window7_224",
    ],
    "cpu": ["resnet18"],
}
MOMENTUM = "optimizer.momentum_buffer."


def save_first_weights(name: str, classes: int, path: Path) -> None:
    model = timm.create_model(name, num_classes=classes)
    for key, weight in model.named_parameters():
        if weight.ndim == 1 and not key.endswith("bias") and weight.abs().max() < 1e-3:
            torch.nn.init.constant_(weight, 0.2)  # At 0, it would leave a branch's gradients at 0.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.constant_(layer.bias, 1.5)  # At 0, rounding grows with each layer.
    save_file(model.state_dict(), path)


def update(folder: Path, flags: str, device: str, dtype: str) -> tuple[dict[str, torch.Tensor], float]:
    """The gradients, which are SGD's first momentum, and the loss in validation."""
    flags += " --preset none --opt sgd --lr 1e-6 --weight-decay 0 --drop-path 0 -b 16 --max-steps 1"
    flags += f" --device {device} --num-devices 1 --amp --amp-dtype {dtype} --output {folder} --json"
    done = subprocess.run([SCULLER, "train", *flags.split()], capture_output=True, text=True)
    if done.returncode or "is not used" in done.stderr:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    state = load_file(Path(result["output"]) / "last.safetensors")
    gradients = {key: value for key, value in state.items() if key.startswith(MOMENTUM)}
    return gradients, result["epochs"][0]["eval_loss"]


def agrees(name: str, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as work:
        weights = Path(work) / "first.safetensors"
        save_first_weights(name, len(list(options.photos.iterdir())), weights)
        flags = f"{options.photos} --model {name} --initial-checkpoint {weights}"
        ways = [(options.device, "bfloat16"), ("cpu", "bfloat16"), ("cpu", "float32")]
        (found, loss), (rounded, _), (exact, exact_loss) = ThreadPoolExecutor().map(
            lambda place, way: update(Path(work) / str(place), flags, *way), range(3), ways
        )

    # Some gradients are truly 0, and hold only rounding.
    sizes = torch.stack([gradient.norm() for gradient in exact.values()])
    sizes = sizes.clamp(min=0.1 * sizes.median())

    def errors(gradients: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.stack([(gradients[key] - exact[key]).norm() for key in exact]) / sizes

    own, allowed = errors(found), (3 * errors(rounded)).clamp(min=0.05)
    wrong = [key.removeprefix(MOMENTUM) for key, ok in zip(exact, own <= allowed, strict=True) if not ok]
    if not abs(loss / exact_loss - 1) < 0.02:
        wrong.append("the loss")
    cells = f"{own.median():.3f} | {errors(rounded).median():.3f} | {loss:.4f} | {exact_loss:.4f}"
    print(f"| `{name}` | {cells} | {', '.join(wrong) or 'nothing'} |", flush=True)
    return not wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each class")
    parser.add_argument("--device", choices=MODELS, default="cuda")
    parser.add_argument("--models", nargs="+")
    options = parser.parse_args()
    print("| model | median error of gradients | on the CPU | validation loss | in float32 | wrong |")
    print("|---|--:|--:|--:|--:|---|")
    outcomes = ThreadPoolExecutor().map(
        lambda name: agrees(name, options), options.models or MODELS[options.device]
    )
    sys.exit(0 if all(list(outcomes)) else 1)


if __name__ == "__main__":
    main()
