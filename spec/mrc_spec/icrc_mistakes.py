"""The known ways to get the iCRC wrong, and which of them explain a frame's."""

import zlib
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from mrc_spec.checksums import ICRC_SIZE, PREAMBLE, icrc
from mrc_spec.decode import ip_offsets
from mrc_spec.headers import BTH, CODECS, IPV4, IPV6, UDP

_ALL_ONES = (1 << 8 * ICRC_SIZE) - 1


class Header(Enum):
    ETHERNET = "the Ethernet header"
    OUTER = "the outer SRv6 header"
    IP = "the IP header"
    UDP = "the UDP header"
    BTH = "the BTH"


class Fill(Enum):
    """What a variant field counts as in the CRC."""

    ONES = auto()
    AS_SENT = auto()
    ZEROS = auto()


class _Field(NamedTuple):
    name: str
    header: Header
    size: int  # of that header
    bits: int


_OUTER = _Field(
    "the outer SRv6 header", Header.OUTER, IPV6.size, IPV6.mask("dscp", "ecn", "flow_label", "hop_limit")
)
_AFTER_IP = (
    _Field("the UDP checksum", Header.UDP, UDP.size, UDP.mask("checksum")),
    _Field("BTH byte 4", Header.BTH, BTH.size, BTH.mask("var_res")),
)
_VARIANT_FIELDS = {
    4: (
        _Field("DSCP/ECN", Header.IP, IPV4.size, IPV4.mask("dscp", "ecn")),
        _Field("the TTL", Header.IP, IPV4.size, IPV4.mask("ttl")),
        _Field("the IP checksum", Header.IP, IPV4.size, IPV4.mask("checksum")),
        *_AFTER_IP,
    ),
    6: (
        _Field("DSCP/ECN", Header.IP, IPV6.size, IPV6.mask("dscp", "ecn")),
        _Field("the flow label", Header.IP, IPV6.size, IPV6.mask("flow_label")),
        _Field("the hop limit", Header.IP, IPV6.size, IPV6.mask("hop_limit")),
        *_AFTER_IP,
    ),
}


@dataclass(frozen=True, slots=True)
class Mistake:
    """A way to compute the iCRC. The defaults are the right way."""

    cause: str  # a clause about the iCRC
    start: Header = Header.IP
    preamble: bytes = PREAMBLE
    fill: Fill = Fill.ONES
    only: str | None = None  # the one field that `fill` applies to; the others are masked
    covers_pad: bool = True
    inverted: bool = True
    computed: bool = True
    swapped: bool = False

    def __str__(self) -> str:
        swapped = "its bytes are in reverse order" if self.swapped else ""
        return ", and ".join(filter(None, (self.cause, swapped)))


def _wrong_starts() -> list[Mistake]:
    """An engine that starts at another header often has no preamble or masks either."""
    mistakes = []
    for start in (Header.ETHERNET, Header.OUTER, Header.UDP, Header.BTH):
        for preamble, without in ((PREAMBLE, ""), (b"", " without the 8 bytes of ones")):
            masked = Mistake(f"it starts at {start.value}{without}", start, preamble)
            mistakes += [masked, replace(masked, cause=f"{masked.cause}, with no masks", fill=Fill.AS_SENT)]
            if start is Header.OUTER:
                cause = f"{masked.cause}, with masks on the inner headers only"
                mistakes.append(replace(masked, cause=cause, fill=Fill.AS_SENT, only=_OUTER.name))
    return mistakes


