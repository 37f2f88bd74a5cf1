"""The smallest member of each of timm's model files, imported."""

import contextlib
import itertools
import json

import numpy as np
import pytest
import timm
import torch
from model_agreement import assert_agrees, copy_as, perturbed, pictures, pictures_clear_of_kinks
from model_probe import probe
from timm_imports import SMALLEST, write_graph

NAMES = SMALLEST.read_text().split()


def create(name, size, **rates):
    """With such of the rates as it takes."""
    published = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    sized = {"img_size": size[0] if size[0] == size[1] else size} if published.fixed_input_size else {}
    torch.manual_seed(0)
    try:
        return timm.create_model(name, num_classes=10, **sized, **rates)
    except (TypeError, AssertionError):
        if not rates:
            raise
        return create(name, size, **dict(list(rates.items())[:-1]))


@torch.no_grad()
def rounding_error(model, size):
    x, errors = pictures(size), []
    for training in (True, False):
        narrow, wide = (
            copy_as(model, dtype).train(training)(x.to(dtype)) for dtype in (torch.float32, torch.float64)
        )
        errors.append((narrow - wide).abs().max() / (wide.max() - wide.min()))
    return max(errors)


def random_model(name, size, lifted):
    model = create(name, size, drop_rate=0.0, drop_path_rate=0.0)
    for key, value in model.named_parameters():
        value.data += key.endswith(".bias") and isinstance(model.get_submodule(key[:-5]), lifted)
    return perturbed(model, size)


def at_a_small_size(name):
    """The first that it takes, and at which PyTorch's own float32 is sound. A batch norm of a few values
    magnifies rounding, and so does a deep stack of ReLUs until its biases are lifted."""
    own = (timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()).input_size[1:]
    kinds = [(), torch.nn.Module, torch.nn.Conv2d]
    for size, lifted in itertools.product([(64, 96), (128, 128), (192, 192), own], kinds):
        with contextlib.suppress(RuntimeError, AssertionError, TypeError, ValueError):
            if rounding_error(model := random_model(name, size, lifted), size) < 5e-5:
                return model, size
    raise AssertionError("PyTorch's float32 is sound at no size")


class Draws(torch.overrides.TorchFunctionMode):
    """The rate and the count of each."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, func, _types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "bernoulli_":
            self.found.append([1 - args[1], args[0].numel()])
        elif name in ("dropout", "dropout2d") and kwargs["training"]:
            self.found.append([kwargs["p"], args[0].shape[: 2 if name == "dropout2d" else None].numel()])
        return func(*args, **kwargs)


def assert_drops_as_in_timm(name, size, folder):
    with Draws() as draws, torch.no_grad():
        create(name, size, drop_rate=0.25, drop_path_rate=0.5)(pictures(size, 2))
    expected, actual = (
        sorted([round(rate, 5), count] for rate, count in found if rate > 0)
        for found in (draws.found, json.loads(probe("drops", folder, *size)))
    )
    if not any(rate == 0.25 for rate, _ in expected):
        actual = [draw for draw in actual if draw[0] != 0.25]  # The importer gives it a place for `drop`.
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("name", NAMES)
def test_logits_gradients_statistics_and_drops_are_timms(tmp_path, name):
    with pytest.MonkeyPatch.context() as patch:
        # A few models have dropout at a rate of their own.
        patch.setattr(torch.nn.Dropout, "forward", lambda _, x: x)
        model, size = at_a_small_size(name)
        write_graph(name, tmp_path, height=size[0], width=size[1])
        print(name, size, end=" ")
        assert_agrees(tmp_path, model, pictures_clear_of_kinks(model, size), tmp_path, allows_cancelling=True)
    write_graph(name, tmp_path, height=size[0], width=size[1])
    assert_drops_as_in_timm(name, size, tmp_path)
