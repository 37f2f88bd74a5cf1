"""Builds dist/ for `./run package`, which runs this with the compiler and libraries of deps/release.txt."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

from bundle import ARROW_MODULE, binaries_in, bundle, newest_glibc, output_of
from licences import ORIGINS, Package, debian_owners, debian_package, write_texts
from wheel_backend import ROOT, VERSION, compile_for, write_wheel

# That of Ubuntu 22.04, which TPU VMs run.
NEWEST_GLIBC = (2, 35)
# The last number of Debian 11's GLIBCXX_3.4.28. Only Arrow's module uses the system's libstdc++.
NEWEST_GLIBCXX = 28
GLOO_PACKAGES = [
    "libgloo-dev",
    "libgloo0",
    "libhiredis0.14",
    "libibverbs1",
    "libnl-3-200",
    "libnl-route-3-200",
]
BUILD, DIST, BORROWED = ROOT / "build-release", ROOT / "dist", ROOT / ".deps/borrowed"


def copy_from_packages(packages: dict[Package, list[Path]], prefix: Path) -> None:
    """Copies their headers and shared libraries, with their licences and a record of which is whose."""
    origins = defaultdict(list)
    for package, files in packages.items():
        write_texts(package, prefix / "licenses")
        for file in files:
            header = str(file).partition("/usr/include/")[2]
            if file.is_dir() or not (header or file.match("lib*.so*")):
                continue
            place = f"include/{header}" if header else f"lib/{file.name}"
            (prefix / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, prefix / place, follow_symlinks=False)
            origins[package.name].append(place)
    (prefix / ORIGINS).write_text(json.dumps(origins))


def borrow_from_debian() -> None:
    """conda-forge lacks Gloo and two libraries of headers, and its Highway needs a recent libgcc.

    Gloo comes from Debian 11, for its old glibc.
    """
    if (BORROWED / ORIGINS).exists():
        return
    shutil.rmtree(BORROWED, ignore_errors=True)
    with tempfile.TemporaryDirectory() as work:
        Path(work, "lists/partial").mkdir(parents=True)
        mirror = os.environ.get("DEBIAN_11_MIRROR", "http://deb.debian.org/debian")
        Path(work, "sources.list").write_text(f"deb {mirror} bullseye main\n")
        places = {
            "Etc::SourceList": f"{work}/sources.list",
            "Etc::SourceParts": "-",
            "State::Lists": f"{work}/lists",
            "State::Status": "/dev/null",
            "Cache": work,
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *GLOO_PACKAGES], cwd=work, check=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, f"{work}/root"], check=True)
        system = Path("/usr/lib/x86_64-linux-gnu")
        here = [
            file for name in ("protozero", "stb", "hwy") for file in Path("/usr/include", name).rglob("*")
        ]
        lenders = defaultdict(list)
        for file, owner in debian_owners([*here, *system.glob("libhwy.so*")]).items():
            lenders[debian_package(owner)].append(file)
        for package in Path(work).glob("*.deb"):
            root = Path(work, "root")
            listing = re.findall(r" \./(\S+)", output_of("dpkg-deb", "--contents", package))
            lenders[debian_package(package.name.split("_")[0], root)] = [root / name for name in listing]
        copy_from_packages(lenders, Path(work, "borrowed"))
        Path(work, "borrowed/lib/pkgconfig").mkdir()
        described = (system / "pkgconfig/libhwy.pc").read_text()
        Path(work, "borrowed/lib/pkgconfig/libhwy.pc").write_text(
            described.replace("prefix=/usr", f"prefix={BORROWED}").replace("/x86_64-linux-gnu", "")
        )
        shutil.move(f"{work}/borrowed", BORROWED)


def check_glibc(folder: Path) -> None:
    needed = newest_glibc(binaries_in(folder))
    print("It needs glibc {}.{}.".format(*needed))
    if needed > NEWEST_GLIBC:
        sys.exit("That is newer than a TPU VM's.")
    versions = output_of("readelf", "--version-info", *folder.rglob(ARROW_MODULE))
    if max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", versions))) > NEWEST_GLIBCXX:
        sys.exit(f"{ARROW_MODULE} needs a newer libstdc++ than Debian 11's.")


def main() -> None:
    borrow_from_debian()
    # Gloo's own dependencies are found through the program's search path only if that is an RPATH.
    os.environ["LDFLAGS"] += f" -Wl,--disable-new-dtags,-rpath,{BORROWED}/lib,-rpath-link,{BORROWED}/lib"
    # The project chooses its own levels of optimisation.
    flags = re.sub(r"-O2|-march=\S+|-mtune=\S+", "", os.environ["CXXFLAGS"])
    settings = [
        f"-DCMAKE_CXX_FLAGS={flags} -isystem {BORROWED}/include",
        f"-DCMAKE_PREFIX_PATH={os.environ['CONDA_PREFIX']};{BORROWED}",
        "-DCMAKE_IGNORE_PREFIX_PATH=/usr;/usr/local;/",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    ]
    modules = [compile_for(python, BUILD, *settings) for python in sys.argv[1:]]

    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    with tempfile.TemporaryDirectory() as work, zipfile.ZipFile(write_wheel(BUILD, modules, DIST)) as wheel:
        wheel.extractall(f"{work}/wheel")
        prefix = Path(work, f"sculler-{VERSION}")
        plugin = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
        bundle(BUILD, prefix, plugins={ROOT / ".deps/wheels" / plugin: f"plugins/{plugin}"})
        shutil.copy(ROOT / "LICENSE", prefix)
        check_glibc(Path(work))
        shutil.make_archive(f"{DIST}/{prefix.name}-linux-x86_64", "gztar", work, prefix.name)


if __name__ == "__main__":
    main()
