"""Predicts what a switch must do with a packet, from its declared configuration.

It shares no logic with the reference.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from mrc_spec import headers
from mrc_spec.datagram import Datagram
from mrc_spec.headers import Ipv6, Srh
from mrc_spec.switches import MOST_USIDS, Egress, Flavour, HopField, SwitchConfig, Usid, UsidBlock


class Forwarding(Enum):
    ROUTED = auto()
    HASHED = auto()
    BY_HOP_FIELD = auto()
    IN_TRANSIT = auto()  # the active uSID is a neighbour's
    SHIFTED = auto()
    PROMOTED = auto()
    DECAPSULATED = auto()
    EXPIRED = auto()
    ARRIVED = auto()  # at its last segment, with no USD to take it further
    MALFORMED = auto()  # Its SRH has more segments left than it holds.
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Prediction:
    """How a packet is to be forwarded, by which ports, and in what form."""

    way: Forwarding
    expected: Datagram  # the packet as it is to leave, except for its hop count
    egresses: tuple[Egress, ...] = ()  # It may take any one of these. With none, it need not leave at all.
    usid: Usid | None = None  # the switch's own uSID, if one acts on the packet
    pops_srh: bool = False
    doubt: str | None = None  # why a switch that departs from the prediction gets only a warning

    @property
    def ports(self) -> list[int]:
        return [port for egress in self.egresses for port in egress]


def hop_value(field: HopField, packet: Datagram, *, port_high: bool) -> int:
    """Returns the bits of the packet's EV that this hop field selects."""
    halves = [f"{packet.udp.sport if packet.udp else 0:016b}"]
    if field.ev_width == 32:
        halves.insert(port_high, f"{packet.flow_label & 0xFFFF:016b}")
    return int("".join(halves)[field.offset : field.offset + field.width], 2)


def predict(config: SwitchConfig, packet: Datagram) -> Prediction:
    """Returns the prediction for a packet."""
    if block := config.block_of(packet.ip.dst):
        return _by_usid(config, block, packet)
    for route in config.routes:
        if route.to == packet.ip.dst:
            return Prediction(Forwarding.ROUTED, packet, (route.egress,))
    for group in config.ecmp:
        if group.to == packet.ip.dst:
            return Prediction(Forwarding.HASHED, packet, group.egresses)
    for field in config.hop_fields:
        if field.to == packet.ip.dst:
            value = hop_value(field, packet, port_high=config.port_high)
            return Prediction(
                Forwarding.BY_HOP_FIELD, packet, tuple(e.egress for e in field.egresses if e.value == value)
            )
    return Prediction(Forwarding.UNKNOWN, packet)


def _by_usid(config: SwitchConfig, block: UsidBlock, packet: Datagram) -> Prediction:
    active, *argument = block.usids_in(packet.ip.dst)
    own = next((each for each in block.own if each.usid == active), None)
    if own is None:
        egresses = tuple(each.egress for each in block.next if each.usid == active)
        return Prediction(Forwarding.IN_TRANSIT if egresses else Forwarding.UNKNOWN, packet, egresses)
    srh, inner = packet.srh, packet.inner
    if any(argument):
        shifted = Datagram(replace(packet.ip, dst=block.container(argument)), packet.payload)
        prediction = Prediction(Forwarding.SHIFTED, shifted, doubt=_odd_container(argument))
    elif srh and srh.segments_left and not srh.segments_left <= srh.last_entry + 1 <= srh.length // 2:
        return Prediction(Forwarding.MALFORMED, packet, usid=own)
    elif srh and srh.segments_left:
        prediction = _promoted(packet, srh, own)
    elif inner and Flavour.USD in own.flavours:
        prediction = Prediction(Forwarding.DECAPSULATED, inner)
    else:
        return Prediction(Forwarding.ARRIVED, packet, usid=own)
    if packet.hops <= 1 and prediction.way is not Forwarding.DECAPSULATED:
        return Prediction(Forwarding.EXPIRED, prediction.expected, usid=own)
    onward = (own.egress,) if own.egress else predict(config, prediction.expected).egresses
    doubt = None if onward else "the switch may know a uSID that the profile does not list"
    return replace(prediction, egresses=onward, usid=own, doubt=prediction.doubt or doubt)


def _odd_container(argument: list[int]) -> str | None:
    """Returns why the uSIDs after the active one are unusual, or None if they are not."""
    if not argument[0]:
        return "no sender leaves a gap in a container"
    return f"§9.3.5 speaks of {MOST_USIDS} uSIDs at most" if any(argument[MOST_USIDS - 1 :]) else None


def _promoted(packet: Datagram, srh: Srh, own: Usid) -> Prediction:
    """Predicts the packet once the SRH's next segment has become its destination address."""
    assert isinstance(packet.ip, Ipv6)
    left = srh.segments_left - 1
    ip = replace(packet.ip, dst=packet.segment(left))
    doubt = "the order of a list of segments is recalled, not confirmed" if srh.last_entry else None
    if left or Flavour.PSP not in own.flavours:
        payload = headers.SRH.pack(replace(srh, segments_left=left)) + packet.payload[headers.SRH.size :]
        return Prediction(Forwarding.PROMOTED, Datagram(ip, payload), doubt=doubt)
    payload = packet.payload[packet.srh_size :]
    popped = Datagram(replace(ip, next_header=srh.next_header, length=len(payload)), payload)
    return Prediction(Forwarding.PROMOTED, popped, pops_srh=True, doubt=doubt)
