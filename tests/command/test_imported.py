"""An imported model needs no PyTorch. tests/parity has the tests of the importer itself."""

import json
import shutil
import sys

import numpy as np
import pytest
from command import STRICT_TPU
from onnx_files import assert_gives_predicts_logits
from PIL import Image
from real_data import ROOT
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from toy_data import assert_identical, state_of

FOLDER = ROOT / "tests/compat/imported_v1"


def test_it_gives_pytorchs_logits(sculler, tmp_path):
    (tmp_path / "flat").mkdir()
    for name, colour in {"0.png": (255, 0, 0), "1.png": (100, 100, 100)}.items():
        Image.new("RGB", (8, 8), colour).save(tmp_path / "flat" / name)
    rows = sculler("predict flat --topk 0 --output-type logit --checkpoint", FOLDER)["predictions"]
    expected = json.loads((FOLDER / "logits.json").read_text())
    np.testing.assert_allclose([row["logit"] for row in rows], expected, atol=1e-5)


def test_its_graph_travels_with_a_run(sculler, tmp_path, colours):
    shutil.copytree(FOLDER, tmp_path / "net")
    flags = (
        "train colours --model local-dir:net --pretrained --preset none --opt adamw --lr 0.01 --epochs 2 "
        "--warmup-epochs 0 --global-batch-size 7 --num-devices 2 --num-classes 4 --drop 0.1 "
        "--grad-checkpointing --crop-pct 1"
    )
    whole = sculler(flags, "--device tpu", env=STRICT_TPU)
    assert whole["best_metric"] > 80
    sculler(flags, "--device tpu --experiment halves --max-steps 8", env=STRICT_TPU)
    shutil.rmtree(tmp_path / "net")
    resumed = sculler("train --resume output/train/halves --max-steps 99 --device tpu", env=STRICT_TPU)
    assert_identical(state_of(sculler, resumed), state_of(sculler, whole))

    best = tmp_path / whole["output"] / "model_best"
    weights, first = load_file(best / "model.safetensors"), load_file(FOLDER / "model.safetensors")
    assert np.array_equal(weights["again.weight"], weights["mix.weight"])
    assert np.array_equal(weights["order"], first["order"])
    assert_gives_predicts_logits(sculler, f"--checkpoint {best}")


def changed_graph(folder, change):
    shutil.copytree(FOLDER, folder)
    with safe_open(folder / "graph.sculler", "np") as file:
        graph = json.loads(file.metadata()["sculler.graph"])
    change(graph)
    save_file(
        load_file(FOLDER / "graph.sculler"),
        folder / "graph.sculler",
        {"sculler.graph": json.dumps(graph)},
    )


def node_of(graph, op):
    return next(node for node in graph["evaluation"]["nodes"] if node["op"] == op)


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda graph: graph.update(version=2), "has version 2"),
        (lambda graph: graph.pop("weights"), "is damaged"),
        (lambda graph: node_of(graph, "relu").update(op="system"), "no operator system in stem.2"),
        (lambda graph: node_of(graph, "relu").update({"in": [999]}), "an input is 999"),
        (lambda graph: node_of(graph, "reshape").update(dims=[2**30] * 3), "too large"),
        (lambda graph: node_of(graph, "conv").update(stride=[0, 0]), "conv in stem.0"),
    ],
)
def test_a_bad_graph_is_refused(sculler, tmp_path, change, words):
    changed_graph(tmp_path / "net", change)
    assert words in sculler.error("export model.onnx --checkpoint net")


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--pretrained --img-size 16", "was imported for --input-size 3 8 8"),
        ("--pretrained --drop-path 0.1", "has no drop path"),
        ("", "add --pretrained"),
    ],
)
def test_what_its_graph_cannot_do_is_refused(sculler, colours, flags, words):
    assert words in sculler.error("train colours --model", f"local-dir:{FOLDER}", *flags.split())


@pytest.mark.parametrize("python", [sys.executable, "/nonexistent"])
def test_without_pytorch_it_says_what_to_install(sculler, colours, python):
    for command in ("train colours --model densenet121", "import net.py:make out"):
        assert "pip install 'sculler[import]'" in sculler.error(command, env={"SCULLER_PYTHON": python})
    assert "did you mean densenet121" in sculler.error(
        "train colours --model densnet121", env={"SCULLER_PYTHON": python}
    )


def test_a_models_files_cannot_name_a_function_to_run(sculler, tmp_path):
    (tmp_path / "net").mkdir()
    shutil.copy(FOLDER / "model.safetensors", tmp_path / "net")
    (tmp_path / "net/config.json").write_text(json.dumps({"architecture": "net.py:make", "num_classes": 3}))
    assert "there is no model" in sculler.error("export model.onnx --checkpoint net")
