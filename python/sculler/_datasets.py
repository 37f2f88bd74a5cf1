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


def _is_indexed(dataset: object) -> bool:
    return hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")


def _samples(dataset: Any) -> Iterator[Any]:
    """A data set of PyTorch's need not raise IndexError at its end."""
    return map(dataset.__getitem__, range(len(dataset))) if _is_indexed(dataset) else iter(dataset)


def _is_dataset(value: object) -> bool:
    return any(kind.__module__ == "torch.utils.data.dataset" for kind in type(value).__mro__)


def _layers(dataset: Any) -> list[Any]:
    """It, and the first data set within it, as in a Subset, and so on."""
    values = [*getattr(dataset, "__dict__", {}).values(), *getattr(dataset, "datasets", ())]
    return [dataset, *next((_layers(value) for value in values if _is_dataset(value)), [])]


def _unchanged(*given: Any, **named: Any) -> Any:
    """Albumentations' transforms take keywords."""
    return named or (given[0] if len(given) == 1 else given)


def _transforms(dataset: Any) -> dict[str, Any]:
    """By their attributes' names. torchvision's `transforms` holds the one for labels too."""
    found = {name: getattr(dataset, name, None) for name in ("transform", "transforms")}
    return {name: value for name, value in found.items() if name in vars(dataset) and callable(value)}


def _untransformed(dataset: Any) -> Any:
    if not hasattr(dataset, "__dict__"):
        return dataset
    bare = copy.copy(dataset)
    for name, value in vars(dataset).items():
        if _is_dataset(value):
            setattr(bare, name, _untransformed(value))
    if hasattr(bare, "datasets"):
        bare.datasets = list(map(_untransformed, bare.datasets))
    for name, transform in _transforms(dataset).items():
        setattr(
            bare, name, _untransformed(transform) if hasattr(transform, "target_transform") else _unchanged
        )
    if getattr(getattr(bare, "loader", None), "__module__", "") == "torchvision.datasets.folder":
        bare.loader = str  # A file is packed as it is.
    return bare


def _steps(transform: Any) -> list[Any]:
    if hasattr(transform, "target_transform"):
        return []  # It only holds the data set's `transform`.
    parts = transform if type(transform).__name__ == "Sequential" else getattr(transform, "transforms", None)
    return [transform] if parts is None else [step for part in parts for step in _steps(part)]


def _steps_of(dataset: Any) -> list[Any]:
    layers = [layer for layer in reversed(_layers(dataset)) if hasattr(layer, "__dict__")]
    return [
        step for layer in layers for transform in _transforms(layer).values() for step in _steps(transform)
    ]


def _as_picture(picture: Any, place: str) -> Any:
    if not _is_tensor(picture):
        return picture
    if picture.is_floating_point():
        if not (picture.min() >= 0 and picture.max() <= 1):
            raise Error(f"{place} has values outside 0 to 1; leave it unnormalised, and pass mean and std")
        picture = (picture * 255).round().byte()
    return (picture.movedim(0, -1) if picture.ndim == 3 else picture).cpu().numpy()


def _pairs(dataset: Any, split: str) -> Iterator[tuple[Any, Any]]:
    bare = _untransformed(dataset)
    for number, sample in enumerate(_samples(bare)):
        place = f"{split}/{number}"
        if not isinstance(sample, tuple | list) or len(sample) != 2:
            raise Error(f"{place} is not a pair of a picture and a label; use sculler.pack")
        if number < 8 and _is_indexed(bare) and not np.array_equal(bare[number][0], sample[0]):
            raise Error(
                f"{place} differs each time, and would be read once; leave the augmentation to the flags"
            )
        yield _as_picture(sample[0], place), sample[1]


def _splits(data: Any) -> tuple[dict[str, Any], Any]:
    """And the one that speaks for them all."""
    splits = dict(data) if isinstance(data, Mapping) else {"all": data}
    return splits, splits.get("train", next(iter(splits.values()), ()))


def _normalisation(dataset: Any, picture: Any) -> dict[str, object]:
    """From the steps of its transform. A step of the user's own might do anything."""
    mean, std = np.zeros(len(picture)), np.ones(len(picture))
    for step in _steps_of(dataset):
        is_known = type(step).__module__.partition(".")[0] in ("torchvision", "timm", "albumentations")
        if not is_known or type(step).__name__ in ("Lambda", "LinearTransformation"):
            raise Error(f"it is not clear whether the transform {step!r} normalises; pass mean and std")
        if hasattr(step, "mean") and hasattr(step, "std"):
            mean, std = mean + std * np.asarray(step.mean), std * np.asarray(step.std)
    return {"mean": mean.tolist(), "std": std.tolist()}


def input_flags(data: Any, given: Mapping[str, object]) -> dict[str, object]:
    """The size and the normalisation of its tensors, which a module will go on getting after its training."""
    dataset = _splits(data)[1]
    wants_normalisation = not given.keys() >= {"mean", "std"}
    if hasattr(dataset, "with_format"):
        if wants_normalisation and getattr(dataset, "format", {}).get("type") == "custom":
            raise Error("the data set's transform is not run; pass the img_size, mean and std that it has")
        return {}
    picture = next(_samples(dataset))[0]
    if not _is_tensor(picture):
        return {}
    picture = picture.reshape(-1, *picture.shape[-2:])
    size = {} if given.keys() & {"img_size", "in_chans"} else {"input_size": tuple(picture.shape)}
    return size | (
        _normalisation(dataset, picture) if wants_normalisation and picture.is_floating_point() else {}
    )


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
        layers = _layers(dataset)
        if any(getattr(layer, "target_transform", None) for layer in layers):
            return []
        is_plain = all(type(layer).__name__ in ("Subset", "ConcatDataset") for layer in layers[:-1])
        return list(map(str, getattr(layers[-1 if is_plain else 0], "classes", [])))

    for name, split in splits.items():
        if classes_of(split) not in ([], classes_of(first)):
            raise Error(f"the split {name} numbers other classes than the first; give each the same classes")
    if _steps_of(first):
        print("The flags choose the crops and the augmentation, in place of the transform.", file=sys.stderr)
    pairs = {name: _pairs(split, name) for name, split in splits.items()}
    pack(pairs, folder, classes=classes_of(first), max_bad_files=max_bad_files)
