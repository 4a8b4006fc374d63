"""A sample packet of each kind, in each envelope. Adjacent fields differ, so that swapping them shows."""

from collections.abc import Callable

from mrc_conformance.vector_files.spelling import address
from mrc_spec import headers
from mrc_spec.constants import (
    DEFAULT_UDP_PORT,
    ECN_CAPABLE,
    ENDPOINT_QPN,
    FINAL_OPCODES,
    FTYPE_TIMESTAMP,
    IMMEDIATE_OPCODES,
    ONLY_OPCODES,
    WRITE_OPCODES,
    EndpointOp,
    NackReason,
    Opcode,
    Syndrome,
)
from mrc_spec.device import Dscps
from mrc_spec.headers import Bth, Ethernet, Ipv6, Srh, Udp, Vlan
from mrc_spec.packets import (
    Ack,
    EndpointRequest,
    EndpointResponse,
    Envelope,
    Nack,
    Packet,
    Probe,
    Sack,
    Write,
    ip_header,
)

DSCPS = Dscps()
REQUESTOR_QPN, RESPONDER_QPN = 0x11A1B2, 0x22C3D4
PSN, SPORT, LABEL, TIMESTAMP, PMTU = 0x123456, 0xC5A7, 0x03E91, 0x4B1D, 256
ENTROPY = LABEL << 16 | SPORT
CONTEXT_IDS = {"spdcid": REQUESTOR_QPN & 0xFFFF, "dpdcid": RESPONDER_QPN & 0xFFFF}
ENVELOPES = {
    "ipv4": "IPv4",
    "ipv6": "IPv6",
    "vlan": "IPv4 in a VLAN",
    "qinq": "IPv6 under two VLAN tags",
    "srv6": "IPv6 inside SRv6",
    "srv6_ipv4": "IPv4 inside SRv6",
    "srv6_srh_copy": "SRv6 with an SRH that only copies the address",
    "srv6_srh_further": "SRv6 with an SRH that holds a further container",
}
_MACS = bytes.fromhex("020000000101"), bytes.fromhex("020000000201")
_ADDRESSES = {4: ("192.0.2.1", "192.0.2.2"), 6: ("2001:db8::1", "2001:db8::2")}
_CONTAINER, _FURTHER = address("fcbb:bb00:1:2:3:4:5:6"), address("fcbb:bb00:7:8::")


def pattern(length: int, start: int = 0) -> bytes:
    """Returns payload bytes. None is zero, so that padding stands out, and the period is no power of two."""
    return bytes((start + place) % 163 + 1 for place in range(length))


def envelope(kind: str, dscp: int, *, reply: bool = False) -> Envelope:
    way = slice(None, None, -1 if reply else 1)
    src, dst = map(address, _ADDRESSES[4 if kind in ("ipv4", "vlan", "srv6_ipv4") else 6][way])
    ecn = 0 if dscp == DSCPS.control else ECN_CAPABLE
    vlans = {"vlan": (Vlan(100, pcp=3),), "qinq": (Vlan(200), Vlan(100, pcp=3))}.get(kind, ())
    ip, udp = ip_header(src, dst, dscp, ecn, LABEL), Udp(SPORT, DEFAULT_UDP_PORT)
    made = Envelope(Ethernet(*(_MACS if reply else _MACS[::-1])), ip, udp, vlans)
    if kind.startswith("srv6"):
        made.outer = Ipv6(address(_ADDRESSES[6][way][0]), _CONTAINER, dscp, ecn, LABEL ^ 0x5A5A)
    if kind == "srv6_srh_copy":
        made.srh, made.segments = Srh(), _CONTAINER
    elif kind == "srv6_srh_further":
        made.srh, made.segments = Srh(segments_left=1), _FURTHER
    return made


