"""Child processes. Each leads a process group of its own, so that all that it starts can be ended with it."""

import contextlib
import os
import signal
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from mrc_conformance.util import command_lines, private_output

MAX_OUTPUT_BYTES = 8 * 1024
_TERMINATE_S = 1


def start(
    command: Sequence[str],
    folder: Path | None,
    stdin: int,
    out: int | IO[bytes],
    variables: Mapping[str, str] | None = None,
    errors: IO[bytes] | None = None,
) -> "subprocess.Popen[bytes]":
    """`out` takes stdout, and stderr too unless `errors` does. If it is PIPE, each gets a pipe of its own."""
    # `mrc agent` should be found even if this environment was never activated.
    path = os.pathsep.join((os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")))
    environment = os.environ | {"PATH": path, **(variables or {})}
    # Profiles are Unicode whatever the locale; arguments from the command line keep their own bytes.
    arguments = [word.encode(errors="surrogateescape") for word in command_lines.expanded(command)]
    return subprocess.Popen(
        arguments,
        cwd=folder,
        env=environment,
        stdin=stdin,
        stdout=out,
        stderr=errors or out,
        bufsize=0,
        start_new_session=True,
    )


def end(process: "subprocess.Popen[bytes]", patience_s: float) -> None:
    """Gives a process `patience_s` to exit by itself, then ends it and whatever it started."""
    for wait, signal_number in ((patience_s, signal.SIGTERM), (_TERMINATE_S, signal.SIGKILL)):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(wait)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal_number)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_TERMINATE_S)


class CommandResult(NamedTuple):
    program: str
    status: int | None  # None if it could not start, or ran out of time
    output: str
    trouble: str | None  # what went wrong, without the command's arguments or output


def run(name: str, command: Sequence[str], folder: Path | None, timeout_s: float) -> CommandResult:
    """Runs one of a profile's commands, with no shell. The end of its output is kept, as private."""
    status, output, failure = _run(command, folder, timeout_s)
    program = command_lines.program_of(command)
    private_output.keep(f"the {name} command, {program}", output, for_the_terminal=name != "identify")
    return CommandResult(
        program, status, output, failure and f"the {name} command failed: {program} {failure}"
    )


def _run(command: Sequence[str], folder: Path | None, timeout_s: float) -> tuple[int | None, str, str | None]:
    with tempfile.TemporaryFile() as output:
        try:
            process = start(command, folder, subprocess.DEVNULL, output)
        except OSError as error:
            return None, "", f"cannot be started ({error.strerror})"
        try:
            status = process.wait(timeout_s)
            failure = f"exited with status {status}" if status else None
        except subprocess.TimeoutExpired:
            status, failure = None, f"was ended after {timeout_s:g} s"
        finally:
            # What a finished command leaves running, such as a restarted simulator, is meant to stay.
            if process.returncode is None:
                end(process, 0)
        return status, tail(output), failure


def tail(output: IO[bytes]) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES, 0))
    return output.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()


def cores() -> int:
    """Returns the number of processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
