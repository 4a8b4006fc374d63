"""Frames that decode: every opcode and envelope, each field at its limits, every pad, and trims."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.samples import DSCPS, ENVELOPES, edited, sample, write
from mrc_conformance.vector_files.spelling import Entry, described, vector
from mrc_spec import formats, headers
from mrc_spec.codec import Field
from mrc_spec.constants import (
    ECN_CONGESTED,
    PMTUS,
    TRIM_REASONS,
    WRITE_OPCODES,
    EndpointOp,
    NackReason,
    Opcode,
    PathMark,
    Syndrome,
)
from mrc_spec.datagram import Datagram
from mrc_spec.encode import encode, smallest_trim, trim
from mrc_spec.packets import Packet

# For each header: an opcode that carries it, and the requirements on its content.
_CARRIERS = {
    "bth": (Opcode.WRITE_ONLY, "6.2.2-1"),
    "meth": (Opcode.WRITE_ONLY_IMM, "6.2.2.4-1 6.2.2.4-2"),
    "tseth": (Opcode.WRITE_ONLY, "6.2.2.3-1"),
    "reth": (Opcode.WRITE_ONLY, "6.2.2.2-2 6.2.2.2-3 6.2.2.2-4"),
    "immdt": (Opcode.WRITE_ONLY_IMM, "6.2.2-2"),
    "aeth": (Opcode.ACK, "6.3-3"),
    "seth": (Opcode.SACK, "6.3-3"),
    "cc_state": (Opcode.SACK, "7.5.5.4-1"),
    "neth": (Opcode.NACK, "7.5.5.6-2"),
    "peth": (Opcode.PROBE, "7.5.5.7-1"),
    "erth": (Opcode.ENDPOINT_REQUEST, "7.5.6.1-1"),
    "eeth": (Opcode.ENDPOINT_RESPONSE, "7.5.6.2-1"),
}
# These BTH fields decide how the rest of the packet is parsed, so they have vectors of their own.
_SHAPING = ("opcode", "pad", "ts", "tver")
_TRIM_SIZES = (128, 206, 256)
_INFERRED = {"R24": "as_inferred"}


def frame(
    name: str, why: str, requirements: str, packet: Packet, readings: Mapping[str, str] = {}, **wrong: int
) -> Entry:
    implied = _INFERRED if packet.bth.opcode == Opcode.ENDPOINT_RESPONSE else {}
    data = encode(packet, udp_length=wrong.get("udp_length"))
    return vector(f"frame/{name}", why, requirements, {**implied, **readings}, **described(data))


def trimmed(
    name: str, why: str, packet: Packet, size: int, dscp: int = DSCPS.trimmed, *, stale: bool = False
) -> Entry:
    whole = encode(packet)
    cut = trim(whole, max(size, smallest_trim(whole)), dscp, stale_length=stale)
    # The IPv4 header checksum has to cover the new DSCP.
    if stale and isinstance(ip := packet.envelope.ip, headers.Ipv4):
        header, start = Datagram(replace(ip, dscp=dscp), b"").pack(), headers.ETHERNET.size
        cut = cut[:start] + header + cut[start + len(header) :]
    readings = {"R26": "stale_length_taken"} if stale else {"R34": ""} if "probe" in name else {}
    requirements = "6.2.3-3 7.5.3-10 7.5.5.2-3" + " 7.5.3-15" * (not stale)
    return vector(f"frame/trimmed/{name}", why, requirements, readings, **described(cut, trimmed=True))


def _opcodes() -> Iterator[Entry]:
    for opcode in Opcode:
        name = opcode.name.lower()
        for kind, words in ENVELOPES.items():
            requirements = (
                "6.2.2-1 6.2.2.1-1 7.5.5.2-2" + " 9.3.5-1" * ("srv6" in kind) + " 9.2-1" * ("srh" in kind)
            )
            why = f"Opcode 0x{opcode:02X} and its headers, over {words}."
            yield frame(f"opcode/{name}/{kind}", why, requirements, sample(opcode, kind))
        if opcode in WRITE_OPCODES:
            why = "With BTH.ts clear, the RETH follows the METH."
            yield frame(f"opcode/{name}/no_tseth", why, "6.2.2.1-2", write(opcode, stamped=False))


def _limits_of(field: Field) -> dict[str, int]:
    top = (1 << field.width - field.signed) - 1
    return {"min": -top - 1, "minus_one": -1, "max": top} if field.signed else {"min": 0, "max": top}


def _field_limits() -> Iterator[Entry]:
    for name, (opcode, requirements) in _CARRIERS.items():
        layout = headers.CODECS[type(getattr(sample(opcode), name))].fields
        fields = {
            each.name: each for each in layout if each.name and each.name not in _SHAPING * (name == "bth")
        }
        readings = {each: "" for each in formats.ORIGINS[name].readings if each not in _INFERRED}
        for field_name, field in fields.items():
            for limit, value in _limits_of(field).items():
                others = {
                    key: (-1 if each.signed else (1 << each.width) - 1) * (not value)
                    for key, each in fields.items()
                }
                packet = edited(sample(opcode), **{name: others | {field_name: value}})
                why = f"{name}.{field_name} at {value:#x}, among {'zeros' if value else 'ones'}."
                yield frame(f"field/{name}.{field_name}/{limit}", why, requirements, packet, readings)


def _envelope_limits() -> Iterator[Entry]:
    for name, kind, field, values, requirements in (
        ("ip", "ipv4", "dscp", (0, 63), "6.2.2.1-1"),
        ("ip", "ipv6", "dscp", (0, 63), "6.2.2.1-1"),
        ("ip", "ipv4", "ecn", range(4), "6.2.2.1-5"),
        ("ip", "ipv6", "ecn", range(4), "6.2.2.1-5"),
        ("ip", "ipv4", "ttl", (1, 255), "6.2.2.1-5"),
        ("ip", "ipv4", "identification", (0xFFFF,), "6.2.2.1-1"),
        ("ip", "ipv6", "hop_limit", (1, 255), "6.2.2.1-5"),
        ("ip", "ipv6", "flow_label", (0, 0xFFFFF), "7.4.3-1"),
        ("udp", "ipv6", "sport", (0, 0xFFFF), "7.4.3-1"),
        ("outer", "srv6", "ecn", (ECN_CONGESTED,), "9.3.5.1-1"),
    ):
        for value in values:
            packet, why = edited(write(kind=kind), **{name: {field: value}}), f"{name}.{field} at {value}."
            yield frame(f"envelope/{kind}/{name}.{field}/{value}", why, requirements, packet)


def _lengths() -> Iterator[Entry]:
    for opcode in (Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMM, Opcode.WRITE_LAST, Opcode.WRITE_LAST_IMM):
        for size in range(opcode not in (Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMM), 6):
            why = f"A payload of {size} bytes takes a pad of {-size % 4}, which the iCRC covers."
            yield frame(f"pad/{opcode.name.lower()}/{size}", why, "6.2.2.2-6", write(opcode, size=size))
    for pmtu in PMTUS:
        why = f"A full packet at PMTU {pmtu}."
        yield frame(f"pmtu/{pmtu}/first", why, "6.2.2.2-1", write(Opcode.WRITE_FIRST, size=pmtu))
        why = f"One byte short of PMTU {pmtu}, so that the pad fills it."
        yield frame(f"pmtu/{pmtu}/one_short", why, "6.2.2.2-6", write(size=pmtu - 1))


def _codes() -> Iterator[Entry]:
    original = write(Opcode.WRITE_MIDDLE, size=PMTUS[-1])
    encode(original)
    for reason in NackReason:
        name, packet = f"nack/{reason.name.lower()}", samples.nack(reason=reason)
        if reason in TRIM_REASONS:
            why = f"Reason 0x{reason:02X}. Its UDP length is the trimmed packet's, and the iCRC covers that."
            length = original.envelope.udp.length
            yield frame(name, why, "7.5.5.6-1 7.5.5.6-2 7.4.4-6", packet, {"R7": ""}, udp_length=length)
        else:
            yield frame(name, f"Reason 0x{reason:02X}.", "7.5.5.6-2 7.4.4-6 7.4.4-7", packet)
    empty = write(size=0, stamped=False)
    encode(empty)
    why = "A trim NACK for an empty write has a UDP length that happens to be its own."
    packet = samples.nack("ipv4", NackReason.TRIMMED)
    yield frame(
        "nack/trimmed_empty_write", why, "7.5.5.6-1", packet, {"R7": ""}, udp_length=empty.envelope.udp.length
    )
    for syndrome in Syndrome:
        if syndrome is not Syndrome.SEQUENCE_ERROR:  # MRC never sends it
            requirements = "6.4-1" if syndrome is Syndrome.ACK else "6.2.4-1"
            ack = edited(samples.ack(), aeth={"syndrome": syndrome})
            yield frame(
                f"syndrome/{syndrome.name.lower()}", f"AETH syndrome 0x{syndrome:02X}.", requirements, ack
            )
    for mark in PathMark:
        sack = edited(samples.sack(), seth={"m": mark})
        yield frame(f"mark/{mark.name.lower()}", f"SETH.m {mark}.", "7.5.2.3-2", sack)
    for op in EndpointOp:
        name, why = f"endpoint/{op.name.lower()}", f"Endpoint operation {op}"
        yield frame(f"{name}/request", f"{why}.", "7.3-1 7.5.6.1-1", samples.endpoint_request(op=op))
        yield frame(f"{name}/response", f"{why}, answered.", "7.3-1 7.3-2", samples.endpoint_response(op=op))
    again = edited(write(), bth={"rtx": 1}, ip={"dscp": DSCPS.retransmit})
    yield frame("retransmission", "It has rtx, and may have the retransmit DSCP.", "7.4.4-1 7.4.4-12", again)


def _trims() -> Iterator[Entry]:
    for kind in ("ipv4", "ipv6", "vlan", "srv6", "srv6_srh_copy"):
        for size in (0, *_TRIM_SIZES):
            why = (
                f"Cut to {size} bytes, or to the end of the TSETH if that is more."
                if size
                else "Cut after the TSETH."
            )
            yield trimmed(f"{kind}/{size or 'least'}", why, write(Opcode.WRITE_MIDDLE, kind), size)
    for kind in ("ipv4", "ipv6"):
        why = "The switch left the IP length as it was."
        yield trimmed(f"{kind}/stale_length", why, write(Opcode.WRITE_MIDDLE, kind), 128, stale=True)
    middle = Opcode.WRITE_MIDDLE
    yield trimmed("last_hop", "It has the last-hop DSCP.", write(middle), 128, DSCPS.trimmed_lasthop)
    yield trimmed(
        "no_tseth", "With no TSETH, the least cut ends inside the RETH.", write(middle, stamped=False), 0
    )
    yield trimmed("immediate", "The ImmDt survives the cut.", write(Opcode.WRITE_ONLY_IMM, size=200), 128)
    yield trimmed("not_cut", "It was under the trim size, so only its DSCP says so.", write(size=4), 256)
    yield trimmed("probe", "A probe that has lost the end of its PETH.", samples.probe(), 0)


def frames() -> Iterator[Entry]:
    for kind in (_opcodes, _field_limits, _envelope_limits, _lengths, _codes, _trims):
        yield from kind()
