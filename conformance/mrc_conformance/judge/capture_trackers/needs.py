"""What a capture must show before a rule may report a violation, and before it may pass.

`NEEDS` lists each requirement that a capture can judge. Only `mrc run` judges the others.
"""

from enum import Flag, auto
from typing import NamedTuple

from mrc_conformance.judge.capture_trackers.options import Tap
from mrc_conformance.judge.registry import Rule
from mrc_conformance.judge.trackers import captured
from mrc_conformance.judge.trackers import observations as seen
from mrc_conformance.judge.trackers.requestor.observations import EndpointAsked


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


SHOWN_AT = {
    Tap.MIDDLE: Shows.ANY,
    Tap.REQUESTOR: Shows.TAPPED | Shows.SENT | Shows.DEPARTED,
    Tap.RESPONDER: Shows.TAPPED | Shows.SENT | Shows.ARRIVED,
}
OF_A_TAP = SHOWN_AT[Tap.REQUESTOR] | SHOWN_AT[Tap.RESPONDER]


class Needs(NamedTuple):
    to_fail: Shows = Shows.ANY  # what the rule needs to report a violation
    passes: Shows = Shows.ANY  # what it needs in addition to pass
    part: str | None = None  # what a pass amounts to, if not the whole requirement


_AS_RESPONDER = "judged as it bears on a responder"
_ANYWHERE = Needs()
_NEVER_PASSES = Needs(passes=Shows.NEVER)
_STATE = Needs(Shows.SENT, Shows.ARRIVED)
_AT_RESPONDER = Needs(Shows.ARRIVED)
_RESPONDERS_PART = Needs(Shows.ARRIVED, part=_AS_RESPONDER)
_BREACH_AT_RESPONDER = Needs(Shows.ARRIVED, Shows.NEVER)
_BREACH_AT_REQUESTOR = Needs(Shows.DEPARTED, Shows.NEVER)
_CLASS = Needs(Shows.DSCPS)

NEEDS: dict[str, Needs] = {
    "MRC-6.2.2-1": Needs(passes=Shows.HEADERS),
    "MRC-6.2.2-2": _ANYWHERE,
    "MRC-6.2.2.1-1": _ANYWHERE,
    "MRC-6.2.2.1-2": _NEVER_PASSES,
    "MRC-6.2.2.1-3": Needs(Shows.DEPARTED),
    "MRC-6.2.2.2-1": _ANYWHERE,
    "MRC-6.2.2.2-2": _ANYWHERE,
    "MRC-6.2.2.2-3": _ANYWHERE,
    "MRC-6.2.2.2-4": _ANYWHERE,
    "MRC-6.2.2.2-6": _NEVER_PASSES,
    "MRC-6.2.2.3-1": _NEVER_PASSES,
    "MRC-6.2.2.4-1": _ANYWHERE,
    "MRC-6.2.2.4-2": _ANYWHERE,
    "MRC-6.2.3-3": _AT_RESPONDER,
    "MRC-6.2.4-1": _BREACH_AT_REQUESTOR,
    "MRC-6.3-1": _AT_RESPONDER,
    "MRC-6.3-3": _AT_RESPONDER,
    "MRC-6.3.1-1": _BREACH_AT_RESPONDER,
    "MRC-6.3.1-2": _AT_RESPONDER,
    "MRC-6.3.1-3": _BREACH_AT_RESPONDER,
    "MRC-6.3.1-4": _AT_RESPONDER,
    "MRC-6.3.1-5": Needs(Shows.ARRIVED, part="a capture does not show whether it completed anything again"),
    "MRC-6.3.3-2": _NEVER_PASSES,
    "MRC-6.3.5-1": _BREACH_AT_RESPONDER,
    "MRC-6.3.5-3": _BREACH_AT_RESPONDER,
    "MRC-6.3.5-4": _BREACH_AT_RESPONDER,
    "MRC-6.3.5-6": Needs(passes=Shows.ARRIVED),
    "MRC-6.4-1": _ANYWHERE,
    "MRC-7.3-1": _ANYWHERE,
    "MRC-7.3-2": Needs(Shows.TAPPED),
    "MRC-7.4.2-1": _BREACH_AT_REQUESTOR,
    "MRC-7.4.4-1": _ANYWHERE,
    "MRC-7.4.4-5": _BREACH_AT_REQUESTOR,
    "MRC-7.4.4-10": _ANYWHERE,
    "MRC-7.4.4-11": Needs(Shows.SENT, Shows.NEVER),
    "MRC-7.4.4-12": _ANYWHERE,
    "MRC-7.4.6-1": _AT_RESPONDER,
    "MRC-7.4.6-2": Needs(Shows.TAPPED),
    "MRC-7.4.6-3": _ANYWHERE,
    "MRC-7.4.6-7": _STATE,
    "MRC-7.4.7-1": _AT_RESPONDER,
    "MRC-7.4.7-2": _CLASS,
    "MRC-7.4.8-2": _AT_RESPONDER,
    "MRC-7.4.8-3": _CLASS,
    "MRC-7.5-1": _RESPONDERS_PART,
    "MRC-7.5-2": _STATE,
    "MRC-7.5-4": _AT_RESPONDER,
    "MRC-7.5.1-1": _NEVER_PASSES,
    "MRC-7.5.1.1-1": Needs(Shows.SENT, Shows.NEVER),
    "MRC-7.5.2-1": Needs(Shows.ARRIVED | Shows.THRESHOLD),
    "MRC-7.5.2-2": _AT_RESPONDER,
    "MRC-7.5.2-3": _AT_RESPONDER,
    "MRC-7.5.2-4": _AT_RESPONDER,
    "MRC-7.5.2-6": _AT_RESPONDER,
    "MRC-7.5.2.1-1": _ANYWHERE,
    "MRC-7.5.2.1-2": _ANYWHERE,
    "MRC-7.5.2.2-1": _STATE,
    "MRC-7.5.2.2-4": Needs(Shows.SENT),  # elsewhere the trigger is found by this very field
    "MRC-7.5.2.2-5": _STATE,
    "MRC-7.5.2.3-1": _ANYWHERE,
    "MRC-7.5.2.3-2": _ANYWHERE,
    "MRC-7.5.3-3": _AT_RESPONDER,
    "MRC-7.5.3-5": Needs(Shows.ARRIVED | Shows.DSCPS),
    "MRC-7.5.3-6": _ANYWHERE,
    "MRC-7.5.4-3": _NEVER_PASSES,
    "MRC-7.5.5-1": _ANYWHERE,
    "MRC-7.5.5-2": Needs(Shows.PAIRED, part=_AS_RESPONDER),
    "MRC-7.5.5.1-1": _CLASS,
    "MRC-7.5.5.1-2": _CLASS,
    "MRC-7.5.5.1-3": _CLASS,
    "MRC-7.5.5.2-2": _ANYWHERE,
    "MRC-7.5.5.3-1": _ANYWHERE,
    "MRC-7.5.5.3-2": _RESPONDERS_PART,
    "MRC-7.5.5.3-3": _ANYWHERE,
    "MRC-7.5.5.3-4": Needs(Shows.PAIRED | Shows.P_KEY),
    "MRC-7.5.5.4-1": _ANYWHERE,
    "MRC-7.5.5.4-2": _STATE,
    "MRC-7.5.5.5-1": Needs(Shows.TAPPED),
    "MRC-7.5.5.6-1": _ANYWHERE,
    "MRC-7.5.5.6-2": _ANYWHERE,
    "MRC-7.5.5.6-3": _ANYWHERE,
    "MRC-7.5.5.7-1": _ANYWHERE,
    "MRC-7.5.6.1-1": _ANYWHERE,
    "MRC-7.5.6.2-1": Needs(Shows.TAPPED),
    "MRC-9.3.5.1-1": _RESPONDERS_PART,
}

