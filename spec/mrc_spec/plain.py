"""A short way through the decoder for the frames that make up nearly all traffic.

They are whole writes, SACKs, ACKs and probes with at most one VLAN tag and no SRH. `decode.decode_any` reads
every frame, and gives the same for these.
"""

import struct
from collections.abc import Container
from typing import Any

from mrc_spec import constants
from mrc_spec.checksums import ICRC_SIZE, ends_in_its_icrc
from mrc_spec.codec import unpacker
from mrc_spec.constants import IMMEDIATE_OPCODES, PROTOCOL_UDP, WRITE_OPCODES, Opcode
from mrc_spec.headers import (
    AETH,
    BTH,
    CC_STATE,
    ETHERNET,
    IMMDT,
    IPV4,
    IPV6,
    METH,
    PETH,
    RETH,
    SETH,
    TSETH,
    UDP,
    VLAN,
)
from mrc_spec.packets import Ack, Envelope, Packet, Probe, Sack, Write

_new: Any = object.__new__
_UNPACK_ETHERNET = ETHERNET.unpack
_OVER_IPV4, _OVER_IPV6 = unpacker(IPV4, UDP, BTH), unpacker(IPV6, UDP, BTH)
_STAMPED, _UNSTAMPED = unpacker(METH, TSETH, RETH), unpacker(METH, RETH)
_SACK_HEADERS = unpacker(SETH, CC_STATE)
_ETH_SIZE, _IPV4_SIZE, _IPV6_SIZE = ETHERNET.size, IPV4.size, IPV6.size
_TRANSPORT_SIZE = UDP.size + BTH.size
_STAMPED_SIZE, _UNSTAMPED_SIZE = METH.size + TSETH.size + RETH.size, METH.size + RETH.size
_SACK_SIZE = SETH.size + CC_STATE.size
_IPV4, _IPV6, _VLAN = constants.ETHERTYPE_IPV4, constants.ETHERTYPE_IPV6, constants.ETHERTYPE_VLAN
_INNER = {constants.PROTOCOL_IPV4: _IPV4, constants.PROTOCOL_IPV6: _IPV6}
_WRITES, _IMMEDIATES = frozenset(map(int, WRITE_OPCODES)), frozenset(map(int, IMMEDIATE_OPCODES))
_SACK, _ACK, _PROBE = int(Opcode.SACK), int(Opcode.ACK), int(Opcode.PROBE)


def decode_plain(
    frame: bytes, udp_ports: Container[int] | None, uncaptured: int, icrc_ok: bool | None = None
) -> Packet | None:
    """None for any other frame. `icrc_ok` is for a caller that has checked it already."""
    try:
        envelope = _new(Envelope)
        envelope.eth = eth = _UNPACK_ETHERNET(frame, 0)
        envelope.vlans, envelope.outer, envelope.srh, envelope.segments = (), None, None, b""
        ethertype, start = eth.ethertype, _ETH_SIZE
        if ethertype == _VLAN:
            envelope.vlans = (VLAN.unpack(frame, start),)
            ethertype, start = envelope.vlans[0].ethertype, start + VLAN.size
        if ethertype == _IPV6:
            ip, udp, bth = _OVER_IPV6(frame, start)
            if ip.next_header in _INNER and ip.version == 6:
                envelope.outer, ethertype, start = ip, _INNER[ip.next_header], start + _IPV6_SIZE
                if ethertype == _IPV6:
                    ip, udp, bth = _OVER_IPV6(frame, start)
        if ethertype == _IPV6:
            offset = start + _IPV6_SIZE
            end = offset + ip.length
            if ip.next_header != PROTOCOL_UDP or ip.version != 6:
                return None
        elif ethertype == _IPV4:
            ip, udp, bth = _OVER_IPV4(frame, start)
            offset, end = start + _IPV4_SIZE, start + ip.length
            if (
                ip.protocol != PROTOCOL_UDP
                or ip.version != 4
                or ip.ihl != 5
                or ip.flags & 1
                or ip.fragment_offset
            ):
                return None
            if int.from_bytes(frame[start:offset]) % 0xFFFF:  # its checksum
                return None
        else:
            return None
        if udp.length != end - offset or end > len(frame) + uncaptured:
            return None
        if (udp_ports is not None and udp.dport not in udp_ports) or (
            envelope.outer and envelope.outer.length != end - start
        ):
            return None
        envelope.ip, envelope.udp = ip, udp

        offset += _TRANSPORT_SIZE
        payload_end, opcode = end - ICRC_SIZE, bth.opcode
        if opcode in _WRITES:
            packet = write = _new(Write)
            if bth.ts:
                write.meth, write.tseth, write.reth = _STAMPED(frame, offset)
                offset += _STAMPED_SIZE
            else:
                (write.meth, write.reth), write.tseth = _UNSTAMPED(frame, offset), None
                offset += _UNSTAMPED_SIZE
            write.immdt = None
            if opcode in _IMMEDIATES:
                write.immdt = IMMDT.unpack(frame, offset)
                offset += IMMDT.size
            payload_end -= bth.pad
        elif opcode == _SACK:
            packet = sack = _new(Sack)
            sack.seth, sack.cc_state = _SACK_HEADERS(frame, offset)
            offset += _SACK_SIZE
        elif opcode == _ACK:
            packet = ack = _new(Ack)
            ack.aeth = AETH.unpack(frame, offset)
            offset += AETH.size
        elif opcode == _PROBE:
            packet = probe = _new(Probe)
            probe.peth = PETH.unpack(frame, offset)
            offset += PETH.size
        else:
            return None
    except struct.error:
        return None
    if offset > payload_end:
        return None
    packet.envelope, packet.bth, packet.payload = envelope, bth, frame[offset:payload_end]
    if icrc_ok is None and end <= len(frame):
        icrc_ok = ends_in_its_icrc(frame, start, end, ip.version)
    packet.icrc_ok = icrc_ok
    return packet  # type: ignore[no-any-return]
