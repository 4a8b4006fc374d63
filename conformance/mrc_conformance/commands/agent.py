"""`mrc agent`"""

import argparse
import json
import sys

from mrc_conformance.agent.changes import CHANGES, find
from mrc_conformance.agent.lock_step import LockStepAgent
from mrc_conformance.protocol.schema import schema


def main(arguments: argparse.Namespace) -> int:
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
        from mrc_conformance.agent.live import LiveAgent

        LiveAgent(changes, arguments.interface).serve(sys.stdin.buffer, sys.stdout.buffer)
    else:
        LockStepAgent(changes).serve(sys.stdin.buffer, sys.stdout.buffer)
    return 0
