"""MRC for scapy. Importing this module loads scapy (GPL-2.0), and binds the layers to MRC's UDP ports.

    Ether() / IP() / UDP() / MrcBTH(dqp=7, psn=1) / MrcMETH(msn=1) / MrcRETH(dmalen=5) / b"hello"

The fields are those of `mrc_spec.formats`. Runs of reserved bits are `reserved0`, `reserved1` and so on.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from scapy.config import conf
from scapy.error import warning
from scapy.fields import BitEnumField, BitField, Field, XBitField
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet

from mrc_conformance.tools.derived import layouts
from mrc_spec import checksums, headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.codec import Codec
from mrc_spec.constants import (
    DEFAULT_UDP_PORT,
    MRC_OPCODE_SPACE,
    ONLY_OPCODES,
    ROCE_UDP_PORT,
    UDP_PORTS,
    WRITE_OPCODES,
    Opcode,
)

__all__ = [
    "MrcAETH",
    "MrcBTH",
    "MrcCCState",
    "MrcEETH",
    "MrcERTH",
    "MrcImmDt",
    "MrcMETH",
    "MrcNETH",
    "MrcPETH",
    "MrcRETH",
    "MrcSETH",
    "MrcTSETH",
    "bind_port",
]

_SOURCE_PORT = 0xC000  # scapy's own default is DNS's
_IMPLIED = ("opcode", "ts", "pad")  # the BTH's fields that are worked out unless given


class _SignedBitField(BitField):  # type: ignore[misc]
    def m2i(self, pkt: Any, bits: int) -> int:
        sign: int = 1 << self.size - 1
        return (bits ^ sign) - sign


class _Aside(Field):  # type: ignore[misc]
    """A value of a layer's that has no place in its header. The layer builds and dissects it itself."""

    def __init__(self, name: str, default: int | None) -> None:
        super().__init__(name, default, fmt="0s")

    def addfield(self, pkt: Any, built: bytes, value: Any) -> bytes:
        return built

    def getfield(self, pkt: Any, rest: bytes) -> tuple[bytes, Any]:
        return rest, self.default

    def i2repr(self, pkt: Any, value: Any) -> str:
        return value.hex() if isinstance(value, bytes) and value else repr(value)

    def randval(self) -> None:
        return None


def _fields(codec: Codec[Any], implied: tuple[str, ...] = ()) -> list[Any]:
    defaults, reserved_runs, fields = codec.header(), itertools.count(), []
    for field in codec.fields:
        if field.name is None:
            fields.append(XBitField(f"reserved{next(reserved_runs)}", 0, field.width))
            continue
        default = None if field.name in implied else getattr(defaults, field.name)
        if isinstance(default, bytes):
            default = int.from_bytes(default)
        if names := layouts.value_names(codec.name, field):
            fields.append(BitEnumField(field.name, default, field.width, names))
        else:
            unsigned = XBitField if layouts.is_read_in_hex(field) else BitField
            fields.append((_SignedBitField if field.signed else unsigned)(field.name, default, field.width))
    return fields


class _Header(Packet):  # type: ignore[misc]
    codec: Codec[Any]

    def guess_payload_class(self, payload: bytes) -> Any:
        bth, depth = self, 0
        while isinstance(bth, _Header) and not isinstance(bth, MrcBTH):
            bth, depth = bth.underlayer, depth + 1
        stack = layouts.stack_of(bth.opcode, timestamped=bool(bth.ts)) if isinstance(bth, MrcBTH) else []
        if depth >= len(stack):
            return super().guess_payload_class(payload)
        layer = _LAYERS[stack[depth]]
        return layer if len(payload) >= layer.codec.size or layer is MrcEETH else conf.raw_layer


