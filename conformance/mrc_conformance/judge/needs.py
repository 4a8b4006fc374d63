"""What a trace must show before a rule may report a violation, and before it may pass.

A run shows everything. A capture shows less, and a rule says with `@rule(..., capture=...)` how much of it
the rule needs. Nothing else keeps a rule from seeing an observation of the class that it watches.
"""

from enum import Flag, auto
from typing import NamedTuple


class Shows(Flag):
    """What a trace shows of a frame or a connection."""

    ANY = 0
    HEADERS = auto()  # all of the frame's headers
    CONNECTION = auto()  # which other frames belong to its connection
    PAIRED = auto()  # the QPNs of both ends
    CLOCK = auto()  # the time between two frames
    TAPPED = auto()  # every request since the capture began
    SENT = auto()  # every request that can have reached the responder
    ARRIVED = auto()  # exactly the requests that reached the responder, and every reply
    DEPARTED = auto()  # all that the requestor sent and received
    START = auto()  # the connection's first packet
    # For a capture, the profile declares these.
    DSCPS = auto()
    P_KEY = auto()
    UDP_PORT = auto()
    THRESHOLD = auto()
    LOSS_PACKETS = auto()
    WIDEST_WINDOW = auto()
    WINDOW = auto()
    TIMEOUT = auto()
    RETRIES = auto()
    EVS = auto()
    CONTROL = auto()  # posted work, memory, completions and control calls, which only a run shows


EVERYTHING = ~Shows.ANY
# What rests on the capture having been taken where `--tap` says, with its frames in order.
OF_A_TAP = Shows.TAPPED | Shows.SENT | Shows.ARRIVED | Shows.DEPARTED | Shows.START

# The option or the profile's key that lets a capture show each of these.
_HOW_TO_SHOW = {
    Shows.ARRIVED: "--tap responder",
    Shows.DEPARTED: "--tap requestor",
    Shows.SENT: "--tap responder or requestor",
    Shows.TAPPED: "--tap responder or requestor",
    Shows.DSCPS: "dscp",
    Shows.P_KEY: "p_key",
    Shows.UDP_PORT: "udp_port",
    Shows.THRESHOLD: "limits.sack_threshold",
    Shows.LOSS_PACKETS: "limits.loss_packets",
    Shows.WIDEST_WINDOW: "limits.max_mpr",
    Shows.WINDOW: "captured.mpr",
    Shows.TIMEOUT: "timing.captured_timeout",
    Shows.RETRIES: "captured.linear_retries",
    Shows.EVS: "captured.evs",
}


def _options_for(needed: Shows, shown: Shows = Shows.ANY) -> list[str]:
    """Returns what the user must still give for a capture to show `needed`."""
    if Shows.ARRIVED in needed:
        needed &= ~Shows.SENT  # The responder's tap shows both.
    lacking = [option for shows, option in _HOW_TO_SHOW.items() if shows in needed and shows not in shown]
    taps = [each for each in lacking if each.startswith("--")]
    keys = [each for each in lacking if each not in taps]
    return [*taps, f"a profile with {', '.join(keys)}"] if keys else taps


class Needs(NamedTuple):
    to_fail: Shows = Shows.ANY  # what the rule needs to report a violation
    to_pass: Shows = Shows.ANY  # what it needs in addition to pass
    part: str | None = None  # what a capture's pass amounts to, if not the whole requirement

    @property
    def can_pass(self) -> bool:
        return Shows.CONTROL not in self.to_pass

    def lacking(self, shown: Shows) -> list[str]:
        """Returns what the user must still give before the rule can pass."""
        return _options_for(self.to_fail | self.to_pass, shown)

    def __str__(self) -> str:
        to_fail, to_pass = _options_for(self.to_fail), _options_for(self.to_fail | self.to_pass)
        text = f"judged with {' and '.join(to_fail)}" if to_fail else "judged at any tap"
        if not self.can_pass:
            return f"{text}; it can fail, and never passes"
        return text if to_pass == to_fail else f"{text}; a pass needs {' and '.join(to_pass)}"


def breach(to_fail: Shows) -> Needs:
    """Returns the needs of a rule that a capture can show to be broken, and only a run to be met."""
    return Needs(to_fail, Shows.CONTROL)


AS_A_RESPONDER = "judged as it bears on a responder"

ONLY_IN_A_RUN = Needs(Shows.CONTROL)
ONE_FRAME = Needs()  # The rule reads nothing but the frame.
ANYWHERE = Needs(Shows.CONNECTION)
WITH_A_CLOCK = Needs(Shows.CONNECTION | Shows.CLOCK)
AT_RESPONDER = Needs(Shows.ARRIVED)
AT_REQUESTOR = Needs(Shows.DEPARTED)
AT_EITHER_END = Needs(Shows.TAPPED)
WITH_DSCPS = Needs(Shows.DSCPS)
# At the requestor, a reply can be shown to claim too much. Only the responder's tap shows that it is exact.
RESPONDERS_STATE = Needs(Shows.SENT, Shows.ARRIVED)
RESPONDERS_PART = Needs(Shows.ARRIVED, part=AS_A_RESPONDER)
BREACH_ANYWHERE = breach(Shows.CONNECTION)
BREACH_AT_RESPONDER = breach(Shows.ARRIVED)
BREACH_AT_REQUESTOR = breach(Shows.DEPARTED)
