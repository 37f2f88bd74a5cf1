"""Twenty steps of timm's optimizers, and its schedules. This records them for tests/cli/timm_test.cpp:

.deps/oracles/bin/python tests/parity/timm_optimizers.py
"""

import argparse
import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import timm
import torch
from timm.models import model_parameters
from timm.optim import create_optimizer_v2, muon, optimizer_kwargs
from timm.scheduler import create_scheduler_v2, scheduler_kwargs
from timm.utils import dispatch_clip_grad

RECORD = Path(__file__).resolve().parents[1] / "recorded/optimizers.json"
STEPS, SAMPLES, UPDATES_PER_EPOCH = 20, 6, 3
SCORES = [10, 20, 30, 30.001, 29, 28, 31, 30, 30, 30, 30, 30, 30, 30]
SHAPES = {
    "pos_embed": [1, 3, 8],
    "stem.weight": [20, 18, 2, 2],
    "stem.bias": [20],
    "block1.weight": [18, 24],
    "block1.zeros": [4, 4],
    "block10.weight": [6, 1, 3, 3],
    "head.weight": [5, 18],
    "head.bias": [5],
}
NAMES = "sgd momentum sgdw adam adamw nadamw lamb lars lion rmsproptf adafactor muon"
OPTIMIZERS = [
    *({"opt": name} for name in NAMES.split()),
    *(
        {"opt": name, "opt_eps": 0.01, "opt_betas": [0.8, 0.9], "momentum": 0.5}
        for name in NAMES.split()[3:-2]
    ),
    *({"opt": name, "weight_decay": 0} for name in ("lamb", "lars")),
    *({"clip_grad": 0.3, "clip_mode": mode} for mode in ("norm", "value", "agc")),
    {"opt": "adamw", "layer_decay": 0.5, "layer_decay_min_scale": 0.2},
    {"opt": "lamb", "layer_decay": 0.5, "layer_decay_no_opt_scale": 0.2},
]
CYCLES = {
    "lr_cycle_limit": 3,
    "lr_cycle_mul": 1.5,
    "lr_k_decay": 1.5,
    "min_lr": 1e-4,
    "cooldown_epochs": 2,
    "epochs": 3,
}
EPOCH_SCHEDULES = [
    *({"sched": name} for name in ("cosine", "tanh", "poly")),
    *({"sched": name, **CYCLES} for name in ("cosine", "tanh", "poly")),
    *({"sched": name, "warmup_prefix": True, "decay_epochs": 2.4} for name in ("cosine", "tanh", "step")),
    {"sched": "cosine", "lr_cycle_limit": 2, "lr_cycle_decay": 0.7, "epochs": 4},
    {"sched": "multistep", "warmup_epochs": 0, "decay_milestones": [2, 5], "decay_rate": 0.5},
    {"sched": "step", "lr_noise": [0.42, 0.9]},
    {"sched": "cosine", "lr_noise": [0], "lr_noise_pct": 0.2},
]
SCHEDULES = [
    *EPOCH_SCHEDULES,
    *({**settings, "sched_on_updates": True} for settings in EPOCH_SCHEDULES),
    {"sched": "plateau", "epochs": 14, "patience_epochs": 1, "min_lr": 2e-5},
    {"sched": "plateau", "epochs": 14, "patience_epochs": 2, "lr_noise": [0.1, 0.6]},
]


def wave(shape, phase):
    """Values that the C++ test can make too, in a matrix of full rank."""
    index = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * index**2 + phase).float().reshape(shape)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for number, (name, shape) in enumerate(SHAPES.items()):
            layer, _, weight = name.rpartition(".")
            if layer and not hasattr(self, layer):
                self.add_module(layer, torch.nn.Module())
            value = wave(shape, number) * (weight != "zeros")
            self.get_submodule(layer).register_parameter(weight, torch.nn.Parameter(value))

    def no_weight_decay(self):
        return {"pos_embed"}

    def group_matcher(self, coarse):
        return {"stem": r"^pos_embed|^stem", "blocks": r"^block(\d+)"}


def as_flags(settings):
    words = []
    for key, value in settings.items():
        words += [
            f"--{key.replace('_', '-')}",
            *([] if value is True else value if isinstance(value, list) else [value]),
        ]
    return [str(word) for word in words]


def optimize(settings):
    """How far a few elements of each parameter have moved."""
    settings = {"opt": "sgd", "lr": 0.02, "weight_decay": 0.1, "momentum": 0.9, **settings}
    model = Model()
    optimizer = create_optimizer_v2(model, **optimizer_kwargs(argparse.Namespace(**settings)))
    scheduler, _ = create_scheduler_v2(optimizer, num_epochs=STEPS)
    for step in range(STEPS):
        for number, parameter in enumerate(model.parameters()):
            if parameter.requires_grad:
                parameter.grad = wave(parameter.shape, 0.7 * step - number) + 0.3 * parameter.detach()
        if mode := settings.get("clip_mode"):
            dispatch_clip_grad(
                model_parameters(model, exclude_head=mode == "agc"), settings["clip_grad"], mode
            )
        # sculler orthogonalises in float32, where timm rounds to bfloat16.
        in_float32 = partial(muon.zeropower_via_newtonschulz, dtype=torch.float32)
        with patch.object(muon, "zeropower_via_newtonschulz", in_float32):
            optimizer.step()
        scheduler.step(step + 1)
    moves = [
        (now - before).flatten() for now, before in zip(model.parameters(), Model().parameters(), strict=True)
    ]
    sampled = [[move[len(move) * i // SAMPLES].item() for i in range(SAMPLES)] for move in moves]
    return {"flags": as_flags(settings), "moves": sampled}


def schedule(settings):
    """The rate of each update."""
    settings = {"lr": 0.01, "epochs": 8, "warmup_epochs": 2, "lr_cycle_decay": 0.5, **settings}
    optimizer = torch.optim.SGD(Model().parameters(), lr=settings["lr"])
    arguments = scheduler_kwargs(argparse.Namespace(**settings))
    scheduler, epochs = create_scheduler_v2(optimizer, **arguments, updates_per_epoch=UPDATES_PER_EPOCH)
    rates = []
    for epoch in range(epochs):
        for update in range(UPDATES_PER_EPOCH):
            rates.append(optimizer.param_groups[0]["lr"])
            scheduler.step_update(epoch * UPDATES_PER_EPOCH + update + 1)
        scheduler.step(epoch + 1, SCORES[epoch % len(SCORES)])
    return {"flags": as_flags(settings), "rates": rates}


def results():
    runs = {"optimizers": list(map(optimize, OPTIMIZERS)), "schedules": list(map(schedule, SCHEDULES))}
    rounded = json.loads(json.dumps(runs), parse_float=lambda text: float(f"{float(text):.7g}"))
    return {"source": f"timm {timm.__version__}", "shapes": SHAPES, "scores": SCORES, **rounded}


if __name__ == "__main__":
    RECORD.write_text(json.dumps(results()).replace('{"flags"', '\n{"flags"') + "\n")
