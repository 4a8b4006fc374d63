"""Frames that a responder must reject, each the first on its connection, with the allowed reactions."""

from collections.abc import Iterator, Mapping

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.samples import PMTU, PSN, edited
from mrc_conformance.tools.vectors.making.stage import TranscriptRecorder
from mrc_conformance.vector_files.spelling import Entry, vector
from mrc_spec import catalogue, headers, psn
from mrc_spec.checksums import ICRC_SIZE, icrc
from mrc_spec.constants import Opcode
from mrc_spec.encode import encode
from mrc_spec.packets import Foreign, Packet, Write

_REGION = 1024
_DROP, _OUT_OF_WINDOW = "drop", "nack_psn_oor_window"
_INVALID, _ACCESS, _OPERATIONAL = (
    "nak_invalid_request",
    "nak_remote_access_error",
    "nak_remote_operational_error",
)


class _Target:
    def __init__(self) -> None:
        stage = TranscriptRecorder()
        self.qpn = stage.as_an_endpoint("ipv6", pmtu=PMTU, receive_psn=PSN)
        self.r_key, self.address = stage.region(_REGION)
        self.read_only = stage.region(_REGION, remote_write=False)
        self.setup = stage.setup

    def write(
        self, opcode: int = Opcode.WRITE_ONLY, size: int | None = None, **changes: dict[str, int]
    ) -> Packet:
        packet = samples.write(opcode, size=size)
        packet.bth.dqp, packet.bth.a = self.qpn, 1
        packet.meth.msn, packet.meth.rqmsn = 1, int(packet.immdt is not None)
        packet.reth.r_key, packet.reth.va = self.r_key, self.address
        return edited(packet, **changes)

    def foreign(self, opcode: int, body: bytes) -> Packet:
        like = self.write(bth={"opcode": opcode, "ts": 0})
        return Foreign(like.envelope, like.bth, payload=body)


def _entry(
    name: str,
    why: str,
    requirements: str,
    frame: Packet | bytes,
    *reactions: str,
    readings: Mapping[str, str] = {},
) -> Entry:
    """Returns the vector for an invalid frame.

    If it depends on a reading, `reactions` follow the order of that reading's options. A draft that settles
    the reading leaves only one of them.
    """
    for reading in map(catalogue.readings().__getitem__, readings):
        if reading.settled and len(reactions) > 1:
            reactions = (reactions[reading.options.index(reading.settled)],)
    data = frame if isinstance(frame, bytes) else encode(frame)
    return vector(f"invalid/{name}", why, requirements, readings, reactions=list(reactions), bytes=data.hex())


def _bad_icrcs(target: _Target) -> Iterator[Entry]:
    good = encode(target.write(size=23))
    body, right, ip = good[:-ICRC_SIZE], good[-ICRC_SIZE:], headers.ETHERNET.size
    for name, why, frame in (
        ("one_bit", "One bit of the iCRC is wrong.", body + (int.from_bytes(right) ^ 1).to_bytes(ICRC_SIZE)),
        ("big_endian", "The iCRC is in the wrong byte order.", body + right[::-1]),
        ("zero", "The iCRC was never filled in.", body + bytes(ICRC_SIZE)),
        ("without_the_pad", "The iCRC leaves out the pad.", body + icrc(body[ip:-1], 6)),
        (
            "payload_damaged",
            "A bit of the payload changed on the way.",
            body[:-2] + bytes([body[-2] ^ 1, 0]) + right,
        ),
    ):
        yield _entry(f"icrc/{name}", why, "6.3.1-1 6.2.2.1-1", frame, _DROP)


