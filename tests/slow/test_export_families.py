import pytest
from onnx_files import assert_gives_predicts_logits, write_noise

FAMILIES = [
    "seresnext26t_32x4d",
    "deit_tiny_distilled_patch16_224",
    "vit_xsmall_patch16_clip_224",
    "vit_base_patch32_siglip_256",
    "vit_small_patch16_dinov3",
    "eva02_tiny_patch14_224",
    "vit_pe_core_tiny_patch16_384",
    "convnextv2_atto",
    "tf_efficientnetv2_b0",
    "mobilenetv3_small_050",
    "mobilenetv4_hybrid_medium_075",
    "regnety_002",
    "mixer_s32_224",
    "resmlp_12_224",
    "swin_tiny_patch4_window7_224",
    "xcit_nano_12_p16_224",
]


@pytest.mark.parametrize("model", FAMILIES)
def test_onnxruntime_runs_a_member_of_each_family(sculler, model):
    assert_gives_predicts_logits(sculler, write_noise(sculler, model, 64))
