"""Calls src/image through tests/image/probe, with NumPy arrays."""

import ctypes
import io
import json
from collections import namedtuple
from pathlib import Path

import numpy as np
from PIL import Image

LIBRARY = ctypes.CDLL(str(Path(__file__).resolve().parents[2] / "build/lib/picture_probe.so"))
AXIS_FIELDS = ("start", "size", "resized", "first", "count", "flip")
FRAMING_FIELDS = [f"{axis}_{field}" for axis in "xy" for field in AXIS_FIELDS] + ["left", "top", "bicubic"]
# In the order of src/image/augment/edit.h.
EFFECTS = (
    *("auto_contrast", "equalize", "invert", "posterize", "solarize", "solarize_add"),
    *("saturation", "contrast", "brightness", "sharpness", "box_blur", "gaussian_blur"),
    *("rotate", "shear_x", "shear_y", "translate_x", "translate_y"),
)
GEOMETRIC_EFFECTS = EFFECTS[EFFECTS.index("rotate") :]
MEAN_COLOUR = (124, 116, 104)

Edit = namedtuple("Edit", "effect amount bicubic", defaults=(0, False))


class Refused(Exception):
    pass


def call(name, *arguments):
    """Calls a function of the probe that returns the text of an error, or null."""

    def to_c(value):
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(ctypes.c_void_p)
        if isinstance(value, float):
            return ctypes.c_double(value)
        return value.encode() if isinstance(value, str) else value

    function = getattr(LIBRARY, f"probe_{name}")
    function.restype = ctypes.c_char_p
    if error := function(*map(to_c, arguments)):
        raise Refused(error.decode())


def as_lines(settings):
    def words(value):
        values = value if isinstance(value, tuple | list) else [value]
        return " ".join(str(int(one) if isinstance(one, bool) else one) for one in values)

    return "\n".join(f"{name} {words(value)}" for name, value in settings.items())


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def without_single_channel(pixels):
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


class Picture:
    """A decoded file. Settings are the fields of Preprocessing and Augmentation."""

    def __init__(self, file, picks=()):
        data = file if isinstance(file, bytes) else file.read_bytes()
        self.handle = ctypes.c_void_p()
        call(
            "decode",
            data,
            ctypes.c_size_t(len(data)),
            np.array(picks, np.int32),
            len(picks),
            ctypes.byref(self.handle),
        )
        facts = np.zeros(5, np.int64)
        call("describe", self.handle, facts)
        self.height, self.width, self.channels, self.is_tiled, self.stored_size = facts.tolist()

    def __del__(self):
        LIBRARY.probe_free(self.handle)

    def pixels(self):
        out = np.empty((self.height, self.width, self.channels), np.uint8)
        call("pixels", self.handle, out)
        return without_single_channel(out)

    def edited(self, edit):
        out = np.empty((self.height, self.width, self.channels), np.uint8)
        effect = EFFECTS.index(edit.effect)
        call("edit", self.handle, effect, float(edit.amount), int(edit.bicubic), bytes(MEAN_COLOUR), out)
        return without_single_channel(out)

    def inputs(self, count, seed=0, **settings):
        settings = {"height": 224, "width": 224, "channels": 3, "training": True} | settings
        out = np.empty((count, settings["height"], settings["width"], settings["channels"]), np.uint8)
        call("transform", self.handle, as_lines(settings), seed, count, out)
        return without_single_channel(out)

    def for_training(self, seed=0, **settings):
        return self.inputs(1, seed, **settings)[0]

    def for_evaluation(self, **settings):
        return self.inputs(1, training=False, **settings)[0]


def framings(size, count, seed=0, **settings):
    """What training chooses for a picture of (width, height), as records of FRAMING_FIELDS."""
    out = np.zeros(count, [(name, np.int64) for name in FRAMING_FIELDS])
    call("framing", *size, as_lines(settings), seed, count, out)
    return out.view(np.recarray)


def plans(size, count, seed=0, **settings):
    """What training then does to the pixels: a dictionary for each seed."""

    def named(edits):
        return [Edit(EFFECTS[effect], amount, bicubic) for effect, amount, bicubic in edits]

    text = ctypes.c_char_p()
    call("plans", *size, as_lines(settings), seed, count, ctypes.byref(text))
    return [
        plan | {"edits": named(plan["edits"]), "chains": [named(chain) for chain in plan.get("chains", [])]}
        for plan in json.loads(text.value)
    ]


def unmoved(image):
    """Settings under which training hands the whole of `image` to the augmentation of pixels."""
    size = {"width": image.width, "height": image.height, "channels": len(image.mode)}
    return size | {"train_crop_mode": "pad", "crop_padding": 0, "hflip": 0}


def difference(ours, theirs):
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    return ours.astype(np.int32) - theirs


def largest_difference(ours, theirs):
    return np.abs(difference(ours, theirs)).max()


def psnr(ours, theirs):
    """In dB, and 100 for equal pictures."""
    error = np.mean(np.square(difference(ours, theirs)))
    return 10 * np.log10(255**2 / error) if error else 100
