"""Imports each of timm's architectures and traces a training step of it. Prints the count, and why any fails.

With no arguments it tries them all, and writes src/models/importable.txt. It also writes the smallest that
imports of each of timm's model files, which test_imported_models.py compares with PyTorch.
"""

import math
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import timm
from sculler._importer.timm_models import write_timm_model

ROOT = Path(__file__).resolve().parents[2]
SMALLEST = ROOT / "tests/recorded/smallest_imports.txt"


def write_graph(name, folder, **request):
    plain = {"source": name, "weights": "none", "settings": {}, "global_pool": "", "seed": 0}
    return write_timm_model(plain | request, folder)


def parameters_once_traced(name):
    with tempfile.TemporaryDirectory() as folder:
        graph = write_graph(name, Path(folder))
        done = subprocess.run(
            [ROOT / "build/bin/model_probe", "trace", folder], capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(done.stderr or f"status {done.returncode}")
    return sum(math.prod(weight["dims"]) for weight in graph["weights"] if weight["trained"])


def listing(name):
    published = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    return f"{name} {published.input_size[2]} {published.has_weights and published.tag or ''}".strip()


def sweep(names):
    """The number of parameters of each that imports, and the lines of importable.txt."""
    parameters, notes = {}, []
    for name in names:
        try:
            parameters[name] = parameters_once_traced(name)
        except Exception as error:
            notes.append(f"# {name}: {' '.join(str(error).split())}")
            print(notes[-1], flush=True)
    print(count := f"# {len(parameters)} of {len(names)} architectures of timm {timm.__version__} import.")
    heading = "# Written by tests/parity/timm_imports.py. A row is a name, its size and its default weights."
    return parameters, [heading, count, *notes, *map(listing, parameters)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parameters, lines = sweep(sys.argv[1:] or timm.list_models())
    if not sys.argv[1:]:
        (ROOT / "src/models/importable.txt").write_text("\n".join(lines) + "\n")
        files = [parameters.keys() & timm.list_models(module=file) for file in timm.list_modules()]
        smallest = sorted(min(sorted(names), key=parameters.get) for names in files if names)
        SMALLEST.write_text("\n".join(smallest) + "\n")
