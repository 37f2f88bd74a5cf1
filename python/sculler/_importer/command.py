"""What src/vision/importer.cpp runs. Its last arguments are a request, as JSON, and the folder to write."""

import importlib.util
import json
import os
import runpy
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

from .nodes import Refusal

REFUSED, LACKS_PACKAGES, UNKNOWN_NAME = 2, 3, 4


def _function_named(source: str) -> Any:
    place, _, name = source.rpartition(":")
    if place.endswith(".py"):
        if not Path(place).is_file():
            raise Refusal(f"there is no file {place}")
        sys.path.insert(0, str(Path(place).resolve().parent))
        names = runpy.run_path(place, run_name=Path(place).stem)
    else:
        sys.path.append(os.getcwd())
        names = vars(importlib.import_module(place))
    if not callable(names.get(name)):
        raise Refusal(f"{place} has no function or class {name}")
    return names[name]


def _write_function(request: dict[str, Any], folder: Path) -> None:
    import torch

    from .folder import preprocessing_of, write_module

    if request["global_pool"]:
        raise Refusal("only timm's models take `global_pool`; leave it out")
    keywords = request["settings"] | {key: request[key] for key in ["num_classes"] if key in request}
    function = _function_named(request["source"])
    torch.manual_seed(request["seed"])
    if request["weights"] == "published" and request["source"].startswith("torchvision."):
        keywords["weights"] = "DEFAULT"
    module = function(**keywords)
    if not isinstance(module, torch.nn.Module):
        raise Refusal(f"it returns a {type(module).__name__}, and not a torch.nn.Module")
    own_size = zip(("channels", "height", "width"), preprocessing_of(module)["input_size"], strict=True)
    size = tuple(request.get(key, own) for key, own in own_size)
    write_module(module, size, folder, are_first=request["weights"] == "first")


def _run(request: dict[str, Any], folder: Path) -> tuple[int, str]:
    is_function = ":" in request["source"]
    needed = {"torch": "PyTorch", "safetensors": "safetensors"} | ({} if is_function else {"timm": "timm"})
    if missing := [title for name, title in needed.items() if not importlib.util.find_spec(name)]:
        return LACKS_PACKAGES, missing[0]
    request["settings"] = {key: int(n) if n == int(n) else n for key, n in request["settings"].items()}
    try:
        if is_function:
            _write_function(request, folder)
            return 0, ""
        import timm

        from .timm_models import write_timm_model

        if not timm.is_model(request["source"]):
            return UNKNOWN_NAME, ""
        write_timm_model(request, folder)
        return 0, ""
    except Refusal as refusal:
        return REFUSED, str(refusal)
    except Exception as error:
        if is_function:
            traceback.print_exc()
        return REFUSED, f"building it raises {error!r}"


def main() -> None:
    # The answer goes to standard output, so what the user's code prints goes to the log.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        warnings.simplefilter("ignore", FutureWarning)
        status, words = _run(json.loads(sys.argv[-2]), Path(sys.argv[-1]))
        answer.write(" ".join(words.split()))
    sys.exit(status)
