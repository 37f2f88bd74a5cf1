"""`audit` finds what is planted, and little else."""

import csv
import shutil

import pytest
from command import STRICT_TPU, Sculler
from PIL import Image
from real_data import real_data
from toy_data import shades_of, write_colours


@pytest.fixture(scope="module")
def judge(tmp_path_factory, environment):
    tiny = Sculler(tmp_path_factory.mktemp("judge"), environment, "tiny")
    write_colours(tiny.folder / "others", seed=1)
    tiny("train others --model tiny -b 8 --epochs 3 --model-dir run")
    return f"--checkpoint {tiny.folder}/run/model_best"


def test_a_wrong_label(tiny, colours, judge):
    (colours / "red/red3.png").rename(colours / "blue/<b>3.png")
    (colours / "red").rename(colours / "=red")
    (tiny.folder / "audit.csv").write_text("mine")
    files = {file: file.read_bytes() for file in tiny.folder.rglob("*.*")}

    audit = tiny("audit colours", judge)
    assert [(row["file"], row["label"], row["suggested"]) for row in audit["wrong_labels"]] == [
        ("blue/<b>3.png", "blue", "=red")
    ]
    assert audit["duplicates"] == []
    assert files == {file: file.read_bytes() for file in files}
    page, table = ((tiny.folder / name).read_text() for name in audit["output"])
    assert "&#60;b&#62;3.png" in page and "<b>3" not in page
    assert next(csv.DictReader(table.splitlines()))["suggested"] == "'=red"

    on_tpu = tiny("audit colours --device tpu --num-devices 2", judge, env=STRICT_TPU)
    assert [row["file"] for row in on_tpu["wrong_labels"]] == ["blue/<b>3.png"]


def test_a_wrong_number(tiny, colours, judge):
    lines = shades_of(colours).splitlines()
    name, _, green = lines[1].split(",")
    lines[1] = f"{name},7000,{green}"
    (tiny.folder / "shades.csv").write_text("\n".join(lines))
    (wrong,) = tiny("audit colours --labels shades.csv", judge)["wrong_labels"]
    assert wrong["file"].endswith(name) and 5200 < float(wrong["suggested"].split(",")[0]) < 5800


def test_resized_copies_within_and_across_splits(tiny, judge):
    photos = sorted(real_data("trashnet").glob("train/glass/*.jpg"))[:30]
    data = tiny.folder / "data"
    for folder in ("train/a", "train/b", "test"):
        (data / folder).mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, data / f"train/{'ab'[number % 2]}/{number}.jpg")
    Image.open(photos[0]).resize((100, 75)).save(data / "train/a/small.png")
    Image.open(photos[1]).save(data / "test/rough.jpg", quality=20)
    assert tiny("audit data", judge)["duplicates"] == [
        ["train/b/1.jpg", "test/rough.jpg"],
        ["train/a/0.jpg", "train/a/small.png"],
    ]


def test_an_outlier_among_pictures_without_labels(tiny, colours, judge):
    shutil.copy(colours / "red/red0.png", colours / "blue")
    assert [row["file"] for row in tiny("audit colours/blue", judge)["outliers"]] == ["red0.png"]


def test_one_picture_and_none(tiny, judge):
    assert "there is no data" in tiny.error("audit", judge)
    write_colours(tiny.folder / "one", per_class=1, classes=["red"])
    audit = tiny("audit one", judge)
    assert (audit["samples"], audit["judged"], audit["outliers"]) == (1, 0, [])
