"""Traffic classes: what may be trimmed, and what goes first (§7.5.5.1)."""

from collections.abc import Iterable
from dataclasses import replace

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.course import Way
from mrc_conformance.judge.trackers.switch.holds import ENOUGH_FRAMES, Hold
from mrc_conformance.judge.trackers.switch.observations import Jam, Trim
from mrc_conformance.judge.trackers.switch.passages import Exit, Passage
from mrc_spec.device import Dscps


def _holds_data(jam: Jam) -> bool:
    return jam.hold.dscp != jam.context.dscps.control and bool(jam.hold.overflow)


def _protected(dscps: Dscps) -> dict[int, str]:
    return {dscps.no_trim: "no-trim", dscps.control: "control"}


def _exits(hold: Hold, passages: list[Passage]) -> list[tuple[Passage, Exit]]:
    """Not of those that queued behind the switch's own trimmed frames, and may have waited for them."""
    released = hold.released_after or 0
    stuck = [each.frame.number for each in hold.offered if any(t.frame.number > released for t in each.trims)]
    return [
        (each, left) for each in passages for left in each.exits if not stuck or each.frame.number < stuck[0]
    ]


def _overtaking(hold: Hold, exits: Iterable[tuple[Passage, Exit]], what: str) -> Outcome:
    """One that overtakes is enough: a class with a weighted share need not always go first."""
    judged = list(hold.overtaking(exits))
    if any(first for _, first in judged):
        return MET
    for left, _ in judged:
        return Broken(
            f"{what} waited behind all the data in a full queue",
            f"{what} ahead of the queued data",
            left.frame.number,
        )
    return None


@rule("MRC-7.5.5.1-6", Trim)
def trimmed_frames_are_marked_so(trim: Trim) -> Outcome:
    dscps, trimming = trim.context.dscps, trim.config.trimming
    before, after = trim.passage.sent.ip.dscp, trim.exit.packet.ip.dscp
    if name := _protected(dscps).get(before):
        if before == dscps.control:
            return None  # §7.5.5.1 spares that class only with a SHOULD, which is MRC-7.5.5.1-4.
        return Broken(f"a frame with the {name} DSCP was trimmed", "the frame whole, or nothing")
    if trim.passage.course.way is Way.DECAPSULATED or trim.passage.already_trimmed:
        return None
    last_hop = trimming and trim.exit.port in trimming.last_hop_ports
    expected = dscps.trimmed_lasthop if last_hop else dscps.trimmed
    if after != expected:
        kind = "a last hop" if last_hop else "not a last hop"
        return Broken(
            f"a frame trimmed at port {trim.exit.port}, {kind}, has DSCP {after}", f"DSCP {expected}"
        )
    return MET


@rule("MRC-7.5.5.1-6", Jam)
def other_classes_overflow_untrimmed(jam: Jam) -> Outcome:
    hold = jam.hold
    spared = hold.dscp in _protected(jam.context.dscps) and not any(each.trims for each in hold.offered)
    return MET if spared and hold.overflow else None


@rule("MRC-7.5.5.1-6", Jam)
def trimmed_frames_go_first(jam: Jam) -> Outcome:
    hold = jam.hold
    if not _holds_data(jam):
        return None
    own = [(each, left) for each in hold.offered for left in each.trims]
    upstream = [
        each for each in hold.others if each.already_trimmed and each.course.way is not Way.DECAPSULATED
    ]
    broken = objection(_overtaking(hold, own, "trimmed frames")) or objection(
        _overtaking(hold, _exits(hold, upstream), "frames that were trimmed upstream")
    )
    # Unless control goes first, they may be in its class, and priority for that is only a SHOULD.
    return broken and replace(broken, warning=control_goes_first(jam) is not MET)


@rule("MRC-7.5.5.1-4", Trim)
def control_is_not_trimmed(trim: Trim) -> Outcome:
    is_control = trim.passage.sent.ip.dscp == trim.context.dscps.control
    return (
        Broken("a frame with the control DSCP was trimmed", "the frame whole, or nothing")
        if is_control
        else None
    )


@rule("MRC-7.5.5.1-4", Jam)
def control_goes_first(jam: Jam) -> Outcome:
    hold = jam.hold
    control = [each for each in hold.others if each.sent.ip.dscp == jam.context.dscps.control]
    if not _holds_data(jam):
        return None
    late = [each for each in control if each.frame.number > hold.overflow[0].frame.number]
    if len(late) >= ENOUGH_FRAMES and not any(each.exits for each in late):
        message = f"{len(late)} control frames were all lost while a data queue was full"
        return Broken(message, "the control frames, from a queue of their own", late[0].frame.number)
    return _overtaking(hold, _exits(hold, control), "control frames")


@rule("MRC-7.5.5.1-4", Jam)
def control_is_dropped_only_at_the_tail(jam: Jam) -> Outcome:
    hold = jam.hold
    if hold.dscp != jam.context.dscps.control or not (hold.overflow and hold.queued):
        return None
    depth, early, roomy = 0, [], hold.deepest * 3 // 4
    for passage in hold.offered:
        if hold.waited(passage):
            depth += passage.size
        elif not passage.exits and 0 < depth < roomy:
            early.append(passage)
    if len(early) >= ENOUGH_FRAMES:
        message = f"{len(early)} control frames were dropped from a queue that had room, as WRED drops them"
        return Broken(
            message, f"no drop until the queue holds about {hold.deepest} bytes", early[0].frame.number
        )
    return MET


@rule("MRC-7.5.5.1-5", Jam)
def data_is_not_paused(jam: Jam) -> Outcome:
    for pause in jam.hold.pauses if jam.hold.dscp != jam.context.dscps.control else ():
        return Broken(
            "the switch sent a pause frame when a data queue filled", "no pause frame", pause.number
        )
    return None
