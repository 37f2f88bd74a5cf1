import gc
import itertools
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import sculler as package
from command import BUILD, Running
from PIL import Image
from real_data import ROOT
from toy_data import write_colours

IMPORTED = ROOT / "tests/compat/imported_v1"


@pytest.fixture(autouse=True)
def here(tmp_path, environment, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (environment | {"HF_HOME": str(tmp_path), "HF_DATASETS_OFFLINE": "1"}).items():
        monkeypatch.setenv(name, value)


def loader(batch_size=4, training=True, **flags):
    return package.Loader("colours", batch_size, training=training, img_size=8, **flags)


def joined(batches):
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def assert_same(first, second):
    for a, b in zip(joined(first), joined(second), strict=True):
        assert np.array_equal(a, b)


def test_its_pictures_are_the_commands(sculler, colours):
    sculler("inspect colours --split val --preset none --img-size 8 --dump seen")
    images, labels = joined(loader(7, training=False, split="all"))
    names = sorted(
        (path for path in colours.rglob("*.png")), key=lambda path: (path.parent, len(path.stem), path.stem)
    )
    assert np.array_equal(images[:60], [Image.open(f"seen/{path.name}") for path in names])
    assert list(labels) == [0] * 20 + [1] * 20 + [2] * 20 + [-100] * 3


def test_ranks_share_out_one_order(colours):
    whole = loader(12, aa="rand-m9")
    assert (len(whole), whole.samples, whole.classes, whole.mean[0]) == (
        4,
        48,
        ["blue", "green", "red"],
        0.485,
    )
    ranks = zip(*(loader(4, aa="rand-m9", rank=rank, world_size=3) for rank in range(3)), strict=True)
    assert_same(whole, map(joined, ranks))
    held_out = [joined(loader(5, training=False, rank=rank, world_size=2))[1] for rank in range(2)]
    assert [(len(labels), (labels >= 0).sum()) for labels in held_out] == [(10, 7), (10, 5)]


def test_epochs_and_resuming(colours):
    first, second = loader(), loader()
    epochs = [list(first), list(first)]
    assert not np.array_equal(joined(epochs[0])[1], joined(epochs[1])[1])
    second.set_epoch(1)
    head = [batch for _, batch in zip(range(5), second, strict=False)]
    third = loader()
    third.load_state_dict(second.state_dict())
    third.set_epoch(1)
    assert_same([*head, *third], epochs[1])
    assert_same(second, epochs[1])


def test_batches_are_lent_and_stay_whole(colours):
    batches = loader()
    images, _ = next(iter(batches))
    copy = images.copy()
    assert not images.flags.owndata
    assert np.shares_memory(np.from_dlpack(images), images)
    for _ in batches:
        pass
    del batches
    assert np.array_equal(images, copy)


def test_waiting_for_a_batch_releases_the_gil(tmp_path):
    write_colours(tmp_path / "colours", per_class=4)
    batches = loader(6, training=False, split="all", cache="off", workers=1)
    # The other thread then runs only if this one lets go by itself.
    sys.setswitchinterval(100)
    try:
        turns, is_reading = [], threading.Event()
        other = threading.Thread(target=lambda: (is_reading.wait(), turns.append(True)))
        other.start()
        is_reading.set()
        for _ in range(200):
            list(batches)
        assert turns
    finally:
        sys.setswitchinterval(0.005)


def test_dropping_half_read_iterators_leaks_nothing(colours):
    def use(count):
        for number in range(count):
            batches = loader(workers=2) if number % 200 == 0 else batches  # noqa: F821
            next(iter(batches))
        del batches
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        return resident, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    before, after = use(1000), use(10_000)
    assert after[1:] == before[1:]
    assert after[0] - before[0] < 2 << 20


def test_misuse(colours):
    with pytest.raises(package.Error, match="did you mean --hflip"):
        loader(hfilp=0)
    with pytest.raises(package.Error, match="timm's Mixup"):
        loader(mixup=0.2)
    batches = loader()
    first = iter(batches)
    next(first), next(iter(batches))
    with pytest.raises(package.Error, match="another pass"):
        next(first)


def test_commands_take_keywords_and_show_their_log(colours, capsys):
    result = package.train(
        "colours", model="mnist_cnn", batch_size=8, epochs=2, mean=(0.5, 0.5, 0.5), amp=False, exif=True
    )
    assert "Epoch 1" in capsys.readouterr().err
    best = Path(result["output"], "model_best")
    assert package.validate("colours", checkpoint=best)["top1"] == result["best_metric"]
    assert package.predict(colours / "red", checkpoint=[best, best])["predictions"][0]["label"] == ["red"]
    assert (
        package.report(result["output"], result["output"])["runs"][1]["best_metric"] == result["best_metric"]
    )
    with pytest.raises(package.Error, match="did you mean --epochs"):
        package.train("colours", epoch=2)


def test_an_interrupt_in_a_notebook_saves(colours, tmp_path):
    program = (
        "import sculler; sculler.train('colours', model='mnist_cnn', batch_size=1, "
        "epochs=999, model_dir='run')"
    )
    running = Running([sys.executable, "-c", program], tmp_path, {"PYTHONPATH": str(BUILD / "python")})
    running.await_log("Epoch 0")
    running.send_signal(signal.SIGINT)
    assert "Stopped and saved" in running.finish().stderr


def test_callbacks_see_each_epoch_and_stop_every_device(colours):
    rows = []
    callbacks = [rows.append, lambda row: 1, lambda row: np.isclose(row["epoch"], 1)]
    flags = {"model": f"local-dir:{IMPORTED}", "pretrained": True, "device": "cpu", "num_devices": 2}
    assert package.train("colours", callbacks=callbacks, epochs=9, **flags)["epochs"] == rows
    assert len(rows) == 2


def test_a_parquet_file_becomes_a_pack_and_trains(colours):
    import datasets

    paths = sorted(colours.rglob("*.png"))
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["red", "None", "=1+1"])
    )
    rows = {"image": [path.read_bytes() for path in paths], "label": [number // 20 for number in range(60)]}
    datasets.Dataset.from_dict(rows, features).to_parquet("rows.parquet")
    table = datasets.Dataset.from_parquet("rows.parquet", cache_dir="cache")
    assert package.pack(table.train_test_split(12, seed=0), "pack")["samples"] == 60
    result = package.train("pack", model="mnist_cnn", batch_size=8, epochs=3)
    assert result["best_metric"] == 100
    assert package.predict(paths[20], checkpoint=f"{result['output']}/model_best")["predictions"][0][
        "label"
    ] == ["None"]
    renamed = table.rename_columns({"image": "img", "label": "kind"}).with_format("numpy")
    score = package.validate(renamed, checkpoint=f"{result['output']}/model_best")
    assert (score["samples"], score["top1"]) == (12, 100)


def test_any_pairs_are_packed(colours):
    path = colours / "red/red0.png"
    pictures = [path, path.read_bytes(), Image.open(path), np.array(Image.open(path)), b"no picture"]
    result = package.pack(zip(pictures, ["c10", "c2", "c2", "c10", "c2"], strict=True), "pack")
    assert (result["samples"], result["skipped"][0]["file"]) == (4, "all/4")
    packed = package.Loader("pack", 4, training=False, split="all", img_size=16, crop_pct=1)
    images, labels = next(iter(packed))
    assert (packed.classes, list(labels)) == (["c2", "c10"], [1, 0, 0, 1])
    assert (images == pictures[3]).all()
    with pytest.raises(package.Error, match="all/1 has the label None"):
        package.pack([(path, 0), (path, None)], "other")


def test_grey_of_16_bits_is_packed_whole():
    ramp = np.tile(np.linspace(0, 65535, 64), (64, 1)).astype(np.uint16)
    package.pack([(ramp, 0), (Image.fromarray(ramp.astype(np.int32)), 1)], "pack")
    images, _ = next(iter(package.Loader("pack", 2, training=False, split="all", img_size=64, crop_pct=1)))
    assert [len(np.unique(image)) for image in images] == [64, 64]
    with pytest.raises(package.Error, match="do not fit 16 bits"):
        package.pack([(Image.fromarray(ramp / np.float32(65535)), 0)], "other")


def test_a_pack_takes_no_more_bad_pictures_than_it_is_told_to():
    samples = [(np.full((4, 4), 9, np.uint8), 0), (b"no picture", 0), (b"nor this", 0)]
    with pytest.raises(package.Error, match="bad"):
        package.pack(samples, "pack", max_bad_files=1)
    assert package.pack(samples, "other", max_bad_files=2)["samples"] == 1


def test_other_pictures_are_not_taken_for_those_in_a_pack():
    package.pack([(np.full((4, 4, 1), 9, np.uint8), 0)], "pack")
    with pytest.raises(package.Error, match="have changed since they were packed"):
        package.pack([(np.full((4, 4), 7, np.uint8), 0)], "pack")
    with pytest.raises(package.Error, match="all/0 is float64"):
        package.pack([(np.full((4, 4), 0.5), 0)], "other")


def test_a_pass_is_over_with_its_last_batch(colours):
    taken, whole = loader(), loader()
    for _ in range(2):
        assert_same(itertools.islice(taken, len(taken)), whole)
    assert taken.state_dict()["epoch"] == 2


def test_a_state_keeps_its_place_with_another_batch_size(colours):
    large, small = loader(8), loader(4)
    head = list(itertools.islice(large, 2))
    small.load_state_dict(large.state_dict())
    assert_same([*head, *small], loader(8))


def test_named_splits_of_data_that_has_none_do_not_overlap(colours):
    assert [loader(training=False, split=name).samples for name in ("train", "val", "all")] == [48, 12, 60]


PREFETCHER = """
import contextlib, sculler, threading
flags = dict(training=True, img_size=256, cache="off", workers=1)
batches, other = (sculler.Loader("colours", 8, **flags) for _ in "ab")
ahead = iter(batches)
next(ahead)
def read_on():
    with contextlib.suppress(sculler.Error):
        list(ahead)
reader = threading.Thread(target=read_on)
reader.start()
threading.Thread(target=lambda: [list(other) for _ in range(10**6)], daemon=True).start()
print(len(list(batches)))
reader.join()
"""


def test_a_prefetchers_thread_neither_takes_a_batch_nor_spoils_the_exit(colours, tmp_path):
    done = Running(
        [sys.executable, "-c", PREFETCHER], tmp_path, {"PYTHONPATH": str(BUILD / "python")}
    ).finish(60)
    assert (done.returncode, done.stdout) == (0, "6\n"), done.stderr
