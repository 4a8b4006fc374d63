"""The reference, as a device whose firmware can change while its command stays the same.

It reads `firmware.json` in its folder: `faults`, keys for its `greeting`, text for `stderr` and `stdout`, and
`stall_at`, the request at which it makes the file `stalled` and answers no more.
"""

import json
import sys
from pathlib import Path

from mrc_conformance.agents.reference.lock_step import LockStepAgent

firmware = json.loads(Path("firmware.json").read_text())
print(firmware.get("stderr", ""), file=sys.stderr, end="", flush=True)
agent = LockStepAgent(firmware.get("faults", []))
for number, line in enumerate(sys.stdin):
    if number == firmware.get("stall_at"):
        Path("stalled").touch()
        sys.stdin.read()
        break
    request = json.loads(line)
    reply = agent.answer(request)
    if request["op"] == "hello":
        reply["result"] |= firmware.get("greeting", {})
    elif "stdout" in firmware:
        print(firmware["stdout"])
    print(json.dumps(reply), flush=True)
