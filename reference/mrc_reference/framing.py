"""Between frames and packets: what is for this endpoint, and how its own packets are addressed."""

from functools import lru_cache
from random import Random

from mrc_reference.config import Config
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_spec.decode import FrameError, decode
from mrc_spec.device import Capability
from mrc_spec.encode import encode
from mrc_spec.evs import SEGMENT_SIZE
from mrc_spec.headers import Ethernet, Ipv6, Srh, Udp, Vlan
from mrc_spec.packets import Envelope, Packet, ip_header


@lru_cache
def _lowest_ipv6(addresses: frozenset[bytes]) -> bytes:
    return min((address for address in addresses if len(address) == 16), default=bytes(16))


class Framer:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._outgoing: list[tuple[int, bytes]] = []
        self._ways_back = Random(0)

    def parse(self, port: int, frame: bytes) -> Packet | None:
        """Returns the packet in a frame, or None if it is broken or is for someone else.

        A frame with a trimmed DSCP becomes a `Trimmed` packet, which has only headers.
        """
        config = self.config
        if port not in config.links or port in config.disabled_ports:
            return None
        trimmed = [config.dscps.trimmed]
        if Capability.TRIM_LASTHOP in config.capabilities:
            trimmed.append(config.dscps.trimmed_lasthop)
        try:
            packet = decode(frame, udp_ports=(config.udp_port,), trimmed_dscps=trimmed)
        except FrameError:
            return None
        envelope, link = packet.envelope, config.links[port]
        vlan = envelope.vlans[0].vid if envelope.vlans else None
        if envelope.eth.dst != link.mac or vlan != link.vlan or not self.is_for_us(packet):
            return None
        return None if envelope.outer and Capability.SRV6 not in config.capabilities else packet

    def is_for_us(self, packet: Packet) -> bool:
        return packet.envelope.ip.dst in self.config.addresses  # MRC-6.3.1-7

    def envelope(self, port: int, src: bytes, dst: bytes, dscp: int, sport: int, label: int) -> Envelope:
        link = self.config.links[port]
        return Envelope(
            Ethernet(link.peer_mac, link.mac),
            ip_header(src, dst, dscp, flow_label=label),
            Udp(sport, self.config.udp_port),
            () if link.vlan is None else (Vlan(link.vlan),),
        )

    def reply_port(self, request: Received[Packet]) -> int:
        """The request came through this port, so it is known to work, unless it was disabled since."""
        config = self.config
        if request.port in config.disabled_ports and config.usable_ports:
            return config.usable_ports[0]
        return request.port

    def reply_envelope(self, request: Received[Packet], qp: QueuePair | None) -> tuple[int, Envelope]:
        """The port and the envelope for a control packet."""
        asked, port = request.packet.envelope, self.reply_port(request)
        dscp = self.config.dscps.control
        envelope = self.envelope(port, asked.ip.dst, asked.ip.src, dscp, asked.udp.sport, asked.flow_label)
        if qp and qp.srv6:
            profile = qp.ev_profile
            allowed = [path for path in profile.paths if path.ev not in profile.denied] or profile.paths
            here = [path for path in allowed if path.ev.port == port] or allowed
            # Were the way back tied to the request's EV, a dead one would make that EV look dead too.
            path = self._ways_back.choice(here)
            return path.ev.port, self.envelope_on(path, asked.ip.dst, asked.ip.src, dscp)
        return port, envelope

    def envelope_on(self, path: Path, src: bytes, dst: bytes, dscp: int, ecn: int = 0) -> Envelope:
        envelope = self.envelope(path.ev.port, src, dst, dscp, path.sport, path.label)
        envelope.ip.ecn = ecn
        if path.segments:
            self.encapsulate(envelope, path.segments[:SEGMENT_SIZE], path.segments[SEGMENT_SIZE:])
        return envelope

    def encapsulate(self, envelope: Envelope, container: bytes, further: bytes) -> None:
        """An SRH that only copies the address has no segment left, or a switch would follow it (§9.2)."""
        ip = envelope.ip
        envelope.outer = Ipv6(
            _lowest_ipv6(self.config.addresses), container, ip.dscp, ip.ecn, envelope.flow_label
        )
        if any(further):
            envelope.srh, envelope.segments = Srh(segments_left=further != container), further

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        return encode(packet, udp_length=udp_length)

    def send(self, port: int, packet: Packet, udp_length: int | None = None) -> None:
        self._outgoing.append((port, self.build(packet, udp_length)))

    @property
    def last_size(self) -> int:
        return len(self._outgoing[-1][1]) if self._outgoing else 0

    def take_frames(self) -> list[tuple[int, bytes]]:
        frames, self._outgoing = self._outgoing, []
        return frames
