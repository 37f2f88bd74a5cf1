"""Lends a module tensors without values for one call, and then puts everything back.

A copy of the module would not do, since its lambdas and hooks would go on using the original.
"""

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .nodes import Refusal


def weights_of(module: nn.Module) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Those of the state_dict, each under its first name; and that name for each further one."""
    names: dict[int, str] = {}
    weights, tied = {}, {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor):
            raise Refusal(
                f"{name} in its state_dict is not a tensor with a shape; run a lazy module once first"
            )
        if (first := names.setdefault(id(tensor), name)) == name:
            weights[name] = tensor
        else:
            tied[name] = first
    return weights, tied


def as_float32(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else None, copy=True)


@contextlib.contextmanager
def standing_in(module: nn.Module, stand_ins: dict[int, Tensor]) -> Iterator[None]:
    """By the ids of its weights. Its other tensors, its lists and its dictionaries are copies meanwhile."""

    def lent(value: Any) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in stand_ins:
                stand_ins[id(value)] = as_float32(value)
            return stand_ins[id(value)]
        if not isinstance(value, dict | list):
            return value
        items = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, Tensor):
                items[key] = lent(item)
        return items

    own = [(vars(part), dict(vars(part))) for part in module.modules()]
    try:
        for attributes, before in own:
            attributes.update({name: lent(value) for name, value in before.items()})
        yield
    finally:
        for attributes, before in own:
            attributes.clear()
            attributes.update(before)


def random_state(module: nn.Module) -> str:
    """Of Python's and NumPy's generators, and of those that the module keeps."""
    states: list[object] = [random.getstate(), np.random.get_state(legacy=False)]
    for value in (value for part in module.modules() for value in vars(part).values()):
        if isinstance(value, random.Random):
            states.append(value.getstate())
        elif isinstance(value, np.random.RandomState):
            states.append(value.get_state())
        elif isinstance(value, np.random.Generator):
            states.append(value.bit_generator.state)
    return str(states)
