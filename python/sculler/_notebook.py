"""The commands as functions. They also take what lives only in Python: data sets, modules and callbacks."""

import contextlib
import fcntl
import hashlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ._command import Callback, Location, run
from ._datasets import input_flags, write_pack
from ._native import Error


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


@contextlib.contextmanager
def _scratch(flags: dict[str, Any]) -> Iterator[Path]:
    """A run that can be found again has the same one each time, since `resume="auto"` refuses other flags."""
    names = [str(flags[key]) for key in ("experiment", "model_dir") if key in flags]
    is_found_again = names or flags.get("resume") == "auto"
    run_name = repr((os.getcwd(), str(flags.get("output")), names)) if is_found_again else secrets.token_hex()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "sculler/notebook" / _digest(run_name.encode())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error("that run is going on already; wait for it, or choose another experiment") from None
        shutil.rmtree(folder / "inputs", ignore_errors=True)
        try:
            yield folder / "inputs"
        finally:
            shutil.rmtree(folder)


def _is_location(value: object) -> bool:
    return value is None or isinstance(value, str | os.PathLike)


def _graph_digest(folder: Path) -> str:
    return _digest((folder / "graph.sculler").read_bytes())


def _give_weights(module: Any, staged: str, best: Path) -> None:
    from safetensors.torch import load_file

    if not (best / "graph.sculler").exists() or not staged.endswith(_graph_digest(best)):
        raise Error(f"{best} is of another module, or for pictures of another size, so this one is unchanged")
    module.load_state_dict(load_file(best / "model.safetensors"))


def _stage_module(module: Any, flags: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the flags that name it."""
    from ._importer.folder import preprocessing_of, write_module
    from ._importer.nodes import Refusal

    if not hasattr(module, "named_parameters"):
        raise Error(f"model is a {type(module).__name__}; give a name, or a torch.nn.Module")
    channels, height, width = flags.get("input_size") or preprocessing_of(module)["input_size"]
    size = (
        flags.get("in_chans") or channels,
        flags.get("img_size") or height,
        flags.get("img_size") or width,
    )
    try:
        classes = write_module(module, size, folder, are_first=not flags.get("pretrained"))["classes"]
    except Refusal as refusal:
        raise Error(
            f"{type(module).__name__} cannot be imported: {refusal}".replace("`", "")
        ) from refusal.__cause__
    if (flags.get("num_classes") or classes) != classes or (flags.get("head") or "timm") != "timm":
        raise Error(
            f"the module gives {classes} numbers, and keeps its last layer; change that in the module"
        )
    # So that no run of another module is taken for this one's.
    named = folder.rename(folder.with_name(_graph_digest(folder)))
    return {"model": f"local-dir:{named}", "num_classes": classes}


def _run_on(
    command: str, data: object, flags: dict[str, Any], callbacks: Sequence[Callback] = ()
) -> dict[str, Any]:
    flags = {name: value for name, value in {"data_dir": data, **flags}.items() if value is not None}
    if _is_location(flags.get("data_dir")) and _is_location(flags.get("model")):
        return run(command, flags, callbacks)
    with _scratch(flags) as scratch:
        data, module = flags.get("data_dir"), flags.get("model")
        if not _is_location(data):
            write_pack(data, scratch / "data", flags.get("max_bad_files"))
            flags["data_dir"] = scratch / "data"
        if not _is_location(module):
            implied = {} if _is_location(data) else input_flags(data, flags)
            is_trained = flags.get("pretrained") or flags.get("probe") or command not in ("train", "find-lr")
            flags = implied | flags | ({"pretrained": True} if is_trained else {})
            flags |= _stage_module(module, flags, scratch / "model")
        result = run(command, flags, callbacks)
    if command == "train" and not _is_location(module) and "folds" not in result:
        best = Path(result["output"], "model_best")
        _give_weights(module, str(flags["model"]), best)
        result["classes"] = classes = json.loads((best / "config.json").read_text())["sculler"]["classes"]
        if _is_location(data) and classes != sorted(classes):
            print(
                "The module's outputs are in the order of the result's `classes`, not in ImageFolder's.",
                file=sys.stderr,
            )
    return result


def train(data: object = None, *, callbacks: Sequence[Callback] = (), **flags: Any) -> dict[str, Any]:
    """Runs `sculler train`, shows its log, and returns its JSON. An interrupt saves before it stops.

    `data` may be a data set of PyTorch's or Hugging Face's, or a mapping of them by split. `model` may be a
    PyTorch module, which then gets the best epoch's weights. Each callback is given each epoch's row of
    summary.csv, and stops the run by returning True.
    """
    if callable(callbacks) or not all(map(callable, callbacks)):
        raise Error("callbacks must be a list of functions")
    if not _is_location(flags.get("model")) and "://" in f"{flags.get('output')}{flags.get('model_dir')}":
        raise Error("a module's weights come back from a folder on this machine; name one as output")
    return _run_on("train", data, flags, callbacks)


def validate(data: object = None, **flags: Any) -> dict[str, Any]:
    """Runs `sculler validate`."""
    return _run_on("validate", data, flags)


def predict(data: object = None, **flags: Any) -> dict[str, Any]:
    """Runs `sculler predict`. A list of checkpoints is an ensemble."""
    return _run_on("predict", data, flags)


def find_lr(data: object = None, **flags: Any) -> dict[str, Any]:
    """Runs `sculler find-lr`."""
    return _run_on("find-lr", data, flags)


def export(output: Location, **flags: Any) -> dict[str, Any]:
    """Runs `sculler export`."""
    return _run_on("export", None, {"output": output, **flags})


def report(*runs: Location, **flags: object) -> dict[str, Any]:
    """Runs `sculler report`."""
    return run("report", {"run": runs, **flags})
