"""The MRC frames that a switch is sent."""

import struct
from dataclasses import dataclass
from enum import Enum, auto

from mrc_conformance.device.profile.model import Profile
from mrc_spec import constants, headers
from mrc_spec.checksums import internet_checksum
from mrc_spec.constants import ECN_CAPABLE, NackReason, Opcode, Syndrome
from mrc_spec.decode import ip_offsets
from mrc_spec.device import Link
from mrc_spec.encode import encode, smallest_trim, trim
from mrc_spec.headers import CODECS, Bth, Ipv6
from mrc_spec.packets import Ack, Envelope, Nack, Packet, Probe, Sack, Write, ip_header

_PATTERN = bytes(range(256)) * 36
_WRITE_OVERHEAD = 8 + 12 + 4 + 4 + 16 + 4  # UDP, BTH, METH, TSETH, RETH, iCRC
_UDP_CHECKSUM_OFFSET = 6


@dataclass(frozen=True)
class SwitchFlow:
    """A frame's destination and entropy. With a uSID `container`, `to` is the inner destination.

    If `sport` or `label` is None, the wire uses a value that is fixed for the case.
    """

    to: bytes
    container: bytes | None = None
    segments: tuple[bytes, ...] = ()  # of the SRH, as they are stored
    segments_left: int = 0
    sport: int | None = None
    label: int | None = None
    missing_segments: int = 0  # that the SRH's Last Entry counts, and its length does not


class FrameKind(Enum):
    WRITE = auto()
    TRIMMED_WRITE = auto()  # by a switch upstream
    PROBE = auto()
    SACK = auto()
    ACK = auto()
    TRIM_NACK = auto()


@dataclass(frozen=True)
class Load:
    """What a frame carries, and its DSCP, ECN and hop limit."""

    dscp: int
    kind: FrameKind = FrameKind.WRITE
    size: int = 256  # of a write's payload
    ecn: int = ECN_CAPABLE
    hops: int = 64
    rtx: bool = False
    udp_checksum: bool | None = None  # None sends a zero checksum, unless the switch is known to drop those


def _packet(envelope: Envelope, load: Load, bth: Bth) -> Packet:
    match load.kind:
        case FrameKind.PROBE:
            bth.opcode = Opcode.PROBE
            return Probe(envelope, bth, headers.Peth(probe_id=1))
        case FrameKind.SACK:
            bth.opcode = Opcode.SACK
            return Sack(envelope, bth, headers.Seth(cack_psn=bth.psn), headers.CcState())
        case FrameKind.ACK:
            bth.opcode = Opcode.ACK
            return Ack(envelope, bth, headers.Aeth(Syndrome.ACK, 1))
        case FrameKind.TRIM_NACK:
            bth.opcode = Opcode.NACK
            return Nack(envelope, bth, headers.Neth(NackReason.TRIMMED, nack_psn=bth.psn))
    bth.opcode, bth.ts, bth.a, bth.rtx = Opcode.WRITE_ONLY, 1, 1, load.rtx
    reth, payload = headers.Reth(0x1000, 0x100, load.size), _PATTERN[: load.size]
    return Write(envelope, bth, headers.Meth(msn=1), headers.Tseth(0x1234), reth, None, payload=payload)


def _envelope(profile: Profile, link: Link, flow: SwitchFlow, load: Load) -> Envelope:
    source = profile.tester.of_version(4 if len(flow.to) == 4 else 6)
    assert source and flow.sport is not None and flow.label is not None
    ip = ip_header(source, flow.to, load.dscp, load.ecn, flow.label)
    vlans = (headers.Vlan(link.vlan),) if link.vlan else ()
    envelope = Envelope(
        headers.Ethernet(link.peer_mac, link.mac), ip, headers.Udp(flow.sport, profile.udp_port), vlans
    )
    if flow.container:
        assert profile.tester.ipv6
        envelope.outer = Ipv6(profile.tester.ipv6, flow.container, load.dscp, load.ecn, flow.label, load.hops)
        if ip.ecn == constants.ECN_CONGESTED:
            ip.ecn = ECN_CAPABLE  # a switch upstream marked the outer header alone
    elif isinstance(ip, Ipv6):
        ip.hop_limit = load.hops
    else:
        ip.ttl = load.hops
    if flow.segments:
        envelope.srh = headers.Srh(flow.segments_left, len(flow.segments) - 1 + flow.missing_segments)
        envelope.segments = b"".join(flow.segments)
    return envelope


def _with_udp_checksum(frame: bytes) -> bytes:
    envelope, _, ip_start = ip_offsets(frame)
    ip = envelope.ip
    start = ip_start + CODECS[type(ip)].size
    pseudo_header = ip.src + ip.dst + struct.pack(">HH", constants.PROTOCOL_UDP, envelope.udp.length)
    checksum = internet_checksum(pseudo_header + frame[start:]) or 0xFFFF
    place = start + _UDP_CHECKSUM_OFFSET
    return frame[:place] + checksum.to_bytes(2) + frame[place + 2 :]


def build(profile: Profile, link: Link, flow: SwitchFlow, load: Load, qpn: int, serial: int) -> bytes:
    """Returns the frame's bytes. `qpn` and `serial`, its PSN, are the tag that identifies it."""
    packet = _packet(
        _envelope(profile, link, flow, load), load, Bth(dqp=qpn, psn=serial, p_key=profile.p_key)
    )
    frame = encode(
        packet, udp_length=_WRITE_OVERHEAD + load.size if load.kind is FrameKind.TRIM_NACK else None
    )
    if load.udp_checksum:
        frame = _with_udp_checksum(frame)
    if load.kind is FrameKind.TRIMMED_WRITE:
        return trim(frame, max(profile.limits.trim_size, smallest_trim(frame)), profile.dscp.trimmed)
    return frame
