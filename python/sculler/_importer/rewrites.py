"""PyTorch's operators in terms of those that are nodes, by their names in ATen.

One that returns NotImplemented leaves the call to operators.py, or else to PyTorch's own decomposition. Those
are not relied on where they would lose a gradient, or make a slow step.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .nodes import Refusal
from .operators import axes_of, pair

aten = torch.ops.aten
Rewrite = Callable[..., Any]


def _or_else(given: Sequence[Any], *defaults: Any) -> list[Any]:
    """The dispatcher leaves out the last arguments where they have their defaults."""
    return [*given, *defaults[len(given) :]]


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return vector.reshape([-1 if i == axis else 1 for i in range(rank)])


# Shapes.


def _narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    start += x.shape[dim] if start < 0 else 0
    return aten.slice(x, dim, start, start + length)


def _select(x: Tensor, dim: int, index: int) -> Tensor:
    if not -x.shape[dim] <= index < x.shape[dim]:
        raise IndexError(f"index {index} is outside an axis of {x.shape[dim]}")
    return _narrow(x, dim, index, 1).squeeze(dim)


def _split(x: Tensor, sizes: int | Sequence[int], dim: int = 0) -> list[Tensor]:
    length = x.shape[dim]
    ends = [*range(sizes, length, sizes), length] if isinstance(sizes, int) else itertools.accumulate(sizes)
    return [aten.slice(x, dim, start, end) for start, end in itertools.pairwise([0, *ends])]


def _repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    both = list(zip(counts, [1] * (len(counts) - x.ndim) + list(x.shape), strict=True))
    spread = x.reshape([n for count, size in both for n in ((1, size) if count > 1 else (size,))])
    copies = spread.expand([n for count, size in both for n in ((count, size) if count > 1 else (size,))])
    return copies.reshape([count * size for count, size in both]).clone()


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(
            [aten.slice(x, dim, -shift % x.shape[dim]), aten.slice(x, dim, 0, -shift % x.shape[dim])], dim
        )
    return x


def _pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    blocks = x.unflatten(-3, (-1, factor, factor))
    return blocks.movedim((-4, -3), (-3, -1)).flatten(-4, -3).flatten(-2).clone()


def _pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    blocks = x.unflatten(-1, (-1, factor)).unflatten(-3, (-1, factor))
    return blocks.movedim((-3, -1), (-4, -3)).flatten(-5, -3).clone()


def _constant_pad(x: Tensor, pad: Sequence[int], value: float = 0) -> Any:
    if min(pad) < 0:
        for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
            x = aten.slice(x, -1 - back, max(-before, 0), x.shape[-1 - back] + min(after, 0))
        return aten.constant_pad_nd(x, [max(side, 0) for side in pad], value)
    if value == 0:
        return NotImplemented
    is_inside = F.pad(torch.ones(x.shape[-len(pad) // 2 :]), pad) > 0
    return torch.where(is_inside, F.pad(x, pad), value)


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    if mode == "constant":
        return aten.constant_pad_nd(x, pad, value or 0)
    for back, sides in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        places = torch.arange(x.shape[-1 - back], dtype=torch.float64)
        x = x.index_select(-1 - back, F.pad(places[None], sides, mode)[0].long())
    return x


# Indexing.


def _take(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    dim %= x.ndim
    return x.index_select(dim, indices.flatten()).reshape(*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :])


def _embedding(
    table: Tensor, indices: Tensor, padding: int = -1, scales_gradient: bool = False, *_: Any
) -> Tensor:
    if scales_gradient:
        raise Refusal("it cannot scale its gradient by frequency")
    if padding >= 0:
        table = torch.where(torch.arange(len(table))[:, None] == padding, table.detach(), table)
    return _take(table, 0, indices)


def _index(x: Tensor, indices: Sequence[Any]) -> Tensor:
    """The indexed axes are merged into one. A constant mask is the places where it holds."""
    indices = [
        part for index in indices for part in (index.nonzero().unbind(1) if _is_mask(index) else [index])
    ]
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    axes = list(given)
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    merged: Any = 0
    for axis, index in given.items():
        merged = merged * x.shape[axis] + torch.where(index < 0, index + x.shape[axis], index)
    x = x.movedim(axes, list(range(first, first + len(axes))))
    return _take(x.flatten(first, first + len(axes) - 1), first, merged)


def _is_mask(index: Any) -> bool:
    return index is not None and bool(index.dtype == torch.bool)


def _index_put(x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Tensor:
    if len(indices) > 1 or not _is_mask(indices[0]) or values.numel() > 1 or accumulate:
        raise Refusal("only one value can be written, and only under a mask; use torch.where")
    return torch.where(indices[0].reshape(*indices[0].shape, *[1] * (x.ndim - indices[0].ndim)), values, x)


def _gather(x: Tensor, dim: int, index: Tensor, **_: Any) -> Any:
    shorter = [axis for axis in range(x.ndim) if axis != dim % x.ndim and index.shape[axis] < x.shape[axis]]
    return x.narrow(shorter[0], 0, index.shape[shorter[0]]).gather(dim, index) if shorter else NotImplemented


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    places = torch.arange(0, x.shape[dim] - size + 1, step)[:, None] + torch.arange(size)
    return _take(x, dim, places).movedim(dim % x.ndim + 1, -1)


def _window_places(size: Sequence[int], *window: Any) -> Tensor:
    """For each tap of each window, its pixel, counting from 1. The padding is 0."""
    pixels = torch.arange(1, math.prod(size) + 1, dtype=torch.float64).reshape(1, *size)
    return aten.im2col(pixels, *window).long()


def _im2col(x: Tensor, *window: Any) -> Tensor:
    return _take(F.pad(x.flatten(-2), (1, 0)), -1, _window_places(x.shape[-2:], *window)).flatten(-3, -2)


def _col2im(x: Tensor, size: Sequence[int], *window: Any) -> Tensor:
    places = _window_places(size, *window).flatten()
    taps = x.reshape(*x.shape[:-2], -1, len(places))
    sums = x.new_zeros(*taps.shape[:-1], math.prod(size) + 1).scatter_add(-1, places.expand(taps.shape), taps)
    return sums[..., 1:].unflatten(-1, size)


def _cumsum(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Each pass doubles the number of terms."""
    x, length = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64)), x.shape[dim]
    for doubling in range((length - 1).bit_length()):
        x = x + F.pad(x, (0, 0) * (x.ndim - 1 - dim % x.ndim) + (1 << doubling, -1 << doubling))
    return x


