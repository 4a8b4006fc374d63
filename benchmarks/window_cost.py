"""The cost of a packet against the size of the window and of the write, for the reference and the judge.

The two references are joined by a link that holds a whole window, so that the window is really full.
"""

import gc
import time
from collections import deque
from random import Random

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Judge
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_reference.config import CAPABILITIES, Config
from mrc_reference.endpoint import Endpoint
from mrc_spec.constants import ENDLESS_RETRIES
from mrc_spec.decode import decode
from mrc_spec.device import CcProfile, Link, QpAttributes, Status, WriteRequest

PMTU = 256
MB = 1_000_000
ADDRESSES = (bytes([192, 0, 2, 1]), bytes([192, 0, 2, 2]))
MACS = (bytes([2, 0, 0, 0, 0, 1]), bytes([2, 0, 0, 0, 0, 2]))
ONE_WAY_NS = 500_000
REPEATS = 3


def transfer(mpr: int, size: int, loss: float) -> tuple[float, float, int]:
    """Microseconds for each packet in the two references, and in the judge; and the most in flight."""
    ends = [
        Endpoint(
            Config(
                {port: Link(MACS[side], MACS[1 - side]) for port in range(1, 9)}, frozenset({ADDRESSES[side]})
            )
        )
        for side in (0, 1)
    ]
    qpns, events = [end.create_qp() for end in ends], []
    for side in (1, 0):
        limits = {"mpr": mpr, "peer_mpr": mpr, "timeout": 13, "exponential_retries": ENDLESS_RETRIES}
        cc = ends[side].controller.create_cc_profile(CcProfile("none"))
        attributes = QpAttributes(
            ADDRESSES[side], ADDRESSES[1 - side], qpns[1 - side], PMTU, cc_profile_id=cc, **limits
        )
        ends[side].connect(qpns[side], attributes)
    source, target = (end.memory.register(size) for end in ends)
    request = WriteRequest(1, source.r_key, source.address, size, target.r_key, target.address)
    ends[0].post_write(qpns[0], request)

    random, flying, now, widest = Random(1), deque(), 0, 0
    board = ends[0].connection(qpns[0]).requestor.board
    start = time.process_time()
    while now is not None:
        while flying and flying[0][0] <= now:
            _, side, port, frame = flying.popleft()
            ends[side].receive(port, frame, now)
            if side == 0:
                events.append((now, port, False, frame))
        for side, end in enumerate(ends):
            for port, frame in end.transmit(now):
                if side == 0:
                    events.append((now, port, True, frame))
                if random.random() >= loss:
                    flying.append((now + ONE_WAY_NS, 1 - side, port, frame))
        widest = max(widest, len(board.flights))
        times = [*(end.next_deadline() for end in ends), flying[0][0] if flying else None]
        now = min((each for each in times if each is not None), default=None)
    reference = time.process_time() - start
    assert [completion.status for completion in ends[0].poll()[0]] == [Status.SUCCESS]

    judge = Judge(Facts(CAPABILITIES, CAPABILITIES), Readings())
    judge.feed(trace.Connected(qpns[0], attributes))
    judge.feed(trace.WritePosted(qpns[0], request, bytes(size), 0))
    start = time.process_time()
    for number, (at, port, from_device, frame) in enumerate(events, 1):
        judge.feed(trace.Frame(number, at, port, from_device, frame, decode(frame)))
    judging = time.process_time() - start
    assert judge.findings == [], judge.findings
    packets = request.packets(PMTU)
    return reference / packets * 1e6, judging / packets * 1e6, widest


def main() -> None:
    for loss in (0, 0.01):
        baseline = None
        for mpr, size in ((1, 10 * MB), (32, 10 * MB), (32, MB)):
            runs = []
            for _ in range(REPEATS):
                gc.collect()
                runs.append(transfer(mpr, size, loss))
            reference, judging, widest = map(min, zip(*runs, strict=True))
            baseline = baseline or (reference, judging)
            print(
                f"loss {loss:4.0%}  MPR {mpr:2}  {size // MB:2} MB  {widest:4} in flight: "
                f"reference {reference:5.1f} µs a packet ({reference / baseline[0]:.2f} times), "
                f"judge {judging:5.1f} µs ({judging / baseline[1]:.2f} times)"
            )


if __name__ == "__main__":
    main()
