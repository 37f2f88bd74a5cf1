"""A module in one mode, as the JSON of a graph file."""

import collections
import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .nodes import BATCHES, Node, Refusal, place_of
from .recorder import Layout, Recorder
from .stand_ins import as_float32, random_state, standing_in, weights_of

# What may come between a classifier and the logits, since it works for any number of classes.
_AFTER_CLASSIFIER = (
    "add sub mul div neg exp log tanh sigmoid relu softmax sum mean amax reshape permute cat cast detach"
)


@dataclass
class _Trace:
    nodes: list[Node]
    logits: Node
    updates: dict[str, Node]
    features: Node | None = None


def _layout_like(shape: Any, dtype: torch.dtype) -> Layout:
    return Layout.of(
        torch.empty(shape, dtype=torch.float32 if dtype.is_floating_point else dtype, device="meta")
    )


def _logits_of(module: nn.Module, shape: tuple[int, ...], r: Recorder) -> Node:
    for path, part in module.named_modules():
        part.register_forward_pre_hook(lambda *_, path=path: r.modules.append(path), prepend=True)
        part.register_forward_hook(lambda *_: r.modules.__delitem__(-1))
    pictures = r.bind(r.traced(_layout_like(shape, torch.float32)), r.emit("pictures"))
    before = random_state(module)
    try:
        with r:
            result = module(pictures)
    except Refusal:
        raise
    except Exception as error:
        size = " ".join(map(str, shape[1:]))
        raise Refusal(
            f"for an `input_size` of {size}, it raises {error!r} {place_of(r.modules[-1])}"
        ) from error
    if random_state(module) != before:
        raise Refusal("it draws random numbers in Python, which a compiled step would repeat; use torch.rand")
    logits = getattr(result, "logits", result)
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != shape[0]:
        found = list(logits.shape[1:]) if isinstance(logits, Tensor) else type(logits).__name__
        raise Refusal(f"it must return one tensor of [batch, classes], and for each picture it gives {found}")
    return r.read(logits)


def _trace(module: nn.Module, shape: tuple[int, ...], training: bool, constants: dict[str, Tensor]) -> _Trace:
    r = Recorder(constants)
    weights, buffers, firsts = weights_of(module)[0], dict(module.named_buffers()), {}
    for name, weight in weights.items():
        firsts[name] = r.emit("weight", name=name)
        firsts[name].has_gradient = weight.requires_grad
        r.stand_ins[id(weight)] = r.bind(r.traced(_layout_like(weight.shape, weight.dtype)), firsts[name])
    with standing_in(module, r.stand_ins):
        module.train(training)
        logits = _logits_of(module, shape, r)
        # A buffer may be written to, or replaced.
        lasts = {
            name: r.read(last) for name, last in module.state_dict(keep_vars=True).items() if name in weights
        }
        for name, last in module.named_buffers():
            if name in weights or (first := buffers.get(name)) is None or first.shape != last.shape:
                continue
            if not r.is_constant(last) or not torch.equal(as_float32(first).nan_to_num(), last.nan_to_num()):
                raise Refusal(
                    f"its forward changes {name}, which is not in its state_dict; make that persistent"
                )
    updates = {name: node for name, node in lasts.items() if node is not firsts[name]}
    if changed := [name for name in updates if weights[name].requires_grad or not training]:
        raise Refusal(f"its forward changes {changed[0]}; only buffers may change, and only in training")
    return _Trace(r.nodes, logits, updates)


def _drop_unused(trace: _Trace) -> None:
    used = {trace.logits, trace.features, *trace.updates.values()}
    for node in reversed(trace.nodes):
        if node in used:
            used.update(node.inputs)
    trace.nodes = [node for node in trace.nodes if node in used]


def _fuse_masks(trace: _Trace) -> None:
    """As one node, a dropout leaves nothing behind when its rate is 0."""
    uses = collections.Counter(source for node in trace.nodes for source in node.inputs)
    for node in trace.nodes:
        if node.op != "mul" or (mask := node.inputs[1]).op != "mask" or uses[mask] > 1:
            continue
        if node.inputs[0].shape == node.shape and len(mask.attributes["dims"]) == len(node.shape):
            node.op, node.inputs, node.attributes = "dropout", node.inputs[:1], mask.attributes


def _layer_of(node: Node) -> str | None:
    """The module whose weight and bias a linear layer or a convolution uses as they are."""
    if node.op not in ("linear", "conv") or any(source.op != "weight" for source in node.inputs[1:]):
        return None
    names = [source.attributes["name"] for source in node.inputs[1:]]
    layer: str = names[0].removesuffix(".weight")
    return layer if names == [f"{layer}.weight", f"{layer}.bias"][: len(names)] else None


def _find_classifiers(trace: _Trace) -> list[Node]:
    """The last layers, if the number of classes can change with theirs. What follows is then left free."""
    classes = trace.logits.shape[1]
    after = {trace.logits}
    found: list[Node] = []
    for node in reversed(trace.nodes):
        if node not in after or node.op == "number" or node.shape == () and node.op == "expand":
            continue
        if _layer_of(node) and node.inputs[1].shape[0] == classes and node.attributes.get("groups", 1) == 1:
            found.insert(0, node)
        elif node.op in _AFTER_CLASSIFIER.split():
            after.update(node.inputs)
        else:
            return []
    uses = collections.Counter(source for node in trace.nodes for source in node.inputs)
    if any(uses[weight] > 1 for node in found for weight in node.inputs[1:]):
        return []
    for node in after:
        if node.op == "reshape" and classes in (dims := node.attributes["dims"]):
            dims[dims.index(classes)] = -1
    return found


