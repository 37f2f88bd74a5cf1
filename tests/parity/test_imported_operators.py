"""Small modules, each of which does a few things in PyTorch that the importer must follow."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from model_agreement import assert_agrees, largest_error, perturbed, pictures, scullers_passes
from sculler._importer.folder import write_module
from sculler._importer.nodes import Refusal
from torch import nn

SIZE = (9, 12)


class Net(nn.Module):
    """`step` takes [batch, 8, 9, 12], and any layers."""

    def __init__(self, step, *layers):
        super().__init__()
        self.stem, self.layers, self.step = nn.Conv2d(3, 8, 3, padding=1), nn.ModuleList(layers), step
        self.head = nn.LazyLinear(10)

    def forward(self, x):
        return self.head(self.step(self.stem(x), *self.layers).flatten(1))


def through(*layers):
    return (lambda x, whole: whole(x), nn.Sequential(*layers))


def fills_zeros(x):
    y = torch.zeros(len(x), 10, 9, 12, dtype=x.dtype)
    y[:, 1:9] = x
    y[:, 2:4] += x[:, :2].sin()
    y[:, 0, 3] = x[:, 1, 2]
    return y


def fills_others(x):
    y, z, w = torch.zeros_like(x), x.new_ones(x.shape), torch.empty(8, 9, 12, dtype=x.dtype)
    y[..., :5] = x[..., 5:10]
    z *= x
    w.copy_(x.mean(0))
    return y + z * w


def writes_through_views(x):
    x = x.clone()
    before, row = x.transpose(1, 2), x[:, :, 0]
    x.flatten(2)[..., 20:40].mul_(2)
    row.add_(1)
    x[x > 1] = 0.5
    return before.transpose(1, 2) + x


def stops_gradients(x):
    with torch.no_grad():
        scale = x.abs().mean((2, 3), keepdim=True)
    held = x.tanh().clone().detach()
    held += x.cos()
    return x * scale + (x.sin() - x).detach() + held


def writes_untracked(x):
    x, y, z = x.clone(), x.sin() + 0, x + 0
    with torch.no_grad():
        x.clamp_(-1, 1)
        x[:, 0] = 0
    y.detach().mul_(2)
    z.data = z.data.sign()
    F.dropout(z, 0.0).add_(1)
    return x + y + z + F.cosine_similarity(x, y)[:, None]


class Closing(nn.Module):
    """It reaches itself through a lambda and a hook, and keeps an activation."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.kept = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1), {}
        self.first.register_forward_hook(lambda _, __, output: self.kept.update(first=output))
        self.block = lambda x, weight=self.second.weight: F.conv2d(self.first(x), weight, self.second.bias)

    def forward(self, x):
        self.last = self.block(x).tanh()
        return self.last + self.kept["first"]


def attends(x, **options):
    q, k, v = x[:, :6].chunk(3, 1)
    return F.scaled_dot_product_attention(q, k, v, **options)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused, self.frozen = (nn.Linear(12, 12) for _ in range(4))
        self.second.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.register_buffer("mask", torch.arange(12) % 3 > 0)
        self.register_buffer("order", torch.randperm(12))
        self.register_buffer("table", torch.randn(9, 12), persistent=False)
        self.register_buffer("running_level", torch.zeros(12))

    def forward(self, x):
        if self.training:
            self.running_level = 0.9 * self.running_level + 0.1 * x.detach().mean((0, 1, 2))
        x = self.second(self.first(x - self.running_level).tanh() * self.mask)
        return self.frozen(x[..., self.order] + self.table)


def tokens(x):
    return x.flatten(2).transpose(1, 2)


