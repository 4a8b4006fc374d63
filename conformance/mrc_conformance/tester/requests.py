"""The packets that a case sends, right or wrong, and how they become frames."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Self

from mrc_conformance.device.profile.model import Encapsulation, Profile
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tester.variation import USUAL, Variation
from mrc_spec import psn
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import (
    ECN_CAPABLE,
    ECN_CONGESTED,
    ENDPOINT_QPN,
    FTYPE_TIMESTAMP,
    FULL_MEMBER,
    WRITE_OPCODES,
    EndpointOp,
    Opcode,
)
from mrc_spec.device import Dscps, Link
from mrc_spec.encode import encode, smallest_trim, trim
from mrc_spec.headers import Bth, Eeth, Erth, Ethernet, Immdt, Ipv6, Meth, Peth, Reth, Srh, Tseth, Udp, Vlan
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

HEADERS_ONLY = 0  # as a trim size: the least that §7.5.3 lets a switch leave
WHOLE = 1 << 16  # as a trim size: re-marked, and not cut
ALL_PORTS_UP = 0xFFFF_FFFF  # under either option of reading R19
_REPLIES: dict[Opcode, type[Packet]] = {Opcode.SACK: Sack, Opcode.NACK: Nack, Opcode.ACK: Ack}


@dataclass(frozen=True)
class Trim:
    size: int
    lasthop: bool = False
    stale_length: bool = False
    dscp: int | None = None  # in place of the profile's


@dataclass(frozen=True, kw_only=True)
class Request:
    """A packet for the tester to send. Fields such as the port and DSCP get their defaults when None."""

    port: int | None = None
    dscp: int | None = None
    marked: bool = False
    timestamp: bool = True
    tsr: int = 0
    trim: Trim | None = None
    flow_label: int | None = None
    bad_icrc: bool = False
    bth: tuple[tuple[str, int], ...] = ()  # fields to overwrite
    source: bytes | None = None  # IP addresses in place of the connection's
    destination: bytes | None = None
    sport: int | None = None
    stamp: int | None = None  # the timestamp's value
    variation: Variation = USUAL

    def but(self, **changes: Any) -> Self:
        """Returns a copy with these fields changed."""
        return replace(self, **changes)

    def with_bth(self, **fields: int) -> Self:
        """Returns a copy that overwrites these BTH fields once the packet has been built."""
        return replace(self, bth=(*self.bth, *fields.items()))


@dataclass(frozen=True, kw_only=True)
class WritePacket(Request):
    index: int  # from the connection's first PSN
    opcode: int
    va: int
    r_key: int
    dmalen: int
    payload: bytes
    msn: int
    rqmsn: int | None = None  # None in a plain write
    immediate: int | None = None
    ack_request: bool = False
    rtx: bool = False


@dataclass(frozen=True, kw_only=True)
class ProbePacket(Request):
    probe_id: int


@dataclass(frozen=True, kw_only=True)
class EndpointPacket(Request):
    op: EndpointOp
    request_id: int
    as_response: bool = False
    echo: int = 0  # a response's timestamp
    port_mask: int = ALL_PORTS_UP


@dataclass(frozen=True, kw_only=True)
class Reply(Request):
    """A SACK, NACK or transport ACK for the device's requestor."""

    opcode: Opcode
    psn: int
    headers: tuple[Any, ...]
    rtx: int = 0
    about: Frame | None = None  # the request that it reflects
    udp_length: int | None = None


