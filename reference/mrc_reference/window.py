"""The responder's record of which PSNs have arrived (§6.3.1, §7.5)."""

from enum import Enum, auto

from mrc_spec import psn
from mrc_spec.constants import RCVD_BYTES_UNIT
from mrc_spec.packets import Packet


class Standing(Enum):
    NEW = auto()  # inside the window, and not yet received (MRC-6.3.1-3)
    DUPLICATE = auto()  # received already, or up to 2^23 behind the window (MRC-6.3.1-5)
    OUTSIDE = auto()  # beyond the window (MRC-6.3.1-6)


class Window:
    def __init__(self, first_psn: int, mpr: int) -> None:
        self.mpr = mpr  # the window's size, in units of 128 PSNs
        self.cack_psn = psn.add(first_psn, -1)  # MRC-7.5-3
        self.max_rcv_psn = self.cack_psn
        self.out_of_order: set[int] = set()  # the PSNs that have arrived past the first hole
        self.bytes_received = 0

    @property
    def ooo_count(self) -> int:
        return len(self.out_of_order)  # MRC-7.5.2.2-5

    @property
    def rcvd_bytes(self) -> int:
        """Returns the bytes received in units of 256, rounded up (MRC-7.5.5.4-2)."""
        return (self.bytes_received + RCVD_BYTES_UNIT - 1) // RCVD_BYTES_UNIT % psn.MODULUS

    def distance(self, packet_psn: int) -> int:
        """Returns how far a PSN lies past the first hole, which the specification calls ePSN."""
        return psn.diff(packet_psn, self.cack_psn + 1)

    def standing(self, packet_psn: int) -> Standing:
        distance = self.distance(packet_psn)
        if distance < 0 or packet_psn in self.out_of_order:
            return Standing.DUPLICATE
        return Standing.NEW if distance < self.mpr * psn.MPR_UNIT else Standing.OUTSIDE

    def record(self, packet: Packet) -> list[int]:
        """Takes in a new packet, and returns the PSNs that cack_psn has now passed."""
        self.bytes_received += packet.nominal_size
        self.max_rcv_psn = psn.later(self.max_rcv_psn, packet.bth.psn)
        self.out_of_order.add(packet.bth.psn)
        # cack_psn is the last PSN before the first hole (MRC-7.5-2).
        passed = []
        while psn.add(self.cack_psn, 1) in self.out_of_order:
            self.cack_psn = psn.add(self.cack_psn, 1)
            self.out_of_order.remove(self.cack_psn)
            passed.append(self.cack_psn)
        return passed

    def bitmap(self, base: int) -> int:
        """Returns a SACK's bitmap, in which bit i says whether base + i has arrived (MRC-7.5.2.2-1)."""
        in_order = min(max(psn.diff(self.cack_psn, base) + 1, 0), psn.BITMAP_BITS)
        later = range(in_order, psn.BITMAP_BITS) if self.out_of_order else ()
        return (1 << in_order) - 1 | sum(
            1 << bit for bit in later if (base + bit) % psn.MODULUS in self.out_of_order
        )