class MrcBTH(_Header):
    """The BTH, and the pad bytes and iCRC that end the packet.

    `opcode`, `ts`, `pad`, `padding` and `icrc` are worked out from the other layers unless they are given.
    The last two are bytes, as on the wire; a trimmed frame has them empty.
    """

    name = "MRC BTH"
    codec = headers.BTH
    fields_desc = (*_fields(codec, _IMPLIED), _Aside("padding", None), _Aside("icrc", None))
    _overload_fields = {UDP: {"sport": _SOURCE_PORT, "dport": DEFAULT_UDP_PORT, "chksum": 0}}  # noqa: RUF012

    def icrc_ok(self) -> bool | None:
        """Whether `icrc` is right for the packet as it now is. None if it is unset, or was cut off."""
        if self.icrc is None or len(self.icrc) < ICRC_SIZE:
            return None
        right = self._right_icrc(self._padded_body())
        return None if right is None else bool(right == self.icrc)

    def mysummary(self) -> str:
        opcode = "BTH" if self.opcode is None else "%MrcBTH.opcode%"
        return str(self.sprintf(f"MRC {opcode} qp=%MrcBTH.dqp% psn=%MrcBTH.psn%"))

    def self_build(self) -> Any:
        if all(self.getfieldval(name) is not None for name in _IMPLIED):
            return super().self_build()
        return self.clone_with(**self.fields | self._implied()).self_build()

    def do_build_payload(self) -> bytes:
        # Not in post_build, which scapy skips for a layer that it dissected.
        body, icrc = self._padded_body(), self.icrc
        if icrc is None and (icrc := self._right_icrc(body)) is None:
            warning("MRC's iCRC needs UDP straight after an IP header with no options. Leaving it zero.")
            icrc = bytes(ICRC_SIZE)
        if not isinstance(icrc, bytes):
            raise TypeError(f"icrc takes bytes, as on the wire, not {icrc!r}")
        return body + icrc

    def _following(self) -> Iterator[_Header]:
        layer = self.payload
        while isinstance(layer, _Header):
            yield layer
            layer = layer.payload

    def _implied(self) -> dict[str, int]:
        following = list(self._following())
        names = [layer.codec.name for layer in following]
        timestamped = headers.TSETH.name in names
        opcode = self.getfieldval("opcode")
        if opcode is None:
            whole_messages = (each for each in Opcode if each not in WRITE_OPCODES - ONLY_OPCODES)
            matching = (
                each for each in whole_messages if layouts.stack_of(each, timestamped=timestamped) == names
            )
            opcode = next(matching, Opcode.WRITE_ONLY)
        payload = [self, *following][-1].payload.do_build()
        pad = -len(payload) % layouts.PAD_MULTIPLE if opcode in WRITE_OPCODES else 0
        implied = {"opcode": int(opcode), "ts": int(timestamped), "pad": pad}
        return implied | {name: given for name in _IMPLIED if (given := self.getfieldval(name)) is not None}

    def _padded_body(self) -> bytes:
        padding = self.padding
        if padding is None:
            bth = headers.BTH.unpack(self.self_build(), 0)
            padding = bytes(bth.pad if bth.opcode in WRITE_OPCODES else 0)
        return bytes(self.payload.do_build() + padding)

    def _right_icrc(self, body: bytes) -> bytes | None:
        udp = self.underlayer
        ip = udp.underlayer if isinstance(udp, UDP) else None
        if not isinstance(ip, IPv6) and (not isinstance(ip, IP) or ip.options):
            return None
        # The iCRC covers both lengths, which scapy fills in only after it has built this layer.
        packet = self.self_build() + body + bytes(ICRC_SIZE)
        for layer in (udp, ip):
            packet = layer.post_build(layer.self_build(), packet)
        return checksums.icrc(packet[:-ICRC_SIZE], 4 if isinstance(ip, IP) else 6)

    @classmethod
    def dispatch_hook(cls, data: bytes = b"", *_: Any, _underlayer: Any = None, **__: Any) -> Any:
        if not isinstance(_underlayer, UDP):
            return cls
        is_whole = len(data) >= cls.codec.size
        if is_whole and (
            _underlayer.dport != ROCE_UDP_PORT or headers.BTH.unpack(data, 0).opcode in MRC_OPCODE_SPACE
        ):
            return cls
        for wanted, layer in UDP.payload_guess if is_whole else ():
            if layer is not cls and all(_underlayer.fields.get(key) == wanted[key] for key in wanted):
                return layer
        return conf.raw_layer

    def pre_dissect(self, data: bytes) -> bytes:
        return data + self._beyond_udp_length()

    def post_dissect(self, rest: bytes) -> bytes:
        icrc_start = max(self._size_as_sent() - self.codec.size - ICRC_SIZE, 0)
        pad_start = max(icrc_start - (self.pad if self.opcode in WRITE_OPCODES else 0), 0)
        self.fields |= {"padding": rest[pad_start:icrc_start], "icrc": rest[icrc_start:]}
        return rest[:pad_start]

    def post_dissection(self, pkt: Any) -> None:
        # UDP has by now added as Padding the bytes that pre_dissect took back.
        if self._beyond_udp_length() and (padding := self.getlayer(conf.padding_layer)) is not None:
            last, after = padding.underlayer, padding.payload
            last.remove_payload()
            last.add_payload(after or None)

    def _beyond_udp_length(self) -> bytes:
        """The end of a NACK whose UDP length is that of a shorter request (reading R7)."""
        udp = self.underlayer
        is_bounded_by_ip = isinstance(udp, UDP) and udp.underlayer is not None
        return udp.original[udp.len :] if is_bounded_by_ip and udp.len >= headers.UDP.size else b""

    def _size_as_sent(self) -> int:
        """From the BTH to the end of the iCRC, before a switch or a capture cut anything off."""
        udp = self.underlayer
        if not isinstance(udp, UDP):
            return len(self.original)
        ip, sizes = udp.underlayer, [len(udp.original)]
        if isinstance(ip, IP | IPv6):
            sizes.append(ip.plen if isinstance(ip, IPv6) else ip.len - ip.ihl * 4)
        if self.opcode in layouts.TRIMMABLE_OPCODES:
            sizes.append(udp.len)
        return max(sizes) - headers.UDP.size


