"""The PSN window, and dynamic MPR: the rules."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import CAUGHT_UP, SackSeen
from mrc_conformance.judge.trackers.requestor.observations import Audited, FirstSeen, Silent, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.shared.fields import may_be_dynamic
from mrc_conformance.suite.shared.progress import comes_through
from mrc_conformance.suite.shared.window import (
    WINDOW,
    edge_text,
    has_shrunk,
    is_held_at_the_edge,
    past_the_edge,
    too_far_text,
    window_size,
)
from mrc_spec.device import Hook
from mrc_spec.psn import MPR_UNIT


@rule("MRC-7.5.4-1", SackSeen, assumes=())
def mpr_is_zero_unless_dynamic(seen: SackSeen) -> Outcome:
    if may_be_dynamic(seen):
        return None
    mpr = seen.sack.seth.mpr
    behaviour = f"SACK.mpr is {mpr} with dynamic MPR off"
    if mpr not in (0, seen.connection.attributes.mpr):
        return Violation(behaviour, "mpr 0")
    return seen.context.readings.judge("R8", {"own_value" if mpr else "zero"}, behaviour)


@rule("MRC-7.5.4-3", SackSeen, assumes=())
def dynamic_mpr_is_always_given(seen: SackSeen) -> Outcome:
    if not seen.connection.dynamic_mpr:
        return None
    return MET if seen.sack.seth.mpr else Violation("SACK.mpr is 0 with dynamic MPR on", "mpr 1 or more")


comes_through("MRC-7.5.4-2", Disturbance.FOREIGN_MPR)


def _foreign_window(sender: Sender) -> int | None:
    """What a SACK.mpr that is to be ignored would make the window, once it has surely been seen."""
    foreign = sender.foreign_mpr
    return foreign[0] * MPR_UNIT if foreign and foreign[1] < sender.shared.epoch else None


@rule("MRC-7.5.4-2", Transmitted)
def a_larger_mpr_is_ignored(seen: Transmitted) -> Outcome:
    foreign = seen.sender.foreign_mpr
    if foreign is None or foreign[0] <= seen.sender.attributes.peer_mpr or past_the_edge(seen) <= 1:
        return None
    return Violation(
        f"with dynamic MPR off and SACK.mpr {foreign[0]}, {too_far_text(seen)}",
        edge_text(seen.sender),
        symptom_of=WINDOW,
    )


@rule("MRC-7.5.4-2", Silent)
def a_larger_mpr_opens_nothing(seen: Silent) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    held = is_held_at_the_edge(sender) and sender.span <= window_size(sender) + 1
    return MET if foreign and foreign > window_size(sender) and held else None


@rule("MRC-7.5.4-2", FirstSeen)
def a_smaller_mpr_holds_nothing_back(seen: FirstSeen) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    return (
        MET
        if foreign and foreign < window_size(sender) and seen.copy.index - sender.cack > foreign + 1
        else None
    )


def _stopped_at(seen: Audited, edge: int) -> bool:
    """Just there, though it has gone further before. Anywhere else, congestion control may be the cause."""
    sender = seen.sender
    stopped = seen.overdue and sender.backlog > 0 and sender.only_holes_remain
    return stopped and abs(sender.span - edge) <= 1 and sender.widest > edge + 2


@rule("MRC-7.5.4-2", Audited)
def a_smaller_mpr_is_ignored(seen: Audited) -> Outcome:
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    if not foreign or foreign >= window_size(sender) or not _stopped_at(seen, foreign):
        return None
    return Violation(
        f"with dynamic MPR off, it stopped {sender.span} ahead after SACK.mpr {foreign // MPR_UNIT}",
        edge_text(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen)
def a_larger_mpr_is_adopted(seen: FirstSeen) -> Outcome:
    sender = seen.sender
    grown = sender.held_by_shrink and max(sender.mprs) > sender.narrowest
    return (
        MET
        if grown and seen.copy.index - sender.cack > sender.narrowest * MPR_UNIT and past_the_edge(seen) <= 0
        else None
    )


@rule("MRC-7.5.4-4", Audited)
def a_larger_mpr_is_not_ignored(seen: Audited) -> Outcome:
    sender = seen.sender
    if min(sender.mprs) <= sender.narrowest or sender.narrowest == sender.attributes.peer_mpr:
        return None
    if not _stopped_at(seen, sender.narrowest * MPR_UNIT):
        return None
    return Violation(
        f"a SACK that advanced cack_psn had mpr {min(sender.mprs)}, yet it stopped {sender.span} ahead",
        edge_text(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen, assumes=CAUGHT_UP)
@rule("MRC-7.5.4-5", Transmitted)
def nothing_is_sent_beyond_a_shrunken_window(seen: Transmitted) -> Outcome:
    if not has_shrunk(seen.sender) or past_the_edge(seen) <= 0:
        return None
    return Violation(f"after the MPR shrank, {too_far_text(seen)}", edge_text(seen.sender))


@rule("MRC-7.5.4-5", Silent)
def a_shrunken_window_holds_both_kinds_back(seen: Silent) -> Outcome:
    sender = seen.sender
    if not has_shrunk(sender) or not sender.backlog or sender.span <= window_size(sender):
        return None
    edge = sender.cack + window_size(sender)
    return MET if any(track.waiting and track.index > edge for track in sender.outstanding) else None


@rule("MRC-7.5.4-6", Audited)
def a_zero_mpr_is_reported(seen: Audited) -> Outcome:
    sender = seen.sender
    if Disturbance.ZERO_MPR not in sender.disturbances or Hook.ZERO_MPR_EVENT not in seen.context.facts.hooks:
        return None
    if sender.zero_mpr_reported:
        return MET
    overdue = seen.idle >= sender.patience
    return (
        Violation("with dynamic MPR on, a SACK with mpr 0 raised no zero_mpr event", "event zero_mpr")
        if overdue
        else None
    )
