"""Checks the rules that keep the folders apart.

A folder includes only the folders that its CMakeLists.txt names, and theirs in turn. Public headers include
only each other and the standard library. The main commands use only public headers, base/ aside. Only cli/
names flags, and only tasks/ asks which task it is.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Programs know these headers by paths that name another folder than their own.
OWNERS = {f"sculler/train/{name}.h": "step" for name in ("callback", "recipe", "step", "task")}
OWNERS["sculler/train/attack.h"] = "tasks"
OTHER_COMMANDS = {
    "bench",
    "compile",
    "devices",
    "import",
    "inspect",
    "launch",
    "lent_loader",
    "models",
    "pack",
    "report",
}
MOST_PRIVATE_HEADERS = 12
# These build command lines for other programs.
CALLERS = (
    "src/cluster/launch/",
    "src/io/parquet/file.cpp",
    "src/io/remote/aws_auth.cpp",
    "src/runtime/hardware.cpp",
    "src/runtime/nvrtc.cpp",
    "src/runtime/plugins.cpp",
)
TASK_NAMES = {path.stem for path in (ROOT / "src/tasks/kinds").glob("*.cpp")}


def reachable(folder: str) -> set[str]:
    uses = re.search(r"\sUSES((?:\s+[a-z]+)+)", (ROOT / "src" / folder / "CMakeLists.txt").read_text())
    return {folder}.union(*map(reachable, uses[1].split() if uses else []))


def owner(header: str) -> str:
    return OWNERS.get(header, header.removeprefix("sculler/").split("/")[0])


def private_headers(text: str) -> set[str]:
    return set(re.findall(r'^#include "(?!sculler/|base/|cli/)(.+)"', text, re.MULTILINE))


def violations(path: Path, folder: str, public: bool) -> Iterator[str]:
    text = path.read_text()
    for bracket, header in re.findall(r'^#include ([<"])(.+?)[>"]', text, re.MULTILINE):
        if public and not header.startswith("sculler/") and "." in header:
            yield f"a public header may not include {header}"
        if bracket == '"' and owner(header) not in reachable(folder):
            yield f"{folder} may not include {header}"
    if folder == "cli" and (path.suffix == ".h" or path.stem not in OTHER_COMMANDS):
        yield from (f"it may use only public headers, and not {header}" for header in private_headers(text))

    code = re.sub(r"(?m)(^|\s)//.*", "", text)
    if folder != "cli" and not str(path.relative_to(ROOT)).startswith(CALLERS):
        for literal in re.findall(r'"((?:[^"\\\n]|\\.)*)"', code):
            # A whole command to type may be named, and so may timm's heading.
            if re.search(r"(?<![\w-])--(?!result\\n)[a-z]", re.sub(r"`(sculler|\./run) [^`]*`", "", literal)):
                yield f"name the library's option, as `class_map`, and not a flag: {literal}"
    if folder != "tasks" and re.search(rf'[=!]= "({"|".join(TASK_NAMES)})"|\.reads_text\b(?! =)', code):
        yield "only tasks/ may ask which task it is; ask the Task for what you need"


def main() -> int:
    problems = [
        f"{path.relative_to(ROOT)}: {problem}"
        for root, public in ((ROOT / "src", False), (ROOT / "include", True))
        for path in sorted(root.rglob("*"))
        if path.suffix in (".h", ".cpp") and path.name != "sculler.h"
        for problem in violations(path, owner(str(path.relative_to(root))), public)
    ]
    private = private_headers("\n".join(path.read_text() for path in (ROOT / "src/cli").rglob("*.cpp")))
    if len(private) > MOST_PRIVATE_HEADERS:
        problems.append(f"src/cli includes {len(private)} private headers: {', '.join(sorted(private))}")
    print("\n".join(problems) or f"The folder rules hold; cli/ includes {len(private)} private headers.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
