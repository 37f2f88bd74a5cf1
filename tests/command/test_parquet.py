"""Parquet from the `datasets` library and from pyarrow, on a disk and in a bucket."""

import http.server
import json
import re
import shutil
import threading

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hosts import TINY, first_result, variables
from parquet_files import write_parquet
from picture_probe import encoded
from s3_server import s3_for
from sculler import Error, Loader
from toy_data import assert_identical, state_of, write_colours

ROWS = 12
SHADES = [encoded(np.full((4, 4), 10 * row, np.uint8)) for row in range(ROWS)]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def table(name="rows.parquet", settings=None, **columns):
    pq.write_table(pa.table({"image": SHADES, **columns}), name, row_group_size=5, **(settings or {}))
    return name


def read(place, **flags):
    """The classes, each picture's row, and their labels."""
    loader = Loader(place, ROWS, training=False, img_size=4, **{"split": "train", "val_split": ""} | flags)
    images, labels = (part[: loader.samples] for part in next(iter(loader)))
    return loader.classes, (images[:, 0, 0, 0] // 10).tolist(), labels.tolist()


def test_a_folder_and_parquet_give_the_same_batches_from_anywhere(sculler, colours, tmp_path, monkeypatch):
    # Its copy must be held out with it.
    shutil.copy(colours / "red/red1.png", colours / "red/again.png")
    with s3_for(sculler) as s3:
        for name, value in sculler.environment.items():
            monkeypatch.setenv(name, value)
        s3.store_folder(colours)
        s3.store_folder(write_parquet(colours, tmp_path / "table"))
        for rank, hosts in ((0, 1), (0, 3), (1, 3), (2, 3)):
            seen = set()
            for place in ("colours", "table", "s3://b/colours", "s3://b/table"):
                loader = Loader(place, 4, training=True, img_size=12, rank=rank, world_size=hosts)
                seen.add(
                    (*loader.classes, *(part.tobytes() for _ in "ab" for batch in loader for part in batch))
                )
            assert len(seen) == 1


def test_a_run_on_parquet_resumes_as_the_folders_run_goes_on(tiny, colours, tmp_path):
    for copy in range(8):
        shutil.copy(colours / f"red/red{copy}.png", colours / f"red/again{copy}.png")
    write_parquet(colours, tmp_path / "table")
    command = f"{TINY} -b 8 --epochs 2 --model-dir"
    expected = tiny("train colours", command, "a")
    tiny("train table", command, "b --max-steps 9")
    assert_identical(state_of(tiny, tiny("train table", command, "b")), state_of(tiny, expected))
    assert tiny("validate table --checkpoint b/model_best")["top1"] == expected["best_metric"]


def test_paths_are_followed_on_this_machine_alone(sculler, colours, tmp_path):
    shutil.copy(colours / "red/red1.png", colours / "red/again.png")
    (tmp_path / "table").mkdir()
    rows = datasets.load_dataset("imagefolder", data_dir=colours, cache_dir="hub", split="train")
    rows.to_parquet("table/train.parquet")
    assert pq.read_table("table/train.parquet")["image"][0]["bytes"].as_py() is None
    folder, parquet = (
        [part.tobytes() for batch in Loader(place, 4, training=True, img_size=12) for part in batch]
        for place in ("colours", "table")
    )
    assert parquet == folder
    with s3_for(sculler) as s3:
        s3.store_folder(tmp_path / "table")
        assert "only a path" in sculler.error("train s3://b/table")


def test_timms_name_for_a_repository_of_the_hub(sculler, colours, tmp_path):
    folder, commit = write_parquet(colours, tmp_path / "table"), "c" * 40
    files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.glob("*/*")}
    tree = [{"type": "file", "path": path, "size": len(files[path]), "oid": path} for path in files]

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/datasets/me/set/"):
                contents = json.dumps(tree if "/tree/" in self.path else {"sha": commit}).encode()
                self.send_response(200)
            elif self.path.startswith("/datasets/"):
                contents = b""
                self.send_response(302)
                self.send_header("Location", self.path.removeprefix(f"/datasets/me/set/resolve/{commit}"))
            elif self.path[1:] not in files:
                return self.send_error(404)
            else:
                file = files[self.path[1:]]
                first, last = map(int, re.findall(r"\d+", self.headers.get("Range", "0-0")))
                contents = file[first : last + 1]
                self.send_response(206)
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(file)}")
            self.end_headers()
            self.wfile.write(contents)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": ""}
        seen = sculler("inspect --dataset hfds/me/set", env=own)
        hub.shutdown()
    assert (seen["splits"]["train"]["per_class"], seen["skipped"]) == ([20] * 3, [])


