"""The start of a run on GPUs, against the driver, libraries and plugin of tests/stub_cuda."""

import re
import sys

import pytest
from hosts import variables
from stub_cuda import DRIVER, WHEELS, files_of, link

OLD_DRIVER = {"STUB_CUDA_VERSION": "12080"}
# The first program of the self-test gives a wrong answer, and so ends it.
WRONG_AT_ONCE = {"STUB_CUDA_MISCOMPILES": "i32;stablehlo.add;stablehlo.subtract"}


def failure(gpu, env=None, flags="", status=1):
    return gpu.error(f"devices --device cuda {flags}".strip(), env=env, status=status)


def told(log, what):
    return re.findall(rf"^stub: {what} (.*)$", log, re.MULTILINE)


def test_the_client_gets_every_gpu_and_nine_tenths_of_its_memory(gpu):
    done = gpu.run("devices --device cuda", env={"STUB_CUDA_GPUS": "abc"})
    assert told(done.stderr, "visible_devices") == ["0 1 2"]
    assert told(done.stderr, "memory_fraction") == ["0.900000"]
    assert "Devices: 3 x" in done.stdout
    assert "for CUDA 13.0, cuBLAS 13.11.0, cuDNN 9.29.0" in done.stdout
    two = gpu("devices --device cuda --num-devices 2", env={"STUB_CUDA_GPUS": "abc"})
    assert told(two["log"], "visible_devices") == ["0 1"]
    assert "driver counts 1" in failure(gpu, flags="--num-devices 2", status=2)


@pytest.mark.parametrize(
    ("machine", "reason"),
    [(OLD_DRIVER, "driver 580 or later"), ({"STUB_CUDA_CAPABILITY": "70"}, "compute capability 7.5")],
)
def test_cuda_12_runs_where_13_cannot(gpu, tmp_path, machine, reason):
    message = failure(gpu, machine)
    assert reason in message
    assert "sculler devices --install cuda" in message
    link(tmp_path / "site", files_of(12))
    assert "xla_cuda12" in gpu("devices --device cuda", env=machine)["plugin"]
    assert "xla_cuda13" in gpu("devices --device cuda")["plugin"]


@pytest.mark.parametrize(("machine", "release"), [({}, 13), (OLD_DRIVER, 12)])
def test_what_is_fetched_suits_the_driver(gpu, tmp_path, machine, release):
    pip = tmp_path / "python"
    pip.write_text(
        f"#!{sys.executable}\n"
        "import os, shutil, sys, zipfile\n"
        "shutil.copy(sys.argv[-3], 'asked.txt')\n"
        "os.mkdir(sys.argv[-1])\n"
        "with zipfile.ZipFile(sys.argv[-1] + '/all.whl', 'w') as wheel:\n"
        f"    for name, file in { {name: str(file) for name, file in files_of(release).items()} }.items():\n"
        "        wheel.write(file, name)\n"
    )
    pip.chmod(0o755)
    env = machine | {"SCULLER_PLUGINS": "", "SCULLER_PYTHON": str(pip)}
    # A checkout that has NVIDIA's libraries needs nothing more for CUDA 13.
    if release == 13 and (WHEELS / "nvidia/cudnn").exists():
        pytest.skip("this checkout's own CUDA plugin is whole")
    plugin = gpu("devices --device cuda --install cuda", env=env)["plugin"]
    assert plugin.startswith(str(tmp_path / "cache"))
    pins = [line for line in (tmp_path / "asked.txt").read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"\S+==\S+ --hash=sha256:\w{64}", pin) for pin in pins)
    assert {f"jax-cuda{release}-pjrt", f"nvidia-cudnn-cu{release}"} <= {pin.split("==")[0] for pin in pins}
    assert not any(re.search(f"cu(da)?{25 - release}", pin) for pin in pins)


def test_a_driver_that_runs_no_plugin_is_told_so(gpu):
    for flags in ("", "--install cuda"):
        message = failure(gpu, {"STUB_CUDA_VERSION": "11040"}, flags)
        assert "driver 525 or later, and this one runs only CUDA 11.4" in message
        assert "--install" not in message
    assert "cuInit with error 100 (no CUDA-capable device" in failure(gpu, {"STUB_CUDA_GPUS": ""})


