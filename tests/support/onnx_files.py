import json

import numpy as np
import onnxruntime
from model_probe import probe
from PIL import Image
from safetensors.numpy import load_file, save_file

import onnx


def write_noise(sculler, model, size):
    """Weights in which nothing is zero or one. Returns the flags that name them."""
    random, path = np.random.RandomState(0), sculler.folder / "noise.safetensors"
    probe("initialize", model, size, size, path)

    def perturbed(first):
        spread = 0.5 / first[0].size ** 0.5 if first.squeeze().ndim > 1 else 0.2
        return first + random.uniform(-spread, spread, first.shape).astype(first.dtype)

    save_file({name: np.asarray(perturbed(first)) for name, first in load_file(path).items()}, path)
    return f"--model {model} --img-size {size} --crop-pct 1 --checkpoint noise.safetensors"


def names_read(graph):
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return {name for node in graph.node for name in node.input}.union(*map(names_read, inner))


def unused_initializers(graph):
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    unused = {tensor.name for tensor in graph.initializer} - names_read(graph)
    return unused.union(*map(unused_initializers, inner))


def assert_gives_predicts_logits(sculler, source, *flags, predicting=()):
    """At batch 1 and 5. Returns the file's metadata."""
    path = sculler.folder / sculler("export model.onnx", source, *flags)["output"]
    onnx.checker.check_model(path, full_check=True)
    assert unused_initializers(onnx.load(path).graph) == set()
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    preprocessing = json.loads(metadata["preprocessing"])
    channels, height, width = preprocessing["input_size"]
    assert session.get_inputs()[0].shape == ["batch", channels, height, width]

    random = np.random.RandomState(1)
    pixels = (
        random.randint(0, 128, (5, height, width, channels)) + random.randint(0, 128, (5, 1, 1, channels))
    ).astype(np.uint8)
    (sculler.folder / "noise").mkdir(exist_ok=True)
    for number, picture in enumerate(pixels):
        Image.fromarray(picture.squeeze()).save(sculler.folder / f"noise/{number}.png")
    rows = sculler("predict noise --topk 0 --output-type logit", source, *predicting)["predictions"]
    expected = np.array([row["logit"] for row in rows])

    x = (
        pixels / 255
        if preprocessing["normalizes"]
        else (pixels / 255 - preprocessing["mean"]) / preprocessing["std"]
    )
    for batch in (1, 5):
        (logits,) = session.run(["logits"], {"input": x[:batch].transpose(0, 3, 1, 2).astype(np.float32)})
        error = np.abs(logits.reshape(batch, -1) - expected[:batch]).max() / np.ptp(expected)
        assert error < 1e-4
    print(f"within {error:.1e}")
    assert np.abs(expected[0] - expected[1]).max() > 1e-3 * np.ptp(expected)
    return metadata
