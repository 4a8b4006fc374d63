"""The local ACK timer, and retry counts: the seeded faults."""

from mrc_conformance.suite.mutations import fault
from mrc_reference.config import NEVER
from mrc_reference.pipeline import Received
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.scoreboard import Flight
from mrc_spec.constants import TIMEOUT_UNIT_NS, Syndrome
from mrc_spec.device import Status
from mrc_spec.packets import Packet


@fault("trim-is-length-error", "MRC-6.2.3-3")
class TrimIsLengthError(Responder):
    """A trimmed packet is taken for an invalid request."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        self.fail(trimmed, Syndrome.INVALID_REQUEST, trimmed.packet.bth.psn)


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


@fault("lost-ack-not-recovered", "MRC-6.2.3-1")
class LostAckNotRecovered(Requestor):
    """A SACK stops the timer, so a lost transport ACK is never drawn again."""

    def await_transport_ack(self, now: int) -> None:
        pass


@fault("no-fast-recovery", "MRC-6.2.3-2")
class NoFastRecovery(LossDetector):
    """Holes wait for the timer."""

    def may_suspect(self, flight: Flight) -> bool:
        return False


@fault("gives-up-at-second-timeout", "MRC-7.4.2-3")
class GivesUpAtSecondTimeout(Retry):
    """Any finite retry count allows one timeout."""

    def on_timeout(self, flight: Flight) -> bool:
        return super().on_timeout(flight) and (self.qp.attributes.retry_limit is None or flight.timeouts <= 1)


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


@fault("stalls-after-a-failover", "MRC-6.2.3-1")
class StallsAfterAFailover(Requestor):
    """Once all the EVs of a plane are ASSUMED_BAD, the QP sends no more data, and reports no error."""

    stuck = False

    def may_send(self) -> bool:
        paths, bad = self.selector.profile.paths, self.selector.bad
        in_use = {path.ev.port for path in paths if path not in bad} if bad else set()
        self.stuck |= any(path.ev.port not in in_use for path in bad)
        return not self.stuck and super().may_send()


@fault("timer-outlives-its-ack", "MRC-7.4.2-3")
class TimerOutlivesItsAck(Retry):
    """The timer of a QP's first packet is never cancelled, and runs out on a later write."""

    first_due: int | None = None

    def arm(self, flight: Flight, now: int) -> None:
        if self.first_due is None:
            self.first_due = now + self.wait(0)
        if flight.number > 0 and not flight.retries and self.first_due <= now:
            self.timers.add(flight, now)
            self.first_due = NEVER
        else:
            super().arm(flight, now)
