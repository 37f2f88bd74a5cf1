"""Runs tests/models/probe, and puts what it says in the form in which timm's models are recorded."""

import hashlib
import json
import subprocess
from pathlib import Path

from command import BUILD

RECORDED = Path(__file__).resolve().parents[1] / "recorded/models.txt"


def probe(*arguments):
    done = subprocess.run([BUILD / "bin/model_probe", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def layer_of(name, groups):
    starts = [
        (len(start), layer) for layer, group in enumerate(groups) for start in group if name.startswith(start)
    ]
    return max(starts)[1] if starts else len(groups) - 1


def descriptions():
    """By name. A parameter is its shape, its layer, and whether it is spared weight decay."""
    described = json.loads(probe("describe"))
    del described["mnist_cnn"], described["crnn"], described["whitened_cnn"], described["whitened_cnn_small"]
    for model in described.values():
        groups, spared = model.pop("groups"), tuple(model.pop("no_weight_decay"))
        model["layers"] = len(groups)
        model["classifier"] = [model["classifier"], *model.pop("other_classifiers")]
        model["parameters"] = {
            name: [shape, layer_of(name, groups), name.startswith(spared)]
            for name, shape in model["parameters"].items()
        }
        model.setdefault("buffers", {})
    return described


def digest(description):
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]
