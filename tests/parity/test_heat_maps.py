"""Heat maps beside the grad-cam package's, on published weights."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from pytorch_grad_cam import GradCAM
from real_data import real_data


def as_grid(tokens):
    return tokens[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("name", "layer", "reshape"),
    [
        ("resnet18", "layer4", None),
        ("convnext_atto", "stages.3", None),
        ("mobilenetv3_large_100", "blocks", None),
        ("vit_tiny_patch16_224", "blocks.11.norm1", as_grid),
        ("densenet121", "features", None),
    ],
)
def test_maps_are_grad_cams(sculler, tmp_path, name, layer, reshape):
    model = timm.create_model(name, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**config)
    photos = sorted(real_data("imagenet-500").glob("*/*"))[::125]
    sculler("predict", *photos, "--model", name, "--heat-maps maps")
    pictures = torch.stack([transform(Image.open(photo).convert("RGB")) for photo in photos])
    theirs = GradCAM(model, [model.get_submodule(layer)], reshape_transform=reshape)(pictures, targets=None)
    for photo, expected in zip(photos, theirs, strict=True):
        (file,) = (tmp_path / "maps").rglob(f"{photo.name}.map.png")
        correlation = np.corrcoef(np.asarray(Image.open(file)).ravel(), expected.ravel())[0, 1]
        print(name, correlation)
        assert correlation > 0.99
