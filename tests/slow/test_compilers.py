"""Whole models through the real compilers, which takes minutes for each."""

import re
import subprocess

import pytest
from command import NO_NETWORK, needs_libtpu, targets
from real_data import ROOT

PTXAS = ROOT / ".deps/wheels/nvidia/cu13/bin/ptxas"
FAMILIES = re.findall(r"EACH\((\w+)\)", (ROOT / "src/models/families.h").read_text())
MEMBERS = {
    "resnet": "resnet10t",
    "vit": "vit_tiny_patch16_224",
    "clip": "vit_xsmall_patch16_clip_224",
    "siglip": "vit_base_patch32_siglip_256",
    "dinov3": "vit_small_patch16_dinov3",
    "eva": "eva02_tiny_patch14_224",
    "pe": "vit_pe_core_tiny_patch16_384",
    "convnext": "convnext_atto",
    "efficientnet": "efficientnet_b0",
    "mobilenet": "mobilenetv3_small_050",
    "mobilenet_v4": "mobilenetv4_hybrid_medium_075",
    "regnet": "regnety_002",
    "mixer": "mixer_s32_224",
    "swin": "swin_tiny_patch4_window7_224",
    "xcit": "xcit_nano_12_p16_224",
    "mnist": "mnist_cnn",
    "whitened_cnn": "whitened_cnn_small",
    "crnn": "crnn",
}


def compiled(sculler, target, flags):
    result = sculler("compile --amp -b 8 --target", target, flags, under=NO_NETWORK)
    assert result["fits"]
    return result


def test_no_family_is_missing():
    assert set(MEMBERS) == set(FAMILIES)


@needs_libtpu
@pytest.mark.parametrize("model", MEMBERS.values())
def test_a_member_of_each_family(sculler, model):
    compiled(sculler, "v5e-4", f"--num-devices 1 --img-size 32 --model {model}")


@pytest.mark.parametrize("model", MEMBERS.values())
def test_a_member_of_each_family_on_an_h100(sculler, model, tmp_path):
    """At its own size, since what replaces an operation on a GPU depends on its shapes."""
    compiled(sculler, "h100", f"--num-devices 1 --model {model} --emit step.mlir")
    # Only the driver would assemble sculler's own kernels.
    for escaped in set(re.findall(r'kernel_data = "(.*?)"', (tmp_path / "step.mlir").read_text())):
        (tmp_path / "kernel.ptx").write_text(re.sub(r"\\(..)", lambda code: chr(int(code[1], 16)), escaped))
        subprocess.run([PTXAS, "-arch=sm_90", "kernel.ptx"], cwd=tmp_path, check=True)


@needs_libtpu
@pytest.mark.parametrize(
    ("target", "devices"), [("v4-64", 32), ("v5e-256", 256), ("v5e-16 --num-slices 2", 32)]
)
def test_pods(sculler, target, devices):
    assert compiled(sculler, target, "--model resnet18 --img-size 64")["devices"] == devices


@pytest.mark.parametrize("target", targets("v5e-8", "h100"))
def test_sharding_saves_most_of_the_optimizers_memory(sculler, target):
    flags = "--model vit_small_patch16_224 --img-size 32 --opt adamw"
    whole, sharded = (
        compiled(sculler, target, flags + more)["memory_bytes"] for more in ("", " --shard-optimizer")
    )
    moments = 2 * 4 * 22e6
    print(f"{whole} bytes, and {sharded} sharded: {(whole - sharded) / moments:.0%} of the moments less")
    assert whole - sharded > moments / 2


def test_sharded_weights_leave_a_vit_l_a_third_of_its_memory(sculler):
    flags = "--model vit_large_patch16_224 --opt adamw"
    whole, sharded = (
        compiled(sculler, "h100", flags + more)["memory_bytes"] for more in ("", " --shard-weights")
    )
    print(f"{whole} bytes, and {sharded} sharded")
    assert sharded <= 0.35 * whole
    # No device can have held all the weights, or all their gradients, beside its part of the state.
    weights = 4 * 304e6
    assert sharded < 3 * weights / 8 + weights / 2


@pytest.mark.parametrize(
    ("flags", "kernels", "gigabytes"),
    [("--model resnet50 -b 256", 1055, 95), ("--model vit_base_patch16_224 -b 128 --opt adamw", 911, 70)],
)
def test_steps_have_no_more_kernels_and_traffic_than_in_jax(sculler, flags, kernels, gigabytes):
    result = compiled(sculler, "h100", f"{flags} --num-devices 1")
    assert result["kernels"] <= kernels
    assert result["traffic_bytes"] <= gigabytes * 1e9


@pytest.mark.parametrize("target", targets("v3-8", "h100"))
def test_crnn(sculler, target):
    compiled(sculler, target, "--model crnn")


@pytest.mark.parametrize("target", targets("v4-32", "h100"))
def test_pgd_on_a_vit(sculler, target):
    compiled(sculler, target, "--model vit_tiny_patch16_224 --img-size 64 --attack pgd")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--img-size 128 -b 16384 --num-devices 1", "--batch-size"),
        ("--img-size 1800 -b 1 --opt adamw --model-ema", "--shard-weights"),
    ],
)
def test_compile_names_flags_with_which_a_step_fits(sculler, flags, remedy):
    command = f"compile --target h100 --model mnist_cnn {flags}"
    large = sculler(command, under=NO_NETWORK)
    assert not large["fits"]
    assert large["fits_with"].startswith(remedy)
    mended = sculler(command, large["fits_with"], under=NO_NETWORK)
    assert (mended["fits"], mended["global_batch_size"]) == (True, large["global_batch_size"])
