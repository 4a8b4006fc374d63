"""Seeded faults in a requestor's timers, NACK handling, loss detection and PSN window."""

from mrc_conformance.suite.changes.registry import fault
from mrc_reference.paths.probing import Prober
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.loss_detection import LossDetector
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec.constants import TIMEOUT_UNIT_NS, TRIM_REASONS, NackReason
from mrc_spec.device import Status
from mrc_spec.packets import Nack, Packet, Sack


@fault("no-timer", "MRC-7.4.1-1")
class NoTimer(Retry):
    """The timer is never started."""

    def arm(self, flight: Flight, now: int) -> None:
        pass


@fault("timer-stops-at-first-retry", "MRC-6.2.3-1")
class TimerStopsAtFirstRetry(Retry):
    """A retransmission starts no timer."""

    def arm(self, flight: Flight, now: int) -> None:
        if flight.transmissions == 1:
            super().arm(flight, now)


@fault("no-timer-without-trim-nacks", "MRC-7.5.3-9")
class NoTimerWithoutTrimNacks(Retry):
    """The timer is not started on a QP whose peer sends no trim NACKs."""

    def arm(self, flight: Flight, now: int) -> None:
        if self.qp.attributes.peer_trim_nack:
            super().arm(flight, now)


@fault("one-timeout-for-all", "MRC-7.4.1-2")
class OneTimeoutForAll(Retry):
    """Every QP has the timeout of the one that was connected last."""

    def __init__(self, qp: QueuePair) -> None:
        super().__init__(qp)
        type(self).timeout = qp.attributes.timeout  # each endpoint has a class of its own

    timeout = 0

    def wait(self, timeouts: int) -> int:
        return super().wait(timeouts) << self.timeout >> self.qp.attributes.timeout


@fault("timer-in-microseconds", "MRC-7.4.2-1")
class TimerInMicroseconds(Retry):
    """The timeout's unit is 1 µs, not 1.024."""

    def wait(self, timeouts: int) -> int:
        return super().wait(timeouts) * 1000 // TIMEOUT_UNIT_NS


@fault("timer-half-as-long", "MRC-7.4.2-1")
class TimerHalfAsLong(Retry):
    """The timeout's exponent is one too low."""

    def wait(self, timeouts: int) -> int:
        return super().wait(timeouts) // 2


@fault("backoff-from-the-start", "MRC-7.4.2-1")
class BackoffFromTheStart(Retry):
    """The linear retries double too."""

    def wait(self, timeouts: int) -> int:
        return self.qp.attributes.wait_ns(timeouts)


@fault("no-backoff", "MRC-7.4.2-2")
class NoBackoff(Retry):
    """The exponential retries wait as long as the linear ones."""

    def wait(self, timeouts: int) -> int:
        return super().wait(0)


@fault("backoff-without-a-cap", "MRC-7.4.2-2")
class BackoffWithoutACap(Retry):
    """The wait goes on doubling past 2^24."""

    def wait(self, timeouts: int) -> int:
        return super().wait(0) << max(timeouts - self.qp.attributes.linear_retries, 0)


@fault("timeouts-not-counted", "MRC-7.4.2-3")
class TimeoutsNotCounted(Retry):
    """Timeouts never use up the retries."""

    def on_timeout(self, flight: Flight) -> bool:
        super().on_timeout(flight)
        return True


@fault("exponential-retries-left-out", "MRC-7.4.2-3")
class ExponentialRetriesLeftOut(Retry):
    """Timeouts end the connection after the linear retries."""

    def on_timeout(self, flight: Flight) -> bool:
        attributes = self.qp.attributes
        return super().on_timeout(flight) and (
            attributes.retry_limit is None or flight.retries <= attributes.linear_retries
        )


@fault("twenty-five-is-a-count", "MRC-7.4.2-4")
class TwentyFiveIsACount(Retry):
    """An exponential count of 25 means 25 retries."""

    def exceeded(self, retries: int) -> bool:
        return retries > self.qp.attributes.linear_retries + self.qp.attributes.exponential_retries


@fault("nacks-not-counted", "MRC-7.4.4-4")
class NacksNotCounted(Retry):
    """NACKs never use up the retries."""

    def on_nack(self, flight: Flight) -> bool:
        flight.timeouts = 0
        return True


@fault("nacks-counted-twice", "MRC-7.4.4-3")
class NacksCountedTwice(Retry):
    """A NACK and its retransmission each use up a retry."""

    def on_nack(self, flight: Flight) -> bool:
        flight.retries += 1
        return super().on_nack(flight)


