"""The responder's record of which PSNs have arrived (§6.3.1, §7.5)."""

from enum import Enum, auto

from mrc_spec import psn
from mrc_spec.constants import RCVD_BYTES_UNIT
from mrc_spec.packets import Packet


class Standing(Enum):
    NEW = auto()
    DUPLICATE = auto()
    OUTSIDE = auto()


class Window:
    def __init__(self, first_psn: int, mpr: int) -> None:
        self.mpr = mpr
        self.cack_psn = psn.add(first_psn, -1)
        self.ahead = 0  # bit i: cack_psn + 1 + i has arrived
        self.bytes_received = 0

    @property
    def max_rcv_psn(self) -> int:
        return psn.add(self.cack_psn, self.ahead.bit_length())

    @property
    def ooo_count(self) -> int:
        return self.ahead.bit_count()

    @property
    def rcvd_bytes(self) -> int:
        return -(-self.bytes_received // RCVD_BYTES_UNIT) % psn.MODULUS

    def distance(self, packet_psn: int) -> int:
        """How far a PSN lies ahead of ePSN."""
        return psn.diff(packet_psn, psn.add(self.cack_psn, 1))

    def standing(self, packet_psn: int) -> Standing:
        distance = self.distance(packet_psn)
        if distance < 0 or self.ahead >> distance & 1:
            return Standing.DUPLICATE
        return Standing.NEW if distance < self.mpr * psn.MPR_UNIT else Standing.OUTSIDE

    def record(self, packet: Packet) -> list[int]:
        """Takes in a new packet, and returns the PSNs that cack_psn has now passed."""
        self.bytes_received += packet.nominal_size
        self.ahead |= 1 << self.distance(packet.bth.psn)
        run = (~self.ahead & self.ahead + 1).bit_length() - 1  # the ones before the lowest zero
        passed = [psn.add(self.cack_psn, step + 1) for step in range(run)]
        self.ahead >>= run
        self.cack_psn = psn.add(self.cack_psn, run)
        return passed

    def bitmap(self, base: int) -> int:
        """Bit i is the state of base + i. Everything up to cack_psn counts as received."""
        distance = self.distance(base)
        bits = self.ahead >> distance if distance >= 0 else (self.ahead + 1 << -distance) - 1
        return bits % (1 << psn.BITMAP_BITS)
