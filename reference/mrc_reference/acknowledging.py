"""When a SACK or a transport ACK is due, and where a SACK's bitmap starts (§6.3.1, §7.5.2)."""

from mrc_reference.pipeline import Received
from mrc_reference.window import Window
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, MIN_ACK_PACKET_SIZE
from mrc_spec.packets import Packet, Write


class Schedule:
    """At most one reply is pending, for the latest trigger."""

    delay_ns = 0  # with a delay, triggers that arrive within it share one reply

    def __init__(self, window: Window) -> None:
        self.window = window
        self.deadline: int | None = None
        self._trigger: Received[Packet] | None = None

    def schedule(self, trigger: Received[Packet], now: int) -> None:
        self._trigger = trigger
        if self.deadline is None:
            self.deadline = now + self.delay_ns

    def take_due(self, now: int) -> Received[Packet] | None:
        if self.deadline is None or now < self.deadline:
            return None
        self.deadline = None
        return self._trigger


class AckPolicy(Schedule):
    """An ACK is due when cack_psn passes a packet that asked for one, or a duplicate asks (MRC-6.3.1-4)."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.asking: set[int] = set()  # PSNs past the first hole that had the ack-request bit

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        if write.packet.bth.a:
            self.asking.add(write.packet.bth.psn)
        if not self.asking.isdisjoint(passed):
            self.asking.difference_update(passed)
            self.schedule(write, now)

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        bth = write.packet.bth
        if self.window.distance(bth.psn) >= 0:
            if bth.a:
                self.asking.add(bth.psn)
        elif bth.a or bth.rtx:
            self.schedule(write, now)


class SackPolicy(Schedule):
    """The specification's triggers, and its informative algorithm for the bitmap's base."""

    def __init__(self, window: Window, threshold: int) -> None:
        super().__init__(window)
        self.threshold = threshold
        self.trigger_count = 0  # bytes since the last SACK (MRC-7.5.2-1)
        self.lowest_unsacked = window.cack_psn  # the lowest PSN that no SACK has reported (MRC-7.5-5)
        self.awaited_psn: int | None = None  # the highest ack request that still has a hole before it

    def asks_for_sack(self, packet: Packet) -> bool:
        """An ack request, an ECN mark or a retransmission draws a SACK (MRC-7.5.2-2 to MRC-7.5.2-4)."""
        return bool(packet.bth.a or packet.bth.rtx or packet.envelope.outermost.ecn == ECN_CONGESTED)

    def gap_has_filled(self, packet: Packet) -> bool:
        """Returns whether an ack request and all before it have just become complete (MRC-7.5.2-6)."""
        if packet.bth.a:
            awaited = self.awaited_psn
            self.awaited_psn = packet.bth.psn if awaited is None else psn.later(awaited, packet.bth.psn)
        if self.awaited_psn is None or self.window.distance(self.awaited_psn) >= 0:
            return False
        self.awaited_psn = None
        return True

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        packet = write.packet
        self.trigger_count += max(len(packet.payload), MIN_ACK_PACKET_SIZE)
        if self.gap_has_filled(packet) or self.asks_for_sack(packet) or self.trigger_count > self.threshold:
            self.schedule(write, now)
        elif passed:
            self.lowest_unsacked = psn.later(self.lowest_unsacked, self.window.cack_psn)
        else:
            self.leave_to_a_bitmap(packet)

    def schedule(self, trigger: Received[Packet], now: int) -> None:
        # A SACK names only its latest trigger, so a bitmap has to report the one before.
        if self.deadline is not None and self._trigger and isinstance(self._trigger.packet, Write):
            self.leave_to_a_bitmap(self._trigger.packet)
        super().schedule(trigger, now)

    def leave_to_a_bitmap(self, packet: Packet) -> None:
        """Makes sure that a later bitmap starts low enough to report this packet."""
        is_past_a_hole = self.window.distance(packet.bth.psn) >= 0
        if is_past_a_hole and psn.diff(packet.bth.psn, self.lowest_unsacked) < 0:
            self.lowest_unsacked = packet.bth.psn

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        offset = psn.diff(write.packet.bth.psn, self.window.cack_psn)
        # An offset that overflowed its 16 bits would acknowledge some other packet.
        if offset == psn.signed16(offset) and (
            self.gap_has_filled(write.packet) or self.asks_for_sack(write.packet)
        ):
            self.schedule(write, now)

    def next_base(self) -> int:
        """Returns the first PSN of the bitmap for a SACK that is being sent, and moves on (MRC-7.5.2.2-3)."""
        window = self.window
        # Left alone, the base could trail cack_psn by more than sack_offset can hold.
        base = psn.later(self.lowest_unsacked, window.cack_psn)
        # A bitmap that would reach past the highest PSN is moved back, so that its bits are not wasted.
        if psn.diff(psn.add(base, psn.BITMAP_BITS), window.max_rcv_psn) >= 0:
            base = psn.later(psn.add(window.max_rcv_psn, -psn.BITMAP_BITS), window.cack_psn)
        self.lowest_unsacked = psn.add(base, psn.BITMAP_BITS)
        self.trigger_count = 0
        return base