@pytest.mark.parametrize("stem", ["cudart", "nvrtc", "cublas", "cudnn", "nccl"])
def test_a_broken_library_stops_the_start(gpu, tmp_path, stem):
    (tmp_path / "empty").touch()
    (name,) = (name for name in files_of(13) if f"lib{stem}" in name)
    link(tmp_path / "site", {name: tmp_path / "empty"})
    assert re.search(f"does not open .*lib{stem}", failure(gpu, {"STUB_CUDA_GPUS": "ab"}))
    assert (gpu.run("devices --device cuda").returncode == 0) == (stem == "nccl")


def test_a_driver_without_nvml_is_told_so(gpu, tmp_path):
    (tmp_path / "empty").touch()
    link(tmp_path / "driver", {"libnvidia-ml.so.1": tmp_path / "empty"})
    assert "NVML does not open" in failure(gpu)


def test_the_libraries_versions_are_checked(gpu):
    assert "cuDNN is 9.8.0, and the plugin needs 9.12.0" in failure(gpu, {"STUB_CUDNN": "9.8.0"})
    for capability, cublas, warns in (
        ("100", "13.1.0", True),
        ("100", "13.2.0", False),
        ("90", "13.1.0", False),
    ):
        log = gpu("devices --device cuda", env={"STUB_CUDA_CAPABILITY": capability, "STUB_CUBLAS": cublas})[
            "log"
        ]
        assert ("can corrupt results" in log) == warns


def test_a_gpu_that_does_not_start_stops_the_run(gpu):
    assert "only 7 of 8 GPUs started" in failure(gpu, {"STUB_CUDA_GPUS": "abcdefgh", "STUB_CUDA_BROKEN": "1"})


def test_the_real_plugin_takes_the_options_and_logs_why_a_gpu_did_not_start(gpu, tmp_path):
    link(tmp_path / "site", files_of(13, WHEELS / "jax_plugins/xla_cuda13/xla_cuda_plugin.so"))
    reason = "Failed to create stream executor for device CUDA:0"
    assert reason in gpu.run("devices --device cuda").stderr
    assert reason not in gpu.run("devices --device cuda", env={"TF_CPP_MIN_LOG_LEVEL": "3"}).stderr


def logs_of_hosts(gpu, seen, flags=""):
    """The stub plugin knows of no other hosts, so a run ends once its clients are made."""
    hosts = [
        gpu.start(f"devices --device cuda {flags}".strip(), env=own | {"STUB_CUDA_GPUS": letters})
        for own, letters in zip(variables(len(seen)), seen, strict=True)
    ]
    return [host.finish(60).stderr for host in hosts]


@pytest.mark.parametrize(
    ("seen", "flags", "taken"),
    [
        (["abcd", "abcd"], "", ["0 1", "2 3"]),
        (["abcd", "abcd"], "--num-devices 1", ["0", "1"]),
        (["ab", "cd"], "", ["0 1", "0 1"]),  # As with SLURM's --gpus-per-task.
        (["ab", "ba"], "", ["0", "0"]),
        (["ab", "cd", "ab", "cd"], "", ["0", "0", "1", "1"]),
    ],
)
def test_processes_divide_only_the_gpus_that_they_share(gpu, seen, flags, taken):
    assert [told(log, "visible_devices") for log in logs_of_hosts(gpu, seen, flags)] == [
        [own] for own in taken
    ]


@pytest.mark.parametrize(
    ("seen", "flags", "words"),
    [
        (["a", "a"], "", "there are only 1"),
        (["ab", "bc"], "", "hosts 0 and 1 would use the same GPU"),
        (["abc", "abc"], "--num-devices 2", "2 processes share 3 GPUs; leave it out"),
        (["abc", "abc"], "", "leaves 1 idle"),
    ],
)
def test_gpus_that_do_not_divide_are_reported(gpu, seen, flags, words):
    assert words in logs_of_hosts(gpu, seen, flags)[0]