@cache
def known_mistakes(ip_version: int) -> tuple[Mistake, ...]:
    """For a packet whose (inner) IP header has this version."""
    names = [field.name for field in _VARIANT_FIELDS[ip_version]]
    plain = [
        Mistake("it leaves out the 8 bytes of ones before the IP header", preamble=b""),
        Mistake("it starts with 8 bytes of zeros, not ones", preamble=bytes(len(PREAMBLE))),
        *_wrong_starts(),
        Mistake("no variant field is masked", fill=Fill.AS_SENT),
        Mistake("it has neither the 8 bytes of ones nor the masks", preamble=b"", fill=Fill.AS_SENT),
        Mistake("the variant fields are masked with zeros, not ones", fill=Fill.ZEROS),
        *(Mistake(f"{name} is not masked", fill=Fill.AS_SENT, only=name) for name in names),
        *(Mistake(f"{name} is masked with zeros, not ones", fill=Fill.ZEROS, only=name) for name in names),
        Mistake("it leaves out the pad", covers_pad=False),
        Mistake("it lacks the final inversion", inverted=False),
    ]
    swapped = [replace(each, swapped=True) for each in (Mistake(""), *plain)]
    return (Mistake("it is left as zero", computed=False), *plain, *swapped)


class Icrc:
    """The iCRC of a whole frame that decodes. Ethernet padding or an FCS may follow the packet."""

    def __init__(self, frame: bytes) -> None:
        envelope, outer, ip = ip_offsets(frame)
        udp = ip + CODECS[type(envelope.ip)].size
        self._frame, self._version = frame, envelope.ip.version
        self._starts = {Header.ETHERNET: 0, Header.IP: ip, Header.UDP: udp, Header.BTH: udp + UDP.size}
        self._fields: tuple[_Field, ...] = _VARIANT_FIELDS[self._version]
        if envelope.outer:
            self._starts[Header.OUTER] = outer
            self._fields += (_OUTER,)
        self._headers_end = udp + UDP.size + BTH.size
        # By the IP length, since a trim NACK's UDP length is another packet's.
        self._offset = (ip if self._version == 4 else udp) + envelope.ip.length - ICRC_SIZE
        self._pad = BTH.unpack(frame, udp + UDP.size).pad
        self.found = frame[self._offset : self._offset + ICRC_SIZE]
        self.right = icrc(frame[ip : self._offset], self._version)

    def under(self, mistake: Mistake) -> bytes | None:
        """What the mistake makes of it. None if the frame lacks the header that it starts at."""
        if not mistake.computed:
            return bytes(ICRC_SIZE)
        if mistake.start not in self._starts:
            return None
        size = self._headers_end
        headers = int.from_bytes(self._frame[:size])
        for field in self._fields:
            bits = field.bits << 8 * (size - self._starts[field.header] - field.size)
            fill = mistake.fill if mistake.only in (None, field.name) else Fill.ONES
            if fill is Fill.ONES:
                headers |= bits
            elif fill is Fill.ZEROS:
                headers &= ~bits
        crc = zlib.crc32(mistake.preamble + headers.to_bytes(size)[self._starts[mistake.start] :])
        crc = zlib.crc32(self._frame[size : self._offset - (0 if mistake.covers_pad else self._pad)], crc)
        crc ^= 0 if mistake.inverted else _ALL_ONES
        return crc.to_bytes(ICRC_SIZE, "big" if mistake.swapped else "little")

    def wrong_values(self) -> dict[bytes, list[Mistake]]:
        """Several mistakes may give one value: a field of zeros is the same unmasked as zeroed."""
        values: dict[bytes, list[Mistake]] = {}
        for mistake in known_mistakes(self._version):
            value = self.under(mistake)
            # A mistake that this frame cannot show, such as a pad of 0 left out, is not named.
            if value is None or value == self.right or (value == self.right[::-1] and mistake.cause):
                continue
            values.setdefault(value, []).append(mistake)
        return values

    def mistakes(self) -> list[Mistake]:
        """Those that give what the frame has. It takes some 80 CRCs, so it is not for every frame."""
        return self.wrong_values().get(self.found, [])

    def frame_with(self, value: bytes) -> bytes:
        return self._frame[: self._offset] + value + self._frame[self._offset + ICRC_SIZE :]

    def explanation(self) -> str:
        """For a wrong one. Bytes are in the order of the wire."""
        cause = "; or ".join(map(str, self.mistakes())) or "none of the usual mistakes explains it"
        return f"the iCRC is {self.found.hex(' ')}, not {self.right.hex(' ')}: {cause}"
