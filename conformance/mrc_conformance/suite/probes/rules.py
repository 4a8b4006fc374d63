"""Reliability probes: the rules."""

from mrc_conformance.judge.assumptions import PROBE_LIFETIME
from mrc_conformance.judge.needs import (
    ANYWHERE,
    AT_EITHER_END,
    AT_RESPONDER,
    BREACH_ANYWHERE,
    BREACH_AT_RESPONDER,
    RESPONDERS_STATE,
    Needs,
    Shows,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.observations import Closed, ProbeAnswerSeen, SackSeen
from mrc_conformance.judge.trackers.replies import PROBE_ANSWER
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    FirstSeen,
    Misplaced,
    Misplacement,
    Probed,
    Repeated,
)
from mrc_conformance.suite.sacks.rules import (
    bitmap_is_true,
    cack_is_the_last_psn_before_the_first_hole,
    entropy_is_reflected,
)
from mrc_conformance.suite.shared.latency import as_fast_as_data
from mrc_conformance.suite.shared.probes import ANSWERED, names_both_contexts, owed_an_answer
from mrc_conformance.suite.shared.resending import ignored_nack, suspects_a_probes_answer
from mrc_spec.constants import FTYPE_TIMESTAMP, TRIM_REASONS, Opcode
from mrc_spec.packets import Probe


@rule("MRC-6.5.1-1", SackSeen, capture=BREACH_AT_RESPONDER)
def probes_use_up_no_psn(seen: SackSeen) -> Outcome:
    """A responder must not count a probe's BTH.PSN as a received packet.

    The rule applies while the first missing PSN is one that only a probe has carried, and fails if cack_psn
    reaches it. It passes only on a SACK for a request that was sent after the probe had had the settle time.
    """
    expected = seen.connection.possible.cack + 1
    if seen.cack < expected and not (seen.trigger and seen.trigger.epoch):
        return None
    untaken = (each for each in seen.connection.not_taken if each.index == expected)
    if (probe := next((each for each in untaken if each.disposition is Disposition.PROBE), None)) is None:
        return None
    if seen.cack >= probe.index:
        return Violation(
            f"cack_psn passed {probe.index:+d}, which only a probe has carried",
            f"SACK cack {probe.index - 1:+d} at most",
            symptom_of="MRC-7.5-2",
        )
    return MET if seen.trigger and seen.trigger.epoch > probe.epoch else None


def _probe_answered_by(seen: SackSeen) -> Arrival | None:
    return (
        seen.trigger
        if seen.sack.seth.pr and seen.trigger and seen.trigger.disposition is Disposition.PROBE
        else None
    )


def _id_of(probe: Arrival | None) -> int:
    return probe.packet.peth.probe_id if probe and isinstance(probe.packet, Probe) else 0


@rule(ANSWERED, Closed, capture=AT_RESPONDER)
def probes_are_answered(seen: Closed) -> Outcome:
    """A reliability probe must be answered by a SACK with pr = 1 before the responder falls silent.

    The rule holds back if the probe was trimmed or NACKed, and after an error on the connection.
    """
    if not owed_an_answer(seen):
        return None
    return MET if seen.arrival.probe_answered else Violation("a probe got no SACK with pr = 1", "SACK pr")


@rule("MRC-7.4.6-2", ProbeAnswerSeen, assumes=(), capture=AT_EITHER_END)
def answer_carries_the_probe_id(seen: ProbeAnswerSeen) -> Outcome:
    """The SACK that answers a probe must carry the probe's id in ack_psn_offset.

    If the id is wrong, the probe is identified by the entropy and timestamp that the SACK reflects. The rule
    holds back if no whole probe can be identified.
    """
    if not _probe_answered_by(seen):
        return None
    if seen.named:
        return MET
    return Violation(
        f"ack_psn_offset is 0x{seen.sack.seth.ack_psn_offset & 0xFFFF:04X}, which is not the probe's id",
        f"ack_psn_offset 0x{_id_of(seen.trigger):04X}",
    )


