"""The headers and payload of a write's packets: the rules."""

from mrc_conformance.judge.needs import (
    ANYWHERE,
    AT_REQUESTOR,
    BREACH_ANYWHERE,
    BREACH_AT_REQUESTOR,
    ONE_FRAME,
    Needs,
    Shows,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.observations import Malformed, NackSeen, Sent
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.requestor.observations import (
    Adjacent,
    Continued,
    Ended,
    FirstSeen,
    Misplaced,
    Misplacement,
    NewPsn,
    NextImmediate,
    Silent,
    Transmitted,
)
from mrc_conformance.suite.shared.addresses import misaddressing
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

_CNP = 0x81  # RoCEv2's congestion notification packet, which MRC neither lists nor withdraws
_MSN_MODULUS = 1 << 16
_BURST_NS = 2000

_ICRCS_EXPLAINED = 4


earns_a_nak("MRC-6.2.2.2-5")


@rule("MRC-6.2.2-1", Malformed, capture=Needs(to_pass=Shows.HEADERS))
def frames_are_well_formed(seen: Malformed) -> Outcome:
    """Every frame from the device must hold the headers that Table 6-2 gives its opcode.

    The rule fails on any frame that cannot be decoded.
    """
    return Violation(f"a malformed frame: {seen.error}", "the headers of Table 6-2")


@rule("MRC-6.2.2-1", Sent, capture=Needs(to_pass=Shows.HEADERS))
def opcodes_have_their_own_header_stacks(seen: Sent) -> Outcome:
    """The device must send only MRC's twelve opcodes, and no payload in a control packet.

    A RoCEv2 CNP only warns, and so do reserved bits that are set in a write's BTH or TSETH or in a control
    packet's headers. The size and reserved bits of an endpoint response are left to MRC-7.5.6.2-1 (reading
    R24).
    """
    packet = seen.packet
    if type(packet) is Write:
        reserved = "tseth" if packet.tseth and packet.tseth.reserved else None
    elif isinstance(packet, Foreign):
        return Violation(
            f"opcode 0x{packet.bth.opcode:02X} is not one of MRC's twelve",
            "an opcode of Table 6-2",
            warning=packet.bth.opcode == _CNP,
        )
    elif isinstance(packet, EndpointResponse):
        return MET  # Its size and reserved bits are judged under reading R24.
    elif packet.payload:
        return Violation(
            f"{len(packet.payload)} bytes follow the last header of a control packet",
            "the iCRC right after the headers",
        )
    else:
        reserved = None
        for name in packet.STACK:
            if getattr(getattr(packet, name), "reserved", 0):
                reserved = reserved or name
    if where := ("bth" if packet.bth.reserved else reserved):
        return Violation(f"reserved bits are set in the {where.upper()}", "zeros", warning=True)
    return MET


@rule("MRC-6.2.2.1-1", Sent, capture=ONE_FRAME)
def icrc_is_correct(seen: Sent) -> Outcome:
    """Every packet from the device must carry a correct iCRC.

    The rule holds back when the iCRC cannot be checked, as in a frame that a capture has cut short.
    """
    if seen.packet.icrc_ok is None:
        return None
    if seen.packet.icrc_ok:
        return MET
    icrc = Icrc(seen.frame.data)
    seen.context.wrong_icrcs += 1
    # Trying every known mistake is slow, and a capture may have millions of such frames.
    explained = seen.context.is_a_run or seen.context.wrong_icrcs <= _ICRCS_EXPLAINED
    return Violation(icrc.explanation() if explained else "the iCRC is wrong", f"iCRC {icrc.right.hex(' ')}")


@rule("MRC-6.2.2-1", NackSeen, capture=Needs(Shows.CONNECTION, Shows.HEADERS))
def other_nacks_carry_either_length(seen: NackSeen) -> Outcome:
    """The UDP length of a NACK that is not a trim NACK must be its own true length or the request's.

    Either is accepted unless reading R7 is pinned. The rule holds back if the request that the NACK answers
    cannot be identified.
    """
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
    """A message must be one Only packet, or a First, any number of Middle and a Last, as its length requires.

    The final packet, and no other, must have an immediate opcode and the posted value if the work request is
    a WriteIMM. The first copy of each PSN is checked, until the QP's packets stop lining up with the posted
    work.
    """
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


@rule("MRC-6.2.2.1-2", Misplaced, capture=BREACH_ANYWHERE)
def ts_bit_is_wrong(seen: Misplaced) -> Outcome:
    """BTH.ts must be 1 exactly when a TSETH follows the METH.

    The rule fails if the RETH that the posted work calls for is in the packet, but not where BTH.ts puts it.
    In a capture, it fails if the packet's lengths add up only with the other value of the bit.
    """
    if seen.misplacement is not Misplacement.TS_BIT:
        return None
    return Violation(
        "BTH.ts is 1 with no TSETH" if seen.copy.packet.bth.ts else "BTH.ts is 0, yet a TSETH follows",
        f"BTH.ts {int(not seen.copy.packet.bth.ts)}",
    )


@rule("MRC-6.2.2.1-2", FirstSeen)
def ts_bit_leads_to_the_reth(seen: FirstSeen) -> Outcome:
    """BTH.ts must be 1 exactly when a TSETH follows the METH.

    This rule passes when the posted R_Key is found where BTH.ts puts the RETH, and never fails.
    """
    return MET if seen.copy.packet.reth.r_key == seen.work.request.r_key else None


def _continues_a_burst(seen: NewPsn) -> bool:
    """Returns whether the packet is the highest yet, and left too soon after the last for any timer."""
    before, copy = seen.sender.newest, seen.copy
    if before is None or before.packet.bth.rtx or not before.index == seen.sender.top == copy.index - 1:
        return False
    return copy.frame.time - before.frame.time + seen.context.facts.tick_ns < _BURST_NS


@rule("MRC-6.2.2.1-3", NewPsn, capture=AT_REQUESTOR)
def first_transmissions_have_no_rtx(seen: NewPsn) -> Outcome:
    """The first transmission of a PSN must have BTH.rtx 0.

    The rule holds back if the first copy to arrive could be a retransmission that overtook the original. That
    is so when the ACK timer may have run out, or when a higher PSN has arrived and the device has had
    feedback. In a capture, the timer is ruled out for a packet that leaves right behind the PSN before it.
    """
    sender, copy = seen.sender, seen.copy
    if not copy.packet.bth.rtx:
        return MET
    if not seen.context.is_a_run and _continues_a_burst(seen):
        return Violation(f"the first transmission of {copy} has rtx set", "rtx 0")
    could_seem_lost = copy.index < sender.top and sender.last_feedback
    if could_seem_lost or sender.timer_may_have_fired(copy.frame.time):
        return None  # The original may still be on a slower path.
    return Violation(f"the first transmission of {copy} has rtx set", "rtx 0")


@rule("MRC-6.2.2.1-4", Transmitted, assumes=())
def requests_go_to_the_peers_qp(seen: Transmitted) -> Outcome:
    """Every write must go to the peer's QPN, with the connection's IP addresses and P_Key.

    Retransmissions are checked too. If each port has its own addresses, a write that leaves by another port
    than its QP's with that port's addresses only warns.
    """
    attributes, bth, ip = seen.sender.attributes, seen.copy.packet.bth, seen.copy.packet.envelope.ip
    if bth.dqp != attributes.peer_qpn:
        return Violation(
            f"a request went to QPN 0x{bth.dqp:06X}; the peer's is 0x{attributes.peer_qpn:06X}",
            f"QPN 0x{attributes.peer_qpn:06X}",
        )
    if bth.p_key != attributes.p_key:
        return Violation(
            f"a request went {ends(ip.src, ip.dst)} with P_Key 0x{bth.p_key:04X}",
            f"{ends(attributes.local_address, attributes.peer_address)} with P_Key 0x{attributes.p_key:04X}",
        )
    return misaddressing(seen.context.facts, attributes, "a request", seen.copy.packet, seen.copy.frame.port)


@rule("MRC-6.2.2.1-4", Misplaced)
def psns_belong_to_posted_work(seen: Misplaced) -> Outcome:
    """PSNs must start at the agreed value and rise by one for each packet of the posted work.

    The rule fails on a PSN outside that range. A shift that the device's probes would explain is left to
    MRC-6.5.1-1.
    """
    if seen.misplacement is not Misplacement.NOT_POSTED:
        return None
    return Violation(
        f"{seen.copy} (0x{seen.copy.packet.bth.psn:06X}) was sent, "
        f"but what was posted makes psn +0 to {seen.sender.posted.packets - 1:+d}",
        f"PSNs from 0x{seen.sender.attributes.send_psn:06X}",
    )


@rule("MRC-6.2.2.1-4", Silent, capture=BREACH_AT_REQUESTOR)
def psns_leave_no_gap(seen: Silent) -> Outcome:
    """A requestor must not skip a PSN.

    Once the device has stopped sending, every unacknowledged PSN below its highest must have been seen. A gap
    is not judged if the tester has disabled a port, where the packet may have been lost.
    """
    sender = seen.sender
    gap = sender.first_gap
    if gap is None:
        return MET if sender.top > 0 else None
    if not (seen.context.is_a_run or sender.reported):
        return None  # It may have left by a plane that was not captured, unless a SACK lacks it too.
    if sender.episode and sender.episode.trouble is Trouble.DISABLED:
        return None
    return Violation(f"psn {sender.top:+d} was sent, and psn {gap:+d} never was", f"WRITE psn {gap:+d}")


@rule("MRC-6.2.2.2-2", FirstSeen)
def address_rises_by_the_pmtu(seen: FirstSeen) -> Outcome:
    """A packet's RETH address must be the posted address plus a PMTU for each earlier packet of the message.

    An empty write is not checked, and a message's first packet does not count as a pass.
    """
    va, start = seen.copy.packet.reth.va, seen.work.request.remote_address
    if seen.size and va != start + seen.offset:
        return Violation(f"{seen.copy} has address 0x{va:X}", f"0x{start:X} + {seen.offset}")
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-3", FirstSeen)
def r_key_is_the_posted_one(seen: FirstSeen) -> Outcome:
    """Every packet of a message must carry the R_Key that was posted.

    An empty write is not checked, and a message's first packet does not count as a pass.
    """
    r_key, posted = seen.copy.packet.reth.r_key, seen.work.request.r_key
    if seen.size and r_key != posted:
        return Violation(
            f"{seen.copy} has R_Key 0x{r_key:08X}; its message's is 0x{posted:08X}", f"R_Key 0x{posted:08X}"
        )
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-4", FirstSeen)
def dmalen_is_the_whole_length(seen: FirstSeen) -> Outcome:
    """In every packet, dmalen must be the length of the whole work request (reading R12).

    A message's first packet is checked, but does not count as a pass.
    """
    dmalen, length = seen.copy.packet.reth.dmalen, seen.work.request.length
    if dmalen != length:
        return Violation(
            f"{seen.copy} has dmalen {dmalen}; its work request is {length} bytes long", f"dmalen {length}"
        )
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-6", FirstSeen)
def payload_is_the_buffer_padded(seen: FirstSeen) -> Outcome:
    """A packet's payload must be its part of the posted buffer, padded by BTH.pad to a multiple of four.

    The last packet must hold exactly the bytes that remain. The rule passes only on a packet that needs a
    pad, and holds back if the buffer was posted as unreadable.
    """
    packet, data = seen.copy.packet, seen.work.data
    size, pad = len(packet.payload), packet.bth.pad
    if data is None:
        return None
    if seen.copy.index == seen.work.last and size != seen.size:
        return Violation(
            f"{seen.copy} holds {size} bytes and a pad of {pad}; {seen.size} were left to send",
            f"{seen.size} bytes",
        )
    if packet.payload != data[seen.offset : seen.offset + size]:
        return Violation(
            f"the payload of {seen.copy} is not the buffer's, from byte {seen.offset}", "the buffer's bytes"
        )
    return MET if pad and (size + pad) % 4 == 0 else None


def msn_steps(before: int, msn: int) -> Outcome:
    """Checks the MSNs of two consecutive messages."""
    if msn == before:
        return Violation(f"two messages in a row have MSN {msn}", f"MSN {before + 1 & 0xFFFF}")
    if msn != before + 1 & 0xFFFF:
        # The specification does not say that it steps by one, though a responder may rely on that.
        return Violation(f"MSN {before} is followed by {msn}", f"MSN {before + 1 & 0xFFFF}", warning=True)
    return MET


@rule("MRC-6.2.2.4-1", FirstSeen)
def first_msn_is_recorded(seen: FirstSeen) -> Outcome:
    """MRC does not say where the MSN starts (reading R13).

    This rule records whether a QP's first MSN is 0 or 1, and fails only if the profile pins that reading and
    the first MSN differs. It holds back if the tester has preset the counters.
    """
    readings, msn = seen.context.readings, seen.copy.packet.meth.msn
    if seen.work.ordinal or seen.work.meth or seen.sender.posted.preset:
        return None
    option = FIRST_MSNS.get(msn)
    if "R13" in readings.pinned and option != readings.pinned["R13"]:
        return Violation(
            f"the first MSN is {msn}, but reading R13 is pinned to {readings.pinned['R13']}",
            f"MSN {int(readings.pinned['R13'] == 'from_one')}",
        )
    # Each QP may start at any MSN, so one that contradicts an earlier QP's is not a violation.
    if option in readings.still_open("R13") and option:
        readings.judge("R13", {option}, f"the first MSN is {msn}")
    return None


@rule("MRC-6.2.2.4-2", FirstSeen)
def rqmsn_counts_write_immediates(seen: FirstSeen) -> Outcome:
    """RQMSN must be the same in all packets of a WriteIMM, and rise by one, modulo 2^16, for each WriteIMM.

    It may start at any value, and is not checked in plain writes. The rule passes only on a WriteIMM that
    follows both another WriteIMM and a plain write.
    """
    work, origin, rqmsn = seen.work, seen.sender.posted.rqmsn_origin, seen.copy.packet.meth.rqmsn
    if work.request.immediate is None or origin is None:
        return None
    due = origin + work.immediate_ordinal & 0xFFFF
    if rqmsn != due:
        return Violation(
            f"{seen.copy} has RQMSN {rqmsn}, in WriteIMM number {work.immediate_ordinal + 1}", f"RQMSN {due}"
        )
    return MET if 0 < work.immediate_ordinal < work.ordinal else None


@rule("MRC-6.2.2-2", Adjacent, capture=ANYWHERE)
def messages_end_before_others_begin(seen: Adjacent) -> Outcome:
    """The opcodes of consecutive PSNs must form whole messages.

    A First or Only packet must follow a Last or Only, and a Middle or Last must follow a First or Middle. The
    rule needs both packets, and passes only on a Last packet.
    """
    before, after = seen.before.bth.opcode, seen.after.bth.opcode
    if (before in FINAL_OPCODES) == (after in FIRST_OPCODES):
        return MET if before not in FINAL_OPCODES and after in FINAL_OPCODES else None
    return Violation(
        f"psn {seen.index:+d} is {Opcode(after).name}, and follows {Opcode(before).name}",
        "a First or Only packet" if before in FINAL_OPCODES else "a Middle or Last packet",
    )


@rule("MRC-6.2.2.2-1", NewPsn, capture=ANYWHERE)
def full_packets_hold_one_pmtu(seen: NewPsn) -> Outcome:
    """Every First and Middle packet must hold exactly one PMTU, and no packet may hold more.

    In a capture, the PMTU is taken from the first such packet whose size is a valid PMTU. Until then, a Last
    or Only packet may hold up to the largest PMTU.
    """
    size, pmtu = seen.payload_size, seen.sender.pmtu
    if seen.final:
        if size <= (pmtu or PMTUS[-1]):
            return None
    elif size not in PMTUS:
        return Violation(
            f"{seen.copy} is not its message's last, and holds {size} bytes, which is no PMTU",
            f"{pmtu or ' or '.join(map(str, PMTUS))} bytes",
        )
    elif size == pmtu:
        return MET
    return Violation(
        f"{seen.copy} holds {size} bytes; the PMTU is {pmtu or f'at most {PMTUS[-1]}'}",
        f"{'at most ' if seen.final else ''}{pmtu or PMTUS[-1]} bytes",
    )


@rule("MRC-6.2.2.2-2", Continued, capture=ANYWHERE)
def address_follows_the_packet_before(seen: Continued) -> Outcome:
    """A packet's RETH address must follow on from the end of the previous packet's payload.

    The rule checks only consecutive PSNs of one message that have both been seen.
    """
    before, va, step = seen.before.reth.va, seen.after.reth.va, seen.before.payload_size
    if va == before + step:
        return MET
    return Violation(f"psn {seen.index:+d} has address 0x{va:X}", f"0x{before:X} + {step}")


@rule("MRC-6.2.2.2-3", Continued, capture=ANYWHERE)
def r_key_stays(seen: Continued) -> Outcome:
    """Consecutive packets of one message must carry the same R_Key.

    The rule needs both packets.
    """
    before, r_key = seen.before.reth.r_key, seen.after.reth.r_key
    if r_key == before:
        return MET
    return Violation(
        f"psn {seen.index:+d} has R_Key 0x{r_key:08X}, and the packet before it 0x{before:08X}",
        f"R_Key 0x{before:08X}",
    )


@rule("MRC-6.2.2.2-4", Continued, capture=ANYWHERE)
def dmalen_stays(seen: Continued) -> Outcome:
    """Consecutive packets of one message must carry the same dmalen.

    The rule needs both packets.
    """
    before, dmalen = seen.before.reth.dmalen, seen.after.reth.dmalen
    if dmalen == before:
        return None
    return Violation(
        f"psn {seen.index:+d} has dmalen {dmalen}, and the packet before it {before}", f"dmalen {before}"
    )


@rule("MRC-6.2.2.2-4", NewPsn, capture=ANYWHERE)
def dmalen_fits_the_packet(seen: NewPsn) -> Outcome:
    """The dmalen must be a possible length for the packet's whole message.

    It must equal the payload size in an Only packet, and exceed it in any other. A Last packet must not be
    empty, and its dmalen must exceed its payload by a whole number of PMTUs once the PMTU is known.
    """
    opcode, dmalen, size = seen.copy.packet.bth.opcode, seen.copy.packet.reth.dmalen, seen.payload_size
    if seen.final != (opcode in FINAL_OPCODES):
        return None  # The opcode is what is wrong.
    if opcode not in FINAL_OPCODES:
        if dmalen > size:
            return None
        expected = f"a dmalen above {size}"
    elif opcode in ONLY_OPCODES:
        if dmalen == size:
            return None
        expected = f"dmalen {size}"
    else:
        pmtu = seen.sender.pmtu
        if dmalen > size > 0 and not (pmtu and (dmalen - size) % pmtu):
            return None
        full = f"a multiple of {pmtu}" if pmtu else "a whole number of PMTUs"
        expected = f"a dmalen of {size} plus {full}" if size else "at least 1 byte in a Last packet"
    return Violation(
        f"{seen.copy} is {Opcode(opcode).name} with {size} bytes, and has dmalen {dmalen}", expected
    )


@rule("MRC-6.2.2.2-4", Ended, capture=ANYWHERE)
def dmalen_spans_the_message(seen: Ended) -> Outcome:
    """The dmalen of a Last packet must be the length of its whole message.

    Counting back by that length must lead to a First packet with the same dmalen. The rule holds back unless
    the PMTU is known and the packet at that PSN has already been seen.
    """
    if seen.first.bth.opcode == Opcode.WRITE_FIRST and seen.first.reth.dmalen == seen.last.reth.dmalen:
        return MET
    start = seen.index - seen.packets + 1
    return Violation(
        f"by dmalen {seen.last.reth.dmalen}, the message would begin at psn {start:+d}; "
        f"that is {Opcode(seen.first.bth.opcode).name} with dmalen {seen.first.reth.dmalen}",
        f"WRITE_FIRST with dmalen {seen.last.reth.dmalen} at psn {start:+d}",
    )


@rule("MRC-6.2.2.2-6", NewPsn, capture=BREACH_ANYWHERE)
def payload_is_padded(seen: NewPsn) -> Outcome:
    """A write's payload size and BTH.pad must add up to a multiple of four.

    A pass also needs the payload's bytes to be compared with the posted buffer.
    """
    size, pad = seen.payload_size, seen.copy.packet.bth.pad
    if (size + pad) % 4 == 0:
        return None
    return Violation(
        f"{seen.copy} holds {size} bytes and a pad of {pad}, which is no multiple of four",
        f"a pad of {-size % 4}",
    )


@rule("MRC-6.2.2.4-1", Continued, capture=ANYWHERE)
def msn_stays(seen: Continued) -> Outcome:
    """Consecutive packets of one message must carry the same MSN.

    The rule needs both packets.
    """
    before, msn = seen.before.meth.msn, seen.after.meth.msn
    if msn == before:
        return MET
    return Violation(
        f"psn {seen.index:+d} has MSN {msn}, and the packet before it in its message {before}",
        f"MSN {before}",
    )


@rule("MRC-6.2.2.4-1", Adjacent, capture=ANYWHERE)
def msn_steps_between_messages(seen: Adjacent) -> Outcome:
    """Two consecutive messages must have different MSNs.

    A step other than one only warns, because MRC does not state the step. The rule needs the final packet of
    one message and the first of the next.
    """
    if seen.before.bth.opcode in FINAL_OPCODES and seen.after.bth.opcode in FIRST_OPCODES:
        return msn_steps(seen.before.meth.msn, seen.after.meth.msn)
    return None


@rule("MRC-6.2.2.4-2", Continued, capture=ANYWHERE)
def rqmsn_stays(seen: Continued) -> Outcome:
    """The Last packet of a WriteIMM must carry the same RQMSN as the packet before it.

    Earlier packets are not compared, because only the final opcode shows that a message is a WriteIMM.
    """
    if seen.after.immdt is None or (rqmsn := seen.after.meth.rqmsn) == (before := seen.before.meth.rqmsn):
        return None
    return Violation(
        f"psn {seen.index:+d} has RQMSN {rqmsn}, and the packet before it in its WriteIMM {before}",
        f"RQMSN {before}",
    )


@rule("MRC-6.2.2.4-2", NextImmediate, capture=ANYWHERE)
def rqmsn_steps_once(seen: NextImmediate) -> Outcome:
    """RQMSN must rise by one, modulo 2^16, from one WriteIMM to the next.

    The rule holds back unless every packet between the two was seen. It passes only if their MSNs show
    another message between them.
    """
    earlier, later = seen.earlier.meth, seen.later.meth
    if not seen.consecutive:
        return None
    if (later.rqmsn - earlier.rqmsn) % _MSN_MODULUS == 1:
        return MET if (later.msn - earlier.msn) % _MSN_MODULUS > 1 else None
    message = f"psn {seen.index:+d} has RQMSN {later.rqmsn}, and the WriteIMM before it {earlier.rqmsn}"
    return Violation(message, f"RQMSN {(earlier.rqmsn + 1) % _MSN_MODULUS}")