def _dropped(target: _Target) -> Iterator[Entry]:
    for name, why, bth in (
        ("tver/1", "The transport version is 1.", {"tver": 1}),
        ("tver/15", "The transport version is 15.", {"tver": 15}),
        ("p_key/other", "The P_Key is another partition's.", {"p_key": 0x8001}),
        ("p_key/zero", "The P_Key is the invalid one.", {"p_key": 0}),
        (
            "qpn/high_bits",
            "The QPN differs only above the 16 bits of a context id.",
            {"dqp": target.qpn ^ 1 << 23},
        ),
    ):
        yield _entry(name, why, "6.3.1-1", target.write(bth=bth), _DROP)
    for name, ahead in (("just_past", psn.MPR_UNIT), ("farthest_past", psn.HALF - 1)):
        why, frame = (
            f"The PSN is {ahead} past ePSN, in a window of 128.",
            target.write(bth={"psn": psn.add(PSN, ahead)}),
        )
        yield _entry(f"window/{name}", why, "6.3.1-6", frame, _DROP, _OUT_OF_WINDOW, readings={"R2": ""})


def _opcodes(target: _Target) -> Iterator[Entry]:
    model = target.write()
    assert isinstance(model, Write)
    reth, meth = headers.RETH.pack(model.reth), headers.METH.pack(model.meth)
    for name, opcode, body in (
        ("send_only", 0xC4, meth + model.payload),
        ("read_request", 0xCC, meth + reth),
        ("fetch_and_add", 0xD4, meth + reth + bytes(12)),
        ("reserved", 0xDF, meth + reth),
    ):
        why = f"Opcode 0x{opcode:02X} is in MRC's range, and not one of its twelve."
        yield _entry(f"opcode/{name}", why, "6.3.5-1", target.foreign(opcode, body), _INVALID)
    why, rc = "An RC write, whose opcode is outside MRC's range.", target.foreign(0x0A, reth + model.payload)
    yield _entry("opcode/rc_write", why, "6.3.5-1", rc, _DROP, _INVALID, readings={"R16": ""})


def _lengths(target: _Target) -> Iterator[Entry]:
    for opcode, size in (
        (Opcode.WRITE_ONLY, PMTU + 4),
        (Opcode.WRITE_FIRST, PMTU - 4),
        (Opcode.WRITE_FIRST, PMTU + 4),
        (Opcode.WRITE_MIDDLE, PMTU - 4),
        (Opcode.WRITE_LAST, 0),
        (Opcode.WRITE_LAST, PMTU + 4),
    ):
        why, name = f"A payload of {size} bytes, at PMTU {PMTU}.", f"length/{opcode.name.lower()}/{size}"
        yield _entry(name, why, "6.3.5-3", target.write(opcode, size), _INVALID)
    for dmalen in (20, 28):
        why, frame = (
            f"An Only packet of 24 bytes, with dmalen {dmalen}.",
            target.write(size=24, reth={"dmalen": dmalen}),
        )
        yield _entry(f"dmalen/{dmalen}", why, "6.3.5-4", frame, _INVALID, readings={"R12": ""})


def _accesses(target: _Target) -> Iterator[Entry]:
    key, address = target.read_only
    for name, why, reth in (
        ("r_key", "The R_Key was never given out.", {"r_key": target.r_key ^ 1}),
        ("permission", "The region does not allow remote writes.", {"r_key": key, "va": address}),
        ("before_the_start", "It starts one byte before the region.", {"va": target.address - 1}),
        ("past_the_end", "It ends one byte past the region.", {"va": target.address + _REGION - 23}),
        ("address_wraps", "Its address and length wrap past 2^64.", {"va": (1 << 64) - 8}),
    ):
        yield _entry(f"access/{name}", why, "6.3.5-2 6.2.2.2-5", target.write(size=24, reth=reth), _ACCESS)
    why = "An empty WriteIMM, with no receive posted."
    yield _entry("no_receive", why, "6.3.3-2", target.write(Opcode.WRITE_ONLY_IMM, 0), _OPERATIONAL)


def invalid_frames() -> Iterator[Entry]:
    target = _Target()
    for kind in (_bad_icrcs, _dropped, _opcodes, _lengths, _accesses):
        yield from (each | {"setup": target.setup} for each in kind(target))