@rule("MRC-7.4.6-3", ProbeAnswerSeen, assumes=(), capture=ANYWHERE)
def probes_psn_is_not_echoed(seen: ProbeAnswerSeen) -> Outcome:
    """The SACK that answers a probe must not echo the probe's BTH.PSN.

    Its own BTH.PSN may be zero or cack_psn (reading R9). Any other value only warns, and so does a change
    between those two unless the reading is pinned. A probe whose PSN is itself zero or cack_psn does not
    count as a pass.
    """
    probe = _probe_answered_by(seen)
    if probe is None:
        return None
    psn, lawful = seen.sack.bth.psn, {"zero": 0, "cack_psn": seen.sack.seth.cack_psn}
    fitting = {option for option, value in lawful.items() if value == psn}
    if not fitting:
        if psn == probe.packet.bth.psn:
            return Violation(
                "the answer echoes the probe's BTH.PSN", f"BTH.PSN 0 or 0x{lawful['cack_psn']:06X}"
            )
        return Violation(
            f"the answer's BTH.PSN is 0x{psn:06X}, neither zero nor cack_psn",
            f"BTH.PSN 0 or 0x{lawful['cack_psn']:06X}",
            warning=True,  # §7.4.6 makes the field reserved, and forbids only an echo.
        )
    outcome = seen.context.readings.judge(
        "R9", fitting, f"a probe's answer has BTH.PSN 0x{psn:06X}", may_mix=True
    )
    return None if outcome is MET and probe.packet.bth.psn in lawful.values() else outcome


@rule("MRC-7.4.6-3", Closed, capture=BREACH_AT_RESPONDER)
def probes_psn_is_not_interpreted(seen: Closed) -> Outcome:
    """A responder must answer a probe whatever its BTH.PSN.

    The rule fails if a probe with a non-zero BTH.PSN gets no answer. It holds back if the probe was trimmed
    or NACKed, and after an error on the connection.
    """
    probe = seen.arrival
    if not owed_an_answer(seen) or probe.probe_answered or not probe.packet.bth.psn:
        return None
    return Violation(
        f"a probe with BTH.PSN 0x{probe.packet.bth.psn:06X} got no answer", "SACK pr", symptom_of=ANSWERED
    )


@rule("MRC-7.4.6-7", ProbeAnswerSeen, capture=RESPONDERS_STATE)
def answer_obeys_the_sack_rules(seen: ProbeAnswerSeen) -> Outcome:
    """The SACK that answers a probe must have a true cack_psn and bitmap, and reflect the probe's entropy.

    The checks are those for any SACK, and what only warns there is not reported here. The rule passes only on
    an answer that was due to show packets received on both sides of a hole.
    """
    if not _probe_answered_by(seen):
        return None
    outcomes = (
        cack_is_the_last_psn_before_the_first_hole(seen),
        bitmap_is_true(seen),
        entropy_is_reflected(seen),
    )
    for outcome in outcomes:
        if isinstance(outcome, Violation) and not outcome.warning:
            return Violation(f"in a probe's answer, {outcome.message}", outcome.expected)
    # The device chooses the bitmap's base, so a pass cannot depend on what the bitmap covers.
    return MET if outcomes[0] and outcomes[2] else None


@rule("MRC-7.5.5.5-1", SackSeen, assumes=(), capture=AT_EITHER_END)
def pr_is_set_only_for_probes(seen: SackSeen) -> Outcome:
    """A SACK may have pr = 1 only if it answers a probe, whole or trimmed.

    The rule passes on a SACK with pr = 0 that another request triggered. It holds back if the trigger may be
    a probe that a capture does not show.
    """
    answers_probe = seen.trigger is not None and seen.trigger.packet.bth.opcode == Opcode.PROBE
    if seen.sack.seth.pr:
        return (
            None
            if answers_probe or (seen.loose and not seen.trigger)
            else Violation("pr is set in a SACK that answers no probe", "pr 0")
        )
    return MET if seen.trigger and not answers_probe else None


@rule("MRC-7.4.6-6", ProbeAnswerSeen, assumes=())
def probes_are_answered_promptly(seen: ProbeAnswerSeen) -> Outcome:
    """A probe should be answered about as fast as a write.

    The quickest answer may take up to four times as long as the slowest SACK for a write, plus
    `timing.fast_path_ns`. The rule applies to requests that queued behind no other, and reports a violation
    only after 16 of each kind. On real interfaces it goes by their timestamps: a violation needs stamps that
    leave out the tester's delay, and `timing.path_ns`, and a pass is set against the quickest of 16 SACKs.
    """
    probe = seen.trigger
    return (
        as_fast_as_data(seen, probe, PROBE_ANSWER)
        if probe and probe.disposition is Disposition.PROBE
        else None
    )


