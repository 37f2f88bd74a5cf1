"""Pictures of several sizes, dropped patches, and several views at test time."""

import json

import numpy as np
import pytest
from command import STRICT_TPU
from hosts import first_result, start_hosts
from PIL import Image
from safetensors.numpy import load_file
from toy_data import assert_identical, shades_of, state_of

GROWING = "train colours --model whitened_cnn_small --img-size 16 --opt adamw --epochs 3"
GROWING += " --train-img-sizes 10 16 --train-size-schedule progressive"


def test_every_size_is_compiled_before_the_first_update_and_a_run_resumes_to_the_bit(sculler, colours):
    flags = "--train-batch-sizes 6 2 --num-devices 2 --mixup 0.2 --alternate-flips"
    whole, cut = sculler(GROWING, flags), sculler(GROWING, flags, "--max-steps 8")
    assert (whole["compiles"], whole["global_batch_size"], whole["best_metric"]) == (3, 8, 100)
    assert whole["log"].split("Train: 0")[0].count("The training step was ready") == 2
    assert_identical(state_of(sculler, whole), state_of(sculler, sculler("train --resume", cut["output"])))


def test_hosts_draw_the_same_sizes(sculler, colours):
    assert first_result(start_hosts(sculler, 2, GROWING, "-b 4 --json"))["compiles"] == 3


def test_a_transformer_keeps_its_positions_and_drops_patches(sculler, colours):
    flags = "--model eva02_tiny_patch14_224 --img-size 42 -b 1 --max-steps 2 --val-num-samples 2"
    run = sculler("train colours", flags, "--train-img-sizes 28 --patch-drop 0.5", env=STRICT_TPU)
    best = sculler.folder / run["output"] / "model_best"
    assert load_file(best / "model.safetensors")["pos_embed"].shape == (1, 10, 192)
    assert "patch_drop_rate" not in json.loads((best / "config.json").read_text())["model_args"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--train-img-sizes 8 16", "the size 16 of --train-img-sizes"),
        ("--train-img-sizes 8 16 --train-batch-sizes 4", "one for each of the 2 --train-img-sizes"),
        ("--train-img-sizes 8 --train-size-schedule progressive", "at least two"),
        ("--train-img-sizes 8 --train-batch-sizes 4 --global-batch-size 8", "leave out one"),
        ("--patch-drop 0.5", "no setting patch_drop_rate"),
        ("--tta 11", "2 to 10 views"),
    ],
)
def test_mistakes(tiny, colours, flags, complaint):
    assert complaint in tiny.error("train colours --model tiny --img-size 8", flags)


def test_inspect_shows_the_models_own_size(tiny, colours):
    tiny(
        "inspect colours --model tiny --img-size 8 --train-img-sizes 4 6 --train-batch-sizes 4 2 --dump seen"
    )
    assert {Image.open(file).size for file in (tiny.folder / "seen").rglob("*.png")} == {(8, 8)}


def test_views_are_averaged(tiny, colours):
    run = tiny("train colours --model tiny --img-size 16 --max-steps 1 --tta 3")
    model = f"--checkpoint {run['output']}/model_best"
    assert tiny("validate colours --tta 3", model)["loss"] == pytest.approx(run["epochs"][0]["eval_loss"])
    pixels = np.asarray(Image.open(colours / "red/red0.png"))
    (tiny.folder / "views").mkdir()
    for number, view in enumerate(
        [pixels, pixels[:, ::-1], np.pad(pixels[1:, 1:], ((0, 1), (0, 1), (0, 0)), "edge")]
    ):
        Image.fromarray(view).save(tiny.folder / f"views/{number}.png")

    def logits(flags):
        rows = tiny("predict views --output-type logit --topk 0", model, flags)["predictions"]
        return np.array([row["logit"] for row in rows])

    assert logits("--tta 3")[0] == pytest.approx(logits("--tta 0").mean(0), abs=1e-5)


def test_views_would_change_a_number(tiny, colours):
    (tiny.folder / "shades.csv").write_text(shades_of(colours))
    assert "leave out --tta" in tiny.error("train colours --labels shades.csv --model tiny --tta 2")
