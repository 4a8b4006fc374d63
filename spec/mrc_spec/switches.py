"""How a switch is configured. A profile and the device protocol spell it the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from mrc_spec.device import Capability
from mrc_spec.evs import SEGMENT_SIZE

Egress = tuple[int, ...]  # one port, or the members of a LAG
USID_SIZE = 2
MOST_USIDS = 6  # in a container, as §9.3.5 has it; F1616 has room for a seventh


class UsidFormat(StrEnum):
    F3216 = "f3216"
    F1616 = "f1616"


class Flavour(StrEnum):
    PSP = "psp"
    USD = "usd"


class Moment(StrEnum):
    ENQUEUE = "enqueue"
    DEQUEUE = "dequeue"


@dataclass(frozen=True, slots=True)
class Route:
    to: bytes
    egress: Egress


@dataclass(frozen=True, slots=True)
class EcmpGroup:
    to: bytes
    egresses: tuple[Egress, ...]


@dataclass(frozen=True, slots=True)
class HopValue:
    value: int
    egress: Egress


@dataclass(frozen=True, slots=True)
class HopField:
    """`offset` counts bits from the top of the EV, which has 32 over IPv6 and 16 over IPv4 (§9.1)."""

    to: bytes
    offset: int
    width: int
    egresses: tuple[HopValue, ...]

    @property
    def ev_width(self) -> int:
        return 16 if len(self.to) == 4 else 32

    @property
    def shift(self) -> int:
        return self.ev_width - self.offset - self.width


@dataclass(frozen=True, slots=True)
class Usid:
    """A uN has no egress. A uA has one, and so has the uSID of a neighbour."""

    usid: int
    egress: Egress = ()
    flavours: tuple[Flavour, ...] = ()


@dataclass(frozen=True)
class UsidBlock:
    block: bytes  # a whole address, zero after the block
    format: UsidFormat = UsidFormat.F3216
    un: tuple[Usid, ...] = ()
    ua: tuple[Usid, ...] = ()
    next: tuple[Usid, ...] = ()  # other nodes' uSIDs, which the switch has routes to
    srh: bool = True
    unknown: int = 0x7BAD  # a uSID that it has no entry for

    @cached_property
    def prefix(self) -> bytes:
        return self.block[: 4 if self.format is UsidFormat.F3216 else 2]

    @property
    def own(self) -> tuple[Usid, ...]:
        return (*self.un, *self.ua)

    @cached_property
    def own_by_usid(self) -> dict[int, Usid]:
        return {each.usid: each for each in reversed(self.own)}

    def container(self, usids: Iterable[int]) -> bytes:
        return (self.prefix + b"".join(usid.to_bytes(USID_SIZE) for usid in usids)).ljust(SEGMENT_SIZE, b"\0")

    def active_in(self, container: bytes) -> int:
        start = len(self.prefix)
        return int.from_bytes(container[start : start + USID_SIZE])

    def usids_in(self, container: bytes) -> list[int]:
        """Every place, the empty ones too."""
        starts = range(len(self.prefix), SEGMENT_SIZE, USID_SIZE)
        return [int.from_bytes(container[start : start + USID_SIZE]) for start in starts]


@dataclass(frozen=True, slots=True)
class Trimming:
    size: int  # of the frame, without its FCS
    margin: int = 4
    last_hop_ports: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Ecn:
    min_bytes: int
    max_bytes: int
    at: Moment = Moment.DEQUEUE
    averaged: bool = False  # it goes by an average of the depth


@dataclass(frozen=True, slots=True)
class SwitchConfig:
    routes: tuple[Route, ...] = ()
    ecmp: tuple[EcmpGroup, ...] = ()
    hop_fields: tuple[HopField, ...] = ()
    usid_blocks: tuple[UsidBlock, ...] = ()
    trimming: Trimming | None = None
    ecn: Ecn | None = None
    limit_bytes: int | None = None  # of each egress queue
    port_high: bool = False  # the UDP source port is the top half of a structured EV (reading R4)

    @property
    def capabilities(self) -> frozenset[Capability]:
        sections = {
            Capability.ECMP: self.ecmp,
            Capability.STRUCTURED_EV: self.hop_fields,
            Capability.SRV6: self.usid_blocks,
            Capability.TRIMMING: self.trimming,
        }
        return frozenset(name for name, section in sections.items() if section)

    @property
    def destinations(self) -> list[bytes]:
        return [each.to for table in (self.routes, self.ecmp, self.hop_fields) for each in table]

    def egresses(self) -> Iterator[Egress]:
        yield from (route.egress for route in self.routes)
        yield from (egress for group in self.ecmp for egress in group.egresses)
        yield from (each.egress for field in self.hop_fields for each in field.egresses)
        yield from (each.egress for block in self.usid_blocks for each in (*block.ua, *block.next))

    def block_of(self, address: bytes) -> UsidBlock | None:
        for block in self.usid_blocks:
            if address.startswith(block.prefix) and len(address) == SEGMENT_SIZE:
                return block
        return None
