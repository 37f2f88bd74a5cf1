import io
import operator
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._command import Location

Label = str | int | None


def _pixels(picture: Any, place: str) -> NDArray[Any]:
    array = np.asarray(picture)
    array = array[..., 0] if array.shape[2:] == (1,) else array
    is_deep_grey = array.dtype == np.uint16 and array.ndim == 2
    if not is_deep_grey and (
        array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,))
    ):
        raise _native.Error(
            f"{place} is {array.dtype} of shape {array.shape}; "
            "give uint8 [height, width, channels], or uint16 grey"
        )
    return array


def _deep_grey(image: Any, place: str) -> NDArray[np.uint16]:
    """Pillow would clip these levels at 255."""
    levels = np.asarray(image)
    if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
        raise _native.Error(f"{place} has levels that do not fit 16 bits; give uint8 or uint16")
    return levels.astype(np.uint16)


def _encoded(picture: Any, place: str) -> bytes:
    """A file's own bytes where there are any, since a JPEG is packed without loss, and else a PNG."""
    if isinstance(picture, Mapping):
        picture = picture.get("bytes") or picture["path"]
    if isinstance(picture, bytes | bytearray | memoryview):
        return bytes(picture)
    if isinstance(picture, str | os.PathLike):
        return Path(picture).read_bytes()
    from PIL import Image

    image = picture if isinstance(picture, Image.Image) else Image.fromarray(_pixels(picture, place))
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_deep_grey(image, place))
    file = io.BytesIO()
    (image if image.mode in ("L", "I;16", "RGB", "RGBA") else image.convert("RGBA")).save(
        file, "PNG", compress_level=1
    )
    return file.getvalue()


def _label(value: Any, place: str) -> Label:
    if value is None or isinstance(value, str):
        return value
    try:
        return operator.index(value) if value >= 0 else None
    except (TypeError, ValueError, RuntimeError):
        raise _native.Error(f"{place} has the label {value!r}; give one name or whole number") from None


def _undecoded(samples: Any, image_key: str) -> Any:
    """A Hugging Face data set would decode each picture."""
    feature: Any = (getattr(samples, "features", None) or {}).get(image_key)
    return (
        samples.cast_column(image_key, type(feature)(decode=False)) if hasattr(feature, "decode") else samples
    )


def _classes_of(labels: set[Label]) -> list[str]:
    """In timm's order, with runs of digits as numbers."""
    numbers = [label for label in labels if isinstance(label, int)]
    if not numbers:
        return sorted(
            map(str, labels),
            key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(40), name.lower()), name),
        )
    if len(numbers) < len(labels) or max(numbers) >= 1_000_000:
        raise _native.Error("labels must be all names, or all numbers of classes under 1,000,000")
    return [str(number) for number in range(max(numbers) + 1)]


def pack(
    samples: Iterable[Any] | Mapping[str, Iterable[Any]],
    out: Location,
    *,
    classes: Sequence[str] | None = None,
    image_key: str = "image",
    label_key: str = "label",
    max_side: int = 0,
    max_bad_files: int | None = None,
) -> dict[str, Any]:
    """Writes a pack, and returns what `sculler pack --json` does.

    `samples` are (picture, label) pairs or rows with those two keys, such as a Hugging Face data set, or a
    mapping of such splits by name. A picture is a file's bytes or path, a Pillow image, or a uint8 array
    (uint16 for grey). A label is a name, or a place in `classes`, which a Hugging Face data set brings along.
    A split with None or -1 throughout has no labels. The pictures are first gathered in a temporary file,
    under TMPDIR.
    """
    splits = samples if isinstance(samples, Mapping) else {"all": samples}
    rows: dict[str, list[tuple[str, int, int, Label]]] = {}
    with tempfile.NamedTemporaryFile() as spool:
        for split, given in splits.items():
            classes = classes or getattr(
                (getattr(given, "features", None) or {}).get(label_key), "names", None
            )
            for number, sample in enumerate(_undecoded(given, image_key)):
                name = f"{split}/{number}"
                if isinstance(sample, Mapping) and not {image_key, label_key} <= sample.keys():
                    raise _native.Error(f"{name} has the keys {list(sample)}; pass image_key and label_key")
                picture, label = (
                    (sample[image_key], sample[label_key]) if isinstance(sample, Mapping) else sample
                )
                rows.setdefault(str(split), []).append(
                    (name, spool.tell(), spool.write(_encoded(picture, name)), _label(label, name))
                )
        spool.flush()
        if not rows:
            raise _native.Error("there are no samples to pack")

        labels = {row[3] for found in rows.values() for row in found} - {None}
        names = list(classes or _classes_of(labels))
        places: dict[Label, int] = {key: place for place, name in enumerate(names) for key in (place, name)}
        numbered = {}
        for split, found in rows.items():
            known: dict[Label, int] = places if any(row[3] is not None for row in found) else {None: -1}
            if unknown := next((row for row in found if row[3] not in known), None):
                raise _native.Error(
                    f"{unknown[0]} has the label {unknown[3]!r}, which is none of the classes"
                )
            numbered[split] = [(*row[:3], known[row[3]]) for row in found]
        count, size, source_size, skipped = _native.pack_spool(
            spool.name, numbered, names, str(out), max_side, max_bad_files
        )
    bad = [{"file": file, "reason": reason} for file, reason in skipped]
    return {"samples": count, "bytes": size, "source_bytes": source_size, "skipped": bad, "output": str(out)}
