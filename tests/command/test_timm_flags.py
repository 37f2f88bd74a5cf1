"""timm's own args.yaml, and its flags that sculler does not have."""

import re

import pytest
import yaml
from real_data import ROOT
from toy_data import write_colours

ARGUMENTS = ROOT / "tests/recorded/timm_args.yaml"
QUICK = "--model mnist_cnn -b 8 --max-steps 1"


@pytest.fixture(autouse=True)
def data(tmp_path):
    write_colours(tmp_path / "data")


def test_timms_args_yaml_carries_over(sculler):
    result = sculler("train -c", ARGUMENTS, QUICK)
    ours = yaml.safe_load((sculler.folder / result["output"] / "args.yaml").read_text())
    theirs = yaml.safe_load(ARGUMENTS.read_text())
    changed = {
        key for key in ours.keys() & theirs.keys() if theirs[key] is not None and ours[key] != theirs[key]
    }
    assert changed == {"model", "batch_size", "device", "amp_dtype"}
    assert all(
        notice in result["log"] for notice in ("has no GPU", "float16", "--channels-last has no meaning")
    )
    assert "--pin-mem" not in result["log"]


def test_the_defaults_are_timms(sculler):
    result = sculler("train data --preset none", QUICK)
    ours = yaml.safe_load((sculler.folder / result["output"] / "args.yaml").read_text())
    theirs = yaml.safe_load(ARGUMENTS.read_text())
    given = ARGUMENTS.read_text().splitlines()[1]
    defaults = {
        key: value
        for key, value in theirs.items()
        if value is not None and f"--{key.replace('_', '-')} " not in given + " "
    }
    differing = {key for key in ours.keys() & defaults.keys() if ours[key] != defaults[key]}
    assert (
        differing == {"model", "batch_size", "workers", "device", "amp_dtype", "data_dir"} & defaults.keys()
    )


def test_a_flag_for_pytorch_gets_a_notice(sculler):
    log = sculler("train --pin-mem data --torchcompile --local_rank=1", QUICK, env={"XLA_USE_BF16": "1"})[
        "log"
    ]
    assert all(f"{flag} has no meaning" in log for flag in ("--pin-mem", "--torchcompile", "--local_rank"))
    assert "pass --amp" in log


@pytest.mark.parametrize(
    "flags",
    [
        "--split-bn",
        "--drop-block 0.1",
        "--kd-distill-type token",
        "--naflex-patch-sizes 8 16",
        "--epoch-repeats=2",
    ],
)
def test_an_unsupported_flag_is_refused_by_name(sculler, flags):
    assert f" {flags.replace('=', ' ').split()[0]}" in sculler.error("train data", flags, QUICK)


def test_so_is_such_a_key(sculler, tmp_path):
    (tmp_path / "c.yaml").write_text("epoch_repeats: 0\nsplit_bn: true\n")
    assert "c.yaml:2: sculler does not support --split-bn" in sculler.error("train data -c c.yaml")


def test_a_flag_that_does_nothing_is_named(tiny, colours):
    idle = "--kd-temperature 2 --min-lr 0 --warmup-epochs 1 --lr-base 5 --model-ema-decay 0.9 --img-size 32"
    idle += " --opt-eps 1 --lr-noise-pct 0.1 --crop-padding 2 --wandb-project x --bce-pos-weight 2"
    log = tiny(
        "train colours --model tiny -b 8 --max-steps 1 --sched onecycle --lr 0.1 --input-size 3 8 8", idle
    )["log"]
    assert sorted(re.findall(r"(\S+) does nothing", log)) == sorted(idle.split()[::2])


def test_a_switch_of_a_config_can_be_turned_off(tiny, colours):
    (tiny.folder / "c.yaml").write_text("model_ema: true\n")
    result = tiny(
        "train colours --model tiny -b 8 --max-steps 1 -c c.yaml --model-ema=false --split-bn=false"
    )
    assert "model_ema: false" in (tiny.folder / result["output"] / "args.yaml").read_text()
