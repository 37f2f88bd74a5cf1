"""TIFF, HEIC and AVIF, against tifffile, pillow-heif and Pillow."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hosts import TINY
from picture_probe import Picture, Refused, encoded, largest_difference, psnr
from PIL import Image, ImageOps
from real_data import real_data

RANDOM = np.random.default_rng(0)


def tiff(levels, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, levels, **settings)
    return file.getvalue()


def heic(image, **settings):
    file = io.BytesIO()
    (pillow_heif.from_pillow(image) if isinstance(image, Image.Image) else image).save(file, **settings)
    return file.getvalue()


def seen(file, picks=(), **settings):
    picture = Picture(file, picks)
    size = {"width": picture.width, "height": picture.height, "channels": picture.channels}
    return picture.for_evaluation(crop_pct=1, **size | settings)


@pytest.fixture(scope="module")
def photo():
    return Image.open(real_data("pets/images/Abyssinian_1.jpg")).convert("RGB").resize((122, 84))


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma"])
@pytest.mark.parametrize(
    "pieces", [{"rowsperstrip": 7}, {"tile": (16, 32), "byteorder": ">", "bigtiff": True}], ids=str
)
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_tiffs_of_each_layout_and_depth(compression, pieces, planes):
    levels = RANDOM.integers(0, 4096, (37, 45, 3))
    settings = {
        "compression": compression,
        "predictor": compression in ("lzw", "zlib"),
        "planarconfig": planes,
    }
    for stored, white, expected in (
        ((levels >> 4).astype("u1"), 65535, levels >> 4),
        (levels.astype("u2"), 4095, levels >> 4),
        ((levels >> 4).astype("f4") / 255, 1, levels >> 4),
    ):
        file = tiff(
            stored if planes == "contig" else stored.transpose(2, 0, 1),
            photometric="rgb",
            **settings,
            **pieces,
        )
        assert np.array_equal(seen(file, white_level=white), expected)


@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "i8", "u4", "f2", "f8"])
def test_every_kind_of_number(kind):
    levels = RANDOM.integers(0, 128, (9, 11))
    assert np.array_equal(seen(tiff(levels.astype(kind)), white_level=255), levels)


def test_12_bits_end_to_end():
    levels = RANDOM.integers(0, 4096, (9, 11), np.uint16)
    rows = np.packbits((levels[..., None] >> np.arange(11, -1, -1) & 1).reshape(9, -1).astype("u1"), axis=1)
    file = tiff(rows, metadata=None)
    for tag, old, new in ((256, struct.pack("<HII", 4, 1, 17), 11), (258, struct.pack("<HII", 3, 1, 8), 12)):
        entry = struct.pack("<H", tag) + old
        file = file.replace(entry, entry[:8] + struct.pack("<I", new))
    assert np.array_equal(seen(file, white_level=4095), levels >> 4)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("P", "tiff_lzw"),
        ("CMYK", None),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("RGBA", None),
        ("LA", None),
    ],
)
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_tiffs_as_pillow_writes_them(photo, mode, compression, orientation):
    image = photo.convert(mode)
    if mode.endswith("A"):
        image.putalpha(photo.getchannel(0))
    file = encoded(image, "TIFF", compression=compression, tiffinfo={274: orientation})
    theirs = Image.open(io.BytesIO(file)).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", theirs.size, "white"), theirs).convert("RGB")
    assert largest_difference(seen(file, channels=3, background=255), flat) <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_format_is_turned_upright(photo, orientation):
    photo = photo.copy()
    photo.getexif()[274] = orientation
    upright, exif = ImageOps.exif_transpose(photo), photo.getexif().tobytes()
    assert largest_difference(seen(encoded(photo, "TIFF", exif=exif), exif=True), upright) == 0
    for file in (encoded(photo, "AVIF", exif=exif, quality=95, speed=10), heic(photo, exif=exif, quality=95)):
        assert psnr(seen(file, exif=True), upright) > 30


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize("chroma", ["4:2:0", "4:4:4"])
def test_heic_and_avif(photo, mode, chroma):
    image = photo.convert(mode)
    if mode == "RGBA":
        image.putalpha(photo.getchannel(0))
    for file, decode in (
        (heic(image, chroma=chroma.replace(":", "")), lambda file: pillow_heif.open_heif(file).to_pillow()),
        (encoded(image, "AVIF", subsampling=chroma, speed=10), Image.open),
    ):
        theirs = decode(io.BytesIO(file)).convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", theirs.size, "white"), theirs).convert("RGB")
        assert largest_difference(seen(file, background=255), flat) <= 2


def test_a_photo_of_10_bits_has_its_own_white(photo):
    dark = np.asarray(photo).astype("u2") // 4
    wide_heic = heic(pillow_heif.from_bytes("RGB;16", photo.size, (dark << 8).tobytes()), quality=100)
    for file in (wide_heic, imagecodecs.avif_encode(dark << 2, 100, speed=10, bitspersample=10)):
        assert psnr(seen(bytes(file)), dark) > 40


def test_channels_are_picked_and_never_guessed():
    bands = RANDOM.integers(0, 256, (9, 11, 13), np.uint8)
    grey = {"photometric": "minisblack"}
    for file in (
        tiff(bands, planarconfig="contig", **grey),
        tiff(bands.transpose(2, 0, 1), planarconfig="separate", **grey),
        tiff(bands.transpose(2, 0, 1), **grey),
    ):
        assert np.array_equal(seen(file, (13, 3, 2)), bands[..., [12, 2, 1]])
        assert np.array_equal(seen(file, (5,)), bands[..., 4])
        with pytest.raises(Refused, match="has 13 channels"):
            seen(file)
        with pytest.raises(Refused, match="has 14, and the picture has channels 1 to 13"):
            seen(file, (14,))
    assert np.array_equal(seen(encoded(bands[..., :4]), (4, 1, 2)), bands[..., [3, 0, 1]])
    for file in (encoded(bands[..., 0]), tiff(bands[..., 0], **grey)):
        assert np.array_equal(seen(file, (3, 2, 1)), bands[..., [0, 0, 0]])
    with pytest.raises(Refused, match="has 2 channels, each on a page"):
        seen(tiff(bands[..., :2].transpose(2, 0, 1), imagej=True))
    document = encoded(bands[..., 0], "TIFF", save_all=True, append_images=[Image.fromarray(bands[..., 1])])
    assert np.array_equal(seen(document), bands[..., 0])
    two_dyes = tiff(bands[..., :2], planarconfig="contig", extrasamples=["unspecified"], **grey)
    assert np.array_equal(seen(two_dyes), bands[..., :3] * [1, 1, 0])


def test_floats_that_the_scale_would_ruin_are_refused():
    ramp = np.linspace(0, 1, 256, dtype="f4").reshape(16, 16)
    for no_reading, dtype in ((np.nan, "f4"), (np.inf, "f4"), (np.inf, "f2"), (-np.inf, "f2")):
        levels = np.where(ramp < 0.5, no_reading, ramp).astype(dtype)
        assert seen(tiff(levels), white_level=1)[[0, -1], -1].tolist() == [0, 255]
    for levels, reason in (
        (ramp - 0.5, "negative"),
        (ramp * 1e6, "above 65535"),
        (ramp / 100, "only 0.01"),
        (ramp * 2, "`white_level` 3"),
    ):
        with pytest.raises(Refused, match=reason):
            seen(tiff(levels), white_level=1)


def test_damaged_and_huge_files_are_refused_in_little_memory(sculler, photo, tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    whole = {"tif": tiff(np.asarray(photo)), "heic": heic(photo), "avif": encoded(photo, "AVIF", speed=10)}
    files = {
        f"cut{kept}.{kind}": file[: len(file) * kept // 10]
        for kind, file in whole.items()
        for kept in (1, 5, 9)
    }
    for side in (9000, 13000, 60000):
        huge = tiff(np.zeros((9, 9, 3), "f4"), photometric="rgb", compression="zlib")
        for tag in (256, 257, 278):
            huge = huge.replace(struct.pack("<HHII", tag, 4, 1, 9), struct.pack("<HHII", tag, 4, 1, side))
        files[f"{side}.tif"] = huge
    for kind in ("heic", "avif"):
        at = whole[kind].index(b"ispe") + 8
        files[f"huge.{kind}"] = whole[kind][:at] + struct.pack(">II", 30000, 30000) + whole[kind][at + 8 :]
    for name, file in (files | {"good.tif": whole["tif"]}).items():
        (tmp_path / "data/a" / name).write_bytes(file)
    result = sculler("inspect data -j 1", under=("prlimit", f"--data={400 << 20}"))
    assert {bad["file"] for bad in result["skipped"]} == {f"a/{name}" for name in files}


def test_a_model_keeps_its_channels_and_its_scale(tiny, tmp_path):
    for number in range(40):
        bands = RANDOM.uniform(0, 0.4, (8, 8, 6)).astype("f4")
        bands[..., 4] += number % 2 / 2
        (tmp_path / f"fields/{number % 2}").mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(tmp_path / f"fields/{number % 2}/{number}.tif", bands, planarconfig="contig")
    assert "has 6 channels; pick one or three with --channels" in tiny.error("train fields", TINY)
    run = tiny("train fields", TINY, "--channels 5 2 1 -b 8 --epochs 6 --model-dir run")
    assert (run["best_metric"], " 1 is white" in run["log"]) == (100, True)
    assert tiny("validate fields --checkpoint run/model_best")["top1"] == 100
    assert tiny("validate fields --checkpoint run/model_best --channels 3 2 1")["top1"] < 100
    assert tiny.run("predict fields/0/0.tif fields/1/1.tif --checkpoint run/model_best").returncode == 0


@pytest.mark.parametrize("form", ["tiles", "webdataset"])
def test_a_pack_keeps_every_level(sculler, photo, tmp_path, form):
    for kind, file in {"tif": tiff(np.asarray(photo).astype("u2") * 16), "heic": heic(photo)}.items():
        (tmp_path / "data" / kind).mkdir(parents=True)
        (tmp_path / f"data/{kind}/1.{kind}").write_bytes(file)
    sculler("pack data packed --channels 3 2 1 --format", form)
    dumps = []
    for number, place in enumerate(["data --channels 3 2 1", "packed"]):
        sculler("inspect", place, f"--img-size 32 --no-aug --dump seen{number}")
        dumps.append(sorted(path.read_bytes() for path in tmp_path.glob(f"seen{number}/*.png")))
    assert dumps[0] == dumps[1] != []