CASES = {
    "fills zeros": (fills_zeros,),
    "fills others": (fills_others,),
    "writes through views": (writes_through_views,),
    "stops gradients": (stops_gradients,),
    "writes untracked": (writes_untracked,),
    "ties and buffers": through(Tied()),
    "activations": (
        lambda x: torch.cat(
            [
                f(3 * x)
                for f in (F.elu, F.selu, F.celu, F.mish, F.softplus, F.leaky_relu, F.hardtanh, F.softsign)
                + (F.logsigmoid, F.hardswish, F.hardsigmoid, F.relu6, F.tanhshrink, torch.erf, torch.square)
            ]
            + [F.gelu(x, approximate="tanh"), x.log_softmax(1), x.softmax(2), F.glu(x, 1)],
            1,
        ),
    ),
    "arithmetic": (
        lambda x: (
            (1 - x).clamp(-1, 1.5) / (x.abs() + 1) ** 1.5
            + torch.lerp(x, x.flip(3), 0.3).roll((2, -1), (2, 3))
            + torch.where(x > 0, x.exp(), 2.0).log() * (x.detach() // 0.7 + x % 0.9)
            + torch.addcmul(x, x, x.cumsum(2), value=0.1)
            + 2**x
            + x.round(decimals=1)
        ),
    ),
    "reductions": (
        lambda x: torch.cat(
            [x.var(1), x.std(1, unbiased=False), x.var(1, False), x.norm(dim=1), x.norm(1, 1), x.max(1)[0]]
            + [x.amin(1), x.logsumexp(1), F.normalize(x, dim=2)[:, 0], x.sum(1) * (x > 0).any(1)],
            1,
        ),
    ),
    "indexing": (
        lambda x: torch.cat(
            [
                part.flatten(1)
                for part in (x[:, [0, 3, -1]], x[:, :, [1, 2], [0, 5]], x[..., ::5], x[:, None, 2, 1:])
                + (x.gather(1, x.argmax(1, True)), x.unfold(3, 4, 3), x[torch.arange(len(x)), 2], x.tril())
            ],
            1,
        ),
    ),
    "padding": (
        lambda x: (
            sum(F.pad(x, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular"))
            + F.pad(x, (4, -1, 1, 2), value=0.5)
        ),
    ),
    "resizing": (
        lambda x: (
            sum(F.interpolate(x, (13, 7), mode=mode) for mode in ("nearest", "bilinear", "bicubic", "area"))
            + F.interpolate(x, (13, 7), mode="bilinear", align_corners=True)
            + F.interpolate(x, (13, 7), mode="bicubic", antialias=True)
        ),
    ),
    "pooling": (
        lambda x: (
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
            + F.avg_pool2d(x, 2, ceil_mode=True)
            + F.max_pool2d(x, 2, ceil_mode=True)
            + F.adaptive_avg_pool2d(x, (5, 6))
            + F.adaptive_max_pool2d(x, 1)
            + F.lp_pool2d(x, 2, 2, ceil_mode=True)
        ),
    ),
    "patches": (lambda x: F.pixel_shuffle(F.fold(F.unfold(x, 3, 1, 1, 2).sin(), SIZE, 3, 1, 1, 2), 2),),
    "convolutions": through(
        nn.Conv2d(8, 8, (2, 3), padding="same", dilation=(1, 2), groups=2),
        nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect", bias=False),
        nn.ConvTranspose2d(8, 4, 3, 2, 1, output_padding=1, groups=2),
        nn.PReLU(4),
        nn.Flatten(2),
        nn.Conv1d(4, 4, 5, 3, 2),
        nn.MaxPool1d(3, 2),
    ),
    "norms": through(
        nn.BatchNorm2d(8, affine=False),
        nn.Tanh(),
        nn.GroupNorm(2, 8),
        nn.Tanh(),
        nn.LayerNorm(SIZE),
        nn.RMSNorm(12),
        nn.LocalResponseNorm(3, alpha=1),
        nn.InstanceNorm2d(8, affine=True),
        nn.Flatten(2),
        nn.Softsign(),
        nn.BatchNorm1d(8, momentum=0.3),
    ),
    "attention": (
        lambda x: (
            attends(x, is_causal=True)
            + attends(x, attn_mask=torch.eye(9) == 0, scale=0.7)
            + attends(x, attn_mask=x[:, 6:, :, :9])
            + torch.einsum("bcij,bdij->bcj", x[:, :2], x)[:, :, None] / math.sqrt(72)
        ),
    ),
    "transformer": (
        lambda x, layer, table: layer(tokens(x) + table(torch.arange(108))),
        nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True),
        nn.Embedding(108, 8, padding_idx=2),
    ),
    "recurrent": (
        lambda x, lstm, gru: gru(lstm(x.mean(1))[0])[0],
        nn.LSTM(12, 4, batch_first=True, bidirectional=True),
        nn.GRU(8, 4, batch_first=True),
    ),
    "weight norm": through(nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 4, 3))),
}


