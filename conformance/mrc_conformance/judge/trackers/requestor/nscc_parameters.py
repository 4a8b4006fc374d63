"""The parameters that NSCC runs with: those that were set, and defaults (Ultra Ethernet 1.0.1 §3.6.13.3)."""

from dataclasses import dataclass

from mrc_spec.constants import LARGEST_NOMINAL_HEADERS
from mrc_spec.device import CcProfile

REFERENCE_BDP, REFERENCE_DELAY = 150_000, 12_000  # The gains are scaled from these bytes and nanoseconds.
BDPS_IN_A_WINDOW = 1.5
FAIR_GAIN = 5  # packets in a round trip, at the reference BDP
PROPORTIONAL_GAIN = 4  # the same, for each reference delay of headroom


@dataclass(frozen=True)
class NsccParameters:
    profile: CcProfile  # as it was set
    max_cwnd: int
    target_delay: int
    packet: int  # the nominal size of a full packet
    # The link's BDP over the reference BDP. It is None if max_cwnd was set, since a device may then scale
    # its gains from that instead.
    link_scale: float | None

    @classmethod
    def of(
        cls, profile: CcProfile, pmtu: int, link_gbps: int | None, *, trimming: bool
    ) -> "NsccParameters | None":
        """Returns None if the largest window is not known."""
        target = profile.target_delay or (profile.base_rtt * 3 // 4 if trimming else profile.base_rtt)
        packet = pmtu + LARGEST_NOMINAL_HEADERS
        if profile.max_cwnd:
            return cls(profile, profile.max_cwnd, target, packet, None)
        if link_gbps is None:
            return None
        bdp = link_gbps / 8 * profile.base_rtt
        return cls(profile, round(BDPS_IN_A_WINDOW * bdp), target, packet, bdp / REFERENCE_BDP)
