"""An agent that serves the reference until its Nth request, and then misbehaves.

Usage: unruly_agent.py BEHAVIOUR N FOLDER. It leaves its pids in FOLDER, and behaves if FOLDER/healed exists.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import Random

from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_spec.decode import FrameError, decode
from mrc_spec.encode import encode

behaviour, patience, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
random = Random(patience)
quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], **quiet)
with (folder / "pids").open("a") as pids:
    print(os.getpid(), child.pid, file=pids)
if (folder / "healed").exists():
    patience = 1 << 60


def mangle(frame):
    data = bytearray(frame)
    for _ in range(random.randint(1, 3)):
        data[random.randrange(len(data))] = random.randrange(256)
    if random.random() < 0.3:
        return bytes(data[: random.randrange(len(data))])
    try:
        return encode(decode(bytes(data), trimmed_dscps=()))  # wrong values under a right iCRC
    except FrameError:
        return bytes(data)


def misbehave(request, reply):
    result = reply.get("result", {})
    if behaviour == "exit":
        sys.exit(7)
    if behaviour == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(300)
    if behaviour == "babble":
        print("booting \x1b[31mfirmware")
    if behaviour == "oversized":
        for _ in range(100):
            sys.stdout.write("x" * 1_000_000)
    if behaviour == "deep":
        print("[" * 200_000)
    if behaviour == "wrong-id":
        reply["id"] += 1
    if behaviour == "wrong-type" and "qpn" in result:
        result["qpn"] = "seven"
    if behaviour == "short-read" and "data" in result:
        result["data"] = result["data"][2:]
    if request["op"] != "step":
        return
    if behaviour == "stuck-clock":
        result["frames"], result["now"] = [], max(request["until"] - 1, 0)
    if behaviour == "silent":
        result["frames"], result["now"] = [], request["until"]
        agent._now = request["until"]
    if behaviour == "flood":
        result["frames"] += [{"port": 1, "time": result["now"], "data": "00" * 20}] * 500
    if behaviour == "mangle":
        extras = [frame | {"data": mangle(bytes.fromhex(frame["data"])).hex()} for frame in result["frames"]]
        result["frames"] += extras
    if behaviour == "garbage":
        result["frames"] = [frame | {"data": frame["data"][:100]} for frame in result["frames"]]


agent = LockStepAgent([])
for number, line in enumerate(sys.stdin):
    request = json.loads(line)
    reply = agent.answer(request)
    if number == patience > 0 and request["op"] != "step":
        patience += 1  # so that it fails with a case's frames in flight
    if number == patience:
        print("last words <b>\x1b[2J", file=sys.stderr, flush=True)
    if number >= patience:
        misbehave(request, reply)
    if behaviour == "no-hooks" and request["op"] == "hello":
        reply["result"] |= {"hooks": [], "settings": [], "ports": [1]}
    print(json.dumps(reply), flush=True)