def test_three_hosts_fetch_about_a_third_each(tiny, tmp_path):
    photos = write_colours(tmp_path / "photos", per_class=160, size=200)
    folder = write_parquet(photos, tmp_path / "table", files=3, rows_in_group=10)
    size = sum(file.stat().st_size for file in folder.rglob("*.parquet"))
    with s3_for(tiny) as s3:
        s3.store_folder(folder)
        command = ["train s3://b/table", TINY, "-b 8 --epochs 1 --shuffle blocks --json --val-split", ""]
        hosts = [own | {"XDG_CACHE_HOME": f"cache{rank}"} for rank, own in enumerate(variables(3))]
        first_result([tiny.start(*command, env=own) for own in hosts])
    assert size < s3.bytes_sent < 1.35 * size


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_any_writers_settings(compression, version):
    settings = {"compression": compression, "data_page_version": version, "use_dictionary": version == "1.0"}
    labels = [row % 3 for row in range(ROWS)]
    name = table(settings=settings | {"write_batch_size": 2, "data_page_size": 1}, label=labels)
    assert read(name) == (["0", "1", "2"], list(range(ROWS)), labels)


def test_a_cache_that_holds_nothing_changes_no_batch():
    name = table(label=[0, 1] * 6)
    assert read(name, disk_cache="0K") == read(name)


@pytest.mark.parametrize(
    ("columns", "flags", "classes", "labels"),
    [
        ({"label": ["b10", "b9"]}, {}, ["b9", "b10"], [1, 0]),
        ({"label": [True, False]}, {}, ["0", "1"], [1, 0]),
        ({"Class": [1.0, 0.0]}, {}, ["0", "1"], [1, 0]),
        ({"label": [2, 1]}, {"label_offset": -1}, ["0", "1"], [1, 0]),
        ({"meta": [{"kind": "x"}, {"kind": "y"}]}, {"target_key": "meta.kind"}, ["x", "y"], [0, 1]),
        ({"labels": [["x", "y"], []]}, {}, ["x", "y"], [[1, 1], [0, 0]]),
        ({"labels": [[2], [0, 1]]}, {}, ["0", "1", "2"], [[0, 0, 1], [1, 1, 0]]),
        ({"labels": [[1, 1], [0, 1]]}, {}, ["labels0", "labels1"], [[1, 1], [0, 1]]),
        ({"tags": ["x y", "y"]}, {"label_delim": " "}, ["x", "y"], [[1, 1], [0, 1]]),
        ({"x": [1, 0], "y": [1, 0]}, {"target_key": "x,y"}, ["x", "y"], [[1, 1], [0, 0]]),
        ({"x": [1, 0], "y": [0, 1]}, {"target_key": "x,y"}, ["x", "y"], [0, 1]),
        ({"target": [0.5, -1.125]}, {}, ["target"], [[0.5], [-1.125]]),
        ({"target": ["0.5", "2"]}, {}, ["target"], [[0.5], [2]]),
        ({"age": [30, 41]}, {"target_key": "age", "task": "regression"}, ["age"], [[30], [41]]),
        ({"x": [3, 4], "y": [0.5, 1]}, {"target_key": "x,y"}, ["x", "y"], [[3, 0.5], [4, 1]]),
        ({"target": [[0.5, 2], [1, 3]]}, {}, ["target0", "target1"], [[0.5, 2], [1, 3]]),
    ],
    ids=str,
)
def test_labels_of_each_kind(columns, flags, classes, labels):
    name = table(**{name: cells * 6 for name, cells in columns.items()})
    assert read(name, **flags) == (classes, list(range(ROWS)), labels * 6)


