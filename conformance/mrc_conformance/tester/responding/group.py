"""All of a case's connections together: they are served, finished and audited as one."""

from collections.abc import Callable
from functools import partial

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.tester.case import NothingMoreToLearn
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.responding.impairments import Impairments
from mrc_conformance.tester.responding.monitor import RequestorMonitor
from mrc_conformance.tester.responding.responder import TesterResponder
from mrc_conformance.tester.responding.source import SourceMemory
from mrc_conformance.tester.session import Session
from mrc_spec.device import QpState
from mrc_spec.packets import EndpointRequest, Packet, Probe, Write

_PROBE_ALLOWANCE = 50_000  # frames in one case, since a device may probe as often as it likes
_MOST_EVENTS_AFTER_A_PROOF = 1000
_MOST_TURNS_IN_VAIN = 4096  # a model with no latency could otherwise keep virtual time from moving


def _is_flushed(responder: TesterResponder) -> bool:
    return not responder.incomplete


class ConnectionGroup:
    def __init__(self, session: Session, dialect: dict[str, str]) -> None:
        self._session = session
        self.dialect = dialect
        self.watch = RequestorMonitor(session)
        self.source = SourceMemory(session)
        self.responders: list[TesterResponder] = []  # those whose QPs still exist
        self._all: list[TesterResponder] = []
        self.requestors: list[RequestorPeer] = []  # for connections that also carry the tester's writes
        session.wire.record(trace.PeerReadings(dialect))
        session.wire.allow(_PROBE_ALLOWANCE)
        session.wire.listeners.append(self._hear)

    def add(self, responder: TesterResponder) -> None:
        self.responders.append(responder)
        self._all.append(responder)

    def _hear(self, packet: Packet) -> None:
        if isinstance(packet, Write | Probe | EndpointRequest) and (responder := self._addressee(packet)):
            responder.take(self._session.wire.replies[-1], packet)

    def _addressee(self, packet: Write | Probe | EndpointRequest) -> TesterResponder | None:
        """Returns who answers a request. One with a wrong QPN is answered too, so that the case goes on."""
        if isinstance(packet, EndpointRequest):
            return next(iter(self._all), None)
        fitting = [each for each in self._all if each.sent.attributes.peer_qpn == packet.bth.dqp]
        if fitting:
            return fitting[-1]
        if isinstance(packet, Probe):
            return next((each for each in self._all if each.sent.qpn & 0xFFFF == packet.peth.spdcid), None)
        busy = [each for each in self._all if each.sent.writes]
        return busy[0] if len(busy) == 1 else None

    def _has_unanswered(self) -> bool:
        return any(responder.has_unanswered for responder in self.responders)

    def patience(self) -> int:
        """Returns how much longer the device may take over what it owes, in nanoseconds.

        Raises NothingMoreToLearn if its packets do not match what was posted.
        """
        if any(each.scoreboard.astray for each in self.responders):
            raise NothingMoreToLearn
        roused = max((each.sent.last_activity for each in self.responders), default=0)
        return max(roused + self._session.patience_ns - self.watch.now(), 0)

    def serve(self, until: Callable[[], object], patience: Callable[[], int], *, ack: bool = True) -> bool:
        """Answers packets until the condition holds, or the device makes no progress for `patience()` ns.

        Returns whether the condition was met.
        """
        progress, deadline, turns = None, 0, 0
        while True:
            for responder in self.responders:
                if responder.has_unanswered:
                    turns += bool(responder.fresh)
                    responder.answer(responder.take_fresh(), ack=ack)
                    responder.answer_probes()
            if until():
                return True
            self._end_a_long_proof()
            now = self.watch.now()
            if (latest := [(each.sent.top, each.inbox.received) for each in self.responders]) != progress:
                progress, deadline, turns = latest, now + patience(), 0
            elif now > deadline or turns > _MOST_TURNS_IN_VAIN:
                return False
            if not self._session.wire.wait(deadline - now, lambda: until() or self._has_unanswered()):
                return False

    def _end_a_long_proof(self) -> None:
        """Ends an attempt at the bounds once it has gone well past the failure that it was to prove."""
        wire = self._session.wire
        if wire.pace.bounds and wire.judge.count:
            failures = [each.position for each in wire.judge.findings if each.verdict is Verdict.FAIL]
            if failures and len(wire.events) - min(failures) > _MOST_EVENTS_AFTER_A_PROOF:
                raise NothingMoreToLearn

    def audit(self, *, patiently: bool) -> None:
        """Records the completions and each QP's state. `patiently` first waits out the device's time."""
        session = self._session
        if patiently:
            session.wire.wait(self.patience())
        session.await_completions()
        for each in self.responders:
            # Only its state shows that a QP has run out of retries, and so owes its completions.
            if (
                each.incomplete
                and each.scoreboard.sound
                and session.control.query_qp(each.sent.qpn) is QpState.ERROR
            ):
                session.poll_until(partial(_is_flushed, each))
        self.watch.quiesce(sentinel=True)
        session.drain_completions()
        for qpn in (responder.sent.qpn for responder in self.responders):
            session.wire.record(trace.StateRead(qpn, session.control.query_qp(qpn)))

    def finish(self) -> None:
        """Mends the network, serves the remaining work, and audits.

        Packets that were held or lost arrive late, so the device needs no timeout to finish.
        """
        going = [each for each in self.responders if each.scoreboard.sound and each.sent.writes]
        for each in self.responders:
            each.answering = each in going
            if each.network.trouble:
                self._session.wire.record(
                    trace.PathsChanged(each.sent.qpn, frozenset(), None, self.watch.now())
                )
            each.network = Impairments(odd_bth=each.network.odd_bth, rtt=each.network.rtt)

        def done() -> bool:
            return all(each.all_acknowledged for each in going)

        for even_refused in (False, True):
            for each in going:
                each.release(even_refused=even_refused)
            if self.serve(done, self.patience):
                break
        self.audit(patiently=not done())
