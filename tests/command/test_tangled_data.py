"""Layouts in which a sample could be lost, mislabelled or trained on by mistake, without a word."""

import tarfile

import numpy as np
import pytest
from PIL import Image

QUICK = "--model mnist_cnn --max-steps 1"


@pytest.fixture
def write(tmp_path):
    def pictures(*paths):
        for number, path in enumerate(paths):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((8, 8), number, np.uint8)).save(tmp_path / path)

    return pictures


@pytest.fixture
def tar(tmp_path):
    def archive(name, folder):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(
            tmp_path / name, "w:gz" if name.endswith("gz") else "w", format=tarfile.USTAR_FORMAT
        ) as file:
            for path in sorted((tmp_path / folder).rglob("*.png")):
                file.add(path, path.relative_to(tmp_path / folder))

    return archive


def counts(result):
    return {name: (split["samples"], split["labelled"]) for name, split in result["splits"].items()}


def test_nothing_is_dumped_into_the_data(sculler, write):
    write("d/a/1.png", "d/b/2.png")
    for flags in ("--dump d", "--dump d/seen", "--preview d/a/1.png"):
        assert "lies within the data" in sculler.error("inspect d", flags)
    sculler("inspect d --dump d-seen")


def test_a_missing_training_picture_gives_its_label_to_no_test_picture(sculler, write, tmp_path):
    write(*(f"d/train/{n}.png" for n in (1, 2, 4)), *(f"d/test/{n}.png" for n in (1, 2, 3, 4)))
    (tmp_path / "train.csv").write_text("id,label\n1,a\n2,b\n3,a\n4,b\n")
    assert counts(sculler("inspect d --labels train.csv")) == {"train": (3, True), "test": (4, False)}


def test_a_stray_folder_does_not_merge_flat_splits(sculler, write):
    write("d/train/a_1.png", "d/train/b_1.png", "d/valid/a_2.png", "d/plots/loss.png")
    assert counts(sculler("inspect d --label-regex (.)_")) == {"train": (2, True), "valid": (1, True)}


def test_an_archive_beside_an_extracted_split_is_read(sculler, write, tar):
    write("d/train/a/1.png", "d/train/b/2.png", "d/train/b/3.png", "v/a/4.png", "v/b/5.png")
    tar("d/val.tar", "v")
    tar("d/train.tar", "d/train")
    result = sculler("inspect d")
    assert counts(result) == {"train": (3, True), "val": (2, True)}
    assert "Not reading train.tar in d;" in result["log"]


def test_an_archive_beside_class_folders_is_mentioned(sculler, write, tar):
    write("d/a/1.png", "d/b/2.png", "c/3.png")
    assert "Not reading" not in sculler("inspect d")["log"]
    tar("d/c.tar", "c")
    result = sculler("inspect d")
    assert result["classes"] == ["a", "b"]
    assert result["log"].count("Not reading c.tar in d;") == 1


def test_archives_of_classes_and_copies_of_archives(sculler, write, tar):
    write("x/1.png", "x/2.png")
    for name in ("bullet_train.tar", "tractor.tar", "trout.tar", "trout.tar.gz"):
        tar(f"d/{name}", "x")
    result = sculler("inspect d")
    assert (result["classes"], counts(result)) == (["bullet_train", "tractor", "trout"], {"all": (6, True)})


def test_a_tar_that_stops_between_two_members(sculler, write, tar, tmp_path):
    write("x/a/1.png", "x/b/2.png", "x/b/3.png")
    tar("d.tar", "x")
    (tmp_path / "d.tar").write_bytes((tmp_path / "d.tar").read_bytes()[:2048])
    assert "cut short after 2 files" in sculler.error("inspect d.tar")


def test_numbered_validation_classes_that_may_count_from_one(sculler, write):
    write("d/train/ant/1.png", "d/train/bee/2.png", "d/train/cat/3.png", "d/val/1/4.png", "d/val/2/5.png")
    assert "from 0 or from 1" in sculler.error("inspect d")


def test_a_heading_in_a_class_map(sculler, write, tmp_path):
    write("d/ant/1.png", "d/bee/2.png")
    (tmp_path / "map.txt").write_text("Class\nant\nbee\ncat\n")
    assert "the heading 'Class'" in sculler.error("inspect d --class-map map.txt")