def write(
    opcode: int = Opcode.WRITE_ONLY, kind: str = "ipv6", size: int | None = None, *, stamped: bool = True
) -> Write:
    final, immediate = opcode in FINAL_OPCODES, opcode in IMMEDIATE_OPCODES
    size = (24 if final else PMTU) if size is None else size
    dmalen = size if opcode in ONLY_OPCODES else 2 * PMTU + size if final else 3 * size
    return Write(
        envelope(kind, DSCPS.trimmable),
        Bth(opcode, RESPONDER_QPN, PSN, a=int(final), ts=int(stamped)),
        headers.Meth(rqmsn=5 * immediate, msn=9),
        headers.Tseth(TIMESTAMP) if stamped else None,
        headers.Reth(0x00007F1122334000, 0x5566_7788, dmalen),
        headers.Immdt(0x99AA_BBCC) if immediate else None,
        payload=pattern(size),
    )


def _reply(opcode: Opcode, kind: str) -> tuple[Envelope, Bth]:
    return envelope(kind, DSCPS.control, reply=True), Bth(opcode, REQUESTOR_QPN, PSN)


def _entropy(around: Envelope) -> int:
    return around.flow_label << 16 | SPORT


def ack(kind: str = "ipv6") -> Ack:
    return Ack(*_reply(Opcode.ACK, kind), headers.Aeth(Syndrome.ACK, 9))


def sack(kind: str = "ipv6") -> Sack:
    """Returns a SACK of the PSNs two, three and five past cack_psn. The last of them triggered it."""
    around, bth = _reply(Opcode.SACK, kind)
    seth = headers.Seth(
        ack_psn_offset=5,
        entropy=_entropy(around),
        cack_psn=PSN,
        sack_offset=1,
        sack_bitmap=0b10110,
        **CONTEXT_IDS,
    )
    return Sack(around, bth, seth, headers.CcState(TIMESTAMP, ooo_count=3, rcvd_bytes=0x0A0B0C))


def nack(kind: str = "ipv6", reason: NackReason = NackReason.NO_RESOURCE) -> Nack:
    around, bth = _reply(Opcode.NACK, kind)
    neth = headers.Neth(reason, entropy=_entropy(around), nack_psn=PSN, tx_timestamp=TIMESTAMP, **CONTEXT_IDS)
    return Nack(around, bth, neth)


def probe(kind: str = "ipv6") -> Probe:
    peth = headers.Peth(0x6E21, tx_timestamp=TIMESTAMP, ftype=FTYPE_TIMESTAMP, **CONTEXT_IDS)
    return Probe(envelope(kind, DSCPS.trimmable), Bth(Opcode.PROBE, RESPONDER_QPN), peth)


def endpoint_request(kind: str = "ipv6", op: EndpointOp = EndpointOp.EV_PROBE) -> EndpointRequest:
    mask = 0b1101 if op is EndpointOp.PORT_STATUS else 0
    erth = headers.Erth(op, port_status_mask=mask, tx_timestamp=TIMESTAMP, ftype=FTYPE_TIMESTAMP)
    return EndpointRequest(
        envelope(kind, DSCPS.control), Bth(Opcode.ENDPOINT_REQUEST, ENDPOINT_QPN, 0x7C31), erth
    )


def endpoint_response(kind: str = "ipv6", op: EndpointOp = EndpointOp.EV_PROBE) -> EndpointResponse:
    bth = Bth(Opcode.ENDPOINT_RESPONSE, ENDPOINT_QPN, 0x7C31)
    return EndpointResponse(envelope(kind, DSCPS.control, reply=True), bth, headers.Eeth(op, TIMESTAMP))


_CONTROL: dict[Opcode, Callable[[str], Packet]] = {
    Opcode.ACK: ack,
    Opcode.SACK: sack,
    Opcode.NACK: nack,
    Opcode.PROBE: probe,
    Opcode.ENDPOINT_REQUEST: endpoint_request,
    Opcode.ENDPOINT_RESPONSE: endpoint_response,
}


def sample(opcode: Opcode, kind: str = "ipv6") -> Packet:
    return write(opcode, kind) if opcode in WRITE_OPCODES else _CONTROL[opcode](kind)


def edited(packet: Packet, **changes: dict[str, int]) -> Packet:
    """Sets fields of the packet in place. Each keyword names a header of the packet or of its envelope."""
    for name, fields in changes.items():
        header = getattr(packet, name, None) or getattr(packet.envelope, name)
        for field, value in fields.items():
            setattr(header, field, value)
    return packet
