"""--probe fits the classifier alone, and fine-tuning starts from the same one."""

import re

import numpy as np
import pytest
from command import STRICT_TPU, Sculler
from hosts import first_result, start_hosts
from PIL import Image
from real_data import ROOT
from safetensors.numpy import load_file
from toy_data import assert_identical, relative_error, shades_of, write_colours, write_idx


@pytest.fixture(scope="module")
def body(tmp_path_factory, environment):
    """Flags for a model that has learnt other pictures, of two colours."""
    tiny = Sculler(tmp_path_factory.mktemp("body"), environment, "tiny")
    write_colours(tiny.folder / "two", classes=("green", "red"), seed=1)
    tiny("train two --model tiny -b 8 --epochs 3 --model-dir run")
    return f"--pretrained-path {tiny.folder}/run/model_best"


def shipped(sculler, run):
    return load_file(sculler.folder / run["output"] / "model_best/model.safetensors")


def penalty_of(run):
    return float(re.search(r"penalty on its weights is (\S+)\.\n", run["log"])[1])


def test_the_head_is_the_optimum_and_the_body_is_untouched(tiny, body):
    write_colours(tiny.folder / "data/train")
    write_colours(tiny.folder / "data/val", per_class=4, seed=2)
    run = tiny("train data --probe --mixup 0.2", body)
    assert "--mixup does nothing with --probe" in run["log"]
    assert (run["best_metric"], run["best_epoch"], len(run["epochs"])) == (100, 0, 1)
    best = f"--checkpoint {run['output']}/model_best"
    assert tiny("validate data", best)["loss"] == pytest.approx(run["epochs"][0]["eval_loss"], abs=1e-4)
    weights, before = shipped(tiny, run), load_file(body.split()[1] + "/model.safetensors")
    assert {name for name in weights if not np.array_equal(weights[name], before[name])} == {
        "fc.weight",
        "fc.bias",
    }

    rows = tiny("predict data --split train --fullname --output-type embedding", best)["predictions"]
    features = np.array([row["embedding"] for row in rows])
    truth = np.array([[name in row["filename"] for name in ("blue", "green", "red")] for row in rows])
    odds = np.exp(features @ weights["fc.weight"].T + weights["fc.bias"])
    errors = odds / odds.sum(1, keepdims=True) - truth
    pull = penalty_of(run) * features.var(0).mean() * weights["fc.weight"]
    assert relative_error(-errors.T @ (features - features.mean(0)), pull) < 0.02


def test_labels_that_mean_nothing_get_a_stronger_penalty(tiny, colours, body):
    files = sorted(colours.glob("*/*"))
    labels = np.random.RandomState(0).permutation([file.parent.name for file in files])
    rows = [f"{file.name},{label}" for file, label in zip(files, labels, strict=True)]
    (tiny.folder / "noise.csv").write_text("\n".join(["file,label", *rows]))
    noise, true = (
        penalty_of(tiny("train colours --probe", body, more)) for more in ("--labels noise.csv", "--exif")
    )
    assert noise >= 100 > 10 >= true


def test_fine_tuning_ships_the_probe_if_no_epoch_beats_it(tiny, body):
    write_idx(tiny.folder / "data", train=2400, t10k=90)  # More than a short trial's head is fitted to.
    probe = tiny("train data --probe --eval-metric loss", body)
    tuned = tiny("train data --epochs 1 --lr 0.1 --smoothing 0.99 --eval-metric loss", body)
    assert (tuned["best_epoch"], tuned["best_metric"]) == (-1, probe["best_metric"])
    assert_identical(shipped(tiny, tuned), shipped(tiny, probe))
    assert "features of 2048 pictures" in tiny("train data --max-steps 1", body)["log"]


def test_numbers_and_tags(tiny, colours, body):
    (tiny.folder / "shades.csv").write_text(shades_of(colours))
    assert tiny("train colours --probe --labels shades.csv", body)["epochs"][0]["eval_r2"] > 0.9
    rows = [
        f"{path.name},{path.parent.name}{';cold' * ('red' not in path.name)}" for path in colours.glob("*/*")
    ]
    (tiny.folder / "tags.csv").write_text("\n".join(["file,tags", *rows]))
    assert (
        tiny("train colours --probe --labels tags.csv --label-delim ;", body)["epochs"][0]["eval_f1"] == 100
    )


def test_devices_and_hosts_fit_the_same_head(tiny, colours, body):
    line = f"train colours --probe {body} -b 5"
    alone = shipped(tiny, tiny(line, "--num-devices 1"))["fc.weight"]
    for run in (
        tiny(line, "--device tpu --num-devices 2", env=STRICT_TPU),
        first_result(start_hosts(tiny, 2, line, "--num-devices 1 --json")),
    ):
        assert relative_error(shipped(tiny, run)["fc.weight"], alone) < 0.01


def test_an_imported_model_and_an_unreadable_picture(sculler, colours):
    Image.new("RGB", (16, 16)).save(whole := colours / "red/cut.png")
    whole.write_bytes(whole.read_bytes()[:45])
    run = sculler("train colours --probe --model", f"local-dir:{ROOT}/tests/compat/imported_v1")
    assert (run["best_metric"] > 90, run["skipped"]) == (True, 1)


def test_what_a_probe_cannot_do(tiny, colours, body):
    assert "leaves the body as it is" in tiny.error("train colours --probe --fine-tune", body)
    assert "clean pictures" in tiny.error("train colours --probe --attack fgsm", body)
    assert "no training step" in tiny.error("find-lr colours --probe", body)
    tiny("train colours --probe --model-dir run", body)
    assert "has finished" in tiny("train colours --probe --model-dir run", body)["log"]
    assert "has no more epochs" in tiny.error("train --resume run --epochs 3")
