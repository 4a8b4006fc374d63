"""Changed parts of the reference that the faults of several topics build on."""

from dataclasses import replace

from mrc_reference.config import Config
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.send_queue import Message
from mrc_reference.switching.switch import Switch
from mrc_spec.constants import ECN_CONGESTED
from mrc_spec.datagram import Datagram
from mrc_spec.device import Status
from mrc_spec.packets import Packet, Write

IPV4_CHECKSUM = slice(10, 12)


class Dropping(Framer):
    def drops(self, packet: Packet) -> bool:
        return False

    def parse(self, port: int, frame: bytes) -> Packet | None:
        packet = super().parse(port, frame)
        return None if packet is None or self.drops(packet) else packet


class RemembersItsStart(Dropping):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.first_udp_port, self.first_dscps = config.udp_port, config.dscps


def is_marked(received: Received[Packet]) -> bool:
    return received.packet.envelope.outermost.ecn == ECN_CONGESTED


class RemembersTrims(Responder):
    trimmed: frozenset[int] = frozenset()

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        self.trimmed |= {trimmed.packet.bth.psn}
        super().on_trimmed(trimmed, now)


def with_a_byte_flipped(packet: Write) -> Write:
    payload, middle = bytearray(packet.payload), len(packet.payload) // 2
    if payload:
        payload[middle] ^= 0x10
    return replace(packet, payload=bytes(payload))


class FromItsFirstAddress(Framer):
    """Gives each packet of some kinds the lowest of the device's addresses as its source."""

    kinds: tuple[type[Packet], ...] = ()

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        if isinstance(packet, self.kinds):
            ip = packet.envelope.ip
            ip.src = min(address for address in self.config.addresses if len(address) == len(ip.src))
        return super().build(packet, udp_length)


class StaysReady(Requestor):
    """Ends its work requests after a fatal error, and leaves the QP's state as it was."""

    def fail(self, culprit: Message, status: Status) -> None:
        self.queue.flush(culprit, status)


class EditsWhatItForwards(Switch):
    def edit(self, packet: Datagram) -> None:
        raise NotImplementedError

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        self.edit(packet)
        return super().enqueue(ingress, egress, packet, now)


class CutsLongPayloads(EditsWhatItForwards):
    def edit(self, packet: Datagram) -> None:
        packet.carry(packet.payload[:2048])
