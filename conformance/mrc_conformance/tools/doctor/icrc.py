"""Diagnoses a wrong iCRC. A device that miscomputes it drops all that the tester sends, and looks dead."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tester.bench import Bench, Unanswered
from mrc_conformance.tester.requests import Request, RequestPath, WritePacket
from mrc_conformance.tools.doctor.bed import SEED
from mrc_conformance.tools.doctor.checks import Check, obstacle
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import Opcode
from mrc_spec.device import Dscps, Link
from mrc_spec.icrc_mistakes import Icrc, Mistake
from mrc_spec.packets import Ack, Nack, Packet, Sack

_MEND = "correct the device's iCRC, in sending and in checking; `mrc vectors` has worked examples"
_SIZE = 4
_BURST = 16


def suspect_the_icrc(bench: Bench, silence: Unanswered, overheard: list[Frame]) -> Check | None:
    """Returns a blocking problem if the iCRC explains why the device is silent, and otherwise None."""
    unanswered = f"no answer to a write over {silence.sentinel.route.envelope} on port {silence.port}"
    for frame in overheard:
        if isinstance(frame.content, Packet) and frame.content.icrc_ok is False:
            wrong = Icrc(frame.data).explanation()
            return obstacle(f"the device's iCRC is wrong: {unanswered}, and in its own write {wrong}", _MEND)
    # A device may generate the iCRC correctly and still check it wrongly, so a good write proves nothing.
    with suppress(DeviceRefused):
        if mistakes := _Trial(bench, silence).answered_mistakes():
            return obstacle(
                f"the device's iCRC is wrong: {unanswered}, but it answers one with this mistake in the "
                f"iCRC: {'; or '.join(map(str, mistakes))}",
                _MEND,
            )
    return None


@dataclass(frozen=True)
class _MistakenRoute(RequestPath):
    mistake: Mistake

    def frame(
        self, request: Request, link: Link, udp_port: int, dscps: Dscps, sport: int, random: Random
    ) -> bytes:
        icrc = Icrc(super().frame(request, link, udp_port, dscps, sport, random))
        return icrc.frame_with(icrc.under(self.mistake) or icrc.right)


class _Trial:
    """Sends writes with commonly miscomputed iCRCs to a fresh QP, to find which one the device accepts."""

    def __init__(self, bench: Bench, silence: Unanswered) -> None:
        self._bench, self._port, self._region = bench, silence.port, silence.sentinel.region
        self._wire = bench.new_wire(Readings(), Random(SEED))
        self._route = bench.new_route(
            silence.sentinel.route.envelope, 0, Random(SEED), set(), silence.sentinel.route.home
        )
        self._index = 0

    def answered_mistakes(self) -> list[Mistake]:
        """Returns the mistakes that produce the iCRC that the device accepts, if there are any."""
        bench, route = self._bench, self._route
        try:
            bench.control.connect_qp(route.qpn, bench.attributes(route, bench.declared.pmtus[0]))
            return self._search()
        finally:
            bench.retire(route)

    def _search(self) -> list[Mistake]:
        facts = self._bench.facts
        link = facts.links[self._port]
        sample = self._route.frame(self._write(), link, facts.udp_port, facts.dscps, 0, Random(SEED))
        suspects = list(Icrc(sample).wrong_values().values())
        if not self._answers_any(suspects):
            return []
        # Bisect, because each unanswered attempt costs a whole reply timeout.
        while len(suspects) > 1:
            first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            suspects = first if self._answers_any(first) else second
        # The device may just have been slow to come up. If so, it answers a correct iCRC too.
        return suspects[0] if self._answers_any(suspects) and not self._answers([self._route]) else []

    def _answers_any(self, suspects: list[list[Mistake]]) -> bool:
        return self._answers([_MistakenRoute(**vars(self._route), mistake=alike[0]) for alike in suspects])

    def _answers(self, routes: list[RequestPath]) -> bool:
        """Sends the same write along each route, and returns whether the device answered any of them."""
        wire, timing, start = self._wire, self._bench.profile.timing, len(self._wire.replies)
        qpns = {self._route.qpn & 0xFFFF, self._route.own_qpn & 0xFFFF}

        def answered() -> bool:
            replies = (frame.content for frame in wire.replies[start:])
            return any(
                isinstance(each, Sack | Ack | Nack) and each.bth.dqp & 0xFFFF in qpns for each in replies
            )

        for count, route in enumerate(routes, 1):
            wire.send(route, self._write(), self._port, sentinel=True)
            if not count % min(_BURST, self._bench.profile.limits.burst):
                wire.wait(timing.settle_ns)
        if not wire.wait(timing.reply_timeout_ns, answered):
            return False
        wire.wait(timing.settle_ns)  # A late ACK must not count for the next write.
        # After a NACK the next write reuses the PSN, so that no hole is left.
        self._index += any(isinstance(frame.content, Sack | Ack) for frame in wire.replies[start:])
        return True

    def _write(self) -> WritePacket:
        return WritePacket(
            index=self._index,
            opcode=Opcode.WRITE_ONLY,
            va=self._region.address,
            r_key=self._region.r_key,
            dmalen=_SIZE,
            payload=bytes(_SIZE),
            msn=self._index + self._bench.declared.first_msn,
            ack_request=True,
        )