@fault("nack-keeps-backoff", "MRC-7.4.4-8")
class NackKeepsBackoff(Retry):
    """A NACK-driven retransmission keeps the doubled wait."""

    def on_nack(self, flight: Flight) -> bool:
        timeouts, allowed = flight.timeouts, super().on_nack(flight)
        flight.timeouts = timeouts
        return allowed


@fault("lost-ack-not-recovered", "MRC-6.2.3-1")
class LostAckNotRecovered(Requestor):
    """A SACK stops the timer, so a lost transport ACK is never drawn again."""

    def await_transport_ack(self, now: int) -> None:
        pass


@fault("nack-limit-wrong-status", "MRC-6.2.4-2")
class NackLimitWrongStatus(Requestor):
    """Running out of retries by NACKs gives a remote operation error."""

    def on_nacks_exceeded(self, flight: Flight) -> None:
        self.fail(flight.message, Status.REMOTE_OPERATION_ERROR)


@fault("unexpected-event-retried", "MRC-7.4.4-5")
class UnexpectedEventRetried(Requestor):
    """UNEXP_EVENT is retried like any other NACK."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason == NackReason.UNEXP_EVENT:
            nack.neth.nack_reason = NackReason.NO_RESOURCE
        super().on_nack(nack, port, now)


@fault("window-nack-is-fatal", "MRC-7.4.4-6")
class WindowNackIsFatal(Requestor):
    """PSN_OOR_WINDOW ends the connection."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason == NackReason.PSN_OOR_WINDOW:
            nack.neth.nack_reason = NackReason.UNEXP_EVENT
        super().on_nack(nack, port, now)


@fault("lasthop-nack-ignored", "MRC-7.5.3-8")
class LasthopNackIgnored(Requestor):
    """TRIMMED_LASTHOP is dropped."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason != NackReason.TRIMMED_LASTHOP:
            super().on_nack(nack, port, now)


@fault("queued-retransmission-always-leaves", "MRC-7.4.4-2")
class QueuedRetransmissionAlwaysLeaves(Requestor):
    """A packet that is SACKed while it waits to go again still goes."""

    def on_delivered(self, flights: list[Flight]) -> None:
        waiting = [flight for flight in flights if flight.waiting]
        super().on_delivered(flights)
        for flight in waiting:
            flight.waiting = True


@fault("probe-answer-acknowledges", "MRC-7.4.6-4")
class ProbeAnswerAcknowledges(Requestor):
    """The id in a probe's answer is read as the offset of a packet that arrived."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        if sack.seth.pr:
            self.on_delivered(self.board.note(self.board.cack + sack.seth.ack_psn_offset, 1))


@fault("one-probe-id", "MRC-7.4.6-5")
class OneProbeId(Prober):
    """Every probe has the same id."""

    def next_id(self) -> int:
        return 1


@fault("no-fast-recovery", "MRC-6.2.3-2")
class NoFastRecovery(LossDetector):
    """Holes wait for the timer."""

    def may_suspect(self, flight: Flight) -> bool:
        return False


@fault("every-hole-is-a-loss", "MRC-7.4.5-1")
class EveryHoleIsALoss(LossDetector):
    """A packet goes again as soon as a later one is SACKed."""

    def deadline_for(self, flight: Flight) -> int:
        return flight.sent_at


@fault("three-sacks-are-a-loss", "MRC-7.4.5-1")
class ThreeSacksAreALoss(EveryHoleIsALoss):
    """A packet goes again once three later ones are SACKed, as on a single path."""

    def may_suspect(self, flight: Flight) -> bool:
        board = self.scoreboard
        return super().may_suspect(flight) and (board.sacked >> flight.number - board.cack).bit_count() >= 3


@fault("gives-up-at-second-timeout", "MRC-7.4.2-3")
class GivesUpAtSecondTimeout(Retry):
    """Any finite retry count allows one timeout."""

    def on_timeout(self, flight: Flight) -> bool:
        return super().on_timeout(flight) and (self.qp.attributes.retry_limit is None or flight.timeouts <= 1)


@fault("buffer-nacks-not-counted", "MRC-7.4.4-4")
class BufferNacksNotCounted(Requestor):
    """NO_PKT_BUFFER uses up no retry."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if flight := self.board.flights.get(self.number(nack.neth.nack_psn)):
            flight.retries -= nack.neth.nack_reason == NackReason.NO_PKT_BUFFER
        super().on_nack(nack, port, now)


@fault("sacks-retransmit-again", "MRC-7.4.5-2")
class SacksRetransmitAgain(LossDetector):
    """SACKs can declare a retransmission lost as well."""

    def may_suspect(self, flight: Flight) -> bool:
        return True


@fault("send-window-two-long", "MRC-7.4.4-11")
class SendWindowTwoLong(Scoreboard):
    """The requestor sends two PSNs past the window."""

    def in_window(self, number: int) -> bool:
        return super().in_window(number - 2)


@fault("send-window-from-sacks", "MRC-7.4.4-11")
class SendWindowFromSacks(Scoreboard):
    """The window counts packets in flight, so it moves on past a hole."""

    def in_window(self, number: int) -> bool:
        return super().in_window(number - self.sacked.bit_count())


@fault("own-mpr-as-send-window", "MRC-10.1.2.2-1")
class OwnMprAsSendWindow(Scoreboard):
    """The requestor keeps to its own responder's MPR."""

    def __init__(self, qp: QueuePair) -> None:
        super().__init__(qp)
        self.mpr = max(qp.attributes.mpr, qp.attributes.peer_mpr)


