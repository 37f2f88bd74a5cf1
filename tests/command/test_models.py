from model_probe import RECORDED, descriptions, digest


def test_every_architecture_is_as_recorded_from_timm():
    """`./run parity -k every_architecture` says what differs."""
    recorded = dict(line.split() for line in RECORDED.read_text().splitlines() if not line.startswith("#"))
    assert {name: digest(description) for name, description in descriptions().items()} == recorded


def names(sculler, *arguments):
    return [model["name"] for model in sculler("models", *arguments)["models"]]


def test_models_are_listed_by_a_pattern_or_a_part_of_the_name(sculler):
    assert len(names(sculler)) > 1200
    assert [model["native"] for model in sculler("models", "densenet121")["models"]] == [False]
    assert names(sculler, "resnet1?") == ["resnet18"]
    assert names(sculler, "wide_res") == ["wide_resnet50_2", "wide_resnet101_2"]
    assert sculler("models", "mixer_?16*")["models"][:2] == [
        {"name": "mixer_s16_224", "img_size": 224, "pretrained": None, "native": True},
        {"name": "mixer_b16_224", "img_size": 224, "pretrained": "goog_in21k_ft_in1k", "native": True},
    ]


def test_a_pattern_that_matches_nothing_suggests_near_names(sculler):
    assert "did you mean convnext_tiny?" in sculler.error("models", "convnxt_tiny")
