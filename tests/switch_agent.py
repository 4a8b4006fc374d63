"""The reference switch on real interfaces, whose queues are held by commands and not through its agent.

switch_agent.py FOLDER INTERFACE...    serves it; FOLDER/held lists the queues to hold, a PORT DSCP to a line
"""

import sys
from pathlib import Path

from mrc_conformance.agents.reference.live import LiveAgent

HELD = Path(sys.argv[1], "held")


class HeldFromOutside(LiveAgent):
    held = frozenset()

    def op_hello_switch(self, request):
        return super().op_hello_switch(request) | {"hooks": []}

    def _run_wire(self):
        wanted = {tuple(map(int, line.split())) for line in HELD.read_text().splitlines()}
        for queue in wanted ^ self.held if self.device else ():
            self.switch.set_held(*queue, self.now(), held=queue in wanted)
            self.held ^= {queue}
        due = super()._run_wire()
        return 0.01 if due is None else min(due, 0.01)


HeldFromOutside([], sys.argv[2:]).serve(sys.stdin.buffer, sys.stdout.buffer)
