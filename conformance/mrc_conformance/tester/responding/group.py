"""All of a case's connections together: they are served, finished and audited as one."""

from collections.abc import Callable
from functools import partial

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.tester.case import NothingMoreToLearn
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.responding.impairments import Impairments
from mrc_conformance.tester.responding.monitor import RequestorMonitor
from mrc_conformance.tester.responding.responder import TesterResponder
from mrc_conformance.tester.responding.source import SourceMemory
from mrc_conformance.tester.session import Session
from mrc_spec.device import QpState

_PROBE_ALLOWANCE = 50_000  # frames in one case, since a device may probe as often as it likes
_MOST_EVENTS_AFTER_A_PROOF = 1000
_MOST_TURNS_IN_VAIN = 4096  # a model with no latency could otherwise keep virtual time from moving


def _is_flushed(sender: Sender) -> bool:
    return not sender.posted.incomplete


class ConnectionGroup:
    def __init__(self, session: Session, dialect: dict[str, str]) -> None:
        self._session = session
        self.dialect = dialect
        self.watch = RequestorMonitor(session)
        self.source = SourceMemory(session)
        self.responders: list[TesterResponder] = []
        self.requestors: list[RequestorPeer] = []  # for connections that also carry the tester's writes
        session.wire.record(trace.PeerReadings(dialect))
        session.wire.allow(_PROBE_ALLOWANCE)

    def _has_unanswered(self) -> bool:
        return any(responder.has_unanswered for responder in self.responders)

    def patience(self) -> int:
        """Returns how much longer the device may take over what it owes, in nanoseconds.

        Raises Moot if its packets do not match what was posted, since waiting is then of no use.
        """
        senders = [each.sender for each in self.responders]
        if any(sender.astray for sender in senders):
            raise NothingMoreToLearn
        roused = max((sender.last_activity for sender in senders), default=0)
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
            if (latest := [(each.sender.top, each.inbox.received) for each in self.responders]) != progress:
                progress, deadline, turns = latest, now + patience(), 0
            elif now > deadline or turns > _MOST_TURNS_IN_VAIN:
                return False
            if not self._session.wire.wait(deadline - now, lambda: until() or self._has_unanswered()):
                return False

    def _end_a_long_proof(self) -> None:
        """Raises Moot once an attempt at the bounds has gone well past the failure that it was to prove."""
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
        for sender in (each.sender for each in self.responders):
            # Only its state shows that a QP has run out of retries, and so owes its completions.
            if (
                sender.posted.incomplete
                and sender.sound
                and session.control.query_qp(sender.qpn) is QpState.ERROR
            ):
                session.poll_until(partial(_is_flushed, sender))
        self.watch.quiesce(sentinel=True)
        session.drain_completions()
        for qpn in (responder.sender.qpn for responder in self.responders):
            session.wire.record(trace.StateRead(qpn, session.control.query_qp(qpn)))

    def finish(self) -> None:
        """Mends the network, serves the remaining work, and audits.

        Packets that were held or lost arrive late, so the device needs no timeout to finish.
        """
        going = [each for each in self.responders if each.sender.sound and each.sender.posted.works]
        for each in self.responders:
            each.answering = each in going
            if each.network.trouble:
                self._session.wire.record(
                    trace.PathsChanged(each.sender.qpn, frozenset(), None, self.watch.now())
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
