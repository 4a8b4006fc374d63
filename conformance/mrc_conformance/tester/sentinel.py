"""Shows that the device is alive and has caught up, on a QP that no case touches.

It asks with a write, which queues behind the case's own, and with a probe. Either answer will do
from a device that never gives the other, so that the rules get to say so.
"""

from collections.abc import Callable, Iterable

from mrc_conformance.observe.triggers import entropy_readings
from mrc_conformance.tester.requests import ProbePacket, Request, Route, WritePacket
from mrc_conformance.tester.wire import Wire
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, Opcode
from mrc_spec.device import Region
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack

ATTEMPTS = 3


class Sentinel:
    def __init__(self, route: Route, region: Region, first_msn: int) -> None:
        self.first_msn = first_msn
        self.route = route
        self.region = region
        self.resent = 0
        self._kinds: list[Callable[[int], Request]] = [self._write, self._probe]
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
        """Finds out which kinds of question the device answers at all."""
        self._kinds = [kind for kind in self._kinds if self._ask(wire, port, [kind], 4)]
        return bool(self._kinds)

    def ping(self, wire: Wire, port: int, size: int = 4) -> bool:
        return self._ask(wire, port, self._kinds, size)

    def ping_once(self, wire: Wire, port: int) -> bool:
        """Where silence is expected."""
        return self._ask_once(wire, port, [kind(4) for kind in self._kinds])

    def _ask(self, wire: Wire, port: int, kinds: Iterable[Callable[[int], Request]], size: int) -> bool:
        for _ in range(ATTEMPTS):
            if self._ask_once(wire, port, [kind(size) for kind in kinds]):
                return True
            self.resent += 1
        return False

    def _ask_once(self, wire: Wire, port: int, requests: list[Request]) -> bool:
        start = len(wire.replies)
        sent = [wire.send(self.route, request, port, sentinel=True) for request in requests]
        questions = [packet for packet in sent if isinstance(packet, Packet)]

        def answers(question: Packet) -> list[Packet]:
            replies = (frame.content for frame in wire.replies[start:] if frame.sentinel)
            return [reply for reply in replies if isinstance(reply, Packet) and _answers(reply, question)]

        answered = wire.wait(wire.profile.timing.reply_timeout_ns, lambda: all(map(answers, questions)))
        # A write that was lost or refused goes again under the same PSN, so that no hole is left.
        self._index += any(
            not isinstance(reply, Nack) for q in questions if not isinstance(q, Probe) for reply in answers(q)
        )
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
