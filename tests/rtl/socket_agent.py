"""The reference as a simulator: it logs to stdout, connects to the socket, and has a narrow bus.

Usage: socket_agent.py NS_FOR_EACH_BYTE
"""

import os
import socket
import stat
import sys
from pathlib import Path

from mrc_conformance.agents.reference.lock_step import LockStepAgent


class NarrowBus(LockStepAgent):
    def __init__(self):
        super().__init__([])
        self.waiting, self.free_at, self.now = [], 0, 0

    def op_hello(self, request):
        result = super().op_hello(request)
        result["limits"]["latency_ns"] = 4000
        return result | {"roles": ["endpoint"], "hooks": []}

    def op_step(self, request):
        for frame in request["frames"]:
            self.free_at = max(self.free_at, self.now) + len(frame["data"]) // 2 * int(sys.argv[1])
            self.waiting.append((self.free_at, frame))
        while True:
            due = [frame for time, frame in self.waiting if time <= self.now]
            self.waiting = self.waiting[len(due) :]
            until = min([request["until"], *(time for time, _ in self.waiting[:1])])
            result = super().op_step({"frames": due, "until": until})
            self.now = result["now"]
            if result["frames"] or self.now == request["until"]:
                return result | {"received_at": self.now if self.waiting else self.free_at}


path = Path(os.environ["MRC_SOCKET"])
print(f"folder mode {stat.S_IMODE(path.parent.stat().st_mode):o} of {path}", flush=True)
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(str(path))
    NarrowBus().serve(connection.makefile("rb"), connection.makefile("wb"))
