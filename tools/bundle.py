"""Installs a build into a folder that can be moved to another machine: bundle.py BUILD PREFIX."""

import hashlib
import re
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from licences import compiled_in, write_licences

# Every system has these, and they must be its own.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|resolv|pthread|gcc_s))\.so")
# It shares the system's libstdc++ with Arrow.
ARROW_MODULE = "libsculler_parquet.so"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return sorted(
        path for path in folder.rglob("*") if path.is_file() and not path.is_symlink() and is_binary(path)
    )


def newest_glibc(binaries: Iterable[Path]) -> tuple[int, int]:
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", output_of("readelf", "--version-info", *binaries))
    return max((int(major), int(minor)) for major, minor in versions)


def bundle(
    build: Path, prefix: Path, modules: Iterable[Path] = (), plugins: dict[Path, str] | None = None
) -> None:
    """Libraries get names of their own, so that they clash with none that a plugin or Python has loaded.

    `plugins` are copied as they are, each to its path within the prefix.
    """
    output_of("cmake", "--install", build, "--prefix", prefix, "--strip")
    for module in modules:
        shutil.copy(module, prefix)
    own_names = {}
    bundled = {}
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", build / "lib/libsculler.so")):
        if not SYSTEM_LIBRARY.match(name):
            digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:8]
            own_names[name] = name.replace(".so", f"-{digest}.so", 1)
            bundled[Path(path)] = f"lib/{own_names[name]}"
            copy = shutil.copy(path, prefix / "lib" / own_names[name])
            output_of("strip", "--strip-unneeded", copy)
            output_of("patchelf", "--set-soname", own_names[name], copy)

    for binary in binaries_in(prefix):
        if binary.name == ARROW_MODULE:
            output_of("patchelf", "--remove-rpath", binary)
            continue
        for name in own_names.keys() & output_of("patchelf", "--print-needed", binary).split():
            output_of("patchelf", "--replace-needed", name, own_names[name], binary)
        libraries = "$ORIGIN/lib" if binary.parent == prefix else "$ORIGIN/../lib"
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        output_of("patchelf", "--force-rpath", "--set-rpath", libraries, binary)
        isolate_cxx_library(binary)

    for plugin, place in (plugins or {}).items():
        (prefix / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(plugin, prefix / place)
        bundled[plugin] = place
    write_licences(prefix / "licenses", bundled, compiled_in(build))


def isolate_cxx_library(binary: Path) -> None:
    """Keeps the bundled libstdc++ and another in one process, such as a plugin's, from sharing symbols.

    Its symbol versions get other names, and its unique symbols, which are matched by name alone, become weak.
    Only the record of exceptions in flight is shared, since a program catches what the library throws.
    """
    elf = bytearray(
        binary.read_bytes().replace(b"GLIBCXX_3.4", b"SCULCXX_3.4").replace(b"CXXABI_", b"SCUABI_")
    )
    sections = output_of("readelf", "--sections", "--wide", binary)
    ((offset, size),) = re.findall(r"DYNSYM +\w+ (\w+) (\w+)", sections)
    unique, weak, entry_size, info_at = 10, 2, 24, 4
    for at in range(int(offset, 16) + info_at, int(offset, 16) + int(size, 16), entry_size):
        if elf[at] >> 4 == unique:
            elf[at] = weak << 4 | elf[at] & 0xF
    symbols = output_of("readelf", "--dyn-syms", "--wide", binary)
    for index in re.findall(r"(\d+): .* __cxa_get_globals(?:_fast)?@@", symbols):
        (versions,) = re.findall(r"VERSYM +\w+ (\w+)", sections)
        unversioned = 1
        struct.pack_into("<H", elf, int(versions, 16) + 2 * int(index), unversioned)
    binary.write_bytes(elf)


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), Path(sys.argv[2]))
