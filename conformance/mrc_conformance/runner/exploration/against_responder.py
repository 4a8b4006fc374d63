"""The steps of a story about a responder. The tester is a conforming requestor behind a faulty network."""

from typing import Any

from mrc_conformance.runner.exploration.story import EITHER, PICKS, SOMETIMES, Story, picked, step
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.requests import HEADERS_ONLY, WHOLE, WritePacket
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability

_PLANES = (0, 0, 1, 2, 7)
_TRIM_SIZES = {"usual": None, "headers": HEADERS_ONLY, "nothing": WHOLE}


class _Connection:
    def __init__(self, peer: RequestorPeer, first_psn: int) -> None:
        peer.connect(first_psn=first_psn)
        self.peer = peer
        self.on_the_way: list[WritePacket] = []
        self.arrived: list[WritePacket] = []
        self.written = 0
        self.immediates: list[int] = []
        self._known_up_to = 0  # the first packet that a requestor could not yet know to have arrived

    def note_settled(self) -> None:
        self._known_up_to = min((each.index for each in self.on_the_way), default=self.written)

    @property
    def room(self) -> int:
        """How many more packets a conforming requestor could send within the PSN window."""
        return self._known_up_to + self.peer.window - self.written

    def write(self, length: int, *, immediate: bool) -> list[WritePacket]:
        open_immediates = sum(index >= self._known_up_to for index in self.immediates)
        immediate &= open_immediates < self.peer.attributes.max_wimm
        message = self.peer.write(length=length, immediate=immediate)
        self.written += len(message)
        self.immediates += [message[-1].index] * immediate
        return message


