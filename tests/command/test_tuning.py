"""What the transfer preset chooses, frozen statistics, and LoRA."""

import numpy as np
import pytest
import yaml
from command import STRICT_TPU, Sculler
from safetensors.numpy import load_file, save_file
from toy_data import assert_identical, relative_error, state_of, write_colours


@pytest.fixture(scope="module")
def bodies(tmp_path_factory, environment):
    """The folders of models that have learnt two of the three colours."""
    tiny = Sculler(tmp_path_factory.mktemp("bodies"), environment, "tiny")
    write_colours(tiny.folder / "two", classes=("green", "red"), seed=1)
    for name in ("tiny", "tiny_blocks"):
        tiny(f"train two --model {name} --img-size 8 -b 8 --epochs 3 --model-dir {name}")
    return {name: tiny.folder / name / "model_best" for name in ("tiny", "tiny_blocks")}


def arguments_of(tiny, run):
    return yaml.safe_load((tiny.folder / run["output"] / "args.yaml").read_text())


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


def weights_of(tiny, run):
    return {name[6:]: array for name, array in state_of(tiny, run).items() if name.startswith("model.")}


def test_the_rate_follows_the_size_of_the_weights(tiny, colours, bodies):
    weights = load_file(bodies["tiny_blocks"] / "model.safetensors")
    rates = []
    for size in (0.01, 0.1):
        sized = {name: np.sign(w) * np.float32(size) if w.ndim > 1 else w for name, w in weights.items()}
        save_file(sized, tiny.folder / "sized.safetensors")
        run = tiny("train colours --model tiny_blocks --pretrained-path sized.safetensors --max-steps 1")
        rates.append(arguments_of(tiny, run)["lr"])
    assert rates == [8e-5, 8e-4]


@pytest.mark.parametrize(
    ("flags", "is_frozen"),
    [("--exif", True), ("--fine-tune", True), ("--lr 0.05", False), ("--freeze-bn=false", False)],
)
def test_statistics_are_kept_under_gentle_steps(tiny, colours, bodies, flags, is_frozen):
    run = tiny(f"train colours --pretrained-path {bodies['tiny']} --epochs 1", flags)
    moved = changed(load_file(bodies["tiny"] / "model.safetensors"), weights_of(tiny, run))
    assert ("bn.running_mean" in moved, "conv.weight" in moved) == (not is_frozen, True)
    assert run["start_metric"] == 100


def test_frozen_statistics_train_on_what_validation_sees(tiny, bodies):
    for split, seed in (("train", 3), ("val", 4)):
        write_colours(tiny.folder / "data" / split, per_class=8, size=8, classes=("green", "red"), seed=seed)
    flags = f"--initial-checkpoint {bodies['tiny']} --freeze-bn --lr 0 --smoothing 0 --no-aug -b 8 --epochs 1"
    seen = tiny(f"validate data --split train --checkpoint {bodies['tiny']}")["loss"]
    assert tiny("train data", flags)["epochs"][0]["train_loss"] == pytest.approx(seen, rel=1e-4)


def test_the_head_has_a_rate_of_its_own(tiny, colours):
    def after(flags):
        return weights_of(tiny, tiny("train colours --model tiny --max-steps 1", flags))

    start, plain, scaled = after("--lr 1e-30"), after("--lr 1e-3"), after("--lr 1e-3 --head-lr-scale 0.25")
    assert changed(plain, scaled) == {"fc.weight", "fc.bias"}
    assert (
        relative_error(
            4 * (scaled["fc.weight"] - start["fc.weight"]), plain["fc.weight"] - start["fc.weight"]
        )
        < 1e-3
    )


@pytest.fixture
def adapting(colours, bodies):
    return f"train colours --pretrained-path {bodies['tiny_blocks']} --lora 2 -b 4 --epochs 3 --lr 4e-3"


@pytest.mark.parametrize("flags", ["--num-devices 1 --grad-accum-steps 2", "--num-devices 2 --shard-weights"])
def test_lora_trains_factors_and_ships_whole_weights(tiny, bodies, adapting, flags):
    run = tiny(adapting, flags, "--eval-metric loss")
    before, last = load_file(bodies["tiny_blocks"] / "model.safetensors"), weights_of(tiny, run)
    factors = set(last) - set(before)
    moments = {name.split(".", 2)[2] for name in state_of(tiny, run) if name.startswith("optimizer.exp_avg.")}
    assert len(factors) == 2 * 7
    assert moments == factors | {
        name for name in before if name.startswith("fc.") or name.endswith(("bn.weight", "bn.bias"))
    }
    assert all(".bn." in name or name.startswith("fc.") for name in changed(before, last))

    shipped = load_file(tiny.folder / run["output"] / "model_best/model.safetensors")
    assert shipped.keys() == before.keys()
    assert np.linalg.matrix_rank(shipped["stem.weight"] - before["stem.weight"], tol=1e-5) == 2
    for file, loss in {
        "model_best": run["best_metric"],
        "last.safetensors": run["epochs"][-1]["eval_loss"],
    }.items():
        assert tiny(f"validate colours --checkpoint {run['output']}/{file}")["loss"] == pytest.approx(
            loss, rel=1e-4
        )


def test_lora_resumes_to_the_bit(tiny, adapting):
    whole, cut = (
        tiny(adapting, more, env=STRICT_TPU) for more in ("--model-ema", "--model-ema --max-steps 2")
    )
    resumed = tiny("train --resume", cut["output"], env=STRICT_TPU)
    assert_identical(state_of(tiny, whole), state_of(tiny, resumed))


def test_what_cannot_be_adapted_or_frozen(tiny, colours, bodies):
    assert "none besides its classifier" in tiny.error(
        f"train colours --pretrained-path {bodies['tiny']} --lora 4"
    )
    for flag in ("--lora 4", "--freeze-bn"):
        assert "add --pretrained" in tiny.error("train colours --model tiny_blocks", flag)


def test_tiny_pictures_are_enlarged_four_times(tiny):
    write_colours(tiny.folder / "data", per_class=3)
    flags = "train data -b 2 --max-steps 1 --fit-head=false"
    big = tiny(flags, "--model whitened_cnn_small --img-size 160")["output"]
    assert arguments_of(tiny, tiny(flags, f"--pretrained-path {big}/model_best"))["img_size"] == 128
