"""What a requestor's packets show by themselves and beside each other (§6.2.2, §6.2.4, §7.4.2, §7.4.4)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers import captured as seen_in
from mrc_conformance.judge.trackers.captured import (
    Adjacent,
    Begun,
    Continued,
    Ended,
    ProbeSent,
    Resent,
    Written,
)
from mrc_conformance.suite.rules.requestor import probes, requests, retransmission, timestamps
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, ONLY_OPCODES, PMTUS, TIMEOUT_UNIT_NS, Opcode

_MSN_MODULUS = 1 << 16


@rule("MRC-6.2.2-2", Adjacent)
def messages_end_before_others_begin(seen: Adjacent) -> Outcome:
    before, after = seen.before.bth.opcode, seen.after.bth.opcode
    if (before in FINAL_OPCODES) == (after in FIRST_OPCODES):
        return MET if before not in FINAL_OPCODES and after in FINAL_OPCODES else None
    return Broken(
        f"psn {seen.index:+d} is {Opcode(after).name}, and follows {Opcode(before).name}",
        "a First or Only packet" if before in FINAL_OPCODES else "a Middle or Last packet",
    )


@rule("MRC-6.2.2.1-2", seen_in.Misflagged)
def ts_bit_says_what_follows(seen: seen_in.Misflagged) -> Outcome:
    if seen.packet.bth.ts:
        return Broken("BTH.ts is 1 with no TSETH", "BTH.ts 0, or a TSETH")
    return Broken("BTH.ts is 0, yet a TSETH follows", "BTH.ts 1, or no TSETH")


@rule("MRC-6.2.2.1-3", Begun)
def new_psns_have_no_rtx(seen: Begun) -> Outcome:
    if not seen.in_a_burst:
        return None  # a port that was down may have swallowed the first copy
    if seen.packet.bth.rtx:
        return Broken(f"the first transmission of psn {seen.index:+d} has rtx set", "BTH.rtx 0")
    return MET


@rule("MRC-6.2.2.2-1", Written)
def full_packets_hold_one_pmtu(seen: Written) -> Outcome:
    size, pmtu = seen.size, seen.pmtu
    if seen.packet.bth.opcode in FINAL_OPCODES:
        if size <= (pmtu or PMTUS[-1]):
            return None
    elif size not in PMTUS:
        return Broken(
            f"psn {seen.index:+d} is not its message's last, and holds {size} bytes, which is no PMTU",
            f"{pmtu or ' or '.join(map(str, PMTUS))} bytes",
        )
    elif size == pmtu:
        return MET
    return Broken(
        f"psn {seen.index:+d} holds {size} bytes; the PMTU is {pmtu or f'at most {PMTUS[-1]}'}",
        f"{'at most ' * (seen.packet.bth.opcode in FINAL_OPCODES)}{pmtu or PMTUS[-1]} bytes",
    )


@rule("MRC-6.2.2.2-2", Continued)
def address_follows_the_packet_before(seen: Continued) -> Outcome:
    before, va = seen.before.reth.va, seen.after.reth.va
    if va == before + seen.step:
        return MET
    return Broken(f"psn {seen.index:+d} has address 0x{va:X}", f"0x{before:X} + {seen.step}")


@rule("MRC-6.2.2.2-3", Continued)
def r_key_stays(seen: Continued) -> Outcome:
    before, r_key = seen.before.reth.r_key, seen.after.reth.r_key
    if r_key == before:
        return MET
    return Broken(
        f"psn {seen.index:+d} has R_Key 0x{r_key:08X}, and the packet before it 0x{before:08X}",
        f"R_Key 0x{before:08X}",
    )


@rule("MRC-6.2.2.2-4", Continued)
def dmalen_stays(seen: Continued) -> Outcome:
    before, dmalen = seen.before.reth.dmalen, seen.after.reth.dmalen
    if dmalen == before:
        return None
    return Broken(
        f"psn {seen.index:+d} has dmalen {dmalen}, and the packet before it {before}", f"dmalen {before}"
    )


@rule("MRC-6.2.2.2-4", Written)
def dmalen_fits_the_packet(seen: Written) -> Outcome:
    opcode, dmalen, size = seen.packet.bth.opcode, seen.packet.reth.dmalen, seen.size
    if opcode not in FINAL_OPCODES:
        fits, expected = dmalen > size, f"a dmalen above {size}"
    elif opcode in ONLY_OPCODES:
        fits, expected = dmalen == size, f"dmalen {size}"
    else:
        fits = dmalen > size > 0 and not (seen.pmtu and (dmalen - size) % seen.pmtu)
        full = f"a multiple of {seen.pmtu}" if seen.pmtu else "a whole number of PMTUs"
        expected = f"a dmalen of {size} plus {full}" if size else "at least 1 byte in a Last packet"
    if fits:
        return None
    return Broken(
        f"psn {seen.index:+d} is {Opcode(opcode).name} with {size} bytes, and has dmalen {dmalen}", expected
    )


@rule("MRC-6.2.2.2-4", Ended)
def dmalen_spans_the_message(seen: Ended) -> Outcome:
    if seen.first.bth.opcode == Opcode.WRITE_FIRST and seen.first.reth.dmalen == seen.last.reth.dmalen:
        return MET
    start = seen.index - seen.packets + 1
    return Broken(
        f"by dmalen {seen.last.reth.dmalen}, the message would begin at psn {start:+d}; "
        f"that is {Opcode(seen.first.bth.opcode).name} with dmalen {seen.first.reth.dmalen}",
        f"WRITE_FIRST with dmalen {seen.last.reth.dmalen} at psn {start:+d}",
    )


@rule("MRC-6.2.2.2-6", Written)
def payload_is_padded(seen: Written) -> Outcome:
    size, pad = seen.size, seen.packet.bth.pad
    if (size + pad) % 4 == 0:
        return None
    return Broken(
        f"psn {seen.index:+d} holds {size} bytes and a pad of {pad}, which is no multiple of four",
        f"a pad of {-size % 4}",
    )


@rule("MRC-6.2.2.3-1", Written)
def a_timestamp_is_typed(seen: Written) -> Outcome:
    return timestamps.has_ftype_1(seen.packet.tseth)


@rule("MRC-6.2.2.4-1", Continued)
def msn_stays(seen: Continued) -> Outcome:
    before, msn = seen.before.meth.msn, seen.after.meth.msn
    if msn == before:
        return None
    return Broken(
        f"psn {seen.index:+d} has MSN {msn}, and the packet before it in its message {before}",
        f"MSN {before}",
    )


@rule("MRC-6.2.2.4-1", Adjacent)
def msn_steps_between_messages(seen: Adjacent) -> Outcome:
    if seen.before.bth.opcode in FINAL_OPCODES and seen.after.bth.opcode in FIRST_OPCODES:
        return requests.msn_steps(seen.before.meth.msn, seen.after.meth.msn)
    return None


@rule("MRC-6.2.2.4-2", Continued)
def rqmsn_stays(seen: Continued) -> Outcome:
    if seen.after.immdt is None or (rqmsn := seen.after.meth.rqmsn) == (before := seen.before.meth.rqmsn):
        return None
    return Broken(
        f"psn {seen.index:+d} has RQMSN {rqmsn}, and the packet before it in its WriteIMM {before}",
        f"RQMSN {before}",
    )


@rule("MRC-6.2.2.4-2", seen_in.NextImmediate)
def rqmsn_steps_once(seen: seen_in.NextImmediate) -> Outcome:
    earlier, later = seen.earlier.meth, seen.later.meth
    if not seen.consecutive:
        return None
    if (later.rqmsn - earlier.rqmsn) % _MSN_MODULUS == 1:
        return MET if (later.msn - earlier.msn) % _MSN_MODULUS > 1 else None
    message = f"psn {seen.index:+d} has RQMSN {later.rqmsn}, and the WriteIMM before it {earlier.rqmsn}"
    return Broken(message, f"RQMSN {(earlier.rqmsn + 1) % _MSN_MODULUS}")


@rule("MRC-6.2.4-1", seen_in.SentAfterError)
def nothing_follows_a_nak(seen: seen_in.SentAfterError) -> Outcome:
    message = f"psn {seen.index:+d} was sent long after the NAK in frame {seen.error_frame}"
    return Broken(message, "no request after the NAK") if seen.by_nak else None


@rule("MRC-7.4.4-5", seen_in.SentAfterError)
def nothing_follows_an_unexpected_event(seen: seen_in.SentAfterError) -> Outcome:
    message = f"psn {seen.index:+d} was sent long after NACK UNEXP_EVENT in frame {seen.error_frame}"
    return None if seen.by_nak else Broken(message, "no request after the NACK")


@rule("MRC-7.4.2-1", seen_in.Waited)
def the_timer_is_not_early(seen: seen_in.Waited) -> Outcome:
    wait = TIMEOUT_UNIT_NS << seen.timeout
    if seen.at_most >= wait * 0.99:
        return None
    return Broken(
        f"psn {seen.index:+d} went again within {seen.at_most} ns; the timeout is {wait} ns",
        f"a wait of at least {wait} ns",
    )


@rule("MRC-7.4.4-1", Resent)
def further_copies_have_rtx(seen: Resent) -> Outcome:
    if not seen.original_seen:
        return None
    return (
        MET if seen.packet.bth.rtx else Broken(f"psn {seen.index:+d} was sent again without rtx", "BTH.rtx 1")
    )


@rule("MRC-7.4.4-11", Begun)
def psns_stay_inside_the_widest_window(seen: Begun) -> Outcome:
    if seen.window is None or seen.index <= seen.acknowledged + seen.window + 1:  # reading R18
        return None
    return Broken(
        f"psn {seen.index:+d} was sent with cack_psn at {seen.acknowledged:+d}; "
        f"the profile's max_mpr makes a window of {seen.window}",
        f"no psn beyond {seen.acknowledged + seen.window + 1:+d}",
    )


@rule("MRC-7.4.4-12", Resent)
def further_copies_are_alike(seen: Resent) -> Outcome:
    outcome = retransmission.repeats(
        seen.earlier, seen.packet, seen.index, immediate=bool(seen.earlier.immdt)
    )
    return objection(outcome) if seen.cut else outcome


@rule("MRC-7.5.5.1-2", Written)
def writes_have_a_data_dscp(seen: Written) -> Outcome:
    return requests.has_a_data_dscp(seen.packet, seen.index, seen.context.dscps)


@rule("MRC-7.5.5.1-2", Resent)
def further_copies_have_a_data_dscp(seen: Resent) -> Outcome:
    return requests.has_a_data_dscp(seen.packet, seen.index, seen.context.dscps)


@rule("MRC-7.5.5.1-3", ProbeSent)
def probes_have_their_dscp(seen: ProbeSent) -> Outcome:
    return probes.has_a_probes_dscp(seen.probe, seen.context)


@rule("MRC-7.5.5.3-4", ProbeSent)
def probes_have_their_p_key(seen: ProbeSent) -> Outcome:
    return (
        None if seen.p_key is None else probes.has_a_provisioned_p_key(seen.probe, seen.p_key, seen.context)
    )


@rule("MRC-7.5.5.7-1", ProbeSent)
def probes_are_typed_and_name_both_contexts(seen: ProbeSent) -> Outcome:
    probe = seen.probe
    qpn = probe.peth.spdcid if seen.qpn is None else seen.qpn
    named = probes.names_both_contexts(probe, qpn, probe.bth.dqp)
    return probes.is_typed(probe) or (objection(named) if seen.qpn is None else named)


@rule("MRC-6.3.1-1", seen_in.DamageTaken)
def damaged_packets_are_not_taken(seen: seen_in.DamageTaken) -> Outcome:
    tver = seen.arrival.packet.bth.tver
    fault = f"an unknown transport version, {tver}" if tver else "a bad iCRC"
    return Broken(
        f"{seen.arrival}, in frame {seen.arrival.number}, has {fault}, yet it was taken",
        "no reply that covers it",
    )
