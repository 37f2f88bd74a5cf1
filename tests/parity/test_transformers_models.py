"""Against transformers. Resizing is within a level of Pillow's, so models are compared without it."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from picture_probe import Picture, encoded
from PIL import Image
from real_data import real_data
from timm.data import create_transform, resolve_data_config
from toy_data import write_colours

import onnx

PUBLISHED = ["facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"]


@pytest.fixture
def photos():
    return [Image.open(path).convert("RGB") for path in sorted(real_data("imagenet-500").glob("*/*"))[::100]]


def write_unresized(sculler, photos, preprocessing):
    """Pictures that need only be cropped, by margins that include those that timm rounds otherwise."""
    side = int(preprocessing["input_size"][1] / preprocessing["crop_pct"])
    extra = 0 if preprocessing["crop_mode"] == "squash" else 1
    pictures = [photo.resize((side + extra * number, side)) for number, photo in enumerate(photos)]
    (sculler.folder / "pictures").mkdir()
    for number, picture in enumerate(pictures):
        picture.save(sculler.folder / f"pictures/{number}.png")
    return pictures


def predicted(sculler, kind, *flags):
    rows = sculler("predict pictures -b 5 --topk 0 --output-type", kind, *flags)["predictions"]
    return np.array([row[kind] for row in sorted(rows, key=lambda row: row["filename"])])


def expect_close(found, expected):
    error = (np.abs(found - expected).max(1) / np.ptp(expected, axis=1)).max()
    print(f"{error:.1e} of the range")
    assert error < 1e-4


def expect_same_pixels(photos, processor, preprocessing):
    _, height, width = preprocessing["input_size"]
    settings = {key: preprocessing[key] for key in ("crop_pct", "crop_mode", "interpolation")}
    for photo in photos:
        ours = Picture(encoded(photo)).for_evaluation(height=height, width=width, **settings)
        theirs = processor(photo, do_rescale=False, do_normalize=False).pixel_values[0]
        assert np.abs(ours - np.moveaxis(np.float32(theirs), 0, -1)).max() <= 1


@torch.no_grad()
def compare(sculler, photos, location, *flags, **processing):
    config = transformers.AutoConfig.from_pretrained(location)
    model = getattr(transformers, config.architectures[0]).from_pretrained(location).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(location, backend="pil", **processing)
    exported = onnx.load(sculler.folder / sculler("export a.onnx", *flags)["output"])
    preprocessing = json.loads({entry.key: entry.value for entry in exported.metadata_props}["preprocessing"])
    expect_same_pixels(photos, processor, preprocessing)

    outputs = model(**processor(write_unresized(sculler, photos, preprocessing), return_tensors="pt"))
    if "logits" in outputs:
        expect_close(predicted(sculler, "logit", *flags), outputs.logits.numpy())
    else:
        features = outputs.pooler_output if config.model_type == "resnet" else outputs.last_hidden_state[:, 0]
        expect_close(predicted(sculler, "embedding", *flags), features.flatten(1).numpy())


@pytest.mark.parametrize("repository", PUBLISHED)
def test_published_models(sculler, photos, repository):
    compare(sculler, photos, repository, f"--model hf-hub:{repository}")


def test_dinov2_at_another_size(sculler, photos):
    flags = f"--model hf-hub:{PUBLISHED[0]} --img-size 98"
    compare(sculler, photos, PUBLISHED[0], flags, size={"shortest_edge": 112}, crop_size=98)


@pytest.mark.parametrize("kind", ["ViTModel", "ViTForImageClassification", "ResNetModel"])
def test_what_transformers_saves_now(sculler, photos, kind):
    torch.manual_seed(0)
    if kind.startswith("ViT"):
        sizes = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
        config = transformers.ViTConfig(image_size=48, num_labels=10, **sizes)
        processor = transformers.ViTImageProcessorPil(size=48)
    else:
        config = transformers.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512]
        )
        processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 60}, crop_pct=0.9)
    getattr(transformers, kind)(config).save_pretrained(sculler.folder / "saved")
    processor.save_pretrained(sculler.folder / "saved")
    compare(sculler, photos, sculler.folder / "saved", "--model local-dir:saved")


@pytest.mark.parametrize("repository", PUBLISHED)
@torch.no_grad()
def test_timm_opens_a_model_trained_from_one(sculler, photos, repository):
    write_colours(sculler.folder / "data", per_class=2)
    flags = "--pretrained --img-size 112 --preset none --opt sgd --lr 1e-3 --warmup-epochs 0 -b 2 --epochs 1"
    best = sculler.folder / sculler(f"train data --model hf-hub:{repository}", flags)["output"] / "model_best"
    model = timm.create_model(f"local-dir:{best}", pretrained=True).eval()
    preprocessing = resolve_data_config(model=model)
    transform, pictures = create_transform(**preprocessing), write_unresized(sculler, photos, preprocessing)
    expected = model(torch.stack([transform(picture) for picture in pictures])).numpy()
    expect_close(predicted(sculler, "logit", "--checkpoint", best), expected)
