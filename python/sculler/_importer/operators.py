"""PyTorch's operators that are nodes of the graph, by their names in ATen.

Each takes the recorder, the result, which has its shape and type already, and PyTorch's arguments.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .nodes import Node, rate_attributes

if TYPE_CHECKING:
    from .recorder import Recorder

Operator = Callable[..., Node]
_KINDS = ("bool", "int", "float")


def kind_of(value: Tensor | float) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return "bool" if value.dtype == torch.bool else "float" if value.dtype.is_floating_point else "int"


def pair(value: int | Sequence[int]) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * 2 if len(values) == 1 else values


def axes_of(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    """None, or none, is all."""
    axes = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return sorted(axis % x.ndim for axis in axes) if x.ndim else []


def _reshape(r: "Recorder", out: Tensor, node: Node, x: Tensor, *_: Any, **__: Any) -> Node:
    return node if out.shape == x.shape else r.emit("reshape", node, dims=list(out.shape))


def _permute(r: "Recorder", out: Tensor, node: Node, x: Tensor, dims: Sequence[int]) -> Node:
    return r.emit("permute", node, axes=[axis % x.ndim for axis in dims])


def _transpose(r: "Recorder", out: Tensor, node: Node, x: Tensor, first: int, second: int) -> Node:
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return r.emit("permute", node, axes=axes)


def _slice(
    r: "Recorder",
    out: Tensor,
    node: Node,
    x: Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Node:
    start, end, step = slice(start, end, step).indices(x.shape[dim])
    return (
        node
        if out.shape == x.shape
        else r.emit("slice", node, axis=dim % x.ndim, start=start, end=end, step=step)
    )


def _expand(r: "Recorder", out: Tensor, node: Node, x: Tensor, *_: Any, **__: Any) -> Node:
    if out.ndim > x.ndim:
        node = r.emit("reshape", node, dims=[1] * (out.ndim - x.ndim) + list(x.shape))
    return node if out.numel() == x.numel() else r.emit("expand", node, dims=list(out.shape))


def _cast(r: "Recorder", out: Tensor, node: Node, x: Tensor, *args: Any, **kwargs: Any) -> Node:
    """Even from float to float, which under mixed precision widens."""
    names_type = any(isinstance(value, torch.dtype | Tensor) for value in (*args, *kwargs.values()))
    return r.emit("cast", node, name=kind_of(out)) if names_type else node


# These may share their first argument's memory, so they are given its node, as it is whenever they are read.
VIEWS: dict[str, Operator] = {
    **dict.fromkeys(("reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "alias"), _reshape),
    "permute": _permute,
    "transpose": _transpose,
    "slice": _slice,
    "expand": _expand,
    "to": _cast,
    "_to_copy": _cast,
    "detach": lambda r, out, node, x: r.emit("detach", node),
}


def _unary(op: str) -> Operator:
    return lambda r, out, x, **_: r.emit(op, r.operand(x, kind_of(out)))


def _binary(op: str) -> Operator:
    return lambda r, out, a, b, **_: r.emit(op, r.operand(a, kind_of(out)), r.operand(b, kind_of(out)))


def _comparison(op: str) -> Operator:
    def compare(r: "Recorder", out: Tensor, a: Tensor, b: Tensor) -> Node:
        kind = max(kind_of(a), kind_of(b), "int", key=_KINDS.index)
        return r.emit(op, r.operand(a, kind), r.operand(b, kind))

    return compare


def _reduction(op: str) -> Operator:
    def reduce(
        r: "Recorder", out: Tensor, x: Tensor, dim: Any = None, keepdim: bool = False, **_: Any
    ) -> Node:
        node = r.operand(x, kind_of(out))
        node = r.emit(op, node, axes=axes_of(x, dim)) if x.ndim else node
        return r.emit("reshape", node, dims=list(out.shape)) if keepdim else node

    return reduce


def _argmax(r: "Recorder", out: Tensor, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Node:
    node = r.read(x) if dim is not None else r.emit("reshape", r.read(x), dims=[x.numel()])
    return r.emit("reshape", r.emit("argmax", node, axis=(dim or 0) % x.ndim), dims=list(out.shape))


def _bernoulli(r: "Recorder", out: Tensor, x: Tensor, p: float | None = None, **_: Any) -> Node:
    chance = r.operand(x if p is None else p, "float")
    return r.emit("cast", r.emit("lt", r.emit("uniform", dims=list(out.shape)), chance), name=kind_of(out))


def _divide(r: "Recorder", out: Tensor, a: Tensor, b: Tensor, **_: Any) -> Node:
    """A draw that is divided by its chance is the mask of a dropout, as in drop path."""
    draw = r.operand(a, "float")
    test = draw.inputs[0] if draw.op == "cast" else draw
    is_draw = test.op == "lt" and test.inputs[0].op == "uniform"
    if is_draw and isinstance(b, float) and test.inputs[1].attributes.get("value") == b:
        return r.emit("mask", dims=list(out.shape), **rate_attributes(1 - b))
    return r.emit("div", draw, r.operand(b, "float"))


def _dropout(kept_axes: int | None) -> Operator:
    def drop(r: "Recorder", out: Tensor, x: Tensor, p: float, train: bool) -> Node:
        dims = list(x.shape[:kept_axes])
        dims += [1] * (x.ndim - len(dims))
        return r.emit("dropout", r.read(x), dims=dims, **rate_attributes(p))

    return drop


def _pad(r: "Recorder", out: Tensor, x: Tensor, pad: Sequence[int], value: float = 0) -> Node:
    node = r.read(x)
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        if before or after:
            node = r.emit("pad", node, axis=x.ndim - 1 - back, before=before, after=after)
    return node


def _optional(r: "Recorder", tensor: Tensor | None) -> list[Node]:
    return [] if tensor is None else [r.read(tensor)]


def _conv2d(
    r: "Recorder",
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Node:
    """Zeros that were padded on just before, as for TensorFlow's "same", become the convolution's own."""
    node, sides = r.read(x), [side for side in pair(padding) for _ in range(2)]
    while node.op == "pad" and (axis := node.attributes["axis"] - 2) >= 0:
        sides[2 * axis] += node.attributes["before"]
        sides[2 * axis + 1] += node.attributes["after"]
        node = node.inputs[0]
    window = {"stride": pair(stride), "padding": sides, "dilation": pair(dilation), "groups": groups}
    return r.emit("conv", node, r.read(weight), *_optional(r, bias), **window)


def _max_pool2d(
    r: "Recorder", out: Tensor, x: Tensor, size: Any, stride: Any = (), padding: Any = 0, *_: Any
) -> Node:
    """With ceil_mode, the last window may hang over the edge."""
    size, stride, sides = pair(size), pair(stride or size), []
    for axis, before in enumerate(pair(padding)):
        reach = (out.shape[2 + axis] - 1) * stride[axis] + size[axis]
        sides += [before, max(before, reach - before - x.shape[2 + axis])]
    return r.emit("max_pool", r.read(x), size=size, stride=stride, padding=sides)


def _affine(r: "Recorder", channels: int, weight: Tensor | None, bias: Tensor | None) -> list[Node]:
    return [
        r.filled((channels,), neutral, "float") if tensor is None else r.read(tensor)
        for tensor, neutral in ((weight, 1), (bias, 0))
    ]


def _layer_norm(
    r: "Recorder",
    out: Tensor,
    x: Tensor,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Node:
    return r.emit("layer_norm", r.read(x), *_affine(r, shape[0], weight, bias), eps=eps)


def _batch_norm(r: "Recorder", out: Tensor, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Node:
    mean, variance, training, momentum, eps, _ = rest
    inputs = [r.read(x), *_affine(r, x.shape[1], weight, bias), *_affine(r, x.shape[1], variance, mean)[::-1]]
    node = r.emit("batch_norm", *inputs, eps=eps, **({"momentum": momentum} if training else {}))
    if training and mean is not None:
        r.write(mean, r.emit("running_mean", node))
        r.write(variance, r.emit("running_var", node))
    return node


def _packed(heads: list[Node]) -> Node | None:
    """The [batch, tokens, 3, heads, features] of which these are the queries, keys and values."""
    if any(head.op != "reshape" or head.inputs[0].op != "slice" for head in heads):
        return None
    thirds = [head.inputs[0] for head in heads]
    whole = thirds[0].inputs[0]
    is_packed = whole.op == "permute" and whole.attributes["axes"] == [2, 0, 3, 1, 4] and whole.shape[0] == 3
    for i, (third, head) in enumerate(zip(thirds, heads, strict=True)):
        is_packed &= third.inputs[0] is whole and head.shape == whole.shape[1:]
        is_packed &= third.attributes == {"axis": 0, "start": i, "end": i + 1, "step": 1}
    return whole.inputs[0] if is_packed else None


def _attention(
    r: "Recorder", out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Any = None, *_: Any, **named: Any
) -> Node:
    scale = named.get("scale") or 1 / math.sqrt(q.shape[-1])
    heads = [r.read(x) for x in (q, k, v)]
    if not (packed := _packed(heads)):
        return r.emit("attention", *heads, *_optional(r, mask), scale=scale)
    mixed = r.emit("self_attention", packed, *_optional(r, mask), scale=scale)
    return r.emit(
        "permute", r.emit("reshape", mixed, dims=[out.shape[i] for i in (0, 2, 1, 3)]), axes=[0, 2, 1, 3]
    )


def _flip(r: "Recorder", out: Tensor, x: Tensor, dims: Sequence[int]) -> Node:
    node = r.read(x)
    for dim in dims:
        node = r.emit("flip", node, axis=dim % x.ndim)
    return node


def _cat(r: "Recorder", out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> Node:
    nodes = [r.operand(part, kind_of(out)) for part in parts if part.numel()]
    return nodes[0] if len(nodes) == 1 else r.emit("cat", *nodes, axis=dim % max(out.ndim, 1))


def _indexing(op: str) -> Operator:
    return lambda r, out, x, dim, *rest, **_: r.emit(op, *map(r.read, (x, *rest)), axis=dim % x.ndim)


_UNARY = """neg abs sign floor round sin cos tanh sigmoid erf relu relu6 gelu silu hardswish hardsigmoid
exp expm1 log log1p sqrt rsqrt"""

OPERATORS: dict[str, Operator] = {
    **{op: _unary(op) for op in _UNARY.split()},
    **{op: _binary(op) for op in ("add", "sub", "mul", "pow", "maximum", "minimum")},
    **{f"{kind}_{op}": _binary(op) for kind in ("logical", "bitwise") for op in ("and", "or", "xor")},
    **{f"{kind}_not": _unary("not") for kind in ("logical", "bitwise")},
    **{op: _comparison(op) for op in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{op: _reduction(op) for op in ("sum", "mean", "amax")},
    "div": _divide,
    "where": lambda r, out, test, *both: r.emit(
        "where", r.read(test), *(r.operand(x, kind_of(out)) for x in both)
    ),
    "argmax": _argmax,
    "softmax": lambda r, out, x, dim, *_: r.emit("softmax", r.operand(x, "float"), axis=dim % x.ndim),
    "full": lambda r, out, size, value, **_: r.filled(out.shape, value, kind_of(out)),
    "arange": lambda r, out, count, **_: r.emit("cast", r.emit("arange", count=count), name=kind_of(out)),
    "rand": lambda r, out, *_, **__: r.emit("uniform", dims=list(out.shape)),
    "randn": lambda r, out, *_, **__: r.emit("normal", dims=list(out.shape)),
    "bernoulli": _bernoulli,
    "dropout": _dropout(None),
    "feature_dropout": _dropout(2),
    "cat": _cat,
    "flip": _flip,
    "constant_pad_nd": _pad,
    "index_select": _indexing("take"),
    "gather": _indexing("gather"),
    "scatter_add": _indexing("scatter_add"),
    "matmul": lambda r, out, a, b: r.emit("matmul", r.read(a), r.read(b)),
    "linear": lambda r, out, x, weight, bias=None: r.emit(
        "linear", r.read(x), r.read(weight), *_optional(r, bias)
    ),
    "conv2d": _conv2d,
    "max_pool2d": _max_pool2d,
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "scaled_dot_product_attention": _attention,
}