def test_the_caches_tell_drivers_and_libraries_apart(gpu, tmp_path):
    def first_program(env):
        log = gpu.run("devices --device cuda --self-test", env=env | WRONG_AT_ONCE).stderr
        return told(log, "program"), told(log, "tuning")

    runs = [first_program({})]
    assert first_program({})[0] == ["loaded"]
    changes = ({"STUB_CUDNN": "9.29.1"}, {"STUB_CUBLAS": "13.12.0"}, {"STUB_CUDA_VERSION": "13010"})
    runs += map(first_program, changes)
    (tmp_path / "libcuda.so.580.99").write_bytes(DRIVER.read_bytes())
    link(tmp_path / "driver", {"libcuda.so.1": tmp_path / "libcuda.so.580.99"})
    runs.append(first_program({}))
    assert [programs for programs, _ in runs] == [["compiled"]] * 5
    assert len({folders[0] for _, folders in runs}) == 5


def test_the_self_test_finds_wrong_kernels_and_claims_only_what_it_checked(gpu, tmp_path):
    # This one also spoils the programs that compare overrides, so it has a cache of its own.
    everywhere = {
        "STUB_CUDA_MISCOMPILES": "bf16;stablehlo.add;stablehlo.subtract",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    assert "of bfloat16 failed" in failure(gpu, everywhere, "--self-test")
    for mistake, words in (
        ("2x3x16x16;stablehlo.add;stablehlo.subtract", "of attention failed: in float32, biased"),
        # The taps are not mirrored, at a size that the override's own comparison does not try.
        (
            "Depthwise<2, 16, 2, 5, 2, 1,;kPadding - (i;kPadding + (i",
            "the gradient of strided_depthwise.input",
        ),
    ):
        assert words in failure(gpu, {"STUB_CUDA_MISCOMPILES": mistake}, "--self-test")
        # The programs before the wrong one need not be compiled again.
        max(
            (tmp_path / "cache/sculler/programs").iterdir(), key=lambda file: file.stat().st_mtime_ns
        ).unlink()

    claims = gpu("devices --device cuda --self-test")["self_test"]
    assert "nothing was exchanged" in claims["collectives"]
    assert "sharded" not in claims["checkpoint"]
    # The stub runs sculler's kernels in an emulator, and has no cuDNN.
    outcomes = claims["overrides"].split("; ")
    assert len(outcomes) == 8
    assert [text.split()[0] for text in outcomes if "of its portable form" not in text] == ["cudnn_attention"]
    assert all("in bfloat16" in claims[name] for name in ("bfloat16", "attention", "grouped_convolutions"))


def test_an_override_is_compared_once_and_dropped_if_it_differs(gpu, colours, tmp_path):
    def trained(flags="", env=None):
        line = "train colours --model mnist_cnn --preset none --epochs 1 -b 8 --device cuda"
        result = gpu(f"{line} {flags}".strip(), env=env)
        return result["epochs"][0]["eval_loss"], result["log"]

    expected, log = trained("--kernels portable")
    programs = len(told(log, "program"))
    loss, log = trained(env={"STUB_CUDA_MISCOMPILES": "ui8;stablehlo.select;stablehlo.select_wrongly"})
    assert re.search("warning: the GPU's max_pooling is not used.*compiling", log)
    assert loss == expected
    loss, log = trained(env={"STUB_CUDA_MISCOMPILES": "direction GT;direction GT;direction LT"})
    assert re.search("max_pooling is not used.*differs from the portable form", log)
    assert loss == expected

    for file in (tmp_path / "cache/sculler/programs").iterdir():
        file.unlink()
    first, second = trained(), trained()
    assert "is not used" not in first[1]
    assert first[0] == second[0] == pytest.approx(expected, rel=1e-5)
    assert [len(told(log, "program")) for _, log in (first, second)] == [programs + 2, programs]


def test_a_share_of_the_memory_can_be_asked_for(gpu):
    log = gpu.run("devices --device cuda", env={"XLA_CLIENT_MEM_FRACTION": ".25"}).stderr
    assert told(log, "memory_fraction") == ["0.250000"]
    assert "such as 0.5" in failure(gpu, {"XLA_CLIENT_MEM_FRACTION": "50%"})
