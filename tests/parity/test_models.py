import json

import numpy as np
import pytest
import timm
import timm_models
import torch
from huggingface_hub import hf_hub_download
from model_agreement import assert_agrees, perturbed, pictures, pictures_clear_of_kinks
from model_probe import descriptions, probe
from real_data import real_data
from safetensors.numpy import load_file, save_file
from timm.data import create_dataset, create_loader, resolve_data_config
from timm.layers import resample_abs_pos_embed
from timm.models._hub import save_for_hf
from toy_data import write_colours

# Small members with each kind of block. Odd and unequal sides bring out mistakes in padding and layout.
MEMBERS = {
    "seresnet18": (64, 64),
    "seresnext26t_32x4d": (72, 56),
    "vit_tiny_patch16_224": (48, 64),
    "deit_tiny_distilled_patch16_224": (32, 32),
    "deit3_small_patch16_224": (32, 48),
    "vit_small_patch14_reg4_dinov2": (30, 42),
    "vit_xsmall_patch16_clip_224": (32, 48),
    "vit_base_patch32_clip_quickgelu_224": (32, 64),
    "vit_base_patch32_siglip_256": (64, 96),
    "vit_base_patch16_siglip_gap_224": (32, 48),
    "vit_small_patch16_dinov3": (32, 48),
    "vit_small_plus_patch16_dinov3_qkvb": (48, 32),
    "eva02_tiny_patch14_224": (42, 56),
    "eva02_base_patch16_clip_224": (32, 48),
    "vit_pe_core_tiny_patch16_384": (48, 64),
    "vit_pe_spatial_tiny_patch16_512": (48, 32),
    "convnext_atto_ols": (64, 72),
    "convnextv2_atto": (64, 64),
    "convnext_tiny": (32, 64),
    "efficientnet_b0": (64, 64),
    "tf_efficientnetv2_b0": (65, 72),
    "mobilenetv2_050": (64, 64),
    "tf_mobilenetv3_small_075": (72, 65),
    "mobilenetv4_conv_small_035": (72, 65),
    "mobilenetv4_hybrid_large_075": (64, 72),
    "mobilenetv4_hybrid_medium_075": (64, 72),
    "regnety_002": (64, 64),
    "mixer_s32_224": (64, 96),
    "resmlp_12_224": (32, 48),
    "swin_tiny_patch4_window7_224": (64, 128),
    "xcit_nano_12_p8_224": (32, 40),
    "xcit_tiny_12_p16_224": (48, 32),
}


def create(name, **options):
    if timm.get_pretrained_cfg(name).fixed_input_size:
        options["img_size"] = MEMBERS[name]
    torch.manual_seed(0)
    return timm.create_model(name, num_classes=10, **options)


def test_every_architecture_has_timms_tensors_and_settings():
    described = descriptions()
    assert len(described) >= 250
    for name, description in described.items():
        assert description == timm_models.describe(name), name


@pytest.mark.parametrize("name", MEMBERS)
def test_logits_gradients_and_statistics_are_timms(tmp_path, name):
    model = perturbed(create(name, drop_path_rate=0.0), MEMBERS[name])
    assert_agrees(name, model, pictures_clear_of_kinks(model, MEMBERS[name]), tmp_path)


@pytest.mark.parametrize("name", MEMBERS)
def test_first_weights_have_timms_distribution(tmp_path, name):
    probe("initialize", name, *MEMBERS[name], tmp_path / "first.safetensors")
    actual = load_file(tmp_path / "first.safetensors")
    for key, value in create(name).state_dict().items():
        expected = value.double().numpy()
        expected = expected[expected != -2]  # One in 2^24 of trunc_normal_'s draws rounds to minus infinity.
        # Five standard errors of the difference between two samples.
        bound = 5 * np.sqrt(2 * np.mean(expected**2) / expected.size) if np.ptp(expected) else 0
        assert actual[key].mean(dtype=float) == pytest.approx(expected.mean(), abs=bound + 1e-12), key
        assert actual[key].std(dtype=float) == pytest.approx(expected.std(), abs=bound + 1e-12), key


@pytest.mark.parametrize("name", MEMBERS)
def test_dropout_and_drop_path_have_timms_places_and_rates(monkeypatch, name):
    expected = []

    def dropout(x, p, *_, **__):
        expected.append([p, x.numel()])
        return x

    def drop_path(self, x):
        expected.append([self.drop_prob, len(x)])
        return x

    monkeypatch.setattr(torch.nn.functional, "dropout", dropout)
    monkeypatch.setattr(timm.layers.DropPath, "forward", drop_path)
    create(name, drop_rate=0.25, drop_path_rate=0.5)(pictures(MEMBERS[name], 2))
    expected = [draw for draw in expected if draw[0] > 0]
    assert expected
    np.testing.assert_allclose(json.loads(probe("drops", name, *MEMBERS[name])), expected, rtol=1e-6)


