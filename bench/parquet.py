"""Times photos as a folder and as Parquet, on a disk and in the tests' S3 server, and ten times as many."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from scale import SCULLER, measure

ROOT = Path(__file__).resolve().parent.parent
PHOTOS = Path(os.environ.get("SCULLER_TEST_DATA") or ROOT.parent / "shared/data").resolve() / "imagenet-500"
sys.path.append(str(ROOT / "tests/support"))


def rate(place: str, flags: str) -> float:
    command = [str(SCULLER), "bench", "input", place, *f"--seconds 1 -j 1 --json {flags}".split()]
    return float(
        json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["images_per_cpu_second"]
    )


def write_files(folder: Path, files: int) -> str:
    """Each has all the photos. They are written apart, since a child's peak memory starts at its parent's."""
    script = "import parquet_files, pathlib, sys\n"
    script += "parquet_files.write_parquet(*map(pathlib.Path, sys.argv[1:]), files=1, rows_in_group=100)"
    subprocess.run([sys.executable, "-c", script, PHOTOS, folder], cwd=sys.path[-1], check=True)
    (first,) = folder.glob("*/*.parquet")
    for file in range(files):
        (folder / f"train-{file}.parquet").write_bytes(first.read_bytes())
    first.unlink()
    return str(folder)


def compare_sizes(work: Path) -> None:
    print("| rows | MB | seconds for two epochs | peak memory, MiB |\n|---|--:|--:|--:|")
    for files in (2, 20):
        folder = write_files(work / f"table{files}", files)
        size = sum(file.stat().st_size for file in Path(folder).glob("*.parquet"))
        seconds, memory = measure("bench", "input", folder, "--seconds", 0, "--cache", "32M")
        print(f"| {500 * files:,} | {size / 1e6:.0f} | {seconds:.1f} | {memory:.0f} |", flush=True)


def compare_places(work: Path) -> None:
    from s3_server import s3_for

    table = write_files(work / "table", 1)
    places = {"a folder": str(PHOTOS), "Parquet": table}
    places |= {"a folder on S3": f"s3://b/{PHOTOS.name}", "Parquet on S3": "s3://b/table"}
    client = SimpleNamespace(folder=work, environment={})
    with s3_for(client) as server:
        os.environ |= client.environment
        server.store_folder(PHOTOS)
        server.store_folder(Path(table))
        turns = [
            {
                (name, flags): rate(place, flags)
                for flags in ("", "--cache off")
                for name, place in places.items()
            }
            for _ in range(5)
        ]
    print("\n| images per CPU second | | ratio | with `--cache off` | ratio |\n|---|" + "--:|" * 4)
    medians = {key: statistics.median(turn[key] for turn in turns) for key in turns[0]}
    for name in places:
        cells = (
            f"{medians[name, flags]:,.0f} | {medians[name, flags] / medians['a folder', flags]:.2f}"
            for flags in ("", "--cache off")
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        compare_sizes(Path(scratch))
        compare_places(Path(scratch))
