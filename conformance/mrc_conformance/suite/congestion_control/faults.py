"""NSCC, and responder flow control: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_reference.endpoint import Endpoint
from mrc_reference.feedback import Feedback
from mrc_reference.pipeline import Received
from mrc_reference.sending.in_flight import InFlight
from mrc_reference.sending.nscc import Nscc, Parameters, Signals
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.round_trip import RoundTrip, ticks
from mrc_reference.sending.scheduler import Activity, Scheduler, Sender
from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, RCVD_BYTES_UNIT, TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.headers import CcState
from mrc_spec.packets import Nack, Packet, Write


@fault("no-proportional-increase", "MRC-8.2-1")
class NoProportionalIncrease(Nscc):
    """The window does not grow while the delay is under the target."""

    def proportional_increase(self, delivered: int, delay: int) -> None:
        pass


@fault("no-fair-increase", "MRC-8.2-2")
class NoFairIncrease(Nscc):
    """The window does not grow while the delay is over the target."""

    def fair_increase(self, delivered: int) -> None:
        pass


@fault("delay-ignored-without-a-mark", "MRC-8.2-2")
class DelayIgnoredWithoutAMark(Nscc):
    """With no mark, the window grows as if there were no delay."""

    def fair_increase(self, delivered: int) -> None:
        self.proportional_increase(delivered, self.base_rtt // 4)


@fault("no-decrease", "MRC-8.2-3")
class NoDecrease(Nscc):
    """Marks never shrink the window."""

    def multiplicative_decrease(self, now: int) -> None:
        pass


@fault("every-mark-shrinks", "MRC-8.2-4")
class EveryMarkShrinks(Nscc):
    """A mark shrinks the window whatever the delay."""

    def on_marked(self, slow: bool, now: int) -> None:
        self.shrink_to(self.cwnd - self.parameters.mtu / 8)


@fault("loss-leaves-the-window", "MRC-8.2-5")
class LossLeavesTheWindow(Nscc):
    """An inferred loss does not shrink the window."""

    def on_loss(self, size: int) -> None:
        pass


@fault("trim-leaves-the-window", "MRC-8.2-5")
class TrimLeavesTheWindow(Nscc):
    """A trim NACK is treated as any other."""

    def on_nack(self, size: int, rtt: int | None, in_flight: int, now: int, *, trimmed: bool) -> None:
        super().on_nack(size, rtt, in_flight, now, trimmed=False)


@fault("no-quick-adapt", "MRC-8.2-5")
class NoQuickAdapt(Nscc):
    """Quick adapt never acts."""

    def quick_adapt(self, in_flight: int, now: int, *, marked: bool, urgent: bool) -> bool:
        return False


@fault("penalty-ignored", "MRC-7.5.1-2")
class PenaltyIgnored(Nscc):
    """rcv_cwnd_pen does nothing."""

    def apply_penalty(self, signals: Signals, in_flight: int) -> None:
        pass


@fault("restore-ignored", "MRC-7.5.1-3")
class RestoreIgnored(Nscc):
    """restore_cwnd does nothing."""

    def apply_penalty(self, signals: Signals, in_flight: int) -> None:
        super().apply_penalty(signals._replace(restore=False), in_flight)


class ByCounterAlone(InFlight):
    """The bytes in flight as §8.4 has them, with no help from acknowledged packets."""

    @property
    def delivered(self) -> int:
        return self.counted


@fault("counter-without-wrap", "MRC-8.3.1-2")
class CounterWithoutWrap(ByCounterAlone):
    """rcvd_bytes is compared as a plain number."""

    def on_counter(self, rcvd_bytes: int) -> None:
        if rcvd_bytes > self.prev_rcvd_bytes:
            super().on_counter(rcvd_bytes)


@fault("stale-counter-kept", "MRC-8.4-1")
class StaleCounterKept(ByCounterAlone):
    """An older rcvd_bytes is remembered, so the bytes since then count twice."""

    def on_counter(self, rcvd_bytes: int) -> None:
        self.counted += max(psn.diff(rcvd_bytes, self.prev_rcvd_bytes), 0) * RCVD_BYTES_UNIT
        self.prev_rcvd_bytes = rcvd_bytes


@fault("nack-frees-nothing", "MRC-8.5-1")
class NackFreesNothing(InFlight):
    """A NACKed packet stays in flight."""

    def release(self, flight: Flight) -> None:
        pass


@fault("window-counts-payload", "MRC-8.3.1-1")
class WindowCountsPayload(Requestor):
    """Only payload counts against the window."""

    def has_room(self, packets: int = 1) -> bool:
        pmtu = self.qp.attributes.pmtu
        payload = self.in_flight.bytes * pmtu // (pmtu + LARGEST_NOMINAL_HEADERS)
        return self.nscc is None or payload + packets * pmtu <= self.nscc.cwnd


@fault("late-nack-frees-again", "MRC-8.5-1")
class LateNackFreesAgain(Requestor):
    """A NACK for a packet that is already acknowledged takes a packet out of flight."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if self.number(nack.neth.nack_psn) <= self.board.cack:
            self.in_flight.charged -= self.qp.attributes.pmtu
        super().on_nack(nack, port, now)


