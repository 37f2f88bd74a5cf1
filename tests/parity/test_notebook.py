"""sculler.train with PyTorch's modules and data sets."""

import copy

import pytest
import sculler
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset
from torchvision import datasets, transforms

QUICK = {
    "epochs": 3,
    "batch_size": 8,
    "opt": "adamw",
    "lr": 0.01,
    "warmup_epochs": 0,
    "crop_pct": 1,
    "eval_metric": "loss",
}


@pytest.fixture(autouse=True)
def here(tmp_path, environment, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


def small_net(classes=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, classes))


def normalised(folder):
    steps = [transforms.ToTensor(), transforms.Normalize([0.2, 0.5, 0.7], [0.1, 0.2, 0.3])]
    return datasets.ImageFolder(folder, transforms.Compose(steps))


@torch.no_grad()
def loss_of(module, dataset):
    x, labels = next(iter(DataLoader(dataset, len(dataset))))
    return nn.functional.cross_entropy(module.eval()(x), labels).item()


def test_the_module_gets_the_best_weights_and_scores_alike_on_its_own_data_set(colours):
    module, whole = small_net(), normalised(colours)
    splits = {"train": Subset(whole, range(0, 60, 2)), "val": Subset(whole, range(1, 60, 2))}
    before = loss_of(module, splits["val"])
    run = sculler.train(splits, model=module, device="cpu", num_devices=2, **QUICK)
    best = run["epochs"][run["best_epoch"]]["eval_loss"]
    assert loss_of(module, splits["val"]) == pytest.approx(best, rel=1e-4)
    assert best < 0.8 * before
    assert sculler.validate(splits["val"], model=module, crop_pct=1)["loss"] == pytest.approx(best, rel=1e-4)


def test_tensors_and_a_module_with_more_outputs_than_classes(colours):
    x, labels = next(iter(DataLoader(datasets.ImageFolder(colours, transforms.ToTensor()), 60)))
    module, held_out = small_net(5), TensorDataset(x[1::2], labels[1::2])
    run = sculler.train({"train": TensorDataset(x[::2], labels[::2]), "val": held_out}, model=module, **QUICK)
    best = run["epochs"][run["best_epoch"]]["eval_loss"]
    assert loss_of(module, held_out) == pytest.approx(best, rel=1e-4)


def test_training_starts_from_the_modules_weights_and_leaves_frozen_ones(colours):
    module = small_net()
    module[0].requires_grad_(False)
    before = copy.deepcopy(module)
    sculler.train(colours, model=module, img_size=16, **QUICK | {"lr": 1e-4, "epochs": 1})
    assert torch.equal(module[0].weight, before[0].weight)
    assert 0 < (module[5].weight - before[5].weight).abs().max() < 1e-3


def test_a_broken_off_run_goes_on_with_the_same_call(colours):
    whole, halves = small_net(), small_net()
    sculler.train(normalised(colours), model=whole, **QUICK)
    again = {"model": halves, "experiment": "halves", "resume": "auto", **QUICK}
    with pytest.raises(ZeroDivisionError):
        sculler.train(normalised(colours), callbacks=[lambda row: 1 / 0], **again)
    rows = []
    sculler.train(normalised(colours), callbacks=[rows.append], **again)
    assert [row["epoch"] for row in rows] == [1, 2]
    torch.testing.assert_close(halves.state_dict(), whole.state_dict(), rtol=0, atol=0)

    halves[2] = nn.Tanh()
    with pytest.raises(sculler.Error, match="--model"):
        sculler.train(normalised(colours), **again)
    with pytest.raises(sculler.Error, match="is of another module"):
        sculler.train(normalised(colours), **again | {"resume": "output/train/halves", "epochs": 4})


class Wrapper(Dataset):
    """As tutorials write one, to give each split its own transform."""

    def __init__(self, inner, transform):
        self.inner, self.transform, self.indices = inner, transform, range(len(inner))

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        picture, label = self.inner[index]
        return self.transform(picture), label


def test_a_wrappers_transform_is_read_and_not_run(colours):
    steps = [
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        nn.Sequential(transforms.Normalize(0.3, 0.2)),
    ]
    module, dataset = small_net(), Wrapper(datasets.ImageFolder(colours), transforms.Compose(steps))
    score = sculler.validate(dataset, model=module, crop_pct=1)
    del steps[0]
    assert score["loss"] == pytest.approx(loss_of(module, dataset), rel=1e-4)


def test_the_order_of_a_folders_classes_is_told(colours, capsys):
    (colours / "green").rename(colours / "Green")
    run = sculler.train(colours, model=small_net(), img_size=16, **QUICK)
    assert (run["classes"], "not in ImageFolder's" in capsys.readouterr().err) == (
        ["blue", "Green", "red"],
        True,
    )


class Noisy(TensorDataset):
    def __getitem__(self, index):
        return torch.rand(3, 8, 8), index % 3


@pytest.mark.parametrize(
    "words, data, flags",
    [
        ("DataLoader", lambda folder: DataLoader(normalised(folder)), {}),
        ("outside 0 to 1", lambda _: TensorDataset(torch.randn(9, 3, 8, 8), torch.arange(9) % 3), {}),
        (
            "pass mean and std",
            lambda folder: datasets.ImageFolder(folder, transforms.functional.to_tensor),
            {},
        ),
        ("differs each time", lambda _: Noisy(torch.zeros(9)), {}),
        ("has the label", lambda _: TensorDataset(torch.rand(3, 3, 8, 8), torch.eye(3)), {}),
        ("has one output", str, {"model": small_net(1)}),
        ("keeps its last layer", str, {"num_classes": 4}),
        ("3 classes", str, {"model": small_net(2)}),
        ("Linear cannot be imported: for an input_size of 3 224 224", str, {"model": nn.Linear(5, 3)}),
    ],
)
def test_misuse(colours, words, data, flags):
    with pytest.raises(sculler.Error, match=words):
        sculler.train(data(colours), **{"model": small_net(), **flags})
