"""Whole steps with the GPU's overrides, whose kernels the stub emulates, against their portable forms."""

import numpy as np
import pytest
from safetensors.numpy import load_file


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        ("--model resnet10t --grad-checkpointing --grad-accum-steps 2 --sync-bn", 1e-3),
        ("--model mobilenetv3_small_050 --attack pgd", 1e-3),
        ("--model convnext_atto --drop-path 0.2 --shard-weights", 1e-3),
        ("--model vit_tiny_patch16_224 --amp --amp-dtype float16 --grad-checkpointing", 2e-2),
    ],
)
def test_gradients_on_two_gpus(gpu, colours, tmp_path, flags, tolerance):
    def gradients(more):
        line = f"train colours --device cuda --preset none --img-size 32 -b 4 --max-steps 1 {flags} {more}"
        result = gpu(line.strip(), env={"STUB_CUDA_GPUS": "ab"})
        assert "is not used" not in result["log"]
        state = load_file(tmp_path / result["output"] / "last.safetensors")
        return np.concatenate([state[name].ravel() for name in state if name.startswith("optimizer.")])

    found, expected = gradients(""), gradients("--kernels portable")
    assert 0 < np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)
