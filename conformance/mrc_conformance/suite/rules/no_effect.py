"""Packets that must leave no trace (§6.3.1, §6.5.1, §7.5, §7.5.3)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate
from mrc_conformance.judge.trackers.observations import (
    AckSeen,
    Closed,
    CompletionSeen,
    FeedbackSeen,
    NackSeen,
    Placement,
    SackSeen,
)
from mrc_spec.constants import NackReason

_DISCARDED = "fails a header check"
_OUTSIDE = "lies outside the window"


def _ghost(seen: SackSeen, fate: Fate) -> Arrival | None:
    """The latest arrival of that fate whose PSN has not since arrived in earnest."""
    connection = seen.connection
    return next(
        (g for g in reversed(connection.ghosts) if g.fate is fate and not connection.possible.has(g.index)),
        None,
    )


def _is_not_counted(requirement: str, fate: Fate, description: str, *, exercises: bool) -> None:
    @rule(requirement, SackSeen)
    def not_counted(seen: SackSeen) -> Outcome:
        ghost = _ghost(seen, fate)
        if ghost is None:
            return None
        if seen.overclaims:
            message = f"frame {ghost.number} {description}, yet a SACK now reports more than has arrived"
            return Broken(message, f"no trace of frame {ghost.number}", symptom_of=seen.overclaims)
        return MET if exercises and seen.trigger and seen.trigger.epoch > ghost.epoch else None


_is_not_counted("MRC-7.5-4", Fate.TRIMMED, "was trimmed", exercises=True)
_is_not_counted("MRC-6.3.1-1", Fate.DISCARDED, _DISCARDED, exercises=False)
_is_not_counted("MRC-6.3.1-6", Fate.OUTSIDE, _OUTSIDE, exercises=False)
_is_not_counted("MRC-6.3.5-1", Fate.FOREIGN, "has another transport's opcode", exercises=False)


@rule("MRC-6.5.1-1", SackSeen)
def probes_use_up_no_psn(seen: SackSeen) -> Outcome:
    expected = seen.connection.possible.cack + 1
    probe = next((g for g in seen.connection.ghosts if g.fate is Fate.PROBE and g.index == expected), None)
    if probe is None:
        return None
    if seen.cack >= probe.index:
        return Broken(
            f"cack_psn passed {probe.index:+d}, which only a probe has carried",
            f"SACK cack {probe.index - 1:+d} at most",
            symptom_of="MRC-7.5-2",
        )
    return MET if seen.trigger and seen.trigger.epoch > probe.epoch else None


@rule("MRC-7.5-4", SackSeen)
def trimmed_packets_are_not_acknowledged(seen: SackSeen) -> Outcome:
    trigger = seen.trigger
    if not (trigger and seen.named and trigger.fate is Fate.TRIMMED) or seen.sack.seth.pr:
        return None
    if seen.connection.possible.has(trigger.index):
        return None
    # §7.5.3 allows a SACK here and Table 7-15 has it name its trigger, but §7.5.2.2 counts that as received.
    return Broken(
        f"ack_psn_offset names {trigger}, which was trimmed; a requestor may take it as received",
        "a SACK that names a packet which arrived whole",
        warning=True,
    )


def _leaves_memory_and_queues_alone(requirement: str, fate: Fate, description: str) -> None:
    @rule(requirement, Placement)
    def not_placed(seen: Placement) -> Outcome:
        if seen.arrival.fate is not fate:
            return None
        if seen.placed:
            return Broken(f"{seen.arrival} {description}, yet its payload is in memory", "memory unchanged")
        return MET if seen.arrival.vetted else None

    @rule(requirement, CompletionSeen)
    def not_completed(seen: CompletionSeen) -> Outcome:
        if seen.source and seen.source.fate is fate:
            return Broken(f"{seen.source} {description}, yet it completed a receive", "no completion")
        return None


_leaves_memory_and_queues_alone("MRC-7.5.3-1", Fate.TRIMMED, "was trimmed")
_leaves_memory_and_queues_alone("MRC-6.3.1-1", Fate.DISCARDED, _DISCARDED)
_leaves_memory_and_queues_alone("MRC-6.3.1-6", Fate.OUTSIDE, _OUTSIDE)


def _draws_no_reply(requirement: str, fate: Fate, description: str) -> None:
    @rule(requirement, FeedbackSeen)
    def no_feedback(seen: FeedbackSeen) -> Outcome:
        if seen.trigger is None or seen.trigger.fate is not fate:
            return None
        reason = seen.nack.neth.nack_reason if isinstance(seen, NackSeen) else None
        if fate is Fate.OUTSIDE and reason == NackReason.PSN_OOR_WINDOW:
            return None  # reading R2
        # RC drops it in silence, but §7.5.3 allows a general error for a packet that was dropped.
        general = fate is Fate.DISCARDED and reason in (NackReason.NO_RESOURCE, NackReason.UNEXP_EVENT)
        return Broken(
            f"frame {seen.trigger.number} {description}, yet it was answered", "no reply", warning=general
        )

    @rule(requirement, AckSeen)
    def no_ack(seen: AckSeen) -> Outcome:
        live = seen.connection.live
        if live and all(arrival.fate is fate for arrival in live) and not seen.connection.repeats_acks:
            return Broken(f"frame {live[-1].number} {description}, yet it drew an ACK", "no reply")
        return None


_draws_no_reply("MRC-6.3.1-1", Fate.DISCARDED, _DISCARDED)
_draws_no_reply("MRC-6.3.1-6", Fate.OUTSIDE, _OUTSIDE)


@rule("MRC-6.3.1-6", Closed)
def outsiders_meet_silence_or_a_nack(seen: Closed) -> Outcome:
    if seen.arrival.fate is not Fate.OUTSIDE or not seen.connection.healthy:
        return None
    option, behaviour = ("silence", "no reply") if seen.arrival.nack_reason is None else ("nack", "a NACK")
    return objection(
        seen.context.readings.judge("R2", {option}, f"a packet beyond the window drew {behaviour}")
    )
