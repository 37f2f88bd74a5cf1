"""Models as transformers saves them. tests/parity compares with transformers itself."""

import json
import re

import numpy as np
import onnxruntime
import pytest
from command import BUILD
from onnx_files import write_noise
from PIL import Image
from safetensors.numpy import load_file, save_file
from stored_models import tiny_weights, write_folder
from toy_data import write_colours

VIT = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "hidden_size": 192,
    "num_attention_heads": 3,
    "intermediate_size": 768,
    "id2label": {str(place): f"class {place}" for place in range(10)},
}
DINOV2 = {
    "model_type": "dinov2",
    "architectures": ["Dinov2Model"],
    "hidden_size": 384,
    "num_attention_heads": 6,
}
RESNET = {
    "model_type": "resnet",
    "architectures": ["ResNetForImageClassification"],
    "layer_type": "basic",
    "depths": [2, 2, 2, 2],
    "hidden_sizes": [64, 128, 256, 512],
}

ENCODER_NAMES = {
    "^cls_token": "embeddings.cls_token",
    "^pos_embed": "embeddings.position_embeddings",
    "^patch_embed.proj": "embeddings.patch_embeddings.projection",
    "^blocks": "encoder.layer",
    "attn.qkv": "attention.attention.qkv",
    "attn.proj": "attention.output.dense",
    "^norm": "layernorm",
}
VIT_NAMES = ENCODER_NAMES | {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
    "^(?!head)": "vit.",
    "^head": "classifier",
}
DINOV2_NAMES = ENCODER_NAMES | {r"ls(\d).gamma": r"layer_scale\1.lambda1"}
RESNET_NAMES = {
    "^(conv1|bn1)": r"resnet.embedder.embedder.\1",
    r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
    r"(?<=\d\.)(conv|bn)(\d)": lambda found: f"layer.{int(found[2]) - 1}.{found[1]}1",
    "downsample.0": "shortcut.conv1",
    "downsample.1": "shortcut.bn1",
    "conv1": "convolution",
    "bn1": "normalization",
    "^fc": "classifier.1",
}


def renamed(weights, names):
    result = {}
    for name, value in weights.items():
        for pattern, replacement in names.items():
            name = re.sub(pattern, replacement, name)
        if "qkv" in name:
            roles = zip(("query", "key", "value"), np.split(value, 3), strict=True)
            result |= {name.replace("qkv", role): part for role, part in roles}
        else:
            result[name] = value
    return result


def write_model(folder, config, processor, weights=None):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    if processor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    if weights:
        save_file(weights, folder / "model.safetensors")


def exported(sculler, *flags):
    """The outputs for one picture of noise, and the metadata."""
    session = onnxruntime.InferenceSession(sculler.folder / sculler("export a.onnx", *flags)["output"])
    (given,) = session.get_inputs()
    picture = np.random.RandomState(0).rand(1, *given.shape[1:]).astype(np.float32)
    return session.run(None, {given.name: picture})[0], session.get_modelmeta().custom_metadata_map


def preprocessing(metadata):
    found = json.loads(metadata["preprocessing"])
    return [found[key] for key in ("input_size", "crop_pct", "crop_mode", "interpolation", "mean", "std")]


def test_a_vit(sculler):
    flags = write_noise(sculler, "vit_tiny_patch16_224", 32)
    weights = renamed(load_file(sculler.folder / "noise.safetensors"), VIT_NAMES)
    write_model(sculler.folder / "vit", VIT | {"layer_norm_eps": 0.1}, {"size": 32}, weights)
    outputs, metadata = exported(sculler, "--model local-dir:vit")
    assert np.array_equal(outputs, exported(sculler, flags, "--model-kwargs norm_eps=0.1")[0])
    assert not np.allclose(outputs, exported(sculler, flags)[0], atol=1e-3)
    assert preprocessing(metadata) == [[3, 32, 32], 1, "squash", "bilinear", [0.5] * 3, [0.5] * 3]
    assert json.loads(metadata["labels"]) == list(VIT["id2label"].values())

    del weights["vit.encoder.layer.3.attention.attention.key.bias"]
    write_model(sculler.folder / "part", VIT, {"size": 32}, weights)
    assert "it has no blocks.3.attn.key.bias" in sculler.error("export a.onnx --checkpoint part")


