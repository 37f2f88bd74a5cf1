"""The distributions of timm's mixing and erasing. This records them for tests/train/mixing_test.cpp:

.deps/oracles/bin/python tests/parity/timm_mixing.py
"""

import json
import random
from pathlib import Path

import numpy as np
import timm
import torch
from timm.data import Mixup
from timm.data.random_erasing import RandomErasing

RECORD = Path(__file__).resolve().parents[1] / "recorded/mixing.json"
SIDE, DRAWS = 12, 20_000
# They fall between the shares that whole pixels can make.
BOUNDS = [0.001, 0.101, 0.201, 0.301, 0.501, 0.701, 0.901, 0.999]
MIXES = {
    "mixup": {"mixup_alpha": 0.2},
    "cutmix": {"mixup_alpha": 0, "cutmix_alpha": 1},
    "both": {"mixup_alpha": 0.8, "cutmix_alpha": 0.5, "prob": 0.7, "switch_prob": 0.3},
    "minmax": {"mixup_alpha": 0, "cutmix_minmax": [0.2, 0.8]},
}


def own_shares(settings):
    labels = (torch.arange(DRAWS) < DRAWS // 2).long()
    mix = Mixup(**settings, mode="elem", label_smoothing=0, num_classes=2)
    return mix(torch.zeros(DRAWS, 1, SIDE, SIDE), labels)[1][torch.arange(DRAWS), labels]


def erased_shares(count):
    erase = RandomErasing(0.6, mode="const", max_count=count, device="cpu")
    return 1 - erase(torch.ones(DRAWS, 1, SIDE, SIDE)).mean((1, 2, 3))


if __name__ == "__main__":
    random.seed(0)
    np.random.seed(0)
    shares = {name: own_shares(settings) for name, settings in MIXES.items()}
    shares |= {f"erase {count}": erased_shares(count) for count in (1, 3)}
    below = {
        name: [int((values < bound).sum()) / DRAWS for bound in BOUNDS] for name, values in shares.items()
    }
    record = json.dumps({"source": f"timm {timm.__version__}", "bounds": BOUNDS, **below})
    RECORD.write_text(record.replace("], ", "],\n") + "\n")
