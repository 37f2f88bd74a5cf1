import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file
from toy_data import assert_identical, state_of, write_colours, write_idx


def arguments_of(sculler, size, flags):
    data = write_colours(sculler.folder / "data", per_class=10, size=size)
    result = sculler("train", data, "--model mnist_cnn --max-steps 1", *flags)
    return result, yaml.safe_load((sculler.folder / result["output"] / "args.yaml").read_text())


def test_small_pictures_keep_their_size_and_the_batch_shrinks_to_the_data(sculler):
    result, arguments = arguments_of(sculler, 16, [])
    assert "Preset small: --opt adamw" in result["log"]
    assert (arguments["img_size"], arguments["in_chans"], arguments["hflip"]) == (16, 3, 0)
    assert arguments["global_batch_size"] == result["global_batch_size"] == 24


def test_the_arguments_of_a_shrunken_batch_can_be_replayed(sculler):
    result, _ = arguments_of(sculler, 16, [])
    assert sculler(f"train -c {result['output']}/args.yaml")["epochs"] == result["epochs"]
    assert sculler(f"train -c {result['output']}/args.yaml -b 4")["global_batch_size"] == 4


def test_photos_get_timms_defaults(sculler):
    result, arguments = arguments_of(sculler, 65, ["--epochs 3"])
    assert "Preset timm: --global-batch-size 256" in result["log"]
    assert (arguments["warmup_epochs"], result["epochs"][0]["lr"] > 1e-3) == (0, True)
    assert (arguments["opt"], arguments["scale"]) == ("sgd", [0.08, 1])


@pytest.mark.parametrize("flags", ["--preset none", "--opt sgd --lr 0.1", "-c c.yaml"])
def test_a_whole_recipe_means_what_it_does_in_timm(sculler, flags):
    (sculler.folder / "c.yaml").write_text("momentum: 0.8")
    result, arguments = arguments_of(sculler, 16, [flags, "--model-ema"])
    assert "No preset" in result["log"]
    timms = {"opt": "sgd", "img_size": None, "exif": False, "warmup_epochs": 5, "model_ema_decay": 0.9998}
    assert {key: arguments[key] for key in timms} == timms


def flags_of(tiny, *flags):
    result = tiny("train colours --model tiny --max-steps 1", *flags)
    return yaml.safe_load((tiny.folder / result["output"] / "args.yaml").read_text())


def test_a_flag_replaces_its_own_value_and_what_must_suit_it(tiny, colours):
    plain = flags_of(tiny)
    for flags, expected in {
        "--lr 3e-4": {"lr": 3e-4},
        "--lr 0.01": {"lr": 0.01, "opt": "sgd", "weight_decay": 2e-5},
        "--lr 0.01 --weight-decay 0.05": {"lr": 0.01, "opt": "sgdw"},
        "--opt adamw": {},
        "--opt sgd": {"lr": 0.05, "opt": "sgd", "weight_decay": 2e-5},
        "--momentum 0.8": {"momentum": 0.8, "lr": 0.05, "opt": "sgd", "weight_decay": 2e-5},
        "--sched plateau": {"sched": "plateau", "sched_on_updates": False},
        "--aa rand-m9": {"aa": "rand-m9"},
        "--mixup 0.2": {"mixup": 0.2},
        "--model-ema --epochs 100": {"model_ema": True, "epochs": 100, "model_ema_decay": 0.9},
    }.items():
        assert {key: value for key, value in flags_of(tiny, flags).items() if value != plain[key]} == expected


def test_digits_are_not_mirrored_whatever_else_is_asked(tiny):
    write_idx(tiny.folder / "colours", train=32, t10k=9)
    arguments = flags_of(tiny, "--lr 0.01 --mixup 0.2")
    assert (arguments["hflip"], arguments["scale"]) == (0, [1, 1])


@pytest.mark.parametrize(
    ("flags", "way_out"),
    [
        ("--epochs 3 --warmup-epochs 3", "lower --warmup-epochs"),
        ("--no-aug --reprob 0.5", "--no-aug turns --reprob off"),
        ("--layer-decay 0.8 --opt-kwargs filter_bias_and_bn=False", "spares biases"),
        ("--freeze-epochs 1", "add --pretrained"),
    ],
)
def test_flags_that_undo_each_other(tiny, colours, flags, way_out):
    assert way_out in tiny.error("train colours --model tiny", flags)
    assert not (tiny.folder / "output").exists()


def test_binary_cross_entropy_needs_no_smoothing(tiny, colours):
    def loss(flags):
        return tiny("train colours --model tiny --max-steps 1", flags)["epochs"][0]["train_loss"]

    assert loss("--bce-loss --smoothing 0") == pytest.approx(loss("--bce-loss --smoothing 1e-9"))
    assert loss("--bce-loss --smoothing 0") != pytest.approx(loss("--smoothing 0"))


@pytest.mark.parametrize("flags", ["--seed 1", "--opt adamw --lr 1e-2 --warmup-epochs 0"])
def test_a_short_run_with_a_moving_average_ships_trained_weights(tiny, colours, flags):
    result = tiny("train colours --model tiny --no-aug -b 8 --epochs 3 --model-ema", flags)
    assert tiny(f"validate colours --checkpoint {result['output']}/model_best")["top1"] == 100
    assert all(
        row["eval_top1"] == max(row["eval_ema_top1"], row["eval_trained_top1"]) for row in result["epochs"]
    )