@pytest.mark.parametrize("labels", [("01", "1"), ("sea lion", "sea_lion")])
def test_labels_that_are_nearly_the_same(sculler, write, tmp_path, labels):
    write("d/x.png", "d/y.png")
    (tmp_path / "l.csv").write_text("id,label\nx,{}\ny,{}\n".format(*labels))
    assert "spell them alike" in sculler.error("inspect d --labels l.csv --label-delim none")


def test_synonyms_in_a_split_column_and_a_blank_row_of_ticks(sculler, write, tmp_path):
    write(*(f"d/{name}.png" for name in "vwxyz"))
    rows = "id,cat,dog,split v,1,0,train w,0,1,training x,1,0,val y,0,1,valid z,0,0,train"
    (tmp_path / "l.csv").write_text(rows.replace(" ", "\n"))
    assert counts(sculler("inspect d --labels l.csv")) == {"train": (2, True), "val": (2, True)}


def test_unnamed_arrays_beside_test_ones_are_for_training(sculler, tmp_path):
    (tmp_path / "d").mkdir()
    for name, shape in (("X", (4, 8, 8)), ("X_test", (3, 8, 8))):
        np.save(tmp_path / "d" / name, np.zeros(shape, np.uint8))
    np.save(tmp_path / "d/y", np.array([0, 1, 0, 1]))
    assert counts(sculler("inspect d")) == {"train": (4, True), "test": (3, False)}


@pytest.mark.parametrize(
    ("column", "flag"), [("fold", "--val-fold 1"), ("patient", "--group-column patient")]
)
def test_validate_splits_a_label_file_as_training_did(sculler, write, tmp_path, column, flag):
    write(*(f"d/p{n}.png" for n in range(10)))
    rows = [f"p{n},{'ab'[n % 2]},{n // 3}" for n in range(10)]
    (tmp_path / "l.csv").write_text("\n".join([f"id,label,{column}", *rows]))
    run = sculler("train d --labels l.csv", QUICK, flag)
    score = sculler(f"validate d --labels l.csv --checkpoint {run['output']}/model_best")
    assert score["loss"] == run["epochs"][0]["eval_loss"]


def test_pack_holds_out_beside_a_test_split_and_refuses_an_absent_one(sculler, write):
    write(*(f"d/{split}/{name}/{n}.png" for split in ("train", "test") for name in "ab" for n in range(5)))
    sculler("pack d p --val-fraction 0.2")
    assert counts(sculler("inspect p")) == {"train": (8, True), "validation": (2, True), "test": (10, True)}
    assert "no such folder" in sculler.error("pack d q --val-split holdout")


def test_inspect_lists_what_is_left_out(sculler, write):
    write("d/a/1.png", "d/b/2.png", "d/cover.png")
    assert sculler("inspect d")["left_out"] == [{"file": "cover.png", "reason": "it is in no class folder"}]
    assert "cover.png: it is in no class folder" in sculler.run("inspect d").stdout
    write("d/back.png")
    for command in ("inspect d", "pack d p", f"train d {QUICK}"):
        assert "--max-bad-files 2" in sculler.error(command)
    assert sculler("pack d p --max-bad-files 2")["samples"] == 2


def test_inspect_shows_the_split_that_would_be_trained_on(sculler, write, tmp_path):
    write("d/train/a/1.png", "d/train/b/2.png", "d/more/a/3.png", "d/more/b/4.png")
    sculler("inspect d --train-split more --dump seen")
    assert sorted(path.name for path in (tmp_path / "seen").iterdir()) == ["3.png", "4.png"]
    assert "no split 'less'" in sculler.error("inspect d --train-split less")
    assert "no such split" in sculler.error("inspect d/train --train-split less")


def test_inspect_shows_the_characters_of_transcripts(sculler, write, tmp_path):
    write("d/x.png", "d/y.png")
    (tmp_path / "l.csv").write_text("id,text\nx,ab\ny,ca\n")
    result = sculler("inspect d --labels l.csv --model crnn")
    assert (result["classes"], result["splits"]["all"]["characters"]) == ([], ["a", "b", "c"])


def test_an_array_of_labels_without_zero(sculler, tmp_path):
    (tmp_path / "d").mkdir()
    np.save(tmp_path / "d/x", np.zeros((3, 8, 8), np.uint8))
    np.save(tmp_path / "d/y", np.array([1, 2, 2]))
    assert "no picture has the label 0" in sculler.error("inspect d")
    assert sculler("inspect d --label-offset -1")["splits"]["all"]["per_class"] == [1, 2]
    assert sculler("inspect d --label-offset 0")["splits"]["all"]["per_class"] == [0, 1, 2]
