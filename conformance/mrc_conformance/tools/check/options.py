"""What the user has said about a capture, and what follows from that for the judge."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from mrc_conformance.device.profile.model import REAL_TIMING, CapturedQps, Profile
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trackers.context import Facts
from mrc_spec.constants import UDP_PORTS
from mrc_spec.device import Capability, QpAttributes

CLOCK_ERROR_NS = 1_000_000  # how far off the time between two frames may be, beyond the timestamps' tick
_NO_PROFILE = Profile()


class Tap(StrEnum):
    """Where the capture was taken."""

    MIDDLE = "middle"
    RESPONDER = "responder"
    REQUESTOR = "requestor"


# What each tap shows of a connection's two ends.
OF_THE_RESPONDER = {
    Tap.MIDDLE: Shows.ANY,
    Tap.REQUESTOR: Shows.TAPPED | Shows.SENT | Shows.START,
    Tap.RESPONDER: Shows.TAPPED | Shows.SENT | Shows.START | Shows.ARRIVED,
}
OF_THE_REQUESTOR = {
    Tap.MIDDLE: Shows.ANY,
    Tap.REQUESTOR: Shows.TAPPED | Shows.DEPARTED,
    Tap.RESPONDER: Shows.TAPPED,
}
OF_ANY_CONNECTION = Shows.CONNECTION | Shows.CLOCK


@dataclass(frozen=True)
class CaptureOptions:
    tap: Tap = Tap.MIDDLE
    at: Collection[bytes] = ()  # the tapped device's addresses
    profile: Profile | None = None
    ports: Collection[int] = UDP_PORTS
    truncated_at: int | None = None
    keeps_passes: bool = False  # A frame that met each requirement is wanted.

    def gives(self, key: str) -> bool:
        """Returns whether the profile sets this key. Its defaults describe a test run, not a capture."""
        return self.profile is not None and key in self.profile.given

    @property
    def settle_ns(self) -> int:
        return (self.profile.timing if self.profile and self.gives("settle_ms") else REAL_TIMING).settle_ns

    @property
    def trimmed_dscps(self) -> frozenset[int]:
        if self.profile and self.gives("dscp"):
            return frozenset({self.profile.dscp.trimmed, self.profile.dscp.trimmed_lasthop})
        return frozenset()

    def view_by_address(self, requestor: bytes, responder: bytes) -> Tap | None:
        """Returns where the tap lies for requests between two hosts, or None if only their roles can say."""
        at = self.at or (self.profile.device_addresses if self.profile and self.gives("device") else ())
        if self.tap is not Tap.MIDDLE and (responder in at or requestor in at):
            return Tap.RESPONDER if responder in at else Tap.REQUESTOR
        return Tap.MIDDLE if self.tap is Tap.MIDDLE or self.at else None

    def profile_of(self, address: bytes) -> Profile:
        """A profile's limits and readings do not apply to the peer that it calls the tester."""
        if self.profile is None or (self.gives("tester") and address in self.profile.tester_addresses):
            return _NO_PROFILE
        return self.profile

    def declared(self, address: bytes) -> Shows:
        """Returns what the profile adds to what the capture shows of this host."""
        profile, shows = self.profile_of(address), Shows.HEADERS
        for flag, given in (
            (Shows.DSCPS, self.gives("dscp")),
            (Shows.UDP_PORT, "udp_port" in profile.given),
            (Shows.P_KEY, not profile.given.isdisjoint({"p_key", "control_p_key"})),
            (Shows.THRESHOLD, profile.limits.sack_threshold is not None),
            (Shows.LOSS_PACKETS, "loss_packets" in profile.given),
            (Shows.WINDOW, self._qps.mpr is not None),
            (Shows.TIMEOUT, profile.timing.captured_timeout is not None),
            (Shows.RETRIES, profile.captured.linear_retries is not None),
            (Shows.EVS, profile.captured.evs is not None),
        ):
            shows |= flag if given else Shows.ANY
        return shows

    @property
    def _qps(self) -> CapturedQps:
        return (self.profile or _NO_PROFILE).captured

    def widest_mpr(self, responder: bytes) -> int | None:
        return self._qps.mpr or self.profile_of(responder).limits.max_mpr

    def facts(self, address: bytes, shows: Shows, tick_ns: int) -> Facts:
        profile, error = self.profile_of(address), CLOCK_ERROR_NS + tick_ns
        return Facts(
            capabilities=frozenset(name for name, has in profile.capabilities.items() if has),
            offered=frozenset(name for name in Capability if profile.capabilities.get(name, True)),
            shows=shows,
            # How late a timer may be is the vendor's to say.
            real_time=not (Shows.DEPARTED in shows and "timer_lateness" in profile.given),
            dscps=(self.profile or profile).dscp,
            udp_port=profile.udp_port,
            control_p_key=profile.control_p_key,
            first_msn=0,  # This demands the least of an AETH's MSN.
            sack_threshold=profile.limits.sack_threshold or 0,
            rcvd_bytes_width=profile.limits.rcvd_bytes_width or 0,
            unaccounted_ns=error,
            timer_lateness=profile.timing.timer_lateness,
            loss_packets=profile.limits.loss_packets,
            clock_error_ns=error,
            tick_ns=tick_ns,
            settle_ns=self.settle_ns,
        )

    def attributes(self, own: bytes, peer: bytes, first_psn: int, p_key: int) -> QpAttributes:
        """Returns what is known of a QP. No rule reads an attribute that the capture is not said to show."""
        profile, qps = self.profile_of(own), self._qps
        linear = profile.captured.linear_retries
        return QpAttributes(
            own,
            peer,
            peer_qpn=0,
            pmtu=0,
            receive_psn=first_psn,
            send_psn=first_psn,
            p_key=p_key,
            mpr=qps.mpr or 1,
            peer_mpr=self.widest_mpr(peer) or 1,
            peer_dynamic_mpr=qps.dynamic_mpr and qps.mpr is not None,
            peer_service_time=False,
            timeout=profile.timing.captured_timeout or 0,
            linear_retries=_ALL_LINEAR if linear is None else linear,
            exponential_retries=profile.captured.exponential_retries,
        )


_ALL_LINEAR = 1 << 30  # With no count given, no wait need be longer than the timeout.
