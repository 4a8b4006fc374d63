"""The headers and payload of a write's packets: the rules."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers import captured as seen_in
from mrc_conformance.judge.trackers.captured import Adjacent, Begun, Continued, Ended, Written
from mrc_conformance.judge.trackers.observations import Malformed, NackSeen, Sent
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.requestor.observations import (
    FirstSeen,
    Misplaced,
    Misplacement,
    Silent,
    Transmitted,
)
from mrc_conformance.suite.shared.fields import ends
from mrc_conformance.suite.shared.naks import earns_a_nak
from mrc_conformance.suite.shared.trim_nacks import TRUE_UDP_LENGTH
from mrc_spec.constants import (
    FINAL_OPCODES,
    FIRST_OPCODES,
    ONLY_OPCODES,
    PMTUS,
    TRIM_REASONS,
    Opcode,
    write_opcode,
)
from mrc_spec.icrc_mistakes import Icrc
from mrc_spec.packets import EndpointResponse, Foreign, Write

_CNP = 0x81  # RoCEv2 answers an ECN mark with it, and MRC neither lists nor withdraws that.
_MSN_MODULUS = 1 << 16


earns_a_nak("MRC-6.2.2.2-5")


@rule("MRC-6.2.2-1", Malformed)
def frames_are_well_formed(seen: Malformed) -> Outcome:
    return Violation(f"a malformed frame: {seen.error}", "the headers of Table 6-2")


@rule("MRC-6.2.2-1", Sent)
def opcodes_have_their_own_header_stacks(seen: Sent) -> Outcome:
    packet = seen.packet
    if isinstance(packet, Write):
        reserved = (
            "bth" if packet.bth.reserved else "tseth" if packet.tseth and packet.tseth.reserved else None
        )
    elif isinstance(packet, Foreign):
        return Violation(
            f"opcode 0x{packet.bth.opcode:02X} is not one of MRC's twelve",
            "an opcode of Table 6-2",
            warning=packet.bth.opcode == _CNP,
        )
    elif isinstance(packet, EndpointResponse):
        return MET  # its size and reserved bits are a matter of reading R24
    elif packet.payload:
        return Violation(
            f"{len(packet.payload)} bytes follow the last header of a control packet",
            "the iCRC right after the headers",
        )
    else:
        reserved = None
        for name in ("bth", *packet.STACK):
            reserved = reserved or (name if getattr(getattr(packet, name), "reserved", 0) else None)
    return (
        Violation(f"reserved bits are set in the {reserved.upper()}", "zeros", warning=True)
        if reserved
        else MET
    )


@rule("MRC-6.2.2.1-1", Sent)
def icrc_is_correct(seen: Sent) -> Outcome:
    if seen.packet.icrc_ok is None:
        return None
    if seen.packet.icrc_ok:
        return MET
    icrc = Icrc(seen.frame.data)
    return Violation(icrc.explanation(), f"iCRC {icrc.right.hex(' ')}")


@rule("MRC-6.2.2-1", NackSeen)
def other_nacks_carry_either_length(seen: NackSeen) -> Outcome:
    if seen.trigger is None or seen.nack.neth.nack_reason in TRIM_REASONS:
        return None
    length = seen.nack.envelope.udp.length
    lengths = {"true_length": TRUE_UDP_LENGTH, "request_length": seen.trigger.packet.envelope.udp.length}
    fitting = {option for option, value in lengths.items() if value == length}
    if not fitting:
        return Violation(
            f"a NACK's UDP length is {length}, neither its own nor the request's",
            f"UDP length {TRUE_UDP_LENGTH} or {lengths['request_length']}",
        )
    return seen.context.readings.judge("R7", fitting, f"a NACK's UDP length is {length}")


@rule("MRC-6.2.2-2", FirstSeen)
def opcodes_follow_the_message(seen: FirstSeen) -> Outcome:
    work, packet = seen.work, seen.copy.packet
    immediate = work.request.immediate
    due = write_opcode(
        first=not seen.offset, last=seen.copy.index == work.last, immediate=immediate is not None
    )
    if packet.bth.opcode != due:
        return Violation(f"{seen.copy} is {Opcode(packet.bth.opcode).name}", due.name)
    if packet.immdt and packet.immdt.value != immediate:
        return Violation(
            f"the immediate value is 0x{packet.immdt.value:08X}; 0x{immediate or 0:08X} was posted",
            f"immediate 0x{immediate or 0:08X}",
        )
    return MET


@rule("MRC-6.2.2.1-2", Misplaced)
def ts_bit_is_wrong(seen: Misplaced) -> Outcome:
    if seen.slip is not Misplacement.TS_BIT:
        return None
    return Violation(
        "BTH.ts is 1 with no TSETH" if seen.copy.packet.bth.ts else "BTH.ts is 0, yet a TSETH follows",
        f"BTH.ts {int(not seen.copy.packet.bth.ts)}",
    )


@rule("MRC-6.2.2.1-2", FirstSeen)
def ts_bit_leads_to_the_reth(seen: FirstSeen) -> Outcome:
    return MET if seen.copy.packet.reth.r_key == seen.work.request.r_key else None


@rule("MRC-6.2.2.1-3", FirstSeen)
def first_transmissions_have_no_rtx(seen: FirstSeen) -> Outcome:
    sender, copy = seen.sender, seen.copy
    if not copy.packet.bth.rtx:
        return MET
    could_seem_lost = copy.index < sender.top and sender.last_feedback
    if could_seem_lost or sender.timer_may_have_fired(copy.frame.time):
        return None  # the first copy may be on a slower path
    return Violation(f"the first transmission of {copy} has rtx set", "rtx 0")


@rule("MRC-6.2.2.1-4", Transmitted, assumes=())
def requests_go_to_the_peers_qp(seen: Transmitted) -> Outcome:
    attributes, bth, ip = seen.sender.attributes, seen.copy.packet.bth, seen.copy.packet.envelope.ip
    if bth.dqp != attributes.peer_qpn:
        return Violation(
            f"a request went to QPN 0x{bth.dqp:06X}; the peer's is 0x{attributes.peer_qpn:06X}",
            f"QPN 0x{attributes.peer_qpn:06X}",
        )
    if (ip.src, ip.dst, bth.p_key) != (attributes.local_address, attributes.peer_address, attributes.p_key):
        return Violation(
            f"a request went {ends(ip.src, ip.dst)} with P_Key 0x{bth.p_key:04X}",
            f"{ends(attributes.local_address, attributes.peer_address)} with P_Key 0x{attributes.p_key:04X}",
        )
    return None


@rule("MRC-6.2.2.1-4", Misplaced)
def psns_belong_to_posted_work(seen: Misplaced) -> Outcome:
    if seen.slip is not Misplacement.NOT_POSTED:
        return None
    return Violation(
        f"{seen.copy} (0x{seen.copy.packet.bth.psn:06X}) was sent, "
        f"but what was posted makes psn +0 to {seen.sender.posted - 1:+d}",
        f"PSNs from 0x{seen.sender.attributes.send_psn:06X}",
    )


@rule("MRC-6.2.2.1-4", Silent)
def psns_leave_no_gap(seen: Silent) -> Outcome:
    sender = seen.sender
    gap = sender.first_gap
    if gap is None:
        return MET if sender.top > 0 else None
    if sender.episode and sender.episode.trouble is Trouble.DISABLED:
        return None
    return Violation(f"psn {sender.top:+d} was sent, and psn {gap:+d} never was", f"WRITE psn {gap:+d}")


@rule("MRC-6.2.2.2-1", FirstSeen)
def all_but_the_last_packet_are_full(seen: FirstSeen) -> Outcome:
    size = len(seen.copy.packet.payload)
    if seen.copy.index == seen.work.last:
        return None
    return (
        MET
        if size == seen.size
        else Violation(f"{seen.copy} holds {size} bytes; the PMTU is {seen.size}", f"{seen.size} bytes")
    )


@rule("MRC-6.2.2.2-2", FirstSeen)
def address_rises_by_the_pmtu(seen: FirstSeen) -> Outcome:
    va, start = seen.copy.packet.reth.va, seen.work.request.remote_address
    if seen.size and va != start + seen.offset:
        return Violation(f"{seen.copy} has address 0x{va:X}", f"0x{start:X} + {seen.offset}")
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-3", FirstSeen)
def r_key_is_the_posted_one(seen: FirstSeen) -> Outcome:
    r_key, posted = seen.copy.packet.reth.r_key, seen.work.request.r_key
    if seen.size and r_key != posted:
        return Violation(
            f"{seen.copy} has R_Key 0x{r_key:08X}; its message's is 0x{posted:08X}", f"R_Key 0x{posted:08X}"
        )
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-4", FirstSeen)
def dmalen_is_the_whole_length(seen: FirstSeen) -> Outcome:
    dmalen, length = seen.copy.packet.reth.dmalen, seen.work.request.length
    if dmalen != length:
        return Violation(
            f"{seen.copy} has dmalen {dmalen}; its work request is {length} bytes long", f"dmalen {length}"
        )
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-6", FirstSeen)
def payload_is_the_buffer_padded(seen: FirstSeen) -> Outcome:
    packet, data = seen.copy.packet, seen.work.data
    size, pad = len(packet.payload), packet.bth.pad
    if data is None:
        return None
    if seen.copy.index == seen.work.last and size != seen.size:
        return Violation(
            f"{seen.copy} holds {size} bytes and a pad of {pad}; {seen.size} were left to send",
            f"{seen.size} bytes",
        )
    if (size + pad) % 4:
        return Violation(
            f"{seen.copy} holds {size} bytes and a pad of {pad}, which is no multiple of four",
            f"a pad of {-size % 4}",
        )
    if packet.payload != data[seen.offset : seen.offset + size]:
        return Violation(
            f"the payload of {seen.copy} is not the buffer's, from byte {seen.offset}", "the buffer's bytes"
        )
    return MET if pad else None


@rule("MRC-6.2.2.4-1", FirstSeen)
def msn_names_the_message(seen: FirstSeen) -> Outcome:
    sender, work, msn = seen.sender, seen.work, seen.copy.packet.meth.msn
    if work.meth:
        same = msn == work.meth.msn
        return (
            MET
            if same
            else Violation(
                f"{seen.copy} has MSN {msn}, and its message's other packets {work.meth.msn}",
                f"MSN {work.meth.msn}",
            )
        )
    before = sender.work_of(work.first - 1)
    if before is None or before.meth is None:
        return None
    return msn_steps(before.meth.msn, msn)


def msn_steps(before: int, msn: int) -> Outcome:
    if msn == before:
        return Violation(f"two messages in a row have MSN {msn}", f"MSN {before + 1 & 0xFFFF}")
    if msn != before + 1 & 0xFFFF:
        # The specification does not say that it steps by one, though a responder may rely on that.
        return Violation(f"MSN {before} is followed by {msn}", f"MSN {before + 1 & 0xFFFF}", warning=True)
    return MET


@rule("MRC-6.2.2.4-1", FirstSeen)
def first_msn_is_recorded(seen: FirstSeen) -> Outcome:
    readings, msn = seen.context.readings, seen.copy.packet.meth.msn
    if seen.work.ordinal or seen.work.meth or seen.sender.preset:
        return None
    option = FIRST_MSNS.get(msn)
    if "R13" in readings.pinned and option != readings.pinned["R13"]:
        return Violation(
            f"the first MSN is {msn}, but reading R13 is pinned to {readings.pinned['R13']}",
            f"MSN {int(readings.pinned['R13'] == 'from_one')}",
        )
    if option in readings.still_open("R13") and option:  # it may start anywhere, and anywhere else next time
        readings.judge("R13", {option}, f"the first MSN is {msn}")
    return None


@rule("MRC-6.2.2.4-2", FirstSeen)
def rqmsn_counts_write_immediates(seen: FirstSeen) -> Outcome:
    work, origin, rqmsn = seen.work, seen.sender.rqmsn_origin, seen.copy.packet.meth.rqmsn
    if work.request.immediate is None or origin is None:
        return None
    due = origin + work.immediate_ordinal & 0xFFFF
    if rqmsn != due:
        return Violation(
            f"{seen.copy} has RQMSN {rqmsn}, in WriteIMM number {work.immediate_ordinal + 1}", f"RQMSN {due}"
        )
    return MET if 0 < work.immediate_ordinal < work.ordinal else None


@rule("MRC-6.2.2-2", Adjacent)
def messages_end_before_others_begin(seen: Adjacent) -> Outcome:
    before, after = seen.before.bth.opcode, seen.after.bth.opcode
    if (before in FINAL_OPCODES) == (after in FIRST_OPCODES):
        return MET if before not in FINAL_OPCODES and after in FINAL_OPCODES else None
    return Violation(
        f"psn {seen.index:+d} is {Opcode(after).name}, and follows {Opcode(before).name}",
        "a First or Only packet" if before in FINAL_OPCODES else "a Middle or Last packet",
    )


@rule("MRC-6.2.2.1-2", seen_in.Misflagged)
def ts_bit_says_what_follows(seen: seen_in.Misflagged) -> Outcome:
    if seen.packet.bth.ts:
        return Violation("BTH.ts is 1 with no TSETH", "BTH.ts 0, or a TSETH")
    return Violation("BTH.ts is 0, yet a TSETH follows", "BTH.ts 1, or no TSETH")


@rule("MRC-6.2.2.1-3", Begun)
def new_psns_have_no_rtx(seen: Begun) -> Outcome:
    if not seen.in_a_burst:
        return None  # a port that was down may have swallowed the first copy
    if seen.packet.bth.rtx:
        return Violation(f"the first transmission of psn {seen.index:+d} has rtx set", "BTH.rtx 0")
    return MET


@rule("MRC-6.2.2.2-1", Written)
def full_packets_hold_one_pmtu(seen: Written) -> Outcome:
    size, pmtu = seen.size, seen.pmtu
    if seen.packet.bth.opcode in FINAL_OPCODES:
        if size <= (pmtu or PMTUS[-1]):
            return None
    elif size not in PMTUS:
        return Violation(
            f"psn {seen.index:+d} is not its message's last, and holds {size} bytes, which is no PMTU",
            f"{pmtu or ' or '.join(map(str, PMTUS))} bytes",
        )
    elif size == pmtu:
        return MET
    return Violation(
        f"psn {seen.index:+d} holds {size} bytes; the PMTU is {pmtu or f'at most {PMTUS[-1]}'}",
        f"{'at most ' * (seen.packet.bth.opcode in FINAL_OPCODES)}{pmtu or PMTUS[-1]} bytes",
    )


@rule("MRC-6.2.2.2-2", Continued)
def address_follows_the_packet_before(seen: Continued) -> Outcome:
    before, va = seen.before.reth.va, seen.after.reth.va
    if va == before + seen.step:
        return MET
    return Violation(f"psn {seen.index:+d} has address 0x{va:X}", f"0x{before:X} + {seen.step}")


@rule("MRC-6.2.2.2-3", Continued)
def r_key_stays(seen: Continued) -> Outcome:
    before, r_key = seen.before.reth.r_key, seen.after.reth.r_key
    if r_key == before:
        return MET
    return Violation(
        f"psn {seen.index:+d} has R_Key 0x{r_key:08X}, and the packet before it 0x{before:08X}",
        f"R_Key 0x{before:08X}",
    )


@rule("MRC-6.2.2.2-4", Continued)
def dmalen_stays(seen: Continued) -> Outcome:
    before, dmalen = seen.before.reth.dmalen, seen.after.reth.dmalen
    if dmalen == before:
        return None
    return Violation(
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
    return Violation(
        f"psn {seen.index:+d} is {Opcode(opcode).name} with {size} bytes, and has dmalen {dmalen}", expected
    )


@rule("MRC-6.2.2.2-4", Ended)
def dmalen_spans_the_message(seen: Ended) -> Outcome:
    if seen.first.bth.opcode == Opcode.WRITE_FIRST and seen.first.reth.dmalen == seen.last.reth.dmalen:
        return MET
    start = seen.index - seen.packets + 1
    return Violation(
        f"by dmalen {seen.last.reth.dmalen}, the message would begin at psn {start:+d}; "
        f"that is {Opcode(seen.first.bth.opcode).name} with dmalen {seen.first.reth.dmalen}",
        f"WRITE_FIRST with dmalen {seen.last.reth.dmalen} at psn {start:+d}",
    )


@rule("MRC-6.2.2.2-6", Written)
def payload_is_padded(seen: Written) -> Outcome:
    size, pad = seen.size, seen.packet.bth.pad
    if (size + pad) % 4 == 0:
        return None
    return Violation(
        f"psn {seen.index:+d} holds {size} bytes and a pad of {pad}, which is no multiple of four",
        f"a pad of {-size % 4}",
    )


@rule("MRC-6.2.2.4-1", Continued)
def msn_stays(seen: Continued) -> Outcome:
    before, msn = seen.before.meth.msn, seen.after.meth.msn
    if msn == before:
        return None
    return Violation(
        f"psn {seen.index:+d} has MSN {msn}, and the packet before it in its message {before}",
        f"MSN {before}",
    )


@rule("MRC-6.2.2.4-1", Adjacent)
def msn_steps_between_messages(seen: Adjacent) -> Outcome:
    if seen.before.bth.opcode in FINAL_OPCODES and seen.after.bth.opcode in FIRST_OPCODES:
        return msn_steps(seen.before.meth.msn, seen.after.meth.msn)
    return None


@rule("MRC-6.2.2.4-2", Continued)
def rqmsn_stays(seen: Continued) -> Outcome:
    if seen.after.immdt is None or (rqmsn := seen.after.meth.rqmsn) == (before := seen.before.meth.rqmsn):
        return None
    return Violation(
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
    return Violation(message, f"RQMSN {(earlier.rqmsn + 1) % _MSN_MODULUS}")