@fault("mpr-always-adopted", "MRC-7.5.4-2")
class MprAlwaysAdopted(Scoreboard):
    """SACK.mpr is adopted with dynamic MPR off."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        self.mpr = mpr or self.mpr


@fault("smaller-mpr-always-adopted", "MRC-7.5.4-2")
class SmallerMprAlwaysAdopted(Scoreboard):
    """With dynamic MPR off, a SACK.mpr below the QP's is adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(mpr, cack)
        self.mpr = min(mpr or self.mpr, self.mpr)


@fault("mpr-only-shrinks", "MRC-7.5.4-4")
class MprOnlyShrinks(Scoreboard):
    """A larger SACK.mpr is never adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(min(mpr, self.mpr), cack)


@fault("retransmission-ignores-shrink", "MRC-7.5.4-5")
class RetransmissionIgnoresShrink(Scoreboard):
    """Only new packets wait after the window has shrunk."""

    def may_repeat(self, flight: Flight) -> bool:
        return True


@fault("zero-mpr-unreported", "MRC-7.5.4-6")
class ZeroMprUnreported(Scoreboard):
    """A zero mpr raises no event."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        if mpr:
            super().on_mpr(mpr, cack)


@fault("mpr-never-shrinks", "MRC-7.5.4-4")
class MprNeverShrinks(Scoreboard):
    """A smaller SACK.mpr is never adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(mpr and max(mpr, self.mpr), cack)


@fault("stray-mpr-is-fatal", "MRC-7.5.4-2")
class StrayMprIsFatal(Requestor):
    """With dynamic MPR off, a SACK.mpr that is not zero ends the connection."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        if sack.seth.mpr and not self.qp.dynamic_mpr and self.queue.incomplete:
            self.fail(self.queue.incomplete[0], Status.OTHER_ERROR)
        else:
            super().on_sack(sack, port, now)


@fault("trim-is-fatal", "MRC-7.5.3-8")
class TrimIsFatal(Requestor):
    """A trim NACK ends the connection."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason == NackReason.TRIMMED:
            nack.neth.nack_reason = NackReason.UNEXP_EVENT
        super().on_nack(nack, port, now)


@fault("last-timeout-does-nothing", "MRC-7.4.2-3")
class LastTimeoutDoesNothing(Requestor):
    """Once the retries are used up, the QP just waits."""

    def on_timeout(self, flight: Flight) -> None:
        if not self.retry.exceeded(flight.retries + 1):
            super().on_timeout(flight)


@fault("timeout-limit-wrong-status", "MRC-7.4.2-3")
class TimeoutLimitWrongStatus(Requestor):
    """Running out of retries by timeouts only flushes the work request."""

    def on_timeout(self, flight: Flight) -> None:
        if self.retry.exceeded(flight.retries + 1):
            self.fail(flight.message, Status.FLUSHED)
        else:
            super().on_timeout(flight)


@fault("shortest-timeout-for-all", "MRC-7.4.1-2")
class ShortestTimeoutForAll(OneTimeoutForAll):
    """Every QP has the shortest timeout that any has been given."""

    def __init__(self, qp: QueuePair) -> None:
        shortest = min(type(self).timeout or qp.attributes.timeout, qp.attributes.timeout)
        super().__init__(qp)
        type(self).timeout = shortest


@fault("short-timer-after-nack", "MRC-7.4.4-8")
class ShortTimerAfterNack(Retry):
    """Once a packet has been NACKed, its timer runs a quarter as long."""

    def arm(self, flight: Flight, now: int) -> None:
        self.timers.add(
            flight, now + self.wait(flight.timeouts) // (4 if flight.retries > flight.timeouts else 1)
        )


@fault("trim-nack-length-checked", "MRC-7.5.3-8")
class TrimNackLengthChecked(Reader):
    """A NACK whose UDP length is not its own is dropped, and so is every trim NACK."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        packet = feedback.packet
        return not isinstance(packet, Nack) or packet.neth.nack_reason not in TRIM_REASONS
