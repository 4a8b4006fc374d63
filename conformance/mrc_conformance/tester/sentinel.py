"""Shows that the device is alive and has caught up, on a QP that no case touches.

The sentinel sends a write, which queues behind the case's own writes, and a probe. If a device never answers
one of the two, the sentinel uses only the other, so that the run goes on and the rules can report the fault.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_conformance.tester.case import TooSlow
from mrc_conformance.tester.requests import ProbePacket, Request, RequestPath, WritePacket
from mrc_conformance.tester.wire import Wire
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, Opcode
from mrc_spec.device import Region
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack

ATTEMPTS = 3
_LATENCIES_KEPT = 64

Question = Callable[[int], Request]  # builds a request with this payload size


class Sentinel:
    def __init__(self, route: RequestPath, region: Region, first_msn: int, patience_ns: int) -> None:
        """A ping is retried until `patience_ns` is over, if that is longer than its usual attempts take."""
        self.patience_ns = patience_ns
        self.latencies: deque[int] = deque(maxlen=_LATENCIES_KEPT)
        self.was_refused = False  # whether the device has answered with a NAK
        self.p_keys: set[int] = set()  # those seen in the device's SACKs
        self.first_msn = first_msn
        self.route = route
        self.region = region
        self.resent = 0
        self._kinds: list[Question] = [self._write, self._probe]
        self._index = 0
        self._probe_id = 0

    def _write(self, size: int) -> Request:
        return WritePacket(
            index=self._index,
            opcode=Opcode.WRITE_ONLY,
            va=self.region.address,
            r_key=self.region.r_key,
            dmalen=size,
            payload=bytes(size),
            msn=self._index + self.first_msn,
            ack_request=True,
        )

    def _probe(self, size: int) -> Request:
        self._probe_id = self._probe_id % 0x7FFF + 1
        return ProbePacket(probe_id=self._probe_id)

    def learn(self, wire: Wire, port: int) -> bool:
        """Finds out whether the device answers writes, probes or both. Returns False if neither."""
        self._kinds = [kind for kind in self._kinds if self._ask(wire, port, [kind], 4)]
        return bool(self._kinds)

    def ping(self, wire: Wire, port: int, size: int = 4) -> bool:
        """Returns whether the device answers on this port, retrying if need be."""
        return self._ask(wire, port, self._kinds, size)

    def ping_once(self, wire: Wire, port: int) -> bool:
        """Pings without retrying, for when no answer is expected."""
        return self._ask_until(wire, port, self._kinds, 4, [wire.pace.reply_timeout_ns])

    def ping_briefly(self, wire: Wire, port: int) -> bool:
        """Pings with the usual attempts and no further patience, for when silence is lawful."""
        return self._ask_until(wire, port, self._kinds, 4, [wire.pace.reply_timeout_ns] * ATTEMPTS)

    def waits(self, wire: Wire) -> list[int]:
        """Returns how long to wait after each attempt of a ping, in nanoseconds."""
        waits = [wire.pace.reply_timeout_ns] * ATTEMPTS
        while (left := self.patience_ns - sum(waits)) > 0:
            waits.append(min(8 * waits[-1], left))
        return waits

    def _ask(self, wire: Wire, port: int, kinds: list[Question], size: int) -> bool:
        with suppress(TooSlow):
            return self._ask_until(wire, port, kinds, size, self.waits(wire))
        return False

    def _ask_until(self, wire: Wire, port: int, kinds: list[Question], size: int, waits: list[int]) -> bool:
        """Sends each kind of request before each wait, until all are answered. Returns whether they were."""
        start, began = len(wire.replies), wire.attachment.now()
        asked: list[list[Packet]] = [[] for _ in kinds]  # An answer to any copy will do.

        def replies() -> list[Packet]:
            contents = (frame.content for frame in wire.replies[start:] if frame.sentinel)
            return [content for content in contents if isinstance(content, Packet)]

        def answers(copies: list[Packet]) -> list[Packet]:
            return [reply for reply in replies() if any(_answers(reply, copy) for copy in copies)]

        def refused() -> bool:
            return any(
                isinstance(each, Ack) and each.aeth.syndrome not in ACK_SYNDROMES for each in replies()
            )

        answered = False
        for number, wait in enumerate(waits):
            for kind, copies in zip(kinds, asked, strict=True):
                sent = wire.send(self.route, kind(size), port, sentinel=True)
                copies += [sent] if isinstance(sent, Packet) else []
            self.resent += number > 0
            wire.wait(wait, lambda: all(map(answers, asked)) or refused())
            answered = all(map(answers, asked))
            self.was_refused |= refused()
            if answered or (self.was_refused and number + 1 >= ATTEMPTS):
                break
        self.p_keys |= {each.bth.p_key for each in replies() if isinstance(each, Sack)}
        if answered and len(asked[0]) == 1:
            self.latencies.append(wire.attachment.now() - began)
        # A write that was lost or refused goes again under the same PSN, so that no hole is left.
        writes = [copy for copies in asked for copy in copies if not isinstance(copy, Probe)]
        self._index += any(not isinstance(reply, Nack) for reply in answers(writes))
        return answered


def _answers(reply: Packet, question: Packet) -> bool:
    if isinstance(reply, Nack):
        return reply.neth.nack_psn == question.bth.psn
    if isinstance(reply, Sack):
        seth = reply.seth
        if entropy_readings(question, seth.entropy):
            return True
        if isinstance(question, Probe):
            return bool(seth.pr) and seth.ack_psn_offset == question.peth.probe_id
        return not seth.pr and psn.diff(seth.cack_psn, question.bth.psn) >= 0
    return (
        isinstance(reply, Ack)
        and not isinstance(question, Probe)
        and reply.aeth.syndrome in ACK_SYNDROMES
        and psn.diff(reply.bth.psn, question.bth.psn) >= 0
    )
