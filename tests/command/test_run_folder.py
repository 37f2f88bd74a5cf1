"""Nothing that a folder holds is lost or taken for another run's, and no credential gets into one."""

import http.server
import json
import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file
from toy_data import state_of, write_colours

QUICK = "train colours --model tiny -b 8"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("removed", [["*.safetensors"], ["*.safetensors", "model_best/*"]])
def test_a_finished_run_without_its_checkpoints(tiny, colours, removed):
    tiny(QUICK, "--epochs 2 --model-dir run")
    for pattern in removed:
        for path in (tiny.folder / "run").glob(pattern):
            path.unlink()
    before = contents(tiny.folder / "run")
    assert "holds a run already" in tiny.error(QUICK, "--epochs 2 --model-dir run")
    assert contents(tiny.folder / "run") == before


@pytest.mark.parametrize("name", ["args.yaml", "summary.csv", "last.pth.tar", "report.html"])
def test_another_programs_folder(tiny, colours, name):
    (tiny.folder / "run").mkdir()
    (tiny.folder / "run" / name).write_text("model: resnet50\n")
    before = contents(tiny.folder / "run")
    for flags in ("--model-dir run", "--output . --experiment run"):
        assert name in tiny.error(QUICK, flags)
    assert contents(tiny.folder / "run") == before


def add_pictures(tiny, classes):
    for path in write_colours(tiny.folder / "more", classes=classes, seed=1).glob("*/*"):
        (tiny.folder / "colours" / path.parent.name).mkdir(exist_ok=True)
        path.rename(tiny.folder / "colours" / path.parent.name / f"more-{path.name}")


def test_a_finished_run_does_not_answer_for_other_data(tiny, colours):
    flags = "--epochs 2 --model-dir run"
    earlier = tiny(QUICK, flags)["best_epoch"]
    shutil.copy(write_colours(tiny.folder / "other", seed=2) / "red/red0.png", colours / "red/red0.png")
    assert "on other data" in tiny.error(QUICK, flags)
    add_pictures(tiny, ["red"])
    assert "on other data" in tiny.error(QUICK, flags)
    result = tiny(QUICK, flags, "--epochs 3")
    assert (result["epochs"][1]["eval_top1"], result["best_epoch"]) == (100, 2)
    assert tiny("validate colours --checkpoint run/model_best")["loss"] == result["epochs"][2]["eval_loss"]
    assert (tiny.folder / f"run/checkpoint-{earlier}.safetensors").exists()


def test_a_resumed_run_gains_a_class(tiny):
    write_colours(tiny.folder / "colours", classes=("green", "red"))
    before = state_of(tiny, tiny(QUICK, "--epochs 1 --model-ema --model-dir run"))
    add_pictures(tiny, ["blue"])
    after = state_of(tiny, tiny("train --resume run --epochs 2 --lr 0"))
    assert np.array_equal(after["model.fc.weight"][:2], before["model.fc.weight"])
    config = json.loads((tiny.folder / "run/model_best/config.json").read_text())
    assert config["label_names"] == ["green", "red", "blue"]
    assert len(load_file(tiny.folder / "run/model_best/model.safetensors")["fc.bias"]) == 3


def test_a_run_goes_on_when_its_first_weights_have_gone(tiny, colours):
    tiny(QUICK, "--epochs 1 --model-dir base")
    tiny(
        "train colours --model local-dir:base/model_best --pretrained --epochs 2",
        "--max-steps 1 --model-dir run",
    )
    shutil.rmtree(tiny.folder / "base")
    colours.rename(tiny.folder / "moved")
    assert "no file or folder colours, where the run's data was" in tiny.error("train --resume run")
    assert "the run's data" not in tiny.error("train absent --resume run")
    assert len(tiny("train moved --resume run")["epochs"]) == 2


def test_a_hang_up_saves_the_run_unless_it_is_under_nohup(tiny, colours):
    for under, status in (((), 128 + signal.SIGHUP), (("nohup",), 0)):
        flags = f"--epochs 4 --pause-ms 30 --model-dir run{status}"
        running = tiny.start(QUICK, flags, under=under)
        running.await_log("Train: 1")
        running.send_signal(signal.SIGHUP)
        assert running.finish().returncode == status
        assert (tiny.folder / f"run{status}/last.safetensors").exists()


def test_a_missed_target_has_a_status_of_its_own(tiny, colours):
    assert tiny.run(QUICK, "--lr 0 --epochs 1 --target-accuracy 101").returncode == 3


@pytest.fixture
def address(tiny, colours):
    """A server of the data as a tar file, of its labels and of its classes, which wants a signature."""
    shutil.make_archive(tiny.folder / "colours", "tar", colours)
    (tiny.folder / "labels.csv").write_text(
        "file,label\n" + "".join(f"{path.name},{path.parent.name}\n" for path in colours.glob("*/*"))
    )
    (tiny.folder / "classes.txt").write_text("red\ngreen\nblue\n")

    class Signed(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            if "SESAME" not in query or not (tiny.folder / path[1:]).exists():
                return self.send_error(403, f"bad signature in {self.path}")
            data = (tiny.folder / path[1:]).read_bytes()
            first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
            part = data[int(first) : int(last or len(data)) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(part)))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(part * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Signed) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            lambda name, key="1": f"http://me:SESAME@127.0.0.1:{server.server_port}/{name}?sig=a/SESAME{key}"
        )
        server.shutdown()


def test_no_credential_reaches_a_file_or_a_message(tiny, address):
    def data(key="1"):
        files = {"--data-dir": "colours.tar", "--labels": "labels.csv", "--class-map": "classes.txt"}
        return " ".join(f"{flag} {address(name, key)}" for flag, name in files.items())

    env = {
        "XDG_CACHE_HOME": str(tiny.folder / "cache"),
        "WANDB_MODE": "offline",
        "SCULLER_PYTHON": sys.executable,
    }
    best = "--checkpoint runs/a/model_best"
    train = "--model tiny -b 8 --epochs 2 --model-dir runs/a"
    commands = [
        (0, f"train {data()} {train} --max-steps 2 --log-wandb"),
        (2, "train --resume runs/a"),
        (0, f"train {data('2')} {train}"),
        (0, f"validate {data()} {best} --results-file scores.json"),
        (0, f"predict {address('colours.tar')} {best}"),
        (0, f"export model.onnx {best}"),
        (0, f"inspect {data()}"),
        (0, f"pack {data()} --output packed"),
        (0, "report runs/a"),
        (2, f"train {address('absent.tar')}"),
        (2, f"train colours {address('extra')}"),
        (2, f"validate colours --checkpoint {address('absent.pth')}"),
    ]
    for status, command in commands:
        done = tiny.run(command, "--json", env=env)
        assert (done.returncode, "SESAME" in done.stdout + done.stderr) == (status, False), done.stderr
    files = contents(tiny.folder)
    assert any(path.suffix == ".wandb" for path in files)
    assert [path for path, data in files.items() if b"SESAME" in data or "SESAME" in str(path)] == []
