"""The header fields that a lawful peer or network may set as it likes.

Each case draws its own values, so that a device cannot pass by agreeing with the tester's habits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from mrc_conformance.device.profile.model import Profile
from mrc_spec.constants import ECN_CAPABLE, ECN_CONGESTED, FULL_MEMBER, IMMEDIATE_OPCODES
from mrc_spec.headers import Ipv4
from mrc_spec.packets import Ack, EndpointRequest, Nack, Packet, Probe, Write

_HOPS_FOR_ROUTERS = 32


class FreeField(NamedTuple):
    words: str  # for a report, with a place for the value
    usual: int
    edges: tuple[int, ...]
    between: bool = False  # Every value between the edges is lawful too.


FREE_FIELDS = {
    "ipv4_id": FreeField("an IPv4 identification of {:#06x}", 0, (1, 0xFFFF), between=True),
    "hops": FreeField("a TTL or hop limit of {}", 64, (1, 255), between=True),
    "ecn": FreeField("an ECN field of {}", ECN_CAPABLE, (0, 1)),
    "label_top": FreeField("{:#x} in the flow label's top four bits", 0, (1, 0xF), between=True),
    "port_top": FreeField("{} in the UDP source port's top two bits", 3, (1, 2)),
    "srh_tag": FreeField("an SRH tag of {:#06x}", 0, (1, 0xFFFF), between=True),
    "migrated": FreeField("BTH.m {} in writes and transport ACKs", 0, (1,)),
    "solicited": FreeField("BTH.se {} in a WriteIMM's final packet", 0, (1,)),
    "full_member": FreeField("{} in the P_Key's membership bit, in writes and transport ACKs", 1, (0,)),
    "idle_rqmsn": FreeField("an RQMSN of {:#06x} in plain writes", 0, (1, 0xFFFF), between=True),
    "vendor_info": FreeField("a vendor_info of {:#04x}", 0, (1, 0xFF), between=True),
}


@dataclass(frozen=True)
class Variation:
    """The free fields that do not have their usual values."""

    values: Mapping[str, int] = field(default_factory=dict)
    pinned: bool = False  # The case may not change it.

    @classmethod
    def drawn(cls, random: Random) -> "Variation":
        """Varies each field one time in three, so that most cases get past a fault in one of them."""
        values = {}
        for name, free in FREE_FIELDS.items():
            others = [random.randint(*free.edges)] * 2 if free.between else []
            value = random.choice([*free.edges, *others])
            if random.randrange(3) == 0:
                values[name] = value
        return cls(values)

    def only(self, *names: str) -> "Variation":
        """Returns one with just these of its values, which is pinned."""
        return Variation({name: self.values[name] for name in names}, pinned=True)

    def __str__(self) -> str:
        return " and ".join(FREE_FIELDS[name].words.format(value) for name, value in self.values.items())

    def apply(self, packet: Packet, profile: Profile, *, in_a_plain_write: bool) -> None:
        """Changes a packet that has the usual values."""
        for name, value in self.values.items():
            _vary_the_envelope(packet, name, value, profile)
            _vary_the_transport(packet, name, value, profile, in_a_plain_write)


USUAL = Variation()
EDGES = [Variation({name: edge}) for name, free in FREE_FIELDS.items() for edge in free.edges]


def _vary_the_envelope(packet: Packet, name: str, value: int, profile: Profile) -> None:
    envelope = packet.envelope
    ip, outermost = envelope.ip, envelope.outermost
    match name:
        case "ipv4_id" if isinstance(ip, Ipv4):
            ip.identification = value
        case "hops":
            # A router, or the step that takes an SRv6 header off, needs a hop of its own.
            hops = max(value, _HOPS_FOR_ROUTERS) if profile.routed or envelope.outer else value
            if isinstance(outermost, Ipv4):
                outermost.ttl = hops
            else:
                outermost.hop_limit = hops
        case "ecn" if outermost.ecn != ECN_CONGESTED:
            ip.ecn = outermost.ecn = value
        case "label_top" if not isinstance(ip, Ipv4):
            ip.flow_label |= value << 16
        case "port_top":
            envelope.udp.sport = value << 14 | envelope.udp.sport & 0x3FFF
        case "srh_tag" if envelope.srh:
            envelope.srh.tag = value


def _vary_the_transport(
    packet: Packet, name: str, value: int, profile: Profile, in_a_plain_write: bool
) -> None:
    """Table 7-11 fixes the BTH of the other packets."""
    bth = packet.bth
    match name, packet:
        case "migrated", Write() | Ack():
            bth.m = value
        case "solicited", Write() if bth.opcode in IMMEDIATE_OPCODES:
            bth.se = value
        case "full_member", Write() | Ack() if profile.p_key & FULL_MEMBER:
            bth.p_key = bth.p_key & ~FULL_MEMBER | value * FULL_MEMBER
        case "idle_rqmsn", Write() if in_a_plain_write:
            packet.meth.rqmsn = value
        case "vendor_info", Probe():
            packet.peth.vendor_info = value
        case "vendor_info", Nack():
            packet.neth.vendor_info = value
        case "vendor_info", EndpointRequest():
            packet.erth.vendor_info = value
