"""The reference in lock step, behind an iCRC engine that leaves one field unmasked and swaps the bytes.

Usage: icrc_agent.py WHERE [CHANGE...]. WHERE is `both`, `checking` (it sends a right one) or `deaf`.
"""

import json
import sys

from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_spec.icrc_mistakes import Fill, Icrc, Mistake

MISTAKE = Mistake("", fill=Fill.AS_SENT, only="DSCP/ECN", swapped=True)
where, agent = sys.argv[1], LockStepAgent(sys.argv[2:])


def checked(frames):
    for frame in frames:
        icrc = Icrc(bytes.fromhex(frame["data"]))
        if where != "deaf" and icrc.found == icrc.under(MISTAKE):
            yield frame | {"data": icrc.frame_with(icrc.right).hex()}


for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "step":
        request["frames"] = list(checked(request["frames"]))
    reply = agent.answer(request)
    for frame in reply["result"]["frames"] if request["op"] == "step" and where == "both" else ():
        icrc = Icrc(bytes.fromhex(frame["data"]))
        frame["data"] = icrc.frame_with(icrc.under(MISTAKE)).hex()
    print(json.dumps(reply), flush=True)
