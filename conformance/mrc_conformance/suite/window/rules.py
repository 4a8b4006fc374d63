"""The PSN window, and dynamic MPR: the rules."""

from mrc_conformance.judge.needs import BREACH_ANYWHERE, Needs, Shows, breach
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import CAUGHT_UP, SackSeen
from mrc_conformance.judge.trackers.requestor.observations import Audited, FirstSeen, Silent, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.shared.fields import may_be_dynamic
from mrc_conformance.suite.shared.progress import survives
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


@rule("MRC-7.5.4-1", SackSeen, assumes=(), capture=Needs(Shows.CONNECTION | Shows.WINDOW))
def mpr_is_zero_unless_dynamic(seen: SackSeen) -> Outcome:
    """With dynamic MPR off, SACK.mpr must be 0.

    The QP's own MPR only warns, since §7.5.2 can be read to ask for it, but a device must keep to one of
    the two (reading R8). The rule holds back for a non-zero value if the peer offered dynamic MPR, since
    the device may have that feature without declaring it.
    """
    if may_be_dynamic(seen):
        return None
    mpr = seen.sack.seth.mpr
    behaviour = f"SACK.mpr is {mpr} with dynamic MPR off"
    if mpr not in (0, seen.connection.attributes.mpr):
        return Violation(behaviour, "mpr 0")
    return seen.context.readings.judge("R8", {"own_value" if mpr else "zero"}, behaviour)


@rule("MRC-7.5.4-3", SackSeen, assumes=(), capture=BREACH_ANYWHERE)
def dynamic_mpr_is_always_given(seen: SackSeen) -> Outcome:
    """With dynamic MPR on, every SACK must have a non-zero mpr.

    It counts as on only if the device declares it and the peer offered it.
    """
    if not seen.connection.dynamic_mpr:
        return None
    return MET if seen.sack.seth.mpr else Violation("SACK.mpr is 0 with dynamic MPR on", "mpr 1 or more")


survives("MRC-7.5.4-2", Disturbance.FOREIGN_MPR)


def _foreign_window(sender: Sender) -> int | None:
    """Returns the window that a SACK.mpr would give if it were wrongly obeyed with dynamic MPR off.

    Returns None until the device has had time to act on such a SACK.
    """
    foreign = sender.mpr.foreign
    return foreign[0] * MPR_UNIT if foreign and foreign[1] < sender.shared.epoch else None


@rule("MRC-7.5.4-2", Transmitted, capture=breach(Shows.DEPARTED | Shows.WINDOW))
def a_larger_mpr_is_ignored(seen: Transmitted) -> Outcome:
    """With dynamic MPR off, a requestor must ignore SACK.mpr.

    After a SACK with an mpr above the one agreed at connection, it is a violation to send beyond cack_psn
    plus the agreed range. One packet past that edge is left to MRC-7.4.4-11 (reading R18).
    """
    foreign = seen.sender.mpr.foreign
    if foreign is None or foreign[0] <= seen.sender.attributes.peer_mpr or past_the_edge(seen) <= 1:
        return None
    return Violation(
        f"with dynamic MPR off and SACK.mpr {foreign[0]}, {too_far_text(seen)}",
        edge_text(seen.sender),
        symptom_of=WINDOW,
    )


@rule("MRC-7.5.4-2", Silent)
def a_larger_mpr_opens_nothing(seen: Silent) -> Outcome:
    """With dynamic MPR off, a SACK.mpr above the one agreed at connection must not widen the PSN window.

    This rule can only pass, and does when the requestor, after such a SACK, stops with data waiting and at
    most one packet past the agreed edge. A stop short of the edge counts only if half the window is used
    and every packet but the holes has been SACKed.
    """
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    held = is_held_at_the_edge(sender) and sender.span <= window_size(sender) + 1
    return MET if foreign and foreign > window_size(sender) and held else None


@rule("MRC-7.5.4-2", FirstSeen)
def a_smaller_mpr_holds_nothing_back(seen: FirstSeen) -> Outcome:
    """With dynamic MPR off, a SACK.mpr below the one agreed at connection must not narrow the PSN window.

    This rule can only pass, and does when the requestor has had time to act on such a SACK and still sends
    a new packet more than one PSN beyond the smaller range.
    """
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    return (
        MET
        if foreign and foreign < window_size(sender) and seen.copy.index - sender.cack > foreign + 1
        else None
    )


def _stopped_at(seen: Audited, edge: int) -> bool:
    """Returns whether the requestor has stalled within one packet of `edge`, having gone further before.

    A stall anywhere else may be caused by congestion control.
    """
    sender = seen.sender
    stopped = seen.overdue and sender.backlog > 0 and sender.only_holes_remain
    return stopped and abs(sender.span - edge) <= 1 and sender.widest > edge + 2