def built(step, *layers):
    torch.manual_seed(0)
    net = Net(step, *layers)
    with torch.no_grad():
        net(pictures(SIZE))
    return net


@pytest.mark.parametrize("case", CASES)
def test_a_module_does_what_it_does_in_pytorch(tmp_path, case):
    net = perturbed(built(*CASES[case]), SIZE)
    write_module(net, (3, *SIZE), tmp_path, are_first=True)
    assert_agrees(tmp_path, net, pictures(SIZE), tmp_path)


def test_lambdas_and_hooks_are_followed_and_the_module_is_left_as_it_was(tmp_path):
    net = built(*through(closing := Closing()))
    x = pictures(SIZE)
    net(x).sum().backward()
    last, kept = closing.last, closing.kept["first"]
    write_module(net, (3, *SIZE), tmp_path, are_first=True)
    assert closing.last is last and closing.kept["first"] is kept and net.training
    assert not net._forward_hooks
    net.zero_grad()
    logits, cotangent = net(x), torch.randn(4, 10)
    logits.backward(cotangent)
    actual = scullers_passes(tmp_path, net, x, cotangent, tmp_path)
    assert (
        largest_error(actual, {f"gradient/{key}": p.grad.numpy() for key, p in net.named_parameters()})[0]
        < 1e-4
    )


class Changing(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.weight, self.change, self.generator = (
            nn.Parameter(torch.ones(12)),
            change,
            np.random.default_rng(0),
        )
        self.register_buffer("count", torch.zeros(()), persistent=False)

    def forward(self, x):
        self.change(self)
        return x * self.weight


def reversed_by_a_hook(x):
    if x.requires_grad:
        x.register_hook(torch.neg)
    return x


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, cotangent: -cotangent)


def hooked():
    layer = nn.Conv2d(8, 8, 1)
    layer.weight.register_hook(torch.neg)
    return layer


REFUSED = {
    "aten::conv3d in layers.0: sculler has no such operator": (
        lambda x, conv: conv(x[:, None]),
        nn.Conv3d(1, 2, 3),
    ),
    "reads a tensor's values": (lambda x: x if x.sum() > 0 else -x,),
    "the backward pass of Reversed": (Reversed.apply,),
    "layers.0.0.weight has a hook": through(hooked()),
    "random numbers in Python": (lambda x: x * random.random(),),
    "it sets a hook": (reversed_by_a_hook,),
    "draws random numbers in Python": through(Changing(lambda own: own.generator.random())),
    "changes layers.0.0.count": through(Changing(lambda own: own.count.add_(1))),
    "changes layers.0.0.weight": through(
        Changing(lambda own: setattr(own.weight, "data", own.weight.data / 2))
    ),
    "even in evaluation": (lambda x: F.dropout(x, 0.1),),
    "depends on the batch's size": (lambda x: x / math.sqrt(len(x)),),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_followed_is_refused(tmp_path, words):
    with pytest.raises(Refusal, match=words):
        write_module(built(*REFUSED[words]), (3, *SIZE), tmp_path, are_first=True)
