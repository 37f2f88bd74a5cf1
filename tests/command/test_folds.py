"""--folds validates on each picture once."""

import csv
import shutil
import statistics
from collections import Counter

import pytest
from hosts import first_result, start_hosts
from toy_data import shades_of

TRAIN = "train colours --model tiny -b 8 --epochs 1"


def table_of(sculler, result):
    with (sculler.folder / result["out_of_fold"]).open() as file:
        return list(csv.DictReader(file))


def test_folds_share_out_the_classes_and_keep_copies_together(tiny, colours):
    (colours / "red").rename(colours / "=red")
    for name in "abc":
        shutil.copy(colours / "blue/blue0.png", colours / f"blue/{name}.png")
    result = tiny(TRAIN, "--folds 3 --lr 1e-4 --model-dir folds")
    rows = table_of(tiny, result)
    assert len({row["filename"] for row in rows}) == len(rows) == 63
    assert (
        len({row["fold"] for row in rows if row["filename"].endswith(("blue0.png", "/a.png", "/c.png"))}) == 1
    )
    shares = Counter((row["label"], row["fold"]) for row in rows)
    assert {label for label, _ in shares} == {"'=red", "blue", "green"}
    assert len(shares) == 9 and set(shares.values()) <= {6, 7, 8}

    scores = [
        100 * statistics.mean(row["label"] == row["predicted"] for row in rows if row["fold"] == fold)
        for fold in "012"
    ]
    assert [fold["best_metric"] for fold in result["folds"]] == pytest.approx(scores, abs=1e-3)
    assert [result["mean"], result["std"]] == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores)], abs=1e-3
    )
    unseen = tiny("validate colours --checkpoint folds/fold-1/model_best")
    assert unseen["samples"] == sum(row["fold"] == "1" for row in rows)

    shutil.rmtree(tiny.folder / "folds/fold-2")
    again = tiny(TRAIN, "--folds 3 --lr 1e-4 --resume folds")
    assert (again["log"].count("has finished"), table_of(tiny, again)) == (2, rows)
    assert "holds folds already" in tiny.error(TRAIN, "--folds 3 --output . --experiment folds")


def test_numbers_on_two_hosts(tiny, colours):
    (tiny.folder / "shades.csv").write_text(shades_of(colours))
    flags = "--labels shades.csv --target-key red --folds 2 --num-devices 1 --json"
    result = first_result(start_hosts(tiny, 2, TRAIN, flags))
    rows = [row for row in table_of(tiny, result) if row["fold"] == "1"]
    error = statistics.mean(abs(float(row["label_red"]) - float(row["predicted_red"])) for row in rows)
    assert (len(rows), error) == (30, pytest.approx(result["folds"][1]["best_metric"], rel=1e-3))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--folds 1", "it takes 2 to"),
        ("--folds 61", "for only 60"),
        ("--fold 1", "give that too"),
        ("--folds 3 --fold 3", "it takes 0 to 2"),
        ("--folds 3 --val-fraction 0.1", "each fold validates in turn"),
    ],
)
def test_impossible_folds(tiny, colours, flags, words):
    assert words in tiny.error(TRAIN, flags)