# Where one of a requirement's rules differs from the others
_BY_OBSERVATION: dict[tuple[str, type], Needs | None] = {
    ("MRC-6.3.1-1", seen.SackSeen): None,  # DamageTaken stands in for these three
    ("MRC-6.3.1-1", seen.FeedbackSeen): None,
    ("MRC-6.3.1-1", seen.AckSeen): None,
    ("MRC-6.3.1-4", seen.AckSeen): Needs(Shows.SENT | Shows.START, Shows.NEVER),
    ("MRC-6.3.3-2", seen.AckSeen): None,
    ("MRC-6.3.5-1", seen.SackSeen): None,
    ("MRC-6.3.5-6", seen.Rejected): None,
    ("MRC-7.4.6-3", seen.Closed): _BREACH_AT_RESPONDER,
    ("MRC-7.4.7-1", seen.EndpointAnswer): None,
    ("MRC-7.5.5-1", seen.AckSeen): Needs(Shows.SENT),
    ("MRC-7.5.5.3-4", captured.ProbeSent): Needs(Shows.P_KEY),
    ("MRC-7.4.8-3", EndpointAsked): _CLASS,
}

_LACKS = {
    Shows.ARRIVED: "--tap responder",
    Shows.DEPARTED: "--tap requestor",
    Shows.SENT: "--tap responder or requestor",
    Shows.TAPPED: "--tap responder or requestor",
    Shows.DSCPS: "a profile with dscp",
    Shows.P_KEY: "a profile with p_key",
    Shows.THRESHOLD: "a profile with limits.sack_threshold",
}


def needs_of(rule: Rule) -> Needs | None:
    """Returns what a rule needs, or None if no capture can serve it."""
    return _BY_OBSERVATION.get((rule.requirement, rule.watches), NEEDS.get(rule.requirement))


def why_not_exercised(requirement: str, seen_with: Shows) -> str:
    """Says why a capture did not exercise a requirement. `seen_with` is what the tap and profile gave."""
    reach = NEEDS.get(requirement)
    if reach is None:
        return "only `mrc run` judges it"
    if Shows.NEVER in reach.passes:
        return "a capture can show a breach of it, and not that it is met"
    needs = reach.to_fail | reach.passes
    needs &= ~Shows.SENT if Shows.ARRIVED in needs else needs
    lacking = [text for shows, text in _LACKS.items() if shows in needs and shows not in seen_with]
    return f"it needs {' and '.join(lacking)}" if lacking else "nothing in the capture put it to the test"
