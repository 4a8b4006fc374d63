"""Compares captured writes, to tell whether they are one transmission, one packet or one QP's."""

from collections.abc import Sequence
from itertools import pairwise

from mrc_conformance.judge.trace import FCS_SIZE
from mrc_conformance.judge.trackers.arrivals import PROBE, Arrival
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.tools.check.flow import Flow
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, Opcode
from mrc_spec.packets import Packet, Trimmed, Write, timestamp_of


def is_a_write(packet: object) -> bool:
    return type(packet) is Write or (type(packet) is Trimmed and packet.bth.opcode != Opcode.PROBE)


def is_an_original(packet: Packet) -> bool:
    return is_a_write(packet) and not packet.bth.rtx and packet.icrc_ok is not False


def _has_a_first_msn(packet: Packet) -> bool:
    meth = getattr(packet, "meth", None)
    return meth is None or meth.msn in FIRST_MSNS


def could_be_the_first(packet: Packet) -> bool:
    return packet.bth.opcode in FIRST_OPCODES and _has_a_first_msn(packet)


def differs(one: Packet, other: Packet) -> bool:
    """Returns whether two packets with one PSN differ too much to be the same write."""
    if not (isinstance(one, Write | Trimmed) and isinstance(other, Write | Trimmed)):
        return False
    pairs = (
        (one.meth and one.meth.msn, other.meth and other.meth.msn),
        (one.reth, other.reth),
        (one.immdt, other.immdt),
    )
    shown = (
        min(len(one.payload), len(other.payload), 64 + FCS_SIZE) - FCS_SIZE
    )  # A cut frame may end in an FCS.
    return (
        one.bth.opcode != other.bth.opcode
        or any(mine is not None and theirs is not None and mine != theirs for mine, theirs in pairs)
        or (shown > 0 and bool(one.reth and other.reth) and one.payload[:shown] != other.payload[:shown])
    )


def same_transmission(one: Packet, other: Packet) -> bool:
    """Returns whether two packets with one PSN or probe id may be copies, of which one may be trimmed."""
    stamps = timestamp_of(one), timestamp_of(other)
    cut = type(one) is Trimmed or type(other) is Trimmed
    return (
        (one.bth.opcode, one.bth.a, one.bth.rtx) == (other.bth.opcode, other.bth.a, other.bth.rtx)
        and (one.envelope.udp.sport, one.envelope.flow_label)
        == (other.envelope.udp.sport, other.envelope.flow_label)
        and (stamps[0] == stamps[1] or (cut and None in stamps))
        and not differs(one, other)
    )


def msns_disagree(writes: dict[int, Packet]) -> bool:
    """Returns whether the MSNs of these writes, by index, fail to rise with their PSNs as one QP's do."""
    ordered = [(index, each) for index, each in sorted(writes.items()) if isinstance(each, Write | Trimmed)]
    for (low, before), (high, after) in pairwise(ordered):
        least = before.bth.opcode in FINAL_OPCODES or after.bth.opcode in FIRST_OPCODES
        if (
            before.meth
            and after.meth
            and not least <= (after.meth.msn - before.meth.msn) & 0xFFFF <= high - low
        ):
            return True
    return False


def copies_of(flow: Flow, packet: Packet, index: int) -> Sequence[Arrival]:
    if peth := getattr(packet, "peth", None):
        return flow.connection.by_probe_id.get(peth.probe_id, ())
    return [each for each in flow.connection.by_index.get(index, ()) if each.disposition is not PROBE]
