"""Runs the command, with keywords for flags."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._native import Error

Location = str | os.PathLike[str]
Callback = Callable[[dict[str, Any]], object]

_PROGRAM = Path(__file__).parent / "bin/sculler"
_EPOCH_ENDED = "\x1e"  # src/cli/notebook.cpp writes it before an epoch's row, and waits for an answer.


def _environment() -> dict[str, str]:
    """The command runs pip and W&B's client with this Python."""
    return {"SCULLER_PYTHON": sys.executable, **os.environ}


def become_command() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(_PROGRAM, ["sculler", *sys.argv[1:]], _environment())


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    """`lr=0.1, amp=True, scale=(0.5, 1)` is `--lr=0.1 --amp --scale 0.5 1`. None leaves a flag out."""
    arguments = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if value is None:
            continue
        if isinstance(value, bool):
            arguments.append(flag if value else f"{flag}=false")
        elif isinstance(value, Mapping):
            arguments += [flag, *(f"{key}={word}" for key, word in value.items())] if value else []
        elif isinstance(value, list | tuple):
            words = list(map(str, value))
            arguments += (
                [f"{flag}={word}" for word in words] if name in ("checkpoint", "run") else [flag, *words]
            )
        else:
            arguments += [f"{flag}={value}"] if value != "" else [flag, ""]
    return arguments


def _reason(status: int, last_line: str) -> str:
    if last_line.startswith("error: "):
        return last_line.removeprefix("error: ").strip()
    if status == -signal.SIGKILL:
        return "sculler was killed, perhaps for want of memory; lower batch_size or cache"
    return f"sculler ended with status {status}; its log is above"


def _wants_stop(callback: Callback, row: dict[str, Any]) -> bool:
    """Not for what a function returns in passing, such as the count from `file.write`."""
    answer = callback(dict(row))
    return str(getattr(answer, "dtype", type(answer).__name__)).endswith("bool") and bool(answer)


def run(command: str, flags: Mapping[str, object], callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    ours = str(os.getpid())
    # In a session of its own, so that an interrupt reaches it once, from here.
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [_PROGRAM, command, "--json", *as_arguments(flags)],
            stdin=subprocess.PIPE if callbacks else None,
            stdout=output,
            stderr=subprocess.PIPE,
            env=_environment() | {"SCULLER_PARENT": ours, "SCULLER_CALLBACKS": ours if callbacks else ""},
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        assert process.stderr
        last = ""
        try:
            for last in process.stderr:
                if not last.startswith(_EPOCH_ENDED):
                    sys.stderr.write(last)
                    continue
                stops = [_wants_stop(callback, json.loads(last[1:])) for callback in callbacks]
                print("stop" if any(stops) else "go on", file=process.stdin, flush=True)
        except BaseException:
            process.terminate()
            if process.stdin:
                process.stdin.close()
            sys.stderr.writelines(line for line in process.stderr if not line.startswith(_EPOCH_ENDED))
            raise
        if process.wait() != 0:
            raise Error(_reason(process.returncode, last))
        output.seek(0)
        return dict(json.load(output))