@rule("MRC-6.5.1-1", Misplaced)
def a_probe_took_a_psn(seen: Misplaced) -> Outcome:
    """A requestor's probes must use up no PSN.

    The rule fails if a write has the RETH that belongs at a lower PSN, and the shift is no more than the
    number of probes sent.
    """
    return (
        Violation(f"a probe used up a PSN before {seen.copy}", "consecutive PSNs")
        if seen.misplacement is Misplacement.AFTER_PROBE
        else None
    )


@rule("MRC-6.5.1-1", FirstSeen)
def psns_go_on_after_a_probe(seen: FirstSeen) -> Outcome:
    """A requestor's probes must use up no PSN.

    This rule passes when a write with payload has its expected PSN after the QP has sent a probe, and never
    fails.
    """
    return MET if seen.sender.probes.sent and seen.size else None


@rule("MRC-7.4.6-4", Repeated)
def a_probes_answer_acknowledges_nothing(seen: Repeated) -> Outcome:
    """A requestor must not read the BTH.PSN or ack_psn_offset of a probe's answer as an acknowledgement.

    This rule passes when the device retransmits a packet that only such a misreading would have acknowledged.
    It never fails.
    """
    return MET if seen.track.misnamed and seen.track.reported_in is None else None


@rule("MRC-7.4.6-4", Audited)
def nothing_counts_as_received_for_a_probes_answer(seen: Audited) -> Outcome:
    """A requestor must not read the BTH.PSN or ack_psn_offset of a probe's answer as an acknowledgement.

    The rule fails if a packet that such a misreading would acknowledge gets a trim NACK, and is not sent
    again within the reply timeout. It holds back unless the QP has acted on that NACK reason before, and when
    a window or the retry limit can explain the wait.
    """
    track = ignored_nack(seen)
    if track is None or not suspects_a_probes_answer(seen, track) or track.nack_reason not in TRIM_REASONS:
        return None
    message = f"{track} was not sent again after its NACK, as if a probe's answer had acknowledged it"
    return Violation(message, f"WRITE {track} rtx", symptom_of="MRC-7.5.3-8")


@rule("MRC-7.4.6-5", Probed, assumes=(PROBE_LIFETIME,), capture=Needs(Shows.DEPARTED | Shows.TIMEOUT))
def outstanding_probes_have_distinct_ids(seen: Probed) -> Outcome:
    """Probes that are outstanding together on a QP should have different ids.

    An id may be used again on the same EV, which repeats the probe, or once the earlier probe has gone
    unanswered for a whole ACK timeout.
    """
    probes, probe_id = seen.sender.probes.unanswered, seen.probe.peth.probe_id
    if probe_id not in probes:
        return MET if probes else None
    earlier, path = probes[probe_id]
    if path == seen.path or seen.frame.time - earlier.time > seen.sender.attributes.wait_ns():
        return None  # It repeats the earlier probe, or the device has given that one up.
    return Violation(f"the unanswered probe in frame {earlier.number} has id {probe_id:#x} too", "another id")


@rule("MRC-7.5.5.7-1", Probed, capture=Needs(Shows.PAIRED))
def probes_name_both_contexts(seen: Probed) -> Outcome:
    """A probe's spdcid must be the low 16 bits of its own QPN, and its dpdcid those of the peer's.

    Zero in both only warns, because Table 7-6 leaves them blank (reading R3).
    """
    return names_both_contexts(seen.probe, seen.sender.qpn, seen.sender.attributes.peer_qpn)


@rule("MRC-7.5.5.7-1", Probed, capture=BREACH_ANYWHERE)
def probes_are_addressed_and_typed(seen: Probed) -> Outcome:
    """A probe must go to the peer's QPN, and must have ftype 1 if it carries a timestamp.

    The ftype is not checked if the timestamp field is zero.
    """
    bth = seen.probe.bth
    if bth.dqp != seen.sender.attributes.peer_qpn:
        return Violation(
            f"a probe went to QPN 0x{bth.dqp:06X}, which is not the peer's",
            f"QPN 0x{seen.sender.attributes.peer_qpn:06X}",
        )
    peth = seen.probe.peth
    if peth.tx_timestamp and peth.ftype != FTYPE_TIMESTAMP:
        return Violation(f"a probe with a timestamp has ftype {peth.ftype}", f"ftype {FTYPE_TIMESTAMP}")
    return None
