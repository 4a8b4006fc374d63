"""How a requestor completes work requests, in success and in error: the seeded faults."""

from mrc_conformance.suite.mutations import deep_fault, fault
from mrc_conformance.suite.shared.faulty_parts import StaysReady
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight
from mrc_reference.sending.send_queue import Message, SendQueue
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES
from mrc_spec.device import QpState, Queue, Status
from mrc_spec.packets import Ack, Sack


@fault("nack-limit-wrong-status", "MRC-6.2.4-2")
class NackLimitWrongStatus(Requestor):
    """Running out of retries by NACKs gives a remote operation error."""

    def on_nacks_exceeded(self, flight: Flight) -> None:
        self.fail(flight.message, Status.REMOTE_OPERATION_ERROR)


@fault("newest-completes-first", "MRC-6.2.1-1")
class NewestCompletesFirst(SendQueue):
    """The work requests that one ACK covers complete in reverse."""

    def complete_through(self, number: int) -> None:
        completions = self.qp.notices.completions
        before = len(completions)
        super().complete_through(number)
        completions[before:] = completions[before:][::-1]


@fault("rest-not-flushed", "MRC-6.2.4-1")
class RestNotFlushed(SendQueue):
    """After an error, the later work requests never complete."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        if culprit:
            self.qp.complete(Queue.SEND, culprit.request.wr_id, status)
        self.incomplete.clear()
        self.unsent.clear()


@fault("protection-error-flushed", "MRC-6.2.4-4")
class ProtectionErrorFlushed(SendQueue):
    """A work request with a bad local buffer completes as flushed."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        super().flush(None if status is Status.LOCAL_PROTECTION_ERROR else culprit, status)


@fault("sack-completes", "MRC-7.2.1-1")
class SackCompletes(Requestor):
    """A SACK's cack_psn completes work requests."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        self.acked = max(self.acked, self.board.cack)
        self.queue.complete_through(self.acked)


@fault("nak-after-sack-ignored", "MRC-7.2.1-2")
class NakAfterSackIgnored(Requestor):
    """A NAK is dropped if its packet has been SACKed."""

    def on_nak(self, failing: int, status: Status) -> None:
        if failing > self.board.cack:
            super().on_nak(failing, status)


@fault("naks-all-alike", "MRC-6.2.4-1")
class NaksAllAlike(Requestor):
    """Every NAK gives the status of a remote operation error."""

    def on_nak(self, failing: int, status: Status) -> None:
        super().on_nak(failing, Status.REMOTE_OPERATION_ERROR)


@fault("future-ack-taken", "MRC-6.2.4-3")
class FutureAckTaken(Requestor):
    """An ACK for a PSN that was never sent acknowledges all that was."""

    def on_ack(self, ack: Ack) -> None:
        if ack.aeth.syndrome in ACK_SYNDROMES and self.number(ack.bth.psn) >= self.queue.sent:
            ack.bth.psn = psn.add(self.qp.attributes.send_psn, self.queue.sent - 1)
        super().on_ack(ack)


@fault("old-nak-is-fatal", "MRC-6.2.4-3")
class OldNakIsFatal(Requestor):
    """A NAK for a packet that completed long ago ends the connection."""

    def on_ack(self, ack: Ack) -> None:
        if ack.aeth.syndrome not in ACK_SYNDROMES and self.number(ack.bth.psn) < self.acked:
            ack.bth.psn = psn.add(self.qp.attributes.send_psn, self.acked + 1)
        super().on_ack(ack)


@fault("doorbell-wakes-a-dead-qp", "MRC-6.2.4-1")
class DoorbellWakesADeadQp(Requestor):
    """A post to a QP in ERROR sends an old packet again before it is flushed."""

    def run_timers(self, now: int) -> None:
        for flight in list(self.board.flights.values())[:1] if self.qp.state is QpState.ERROR else ():
            self.transmit(flight, self.selector.next_in_turn(), now)
        super().run_timers(now)


@deep_fault("stale-marked-sack-completes", "MRC-7.2.1-1")
class StaleMarkedSackCompletes(Requestor):
    """A marked SACK older than the last, while a retransmission is out, passes for a transport ACK."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        stale = self.number(sack.seth.cack_psn) < self.board.cack
        super().on_sack(sack, port, now)
        repeating = any(each.transmissions > 1 and not each.delivered for each in self.board.flights.values())
        if stale and sack.seth.m and repeating:
            self.queue.complete_through(self.board.cack)


@fault("completion-reported-twice", "MRC-6.2.1-1")
class CompletionReportedTwice(SendQueue):
    """The first work request that an ACK completes gets two completions."""

    def complete_through(self, number: int) -> None:
        if self.incomplete and self.incomplete[0].last <= number:
            self.qp.complete(Queue.SEND, self.incomplete[0].request.wr_id, Status.SUCCESS)
        super().complete_through(number)


@fault("ready-after-a-nak", "MRC-6.2.4-1")
class ReadyAfterANak(StaysReady):
    """A NAK ends the work requests, and the QP stays ready."""


@fault("nak-only-flushes", "MRC-6.2.4-1")
class NakOnlyFlushes(Requestor):
    """After a NAK every work request is flushed, so none has the NAK's status."""

    def on_nak(self, failing: int, status: Status) -> None:
        super().on_nak(failing, Status.FLUSHED)


@fault("nak-blames-the-last-request", "MRC-6.2.4-1")
class NakBlamesTheLastRequest(Requestor):
    """A NAK's status goes to the work request that was posted last."""

    def on_nak(self, failing: int, status: Status) -> None:
        self.fail(self.queue.incomplete[-1], status)


@fault("rest-succeed-after-a-nak", "MRC-6.2.4-1")
class RestSucceedAfterANak(SendQueue):
    """The work requests after a failed one complete with success."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        for message in self.incomplete:
            self.qp.complete(
                Queue.SEND, message.request.wr_id, status if message is culprit else Status.SUCCESS
            )
        self.incomplete.clear()
        self.unsent.clear()


@fault("every-request-gets-the-naks-status", "MRC-6.2.4-1")
class EveryRequestGetsTheNaksStatus(SendQueue):
    """The work requests after a failed one end with its status, and not as flushed."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        while self.incomplete:
            self.qp.complete(Queue.SEND, self.incomplete.popleft().request.wr_id, status)
        self.unsent.clear()
