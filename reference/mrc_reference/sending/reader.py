"""What feedback says, where the specification can be read more than one way."""

from functools import cached_property

from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_spec.packets import Packet, Sack


class Reader:
    def __init__(self, qp: QueuePair, profile: Profile) -> None:
        self.qp = qp
        self.profile = profile

    def accepts(self, feedback: Received[Packet]) -> bool:
        """Accepts spdcid and dpdcid either way round, since the QPN names the connection (reading R3)."""
        return True

    def bitmap(self, sack: Sack) -> int:
        """Bit i stands for base + i (reading R5)."""
        return sack.seth.sack_bitmap

    def entropy(self, path: Path) -> int:
        """Returns the entropy field with which the responder reflects this path (reading R4)."""
        is_ipv6 = len(self.qp.attributes.local_address) == 16
        flow_label = path.label if is_ipv6 else 0
        return flow_label << 16 | path.sport

    @cached_property
    def _by_entropy(self) -> dict[int, Path]:
        return {self.entropy(path): path for path in self.profile.paths}

    def path(self, entropy: int, sent_on: Path | None, port: int) -> Path | None:
        """Returns the path that feedback is about.

        It may arrive on any plane, so `port` is no guide. Planes may also share EV values, so the path that
        the packet was sent on is tried first (MRC-9.3.2-2).
        """
        if sent_on and self.entropy(sent_on) == entropy:
            return sent_on
        return self._by_entropy.get(entropy)

    def failing_packet(self, named: int) -> int:
        """Returns the packet that failed, given the one that a NAK names (reading R14)."""
        return named
