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


def copy_as(model, dtype):
    """With any tensors that its parts keep as plain attributes."""
    model = copy.deepcopy(model).to(dtype)
    for part in model.modules():
        for name, value in list(vars(part).items()):
            if torch.is_tensor(value) and value.is_floating_point():
                setattr(part, name, value.to(dtype))
    return model


class Kinks(torch.overrides.TorchFunctionMode):
    """Gathers how far the input of each ReLU, and of its like, lies from where its slope jumps."""

    def __init__(self):
        super().__init__()
        self.gaps = []

    def __torch_function__(self, func, _types, args=(), kwargs=None):
        name = getattr(func, "__name__", "").strip("_")
        self.gaps += [args[0] - place for place in KINKS.get(name, [])]
        if name == "max_pool2d":
            x, size = args
            padded = F.pad(x.clamp_min(-1e9), [np.max(kwargs["padding"])] * 4, value=-1e9).flatten(0, 1)
            best = F.unfold(padded[:, None], size, stride=kwargs["stride"] or size).topk(2, 1).values
            self.gaps.append((best[:, 0] - best[:, 1]).clamp_max(1))
        return func(*args, **kwargs or {})


def gaps_in(model, x):
    with Kinks() as kinks:
        model(x)
    return kinks.gaps


def pictures_clear_of_kinks(model, size):
    """Gradients jump where rounding moves a ReLU's input across zero, PyTorch's too. So the pictures are
    moved a little, by Newton's method, until each such input is further from it than float32 errs there."""
    narrow, x = copy.deepcopy(model).requires_grad_(False), pictures(size)
    both = zip(gaps_in(narrow, x), gaps_in(copy_as(narrow, torch.float64), x.double()), strict=True)
    margins = [10 * (rounded - exact).square().mean().sqrt().item() for rounded, exact in both]
    for _ in range(40):
        near = [
            gap[(gap != 0) & (gap.abs() < margin)].abs() / margin
            for gap, margin in zip(gaps_in(narrow, x.requires_grad_()), margins, strict=True)
            if gap.requires_grad
        ]
        if not sum(map(len, near)):
            break
        near = torch.cat(near)
        (slope,) = torch.autograd.grad(near.sum(), x)
        x = (x + slope * (2 - near).sum() / slope.square().sum()).detach()
    return x.detach()


def spread(values):
    return np.sqrt(np.mean(np.square(values)))


def largest_error(actual, expected, cancelling=()):
    """Relative to each tensor's own size. One that is zero in float64, as is the gradient of a bias before a
    norm, has none, and takes the median tensor's. So do those that are `cancelling`."""
    sizes = {key: spread(value) for key, value in expected.items()}
    median = np.median(list(sizes.values()))
    sizes = {key: size if size > 1e-9 * median else median for key, size in sizes.items()}
    sizes |= {key: max(sizes[key], median) for key in cancelling}
    return max((spread(actual[key] - value) / sizes[key], key) for key, value in expected.items())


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
    model = copy_as(model, x.dtype)
    with torch.no_grad():
        results = {"evaluation": model.eval()(x)}
    results["training"] = model.train()(x)
    (results["training"] * cotangent).sum().backward()
    results |= {f"gradient/{key}": p.grad for key, p in model.named_parameters() if p.grad is not None}
    results |= {f"state/{key}": value for key, value in model.named_buffers() if "running_" in key}
    return {key: value.detach().numpy() for key, value in results.items()}


def under(prefix, results):
    return {key: value for key, value in results.items() if key.startswith(prefix)}


def assert_agrees(name, model, x, folder, allows_cancelling=False):
    """`name` is that of a native model, or an imported one's folder. The model has ten classes.

    A gradient is cancelling, as that of a scale before a norm is, if PyTorch's own float32 misses it by 1e-4.
    """
    cotangent = torch.randn(len(x), 10)
    actual = scullers_passes(name, model, x, cotangent, folder)
    expected = pytorchs_passes(model, x.double(), cotangent)
    errors = {}
    for mode in ("evaluation", "training"):
        assert np.ptp(expected[mode], axis=0).max() > 0.05 * np.ptp(expected[mode]), "the input must matter"
        errors[mode] = np.abs(actual[mode] - expected[mode]).max() / np.ptp(expected[mode])
    errors["statistics"] = largest_error(actual, state)[0] if (state := under("state/", expected)) else 0

    gradients, cancelling = under("gradient/", expected), []
    assert under("gradient/", actual).keys() == gradients.keys()
    if allows_cancelling and largest_error(actual, gradients)[0] >= 1e-3:
        own = pytorchs_passes(model, x, cotangent)
        cancelling = [
            key for key, value in gradients.items() if spread(own[key] - value) > 1e-4 * spread(value)
        ]
    errors["gradients"], worst = largest_error(actual, gradients, cancelling)
    squares = [
        [np.square(actual[key] - value).sum(), np.square(value).sum()] for key, value in gradients.items()
    ]
    errors["together"] = np.sqrt(np.divide(*np.sum(squares, axis=0)))
    print(*(f"{what} {error:.1e}" for what, error in errors.items()), worst, f"cancelling {len(cancelling)}")
    assert max(errors["evaluation"], errors["training"], errors["statistics"]) < 1e-4
    assert max(errors["gradients"], errors["together"]) < 1e-3, worst
