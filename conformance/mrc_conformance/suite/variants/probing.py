"""Lawful uses of probes, which §7.4.6 and §7.4.7 leave to the implementation."""

from mrc_conformance.suite.mutations import also, variant
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Deadlines, Retry
from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.constants import ENDPOINT_QPN, EndpointOp, Opcode
from mrc_spec.headers import Bth, Erth
from mrc_spec.packets import EndpointRequest, Sack, Write

_BETWEEN_TRIES_NS = 10_000


@variant("waits-in-silence")
class WaitsInSilence(Requestor):
    """When SACKs stop coming it asks nothing, and waits for its timer."""

    def on_silence(self, now: int) -> None:
        pass


@variant("probe-primes-the-timer")
class ProbePrimesTheTimer(Requestor):
    """Half a timeout after its last packet it probes, which starts its 3.9 times late timers afresh."""

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        super().transmit(flight, path, now)
        self.silence.deadline = now + self.qp.attributes.wait_ns() // 2

    def on_silence(self, now: int) -> None:
        super().on_silence(now)
        self.silence.end()
        self.retry.timers = Deadlines()
        for flight in filter(None, (*self.board.flights.values(), self.reminder)):
            self.retry.arm(flight, now)


@also("probe-primes-the-timer")
class LateTimer(Retry):
    def wait(self, timeouts: int) -> int:
        return super().wait(timeouts) * 39 // 10


@variant("tail-losses-by-probe")
class TailLossesByProbe(Requestor):
    """When SACKs stop coming it asks with a probe, and at once sends again what the answer lacks."""

    question: tuple[int, int] | None = None  # the latest probe's id, and its place among the transmissions

    def on_silence(self, now: int) -> None:
        super().on_silence(now)
        self.question = self.prober.last_id, next(self.serials)

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        seth = sack.seth
        if not (seth.pr and self.question and self.question[0] == seth.ack_psn_offset & 0xFFFF):
            return
        base = self.number(seth.cack_psn) + seth.sack_offset
        for number in range(base, base + psn.BITMAP_BITS):
            flight = self.board.flights.get(number)
            asked = flight and flight.serial < self.question[1]
            if flight and asked and not (flight.delivered or flight.waiting or flight.lost_by_sack):
                flight.lost_by_sack = True
                self.on_lost(flight)


@variant("responder-tries-ways-back", never_with=("no-ev-probe", "recovers-by-ev-probes"))
class ResponderTriesWaysBack(Responder):
    """While writes arrive it sends an EV probe every 10 µs, as one that looks after its replies' paths."""

    next_try = tries = 0

    def on_write(self, write: Received[Write], now: int) -> None:
        super().on_write(write, now)
        if now >= self.next_try:
            self.next_try, self.tries = now + _BETWEEN_TRIES_NS, self.tries + 1
            port, envelope = self.feedback.envelope(write)
            request_id = (self.qp.qpn + self.tries) & 0xFFFF
            bth = Bth(Opcode.ENDPOINT_REQUEST, ENDPOINT_QPN, request_id, self.qp.config.p_key)
            self.feedback.framer.send(port, EndpointRequest(envelope, bth, Erth(EndpointOp.EV_PROBE)))
