"""--shard-weights changes where the weights lie, and nothing else."""

import pytest
from command import STRICT_TPU, wait_until
from hosts import start_hosts
from toy_data import assert_identical, relative_error, state_of, write_idx

RUN = "train data --model tiny_blocks --no-aug --opt sgd --lr 0.02 --weight-decay 0.01"
RUN += " --warmup-epochs 0 --epochs 2 --model-ema --model-ema-decay 0.9"


@pytest.fixture(autouse=True)
def data(tmp_path):
    return write_idx(tmp_path / "data", train=120, t10k=17)


def assert_alike(tiny, actual, expected, tolerance=1e-4):
    found, wanted = state_of(tiny, actual), state_of(tiny, expected)
    assert found.keys() == wanted.keys()
    assert max(relative_error(found[name], wanted[name]) for name in wanted) < tolerance
    assert actual["epochs"][-1]["eval_loss"] == pytest.approx(
        expected["epochs"][-1]["eval_loss"], rel=tolerance
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--num-devices 2 -b 8",
        "--num-devices 3 -b 8 --clip-grad 0.1",
        "--num-devices 8 -b 4 --sync-bn",
        # The last update of each epoch is short.
        "--num-devices 2 -b 8 --grad-accum-steps 3",
        "--num-devices 2 -b 8 --opt lamb --lr 1e-3",
        "--num-devices 2 -b 8 --opt muon --lr 1e-3",
        "--num-devices 2 -b 8 --attack pgd",
    ],
)
def test_the_result_is_the_unsharded_one(tiny, flags):
    assert_alike(tiny, tiny(RUN, flags, "--shard-weights"), tiny(RUN, flags))


def test_float16_is_alike_within_its_rounding(tiny):
    flags = "--num-devices 2 -b 8 --amp --amp-dtype float16"
    assert_alike(tiny, tiny(RUN, flags, "--shard-weights"), tiny(RUN, flags), tolerance=1e-2)


def test_the_strict_plugin_gives_the_unsharded_result(tiny):
    flags = "-b 4 --device tpu"
    assert_alike(tiny, *(tiny(RUN, flags + more, env=STRICT_TPU) for more in (" --shard-weights", "")))


def test_frozen_layers_stay_as_they_were(tiny):
    first = tiny(RUN, "--num-devices 2 -b 8")["output"]
    flags = f"--num-devices 2 -b 8 --initial-checkpoint {first}/model_best --freeze-epochs 1"
    assert_alike(tiny, tiny(RUN, flags, "--shard-weights"), tiny(RUN, flags))


@pytest.mark.parametrize(("devices", "env"), [("--num-devices 3", {}), ("--device tpu", STRICT_TPU)])
def test_a_killed_run_resumes_to_the_bit(tiny, devices, env):
    command = f"{RUN} {devices} -b 4 --opt adamw --lr 1e-3 --shard-weights --recovery-interval 2 --model-dir"
    running = tiny.start(command, "killed --pause-ms 500", env=env)
    wait_until(lambda: any((tiny.folder / "killed").glob("recovery*")))
    running.kill()
    running.finish()
    resumed = tiny(command, "killed --pause-ms 0", env=env)
    assert "Resuming" in resumed["log"]
    assert_identical(state_of(tiny, resumed), state_of(tiny, tiny(command, "undisturbed", env=env)))


def test_a_checkpoint_opens_under_any_sharding(tiny):
    command = f"{RUN} --global-batch-size 24 --sync-bn --model-dir"
    tiny(command, "moved --num-devices 8 --shard-weights --max-steps 2")
    tiny(command, "moved --num-devices 2 --shard-weights=false --max-steps 4")
    moved = tiny(command, "moved --num-devices 3 --shard-weights --max-steps 10")
    assert_alike(tiny, moved, tiny(command, "whole"))


def test_the_cpus_of_several_hosts_are_refused(tiny):
    ended = [host.finish() for host in start_hosts(tiny, 2, RUN, "-b 8 --shard-weights")]
    assert [done.returncode for done in ended] == [2, 2]
    assert "--shard-weights does not work across the CPUs of several hosts" in ended[0].stderr