@pytest.mark.parametrize("height, width", [(48, 80), (256, 32)])
def test_a_vit_is_fitted_to_other_pictures_and_classes_as_in_timm(sculler, tmp_path, height, width):
    name = "deit_tiny_distilled_patch16_224"
    stored = timm.create_model(name).state_dict()
    save_file({key: value.numpy() for key, value in stored.items()}, tmp_path / "stored.safetensors")
    data = write_colours(tmp_path / "data", per_class=5, size=32)
    flags = f"--model {name} --pretrained-path stored.safetensors --input-size 3 {height} {width}"
    result = sculler("train", data, flags, "--lr 0 --warmup-epochs 0 -b 2 --max-steps 1")

    model = timm.create_model(f"local-dir:{tmp_path / result['output']}/model_best", pretrained=True)
    assert model(torch.zeros(1, 3, height, width)).shape == (1, 3)
    expected = resample_abs_pos_embed(stored["pos_embed"], (height // 16, width // 16), num_prefix_tokens=2)
    torch.testing.assert_close(model.pos_embed.detach(), expected, rtol=0, atol=1e-6)


def with_open_clips_names(weights):
    """Beside a part of the tower for texts."""
    renames = {
        "patch_embed.proj": "conv1",
        "blocks": "transformer.resblocks",
        "norm_pre": "ln_pre",
        "norm.": "ln_post.",
        "norm": "ln_",
        "qkv.": "in_proj_",
        "attn.proj": "attn.out_proj",
        "fc1": "c_fc",
        "fc2": "c_proj",
    }
    weights.pop("head.bias")
    renamed = {
        "positional_embedding": np.ones((77, 8), np.float32),
        "visual.class_embedding": weights.pop("cls_token")[0, 0],
        "visual.positional_embedding": weights.pop("pos_embed")[0],
        "visual.proj": weights.pop("head.weight").T.copy(),
    }
    for key, value in weights.items():
        for old, new in renames.items():
            key = key.replace(old, new)
        renamed[f"visual.{key}"] = value
    return renamed


def published(cache, name, classes, rename=dict):
    """Random weights where timm looks for the model's, in a cache of the hub's. Returns the file."""
    repository = timm.get_pretrained_cfg(name).hf_hub_id
    model = timm.create_model(repository.removeprefix("timm/"), num_classes=classes)
    folder = cache / f"models--{repository.replace('/', '--')}"
    snapshot = folder / "snapshots" / ("0" * 40)
    save_for_hf(model, snapshot, safe_serialization=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(snapshot.name)
    weights = {key: value.numpy() for key, value in model.state_dict().items()}
    save_file(rename(weights), snapshot / "model.safetensors")
    return snapshot / "model.safetensors"


@pytest.mark.parametrize(
    "name, classes, rename",
    [
        ("vit_base_patch32_clip_quickgelu_224", 3, with_open_clips_names),
        ("vit_pe_core_tiny_patch16_384", 512, dict),
        ("eva02_tiny_patch14_224", 0, dict),
        ("vit_small_patch16_dinov3", 0, dict),
    ],
)
def test_a_published_tower_is_fitted_as_in_timm(sculler, tmp_path, name, classes, rename):
    file = published(tmp_path / "hub", name, classes, rename)
    data = write_colours(tmp_path / "data", per_class=5, size=32)
    flags = f"--model {name} --pretrained --img-size 64 --preset none --grad-checkpointing"
    hub = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    result = sculler("train", data, flags, "--lr 0 --warmup-epochs 0 -b 2 --max-steps 1", env=hub)

    model = timm.create_model(f"local-dir:{tmp_path / result['output']}/model_best", pretrained=True)
    assert (
        json.loads((tmp_path / result["output"] / "model_best/config.json").read_text())["architecture"]
        == name
    )
    expected = timm.create_model(
        name,
        pretrained=True,
        pretrained_cfg_overlay={"file": file, "num_classes": classes},
        num_classes=3,
        img_size=64,
    )
    for key, value in expected.state_dict().items():
        if classes == 3 or not key.startswith("head."):
            torch.testing.assert_close(model.state_dict()[key], value, rtol=0, atol=1e-6)


def googles_vit():
    """The weights of google/vit-base-patch16-224, under timm's names."""
    renames = {
        "vit.embeddings.": "",
        "position_embeddings": "pos_embed",
        "patch_embeddings.projection": "patch_embed.proj",
        "vit.encoder.layer": "blocks",
        "vit.layernorm": "norm",
        "layernorm_before": "norm1",
        "layernorm_after": "norm2",
        "attention.output.dense": "attn.proj",
        "intermediate.dense": "mlp.fc1",
        "output.dense": "mlp.fc2",
        "attention.attention": "attn",
        "classifier": "head",
    }
    weights = {}
    for key, value in load_file(hf_hub_download("google/vit-base-patch16-224", "model.safetensors")).items():
        for old, new in renames.items():
            key = key.replace(old, new)
        weights[key] = value
    for key in [key for key in weights if ".query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = np.concatenate(parts)
    return weights


@pytest.mark.parametrize("name", ["resnet50", "vit_base_patch16_224"])
def test_real_weights_score_as_in_timm(sculler, tmp_path, name):
    data, class_map = real_data("imagenet-500"), real_data("imagenet-classes.txt")
    if name == "resnet50":
        weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    else:
        weights = googles_vit()
    checkpoint = tmp_path / "weights.safetensors"
    save_file(weights, checkpoint)

    model = timm.create_model(name, checkpoint_path=str(checkpoint)).eval()
    dataset = create_dataset("", str(data), class_map=str(class_map))
    config = resolve_data_config(model=model)
    loader = create_loader(dataset, batch_size=10, use_prefetcher=False, num_workers=1, **config)
    with torch.no_grad():
        expected = 100 * sum((model(x).argmax(1) == label).sum().item() for x, label in loader) / len(dataset)

    score = sculler(
        "validate", data, f"--model {name} -b 10 --checkpoint", checkpoint, "--class-map", class_map
    )
    print(f"{name}: top-1 {score['top1']}, timm {expected}, on {score['samples']} pictures")
    assert abs(score["top1"] - expected) <= 0.6 + 1e-9
