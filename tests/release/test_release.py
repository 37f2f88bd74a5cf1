"""What `./run package` left in dist/, in a Debian 11 that has no compiler and no checkout. It needs root."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pillow_heif
import pytest
from parquet_files import write_parquet
from real_data import ROOT, real_data
from toy_data import write_colours

pillow_heif.register_heif_opener()

PHOTOS = (
    "train /photos --label-regex '(.+)_[0-9]+.jpg' --model resnet10t --img-size 64 -b 16 --max-steps 3 --json"
)
LOAD = "import ssl, sculler; print(next(iter(sculler.Loader('/photos', 4, training=False)))[0].shape)"
CATCHES = """#include <sculler/base/dict.h>
#include <sculler/base/error.h>
int main() try {
  return sculler::Dict<int>{{"one", 1}}["absent"];
} catch (const sculler::Error&) {
  return std::uncaught_exceptions();
}
"""


@pytest.fixture(scope="module")
def system():
    folder = ROOT / ".deps/debian11"
    if not (folder / "etc/debian_version").exists():
        mirror = os.environ.get("DEBIAN_11_MIRROR", "http://deb.debian.org/debian")
        subprocess.run(["debootstrap", "--variant=minbase", "bullseye", folder, mirror], check=True)
    assert not list(folder.glob("usr/bin/*cc"))
    return folder


@pytest.fixture
def inside(system, tmp_path):
    """Runs a script there, without a network, with the test's folder as /work."""

    def run(script, python="3.10"):
        mounts = {
            "photos": real_data("pets/images"),
            "dist": ROOT / "dist",
            "work": tmp_path,
            "python": ROOT / f".deps/python{python}",
            "proc": "/proc",
            "dev": "/dev",
        }
        prepare = "".join(
            f"mkdir -p {system}/{place} && mount --rbind {source} {system}/{place} && "
            for place, source in mounts.items()
        )
        enter = (
            f"{prepare} ip link set lo up && exec chroot {system} env -i HOME=/work "
            'PATH=/usr/bin:/bin bash -ec "cd /work; $0"'
        )
        return subprocess.run(
            ["unshare", "--mount", "--net", "sh", "-c", enter, script],
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout

    return run


def assert_trained(output):
    assert 0 < json.loads(output)["epochs"][0]["train_loss"] < 5


def download_wheels(python, folder, extras=""):
    (wheel,) = (ROOT / "dist").glob("*.whl")
    pip = [ROOT / f".deps/python{python}/bin/python", "-m", "pip"]
    subprocess.run([*pip, "download", "-q", "-d", folder / "wheels", f"{wheel}{extras}"], check=True)


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_the_wheel(inside, tmp_path, python):
    download_wheels(python, tmp_path)
    inside(
        "/python/bin/python -m venv venv; venv/bin/pip install -q --no-index --find-links wheels sculler",
        python,
    )
    assert inside(f'venv/bin/python -c "{LOAD}"', python) == "(4, 224, 224, 3)\n"
    if python == "3.10":
        assert_trained(inside(f"venv/bin/sculler {PHOTOS}"))


def test_the_extras_are_named_until_they_are_installed(inside, tmp_path):
    for suffix in ("png", "tif", "avif", "heic"):
        write_colours(tmp_path / suffix, suffix=suffix)
    write_parquet(tmp_path / "png", tmp_path / "parquet")
    download_wheels("3.12", tmp_path, "[parquet,heif]")
    install = "venv/bin/pip install -q --no-index --find-links wheels"
    train = "venv/bin/sculler train --model mnist_cnn -b 8 --max-steps 3 --json --data-dir"
    inside(f"/python/bin/python -m venv venv; {install} sculler", "3.12")
    for data, extra in (("parquet", "parquet"), ("heic", "heif")):
        assert f"pip install 'sculler[{extra}]'" in inside(f"! {train} {data} 2>&1", "3.12")
    inside(f"{install} 'sculler[parquet,heif]'", "3.12")
    for data in ("tif", "avif", "heic", "parquet"):
        assert_trained(inside(f"{train} {data}", "3.12"))


def test_the_tarball_moved_elsewhere(inside, tmp_path):
    inside("tar -xzf /dist/*.tar.gz; mv sculler-* 'some where'")
    assert_trained(inside(f"'some where'/bin/sculler launch --nproc 2 -- sculler {PHOTOS}"))
    # A plugin, or the program below, loads the system's libstdc++ beside the tarball's.
    ours = [tmp_path / "some where/bin/sculler", *tmp_path.glob("some where/lib/*.so*")]
    symbols = subprocess.check_output(["readelf", "--dyn-syms", "--wide", *ours], text=True)
    assert [word for word in ("@SCULCXX_", "@GLIBCXX_", "@CXXABI_", " UNIQUE ") if word in symbols] == [
        "@SCULCXX_"
    ]
    build = tmp_path / "build"
    subprocess.run(
        ["cmake", "-S", ROOT / "tests/outside", "-B", build, f"-DCMAKE_PREFIX_PATH={tmp_path}/some where"],
        check=True,
    )
    subprocess.run(["cmake", "--build", build], check=True)
    assert b"y = 3.00" in subprocess.run(build / "mine", capture_output=True).stdout

    (tmp_path / "catches.cpp").write_text(CATCHES)
    linking = ["-Isome where/include", "-Lsome where/lib", "-lsculler", "-Wl,-rpath,$ORIGIN/some where/lib"]
    subprocess.run(["c++", "-std=c++20", "catches.cpp", *linking], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 0


def assert_licensed(prefix, licences, compiled_in):
    index = [line.split("\t") for line in (licences / "index.tsv").read_text().splitlines()]
    binaries = [*prefix.glob("lib/*.so*"), *prefix.glob("plugins/**/*.so")]
    others = {str(file.relative_to(prefix)) for file in binaries if not file.name.startswith("libsculler")}
    assert len(others) > 10
    assert others == {use for _, use in index} - {"compiled in"}
    for word in compiled_in:
        assert any(word in package and use == "compiled in" for package, use in index), word
    for package, _ in index:
        assert sum(file.stat().st_size for file in (licences / package).rglob("*") if file.is_file()) > 200


def test_both_carry_the_licences_of_what_is_in_them(tmp_path):
    headers = ["cli11", "json", "protozero", "stb", "hwy", "jaxlib", "xla_cpu_pjrt", "timm"]
    (wheel,), (tarball,) = (ROOT / "dist").glob("*.whl"), (ROOT / "dist").glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "wheel")
    (licences,) = tmp_path.glob("wheel/*.dist-info/licenses")
    assert_licensed(tmp_path / "wheel/sculler", licences, [*headers, "nanobind"])
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "tarball")
    (prefix,) = tmp_path.glob("tarball/*")
    assert_licensed(prefix, prefix / "licenses", headers)
    assert (licences / "LICENSE").read_text() == (prefix / "LICENSE").read_text()


def test_an_install_from_git(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", f"git+file://{ROOT}"], check=True)
    command = "venv/bin/sculler " + PHOTOS.replace("/photos", str(real_data("pets/images")))
    assert_trained(
        subprocess.run(command, shell=True, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    )