def _add_features(trace: _Trace, classifiers: list[Node]) -> None:
    """The mean of what the classifiers are given, where that is alike, and else all of it."""

    def add(op: str, *inputs: Node, **attributes: Any) -> Node:
        trace.nodes.append(Node(op, list(inputs), attributes))
        return trace.nodes[-1]

    pooled = []
    for layer in classifiers:
        x = layer.inputs[0]
        places = [2, 3] if layer.op == "conv" else list(range(1, len(x.shape) - 1))
        pooled.append(add("mean", x, axes=places) if places else x)
    if len(pooled) == 2 and classifiers[0].inputs[0].shape == classifiers[1].inputs[0].shape:
        pooled = [add("mul", add("add", *pooled), add("number", name="float", value=0.5))]
    trace.features = pooled[0] if len(pooled) == 1 else add("cat", *pooled, axis=1)


def _add_dropout(trace: _Trace, classifiers: list[Node]) -> None:
    """For the option `drop`, where the module has no place for it."""
    if any(node.attributes.get("name") == "drop" for node in trace.nodes if "rate" in node.attributes):
        return
    for layer in classifiers:
        if shape := layer.inputs[0].shape:
            dropout = Node(
                "dropout", layer.inputs[:1], {"name": "drop", "rate": 1, "dims": list(shape)}, layer.module
            )
            trace.nodes.insert(trace.nodes.index(layer), dropout)
            layer.inputs[0] = dropout


def _blocks(nodes: list[Node]) -> list[tuple[int, int]]:
    """Runs of nodes in the largest modules that each hold at most an eighth of them."""

    def paths(node: Node) -> list[str]:
        return list(itertools.accumulate(node.module.split("."), lambda path, part: f"{path}.{part}"))

    sizes = collections.Counter(path for node in nodes for path in paths(node))
    owners = [next((path for path in paths(node) if sizes[path] <= len(nodes) / 8), "") for node in nodes]
    blocks, first = [], 0
    for owner, run in itertools.groupby(owners):
        end = first + len(list(run))
        if owner and end - first > 5:
            blocks.append((first, end))
        first = end
    return blocks


def _as_json(trace: _Trace) -> dict[str, Any]:
    places = {node: place for place, node in enumerate(trace.nodes)}
    return {
        "nodes": [
            {"op": node.op, "in": [places[x] for x in node.inputs], "module": node.module, **node.attributes}
            for node in trace.nodes
        ],
        "logits": places[trace.logits],
        **({"features": places[trace.features]} if trace.features else {}),
        "updates": {name: places[node] for name, node in trace.updates.items()},
        "blocks": _blocks(trace.nodes),
    }


def _merged(first: Any, second: Any) -> Any:
    """What differs between the two batches must be in proportion to them."""
    if first == second:
        return first
    if isinstance(first, list) and len(first) == len(second):
        return list(map(_merged, first, second))
    if isinstance(first, int | float) and math.isclose(
        first / BATCHES[0], second / BATCHES[1], rel_tol=1e-12
    ):
        return {"per_picture": first / BATCHES[0]}
    raise ValueError


def _merged_node(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    try:
        if first.keys() != second.keys() or first["in"] != second["in"]:
            raise ValueError
        return {
            key: _merged(value, second[key])
            for key, value in first.items()
            if value not in ("", []) or key == "dims"
        }
    except ValueError:
        raise Refusal(
            f"{first.get('op')} {place_of(first.get('module', ''))} depends on the batch's size, and not as "
            "a multiple of it; work on the whole batch at once, without a loop over it"
        ) from None


def record(
    module: nn.Module, size: tuple[int, ...], training: bool, constants: dict[str, Tensor]
) -> tuple[dict[str, Any], list[str], int]:
    """The recording, its classifiers and its classes. Two batches show what follows the batch."""
    recordings = []
    for batch in BATCHES:
        # In inference mode the dispatcher shows convolutions, norms and attention whole.
        with torch.inference_mode(), torch.enable_grad():
            trace = _trace(module, (batch, *size), training, constants)
        _drop_unused(trace)
        _fuse_masks(trace)
        if classifiers := _find_classifiers(trace):
            _add_features(trace, classifiers)
        if training:
            _add_dropout(trace, classifiers)
        _drop_unused(trace)
        recordings.append(_as_json(trace))
    first, second = recordings
    nodes = list(
        itertools.starmap(_merged_node, itertools.zip_longest(first["nodes"], second["nodes"], fillvalue={}))
    )
    for node in nodes:
        if not training and node["op"] in ("dropout", "mask", "uniform", "normal"):
            raise Refusal(
                f"it draws random numbers {place_of(node.get('module', ''))}, even in evaluation mode"
            )
    return first | {"nodes": nodes}, [str(_layer_of(layer)) for layer in classifiers], trace.logits.shape[1]
