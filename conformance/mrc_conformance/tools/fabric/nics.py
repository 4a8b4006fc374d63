"""Moves frames and time between the fabric and the device at one endpoint."""

from collections.abc import Callable

from mrc_conformance.device.attachment import WireFrame
from mrc_conformance.device.net.neighbours import is_neighbour_traffic
from mrc_conformance.tools.fabric.event_queue import EventQueue
from mrc_conformance.tools.fabric.members import FabricEndpoint, naming
from mrc_spec.decode import FrameError, ip_offsets
from mrc_spec.device import Completion

Sent = Callable[[int, int, int, bytes], None]  # takes the endpoint, the time, the port and the frame
Polled = Callable[[int, list[Completion]], None]


class Nic:
    """A device behind the device protocol. Its clock is the fabric's plus an offset."""

    def __init__(self, member: FabricEndpoint, event_queue: EventQueue, sent: Sent, polled: Polled) -> None:
        self.member, self._event_queue, self._sent, self._polled = member, event_queue, sent, polled
        self._attachment = member.bench.attachment
        self.offset = 0

    def start(self) -> None:
        self.offset = self._attachment.now()

    @property
    def now(self) -> int:
        """The time on the device's clock."""
        return self._attachment.now()

    def advance(self) -> None:
        """Runs the device up to the fabric's time, and forwards the frames that it sent.

        A device may lag by one link delay, because its frames cannot reach a switch any sooner.
        """
        until = self._event_queue.now + self.offset
        while frames := self._take(until):
            for port, time, data, _ in frames:
                if self._is_mrc(data):
                    self._sent(self.member.number, time - self.offset, port, data)
            if self._attachment.real_time:
                return

    def _take(self, until: int) -> list[WireFrame]:
        with naming(self.member.name):
            return self._attachment.receive(until)

    def _is_mrc(self, data: bytes) -> bool:
        if not self._attachment.real_time:
            return not is_neighbour_traffic(data)
        try:
            envelope = ip_offsets(data)[0]
        except FrameError:
            return False
        return envelope.ip.src == self.member.address and envelope.udp.dport == self.member.profile.udp_port

    def receive(self, port: int, data: bytes) -> None:
        self._attachment.send(port, data)

    def rouse(self) -> None:
        """Called after a control call, which may have given the device work to do."""

    def poll(self) -> None:
        completions = self.member.control.poll()[0]
        if self._attachment.real_time:
            self.advance()  # frames sent before a completion must precede it in the trace
        self._polled(self.member.number, completions)


class BuiltInNic(Nic):
    """The built-in reference. It is called directly, and is woken at its next deadline."""

    def __init__(self, member: FabricEndpoint, event_queue: EventQueue, sent: Sent, polled: Polled) -> None:
        super().__init__(member, event_queue, sent, polled)
        assert member.endpoint
        self._endpoint = member.endpoint
        self._wake: int | None = None

    @property
    def now(self) -> int:
        return self._event_queue.now

    def advance(self) -> None:
        """Does nothing, because the reference runs on the fabric's clock."""

    def _wake_at(self, time: int | None) -> None:
        if time is not None and (self._wake is None or time < self._wake):
            self._wake = time
            self._event_queue.at(time, self._woken, time)

    def _woken(self, time: int) -> None:
        if self._wake == time:
            self._wake = None
            self.poll()

    def receive(self, port: int, data: bytes) -> None:
        now = self._event_queue.now
        self._endpoint.receive(port, data, now)
        self._wake_at(now + self._endpoint.config.service_time_ns)

    def rouse(self) -> None:
        self._wake_at(self._event_queue.now)

    def poll(self) -> None:
        endpoint, now = self._endpoint, self._event_queue.now
        for port, data in endpoint.transmit(now):
            self._sent(self.member.number, now, port, data)
        deadline = endpoint.next_deadline()
        self._wake_at(deadline if deadline is None or deadline > now else now + 1)
        if completions := endpoint.poll()[0]:
            self._polled(self.member.number, completions)
