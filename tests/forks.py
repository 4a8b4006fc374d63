"""Runs `mrc` in a fork of an interpreter that has done its imports, which take longer than most runs do.

Each subcommand has an interpreter of its own, so that none can lean on what another imports.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

SUBCOMMANDS = (
    "run",
    "check",
    "compare",
    "decode",
    "explore",
    "pair",
    "replay",
    "report",
    "requirements",
    "vectors",
)


@cache
def _server(subcommand):
    # With -P the tests' own modules cannot be imported.
    command = [sys.executable, "-P", __file__, subcommand]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def run(arguments, timeout, cwd="."):
    """Gives the exit status, stdout and stderr of `mrc` with those arguments."""
    server = _server(arguments[0])
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/stdout", f"{folder}/stderr"]
        request = [list(map(str, arguments)), str(Path(cwd).resolve()), dict(os.environ), outputs, timeout]
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(arguments, timeout)
        return status, *(Path(each).read_text() for each in outputs)


def _prepare(subcommand):
    importlib.import_module("mrc_conformance.cli")
    importlib.import_module(f"mrc_conformance.cli.{subcommand}")
    if catalogue := sys.modules.get("mrc_spec.catalogue"):
        catalogue.published_requirements()
        catalogue.published_readings()
    if subcommand == "run":
        importlib.import_module("mrc_conformance.suite.inventory").requirements_by_case()
        importlib.import_module("mrc_conformance.agents.reference.lock_step")
    # Otherwise each fork's collector would touch, and so copy, all of this.
    gc.freeze()


def _become_mrc(arguments, cwd, environment, outputs, timeout):
    for number, path in enumerate([os.devnull, *outputs]):
        with Path(path).open("wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    # `python -m` does the same.
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    signal.alarm(timeout)
    runpy.run_module("mrc_conformance", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    _prepare(sys.argv[1])
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            _become_mrc(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