def test_an_average_that_lags_gives_way(tiny, colours):
    result = tiny(
        "train colours --model tiny -b 8 --lr 3e-4 --epochs 3 --eval-metric loss",
        "--model-ema --model-ema-decay 0.9999",
    )
    last = result["epochs"][-1]
    assert last["eval_loss"] == last["eval_trained_loss"] < last["eval_ema_loss"]
    best = load_file(tiny.folder / result["output"] / "model_best/model.safetensors")
    assert np.array_equal(best["fc.weight"], state_of(tiny, result)["model.fc.weight"])


@pytest.fixture
def body(tiny, colours):
    """A model of two of the three colours."""
    write_colours(tiny.folder / "two", classes=("green", "red"), seed=1)
    return tiny("train two --model tiny -b 8 --epochs 3")["output"] + "/model_best"


def test_a_new_head_is_fitted_before_the_first_update(tiny, body):
    flags = f"train colours --pretrained-path {body} --lr 0 --epochs 1"
    fitted = tiny(flags)
    assert fitted["start_metric"] == 100
    assert tiny(flags, "--fit-head=false")["best_metric"] < 70
    assert_identical(state_of(tiny, fitted), state_of(tiny, tiny(f"train -c {fitted['output']}/args.yaml")))


def test_a_head_for_several_labels_is_fitted_too(tiny, colours, body):
    rows = [
        f"{path.name},{path.parent.name}{'' if 'red' in path.name else ';cold'}"
        for path in colours.glob("*/*")
    ]
    (tiny.folder / "tags.csv").write_text("\n".join(["file,tags", *rows]))
    result = tiny(f"train colours --labels tags.csv --label-delim ; --pretrained-path {body} --max-steps 1")
    assert (result["start_metric"], "eval_f1" in result["epochs"][0]) == (100, True)


def test_trained_weights_lose_nothing_to_a_bad_run(tiny, body):
    result = tiny(
        f"train two --initial-checkpoint {body} --lr 0.1 --smoothing 0.9 -b 4 --epochs 1 --eval-metric loss"
    )
    assert "Preset transfer" in result["log"]
    assert (result["best_epoch"], [row["epoch"] for row in result["epochs"]]) == (-1, [0])
    resumed = tiny("train --epochs 2 --resume", result["output"])
    assert resumed["best_metric"] == result["start_metric"]
    assert_identical(
        *(
            load_file(tiny.folder / model / "model.safetensors")
            for model in (body, result["output"] + "/model_best")
        )
    )


def test_a_new_class_gets_a_row_after_the_old_ones(tiny, body):
    result = tiny(f"train colours --initial-checkpoint {body} --lr 0 --epochs 1")
    rows = state_of(tiny, result)["model.fc.weight"]
    assert np.array_equal(rows[:2], load_file(tiny.folder / body / "model.safetensors")["fc.weight"])
    scores = tiny(f"validate colours --per-class --checkpoint {result['output']}/model_best")["per_class"]
    assert [(row["class"], row["recall"]) for row in scores] == [("green", 100), ("red", 100), ("blue", 100)]


def test_a_teachers_classes_are_matched_by_name(tiny, colours, body):
    (tiny.folder / "map.txt").write_text("red\nblue\ngreen\n")
    teacher = tiny("train colours --model tiny -b 8 --epochs 3 --class-map map.txt")["output"]
    flags = "--model tiny -b 8 --epochs 3 --task-loss-weight 0 --kd-model-name"
    for data in ("colours", "two"):
        assert tiny("train", data, flags, f"local-dir:{teacher}/model_best")["best_metric"] == 100
    assert "lacks the class 'blue'" in tiny.error("train colours", flags, f"local-dir:{body}")


def test_the_scale_of_deep_pictures_travels_with_the_model(tiny):
    def write(folder, levels, seed):
        random = np.random.RandomState(seed)
        for name, level in levels.items():
            (tiny.folder / folder / name).mkdir(parents=True)
            for number in range(20):
                pixels = random.normal(level, 80, (8, 8)).astype(np.uint16)
                Image.fromarray(pixels).save(tiny.folder / folder / name / f"{number}.png")

    write("scans", {"dim": 600, "bright": 3000}, 0)
    write("dim_only", {"dim": 600}, 1)
    result = tiny("train scans --model tiny -b 8 --epochs 10")
    assert (result["best_metric"], "4095 is white" in result["log"]) == (100, True)
    found = tiny(f"predict dim_only --checkpoint {result['output']}/model_best")["predictions"]
    assert {row["label"][0] for row in found} == {"dim"}


def test_flags_override_a_named_preset(sculler):
    result, arguments = arguments_of(sculler, 16, ["--preset small --lr 0.005 --img-size 12 -b 6"])
    assert (arguments["opt"], arguments["lr"], arguments["img_size"], result["global_batch_size"]) == (
        "adamw",
        0.005,
        12,
        6,
    )
