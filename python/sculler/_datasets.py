"""PyTorch's and Hugging Face's data sets, as packs."""

import copy
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Error
from ._pack import pack


def _is_tensor(value: object) -> bool:
    return hasattr(value, "is_floating_point")


def _samples(dataset: Any) -> Iterator[Any]:
    """A data set of PyTorch's need not raise IndexError at its end."""
    is_indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
    return map(dataset.__getitem__, range(len(dataset))) if is_indexed else iter(dataset)


def _innermost(dataset: Any) -> Any:
    """Within a Subset or a ConcatDataset."""
    if hasattr(dataset, "indices"):
        return _innermost(dataset.dataset)
    return _innermost(dataset.datasets[0]) if hasattr(dataset, "datasets") else dataset


def _untransformed(dataset: Any) -> Any:
    bare = copy.copy(dataset)
    if hasattr(bare, "indices"):
        bare.dataset = _untransformed(bare.dataset)
    elif hasattr(bare, "datasets"):
        bare.datasets = list(map(_untransformed, bare.datasets))
    elif getattr(bare, "transform", None):
        bare.transform = None
    if getattr(getattr(bare, "loader", None), "__module__", "") == "torchvision.datasets.folder":
        bare.loader = str  # A file is packed as it is.
    return bare


def _steps(transform: Any) -> list[Any]:
    if hasattr(transform, "transforms"):
        return [step for part in transform.transforms for step in _steps(part)]
    return [transform] if transform else []


def _as_picture(picture: Any, place: str) -> Any:
    if not _is_tensor(picture):
        return picture
    if picture.is_floating_point():
        if not (picture.min() >= 0 and picture.max() <= 1):
            raise Error(f"{place} has values outside 0 to 1; leave it unnormalised, and pass mean and std")
        picture = (picture * 255).round().byte()
    return (picture.movedim(0, -1) if picture.ndim == 3 else picture).cpu().numpy()


def _pairs(dataset: Any, split: str) -> Iterator[tuple[Any, Any]]:
    for number, sample in enumerate(_samples(_untransformed(dataset))):
        if not isinstance(sample, tuple | list) or len(sample) != 2:
            raise Error(f"{split}/{number} is not a pair of a picture and a label; use sculler.pack")
        yield _as_picture(sample[0], f"{split}/{number}"), sample[1]


def _splits(data: Any) -> tuple[dict[str, Any], Any]:
    """And the one that speaks for them all."""
    splits = dict(data) if isinstance(data, Mapping) else {"all": data}
    return splits, splits.get("train", next(iter(splits.values()), ()))


def input_flags(data: Any) -> dict[str, object]:
    """The size and the normalisation of its tensors, which a module will go on getting after its training."""
    dataset = _splits(data)[1]
    sample = next(_samples(dataset))
    picture = None if isinstance(sample, Mapping) else sample[0]
    if picture is None or not (_is_tensor(picture) and picture.is_floating_point() and picture.ndim == 3):
        return {}
    mean, std = np.zeros(len(picture)), np.ones(len(picture))
    for step in _steps(getattr(_innermost(dataset), "transform", None)):
        if hasattr(step, "mean") and hasattr(step, "std"):
            mean, std = mean + std * np.asarray(step.mean), std * np.asarray(step.std)
    return {"input_size": tuple(picture.shape), "mean": mean.tolist(), "std": std.tolist()}


def _column(dataset: Any, kind: str, usual: str) -> str:
    found = [name for name, feature in dataset.features.items() if type(feature).__name__ == kind]
    if len(found) > 1 and usual not in found:
        raise Error(f"the data set has the columns {found}; choose one with sculler.pack's {usual}_key")
    return found[0] if len(found) == 1 else usual


def write_pack(data: Any, folder: Path, max_bad_files: Any) -> None:
    """Packs a data set, or a mapping of them by split."""
    splits, first = _splits(data)
    if any(hasattr(split, "batch_sampler") for split in splits.values()):
        raise Error("that is a DataLoader; give its `dataset`, and batch_size")
    if hasattr(first, "with_format"):
        keys = _column(first, "Image", "image"), _column(first, "ClassLabel", "label")
        plain = {name: split.with_format(None) for name, split in splits.items()}
        pack(plain, folder, image_key=keys[0], label_key=keys[1], max_bad_files=max_bad_files)
        return

    def classes_of(dataset: Any) -> list[str]:
        inner = _innermost(dataset)
        return (
            [] if getattr(inner, "target_transform", None) else list(map(str, getattr(inner, "classes", [])))
        )

    for name, split in splits.items():
        if classes_of(split) not in ([], classes_of(first)):
            raise Error(f"the split {name} numbers other classes than the first; give each the same classes")
    if getattr(_innermost(first), "transform", None):
        print("The flags choose the crops and the augmentation, in place of the transform.", file=sys.stderr)
    pairs = {name: _pairs(split, name) for name, split in splits.items()}
    pack(pairs, folder, classes=classes_of(first), max_bad_files=max_bad_files)
