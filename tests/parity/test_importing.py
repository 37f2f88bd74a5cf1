"""Imported models through the command."""

import json
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from onnx_files import assert_gives_predicts_logits
from PIL import Image
from real_data import real_data
from safetensors.torch import load_file
from toy_data import assert_identical, state_of, write_colours

SIZE = 64
MODULES = {
    "densenet121": lambda: timm.create_model("densenet121", num_classes=3),
    "maxvit_tiny_tf_224": lambda: timm.create_model("maxvit_tiny_tf_224", num_classes=3, img_size=SIZE),
    "torchvision.models:resnet18": lambda: torchvision.models.resnet18(num_classes=3),
}


@pytest.fixture(scope="session")
def environment(environment):
    return {**environment, "SCULLER_PYTHON": sys.executable}


def assert_predicts_as(module, sculler, folder):
    """On the pictures that assert_gives_predicts_logits left."""
    config = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    pixels = np.array([Image.open(path) for path in sorted((sculler.folder / "noise").iterdir())])
    x = torch.tensor((pixels / 255 - config["mean"]) / config["std"]).float().permute(0, 3, 1, 2)
    rows = sculler(
        "predict noise --topk 0 --output-type logit --crop-pct 1 --amp --amp-dtype float32 --checkpoint",
        folder,
    )
    expected = module.eval()(x).detach().numpy()
    assert np.abs([row["logit"] for row in rows["predictions"]] - expected).max() < 1e-4 * np.ptp(expected)


@pytest.mark.parametrize("source", MODULES)
def test_it_trains_resumes_exports_and_goes_back(sculler, tmp_path, source):
    write_colours(tmp_path / "data", per_class=13, size=SIZE)
    sculler(f"import {source} first --num-classes 3 --img-size {SIZE} --crop-pct 1")
    # From here on, as on a pod, there is no PyTorch.
    sculler.environment = sculler.environment | {"SCULLER_PYTHON": "/nonexistent"}
    flags = (
        "train data --model local-dir:first --initial-checkpoint first --device cpu --num-devices 2 "
        "--global-batch-size 7 --amp --amp-dtype bfloat16 --opt adamw --lr 1e-3 --warmup-epochs 0 "
        "--layer-decay 0.8 --freeze-epochs 1 --drop 0.2 --epochs 3"
    )
    whole = sculler(flags, "--experiment whole")
    assert whole["epochs"][-1]["train_loss"] < whole["epochs"][0]["train_loss"]

    sculler(flags, "--experiment frozen --max-steps 4")
    first, frozen = (
        load_file(tmp_path / "first/model.safetensors"),
        state_of(sculler, {"output": "output/train/frozen"}),
    )
    stem = next(name for name in first if first[name].shape[1:2] == (3,) and first[name].ndim == 4)
    assert np.array_equal(frozen[f"model.{stem}"], first[stem])
    assert not np.array_equal(state_of(sculler, whole)[f"model.{stem}"], first[stem])

    sculler(flags, "--experiment halves --max-steps 6")
    resumed = sculler("train --resume output/train/halves --max-steps 99")
    assert_identical(state_of(sculler, resumed), state_of(sculler, whole))

    best = tmp_path / whole["output"] / "model_best"
    assert_gives_predicts_logits(sculler, f"--checkpoint {best}", predicting=["--amp --amp-dtype float32"])
    module = MODULES[source]()
    module.load_state_dict(load_file(best / "model.safetensors"), strict=True)
    assert_predicts_as(module, sculler, best)


DRAWING = """
import timm, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.path = torch.nn.Dropout(0.5), timm.layers.DropPath(0.5)
        self.head = torch.nn.Linear(3, 3)
        self.register_buffer("dropped", torch.zeros(64))
        self.register_buffer("paths", torch.zeros(16))

    def forward(self, x):
        if self.training:
            self.dropped = self.drop(x.new_ones(len(x), 64))[0]
            self.paths = self.path(x.new_ones(16 * len(x), 1))[:16, 0]
        return self.head(x.mean((2, 3)))
"""


def test_draws_differ_from_step_to_step_and_from_device_to_device(sculler, tmp_path):
    """A device's masks are 0 or 2, and the buffers hold the mean of two."""
    write_colours(tmp_path / "data", per_class=40)
    (tmp_path / "net.py").write_text(DRAWING)
    sculler("import net.py:Net net --img-size 16")
    flags = "train data --model local-dir:net --device cpu --num-devices 2 -b 16 --max-steps"
    first, second = (state_of(sculler, sculler(flags, steps)) for steps in (1, 2))
    for name in ("model.dropped", "model.paths"):
        assert set(first[name]) == set(second[name]) == {0, 1, 2}
        assert not np.array_equal(first[name], second[name])


def test_a_name_is_imported_once_and_timm_opens_the_result(sculler, tmp_path):
    write_colours(tmp_path / "data", per_class=5, size=32)
    flags = "train data --model vit_relpos_small_patch16_224 --model-kwargs depth=2 --img-size 32"
    flags += " -b 4 --max-steps 1 --drop-path 0.1 --grad-checkpointing --model-ema --crop-pct 1"
    run = sculler(flags)
    again = sculler(flags, env={"SCULLER_PYTHON": "/nonexistent"})
    assert ("Importing" in run["log"], "Importing" in again["log"]) == (True, False)
    best = tmp_path / run["output"] / "model_best"
    assert_gives_predicts_logits(sculler, f"--checkpoint {best}")
    assert_predicts_as(timm.create_model(f"local-dir:{best}", pretrained=True), sculler, best)


def test_timms_own_files_of_a_model_that_is_not_native(sculler, tmp_path):
    write_colours(tmp_path / "data", per_class=5, size=32)
    module = timm.create_model("starnet_s050", num_classes=3)
    timm.models._hub.save_for_hf(module, tmp_path / "saved", safe_serialization=True)
    torch.save({"arch": "starnet_s050", "state_dict": module.state_dict()}, tmp_path / "saved.pth.tar")
    for source in ("--model local-dir:saved --pretrained", "--initial-checkpoint saved.pth.tar"):
        run = sculler(
            "train data --img-size 32 -b 4 --max-steps 1 --opt sgd --lr 0 --warmup-epochs 0", source
        )
        weights = state_of(sculler, run)
        assert all(
            np.array_equal(weights[f"model.{key}"], p.detach()) for key, p in module.named_parameters()
        )


def test_published_weights_score_as_in_timm(sculler):
    data, class_map = real_data("imagenet-500"), real_data("imagenet-classes.txt")
    model = timm.create_model("densenet121", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=model, use_test_size=True)
    dataset = timm.data.create_dataset("", str(data), class_map=str(class_map))
    loader = timm.data.create_loader(dataset, batch_size=10, use_prefetcher=False, num_workers=1, **config)
    with torch.no_grad():
        expected = 100 * sum((model(x).argmax(1) == label).sum().item() for x, label in loader) / len(dataset)
    score = sculler("validate", data, "--model densenet121 -b 10 --class-map", class_map)
    print(f"top-1 {score['top1']}, timm {expected}")
    assert abs(score["top1"] - expected) <= 0.6 + 1e-9
