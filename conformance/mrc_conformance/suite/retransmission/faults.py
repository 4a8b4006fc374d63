"""Retransmission after NACKs and SACKs: the seeded faults."""

from collections.abc import Container
from dataclasses import replace

from mrc_conformance.suite.mutations import deep_fault, fault, lacking, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import StaysReady
from mrc_reference.paths.profiles import Path
from mrc_reference.paths.selection import Selector
from mrc_reference.pipeline import Received
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec.constants import RESOURCE_REASONS, TRIM_REASONS, NackReason
from mrc_spec.device import Part
from mrc_spec.packets import Nack, Packet, Sack, Write


@fault("retransmission-ignores-cwnd", "MRC-7.4.4-13")
class RetransmissionIgnoresCwnd(Requestor):
    """A retransmission leaves whatever the window."""

    def may_send(self) -> bool:
        return self.next_again() is not None or super().may_send()


@fault("no-unexp-event", "MRC-7.4.4-7")
class NoUnexpEvent(Responder):
    """An unexpected event drops the packet in silence."""

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        if reason is not NackReason.UNEXP_EVENT:
            super().refuse(request, reason, now)


@on_the_way_out("sack-timestamp-zero", "MRC-7.4.4-10", Sack)
def sack_timestamp_zero(sack: Sack) -> None:
    """A SACK never returns the timestamp."""
    sack.cc_state.tx_timestamp = 0


@fault("retransmits-on-the-same-ev", "MRC-7.4.4-9")
class RetransmitsOnTheSameEv(Selector):
    """A retransmission takes the next EV in turn, even the one that was NACKed."""

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        return super().choose(ports, free, None)


@fault("fixed-order-without-avoidance", "MRC-7.4.4-9")
class FixedOrderWithoutAvoidance(RetransmitsOnTheSameEv):
    """EVs keep one order, and a retransmission takes the next whatever was NACKed."""

    def reorder(self) -> None:
        pass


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


@fault("queued-retransmission-always-leaves", "MRC-7.4.4-2")
class QueuedRetransmissionAlwaysLeaves(Requestor):
    """A packet that is SACKed while it waits to go again still goes."""

    def on_delivered(self, flights: list[Flight]) -> None:
        waiting = [flight for flight in flights if flight.waiting]
        super().on_delivered(flights)
        for flight in waiting:
            flight.waiting = True


@fault("every-hole-is-a-loss", "MRC-7.4.5-1")
class EveryHoleIsALoss(LossDetector):
    """A packet goes again as soon as a later one is SACKed."""

    def deadline_for(self, flight: Flight) -> int:
        return flight.sent_at


@fault("three-sacks-are-a-loss", "MRC-7.4.5-1")
class ThreeSacksAreALoss(EveryHoleIsALoss):
    """A packet goes again once three later ones are SACKed, as on a single path."""

    def may_suspect(self, flight: Flight) -> bool:
        return super().may_suspect(flight) and self.scoreboard.sacked_after(flight) >= 3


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
        return super().in_window(number - len(self.sacked))


@fault("old-timer-runs-on-after-nack", "MRC-7.4.4-8")
class OldTimerRunsOnAfterNack(Retry):
    """A NACK-driven retransmission starts a timer, and the one before it is not stopped."""

    running: dict[int, list[int]] | None = None  # when each packet's timers run out

    def arm(self, flight: Flight, now: int) -> None:
        self.running = self.running or {}
        earlier = [time for time in self.running.get(flight.number, ()) if time > now]
        self.running[flight.number] = [*earlier, now + self.wait(flight.timeouts)]
        self.timers.add(flight, min(self.running[flight.number]))


@fault("short-timer-after-nack", "MRC-7.4.4-8")
class ShortTimerAfterNack(Retry):
    """Once a packet has been NACKed, its timer runs a quarter as long."""

    def arm(self, flight: Flight, now: int) -> None:
        self.timers.add(
            flight, now + self.wait(flight.timeouts) // (4 if flight.retries > flight.timeouts else 1)
        )


@on_the_way_out("no-rtx-bit", "MRC-7.4.4-1", Write)
def no_rtx_bit(write: Write) -> None:
    """Retransmissions do not have rtx set."""
    write.bth.rtx = 0


@on_the_way_out("retransmission-loses-immediate", "MRC-7.4.4-12", Write)
def retransmission_loses_immediate(write: Write) -> None:
    """A retransmission's immediate value is zero."""
    if write.bth.rtx and write.immdt:
        write.immdt.value = 0


@deep_fault("twice-refused-packet-misaddressed", "MRC-7.4.4-12")
class TwiceRefusedPacketMisaddressed(Requestor):
    """A packet of a WriteIMM that was both trimmed and refused for resources goes again to the next word."""

    reasons: frozenset[tuple[int, int]] = frozenset()

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        self.reasons |= {(self.number(nack.neth.nack_psn), nack.neth.nack_reason)}
        super().on_nack(nack, port, now)

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        message, reasons = flight.message, {why for number, why in self.reasons if number == flight.number}
        request = message.request
        if request.immediate is not None and reasons & TRIM_REASONS and reasons & RESOURCE_REASONS:
            message.request = replace(request, remote_address=request.remote_address + 4)
        super().transmit(flight, path, now)
        message.request = request


@deep_fault("timeout-after-nack-drops-rtx", "MRC-7.4.4-1")
class TimeoutAfterNackDropsRtx(Requestor):
    """A packet that was NACKed, and then times out while a later one is SACKed, goes again as if new."""

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        forgotten = flight.transmissions if flight.retries > flight.timeouts > 0 and self.board.sacked else 0
        flight.transmissions -= forgotten
        super().transmit(flight, path, now)
        flight.transmissions += forgotten


@fault("block-ready-after-an-unexpected-event", "MRC-7.4.4-5")
class BlockReadyAfterAnUnexpectedEvent(StaysReady):
    """It is a block with no completions, and its QP stays ready after NACK UNEXP_EVENT."""


lacking("block-ready-after-an-unexpected-event", Part.COMPLETIONS)
