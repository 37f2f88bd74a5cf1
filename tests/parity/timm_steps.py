"""timm's side of tests/support/five_steps.py. Run as a script, it records what `./run test` compares with:

PYTHONPATH=tests/support .deps/oracles/bin/python tests/parity/timm_steps.py
"""

import json

import five_steps
import numpy as np
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.loss import BinaryCrossEntropy, LabelSmoothingCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2
from timm.utils import ModelEmaV3


def shapes():
    model = timm.create_model("resnet18", num_classes=five_steps.CLASSES)
    return {name: list(tensor.shape) for name, tensor in model.state_dict().items()}


def train(name):
    """The loss at each step, and the weights after the last."""
    model = timm.create_model("resnet18", num_classes=five_steps.CLASSES)
    model.load_state_dict(
        {key: torch.tensor(value) for key, value in five_steps.first_weights(shapes()).items()}
    )
    settings = {key.removeprefix("opt_"): value for key, value in five_steps.OPTIMIZERS[name].items()}
    optimizer = create_optimizer_v2(model, **settings)
    scheduler, epochs = create_scheduler_v2(optimizer, num_epochs=five_steps.STEPS, **five_steps.SCHEDULE)

    pixels, labels = five_steps.pictures()
    images = (
        torch.tensor((pixels / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD)
        .float()
        .permute(0, 3, 1, 2)
    )
    criterion, average = LabelSmoothingCrossEntropy(0.1), ModelEmaV3(model, decay=0.55, use_warmup=True)
    if name == "bce_and_ema":
        criterion = BinaryCrossEntropy(0.1, target_threshold=0.2, pos_weight=2.0)
    losses = []
    for epoch in range(epochs):
        loss = criterion(model(images), torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        average.update(model, step=epoch + 1)
        scheduler.step(epoch + 1)
        losses.append(loss.item())
    scored = average.module if name == "bce_and_ema" else model
    return losses, {key: value.numpy() for key, value in scored.state_dict().items()}


def record():
    runs = {"source": f"timm {timm.__version__} on PyTorch {torch.__version__}", "shapes": shapes()}
    for name in five_steps.OPTIMIZERS:
        losses, weights = train(name)
        summaries = {
            key: [np.linalg.norm(value), *five_steps.sketch(value)] for key, value in weights.items()
        }
        rounded = {key: [float(f"{number:.7g}") for number in numbers] for key, numbers in summaries.items()}
        runs[name] = {"losses": losses, "norm_and_sketch": rounded}
    five_steps.RECORD.write_text(json.dumps(runs).replace('], "', '],\n"') + "\n")


if __name__ == "__main__":
    record()
