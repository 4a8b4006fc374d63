"""A requestor's reliability probes (§6.5.1, §7.4.6, §7.5.5)."""

from mrc_conformance.judge.assumptions import CONTROL_P_KEY, DSCPS, PROBE_LIFETIME
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    FirstSeen,
    Probed,
    Repeated,
    Slip,
    Slipped,
)
from mrc_conformance.suite.rules.requestor.nacks import ignored_nack, suspects_a_probes_answer
from mrc_spec.constants import FTYPE_TIMESTAMP, TRIM_REASONS
from mrc_spec.packets import Probe


@rule("MRC-6.5.1-1", Slipped)
def a_probe_took_a_psn(seen: Slipped) -> Outcome:
    return (
        Broken(f"a probe used up a PSN before {seen.copy}", "consecutive PSNs")
        if seen.slip is Slip.AFTER_PROBE
        else None
    )


@rule("MRC-6.5.1-1", FirstSeen)
def psns_go_on_after_a_probe(seen: FirstSeen) -> Outcome:
    return MET if seen.sender.probes_sent and seen.size else None


@rule("MRC-7.4.6-4", Repeated)
def a_probes_answer_acknowledges_nothing(seen: Repeated) -> Outcome:
    return MET if seen.track.misnamed and seen.track.reported_in is None else None


@rule("MRC-7.4.6-4", Audited)
def nothing_counts_as_received_for_a_probes_answer(seen: Audited) -> Outcome:
    track = ignored_nack(seen)
    if track is None or not suspects_a_probes_answer(seen, track) or track.nack_reason not in TRIM_REASONS:
        return None
    message = f"{track} was not sent again after its NACK, as if a probe's answer had acknowledged it"
    return Broken(message, f"WRITE {track} rtx", symptom_of="MRC-7.5.3-8")


@rule("MRC-7.4.6-5", Probed, assumes=(PROBE_LIFETIME,))
def outstanding_probes_have_distinct_ids(seen: Probed) -> Outcome:
    probes, probe_id = seen.sender.probes, seen.probe.peth.probe_id
    if probe_id not in probes:
        return MET if probes else None
    earlier, path = probes[probe_id]
    if path == seen.path or seen.frame.time - earlier.time > seen.sender.attributes.wait_ns():
        return None  # the same question again, or the earlier one was given up
    return Broken(f"the unanswered probe in frame {earlier.number} has id {probe_id:#x} too", "another id")


@rule("MRC-7.5.5.1-3", Probed, assumes=(DSCPS,))
def probes_have_a_data_or_the_control_dscp(seen: Probed) -> Outcome:
    return has_a_probes_dscp(seen.probe, seen.context)


def has_a_probes_dscp(probe: Probe, context: Context) -> Outcome:
    dscps, dscp = context.dscps, probe.envelope.outermost.dscp
    classes = {
        "data_class": (dscps.trimmable, dscps.no_trim, dscps.retransmit),
        "control_class": (dscps.control,),
    }
    fitting = {option for option, members in classes.items() if dscp in members}
    behaviour = f"a probe has DSCP {dscp}"
    if not fitting:
        return Broken(
            f"{behaviour}, which is neither data nor control", f"DSCP {dscps.trimmable} or {dscps.control}"
        )
    # A pin of R10 sets the class of the tester's own probes.
    return MET if "R10" in context.readings.pinned else context.readings.judge("R10", fitting, behaviour)


@rule("MRC-7.5.5-2", Probed)
def probes_carry_the_qpns(seen: Probed) -> Outcome:
    return names_both_contexts(seen.probe, seen.sender.qpn, seen.sender.attributes.peer_qpn)


@rule("MRC-7.5.5.7-1", Probed)
def probes_name_both_contexts(seen: Probed) -> Outcome:
    return names_both_contexts(seen.probe, seen.sender.qpn, seen.sender.attributes.peer_qpn)


def names_both_contexts(probe: Probe, qpn: int, peer_qpn: int) -> Outcome:
    peth, own, peer = probe.peth, qpn & 0xFFFF, peer_qpn & 0xFFFF
    if (peth.spdcid, peth.dpdcid) == (own, peer):
        return MET
    found = f"a probe has spdcid 0x{peth.spdcid:04X} and dpdcid 0x{peth.dpdcid:04X}"
    return Broken(
        found, f"0x{own:04X} and 0x{peer:04X}", warning=not (peth.spdcid or peth.dpdcid)
    )  # reading R3


@rule("MRC-7.5.5.7-1", Probed)
def probes_are_addressed_and_typed(seen: Probed) -> Outcome:
    bth = seen.probe.bth
    if bth.dqp != seen.sender.attributes.peer_qpn:
        return Broken(
            f"a probe went to QPN 0x{bth.dqp:06X}, which is not the peer's",
            f"QPN 0x{seen.sender.attributes.peer_qpn:06X}",
        )
    return is_typed(seen.probe)


def is_typed(probe: Probe) -> Outcome:
    peth = probe.peth
    if peth.tx_timestamp and peth.ftype != FTYPE_TIMESTAMP:
        return Broken(f"a probe with a timestamp has ftype {peth.ftype}", f"ftype {FTYPE_TIMESTAMP}")
    return None


@rule("MRC-7.5.5.3-4", Probed)
def probes_carry_the_provisioned_p_key(seen: Probed) -> Outcome:
    return has_a_provisioned_p_key(seen.probe, seen.sender.attributes.p_key, seen.context)


def has_a_provisioned_p_key(probe: Probe, own: int, context: Context) -> Outcome:
    p_key = probe.bth.p_key
    keys = {"qp_p_key": own, "declared_p_key": context.facts.control_p_key}
    fitting = {option for option, key in keys.items() if key == p_key}
    if not fitting:
        return Broken(
            f"a probe's P_Key is 0x{p_key:04X}; the QP's is 0x{own:04X}, and the profile declares no other",
            f"P_Key 0x{own:04X}",
            assumes=(CONTROL_P_KEY,),
        )
    return context.readings.judge("R21", fitting, f"a probe has P_Key 0x{p_key:04X}")
