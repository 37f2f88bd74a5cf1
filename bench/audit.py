"""Plants wrong labels and copies in TrashNet, and prints how many `sculler audit` finds.

cleanlab judges the same labels by scikit-learn's out-of-fold logistic regression, on the same features.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.filter import find_label_issues
from PIL import Image
from probe import Photo, lay_out, photos_of, scikit_learns_heads, sculler, timms_features
from sklearn.model_selection import StratifiedKFold, cross_val_predict

# A scale, a JPEG quality and a filter.
COPIES = [
    (1, 30, Image.Resampling.BICUBIC),
    (1, 75, Image.Resampling.BICUBIC),
    (0.5, 90, Image.Resampling.BILINEAR),
    (0.25, 60, Image.Resampling.LANCZOS),
    (0.7, 50, Image.Resampling.NEAREST),
    (1.5, 75, Image.Resampling.BICUBIC),
]


def f1(found: set[str], planted: set[str]) -> float:
    return 2 * len(found & planted) / (len(found) + len(planted))


def wrong_labels(photos: list[Photo], features: Any, seed: int) -> list[float]:
    """The F1 of sculler, and of cleanlab with each of scikit-learn's heads."""
    chance = random.Random(seed)
    classes = sorted({label for _, _, label in photos})
    changed, planted = list(photos), set()
    for i in chance.sample(range(len(photos)), round(0.05 * len(photos))):
        file, split, label = photos[i]
        changed[i] = file, split, chance.choice([other for other in classes if other != label])
        planted.add(file.name)
    with tempfile.TemporaryDirectory() as work:
        lay_out(changed, Path(work) / "data")
        audit, _ = sculler("audit data", Path(work))
    found = [{Path(wrong["file"]).name for wrong in audit["wrong_labels"]}]

    labels = np.array([classes.index(label) for _, _, label in changed])
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    for head in scikit_learns_heads():
        chances = cross_val_predict(head, features, labels, cv=folds, method="predict_proba")
        issues = find_label_issues(labels, chances, n_jobs=1)
        found.append({photos[i][0].name for i in np.flatnonzero(issues)})
    return [f1(names, planted) for names in found]


def copies(photos: list[Photo]) -> None:
    originals = random.Random(0).sample(photos, 20 * len(COPIES))
    with tempfile.TemporaryDirectory() as work:
        data = Path(work) / "data"
        lay_out(photos, data)
        for i, (file, _, label) in enumerate(originals):
            scale, quality, resampling = COPIES[i % len(COPIES)]
            picture = Image.open(file).convert("RGB")
            size = round(scale * picture.width), round(scale * picture.height)
            picture.resize(size, resampling).save(data / "val" / label / f"copy-{file.name}", quality=quality)
        # Copies are found without the model, so a small size only saves time.
        audit, _ = sculler("audit data --img-size 32", Path(work))
    sets = [{Path(file).name for file in files} for files in audit["duplicates"]]
    found = sum(any({file.name, f"copy-{file.name}"} <= own for own in sets) for file, _, _ in originals)
    others = [own for own in sets if len({name.removeprefix("copy-") for name in own}) > 1]
    print(f"Found {found} of {len(originals)} copies, and {len(others)} sets that were not planted:", *others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3])
    seeds = parser.parse_args().seeds
    photos = photos_of("trashnet")
    copies(photos)
    if not seeds:
        return
    features = timms_features("resnet18", 224, photos)
    scores = zip(*(wrong_labels(photos, features, seed) for seed in seeds), strict=True)
    for name, own in zip(["sculler", "cleanlab", "cleanlab, tuned"], scores, strict=True):
        print(f"{name}: F1 {statistics.mean(own):.2f} ({', '.join(f'{score:.2f}' for score in own)})")


if __name__ == "__main__":
    main()
