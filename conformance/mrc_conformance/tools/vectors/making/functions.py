"""Pure functions of the transport: the iCRC, PSN arithmetic, SACK bitmaps, timeouts and EV expansion."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.samples import edited, write
from mrc_conformance.vector_files.spelling import Entry, vector
from mrc_spec import checksums, psn
from mrc_spec.constants import MAX_TIMEOUT, NackReason, Opcode
from mrc_spec.decode import ip_offsets
from mrc_spec.device import QpAttributes
from mrc_spec.encode import encode
from mrc_spec.evs import Ev, EvField, EvFormat, EvProfile

_TOP = psn.MODULUS - 1


def _icrc(name: str, why: str, frame: bytes, requirements: str = "6.2.2.1-1") -> Entry:
    envelope, _, start = ip_offsets(frame)
    packet, version = frame[start : -checksums.ICRC_SIZE], envelope.ip.version
    size, variant = checksums.variant_bits(version)
    masked = checksums.PREAMBLE + (int.from_bytes(packet[:size]) | variant).to_bytes(size) + packet[size:]
    output = {"masked": masked.hex(), "icrc": checksums.icrc(packet, version).hex()}
    return vector(f"icrc/{name}", why, requirements, input={"packet": packet.hex()}, output=output)


def icrcs() -> Iterator[Entry]:
    for kind, left_out, covered in (
        ("ipv4", {"dscp": 63, "ecn": 3, "ttl": 1}, {"identification": 0x1234, "flags": 0}),
        ("ipv6", {"dscp": 63, "ecn": 3, "hop_limit": 1, "flow_label": 0xFFFFF}, {}),
    ):
        yield _icrc(f"{kind}/plain", "The packet that its neighbours vary.", encode(write(kind=kind)))
        for same, changes in (
            (True, {"ip": left_out, "udp": {"checksum": 0xBEEF}, "bth": {"var_res": 0xC0}}),
            (False, {"ip": covered, "udp": {"sport": 0xC001}, "bth": {"rtx": 1, "a": 0, "inv_res": 1}}),
        ):
            for name, field, value in ((h, f, v) for h, fields in changes.items() for f, v in fields.items()):
                why = f"{name}.{field} is {'masked, so the iCRC is the plain one' if same else 'covered'}."
                frame = encode(edited(write(kind=kind), **{name: {field: value}}))
                yield _icrc(f"{kind}/{name}.{field}", why, frame, "6.2.2.1-1" + " 6.2.2.1-5" * same)
    for size in range(4):
        yield _icrc(f"pad/{-size % 4}", "The pad, if any, is covered.", encode(write(size=size + 4)))
    yield _icrc("full_packet", "A packet of the largest PMTU.", encode(write(Opcode.WRITE_MIDDLE, size=4096)))
    yield _icrc(
        "srv6", "It starts at the inner IP header, and is as for ipv6/plain.", encode(write(kind="srv6"))
    )
    nack = encode(samples.nack(reason=NackReason.TRIMMED), udp_length=4144)
    yield _icrc(
        "trim_nack", "It covers the UDP length as sent, and ends by the IP length.", nack, "7.5.5.6-1"
    )


def _standing(distance: int, window: int) -> str:
    return "duplicate" if distance < 0 else "new" if distance < window else "outside"


def psns() -> Iterator[Entry]:
    for start, count in (
        (0, 1),
        (_TOP, 1),
        (_TOP - 1, 5),
        (0, -1),
        (psn.HALF - 1, 1),
        (5, -0x8000),
        (_TOP, 0x7FFF),
    ):
        given, why = {"psn": start, "count": count}, "A PSN plus a signed offset, modulo 2^24."
        yield vector(
            f"psn/add/{start:06x}/{count}", why, "7.5-1", input=given, output={"sum": psn.add(start, count)}
        )
    for one, origin in (
        (1, 0),
        (0, 1),
        (0, _TOP),
        (_TOP, 0),
        (psn.HALF, psn.HALF - 1),
        (psn.HALF - 1, 0),
        (psn.HALF + 1, 0),
    ):
        given, why = (
            {"psn": one, "origin": origin},
            "How far one PSN lies ahead of another; behind is negative.",
        )
        yield vector(
            f"psn/diff/{one:06x}/{origin:06x}",
            why,
            "7.5-1",
            input=given,
            output={"ahead": psn.diff(one, origin)},
        )
    for expected, mpr in ((0x100000, 1), (_TOP - 1, 1), (2, 8), (psn.HALF - 64, 32)):
        window = mpr * psn.MPR_UNIT
        for distance in (1 - psn.HALF, -1, 0, window - 1, window, psn.HALF - 1):
            given = {"expected_psn": expected, "mpr": mpr, "psn": psn.add(expected, distance)}
            standing = _standing(distance, window)
            requirement = {"duplicate": "6.3.1-5", "new": "6.3.1-3", "outside": "6.3.1-6"}[standing]
            why = f"A PSN {distance:+} from ePSN, in an empty window of {window}."
            yield vector(
                f"psn/window/{expected:06x}/{distance}",
                why,
                f"{requirement} 7.5-1",
                input=given,
                output={"standing": standing},
            )


def sack_bitmaps() -> Iterator[Entry]:
    for name, why, cack, offset, ahead in (
        ("empty", "Nothing has arrived past the hole.", 100, 1, ()),
        ("lowest", "The nearest PSN that can be past a hole.", 100, 1, (2,)),
        ("highest", "The last PSN that the bitmap reaches.", 100, 1, (64,)),
        ("beyond", "A PSN past the bitmap counts only in ooo_count.", 100, 1, (2, 65)),
        ("all_but_the_hole", "Every bit but the hole's.", 100, 1, tuple(range(2, 65))),
        ("across_words", "The PSNs on either side of the middle of the bitmap.", 100, 1, (32, 33)),
        ("from_cack", "A bitmap from cack_psn itself, which has arrived.", 100, 0, (3,)),
        ("behind", "A negative offset: all up to cack_psn has arrived.", 100, -4, (3,)),
        ("wrap", "The PSN wraps inside the bitmap.", _TOP - 3, 1, (2, 3, 4, 5, 9)),
        ("base_wraps", "The PSN wraps between cack_psn and the base.", _TOP - 3, 70, (70, 72)),
        (
            "example",
            "The example of §7.5.2: 673, 680, 704 and 705 have arrived.",
            405,
            268,
            (268, 275, 299, 300),
        ),
        ("far", "The top of a window of MPR 32.", 0x7FFF00, 4033, (4033, 4096)),
    ):
        bits = sum(1 << bit for bit in range(psn.BITMAP_BITS) if offset + bit <= 0 or offset + bit in ahead)
        given = {
            "cack_psn": cack,
            "sack_offset": offset,
            "arrived_past_the_hole": [psn.add(cack, each) for each in ahead],
        }
        for option, bitmap in (("lsb_first", bits), ("msb_first", psn.mirrored(bits))):
            output = {
                "base_psn": psn.add(cack, offset),
                "sack_bitmap": f"{bitmap:016x}",
                "ooo_count": len(ahead),
            }
            yield vector(
                f"sack_bitmap/{name}/{option}",
                why,
                "7.5.2.2-1 7.5.2.2-5",
                {"R5": option},
                input=given,
                output=output,
            )


def timeouts() -> Iterator[Entry]:
    for timeout in range(MAX_TIMEOUT + 1):
        attributes = QpAttributes(b"", b"", 0, timeout=timeout)
        doubled = [attributes.wait_ns(i + 1) for i in range(MAX_TIMEOUT)]
        output = {"linear_ns": attributes.wait_ns(), "exponential_ns": doubled}
        why = "The wait of a linear retry, and of exponential retry i from 0, which stops doubling at 17 s."
        yield vector(
            f"timeout/{timeout}",
            why,
            "7.4.2-1 7.4.2-2",
            {"R17": ""},
            input={"timeout": timeout},
            output=output,
        )


def _expansion(name: str, why: str, requirements: str, profile: EvProfile, ev: str) -> Entry:
    fields = [
        {"width": each.width, **{key: f"{getattr(each, key):x}" for key in asdict(each) if key != "width"}}
        for each in profile.fields
    ]
    given = {"format": profile.format.value, "widths": list(profile.widths), "fields": fields, "ev": ev}
    try:
        replace(profile, evs=(Ev(1, bytes.fromhex(ev)),)).check()
    except ValueError:
        return vector(f"ev/invalid/{name}", why, requirements, input=given, output={"valid": False})
    output = {"valid": True, "expanded": profile.expand(bytes.fromhex(ev)).hex()}
    return vector(f"ev/{name}", why, requirements, input=given, output=output)


def _whole(*widths: int) -> tuple[EvField, ...]:
    return tuple(EvField(width, mask=(1 << width) - 1) for width in widths)


def ev_expansions() -> Iterator[Entry]:
    udp, structured, srv6 = EvFormat.UDP, EvFormat.STRUCTURED, EvFormat.SRV6
    block, usid = EvField(32, 0xFCBBBB00), EvField(16, 0xE000, 0x01FF)
    for name, why, profile, ev in (
        ("udp/whole", "The EV is the source port.", EvProfile(udp, widths=(16,), fields=_whole(16)), "c123"),
        (
            "udp/ephemeral",
            "The top two bits stay set.",
            EvProfile(udp, widths=(16,), fields=(EvField(16, 0xC000, 0x3FFF),)),
            "1234",
        ),
        (
            "udp/scattered",
            "Mask bits are filled from the top.",
            EvProfile(udp, widths=(16,), fields=(EvField(16, 0xC000, 0x0A51),)),
            "b0",
        ),
        (
            "udp/clears",
            "A zero in the EV clears a bit of init.",
            EvProfile(udp, widths=(16,), fields=(EvField(16, 0xFFFF, 0x00F0),)),
            "50",
        ),
    ):
        yield _expansion(name, why, "7.4.3-1", profile, ev)
    for name, why, profile, ev in (
        (
            "structured/hops",
            "Hop 0 is leftmost.",
            EvProfile(structured, widths=(10, 8, 14), fields=_whole(10, 8, 14)),
            "aabbccdd",
        ),
        (
            "structured/short",
            "Fewer than 32 bits are left-aligned.",
            EvProfile(structured, widths=(10, 8), fields=_whole(10, 8)),
            "ffc040",
        ),
        (
            "structured/narrow",
            "A field is zero-extended to its format's width.",
            EvProfile(structured, widths=(10, 8), fields=_whole(4, 2)),
            "fc",
        ),
    ):
        yield _expansion(name, why, "9.1-1", profile, ev)
    for name, why, usids, ev in (
        ("srv6/three_hops", "A fixed block, and nine bits of each of three uSIDs.", 3, "80c06020"),
        ("srv6/full", "Six uSIDs fill the container.", 6, "ff00ff00ff00fc"),
    ):
        profile = EvProfile(srv6, widths=(32, *[16] * usids), fields=(block, *[usid] * usids))
        yield _expansion(name, why, "7.4.3-2", profile, ev)
    profile = EvProfile(srv6, widths=(32, *[16] * 6, 32, 16), fields=(block, *[usid] * 6, block, usid))
    yield _expansion(
        "srv6/srh",
        "Past 128 bits, a second container is for the SRH.",
        "7.4.3-2 9.3.5-2",
        profile,
        "0123456789abcdef",
    )
    for name, why, profile in (
        (
            "too_wide",
            "The widths add up to more than 32.",
            EvProfile(structured, widths=(17, 16), fields=_whole(8)),
        ),
        (
            "too_many_fields",
            "More fields than the format has.",
            EvProfile(udp, widths=(8,), fields=_whole(4, 4)),
        ),
        (
            "mask_too_wide",
            "A mask is wider than its field.",
            EvProfile(udp, widths=(16,), fields=(EvField(4, mask=0x1F),)),
        ),
        (
            "max_too_large",
            "A maximum needs more bits than its mask has.",
            EvProfile(udp, widths=(16,), fields=(EvField(8, mask=0x3, max=4),)),
        ),
    ):
        yield _expansion(name, why, "9.4.3-2", profile, "ffff")
