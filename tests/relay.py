"""A switch between two interfaces that mistreats one kind of frame: `relay.py NEAR FAR HABIT`."""

import select
import sys

from mrc_conformance.device.net.interface import Interface
from mrc_spec.decode import FrameError, decode
from mrc_spec.encode import encode
from mrc_spec.packets import Nack, Trimmed, Write

near, far = map(Interface, sys.argv[1:3])
habit = sys.argv[3]
BUFFER = 8  # full-size frames in a row, under the habits that have a small one
in_a_row = {near: 0, far: 0}


def forwarded(frame, source):
    try:
        packet = decode(frame, udp_ports=None)
    except FrameError:
        return frame
    in_a_row[source] = in_a_row[source] + 1 if isinstance(packet, Write) and len(frame) > 4096 else 0
    drops = {
        "drops trimmed": isinstance(packet, Trimmed),
        "drops odd lengths in": isinstance(packet, Nack) and source is near,
        "drops odd lengths out": isinstance(packet, Nack) and source is far,
        "drops bad iCRCs": packet.icrc_ok is False,
        "small buffer in": in_a_row[source] == BUFFER and source is near,
        "small buffer out": in_a_row[source] == BUFFER and source is far,
        "drops requests": source is near,
    }
    if habit == "re-marks" and source is far:
        packet.envelope.outermost.dscp = 0
    if (habit == "re-marks" and source is far) or (habit == "repairs iCRCs" and packet.icrc_ok is False):
        return encode(packet)
    return None if drops.get(habit) else frame


print("ready", flush=True)
while sys.stdin not in select.select([sys.stdin, near, far], [], [])[0]:
    for source, sink in ((near, far), (far, near)):
        for _, frame, _ in source.read():
            if passed := forwarded(frame, source):
                sink.send(passed)
