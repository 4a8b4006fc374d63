"""`mrc agent`"""

import argparse
import json
import sys
from pathlib import Path

from mrc_conformance.agents.bundle import bundle, is_a_bundle
from mrc_conformance.agents.libmrc import command
from mrc_conformance.agents.libmrc.settings import DEFAULT_LIBRARY, TUNING
from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_conformance.device.protocol.schema import schema
from mrc_conformance.device.protocol.server import Server
from mrc_conformance.report.output.plain_files import write_file
from mrc_conformance.suite.changes import CHANGES, find
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import printable


def main(arguments: argparse.Namespace) -> int:
    if arguments.libmrc is not None or arguments.bundle or arguments.verify_abi:
        return _libmrc(arguments)
    if tuned := [*_tuned(arguments), *["--headers"] * bool(arguments.headers)]:
        raise UsageError(f"{tuned[0]} goes with --libmrc")
    if arguments.schema:
        print(json.dumps(schema(), indent=2))
        return 0
    if arguments.list:
        for change in CHANGES.values():
            kind = "--fault" if change.requirement else "--variant"
            print(f"{kind:<9} {change.name:<32} {change.requirement or '':<15} {change.description}")
        return 0
    changes = [find(name, is_fault=True).name for name in arguments.fault]
    changes += [find(name, is_fault=False).name for name in arguments.variant]
    if arguments.interface:
        from mrc_conformance.agents.reference.live import LiveAgent

        agent: Server = LiveAgent(changes, arguments.interface)
    else:
        agent = LockStepAgent(changes)
    # Under PYTHONUNBUFFERED, sys.stdout.buffer drops the rest of a write that a signal cuts short.
    with open(sys.stdout.fileno(), "wb", closefd=False) as replies:
        agent.serve(sys.stdin.buffer, replies)
    return 0


def _libmrc(arguments: argparse.Namespace) -> int:
    if arguments.interface or arguments.fault or arguments.variant:
        raise UsageError("--interface, --fault and --variant are for the reference, not for a NIC")
    if not arguments.bundle:
        return command.run(arguments)
    if arguments.libmrc not in (None, DEFAULT_LIBRARY) or arguments.verify_abi or _tuned(arguments):
        raise UsageError("a bundle holds no options but --headers; give them to it where it is started")
    write_file(str(arguments.bundle), bundle(arguments.headers), _violation, executable=True)
    print(printable(f"Wrote {arguments.bundle}. It needs only Python 3.9 or later, and takes --libmrc PATH."))
    return 0


def _violation(path: Path) -> str | None:
    return None if is_a_bundle(path) else "exists, and is not a bundle of the agent; name another file"


def _tuned(arguments: argparse.Namespace) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name in TUNING if getattr(arguments, name) not in (None, [])]