@rule("MRC-7.5.4-2", Audited)
def a_smaller_mpr_is_ignored(seen: Audited) -> Outcome:
    """With dynamic MPR off, a SACK.mpr below the one agreed at connection must not narrow the PSN window.

    It is a violation if the requestor stalls past the reply timeout, with data waiting, within one packet
    of the smaller range's edge. Congestion control could also stop it, so the rule holds back unless every
    packet but the holes has been SACKed and the requestor has run further ahead before.
    """
    sender, foreign = seen.sender, _foreign_window(seen.sender)
    if not foreign or foreign >= window_size(sender) or not _stopped_at(seen, foreign):
        return None
    return Violation(
        f"with dynamic MPR off, it stopped {sender.span} ahead after SACK.mpr {foreign // MPR_UNIT}",
        edge_text(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen)
def a_larger_mpr_is_adopted(seen: FirstSeen) -> Outcome:
    """With dynamic MPR on, a requestor must adopt the mpr of a SACK that advances cack_psn.

    This rule can only pass, and does when a requestor that a shrunken window had held back is given a
    larger mpr, and sends a new packet beyond the old edge and inside the new one.
    """
    sender = seen.sender
    grown = sender.mpr.held_by_shrink and max(sender.mpr.possible) > sender.mpr.narrowest
    return (
        MET
        if grown
        and seen.copy.index - sender.cack > sender.mpr.narrowest * MPR_UNIT
        and past_the_edge(seen) <= 0
        else None
    )


@rule("MRC-7.5.4-4", Audited)
def a_larger_mpr_is_not_ignored(seen: Audited) -> Outcome:
    """With dynamic MPR on, a requestor must adopt the mpr of a SACK that advances cack_psn.

    If the window has shrunk and then grown, it is a violation to stall past the reply timeout, with data
    waiting, within one packet of the narrowest window's edge. Congestion control could also stop the
    requestor, so the rule holds back unless every packet but the holes has been SACKed and it has run
    further ahead before.
    """
    sender = seen.sender
    if min(sender.mpr.possible) <= sender.mpr.narrowest or sender.mpr.narrowest == sender.attributes.peer_mpr:
        return None
    if not _stopped_at(seen, sender.mpr.narrowest * MPR_UNIT):
        return None
    mpr = min(sender.mpr.possible)
    return Violation(
        f"a SACK that advanced cack_psn had mpr {mpr}, yet it stopped {sender.span} ahead",
        edge_text(sender),
    )


@rule("MRC-7.5.4-4", FirstSeen, assumes=CAUGHT_UP, capture=breach(Shows.DEPARTED | Shows.WINDOW))
@rule("MRC-7.5.4-5", Transmitted, capture=breach(Shows.DEPARTED | Shows.WINDOW))
def nothing_is_sent_beyond_a_shrunken_window(seen: Transmitted) -> Outcome:
    """Once a SACK that advances cack_psn has lowered the MPR below its value at connection, no packet may
    be sent beyond cack_psn + 128 * mpr.

    MRC-7.5.4-4 applies this to new packets, and MRC-7.5.4-5 to retransmissions too. The smaller MPR binds
    only after the requestor has had the settle time to act on it. It does not bind if SACKs in that time
    differed in their mpr, or if a transport ACK may have advanced cack_psn first.
    """
    if not has_shrunk(seen.sender) or past_the_edge(seen) <= 0:
        return None
    return Violation(f"after the MPR shrank, {too_far_text(seen)}", edge_text(seen.sender))


@rule("MRC-7.5.4-5", Silent)
def a_shrunken_window_holds_both_kinds_back(seen: Silent) -> Outcome:
    """After dynamic MPR has shrunk the window, new packets and retransmissions beyond its edge must both
    wait.

    This rule can only pass, and does when the requestor falls silent while it has both unsent data and a
    NACKed packet beyond that edge.
    """
    sender = seen.sender
    if not has_shrunk(sender) or not sender.backlog or sender.span <= window_size(sender):
        return None
    edge = sender.cack + window_size(sender)
    return MET if any(track.waiting and track.index > edge for track in sender.outstanding) else None


@rule("MRC-7.5.4-6", Audited)
def a_zero_mpr_is_reported(seen: Audited) -> Outcome:
    """With dynamic MPR on, a SACK with mpr 0 should be reported to software.

    It is a violation if no such event has been raised within the reply timeout. The rule holds back unless
    the device declares the hook that lets the tester see the event.
    """
    sender = seen.sender
    if Disturbance.ZERO_MPR not in sender.disturbances or Hook.ZERO_MPR_EVENT not in seen.context.facts.hooks:
        return None
    if sender.mpr.zero_reported:
        return MET
    overdue = seen.idle >= sender.patience
    return (
        Violation("with dynamic MPR on, a SACK with mpr 0 raised no zero_mpr event", "event zero_mpr")
        if overdue
        else None
    )