def test_one_row_without_a_mark_is_a_slip_as_in_a_label_file():
    marks = [[1, 0], [0, 1]] * 6
    assert read(table(label=[*marks[:-1], [0, 0]]))[1:] == (list(range(ROWS - 1)), [0, 1] * 5 + [0])
    marks[-2:] = [[0, 0]] * 2
    assert read(table(label=marks))[1:] == (list(range(ROWS)), marks)


def test_the_schema_names_the_classes_and_the_files_name_the_splits(sculler, tmp_path):
    names = datasets.ClassLabel(names=["zebra", "ant", "never seen"])
    features = datasets.Features(
        img=datasets.Image(), mask=datasets.Image(), kind=names, parts=datasets.List(names)
    )
    for split, kinds in {"train": [0, 1], "validation": [1, 1], "test": [-1, -1], "extra": [0, 0]}.items():
        pictures = [{"bytes": shade} for shade in SHADES]
        rows = {"img": pictures, "mask": pictures[::-1], "kind": kinds * 6, "parts": [[0, 2], [1]] * 6}
        (tmp_path / "set").mkdir(exist_ok=True)
        datasets.Dataset.from_dict(rows, features).to_parquet(
            f"set/{split}-00000-of-00001-0123456789abcdef.parquet"
        )
    assert "with --target-key: kind, parts" in sculler.error("train set")
    seen = sculler("inspect set --target-key kind")
    assert seen["classes"] == names.names
    assert {name: (split["labelled"], split["per_class"][:2]) for name, split in seen["splits"].items()} == {
        "train": (True, [6, 6]),
        "validation": (True, [0, 12]),
        "test": (False, [0, 0]),
    }
    _, rows, labels = read("set", target_key="parts", input_key="mask")
    assert (rows[0], labels[:2]) == (ROWS - 1, [[1, 0, 1], [0, 1, 0]])


def test_a_column_may_name_the_splits():
    name = table(label=[0, 1] * 6, split=["train"] * 8 + ["val"] * 4)
    assert read(name, split="val", val_split="val")[1] == [8, 9, 10, 11]
    assert len(read(name, split_column="none")[1]) == ROWS


def test_tables_of_notes_beside_tars_are_passed_over(colours):
    shutil.make_archive("shards/00000", "tar", colours)
    table("shards/00000.parquet", image=["https://"] * ROWS)
    assert read("shards")[0] == ["blue", "green", "red"]


def test_a_stray_row_is_left_out_and_named(sculler):
    seen = sculler("inspect", table(image=[None, *SHADES[1:]], label=[0, 1] * 5 + [None, 1]))
    assert seen["skipped"] == [{"file": "all/00000", "reason": "its row holds no picture, or only a path"}]
    assert seen["left_out"] == [{"file": "all/00010", "reason": "it has no label"}]


def test_what_is_damaged_or_unclear_is_refused(tmp_path):
    def assert_refused(place, reason, **flags):
        with pytest.raises(Error, match=reason):
            read(place, **flags)

    whole = (tmp_path / table(settings={"write_page_checksum": True}, label=[0, 1] * 6)).read_bytes()
    for damaged in (b"", whole[:-9], whole[:60] + b"?" + whole[61:]):
        (tmp_path / "bad.parquet").write_bytes(damaged)
        assert_refused("bad.parquet", "bad.parquet is cut short, damaged")
    assert_refused("rows.parquet", "'lable'.* has the columns label", target_key="lable")
    assert_refused(table(image=["a.png"] * ROWS, label=[0, 1] * 6), "no column .* holds pictures")
    assert_refused(table(label=[0] * 6 + [None] * 6), "6 of 12 rows have no label")
    for path in ("hub/small/train.parquet", "hub/large/train.parquet", "gap/train-00001-of-00002.parquet"):
        (tmp_path / path).parent.mkdir(parents=True)
        table(path, label=[0, 1] * 6)
    assert_refused("hub", r"several folders \(large, small\)")
    assert_refused("gap", "only 1 of the 2 shards")
