"""Describes a packet in one line, as in timelines and `mrc decode`."""

from collections.abc import Callable

from mrc_spec import psn
from mrc_spec.constants import (
    ACK_SYNDROMES,
    ECN_CONGESTED,
    WRITE_OPCODES,
    EndpointOp,
    NackReason,
    Opcode,
    PathMark,
    Syndrome,
    name_of,
)
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Nack, Packet, Probe, Sack, Trimmed, Write

_MAX_RUNS = 6


def describe(
    packet: Packet,
    first_psn: int | None = None,
    *,
    msb_first: bool = False,
    cut: bool = False,
    doubtful_trim: bool = False,
) -> str:
    """Returns one line that describes the packet.

    With `first_psn`, PSNs are shown relative to it. `cut` says that the end of the frame is missing.
    """

    def show(number: int) -> str:
        return str(number % psn.MODULUS) if first_psn is None else f"{psn.diff(number, first_psn):+d}"

    bth = packet.bth
    name, details = _name_and_details(packet, show, msb_first, cut)
    flags = {
        "AR": bth.a,
        "rtx": bth.rtx,
        "CE": packet.envelope.outermost.ecn == ECN_CONGESTED,
        "trimmed or cut" if doubtful_trim else "trimmed": isinstance(packet, Trimmed),
        "bad iCRC": packet.icrc_ok is False,
        f"tver {bth.tver}": bth.tver,
    }
    return f"{name:<14} " + "  ".join([*filter(None, details), *(flag for flag, on in flags.items() if on)])


def _size(packet: Write | Trimmed, cut: bool) -> str:
    if not cut:
        return f"{len(packet.payload)} B"
    # A trimmed packet's UDP length is the original's, and does not say how much the switch left.
    return f"{packet.payload_size} B" if isinstance(packet, Write) else "? B"


def _name_and_details(
    packet: Packet, show: Callable[[int], str], msb_first: bool, cut: bool
) -> tuple[str, list[str]]:
    bth = packet.bth
    match packet:
        case Write() | Trimmed() if bth.opcode in WRITE_OPCODES:
            name = "WRITE " + Opcode(bth.opcode).name.removeprefix("WRITE_").title().replace("_", "")
            immediate = f"imm 0x{packet.immdt.value:08X}" if packet.immdt else ""
            return name, [f"psn {show(bth.psn)}", _size(packet, cut), immediate]
        case Probe() | Trimmed() if packet.peth:
            return "PROBE", [f"id {packet.peth.probe_id:#x}", f"bth.psn {show(bth.psn)}" if bth.psn else ""]
        case Sack(seth=seth):
            trigger = (
                f"pr id {seth.ack_psn_offset & 0xFFFF:#x}"
                if seth.pr
                else f"for {show(seth.cack_psn + seth.ack_psn_offset)}"
            )
            return "SACK", [
                f"cack {show(seth.cack_psn)}",
                _have(packet, show, msb_first),
                trigger,
                f"m {name_of(PathMark, seth.m)}" if seth.m else "",
                f"mpr {seth.mpr}" if seth.mpr else "",
            ]
        case Nack(neth=neth):
            return "NACK", [name_of(NackReason, neth.nack_reason), f"psn {show(neth.nack_psn)}"]
        case Ack(aeth=aeth) if aeth.syndrome in ACK_SYNDROMES:
            return "ACK", [f"psn {show(bth.psn)}", f"msn {aeth.msn}"]
        case Ack(aeth=aeth):
            return "NAK", [name_of(Syndrome, aeth.syndrome), f"psn {show(bth.psn)}"]
        case EndpointRequest(erth=erth):
            return "ENDPOINT", ["request", name_of(EndpointOp, erth.op), f"id {bth.psn & 0xFFFF:#x}"]
        case EndpointResponse(eeth=eeth):
            return "ENDPOINT", ["response", name_of(EndpointOp, eeth.op), f"id {bth.psn & 0xFFFF:#x}"]
    return f"opcode 0x{bth.opcode:02X}", [f"psn {show(bth.psn)}"]


def _have(sack: Sack, show: Callable[[int], str], msb_first: bool) -> str:
    """Lists the PSNs above cack_psn that the bitmap reports, as ranges."""
    seth = sack.seth
    runs: list[list[int]] = []
    for bit in range(psn.BITMAP_BITS):
        offset = seth.sack_offset + bit
        if offset > 0 and seth.sack_bitmap >> (psn.BITMAP_BITS - 1 - bit if msb_first else bit) & 1:
            if runs and runs[-1][-1] == offset - 1:
                runs[-1][1:] = [offset]
            else:
                runs.append([offset])
    shown = ["..".join(show(seth.cack_psn + offset) for offset in run) for run in runs[:_MAX_RUNS]]
    return f"have {','.join(shown)}{',...' * (len(runs) > _MAX_RUNS)}" if runs else ""
