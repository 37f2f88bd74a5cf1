"""Writes small valid inputs for the fuzzers to start from, into a folder for each under the one named."""

import gzip
import io
import json
import random
import re
import struct
import sys
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
import safetensors.numpy
import tifffile
import torch_files
from PIL import Image

pillow_heif.register_heif_opener()

ROOT = Path(__file__).resolve().parents[2]
COMPAT = ROOT / "tests/compat"
PACK = COMPAT / "pack_v1"
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)


def written(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def picture(kind, **options):
    return written(lambda out: Image.fromarray(PIXELS).save(out, kind, **options))


def tiffs():
    for pixels, options in [
        (PIXELS.astype(np.uint16) * 16, {"tile": (16, 16), "compression": "lzw"}),
        (PIXELS.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 8}),
        (PIXELS[..., 0].astype(np.float16), {"byteorder": ">", "bigtiff": True}),
        (PIXELS.reshape(20, 12, 6).astype(np.int16), {"photometric": "minisblack", "planarconfig": "contig"}),
        (PIXELS.transpose(2, 0, 1), {"photometric": "minisblack"}),
        (PIXELS[..., 0] > 128, {}),
    ]:
        yield written(partial(tifffile.imwrite, data=pixels, **options))


def array(values):
    return written(lambda out: np.save(out, values))


def tar(members):
    def write(out):
        with tarfile.open(fileobj=out, mode="w") as archive:
            for name, contents in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(contents)
                archive.addfile(info, io.BytesIO(contents))

    return written(write).rstrip(b"\0") + bytes(1536)


def zipped(members, method):
    def write(out):
        with zipfile.ZipFile(out, "w", method) as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)

    return written(write)


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


def record(features):
    """Framed, but without checksums."""
    entries = b"".join(field(1, field(1, name) + field(2, value)) for name, value in features.items())
    return bytes(12) + field(1, entries) + bytes(4)


def index_entry(position):
    return struct.pack("<IIQBHH", position, 8, 0, 1, 1, 1) + b"a" + struct.pack("<i", position)


def seeds():
    folders = {"train/a/1.jpg": b"one", "train/é/2.jpg": b"two" * 9, "val/a/3.jpg": b"three"}
    arrays = {"x_train.npy": array(np.zeros((2, 3, 2, 2), np.uint8)), "y_train.npy": array(np.array([0, 1]))}
    web = {"0.jpg": b"one", "0.cls": b"1", "1.png": b"two", "1.json": b'{"label": 0, "filename": "a"}'}
    idx = struct.pack(">HBBIII", 0, 8, 3, 2, 1, 3) + b"abcdef"
    containers = [
        tar(folders),
        tar(web),
        tar({"a.tar": tar(folders)}),
        *arrays.values(),
        idx,
        gzip.compress(idx),
    ]
    containers += [zipped(folders, zipfile.ZIP_DEFLATED), zipped(arrays, zipfile.ZIP_STORED), bytes(3073)]
    zipfile.ZIP64_LIMIT = 2
    containers.append(zipped(folders, zipfile.ZIP_STORED))
    return {
        "config": [(COMPAT / "model_v2/config.json").read_bytes(), *transformers_configs()],
        "container": containers,
        "example": [
            record({b"image": field(1, field(1, b"jpeg")), b"image/class/label": field(3, field(1, b"\2"))})
        ],
        "graph": [graph(), *changed_graphs()],
        "labels": [
            'id,label,is_valid\r\n1,"a ""b""",true\r\n2.png,c,0\r\né,c,0\r\n'.encode(),
            b"title\nname;a;b;fold\ntrain/1.jpg;1;0;0\n2;1;1;1\n",
            b"file\ttags\tsplit\n1\ta b\ttrain\n2\ta\tval\n3\tb\ttrain\n",
            b"a\nb\na\n",
            b"x-{08..11}-{a,b}",
        ],
        "huffman": [picture("JPEG", subsampling=n, optimize=True, restart_marker_blocks=n) for n in range(3)],
        "pack": [(PACK / "pack.json").read_bytes(), index_entry(1) + index_entry(0)],
        "picture": [picture(kind) for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")]
        + [picture("JPEG", progressive=True), *tiffs()],
        "policy": [b"rand-m9-mstd0.5-inc1", b"augmix-m3-w3", b"original-mstd0.5"],
        "safetensors": [safetensors.numpy.save({"a": PIXELS[0, :2], "b": np.zeros(2)}, {"note": "x"})],
        "stored_picture": list(stored_pictures()),
        "torch": [torch_file()],
    }


def graph():
    with safetensors.safe_open(COMPAT / "imported_v1/graph.sculler", "np") as file:
        return re.sub(r'"[0-9a-f]{16}"', '"table"', file.metadata()["sculler.graph"]).encode()


def changed_graphs(count=300):
    """Changes of bytes seldom leave JSON that parses."""
    choose = random.Random(0).choice
    operators = re.findall(r'\{"(\w+)", ', (ROOT / "src/imported/operators.cpp").read_text())
    numbers = [-(2**31), -2, -1, 0, 0.5, 1, 2, 3, 4, 8, 16, 2**31 - 1, 1e300, {"per_picture": 1}]
    keys = (
        "axis axes dims start end step before after count value rate size stride padding dilation groups eps"
    )
    for _ in range(count):
        whole = json.loads(graph())
        nodes = whole[choose(["training", "evaluation"])]["nodes"]
        node = nodes[place := choose(range(1, len(nodes)))]
        if choose([True, False]):
            node |= {key: [choose([0, 1, 2])] for key in keys.split()} | {
                "op": choose(operators),
                "name": "int",
            }
            node["in"] = [choose(range(place)) for _ in range(choose([0, 1, 1, 2, 2, 3, 5]))]
        key = choose([key for key in node if key not in ("op", "module", "name")] or ["in"])
        values = node[key] if isinstance(node.get(key), list) and node[key] else [0]
        values[choose(range(len(values)))] = choose(range(place) if key == "in" else numbers)
        node[key] = values
        yield json.dumps(whole).encode()


def transformers_configs():
    pictures = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 224, "resample": 2}
    encoder = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "id2label": {"0": "a"}}
    for model in (
        {"model_type": "vit", "intermediate_size": 1536, **encoder},
        {"model_type": "dinov2", "patch_size": 14, "image_size": 518, **encoder},
        {"model_type": "resnet", "depths": [3, 4, 6, 3], "crop_pct": 0.875},
    ):
        yield json.dumps(model | pictures).encode()


def torch_file():
    file = io.BytesIO()
    torch_files.save({"state_dict": {"a": np.zeros((2, 3), np.float32)}, "epoch": 1}, file)
    return file.getvalue()


def stored_pictures():
    shard = (PACK / "train-00000-of-00001.tiles").read_bytes()
    index = io.BytesIO((PACK / "train-00000-of-00001.tiles.index").read_bytes())
    while head := index.read(21):
        _, size, _, _, name_bytes, labels = struct.unpack("<IIQBHH", head)
        index.read(name_bytes + 4 * labels)
        yield shard[:size]
        shard = shard[size:]


for name, inputs in seeds().items():
    folder = Path(sys.argv[1]) / f"{name}_fuzz"
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(contents)