@fault("field-read-as-send-time", "MRC-8.4-2")
class FieldReadAsSendTime(RoundTrip):
    """With no timestamps, a non-zero SACK.tx_timestamp is still read as a send time."""

    def sample(self, flight: Flight | None, timestamp: int, rtx: int, now: int) -> int | None:
        if timestamp and not self.qp.service_time:
            return (ticks(now) - timestamp) % TIMESTAMP_MODULUS * TIMESTAMP_UNIT_NS
        return super().sample(flight, timestamp, rtx, now)


@fault("ambiguous-samples-used", "MRC-8.4-3")
class AmbiguousSamplesUsed(RoundTrip):
    """Every SACK is timed from its packet's latest transmission."""

    def is_unambiguous(self, flight: Flight, rtx: int) -> bool:
        return True


@fault("pending-qp-blocks-the-rest", "MRC-8.3-2")
class PendingQpBlocksTheRest(Scheduler):
    """The scheduler stays with a QP until all its data is acknowledged."""

    current: Sender | None = None

    def run(self, now: int) -> None:
        if self.current is None or self.current.activity is Activity.IDLE:
            self.current = next((each for each in self.ready if each.activity is Activity.READY), None)
        while self.current and self.current.activity is Activity.READY and self.current.send_one(now):
            pass

    def remove(self, sender: Sender) -> None:
        super().remove(sender)
        self.current = None if sender is self.current else self.current


@fault("flow-control-stays-on", "MRC-7.5.1-1")
class FlowControlStaysOn(Feedback):
    """Switching flow control off has no effect."""

    def cc_state(self, trigger: Received[Packet], now: int) -> CcState:
        self.flow_control = True
        return super().cc_state(trigger, now)


@on_the_way_out("ect-never-set", "MRC-8.2-6", Write)
def ect_never_set(write: Write) -> None:
    """Writes are Not-ECT, even under NSCC."""
    write.envelope.ip.ecn = write.envelope.outermost.ecn = 0


