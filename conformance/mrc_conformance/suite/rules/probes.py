"""Reliability probes (§7.4.6)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate
from mrc_conformance.judge.trackers.observations import Closed, SackSeen
from mrc_conformance.suite.rules import reflection, sack_content
from mrc_spec.constants import Opcode
from mrc_spec.packets import Probe

ANSWERED = "MRC-7.4.6-1"


def _probe_answered_by(seen: SackSeen) -> Arrival | None:
    return seen.trigger if seen.sack.seth.pr and seen.trigger and seen.trigger.fate is Fate.PROBE else None


def _id_of(probe: Arrival | None) -> int:
    return probe.packet.peth.probe_id if probe and isinstance(probe.packet, Probe) else 0


def _owed_an_answer(seen: Closed) -> bool:
    return seen.arrival.fate is Fate.PROBE and seen.connection.healthy and seen.arrival.nack_reason is None


@rule(ANSWERED, Closed)
def probes_are_answered(seen: Closed) -> Outcome:
    if not _owed_an_answer(seen):
        return None
    return MET if seen.arrival.probe_answered else Broken("a probe got no SACK with pr = 1", "SACK pr")


@rule("MRC-7.5.5.3-2", Closed)
def unused_bth_fields_are_ignored(seen: Closed) -> Outcome:
    bth = seen.arrival.packet.bth
    if not _owed_an_answer(seen) or not (bth.se or bth.m or bth.pad or bth.var_res or bth.inv_res):
        return None
    if seen.arrival.probe_answered:
        return MET
    return Broken(
        "a probe with BTH fields set that are to be ignored got no answer", "SACK pr", symptom_of=ANSWERED
    )


@rule("MRC-7.4.6-2", SackSeen, assumes=())
def answer_carries_the_probe_id(seen: SackSeen) -> Outcome:
    if not _probe_answered_by(seen):
        return None
    if seen.named:
        return MET
    return Broken(
        f"ack_psn_offset is 0x{seen.sack.seth.ack_psn_offset & 0xFFFF:04X}, which is not the probe's id",
        f"ack_psn_offset 0x{_id_of(seen.trigger):04X}",
    )


@rule("MRC-7.4.6-3", SackSeen, assumes=())
def probes_psn_is_not_echoed(seen: SackSeen) -> Outcome:
    probe = _probe_answered_by(seen)
    if probe is None:
        return None
    psn, lawful = seen.sack.bth.psn, {"zero": 0, "cack_psn": seen.sack.seth.cack_psn}
    fitting = {option for option, value in lawful.items() if value == psn}
    if not fitting:
        if psn == probe.packet.bth.psn:
            return Broken("the answer echoes the probe's BTH.PSN", f"BTH.PSN 0 or 0x{lawful['cack_psn']:06X}")
        return Broken(
            f"the answer's BTH.PSN is 0x{psn:06X}, neither zero nor cack_psn",
            f"BTH.PSN 0 or 0x{lawful['cack_psn']:06X}",
            warning=True,  # §7.4.6 makes the field reserved, and forbids only an echo.
        )
    outcome = seen.context.readings.judge(
        "R9", fitting, f"a probe's answer has BTH.PSN 0x{psn:06X}", may_mix=True
    )
    return None if outcome is MET and probe.packet.bth.psn in lawful.values() else outcome


@rule("MRC-7.4.6-3", Closed)
def probes_psn_is_not_interpreted(seen: Closed) -> Outcome:
    probe = seen.arrival
    if not _owed_an_answer(seen) or probe.probe_answered or not probe.packet.bth.psn:
        return None
    return Broken(
        f"a probe with BTH.PSN 0x{probe.packet.bth.psn:06X} got no answer", "SACK pr", symptom_of=ANSWERED
    )


@rule("MRC-7.4.6-7", SackSeen)
def answer_obeys_the_sack_rules(seen: SackSeen) -> Outcome:
    if not _probe_answered_by(seen):
        return None
    outcomes = (
        sack_content.cack_is_the_last_psn_before_the_first_hole(seen),
        sack_content.bitmap_is_true(seen),
        reflection.entropy_is_reflected(seen),
    )
    for outcome in outcomes:
        if isinstance(outcome, Broken) and not outcome.warning:
            return Broken(f"in a probe's answer, {outcome.message}", outcome.expected)
    return MET if outcomes[0] and outcomes[2] else None  # where its bitmap lies is the device's choice


@rule("MRC-7.5.5.5-1", SackSeen, assumes=())
def pr_is_set_only_for_probes(seen: SackSeen) -> Outcome:
    answers_probe = seen.trigger is not None and seen.trigger.packet.bth.opcode == Opcode.PROBE
    if seen.sack.seth.pr:
        return (
            None
            if answers_probe or (seen.loose and not seen.trigger)
            else Broken("pr is set in a SACK that answers no probe", "pr 0")
        )
    return MET if seen.trigger and not answers_probe else None
