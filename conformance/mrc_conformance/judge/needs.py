"""What a capture must show before a rule may report a violation, and before it may pass.

A rule declares this with `@rule(..., capture=...)`. Only `mrc run` judges a rule that declares nothing.
"""

from enum import Flag, auto
from typing import NamedTuple


class Shows(Flag):
    """What a capture, with its tap and its profile, shows of a frame or a flow."""

    ANY = 0
    HEADERS = auto()  # all of the frame's headers
    PAIRED = auto()  # the two directions of the connection
    TAPPED = auto()  # every request since the capture began
    SENT = auto()  # every request that can have reached the responder
    ARRIVED = auto()  # exactly the requests that reached the responder, and every reply
    DEPARTED = auto()  # all that the requestor sent and received
    START = auto()  # the connection's first packet
    # The profile declares these three.
    DSCPS = auto()
    P_KEY = auto()
    THRESHOLD = auto()
    NEVER = auto()  # No capture shows this, so a rule that needs it to pass can only report violations.


# What a user gives to `mrc check` so that the capture shows each of these.
_HOW_TO_SHOW = {
    Shows.ARRIVED: "--tap responder",
    Shows.DEPARTED: "--tap requestor",
    Shows.SENT: "--tap responder or requestor",
    Shows.TAPPED: "--tap responder or requestor",
    Shows.DSCPS: "a profile with dscp",
    Shows.P_KEY: "a profile with p_key",
    Shows.THRESHOLD: "a profile with limits.sack_threshold",
}


def _options_for(needed: Shows, shown: Shows = Shows.ANY) -> list[str]:
    """Returns what the user must still give for a capture to show `needed`."""
    if Shows.ARRIVED in needed:
        needed &= ~Shows.SENT  # The responder's tap shows both.
    return [option for shows, option in _HOW_TO_SHOW.items() if shows in needed and shows not in shown]


class Needs(NamedTuple):
    to_fail: Shows = Shows.ANY  # what the rule needs to report a violation
    to_pass: Shows = Shows.ANY  # what it needs in addition to pass
    part: str | None = None  # what a pass amounts to, if not the whole requirement

    @property
    def can_pass(self) -> bool:
        return Shows.NEVER not in self.to_pass

    def lacking(self, shown: Shows) -> list[str]:
        """Returns what the user must still give before the rule can pass."""
        return _options_for(self.to_fail | self.to_pass, shown)

    def __str__(self) -> str:
        to_fail, to_pass = _options_for(self.to_fail), _options_for(self.to_fail | self.to_pass)
        text = f"judged with {' and '.join(to_fail)}" if to_fail else "judged at any tap"
        if not self.can_pass:
            return f"{text}; it can fail, and never passes"
        return text if to_pass == to_fail else f"{text}; a pass needs {' and '.join(to_pass)}"


AS_A_RESPONDER = "judged as it bears on a responder"

ANYWHERE = Needs()
AT_RESPONDER = Needs(Shows.ARRIVED)
AT_EITHER_END = Needs(Shows.TAPPED)
WITH_DSCPS = Needs(Shows.DSCPS)
# At the requestor, a reply can be shown to claim too much. Only the responder's tap shows that it is exact.
RESPONDERS_STATE = Needs(Shows.SENT, Shows.ARRIVED)
RESPONDERS_PART = Needs(Shows.ARRIVED, part=AS_A_RESPONDER)
# A pass of these would need what no capture shows, such as memory, completions or posted work.
BREACH_ANYWHERE = Needs(to_pass=Shows.NEVER)
BREACH_AT_RESPONDER = Needs(Shows.ARRIVED, Shows.NEVER)
BREACH_AT_REQUESTOR = Needs(Shows.DEPARTED, Shows.NEVER)