class AgainstResponder:
    def __init__(self, peer: RequestorPeer, story: Story) -> None:
        self._first_psn = story.first_psn
        self._connections = [_Connection(peer, story.first_psn)]
        self._spoilt = self._probed = False
        self._planes = list(peer.declared.planes)

    @property
    def _qp(self) -> _Connection:
        return self._connections[0]

    @property
    def peer(self) -> RequestorPeer:
        return self._qp.peer

    @property
    def over(self) -> bool:
        return self._spoilt or self._qp.peer.ended

    @property
    def has_begun(self) -> bool:
        return self._probed or any(each.written for each in self._connections)

    @property
    def retransmissions(self) -> list[int]:
        """The picks that are packets which were lost or trimmed before."""
        return [pick for pick, packet in enumerate(self._qp.on_the_way) if packet.rtx]

    def _has_packets(self) -> bool:
        return bool(self._qp.on_the_way)

    def between_steps(self) -> None:
        self._qp.peer.poll()

    def _send(self, packet: WritePacket, plane: int = 0, **how: Any) -> None:
        self._qp.peer.send(packet.but(port=picked(self._planes, plane), **how))

    def _take(self, pick: int) -> WritePacket:
        qp = self._qp
        qp.on_the_way.remove(packet := picked(qp.on_the_way, pick))
        qp.arrived.append(packet)
        return packet

    def _lose(self, pick: int) -> WritePacket:
        """Returns a packet that is on the way, and puts its retransmission in its place."""
        waiting = self._qp.on_the_way
        packet = waiting[pick % len(waiting)]
        waiting[pick % len(waiting)] = packet.but(rtx=True)
        return packet

    def _make_room(self, packets: int) -> bool:
        if self._qp.room < packets:
            self.settle()
        return self._qp.room >= packets

    @step(packets=(1, 1, 2, 3, 4), immediate=EITHER, last_bytes=(16, 0, 1, 254, 4096))
    def write(self, packets: int, immediate: bool, last_bytes: int) -> None:
        """A message is posted. Its packets are on the way, until other steps say what becomes of them."""
        pmtu = self._qp.peer.pmtu
        if self._make_room(packets):
            length = (packets - 1) * pmtu + min(max(last_bytes, packets > 1), pmtu)
            self._qp.on_the_way += self._qp.write(length, immediate=immediate)

    @step(
        _has_packets,
        pick=PICKS,
        marked=SOMETIMES,
        ack_request=SOMETIMES,
        no_timestamp=SOMETIMES,
        plane=_PLANES,
    )
    def arrive(self, pick: int, marked: bool, ack_request: bool, no_timestamp: bool, plane: int) -> None:
        """A packet that is on the way arrives."""
        packet = self._take(pick)
        asks = packet.ack_request or ack_request
        self._send(packet, plane, marked=marked, ack_request=asks, timestamp=not no_timestamp)

    @step(_has_packets, backwards=EITHER)
    def all_arrive(self, backwards: bool) -> None:
        """All that is on the way arrives."""
        while self._qp.on_the_way:
            self._send(self._take(-backwards))

    @step(packets=(1, 1, 7, 7, 20, 64, 127))
    def stream(self, packets: int) -> None:
        """Up to `packets` short writes, as many as the window allows, overtake all that is on the way."""
        self._make_room(packets)
        for _ in range(min(packets, self._qp.room)):
            (packet,) = self._qp.write(16, immediate=False)
            self._qp.arrived.append(packet)
            self._send(packet, ack_request=False)

    @step(_has_packets, pick=PICKS, corrupted=SOMETIMES)
    def lose(self, pick: int, corrupted: bool) -> None:
        """A packet is lost, or arrives with a bad iCRC."""
        packet = self._lose(pick)
        if corrupted:
            self._send(packet, bad_icrc=True)

    def _send_trimmed(self, packet: WritePacket, last_hop: bool, to: str, plane: int, marked: bool) -> None:
        peer = self._qp.peer
        trimmed = peer.trimmed(
            packet, _TRIM_SIZES[to], lasthop=last_hop and peer.has(Capability.TRIM_LASTHOP)
        )
        peer.send(trimmed.but(port=picked(self._planes, plane), marked=marked))

    @step(
        _has_packets, pick=PICKS, last_hop=SOMETIMES, to=tuple(_TRIM_SIZES), marked=SOMETIMES, plane=_PLANES
    )
    def trim(self, pick: int, last_hop: bool, to: str, marked: bool, plane: int) -> None:
        """A packet arrives trimmed."""
        self._send_trimmed(self._lose(pick), last_hop, to, plane, marked)

    @step(
        lambda self: self._qp.arrived,
        pick=PICKS,
        rtx=EITHER,
        marked=SOMETIMES,
        trimmed=SOMETIMES,
        plane=_PLANES,
    )
    def duplicate(self, pick: int, rtx: bool, marked: bool, trimmed: bool, plane: int) -> None:
        """A packet that has arrived comes again."""
        packet = picked(self._qp.arrived, pick)
        packet = packet.but(rtx=packet.rtx or rtx)
        if trimmed:
            self._send_trimmed(packet, False, "usual", plane, marked)
        else:
            self._send(packet, plane, marked=marked)

    @step(marked=SOMETIMES, ev_probe=SOMETIMES, plane=_PLANES)
    def probe(self, marked: bool, ev_probe: bool, plane: int) -> None:
        """A reliability probe arrives, or an EV probe."""
        peer, port = self._qp.peer, picked(self._planes, plane)
        self._probed = True
        if not ev_probe:
            peer.send(peer.probe(marked=marked, port=port))
        elif peer.has(Capability.EV_PROBE) and not peer.setup.envelope.is_srv6:
            peer.send(peer.endpoint_request(EndpointOp.EV_PROBE, port=port))
            peer.wait_for_endpoint_responses()

    @step(audit=SOMETIMES)
    def settle(self, audit: bool = False) -> None:
        """The device gets the time for all that it owes. An audit also reads its state and memory."""
        self._qp.peer.audit() if audit else self._qp.peer.settle()
        for each in self._connections:
            each.note_settled()

    @step()
    def other_qp(self) -> None:
        """The steps that follow are about the other of two connections, which have the same PSNs."""
        if len(self._connections) == 1:
            self._connections.append(_Connection(self._qp.peer.another(), self._first_psn))
        self._connections.reverse()

    @step(lambda self: len(self._planes) > 1)
    def plane_fails(self) -> None:
        """The last of the device's ports is disabled."""
        self._qp.peer.hooks.disable_port(self._planes.pop())

    @step(_has_packets, pick=PICKS)
    def bad_key(self, pick: int) -> None:
        """A packet arrives with an R_Key that the device never gave, which ends the story."""
        if picked(self._qp.on_the_way, pick).payload:
            packet = self._take(pick)
            self._send(packet, r_key=self._qp.peer.unused_r_key(packet.r_key))
            self._spoilt = True
