"""The cases of tests/nn/probe in PyTorch. This records them for tests/command/test_operations.py:

.deps/oracles/bin/python tests/parity/torch_operations.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from timm.layers import Attention
from torch.nn import functional

RECORD = Path(__file__).resolve().parents[1] / "recorded/operations.safetensors"
SHAPES = {
    "x": (2, 5, 6, 4),
    "table": (7, 2),
    "norm.weight": (4,),
    "norm.bias": (4,),
    "attn.qkv.weight": (12, 4),
    "attn.qkv.bias": (12,),
    "attn.proj.weight": (4, 4),
    "attn.proj.bias": (4,),
}


def indices(x, length):
    """From the start. One that is out of range becomes `length`, the place that `spare` adds."""
    places = x.floor().long()
    return torch.where((places >= -length) & (places < length), places % length, length)


def results(inputs):
    x, table = inputs["x"], inputs["table"]
    first, spare = x[..., :1], functional.pad(x, (0, 1))
    attend = functional.scaled_dot_product_attention

    def channels_first(function, *arguments, **options):
        return function(x.permute(0, 3, 1, 2), *arguments, **options).permute(0, 2, 3, 1)

    def resized(size, mode):
        return channels_first(functional.interpolate, size, mode=mode)

    attention = {name.removeprefix("attn."): value for name, value in inputs.items() if "attn." in name}
    return {
        "gelu": functional.gelu(x),
        "silu": functional.silu(x),
        "relu6": functional.relu6(3 * x),
        "hard_sigmoid": functional.hardsigmoid(2 * x),
        "hard_swish": functional.hardswish(2 * x),
        "softmax": x.softmax(-1),
        "softmax_of_rows": x.softmax(1),
        "layer_norm": functional.layer_norm(x / 100, (4,), inputs["norm.weight"], inputs["norm.bias"]),
        "attend": attend(x[:, :, :3], x.sin(), x[..., 1:]),
        "attend_causally": attend(x, x.sin(), x, is_causal=True, scale=0.3),
        "attend_with_a_bias_for_each_key": attend(x, x.sin(), x, first[:, :1].transpose(2, 3)),
        "self_attention": torch.func.functional_call(
            Attention(4, num_heads=2, qkv_bias=True), attention, x.reshape(-1, 30, 4)
        ),
        "argmax": x.floor().argmax(-1).float(),
        "argmax_of_rows": x.argmax(1).float(),
        "strided_slice": x[:, 0:5:2, 1:6:3],
        "avg_pool": channels_first(functional.avg_pool2d, 2),
        "padded_avg_pool": channels_first(functional.avg_pool2d, 3, stride=2, padding=1),
        "nearest_up": resized((7, 12), "nearest"),
        "nearest_down": resized((3, 4), "nearest"),
        "nearest_rounded": resized((1, 74), "nearest"),
        "bilinear_up": resized((8, 12), "bilinear"),
        "bilinear_down": resized((2, 5), "bilinear"),
        "take": x[:, :, torch.tensor([[5, 0], [-2, 0]])],
        "embedding": functional.embedding(indices(first, 7), table),
        "gather": x.gather(1, indices(x[:, :3], 5)),
        "gather_rows": x.take_along_dim(indices(first, 6), 2),
        "gather_from_shared": table[None, None].take_along_dim(indices(first, 7), 2),
        "gather_outside": spare.gather(-1, indices(2 * x, 4)),
        "scatter": x.scatter(1, torch.tensor([3, 0]).view(1, 2, 1, 1).expand(2, 2, 6, 4), x[:, 1:3].sin()),
        # PyTorch gives a gradient to values that were overwritten too, so they have none here.
        "scatter_repeated": spare.scatter(-1, indices(2 * x, 4), x.sin().detach())[..., :4],
        "scatter_add": spare.scatter_add(-1, indices(2 * x, 4), x.sin())[..., :4],
        "scatter_add_rows": x.scatter_add(1, indices(first, 5).expand_as(x), x.sin()),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    inputs = {name: 2 * torch.rand(shape) - 1 for name, shape in SHAPES.items()}
    inputs["x"] *= 3
    record = {f"inputs/{name}": value.requires_grad_() for name, value in inputs.items()}
    for case, y in results(inputs).items():
        record[f"{case}/y"] = y
        if y.requires_grad:
            direction = torch.arange(y.numel()).cos().view(y.shape)
            gradients = torch.autograd.grad(
                y, list(inputs.values()), direction, retain_graph=True, allow_unused=True
            )
            record |= {
                f"{case}/by_{name}": g for name, g in zip(inputs, gradients, strict=True) if g is not None
            }
    record = {name: value.detach().contiguous().clone() for name, value in record.items()}
    save_file(record, RECORD, {"source": f"torch {torch.__version__}"})