def test_a_resnet_with_imagenets_words(sculler):
    tables = BUILD.parent / ".deps/wheels/timm/data/_info"
    words = dict(
        line.split("\t") for line in (tables / "imagenet_synset_to_lemma.txt").read_text().splitlines()
    )
    synsets = (tables / "imagenet_synsets.txt").read_text().split()
    config = RESNET | {"id2label": {place: words[synset] for place, synset in enumerate(synsets)}}
    processor = {"size": {"shortest_edge": 64}, "crop_pct": 0.9, "do_normalize": False}
    flags = write_noise(sculler, "resnet18", 64)
    weights = load_file(sculler.folder / "noise.safetensors")
    weights |= {name: np.concatenate([weights[name]] * 100) for name in ("fc.weight", "fc.bias")}
    save_file(weights, sculler.folder / "noise.safetensors")
    write_model(sculler.folder / "resnet", config, processor, renamed(weights, RESNET_NAMES))
    outputs, metadata = exported(sculler, "--checkpoint resnet")
    assert np.array_equal(outputs, exported(sculler, flags, "--mean 0 --std 1")[0])
    share = pytest.approx(64 / 71)
    assert preprocessing(metadata) == [[3, 64, 64], share, "center_floor", "bicubic", [0] * 3, [1] * 3]
    assert json.loads(metadata["labels"]) == synsets


def test_dinov2s_positions_are_resampled_once_from_those_that_it_learnt(sculler):
    flags = write_noise(sculler, "vit_small_patch14_dinov2", 56).replace("56", "28")
    weights = load_file(sculler.folder / "noise.safetensors")
    weights = {name: value for name, value in weights.items() if not name.startswith("head.")}
    unused = {"embeddings.mask_token": np.zeros((1, 384), np.float32)}
    processor = {"size": 48, "crop_size": 42, "image_mean": 0.5, "image_std": 0.5}
    write_model(sculler.folder / "dino", DINOV2, processor, renamed(weights, DINOV2_NAMES) | unused)

    # Bicubic interpolation from 4 to 2, with no antialiasing.
    halving = np.float32([[16, 19, -3, 0], [0, -3, 19, 16]]) / 32
    token, patches = np.split(weights["pos_embed"], [1], axis=1)
    weights["pos_embed"] = np.concatenate([token, np.kron(halving, halving) @ patches], axis=1)
    save_file(weights, sculler.folder / "noise.safetensors")
    expected = exported(sculler, flags, "--mean 0.5 --std 0.5")[0]
    assert exported(sculler, "--checkpoint dino --img-size 28")[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("config", "processor", "cause"),
    [
        ({"model_type": "bert"}, {}, 'config.json: model_type is "bert"'),
        (VIT | {"hidden_act": "gelu_new"}, {}, 'hidden_act is "gelu_new"'),
        (VIT | {"layer_norm_eps": 0}, {}, "layer_norm_eps is 0"),
        (VIT | {"num_attention_heads": 6}, {}, "no built-in vit has hidden_size 192"),
        (VIT | {"problem_type": "regression"}, {}, 'problem_type is "regression"'),
        (VIT | {"id2label": {"1": "a", "2": "b"}}, {}, "not as transformers writes it"),
        (DINOV2 | {"architectures": ["Dinov2ForImageClassification"]}, {}, "architectures is"),
        (RESNET | {"downsample_in_first_stage": True}, {}, "downsample_in_first_stage is true"),
        (
            RESNET | {"layer_type": "bottleneck", "downsample_in_bottleneck": True},
            {},
            "in_bottleneck is true",
        ),
        (VIT, None, "preprocessor_config.json"),
        (VIT, {"resample": 1}, "preprocessor_config.json: resample is 1"),
        (VIT, {"rescale_factor": 1}, "rescale_factor is 1"),
        (VIT, {"image_std": [1, 2]}, "image_std is [1,2]"),
        (VIT, {"size": {"shortest_edge": 224}}, "size is"),
        (VIT, {"image_processor_type": "CLIPImageProcessor"}, "image_processor_type is"),
        (DINOV2, {"crop_size": 300}, "crop_size is 300"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_the_weights_are_read(sculler, config, processor, cause):
    write_model(sculler.folder / "model", config, processor)
    assert cause in sculler.error("export a.onnx --model local-dir:model")


def test_scoring_follows_transformers_and_training_follows_timm(tiny):
    write_folder(tiny.folder / "floor", tiny_weights(3), crop_mode="center_floor")
    (tiny.folder / "pictures").mkdir()
    wide = np.random.RandomState(0).randint(0, 256, (8, 11, 3), np.uint8)
    for name, pixels in (("floor", wide[:, 1:9]), ("even", wide[:, 2:10]), ("wide", wide)):
        Image.fromarray(pixels).save(tiny.folder / f"pictures/{name}.png")
    rows = tiny("predict pictures --checkpoint floor --topk 0 --output-type logit")["predictions"]
    logits = {row["filename"]: row["logit"] for row in rows}
    assert logits["wide.png"] == logits["floor.png"] != logits["even.png"]

    card = tiny.folder / "floor/config.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"model_args": {"norm_eps": 1e-12}}))
    write_colours(tiny.folder / "data", per_class=4, size=8)
    run = tiny("train data --model local-dir:floor --pretrained --preset none -b 2 --epochs 1")
    config = json.loads((tiny.folder / run["output"] / "model_best/config.json").read_text())
    assert "model_args" not in config
    assert config["pretrained_cfg"]["crop_mode"] == "center"
