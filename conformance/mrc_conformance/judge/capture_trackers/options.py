"""What the user has said about a capture."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from mrc_conformance.device.profile.model import REAL_TIMING, Profile
from mrc_conformance.judge.needs import Shows
from mrc_spec.constants import UDP_PORTS

CLOCK_SLACK_NS = 1_000_000  # how far off a capture's times may be


class Tap(StrEnum):
    """Where the capture was taken."""

    MIDDLE = "middle"
    RESPONDER = "responder"
    REQUESTOR = "requestor"


SHOWN_AT = {
    Tap.MIDDLE: Shows.ANY,
    Tap.REQUESTOR: Shows.TAPPED | Shows.SENT | Shows.DEPARTED,
    Tap.RESPONDER: Shows.TAPPED | Shows.SENT | Shows.ARRIVED,
}
OF_A_TAP = SHOWN_AT[Tap.REQUESTOR] | SHOWN_AT[Tap.RESPONDER]


@dataclass(frozen=True)
class CaptureOptions:
    tap: Tap = Tap.MIDDLE
    at: Collection[bytes] = ()  # the tapped device's addresses
    profile: Profile | None = None
    ports: Collection[int] = UDP_PORTS
    truncated_at: int | None = None
    # Turning this off puts every packet to the rules, to show that header prediction changes no verdict.
    predicts: bool = True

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


class WrongTap(Exception):
    """The capture cannot be what `--tap` says. It is to be judged again, from the middle."""
