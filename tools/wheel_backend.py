"""Builds the wheel. pip calls this to install from source, with this machine's compiler and libraries."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tomli
from bundle import binaries_in, bundle, newest_glibc
from pyproject_metadata import StandardMetadata
from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r"project\(sculler VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]


def pins(*lists: str, starting: str = "") -> list[str]:
    lines = [line for name in lists for line in (ROOT / f"deps/{name}.txt").read_text().splitlines()]
    return [line.split()[0] for line in lines if line.startswith(starting) and not line.startswith("#")]


def metadata() -> bytes:
    settings = tomli.loads((ROOT / "pyproject.toml").read_text())
    extras = {
        # With an older Python, `sculler devices --install tpu` fetches it.
        "tpu": [f"{pin}; python_version >= '3.11'" for pin in pins("tpu")],
        "import": ["torch>=2.5", "timm>=1.0.20"],
        "parquet": [f"{pin}; python_version >= '3.11'" for pin in pins("wheels", starting="pyarrow")],
        "heif": ["pillow-heif>=0.13"],
        "cuda12": pins("cuda12"),
        "cuda13": pins("wheels", starting="jax-cuda13") + pins("cuda-compiler", "cuda-libraries"),
    }
    dependencies = ["numpy", *pins("wheels", starting="xla-cpu")]
    settings["project"] |= {
        "version": VERSION,
        "dependencies": dependencies,
        "optional-dependencies": extras,
        "dynamic": [],
    }
    return bytes(StandardMetadata.from_pyproject(settings, ROOT).as_rfc822())


def write_wheel(build: Path, modules: Iterable[Path], folder: Path, pythons: str = "py3-none") -> Path:
    with tempfile.TemporaryDirectory() as staging:
        package = Path(
            shutil.copytree(
                ROOT / "python/sculler", f"{staging}/sculler", ignore=shutil.ignore_patterns("__pycache__")
            )
        )
        bundle(build, package, modules)
        shutil.rmtree(package / "include")
        shutil.rmtree(package / "lib/cmake")
        (package / "lib/libsculler.so").unlink()
        tag = "{}-manylinux_{}_{}_x86_64".format(pythons, *newest_glibc(binaries_in(package)))
        information = f"sculler-{VERSION}.dist-info"
        Path(staging, information).mkdir()
        shutil.move(package / "licenses", Path(staging, information))
        with WheelFile(folder / f"sculler-{VERSION}-{tag}.whl", "w") as wheel:
            wheel.write_files(staging)
            wheel.writestr(f"{information}/METADATA", metadata())
            wheel.writestr(
                f"{information}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
            )
            wheel.writestr(
                f"{information}/entry_points.txt",
                "[console_scripts]\nsculler = sculler._command:become_command\n",
            )
            wheel.write(str(ROOT / "LICENSE"), f"{information}/licenses/LICENSE")
            return Path(str(wheel.filename))


def compile_for(python: str | Path, build: Path, *settings: str) -> Path:
    """Returns the module for that Python."""
    import nanobind

    forgotten = ["-UPython_*", "-U_Python*", "-UNB_*"]
    settings += (
        f"-DSCULLER_PYTHON={python}",
        f"-Dnanobind_DIR={nanobind.cmake_dir()}",
        "-DSCULLER_RELEASE=ON",
    )
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", build, "-GNinja", *forgotten, *settings, "-DCMAKE_INSTALL_LIBDIR=lib"],
        check=True,
    )
    subprocess.run(["cmake", "--build", build, "--parallel", str(len(os.sched_getaffinity(0)))], check=True)
    return max((build / "python/sculler").glob("_native*.so"), key=lambda module: module.stat().st_mtime)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's isolation would hide its own pip from ./run.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.run([ROOT / "run", "deps", "wheel"], env=plain, check=True)
    build = ROOT / "build-wheel"
    this_python = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
    return write_wheel(build, [compile_for(sys.executable, build)], Path(wheel_directory), this_python).name