# Pooling and resizing.


def _mixed(x: Tensor, axis: int, weights: Tensor) -> Tensor:
    """By constant weights of [new, old], most of which are 0. Accelerators would round a matrix product."""
    taps = weights.abs().topk(int((weights != 0).sum(1).max())).indices
    terms = [
        x.index_select(axis, places) * _along(shares, axis, x.ndim)
        for places, shares in zip(taps.T, weights.gather(1, taps).T, strict=True)
    ]
    return sum(terms[1:], terms[0])


def _resizing(name: str) -> Rewrite:
    """PyTorch shows the weights for each axis, on a picture for each line in which that line alone is 1."""

    def resize(x: Tensor, *args: Any) -> Tensor:
        size = x.shape[2:]
        for axis, length in enumerate(size, 2):
            lines = torch.eye(length).reshape(length, *(length if i == axis else 1 for i in range(1, x.ndim)))
            resized = getattr(aten, name)(lines.expand(length, 1, *size), *args)
            x = _mixed(x, axis, resized.movedim(axis, 0).flatten(2)[..., 0])
        return x

    return resize


def _adaptive_avg_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    if math.prod(size) == 1:
        return x.mean(list(range(-len(size), 0)), keepdim=True)
    for axis, count in enumerate(size, x.ndim - len(size)):
        if x.shape[axis] % count:
            x = _mixed(x, axis, F.adaptive_avg_pool1d(torch.eye(x.shape[axis]), count).T)
        elif x.shape[axis] > count:
            x = x.unflatten(axis, (count, -1)).mean(axis + 1)
    return x


