"""A whole MRC frame in Construct, from Ethernet to the iCRC.

    fields = FRAME.parse(data)
    fields.bth.psn += 1
    fields.icrc = None
    data = FRAME.build(fields)

A header that the frame lacks is None. `build` sends each field as given, writes reserved bits as zero, and
computes the iCRC if that is None. Trimmed frames and short EETHs (reading R24) are left to `decode`.
"""

from io import BytesIO
from typing import Any

from construct import Bytes, Check, Default, If, RepeatUntil, Struct, Switch, Tell, this

from mrc_spec import constants, formats
from mrc_spec.checksums import ICRC_SIZE, icrc
from mrc_spec.constants import IMMEDIATE_OPCODES, VLAN_ETHERTYPES, WRITE_OPCODES, Opcode

_BY_ETHERTYPE = {constants.ETHERTYPE_IPV4: formats.IPV4, constants.ETHERTYPE_IPV6: formats.IPV6}
_BY_PROTOCOL = {constants.PROTOCOL_IPV4: formats.IPV4, constants.PROTOCOL_IPV6: formats.IPV6}


def _ethertype(frame: Any) -> Any:
    return (frame["vlans"][-1] if frame["vlans"] else frame["eth"])["ethertype"]


def _protocol(ip: Any) -> Any:
    return ip["protocol"] if ip["version"] == 4 else ip["next_header"]


def _tunnelled(frame: Any) -> Any:
    """Returns the protocol that follows the first IP header and its SRH."""
    return frame["srh"]["next_header"] if frame["srh"] else _protocol(frame["ip"])


def _if(condition: Any, header: Any) -> Any:
    """Like Construct's If, but `build` lets the member be left out."""
    return Default(If(condition, header), None)


def _for_opcodes(*opcodes: int, header: Any) -> Any:
    return _if(lambda frame: frame["bth"]["opcode"] in opcodes, header)


def _pad_size(frame: Any) -> Any:
    return frame["bth"]["pad"] if frame["bth"]["opcode"] in WRITE_OPCODES else 0


def _payload_size(frame: Any) -> Any:
    """Goes by the IP length, since Ethernet may add padding, and a trim NACK's UDP length is not its own."""
    ip = frame["ip"]
    end = frame["_ip_start"] + ip["length"] + (formats.IPV6.sizeof() if ip["version"] == 6 else 0)
    return end - frame["_payload_start"] - _pad_size(frame) - ICRC_SIZE


class _Icrc(Bytes):  # type: ignore[misc]
    """Four bytes which, if None, are computed from what has been built so far."""

    def __init__(self) -> None:
        super().__init__(ICRC_SIZE)
        self.flagbuildnone = True

    def _build(self, given: bytes | None, stream: BytesIO, frame: Any, path: str) -> Any:
        # Under SRv6 the iCRC starts at the inner IP header.
        ip = frame["inner_ip"] or frame["ip"]
        start = frame["_inner_start"] if frame["inner_ip"] else frame["_ip_start"]
        return super()._build(given or icrc(stream.getvalue()[start:], ip["version"]), stream, frame, path)


FRAME = Struct(
    "eth" / formats.ETHERNET,
    "vlans"
    / _if(
        lambda frame: frame["eth"]["ethertype"] in VLAN_ETHERTYPES,
        RepeatUntil(lambda tag, tags, frame: tag["ethertype"] not in VLAN_ETHERTYPES, formats.VLAN),
    ),
    Check(lambda frame: _ethertype(frame) in _BY_ETHERTYPE),
    "_ip_start" / Tell,
    "ip" / Switch(_ethertype, _BY_ETHERTYPE),
    "srh" / _if(lambda frame: _protocol(frame["ip"]) == constants.PROTOCOL_ROUTING, formats.SRH),
    "segments" / _if(this.srh, Bytes(this.srh.length * 8)),
    "_inner_start" / Tell,
    "inner_ip" / Default(Switch(_tunnelled, _BY_PROTOCOL), None),
    Check(lambda frame: _protocol(frame["inner_ip"] or frame["ip"]) == constants.PROTOCOL_UDP),
    "udp" / formats.UDP,
    "bth" / formats.BTH,
    "meth" / _for_opcodes(*WRITE_OPCODES, header=formats.METH),
    "tseth" / _for_opcodes(*WRITE_OPCODES, header=If(this.bth.ts, formats.TSETH)),
    "reth" / _for_opcodes(*WRITE_OPCODES, header=formats.RETH),
    "immdt" / _for_opcodes(*IMMEDIATE_OPCODES, header=formats.IMMDT),
    "aeth" / _for_opcodes(Opcode.ACK, header=formats.AETH),
    "seth" / _for_opcodes(Opcode.SACK, header=formats.SETH),
    "cc_state" / _for_opcodes(Opcode.SACK, header=formats.CC_STATE),
    "neth" / _for_opcodes(Opcode.NACK, header=formats.NETH),
    "peth" / _for_opcodes(Opcode.PROBE, header=formats.PETH),
    "erth" / _for_opcodes(Opcode.ENDPOINT_REQUEST, header=formats.ERTH),
    "eeth" / _for_opcodes(Opcode.ENDPOINT_RESPONSE, header=formats.EETH),
    "_payload_start" / Tell,
    "payload" / Default(Bytes(_payload_size), b""),
    "padding" / Default(Bytes(_pad_size), lambda frame: bytes(_pad_size(frame))),
    "icrc" / _Icrc(),
)


def headers_after_bth(opcode: int, ts: int) -> list[str]:
    """Returns the names of the headers that FRAME puts between a BTH with these fields and the payload."""
    names = [member.name for member in FRAME.subcons]
    members = FRAME.subcons[names.index("bth") + 1 : names.index("_payload_start")]
    return [member.name for member in members if member.sizeof(bth={"opcode": opcode, "ts": ts})]
