"""Parquet as the `datasets` library writes it."""

import datasets

datasets.disable_progress_bars()


def write_parquet(pictures, folder, files=2, rows_in_group=7):
    """From a folder of class folders. Its rows lie in no order."""
    paths = sorted(pictures.glob("*/*"))
    classes = sorted({path.parent.name for path in paths})
    rows = {
        "image": [{"bytes": path.read_bytes(), "path": path.name} for path in paths],
        "label": [path.parent.name for path in paths],
    }
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=classes))
    table = datasets.Dataset.from_dict(rows, features).shuffle(0)
    for file in range(files):
        path = folder / f"data/train-{file:05}-of-{files:05}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        table.shard(files, file).to_parquet(path, batch_size=rows_in_group)
    return folder