def _adaptive_max_pool2d(x: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    if x.shape[-2] % size[0] or x.shape[-1] % size[1]:
        raise Refusal("its windows must all be of one size")
    largest = x.unflatten(-1, (size[1], -1)).unflatten(-3, (size[0], -1)).amax((-3, -1))
    return largest, _unknown(largest)


def _unknown(like: Tensor) -> Tensor:
    """Indices that PyTorch returns beside a result. They are refused if they are used."""
    return Tensor._make_wrapper_subclass(type(like), like.shape, dtype=torch.int64)


def _avg_pool(rank: int) -> Rewrite:
    def pool(x: Tensor, size: Any, stride: Any = (), padding: Any = (0,), *rest: Any) -> Tensor:
        size, stride, padding = (
            list(given) * (rank // len(given)) for given in (size, stride or size, padding)
        )
        own, ones = getattr(aten, f"avg_pool{rank}d"), torch.ones(1, *x.shape[-rank:])
        shares = own(ones, size, stride, padding, *rest)[0]
        shares /= own(ones, size, stride, padding, bool(rest and rest[0]), True, 1)[0]
        for axis, taps, step, before, count in zip(
            range(-rank, 0), size, stride, padding, shares.shape, strict=True
        ):
            after = (count - 1) * step + taps - before - x.shape[axis]
            x = F.pad(x, (0, 0) * (-1 - axis) + (before, after))
            if taps == step:
                x = x.unflatten(axis, (count, taps)).sum(axis)
            else:
                ends = range((count - 1) * step + 1, (count - 1) * step + 1 + taps)
                parts = [aten.slice(x, axis, tap, end, step).float() for tap, end in enumerate(ends)]
                x = sum(parts[1:], parts[0])
        return x * shares

    return pool


def _max_pool2d(x: Tensor, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, *_: Any) -> Any:
    if pair(dilation) != [1, 1]:
        raise Refusal("its window cannot be dilated")
    return NotImplemented


def _over_one_row(pool: Any) -> Rewrite:
    """Its size, stride and padding, and then what follows them."""

    def pool1d(x: Tensor, size: Any, stride: Any = (), padding: Any = (0,), *rest: Any) -> Tensor:
        return pool(x.unsqueeze(-2), [1, *size], [1, *(stride or size)], [0, *padding], *rest).squeeze(-2)

    return pool1d


# Products.


def _conv1d(
    x: Tensor, weight: Tensor, bias: Any = None, stride: Any = (1,), padding: Any = (0,), *rest: Any
) -> Any:
    dilation, groups = _or_else(rest, (1,), 1)
    padding = padding if isinstance(padding, str) else [0, *padding]
    return F.conv2d(
        x.unsqueeze(2), weight.unsqueeze(2), bias, [1, *stride], padding, [1, *dilation], groups
    ).squeeze(2)


def _conv2d(
    x: Tensor, weight: Tensor, bias: Any = None, stride: Any = 1, padding: Any = 0, *rest: Any
) -> Any:
    if not isinstance(padding, str):
        return NotImplemented
    if padding == "same":
        gaps = [
            step * (taps - 1)
            for step, taps in zip(pair(rest[0] if rest else 1), weight.shape[2:], strict=True)
        ]
        x = F.pad(x, [side for gap in reversed(gaps) for side in (gap // 2, gap - gap // 2)])
    return F.conv2d(x, weight, bias, stride, 0, *rest)


def _conv_transpose2d(x: Tensor, weight: Tensor, bias: Any = None, *rest: Any) -> Tensor:
    """A convolution by the mirrored weight, of the picture with zeros between its pixels."""
    stride, padding, extra, groups, dilation = _or_else(rest, 1, 0, 0, 1, 1)
    for axis, step, cut, more, gap in zip(
        (2, 3), *map(pair, (stride, padding, extra, dilation)), strict=True
    ):
        x = F.pad(x.movedim(axis, -1).unsqueeze(-1), (0, step - 1)).flatten(-2)
        side = gap * (weight.shape[axis] - 1) - cut
        x = F.pad(x, (side, side + more - step + 1)).movedim(-1, axis)
    mirrored = weight.flip(2, 3).unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    return F.conv2d(x, mirrored, bias, 1, 0, dilation, groups)


def _matmul(a: Tensor, b: Tensor) -> Any:
    if a.ndim == 1:
        return (a[None] @ b).squeeze(-2 if b.ndim > 1 else -1)
    if b.ndim == 1:
        return (a @ b[:, None]).squeeze(-1)
    if b.ndim == 2 or a.shape[:-2] == b.shape[:-2]:
        return NotImplemented
    leading = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.expand(*leading, -1, -1) @ b.expand(*leading, -1, -1)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return F.linear(x[None], weight, bias)[0] if x.ndim == 1 else NotImplemented


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any = None,
    dropout: float = 0,
    is_causal: bool = False,
    **named: Any,
) -> Any:
    if is_causal:
        mask = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
    if _is_mask(mask):
        return F.scaled_dot_product_attention(q, k, v, torch.where(mask, 0.0, -math.inf), dropout, **named)
    if named.get("enable_gqa"):
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v, mask, dropout, scale=named.get("scale"))
    if q.ndim == 4 and q.shape[:2] == k.shape[:2] == v.shape[:2] and not dropout:
        return NotImplemented
    scores = (q * (named.get("scale") or q.shape[-1] ** -0.5)) @ k.transpose(-2, -1)
    return F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout) @ v


# Norms. A root is taken of at least this, so that its gradient at 0 is 0, as in PyTorch.

_TINY = 1e-30


def _var_mean(x: Tensor, *args: Any, **named: Any) -> tuple[Tensor, Tensor]:
    names_no_axis = args and isinstance(args[0], bool)
    dim, unbiased, keepdim = _or_else((None, *args) if names_no_axis else args, None, True, False)
    axes, correction = axes_of(x, dim), named.get("correction")
    mean = x.float().mean(axes, keepdim=True)
    count = x.numel() // mean.numel() - (unbiased if correction is None else correction)
    squares = (x - mean).square().sum(axes, keepdim=named.get("keepdim", keepdim))
    return squares / count, mean.reshape(squares.shape)


def _std_mean(*args: Any, **named: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*args, **named)
    return variance.clamp_min(_TINY).sqrt(), mean


def _standardized(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    centred = x - x.float().mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()


def _with_channel_weights(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * _along(weight, 1, x.ndim)
    return x if bias is None else x + _along(bias, 1, x.ndim)


def _group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    grouped = _standardized(x.unflatten(1, (groups, -1)), list(range(2, x.ndim + 1)), eps)
    return _with_channel_weights(grouped.flatten(1, 2), weight, bias)


def _instance_norm(x: Tensor, weight: Any, bias: Any, mean: Any, _: Any, *rest: Any) -> Tensor:
    if mean is not None:
        raise Refusal("it cannot track running statistics")
    return _group_norm(x, x.shape[1], weight, bias, rest[2])


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, _: Any, *rest: Any) -> Any:
    """With no statistics and no batch, it is standardising a convolution's weight."""
    if mean is not None or len(x) > 1:
        return NotImplemented
    return _with_channel_weights(_standardized(x, [0, *range(2, x.ndim)], rest[2]), weight, bias)


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    if len(shape) == 1:
        return NotImplemented
    weight, bias = (None if tensor is None else tensor.flatten() for tensor in (weight, bias))
    return F.layer_norm(x.flatten(-len(shape)), [math.prod(shape)], weight, bias, eps).reshape(x.shape)


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Tensor:
    squares = x.float().square().mean(list(range(-len(shape), 0)), keepdim=True)
    x = x * (squares + (torch.finfo(torch.float32).eps if eps is None else eps)).rsqrt()
    return x if weight is None else x * weight


def _vector_norm(x: Tensor, order: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    axes = axes_of(x, dim)
    if order in (2, None):
        return x.float().square().sum(axes, keepdim).clamp_min(_TINY).sqrt()
    if order == math.inf:
        return x.abs().amax(axes, keepdim)
    if order < 1:
        raise Refusal("its order must be at least 1")
    return x.abs().pow(order).sum(axes, keepdim).clamp_min(_TINY).pow(1 / order)


# Element by element.


def _scaled(op: Callable[[Tensor, Tensor], Tensor]) -> Rewrite:
    def scaled(a: Tensor, b: Tensor, alpha: float = 1) -> Any:
        return NotImplemented if alpha == 1 else op(a, b * alpha)

    return scaled


def _divide(a: Tensor, b: Tensor, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return NotImplemented
    exact = a / b
    whole = exact.floor() if rounding_mode == "floor" else exact.abs().floor() * exact.sign()
    return whole.to((a * b).dtype)


def _power(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor) or exponent not in (1, 2, 3, 0.5, -0.5, -1):
        return NotImplemented
    if exponent < 1:
        return x.sqrt() if exponent > 0 else x.rsqrt() if exponent == -0.5 else x.reciprocal()
    return math.prod([x.float() if x.is_floating_point() else x] * int(exponent))


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    for bound, limit in ((low, torch.maximum), (high, torch.minimum)):
        x = x if bound is None else limit(x, torch.as_tensor(bound))
    return x


def _hardtanh(x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return aten.relu6(x) if (low, high) == (0, 6) else _clamp(x, low, high)


def _gelu(x: Tensor, approximate: str = "none") -> Any:
    if approximate == "none":
        return NotImplemented
    x = x.float()
    return x * torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return torch.where(x * beta > threshold, x, (x * beta).clamp_max(threshold).exp().log1p() / beta)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * (x.clamp_max(0) * input_scale).expm1())


def _extreme(sign: int) -> Rewrite:
    def extreme(x: Tensor, other: Any = None, keepdim: bool = False) -> Any:
        if isinstance(other, Tensor):
            return (torch.maximum if sign > 0 else torch.minimum)(x, other)
        if other is None:
            return (x * sign).amax() * sign
        return (x * sign).amax(other, keepdim) * sign, (x * sign).argmax(other, keepdim)

    return extreme


def _filling(value: float, shape_of: Callable[..., Sequence[int]]) -> Rewrite:
    def fill(*args: Any, dtype: Any = None, **_: Any) -> Tensor:
        own = args[0].dtype if isinstance(args[0], Tensor) else torch.float32
        return torch.full(shape_of(*args), args[-1] if math.isnan(value) else value, dtype=dtype or own)

    return fill


def _arange(*bounds: Any, **named: Any) -> Any:
    if len(bounds) == 1:
        return NotImplemented
    start, end, step = (*bounds, 1)[:3]
    return start + step * torch.arange(math.ceil((end - start) / step), dtype=named.get("dtype"))


_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": math.nan}
_RESIZES = (
    "upsample_nearest1d upsample_linear1d upsample_nearest2d _upsample_nearest_exact2d upsample_bilinear2d \
upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)

REWRITES: dict[str, Rewrite] = {
    **dict.fromkeys(("view", "_unsafe_view"), lambda x, shape: x.reshape(shape)),
    **dict.fromkeys(("split", "split_with_sizes"), _split),
    "t": lambda x: x.transpose(0, -1),
    "narrow": _narrow,
    "select": _select,
    "unbind": lambda x, dim=0: [_select(x, dim, i) for i in range(x.shape[dim])],
    "chunk": lambda x, count, dim=0: _split(x, -(-x.shape[dim] // count), dim),
    "stack": lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    "repeat": _repeat,
    "roll": _roll,
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
    "channel_shuffle": lambda x, groups: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2).clone(),
    "constant_pad_nd": _constant_pad,
    "pad": _pad,
    "index": _index,
    "index_put": _index_put,
    "embedding": _embedding,
    "gather": _gather,
    "one_hot": lambda x, count: (x[..., None] == torch.arange(count)).long(),
    "cumsum": _cumsum,
    "any": lambda x, *args: (x != 0).long().amax(*args) > 0,
    "all": lambda x, *args: (x == 0).long().amax(*args) == 0,
    "unfold": _unfold,
    "im2col": _im2col,
    "col2im": _col2im,
    **{name: _resizing(name) for name in _RESIZES.split()},
    **dict.fromkeys(("adaptive_avg_pool1d", "adaptive_avg_pool2d"), _adaptive_avg_pool),
    "adaptive_max_pool2d": _adaptive_max_pool2d,
    "avg_pool2d": _avg_pool(2),
    "avg_pool3d": _avg_pool(3),
    "max_pool2d": _max_pool2d,
    "avg_pool1d": _over_one_row(aten.avg_pool2d),
    "max_pool1d": _over_one_row(aten.max_pool2d),
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "matmul": _matmul,
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), torch.matmul),
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
    "var_mean": _var_mean,
    "std_mean": _std_mean,
    "var": lambda *args, **named: _var_mean(*args, **named)[0],
    "std": lambda *args, **named: _std_mean(*args, **named)[0],
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    **dict.fromkeys(("linalg_vector_norm", "norm"), _vector_norm),
    "log_softmax": lambda x, dim, *_: x - x.logsumexp(dim, keepdim=True),
    "logsumexp": lambda x, dim, keepdim=False: (
        (x - x.detach().amax(dim, True)).exp().sum(dim, keepdim).log() + x.detach().amax(dim, keepdim)
    ),
    "add": _scaled(torch.add),
    "sub": _scaled(torch.sub),
    "rsub": lambda x, other, alpha=1: x * -alpha + other,
    "addcmul": lambda x, a, b, value=1: x.add(a * b, alpha=value),
    "lerp": lambda a, b, share: a + (b - a) * share,
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": lambda a, b: a - _divide(a, b, "floor") * b,
    "reciprocal": lambda x: torch.div(torch.tensor(1.0), x),
    "round": lambda x, decimals=0: (
        (x * 10.0**decimals).round() / 10.0**decimals if decimals else NotImplemented
    ),
    "ceil": lambda x: -(-x).floor(),
    "isnan": lambda x: x != x,
    "pow": _power,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "hardtanh": _hardtanh,
    "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
    "prelu": lambda x, slope: torch.where(x > 0, x, x * _along(slope, min(x.ndim - 1, 1), x.ndim)),
    "gelu": _gelu,
    "softplus": _softplus,
    "mish": lambda x: x * _softplus(x).tanh(),
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x).to(x.dtype),
    "max": _extreme(1),
    "min": _extreme(-1),
    "amin": lambda x, *args: -(-x).amax(*args),
    **{name: _filling(value, lambda size: size) for name, value in _FILLS.items() if name != "full"},
    **{f"new_{name}": _filling(value, lambda x, size, *_: size) for name, value in _FILLS.items()},
    **{f"{name}_like": _filling(value, lambda x, *_: x.shape) for name, value in _FILLS.items()},
    "arange": _arange,
    "rand_like": lambda x, **_: torch.rand(x.shape),
    "randn_like": lambda x, **_: torch.randn(x.shape),
    # What these write.
    "copy_": lambda x, source, *_: source,
    "fill_": lambda x, value: torch.as_tensor(value),
    "zero_": lambda x: torch.tensor(0),
    "bernoulli_": lambda x, p=0.5, **_: (
        aten.bernoulli(p) if isinstance(p, Tensor) else aten.bernoulli.p(x, p)
    ),
    "uniform_": lambda x, low=0, high=1, **_: low + (high - low) * torch.rand(x.shape),
    "normal_": lambda x, mean=0, std=1, **_: mean + std * torch.randn(x.shape),
}
