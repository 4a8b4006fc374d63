"""Runs `mrc` again and again, and spoils one more step of its writing each time.

Usage: failing_writes.py MISHAP FIRST STRIDE TEMPLATE ARGUMENT... Each run is in a copy of the folder
TEMPLATE, and writes to `out` there. For each, a line gives the copy and the exit status.
"""

import errno
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import mrc_conformance.cli.replay
import mrc_conformance.report.page  # noqa: F401
from mrc_conformance import cli
from mrc_conformance.suite import inventory

TAKE_ROOM = {"open", "os.mkdir", "os.link", "os.symlink"}
CHANGES = TAKE_ROOM | {"os.rename", "os.remove", "os.rmdir", "os.chmod"}
NEVER_SPOILT = 99


def is_a_step(event, arguments):
    if event not in CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return False
    # While a tree is removed, names are relative to a descriptor.
    paths = [Path(each) for each in arguments[:2] if isinstance(each, str | Path)]
    return any("out" in path.parts for path in paths) or event in ("os.remove", "os.rmdir")


def run_with(mishap, step, arguments):
    steps = itertools.count()

    def spoil(event, details):
        if is_a_step(event, details):
            number = next(steps)
            if number == step and mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if number == step and mishap == "error":
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            if number >= step and mishap == "full disk" and event in TAKE_ROOM:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    output = os.open("output", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.addaudithook(spoil)
    status = cli.main(arguments)
    os._exit(status if next(steps) > step else NEVER_SPOILT)


if __name__ == "__main__":
    mishap, first, stride, template, *arguments = sys.argv[1:]
    inventory.requirements_by_case()
    for step in itertools.count(int(first), int(stride)):
        folder = shutil.copytree(template, f"{template}-{step}")
        if (child := os.fork()) == 0:
            os.chdir(folder)
            run_with(mishap, step, arguments)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == NEVER_SPOILT:
            break
        print(folder, status, flush=True)
