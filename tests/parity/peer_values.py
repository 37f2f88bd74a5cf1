"""Values of PyTorch's, timm's and fastai's. This records them for tests/vision/peers_test.cpp:

.deps/oracles/bin/python tests/parity/peer_values.py
"""

import json
from pathlib import Path

import fastai.vision.all as fastai
import timm
import torch
import torchvision
from timm.loss import JsdCrossEntropy
from torch.nn import functional

RECORD = Path(__file__).resolve().parents[1] / "recorded/peers.json"


def listed(tensors):
    return {
        name: {
            "dims": list(tensor.shape),
            "values": [float(f"{value:.8g}") for value in tensor.flatten().tolist()],
        }
        for name, tensor in tensors.items()
    }


def case(output, floats, others=None):
    """With the gradients of the sum of the output's sines."""
    gradients = torch.autograd.grad(output.sin().sum(), list(floats.values()))
    expected = {"output": output, **dict(zip(floats, gradients, strict=True))}
    return {"floats": listed(floats), "others": listed(others or {}), "expected": listed(expected)}


def noise(*dims):
    return torch.randn(*dims, requires_grad=True)


def recurrent(kind):
    layer = kind(3, 2, num_layers=2, bidirectional=True, batch_first=True)
    x, lengths = noise(3, 4, 3), torch.tensor([2, 4, 1])
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    output = torch.nn.utils.rnn.pad_packed_sequence(layer(packed)[0], batch_first=True)[0]
    return case(output, {"x": x, **dict(layer.named_parameters())}, {"lengths": lengths})


def ctc():
    """Targets: plain, empty, repeated, repeated and just possible, too long, and impossibly repeated."""
    tokens = torch.tensor([[1, 2, 3], [3, 3, 3], [2, 2, 1], [1, 1, 1], [1, 2, 3], [2, 2, 0]])
    lengths, times, logits = (
        torch.tensor([3, 0, 2, 3, 3, 2]),
        torch.tensor([5, 3, 4, 5, 2, 2]),
        noise(6, 5, 4),
    )
    by_time = logits.log_softmax(-1).transpose(0, 1)
    output = functional.ctc_loss(by_time, tokens, times, lengths, reduction="none", zero_infinity=True)
    return case(output, {"logits": logits}, {"tokens": tokens, "lengths": lengths, "times": times})


def losses():
    labels, several, weights = (
        torch.tensor([2, 0]),
        torch.tensor([[1.0, 0, 1], [0, 0, 0]]),
        torch.tensor([1, 2, 0.5]),
    )
    views, logits, taught = noise(6, 3), noise(2, 3), torch.randn(2, 3)
    soft = functional.one_hot(labels, 3) * 0.9 + 0.1 / 3
    softened = [(side / 4).log_softmax(-1) for side in (logits, taught)]
    outputs = {
        "weighted": functional.cross_entropy(logits, soft, weights),
        "several": functional.binary_cross_entropy_with_logits(logits, several, weights),
        "distillation": 16 * functional.kl_div(*softened, reduction="batchmean", log_target=True),
    }
    others = {"labels": labels, "several": several, "taught": taught}
    cases = {name: case(output, {"logits": logits}, others) for name, output in outputs.items()}
    return cases | {"jsd": case(JsdCrossEntropy(3, smoothing=0.1)(views, labels), {"logits": views}, others)}


class Hypers(fastai.Callback):
    order = 100

    def __init__(self, rows):
        self.rows = rows

    def before_step(self):
        self.rows.append(
            [*(float(group["lr"]) for group in self.opt.hypers), float(self.opt.hypers[0]["mom"])]
        )


def three_layers():
    """A Learner of five updates an epoch, with a parameter group for each layer."""
    samples = [(torch.randn(2), torch.tensor(number % 2)) for number in range(20)]
    loaders = fastai.DataLoaders.from_dsets(samples, samples, bs=4, num_workers=0)
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(3)))
    return fastai.Learner(
        loaders,
        model,
        loss_func=functional.cross_entropy,
        splitter=lambda m: [fastai.params(layer) for layer in m],
    )


def schedule(fit):
    rows, learner = [], three_layers()
    with learner.no_bar(), learner.no_logging():
        fit(learner, [Hypers(rows)])
    return rows


def adam():
    """Two steps with the Learner's defaults, the second at another momentum."""
    layer = torch.nn.Linear(3, 2)
    learner = fastai.Learner(None, layer, loss_func=functional.mse_loss)
    learner.create_opt()
    first = {name: value.detach().clone() for name, value in layer.named_parameters()}
    after = []
    for momentum in (0.95, 0.85):
        learner.opt.set_hypers(lr=0.1, mom=momentum, wd=0.01)
        learner.opt.zero_grad()
        sum((1e-4 * value.sin()).sum() for value in layer.parameters()).backward()
        learner.opt.step()
        after.append(listed(dict(layer.named_parameters())))
    return {"first": listed(first), "after": after}


def groups():
    """The sizes of each group's tensors, for torchvision's ResNet and for one of timm's other models."""
    loaders = fastai.DataLoaders.from_dsets([(torch.zeros(1), 0)], [(torch.zeros(1), 0)], bs=1)
    sizes = {}
    for name, architecture in {
        "resnet18": torchvision.models.resnet18,
        "efficientnet_b0": "efficientnet_b0",
    }.items():
        learner = fastai.vision_learner(
            loaders,
            architecture,
            n_out=3,
            pretrained=False,
            normalize=False,
            loss_func=functional.cross_entropy,
        )
        sizes[name] = [sorted(value.numel() for value in group) for group in learner.splitter(learner.model)]
    return sizes


def suggestions():
    rates = 1e-7 * 1e8 ** (torch.arange(90, dtype=torch.float64) / 100)
    curve = 2 - (rates.log10() + 3).sigmoid() + 3 * rates + 0.01 * torch.randn(90, dtype=torch.float64)
    found = {
        rule.__name__: float(rule(rates[10:-5], curve[10:-5], 100)[0])
        for rule in (fastai.valley, fastai.steep, fastai.minimum)
    }
    return {"rates": rates.tolist(), "losses": curve.tolist(), **found}


def results():
    torch.manual_seed(0)
    return {
        "peers": f"PyTorch {torch.__version__}, timm {timm.__version__}, fastai "
        f"{fastai.sys.modules['fastai'].__version__}",
        "cases": {"lstm": recurrent(torch.nn.LSTM), "gru": recurrent(torch.nn.GRU), "ctc": ctc(), **losses()},
        "one_cycle": schedule(lambda learner, cbs: learner.fit_one_cycle(4, slice(1e-4, 1e-2), cbs=cbs)),
        "one_cycle_open_slice": schedule(lambda learner, cbs: learner.fit_one_cycle(2, slice(1e-2), cbs=cbs)),
        "fine_tune": schedule(lambda learner, cbs: learner.fine_tune(3, freeze_epochs=2, cbs=cbs)),
        "adam": adam(),
        "groups": groups(),
        "lr_find": suggestions(),
    }


if __name__ == "__main__":
    RECORD.write_text(json.dumps(results(), separators=(",", ":")) + "\n")
