"""What a write packet holds (§6.2.2, §7.5.2, §7.5.5.1)."""

from mrc_conformance.judge.assumptions import DSCPS
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.requestor.observations import (
    FirstSeen,
    Silent,
    Slip,
    Slipped,
    Transmitted,
)
from mrc_conformance.suite.rules.frames import ends
from mrc_spec.constants import Opcode, write_opcode
from mrc_spec.device import Dscps
from mrc_spec.packets import Write


@rule("MRC-6.2.2-2", FirstSeen)
def opcodes_follow_the_message(seen: FirstSeen) -> Outcome:
    work, packet = seen.work, seen.copy.packet
    immediate = work.request.immediate
    due = write_opcode(
        first=not seen.offset, last=seen.copy.index == work.last, immediate=immediate is not None
    )
    if packet.bth.opcode != due:
        return Broken(f"{seen.copy} is {Opcode(packet.bth.opcode).name}", due.name)
    if packet.immdt and packet.immdt.value != immediate:
        return Broken(
            f"the immediate value is 0x{packet.immdt.value:08X}; 0x{immediate or 0:08X} was posted",
            f"immediate 0x{immediate or 0:08X}",
        )
    return MET


@rule("MRC-6.2.2.1-2", Slipped)
def ts_bit_is_wrong(seen: Slipped) -> Outcome:
    if seen.slip is not Slip.TS_BIT:
        return None
    return Broken(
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
    return Broken(f"the first transmission of {copy} has rtx set", "rtx 0")


@rule("MRC-6.2.2.1-4", Transmitted, assumes=())
def requests_go_to_the_peers_qp(seen: Transmitted) -> Outcome:
    attributes, bth, ip = seen.sender.attributes, seen.copy.packet.bth, seen.copy.packet.envelope.ip
    if bth.dqp != attributes.peer_qpn:
        return Broken(
            f"a request went to QPN 0x{bth.dqp:06X}; the peer's is 0x{attributes.peer_qpn:06X}",
            f"QPN 0x{attributes.peer_qpn:06X}",
        )
    if (ip.src, ip.dst, bth.p_key) != (attributes.local_address, attributes.peer_address, attributes.p_key):
        return Broken(
            f"a request went {ends(ip.src, ip.dst)} with P_Key 0x{bth.p_key:04X}",
            f"{ends(attributes.local_address, attributes.peer_address)} with P_Key 0x{attributes.p_key:04X}",
        )
    return None


@rule("MRC-6.2.2.1-4", Slipped)
def psns_belong_to_posted_work(seen: Slipped) -> Outcome:
    if seen.slip is not Slip.NOT_POSTED:
        return None
    return Broken(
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
    return Broken(f"psn {sender.top:+d} was sent, and psn {gap:+d} never was", f"WRITE psn {gap:+d}")


@rule("MRC-6.2.2.2-1", FirstSeen)
def all_but_the_last_packet_are_full(seen: FirstSeen) -> Outcome:
    size = len(seen.copy.packet.payload)
    if seen.copy.index == seen.work.last:
        return None
    return (
        MET
        if size == seen.size
        else Broken(f"{seen.copy} holds {size} bytes; the PMTU is {seen.size}", f"{seen.size} bytes")
    )


@rule("MRC-6.2.2.2-2", FirstSeen)
def address_rises_by_the_pmtu(seen: FirstSeen) -> Outcome:
    va, start = seen.copy.packet.reth.va, seen.work.request.remote_address
    if seen.size and va != start + seen.offset:
        return Broken(f"{seen.copy} has address 0x{va:X}", f"0x{start:X} + {seen.offset}")
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-3", FirstSeen)
def r_key_is_the_posted_one(seen: FirstSeen) -> Outcome:
    r_key, posted = seen.copy.packet.reth.r_key, seen.work.request.r_key
    if seen.size and r_key != posted:
        return Broken(
            f"{seen.copy} has R_Key 0x{r_key:08X}; its message's is 0x{posted:08X}", f"R_Key 0x{posted:08X}"
        )
    return MET if seen.offset else None


@rule("MRC-6.2.2.2-4", FirstSeen)
def dmalen_is_the_whole_length(seen: FirstSeen) -> Outcome:
    dmalen, length = seen.copy.packet.reth.dmalen, seen.work.request.length
    if dmalen != length:
        return Broken(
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
        return Broken(
            f"{seen.copy} holds {size} bytes and a pad of {pad}; {seen.size} were left to send",
            f"{seen.size} bytes",
        )
    if (size + pad) % 4:
        return Broken(
            f"{seen.copy} holds {size} bytes and a pad of {pad}, which is no multiple of four",
            f"a pad of {-size % 4}",
        )
    if packet.payload != data[seen.offset : seen.offset + size]:
        return Broken(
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
            else Broken(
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
        return Broken(f"two messages in a row have MSN {msn}", f"MSN {before + 1 & 0xFFFF}")
    if msn != before + 1 & 0xFFFF:
        # The specification does not say that it steps by one, though a responder may rely on that.
        return Broken(f"MSN {before} is followed by {msn}", f"MSN {before + 1 & 0xFFFF}", warning=True)
    return MET


@rule("MRC-6.2.2.4-1", FirstSeen)
def first_msn_is_recorded(seen: FirstSeen) -> Outcome:
    readings, msn = seen.context.readings, seen.copy.packet.meth.msn
    if seen.work.ordinal or seen.work.meth or seen.sender.preset:
        return None
    option = FIRST_MSNS.get(msn)
    if "R13" in readings.pinned and option != readings.pinned["R13"]:
        return Broken(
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
        return Broken(
            f"{seen.copy} has RQMSN {rqmsn}, in WriteIMM number {work.immediate_ordinal + 1}", f"RQMSN {due}"
        )
    return MET if 0 < work.immediate_ordinal < work.ordinal else None


@rule("MRC-7.5.2-5", Silent)
def last_packet_asks_for_an_ack(seen: Silent) -> Outcome:
    sender = seen.sender
    last = sender.tracks.get(sender.top)
    if last is None or sender.backlog:
        return None
    if last.asked:
        return MET
    return Broken(
        f"the sender went idle after {last}, which has no ack request",
        f"WRITE {last} AR",
        frame=last.first.frame.number,
    )


@rule("MRC-7.5.5.1-2", Transmitted, assumes=(DSCPS,))
def data_has_a_data_dscp(seen: Transmitted) -> Outcome:
    return has_a_data_dscp(seen.copy.packet, seen.copy.index, seen.context.dscps)


def has_a_data_dscp(packet: Write, index: int, dscps: Dscps) -> Outcome:
    dscp = packet.envelope.outermost.dscp
    if dscp in (dscps.trimmable, dscps.no_trim) or (packet.bth.rtx and dscp == dscps.retransmit):
        return MET
    return Broken(
        f"psn {index:+d} has DSCP {dscp}; the data DSCPs are {dscps.trimmable} and {dscps.no_trim}",
        f"DSCP {dscps.trimmable} or {dscps.no_trim}",
    )
