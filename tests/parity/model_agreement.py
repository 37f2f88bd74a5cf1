"""Compares sculler's passes through a model, in float32, with PyTorch's in float64."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from model_probe import probe
from safetensors.numpy import load_file, save_file

KINKS = {
    "relu": [0],
    "leaky_relu": [0],
    "hardtanh": [0, 6],
    "relu6": [0, 6],
    "hardswish": [-3, 3],
    "hardsigmoid": [-3, 3],
}


def pictures(size, batch=4):
    """Noise, with a colour for each picture, which survives pooling."""
    return torch.randn(batch, 3, *size) + torch.randn(batch, 3, 1, 1)


@torch.no_grad()
def perturbed(model, size):
    """Zeros and tiny scales would hide a branch, and statistics that do not fit would hide the input."""
    for key, value in model.named_parameters():
        is_matrix = value.squeeze().ndim > 1
        value += torch.randn_like(value) * (0.5 / value[0].numel() ** 0.5 if is_matrix else 0.2)
        if key.endswith("bias_table"):
            value.normal_()
    norms = [
        module for module in model.modules() if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)
    ]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 1.0
        if isinstance(getattr(norm, "act", None), torch.nn.ReLU6) and norm is not norms[-1]:
            norm.bias += 3  # Otherwise nothing would reach 6.
    model(torch.cat([pictures(size) for _ in range(4)]))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
    return model


class Kinks(torch.overrides.TorchFunctionMode):
    """Gathers the distances to a kink that are under MARGIN, in units of their layer's spread."""

    MARGIN = 1e-5

    def __init__(self):
        super().__init__()
        self.near = [torch.zeros(0)]

    def __torch_function__(self, func, _types, args=(), kwargs=None):
        name, gaps = getattr(func, "__name__", "").strip("_"), []
        if name in KINKS:
            gaps = [args[0] - place for place in KINKS[name]]
        elif name == "max_pool2d":
            # The largest but one is the largest once that has been lowered.
            x = args[0]
            largest, places = F.max_pool2d_with_indices(*args, **kwargs)
            lowered = x.flatten(2).scatter(2, places.flatten(2), -torch.inf).view_as(x)
            gaps = [largest - func(lowered, *args[1:], **kwargs)]
        for gap in gaps:
            spread = args[0].detach().std()
            self.near.append(gap[(gap != 0) & (gap.abs() < self.MARGIN * spread)].abs() / spread)
        return func(*args, **kwargs or {})


def pictures_clear_of_kinks(model, size):
    """Gradients jump where rounding moves a ReLU's input across zero, PyTorch's too. So the pictures are
    moved a little, by Newton's method, until no such input is near zero."""
    model, x = copy.deepcopy(model).double().requires_grad_(False), pictures(size)
    for _ in range(40):
        wide = x.double().requires_grad_()
        with Kinks() as kinks:
            model(wide)
        near = torch.cat(kinks.near)
        if not len(near):
            break
        (slope,) = torch.autograd.grad(near.sum(), wide)
        x = (wide.detach() + slope * (2 * Kinks.MARGIN - near.detach()).sum() / slope.square().sum()).float()
    return x


def largest_error(actual, expected):
    """Relative to each tensor's own size. One that is zero in float64, as is the gradient of a bias before a
    norm, has none, and takes the median tensor's."""
    sizes = {key: np.sqrt(np.mean(np.square(value))) for key, value in expected.items()}
    median = np.median(list(sizes.values()))
    sizes = {key: size if size > 1e-9 * median else median for key, size in sizes.items()}
    return max(
        (np.sqrt(np.mean(np.square(actual[key] - value))) / sizes[key], key)
        for key, value in expected.items()
    )


def scullers_passes(name, model, x, cotangent, folder):
    inputs = {key: value.contiguous().numpy() for key, value in model.state_dict().items()}
    inputs = {
        key: value.astype(np.int32) if value.dtype == np.int64 else value for key, value in inputs.items()
    }
    inputs |= {"x": x.permute(0, 2, 3, 1).contiguous().numpy(), "cotangent": cotangent.numpy()}
    save_file(inputs, folder / "in.safetensors")
    probe("run", name, folder / "in.safetensors", folder / "out.safetensors")
    return load_file(folder / "out.safetensors")


def pytorchs_passes(model, x, cotangent):
    model = copy.deepcopy(model).to(x.dtype)
    with torch.no_grad():
        results = {"evaluation": model.eval()(x)}
    results["training"] = model.train()(x)
    (results["training"] * cotangent).sum().backward()
    results |= {f"gradient/{key}": p.grad for key, p in model.named_parameters() if p.grad is not None}
    results |= {f"state/{key}": value for key, value in model.named_buffers() if "running_" in key}
    return {key: value.detach().numpy() for key, value in results.items()}


def under(prefix, results):
    return {key: value for key, value in results.items() if key.startswith(prefix)}


def errors_of(actual, expected):
    errors = {}
    for mode in ("evaluation", "training"):
        errors[mode] = np.abs(actual[mode] - expected[mode]).max() / np.ptp(expected[mode])
    errors["gradients"], worst = largest_error(actual, under("gradient/", expected))
    errors["statistics"] = largest_error(actual, state)[0] if (state := under("state/", expected)) else 0
    print(*(f"{what} {error:.1e}" for what, error in errors.items()), worst)
    return errors


def assert_agrees(name, model, x, folder):
    """`name` is that of a native model, or an imported one's folder. The model has ten classes."""
    cotangent = torch.randn(len(x), 10)
    actual, expected = (
        scullers_passes(name, model, x, cotangent, folder),
        pytorchs_passes(model, x.double(), cotangent),
    )
    for mode in ("evaluation", "training"):
        assert np.ptp(expected[mode], axis=0).max() > 0.05 * np.ptp(expected[mode]), "the input must matter"
    assert under("gradient/", actual).keys() == under("gradient/", expected).keys()
    errors = errors_of(actual, expected)
    assert max(errors["evaluation"], errors["training"], errors["statistics"]) < 1e-4
    assert errors["gradients"] < 1e-3
