"""Writes a module as a model's folder: its graph, its weights and its config.json."""

import fnmatch
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from .nodes import Refusal
from .operators import kind_of
from .recording import record
from .stand_ins import as_float32, weights_of

GRAPH_VERSION = 1
_WEIGHTS_IN_A_GROUP = 12
_PREPROCESSING = "input_size test_input_size crop_pct test_crop_pct crop_mode interpolation mean std"


def preprocessing_of(module: nn.Module) -> dict[str, Any]:
    """timm's, or else ImageNet's for as many channels as the first convolution takes."""
    config = getattr(module, "pretrained_cfg", {})
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    _, height, width = config.get("input_size", (3, 224, 224))
    found = {key: config[key] for key in _PREPROCESSING.split() if config.get(key) is not None}
    return found | {"input_size": (1 if first and first.in_channels == 1 else 3, height, width)}


def _layer_groups(module: nn.Module, names: list[str], classifiers: list[str]) -> list[list[str]]:
    """As timm counts layers for its layer decay."""
    if hasattr(module, "group_matcher"):
        from timm.models import group_parameters

        groups = group_parameters(module, module.group_matcher(coarse=False))
        return [groups[number] for number in sorted(groups)]
    head = [name for name in names if name.rpartition(".")[0] in classifiers]
    body = [name for name in names if name not in head]
    return [body[i : i + _WEIGHTS_IN_A_GROUP] for i in range(0, len(body), _WEIGHTS_IN_A_GROUP)] + [head]


def _trained_names(recording: dict[str, Any]) -> set[str]:
    """The weights that a gradient reaches. PyTorch's optimizers leave the others alone."""
    nodes, reached = recording["nodes"], {recording["logits"]}
    for place in reversed(range(len(nodes))):
        if place in reached and nodes[place]["op"] != "detach":
            reached.update(nodes[place].get("in", []))
    return {nodes[place]["name"] for place in reached if nodes[place]["op"] == "weight"}


def graph_of(module: nn.Module, size: tuple[int, ...]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The graph's JSON, and its constants."""
    for name, part in (*module.named_modules(), *module.named_parameters()):
        if part._backward_hooks or getattr(part, "_backward_pre_hooks", None):
            raise Refusal(
                f"{name or 'it'} has a hook on the backward pass, which cannot be imported; remove it"
            )
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise Refusal("it is TorchScript; give the module that it was made from")
    constants: dict[str, Tensor] = {}
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        evaluation, in_evaluation, classes = record(module, size, False, constants)
        training, in_training, training_classes = record(module, size, True, constants)
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
    if training_classes != classes:
        raise Refusal(f"it gives {training_classes} numbers in training, and {classes} in evaluation")

    weights, tied = weights_of(module)
    classifiers = list(dict.fromkeys(in_evaluation + in_training)) if in_evaluation and in_training else []
    trained = _trained_names(training)
    parameters = [name for name, _ in module.named_parameters()]
    spared = module.no_weight_decay() if hasattr(module, "no_weight_decay") else ()
    nodes = evaluation["nodes"]
    stem = next((nodes[node["in"][1]].get("name", "") for node in nodes if node["op"] == "conv"), "")
    used = {node.get("name") for node in nodes + training["nodes"]}
    graph = {
        "version": GRAPH_VERSION,
        "timm": False,
        "input": size,
        "classes": classes,
        "global_pool": "",
        "settings": {},
        "drop_path": 0,
        "weights": [
            {
                "name": name,
                "dims": w.shape,
                "type": kind_of(w),
                "trained": w.requires_grad and name in trained,
            }
            for name, w in weights.items()
        ],
        "tied": tied,
        "classifiers": classifiers,
        "first_conv": stem.removesuffix(".weight"),
        "groups": _layer_groups(module, parameters, classifiers),
        "no_weight_decay": [name for name in parameters if any(fnmatch.fnmatch(name, p) for p in spared)],
        "training": training,
        "evaluation": evaluation,
    }
    return graph, {name: values for name, values in constants.items() if name in used}


def write_folder(
    folder: Path,
    graph: dict[str, Any],
    constants: dict[str, Tensor],
    config: dict[str, Any],
    weights: Mapping[str, Tensor],
    are_first: bool,
) -> None:
    for name, weight in weights.items():
        if kind_of(weight) == "int" and (weight.long().abs() >= 2**31).any():
            raise Refusal(f"{name} has whole numbers beyond 32 bits, which a TPU lacks")
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(graph, separators=(",", ":"), allow_nan=False)
    save_file(constants, folder / "graph.sculler", {"sculler.graph": text})
    stored = {name: as_float32(weight).contiguous() for name, weight in weights.items()}
    stored |= {name: weight.long() for name, weight in stored.items() if kind_of(weight) == "int"}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    own = {"version": 2, "classes": [], "exif": False, "background": [], "compute": "f32", "imported": True}
    own["first_weights"] = are_first and bool(weights)
    (folder / "config.json").write_text(json.dumps(config | {"sculler": own}, indent=2))


def write_module(module: nn.Module, size: tuple[int, ...], folder: Path, are_first: bool) -> dict[str, Any]:
    """Writes a module of the user's, and returns its graph."""
    graph, constants = graph_of(module, size)
    preprocessing = preprocessing_of(module) | {"input_size": size, "test_input_size": None}
    name = re.sub(r"\W", "_", type(module).__name__)
    config = {"architecture": name, "num_classes": graph["classes"], "pretrained_cfg": preprocessing}
    write_folder(folder, graph, constants, config, weights_of(module)[0], are_first)
    return graph
