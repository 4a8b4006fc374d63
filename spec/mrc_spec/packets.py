"""Whole frames as typed records: an envelope, a BTH, and the headers that the opcode calls for."""

from dataclasses import dataclass, field
from typing import ClassVar

from mrc_spec.constants import FTYPE_TIMESTAMP, NOMINAL_HEADER_SIZE
from mrc_spec.headers import (
    IPV4,
    Aeth,
    Bth,
    CcState,
    Eeth,
    Erth,
    Ethernet,
    Immdt,
    Ipv4,
    Ipv6,
    Meth,
    Neth,
    Peth,
    Reth,
    Seth,
    Srh,
    Tseth,
    Udp,
    Vlan,
)


@dataclass(slots=True)
class Envelope:
    """Everything before the BTH. `outer` and `srh` are present under SRv6."""

    eth: Ethernet
    ip: Ipv4 | Ipv6
    udp: Udp
    vlans: tuple[Vlan, ...] = ()
    outer: Ipv6 | None = None
    srh: Srh | None = None
    segments: bytes = b""  # what follows the SRH's fixed part

    @property
    def outermost(self) -> Ipv4 | Ipv6:
        """The header whose DSCP and ECN count (reading R27)."""
        return self.outer or self.ip

    @property
    def flow_label(self) -> int:
        return self.ip.flow_label if isinstance(self.ip, Ipv6) else 0


def ip_header(src: bytes, dst: bytes, dscp: int, ecn: int = 0, flow_label: int = 0) -> Ipv4 | Ipv6:
    """A header of the family that the addresses belong to. IPv4 has no room for the flow label."""
    return Ipv4(src, dst, dscp, ecn) if len(src) == 4 else Ipv6(src, dst, dscp, ecn, flow_label)


@dataclass(slots=True)
class Packet:
    STACK: ClassVar[tuple[str, ...]] = ()  # the attributes that hold the headers after the BTH

    envelope: Envelope
    bth: Bth
    # Without the pad. On a control packet, whatever follows its headers.
    payload: bytes = field(default=b"", kw_only=True)
    # Set by the decoder; None where the iCRC was trimmed off or not captured.
    icrc_ok: bool | None = field(default=None, kw_only=True, compare=False)

    @property
    def nominal_size(self) -> int:
        """What the packet counts for in rcvd_bytes and in the congestion window (§8.3.1)."""
        return self.envelope.udp.length + NOMINAL_HEADER_SIZE


@dataclass(slots=True)
class Write(Packet):
    STACK = ("meth", "tseth", "reth", "immdt")
    meth: Meth
    tseth: Tseth | None
    reth: Reth
    immdt: Immdt | None
    # Set by the decoder and the encoder. It includes what a capture has cut off.
    payload_size: int = field(default=0, kw_only=True, compare=False, repr=False)


@dataclass(slots=True)
class Trimmed(Packet):
    """What a switch left of a request: each header is present if it survived whole."""

    STACK = ("meth", "tseth", "reth", "immdt", "peth")
    meth: Meth | None = None
    tseth: Tseth | None = None
    reth: Reth | None = None
    immdt: Immdt | None = None
    peth: Peth | None = None
    stale_length: bool = False  # the outermost IP length is still the original's (reading R26)

    @property
    def only_remarked(self) -> bool:
        """Whether it was short enough to be left whole, so that only its DSCP shows the trim."""
        ip = self.envelope.ip
        header = IPV4.size if isinstance(ip, Ipv4) else 0
        return not self.stale_length and ip.length - header >= self.envelope.udp.length


@dataclass(slots=True)
class Ack(Packet):
    """A transport ACK or NAK."""

    STACK = ("aeth",)
    aeth: Aeth


@dataclass(slots=True)
class Sack(Packet):
    STACK = ("seth", "cc_state")
    seth: Seth
    cc_state: CcState


@dataclass(slots=True)
class Nack(Packet):
    STACK = ("neth",)
    neth: Neth


@dataclass(slots=True)
class Probe(Packet):
    STACK = ("peth",)
    peth: Peth


@dataclass(slots=True)
class EndpointRequest(Packet):
    STACK = ("erth",)
    erth: Erth


@dataclass(slots=True)
class EndpointResponse(Packet):
    STACK = ("eeth",)
    eeth: Eeth
    # The decoder takes a short EETH as if zeros followed, and says so here (reading R24).
    missing_bytes: int = 0


@dataclass(slots=True)
class Foreign(Packet):
    """Any other opcode. All that lies between the BTH and the iCRC is the payload."""


def timestamp_of(packet: Packet) -> Tseth | Peth | Erth | None:
    """The header that carries a request's timestamp, if it has one."""
    header: Tseth | Peth | Erth | None
    if type(packet) is Write:
        header = packet.tseth
    elif type(packet) is Trimmed:
        header = packet.tseth or packet.peth
    elif type(packet) is Probe:
        header = packet.peth
    elif type(packet) is EndpointRequest:
        header = packet.erth
    else:
        return None
    return header if header and header.ftype == FTYPE_TIMESTAMP else None