@dataclass(frozen=True)
class RequestPath:
    """How the tester's packets reach one of the device's QPs."""

    profile: Profile
    envelope: Encapsulation
    qpn: int
    own_qpn: int
    first_psn: int
    own_address: bytes | None = field(default=None, kw_only=True)  # to be another host than the profile's
    # The port whose addresses the QP has, and which its requests take. None means the first.
    home: int | None = field(default=None, kw_only=True)

    def addresses(self) -> tuple[bytes, bytes]:
        """Returns the tester's IP address and the device's."""
        profile = self.profile
        version = 4 if self.envelope is Encapsulation.IPV4 else 6
        if self.envelope.is_srv6 and profile.srv6:
            version = profile.srv6.inner_ip_version
        own = self.own_address or profile.tester_on(self.home).of_version(version)
        return own or b"", profile.device_on(self.home).of_version(version) or b""

    def frame(
        self, request: Request, link: Link, udp_port: int, dscps: Dscps, sport: int, random: Random
    ) -> bytes:
        """Encodes a request, and then corrupts its iCRC or trims it if the request says so."""
        envelope = self._envelope(
            request, link, Udp(request.sport or sport, udp_port), self._dscp(request, dscps), random
        )
        packet = self._packet(request, envelope, random)
        is_plain = isinstance(request, WritePacket) and request.rqmsn is None and request.immediate is None
        request.variation.apply(packet, self.profile, in_a_plain_write=is_plain)
        for name, value in request.bth:
            setattr(packet.bth, name, value)
        frame = encode(packet, udp_length=request.udp_length if isinstance(request, Reply) else None)
        if request.bad_icrc:
            wrong = int.from_bytes(frame[-ICRC_SIZE:]) ^ 1 << random.randrange(32)
            frame = frame[:-ICRC_SIZE] + wrong.to_bytes(ICRC_SIZE)
        if cut := request.trim:
            usual = dscps.trimmed_lasthop if cut.lasthop else dscps.trimmed
            dscp = usual if cut.dscp is None else cut.dscp
            frame = trim(frame, max(cut.size, smallest_trim(frame)), dscp, stale_length=cut.stale_length)
        return frame

    def _dscp(self, request: Request, dscps: Dscps) -> int:
        if request.dscp is not None:
            return request.dscp
        if isinstance(request, EndpointPacket | Reply):
            return dscps.control
        if isinstance(request, ProbePacket) and self.profile.readings.get("R10") == "control_class":
            return dscps.control
        return dscps.trimmable

    def _envelope(self, request: Request, link: Link, udp: Udp, dscp: int, random: Random) -> Envelope:
        label = random.randrange(1, 1 << 16) if request.flow_label is None else request.flow_label
        source, destination = self.addresses()
        ip = ip_header(request.source or source, request.destination or destination, dscp, ECN_CAPABLE, label)
        envelope = Envelope(
            Ethernet(link.peer_mac, link.mac), ip, udp, (Vlan(link.vlan),) if link.vlan else ()
        )
        profile = self.profile
        if self.envelope in (Encapsulation.SRV6, Encapsulation.SRV6_SRH) and profile.srv6:
            sid = profile.srv6.device_sid or profile.device_on(request.port).ipv6 or b""
            own = profile.tester_on(request.port).ipv6 or b""
            # The outer flow label differs from the inner, so that a reply shows which one it reflects
            # (reading R27).
            envelope.outer = Ipv6(own, sid, dscp, ECN_CAPABLE, label ^ 0x5A5A)
            if self.envelope is Encapsulation.SRV6_SRH:
                envelope.srh, envelope.segments = Srh(), sid
        if request.marked:
            envelope.outermost.ecn = ECN_CONGESTED
        return envelope

    def _packet(self, request: Request, envelope: Envelope, random: Random) -> Packet:
        profile = self.profile
        own_p_key = profile.p_key | FULL_MEMBER  # A limited member hears only full ones.
        control_p_key = own_p_key if profile.control_p_key is None else profile.control_p_key
        if isinstance(request, Reply):
            p_key = own_p_key if request.opcode is Opcode.ACK else control_p_key
            bth = Bth(request.opcode, self.qpn, request.psn, p_key, rtx=request.rtx)
            return _REPLIES[request.opcode](envelope, bth, *request.headers)
        # Half of the timestamps lie just below the 16-bit wrap, so that adding a service time crosses it.
        now = random.choice((random.randrange(1, 1 << 16), 0xFFFF - random.randrange(16)))
        now = now if request.stamp is None else request.stamp
        stamp = (
            {"tx_timestamp": now, "tsr": request.tsr, "ftype": FTYPE_TIMESTAMP} if request.timestamp else {}
        )
        if isinstance(request, WritePacket):
            packet_psn = psn.add(self.first_psn, request.index)
            bth = Bth(request.opcode, self.qpn, packet_psn, own_p_key, request.ack_request, request.rtx)
            bth.ts = request.timestamp and request.opcode in WRITE_OPCODES
            meth = Meth((request.rqmsn or 0) & 0xFFFF, request.msn & 0xFFFF)
            reth = Reth(request.va % (1 << 64), request.r_key, request.dmalen)
            immdt = None if request.immediate is None else Immdt(request.immediate)
            return Write(
                envelope, bth, meth, Tseth(**stamp) if bth.ts else None, reth, immdt, payload=request.payload
            )
        if isinstance(request, ProbePacket):
            peth = Peth(request.probe_id, spdcid=self.own_qpn & 0xFFFF, dpdcid=self.qpn & 0xFFFF, **stamp)
            return Probe(envelope, Bth(Opcode.PROBE, self.qpn, 0, control_p_key), peth)
        assert isinstance(request, EndpointPacket)
        bth = Bth(Opcode.ENDPOINT_REQUEST, ENDPOINT_QPN, request.request_id, control_p_key)
        if request.as_response:
            return EndpointResponse(
                envelope, replace(bth, opcode=Opcode.ENDPOINT_RESPONSE), Eeth(request.op, request.echo)
            )
        mask = request.port_mask if request.op is EndpointOp.PORT_STATUS else 0
        return EndpointRequest(envelope, bth, Erth(request.op, port_status_mask=mask, **stamp))