@fault("fair-increase-halved", "MRC-8.2-7")
class FairIncreaseHalved(Nscc):
    """The fair increase is half of what was set."""

    def fair_increase(self, delivered: int) -> None:
        super().fair_increase(delivered // 2)


@fault("trim-takes-two-packets", "MRC-8.2-7")
class TrimTakesTwoPackets(Nscc):
    """A trim takes twice its packet's size off the window."""

    def on_nack(self, size: int, rtt: int | None, in_flight: int, now: int, *, trimmed: bool) -> None:
        super().on_nack(2 * size, rtt, in_flight, now, trimmed=trimmed)


@fault("decrease-on-every-sack", "MRC-8.2-7")
class DecreaseOnEverySack(Nscc):
    """The window is cut for each late, marked SACK, and not once in a round trip."""

    def multiplicative_decrease(self, now: int) -> None:
        self.decreased_at = 0
        super().multiplicative_decrease(now)


@fault("quick-adapt-on-every-trim", "MRC-8.2-5")
class QuickAdaptOnEveryTrim(Nscc):
    """After a trim, the window is cut to what was delivered, however much that was."""

    def quick_adapt(self, in_flight: int, now: int, *, marked: bool, urgent: bool) -> bool:
        self.achieved = min(self.achieved, int(self.max_cwnd) // 9)
        return super().quick_adapt(in_flight, now, marked=marked, urgent=urgent)


@fault("quick-adapt-without-a-cause", "MRC-8.2-5")
class QuickAdaptWithoutACause(Nscc):
    """Any interval that delivers little cuts the window, even with no trim, loss or delay."""

    def quick_adapt(self, in_flight: int, now: int, *, marked: bool, urgent: bool) -> bool:
        return super().quick_adapt(in_flight, now, marked=marked, urgent=True)


@fault("increase-ignores-the-headroom", "MRC-8.2-1")
class IncreaseIgnoresTheHeadroom(Nscc):
    """With little delay, the window grows only by the fair increase."""

    def proportional_increase(self, delivered: int, delay: int) -> None:
        self.fair_increase(delivered)


@fault("decrease-always-halves", "MRC-8.2-3")
class DecreaseAlwaysHalves(Nscc):
    """Each decrease halves the window, however little the delay exceeds the target."""

    def multiplicative_decrease(self, now: int) -> None:
        before = self.cwnd
        super().multiplicative_decrease(now)
        if self.cwnd < before:
            self.shrink_to(before / 2)


@fault("growth-applied-once-a-round-trip", "MRC-8.2-7")
class GrowthAppliedOnceARoundTrip(Nscc):
    """Growth waits for the next base RTT, however much has been delivered."""

    def adjust(self, now: int) -> None:
        self.bytes_since_adjustment = 0
        super().adjust(now)


@fault("flow-control-switched-for-all-qps", "MRC-7.5.1-1")
class FlowControlSwitchedForAllQps(Endpoint):
    """Switching flow control off on one QP ends the penalty on all."""

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        feedbacks = [each.responder.feedback for each in self._connections.values()]
        if not all(each.flow_control for each in feedbacks):
            for each in feedbacks:
                each.penalty = 0
        return super().transmit(now)


@fault("no-penalty-read-as-the-largest", "MRC-7.5.1-2")
class NoPenaltyReadAsTheLargest(Nscc):
    """rcv_cwnd_pen 0 is read as 128."""

    def apply_penalty(self, signals: Signals, in_flight: int) -> None:
        super().apply_penalty(signals._replace(penalty=signals.penalty or 128), in_flight)


@fault("rcvd-bytes-ignored", "MRC-8.4-4")
class RcvdBytesIgnored(InFlight):
    """Only the packets that a SACK or ACK names leave flight."""

    def on_counter(self, rcvd_bytes: int) -> None:
        pass


@fault("quick-adapt-stays-armed", "MRC-8.2-5")
class QuickAdaptStaysArmed(Nscc):
    """After one trim, every later interval that delivers little cuts a window that is over half open."""

    was_armed = False

    def quick_adapt(self, in_flight: int, now: int, *, marked: bool, urgent: bool) -> bool:
        self.was_armed |= self.armed
        self.armed |= self.was_armed and self.cwnd > self.max_cwnd / 2
        return super().quick_adapt(in_flight, now, marked=marked, urgent=urgent)


@fault("no-fast-increase", "MRC-8.2-8")
class NoFastIncrease(Nscc):
    """However long there is no delay, the window grows only by the proportional increase."""

    def proportional_increase(self, delivered: int, delay: int) -> None:
        self.unqueued_bytes = 0
        super().proportional_increase(delivered, delay)


@fault("increase-grows-with-the-delay", "MRC-8.2-1")
class IncreaseGrowsWithTheDelay(Nscc):
    """The proportional increase adds the delay to the target, where it should take it off."""

    def proportional_increase(self, delivered: int, delay: int) -> None:
        self.pending_growth += self.parameters.alpha * delivered * (self.parameters.target_delay + delay)


@fault("proportional-gain-too-large", "MRC-8.2-1")
class ProportionalGainTooLarge(Nscc):
    """The proportional increase is half as large again as the link's speed gives."""

    def proportional_increase(self, delivered: int, delay: int) -> None:
        super().proportional_increase(delivered * 3 // 2, delay)


@fault("fast-increase-from-the-start", "MRC-8.2-8")
class FastIncreaseFromTheStart(Nscc):
    """A new QP takes the fast increase without waiting for a whole window with no delay."""

    def __init__(self, parameters: Parameters, now: int) -> None:
        super().__init__(parameters, now)
        self.fast = True


@fault("old-trims-cut-after-quick-adapt", "MRC-8.2-5")
class OldTrimsCutAfterQuickAdapt(Nscc):
    """Trims of packets that left before quick adapt shrink the new window."""

    def on_nack(self, size: int, rtt: int | None, in_flight: int, now: int, *, trimmed: bool) -> None:
        self.bytes_to_ignore = 0
        super().on_nack(size, rtt, in_flight, now, trimmed=trimmed)


@fault("trims-never-drain-quick-adapt", "MRC-8.2-5")
class TrimsNeverDrainQuickAdapt(Nscc):
    """After quick adapt, marks are disregarded until a whole old window has been SACKed, trimmed or not."""

    def on_nack(self, size: int, rtt: int | None, in_flight: int, now: int, *, trimmed: bool) -> None:
        ignored = self.bytes_ignored
        super().on_nack(size, rtt, in_flight, now, trimmed=trimmed)
        self.bytes_ignored = min(self.bytes_ignored, ignored)


@fault("cancelled-packet-leaves-flight-three-times", "MRC-8.3.1-1")
class CancelledPacketLeavesFlightThreeTimes(InFlight):
    """Cancelling a retransmission takes its packet out of flight, as its NACK and its SACK do too."""

    def on_delivered(self, flight: Flight) -> None:
        self.acknowledged += flight.size
        if flight.waiting:
            self.release(flight)
