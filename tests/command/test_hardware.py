import re

import pytest
from command import NO_NETWORK, STRICT_TPU, targets
from toy_data import write_colours

TARGETS = {"v2-8": 8, "v3-8": 8, "v4-32": 16, "v5e-16": 16, "v5p-8": 4, "v6e-4": 4, "tpu7x-8": 8, "h100": 8}


@pytest.mark.parametrize("target", targets(*TARGETS))
def test_the_step_compiles_for_hardware_that_is_not_here(sculler, target):
    flags = "--model mnist_cnn -b 8 --amp --opt lamb --model-ema --bce-loss"
    flags += " --grad-accum-steps 2 --cutmix 1 --reprob 0.5"
    result = sculler("compile --target", target, flags, under=NO_NETWORK)
    assert (result["devices"], result["fits"]) == (TARGETS[target], True)
    # The weights, their average and two moments alone take this much.
    assert result["memory_bytes"] > 4 * 4 * 1_300_000
    assert (result.get("estimated_cycles", 0) > 0) == (target != "h100")
    # Each of those is read and written.
    assert (result.get("traffic_bytes", 0) > 2 * 4 * 4 * 1_300_000) == (target == "h100")
    assert (result.get("kernels", 0) > 0) == (target == "h100")


@pytest.mark.parametrize("target", targets("v5e-4", "h100"))
def test_a_resnet_with_synchronised_batch_norm_compiles(sculler, tmp_path, target):
    flags = "--model resnet18 --img-size 32 -b 8 --amp --sync-bn --emit step.mlir"
    assert sculler("compile --target", target, flags, under=NO_NETWORK)["fits"]
    calls = set(re.findall(r'call_target_name = "(.*?)"', (tmp_path / "step.mlir").read_text()))
    assert calls == ({"__gpu$xla.gpu.ptx"} if target == "h100" else set())


def test_portable_kernels_leave_out_a_gpus_overrides(sculler, tmp_path):
    sculler("compile --target h100 --num-devices 1 --model mnist_cnn --kernels portable --emit step.mlir")
    assert "select_and_scatter" in (tmp_path / "step.mlir").read_text()


def test_a_batch_that_is_too_large_is_told_of_its_flag(sculler):
    flags = "train --fake-data --model mnist_cnn --img-size 128 -b 2048"
    flags += " --train-num-samples 2048 --val-num-samples 1 --num-classes 2 --workers 2"
    error = sculler.error(flags, under=("prlimit", f"--data={6 << 30}"))
    assert all(words in error for words in ("out of memory", "lower -b", "--grad-accum-steps"))
    assert error.endswith("try --batch-size 1024 --grad-accum-steps 2")


def test_devices_are_listed(sculler):
    assert sculler("devices")["platform"] == "cpu"
    found = sculler("devices --device tpu --num-devices 3", env=STRICT_TPU)
    assert [device["id"] for device in found["devices"]] == [100000, 100001, 100016]
    assert "this machine has 8" in sculler.error("devices --device tpu --num-devices 9", env=STRICT_TPU)


@pytest.mark.parametrize(
    ("vendor", "device", "kind"), [("0x1ae0", "0x005e", "0xff0000"), ("0x10de", "0x2330", "0x030200")]
)
def test_an_accelerator_whose_plugin_fails_stops_the_run(sculler, tmp_path, vendor, device, kind):
    slot = tmp_path / "sys/bus/pci/devices/0000:00:04.0"
    slot.mkdir(parents=True)
    for name, value in (("vendor", vendor), ("device", device), ("class", kind)):
        (slot / name).write_text(value)
    with_chip = (*NO_NETWORK, "--mount", "sh", "-c", 'mount --bind sys/bus /sys/bus && exec "$@"', "sh")
    data = write_colours(tmp_path / "data")
    # An id that no GPU has, for a machine with real ones.
    message = sculler.error("train", data, under=with_chip, env={"CUDA_VISIBLE_DEVICES": "99"}, status=1)
    assert "this machine has an accelerator" in message
    assert "--device cpu" in message


def test_benchmarks_report_rates(sculler, tmp_path):
    step = sculler("bench step --model mnist_cnn -b 4 --num-devices 2 --max-steps 2")
    assert step["steps"] == 2
    assert step["images_per_second"] == pytest.approx(8 / step["seconds_per_step"])
    loading = sculler("bench input", write_colours(tmp_path / "data"), "--seconds 0.05")
    assert min(loading["images_per_second"], loading["images_per_cpu_second"]) > 0


def test_a_notebooks_malformed_variables_stop_nothing(sculler):
    warning = (
        "WARNING: could not determine TPU worker hostnames or IP addresses, please set it "
        "manually, otherwise..."
    )
    notebook = dict.fromkeys(["TPU_WORKER_HOSTNAMES", "TPU_WORKER_ID"], warning) | {
        "TPU_PROCESS_ADDRESSES": "local"
    }
    assert len(sculler("devices --device tpu", env=STRICT_TPU | notebook)["devices"]) == 8


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("tr", "train"),
        ("bench s", "step"),
        ("train --warmup-p", "--warmup-prefix"),
        ("validate --model resnet10t", "resnet10t"),
    ],
)
def test_the_shell_completes(sculler, words, expected):
    script = (
        f'eval "$("$0" completion bash)"; COMP_WORDS=("$0" {words}); '
        f'COMP_CWORD={len(words.split())}; _sculler; echo "${{COMPREPLY[@]}}"'
    )
    assert sculler.run(under=("bash", "-c", script)).stdout.split() == [expected]


def test_a_profile_says_where_the_time_went(tiny, colours):
    rows = tiny("bench step --model tiny -b 4 --max-steps 5 --profile")["profile"]
    convolution = rows.get("convolution") or rows["patch_convolution"]  # By the instruction set.
    assert (convolution["calls"], rows["uploading"]["calls"], rows["launching"]["calls"]) == (1, 1, 1)
    log = tiny("train colours --model tiny -b 4 --epochs 1 --profile")["log"]
    assert all(text in log for text in ("Each of 9 steps took", "waiting for input", "matmul"))


def test_the_planner_finds_a_batch_that_fits(sculler, colours):
    flags = "compile colours --target h100 --num-devices 1 --model mnist_cnn --preset none --img-size 128 -b"
    first = sculler(flags, 48, under=NO_NETWORK)
    assert first["images_per_cpu_second"] > 0
    flags = flags.replace("colours", "--num-classes 3")
    largest = sculler(flags, first["largest_batch_size"], under=NO_NETWORK)
    assert 0.25 < largest["memory_bytes"] / 85e9 < 0.9
