"""The PSN window, fixed and dynamic (§7.4.4, §7.5.4, §10.1.2.2)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import CAUGHT_UP
from mrc_conformance.judge.trackers.requestor.observations import Audited, FirstSeen, Silent, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Provocation
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.device import Hook
from mrc_spec.psn import MPR_UNIT

WINDOW = "MRC-7.4.4-11"


def _window(sender: Sender) -> int:
    return max(sender.mprs) * MPR_UNIT


def _beyond(seen: Transmitted) -> int:
    return seen.copy.index - seen.sender.cack - _window(seen.sender)


def _too_far(seen: Transmitted) -> str:
    sender = seen.sender
    return f"{seen.copy} was sent with cack_psn at {sender.cack:+d} and a window of {_window(sender)}"


def _edge(sender: Sender) -> str:
    return f"packets up to psn {sender.cack + _window(sender):+d}"


def _has_shrunk(sender: Sender) -> bool:
    return max(sender.mprs) < sender.attributes.peer_mpr


def _is_held_at_the_edge(sender: Sender) -> bool:
    """A device may keep a little short of the edge, but then nothing else may explain its stop."""
    if not sender.backlog:
        return False
    return sender.span >= _window(sender) or (2 * sender.span >= _window(sender) and sender.only_holes_remain)


@rule(WINDOW, Transmitted)
def nothing_is_sent_beyond_the_window(seen: Transmitted) -> Outcome:
    sender, beyond = seen.sender, _beyond(seen)
    if beyond <= 0 or _has_shrunk(sender) or sender.astray:
        return None
    if beyond == 1 and not sender.dynamic_mpr:
        return seen.context.readings.judge("R18", {"one_more"}, _too_far(seen), may_mix=True)
    return Broken(_too_far(seen), _edge(sender))


@rule(WINDOW, Silent)
def the_window_holds_packets_back(seen: Silent) -> Outcome:
    sender, readings = seen.sender, seen.context.readings
    if _has_shrunk(sender) or not _is_held_at_the_edge(sender) or sender.span > _window(sender):
        return None
    exact = (
        sender.span == _window(sender) and not sender.dynamic_mpr and "exact" in readings.still_open("R18")
    )
    return readings.judge("R18", {"exact"}, "it stopped at the window's edge") if exact else MET


@rule("MRC-10.1.2.2-1", Silent)
def the_peers_mpr_is_the_one_that_binds(seen: Silent) -> Outcome:
    sender, attributes = seen.sender, seen.sender.attributes
    if attributes.mpr <= attributes.peer_mpr or not _is_held_at_the_edge(sender):
        return None
    if sender.span >= attributes.mpr * MPR_UNIT:
        return Broken(
            f"it sent as far as its own MPR of {attributes.mpr}; the peer's is {attributes.peer_mpr}",
            _edge(sender),
        )
    return MET if sender.span <= _window(sender) + 1 else None


def _foreign_window(sender: Sender) -> int | None:
    """What a SACK.mpr that is to be ignored would make the window, once it has surely been seen."""
    foreign = sender.foreign_mpr
    return foreign[0] * MPR_UNIT if foreign and foreign[1] < sender.scene.epoch else None


@rule("MRC-7.5.4-2", Transmitted)
def a_larger_mpr_is_ignored(seen: Transmitted) -> Outcome:
    foreign = seen.sender.foreign_mpr
    if foreign is None or foreign[0] <= seen.sender.attributes.peer_mpr or _beyond(seen) <= 1:
        return None
    return Broken(
        f"with dynamic MPR off and SACK.mpr {foreign[0]}, {_too_far(seen)}",
        _edge(seen.sender),
        symptom_of=WINDOW,
    )


@rule("MRC-7.5.4-2", Silent)
def a_larger_mpr_opens_nothing(seen: Silent) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    held = _is_held_at_the_edge(sender) and sender.span <= _window(sender) + 1
    return MET if foreign and foreign > _window(sender) and held else None


@rule("MRC-7.5.4-2", FirstSeen)
def a_smaller_mpr_holds_nothing_back(seen: FirstSeen) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    return (
        MET if foreign and foreign < _window(sender) and seen.copy.index - sender.cack > foreign + 1 else None
    )


def _stopped_at(seen: Audited, edge: int) -> bool:
    """Just there, though it has gone further before. Anywhere else, congestion control may be the cause."""
    sender = seen.sender
    stopped = seen.overdue and sender.backlog > 0 and sender.only_holes_remain
    return stopped and abs(sender.span - edge) <= 1 and sender.widest > edge + 2


@rule("MRC-7.5.4-2", Audited)
def a_smaller_mpr_is_ignored(seen: Audited) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    if not foreign or foreign >= _window(sender) or not _stopped_at(seen, foreign):
        return None
    return Broken(
        f"with dynamic MPR off, it stopped {sender.span} ahead after SACK.mpr {foreign // MPR_UNIT}",
        _edge(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen)
def a_larger_mpr_is_adopted(seen: FirstSeen) -> Outcome:
    sender = seen.sender
    grown = sender.held_by_shrink and max(sender.mprs) > sender.narrowest
    return (
        MET
        if grown and seen.copy.index - sender.cack > sender.narrowest * MPR_UNIT and _beyond(seen) <= 0
        else None
    )


@rule("MRC-7.5.4-4", Audited)
def a_larger_mpr_is_not_ignored(seen: Audited) -> Outcome:
    sender = seen.sender
    if min(sender.mprs) <= sender.narrowest or sender.narrowest == sender.attributes.peer_mpr:
        return None
    if not _stopped_at(seen, sender.narrowest * MPR_UNIT):
        return None
    return Broken(
        f"a SACK that advanced cack_psn had mpr {min(sender.mprs)}, yet it stopped {sender.span} ahead",
        _edge(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen, assumes=CAUGHT_UP)
@rule("MRC-7.5.4-5", Transmitted)
def nothing_is_sent_beyond_a_shrunken_window(seen: Transmitted) -> Outcome:
    if not _has_shrunk(seen.sender) or _beyond(seen) <= 0:
        return None
    return Broken(f"after the MPR shrank, {_too_far(seen)}", _edge(seen.sender))


@rule("MRC-7.5.4-5", Silent)
def a_shrunken_window_holds_both_kinds_back(seen: Silent) -> Outcome:
    sender = seen.sender
    if not _has_shrunk(sender) or not sender.backlog or sender.span <= _window(sender):
        return None
    edge = sender.cack + _window(sender)
    return MET if any(track.waiting and track.index > edge for track in sender.outstanding) else None


@rule("MRC-7.5.4-6", Audited)
def a_zero_mpr_is_reported(seen: Audited) -> Outcome:
    sender = seen.sender
    if Provocation.ZERO_MPR not in sender.provocations or Hook.ZERO_MPR_EVENT not in seen.context.facts.hooks:
        return None
    if sender.zero_mpr_reported:
        return MET
    overdue = seen.idle >= sender.patience
    return (
        Broken("with dynamic MPR on, a SACK with mpr 0 raised no zero_mpr event", "event zero_mpr")
        if overdue
        else None
    )


@rule("MRC-7.5.5.3-2", Audited)
def a_sack_counts_whatever_its_unused_fields_hold(seen: Audited) -> Outcome:
    sender = seen.sender
    if not (
        seen.overdue
        and sender.backlog
        and sender.cack == sender.top
        and Provocation.ODD_BTH in sender.provocations
    ):
        return None
    if not abs(sender.top - sender.acked - _window(sender)) <= 1 < sender.most_unacked - _window(sender):
        return None
    return Broken(
        "plain SACKs moved its window, and SACKs with BTH fields set that are to be ignored did not",
        f"WRITE psn {sender.top + 1:+d}",
    )