class MrcMETH(_Header):
    name = "MRC METH"
    codec = headers.METH
    fields_desc = _fields(codec)


class MrcTSETH(_Header):
    name = "MRC TSETH"
    codec = headers.TSETH
    fields_desc = _fields(codec)


class MrcRETH(_Header):
    name = "MRC RETH"
    codec = headers.RETH
    fields_desc = _fields(codec)


class MrcImmDt(_Header):
    name = "MRC ImmDt"
    codec = headers.IMMDT
    fields_desc = _fields(codec)


class MrcAETH(_Header):
    name = "MRC AETH"
    codec = headers.AETH
    fields_desc = _fields(codec)


class MrcSETH(_Header):
    name = "MRC SETH"
    codec = headers.SETH
    fields_desc = _fields(codec)


class MrcCCState(_Header):
    name = "MRC CC_STATE"
    codec = headers.CC_STATE
    fields_desc = _fields(codec)


class MrcNETH(_Header):
    name = "MRC NETH"
    codec = headers.NETH
    fields_desc = _fields(codec)


class MrcPETH(_Header):
    name = "MRC PETH"
    codec = headers.PETH
    fields_desc = _fields(codec)


class MrcERTH(_Header):
    name = "MRC ERTH"
    codec = headers.ERTH
    fields_desc = _fields(codec)


class MrcEETH(_Header):
    """A short EETH is read as if zeros followed, and `missing_bytes` says how many (reading R24)."""

    name = "MRC EETH"
    codec = headers.EETH
    fields_desc = (*_fields(codec), _Aside("missing_bytes", 0))

    def pre_dissect(self, data: bytes) -> bytes:
        return data.ljust(self.codec.size, b"\0")

    def post_dissect(self, rest: bytes) -> bytes:
        self.fields["missing_bytes"] = max(self.codec.size - len(self.original), 0)
        return rest

    def self_build(self) -> Any:
        return super().self_build()[: self.codec.size - self.missing_bytes]


_LAYERS = {layer.codec.name: layer for layer in _Header.__subclasses__()}


def bind_port(port: int) -> None:
    """Dissects what is sent to this UDP port as MRC."""
    # In front, since the source port is entropy and may be any other protocol's.
    UDP.payload_guess = [({"dport": port}, MrcBTH), *UDP.payload_guess]


for _port in sorted(UDP_PORTS):
    bind_port(_port)
