"""Heat maps show where a class was found. `./run parity` compares them with the grad-cam package's."""

import json
import zipfile

import numpy as np
import pytest
from command import Sculler
from PIL import Image
from toy_data import COLOURS

CORNERS = [(slice(y, y + 12), slice(x, x + 12)) for y in (2, 18) for x in (2, 18)]


@pytest.fixture(scope="module")
def spots(tmp_path_factory, environment):
    """A run on grey noise with a coloured square in one corner. One label is wrong."""
    sculler = Sculler(tmp_path_factory.mktemp("spots"), environment)
    random = np.random.RandomState(0)
    for split, count in (("train", 32), ("val", 4)):
        for name, colour in COLOURS.items():
            (sculler.folder / "data" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.normal(110, 20, (32, 32, 3))
                pixels[CORNERS[number % 4]] += np.array(colour) - 110
                picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
                picture.save(sculler.folder / "data" / split / name / f"{number}.png")
    (sculler.folder / "data/val/red/3.png").rename(sculler.folder / "data/val/blue/wrong_3.png")
    sculler("train data --model whitened_cnn_small --opt adamw -b 16 --epochs 4 --model-dir run")
    return sculler


def test_the_heat_is_on_the_square(spots):
    spots("predict data --checkpoint run/model_best --heat-maps maps")
    maps = sorted((spots.folder / "maps").rglob("*.map.png"))
    assert len(maps) == len(list((spots.folder / "maps").rglob("*.png.heat.jpg"))) == 12
    for file in maps:
        heat = np.asarray(Image.open(file))
        assert (heat.shape, heat.min(), heat.max()) == ((32, 32), 0, 255)
        assert np.argmax([heat[corner].mean() for corner in CORNERS]) == int(file.name.split(".")[0][-1])


def test_the_report_has_one_beside_each_mistake(spots):
    (mistake,) = json.loads((spots.folder / "run/mistakes.json").read_text())["worst"]
    assert len(mistake["heat_map"]) > 500
    assert mistake["heat_map"] in (spots.folder / "run/report.html").read_text()


def test_maps_stay_in_their_folder_and_out_of_the_data(spots):
    with zipfile.ZipFile(spots.folder / "odd.zip", "w") as archive:
        archive.writestr("a/../../up.png", (spots.folder / "data/val/red/0.png").read_bytes())
    spots("predict odd.zip --checkpoint run/model_best --heat-maps deep/er")
    assert [file.relative_to(spots.folder).parts[:2] for file in spots.folder.rglob("up.png.map.png")] == [
        ("deep", "er")
    ]
    assert "outside it" in spots.error("predict data --checkpoint run/model_best --heat-maps data/val/maps")


def test_a_model_without_a_grid_has_none(tiny, colours):
    run = tiny("train colours --model tiny_blocks --max-steps 1")
    assert "warning" not in run["log"]
    assert "keeps a grid" in tiny.error(
        f"predict colours --checkpoint {run['output']}/model_best --heat-maps maps"
    )
