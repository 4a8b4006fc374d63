"""Which port a packet leaves by: static routes, ECMP (§9.3.3) and hop fields (§9.1)."""

from hashlib import blake2b

from mrc_spec.datagram import Datagram
from mrc_spec.switches import EcmpGroup, Egress, HopField, SwitchConfig


class Forwarder:
    def __init__(self, config: SwitchConfig, seed: int) -> None:
        self._key = seed.to_bytes(8)  # switches that hashed alike would use few of a fabric's paths
        self.adopt(config)

    def adopt(self, config: SwitchConfig) -> None:
        self.config = config
        self._routes = {route.to: route.egress for route in config.routes}
        self._groups = {group.to: group for group in config.ecmp}
        self._fields = {field.to: field for field in config.hop_fields}

    def accepts(self, packet: Datagram) -> bool:
        """Nothing past the IP header is checked: MRC has zero UDP checksums, and odd UDP lengths."""
        return not packet.missing and packet.checksum_ok

    def egress(self, packet: Datagram) -> Egress:
        """Returns the ports that the packet may leave by, which are none if there is no route."""
        to = packet.ip.dst
        if group := self._groups.get(to):
            return self.by_hash(group, packet)
        if field := self._fields.get(to):
            return self.by_hop_field(field, packet)
        if block := self.config.block_of(to):
            active = block.active_in(to)
            return next((each.egress for each in block.next if each.usid == active), ())
        return self._routes.get(to, ())

    def by_hash(self, group: EcmpGroup, packet: Datagram) -> Egress:
        return group.egresses[self.hashed(packet, b"ecmp") % len(group.egresses)]

    def by_hop_field(self, field: HopField, packet: Datagram) -> Egress:
        value = (self.ev(packet) >> field.shift) % (1 << field.width)
        return next((each.egress for each in field.egresses if each.value == value), ())

    def ev(self, packet: Datagram) -> int:
        """Returns the structured EV, made of the flow label and the UDP source port (MRC-9.1-1)."""
        udp = packet.udp
        port = udp.sport if udp else 0
        label = packet.flow_label & 0xFFFF
        return port << 16 | label if self.config.port_high and packet.ip.version == 6 else label << 16 | port

    def member(self, egress: Egress, packet: Datagram) -> int:
        return egress[self.hashed(packet, b"lag") % len(egress)] if len(egress) > 1 else egress[0]

    def hashed(self, packet: Datagram, purpose: bytes) -> int:
        return int.from_bytes(blake2b(self.flow(packet), digest_size=8, key=self._key, salt=purpose).digest())

    def flow(self, packet: Datagram) -> bytes:
        ports = packet.payload[:4] if packet.udp else b""
        return packet.ip.src + packet.ip.dst + packet.flow_label.to_bytes(3) + ports
