"""Compares `sculler train --probe` with scikit-learn's logistic regression on timm's features, and its time
with that of one `sculler validate` of the same pictures. Both commands start with an empty compile cache.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data").resolve()
MODELS = ["resnet18", "resnet50", "vit_small_patch14_dinov2", "hf-hub:google/vit-base-patch16-224"]

Photo = tuple[Path, str, str]  # Its file, its split and its class.


def photos_of(name: str) -> list[Photo]:
    if name == "trashnet":
        return [(file, file.parts[-3], file.parts[-2]) for file in sorted((DATA / name).glob("*/*/*.jpg"))]
    files = sorted((DATA / "pets/images").glob("*.jpg"))
    return [(file, "train" if i % 5 else "val", file.stem.rpartition("_")[0]) for i, file in enumerate(files)]


def lay_out(photos: list[Photo], folder: Path) -> None:
    for file, split, label in photos:
        (folder / split / label).mkdir(parents=True, exist_ok=True)
        (folder / split / label / file.name).symlink_to(file)


def sculler(line: str, folder: Path) -> tuple[Any, float]:
    """Its result, and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        variables = {
            "HF_HOME": str(Path.home() / ".cache/huggingface"),
            **os.environ,
            "XDG_CACHE_HOME": cache,
        }
        command = [str(ROOT / "build/bin/sculler"), *line.split(), "--json"]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(done.stdout), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timms_features(name: str, size: int, photos: list[Photo]) -> Any:
    model = timm.create_model(
        name, pretrained=True, **({"img_size": size} if "dinov2" in name else {})
    ).eval()
    model.reset_classifier(0)
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, size, size)}
    transform = timm.data.create_transform(**config)
    batches = (
        torch.stack([transform(Image.open(file).convert("RGB")) for file, _, _ in photos[at : at + 8]])
        for at in range(0, len(photos), 8)
    )
    with torch.inference_mode():
        return torch.cat([model(batch) for batch in batches]).numpy()


def scikit_learns_heads() -> list[Any]:
    """With its defaults, and with standardised features and a cross-validated penalty."""
    tuned = make_pipeline(StandardScaler(), LogisticRegressionCV(max_iter=1000, scoring="neg_log_loss"))
    return [LogisticRegression(max_iter=1000), tuned]


def scikit_learns_scores(features: Any, photos: list[Photo]) -> list[float]:
    def split(name: str) -> tuple[Any, list[str]]:
        rows = [i for i, photo in enumerate(photos) if photo[1] == name]
        return features[rows], [photos[i][2] for i in rows]

    rows, truth = split("val")
    heads = scikit_learns_heads()
    return [100 * accuracy_score(truth, head.fit(*split("train")).predict(rows)) for head in heads]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--sets", nargs="+", default=["trashnet", "Pets"], choices=["trashnet", "Pets"])
    parser.add_argument("--img-size", type=int, default=224)
    options = parser.parse_args()
    print("| model | data | `--probe` | scikit-learn | tuned | CPU seconds | `validate` | ratio |")
    print("|---|---|" + "--:|" * 6)
    for model in options.models:
        for name in options.sets:
            photos = photos_of(name)
            with tempfile.TemporaryDirectory() as work:
                folder = Path(work)
                lay_out(photos, folder / "data")
                lay_out([(file, "val", label) for file, _, label in photos], folder / "all")
                line = f"train data --model {model} --img-size {options.img_size} --probe --model-dir run"
                run, ours = sculler(line, folder)
                score, once = sculler("validate all --checkpoint run/model_best --include-seen", folder)
                assert score["samples"] == len(photos)
                # timm cannot open transformers' files, but it can the probe's copy of them.
                source = f"local-dir:{folder}/run/model_best" if model.startswith("hf-hub:") else model
                plain, tuned = scikit_learns_scores(timms_features(source, options.img_size, photos), photos)
            scores = f"{run['best_metric']:.1f} | {plain:.1f} | {tuned:.1f}"
            print(
                f"| `{model}` | {name} | {scores} | {ours:.1f} | {once:.1f} | {ours / once:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
