"""The reference's agent in lock step, where time advances only when the tester asks."""

from collections.abc import Callable, Sequence

from mrc_conformance.agents.reference.control import Agent
from mrc_conformance.device import protocol
from mrc_conformance.device.protocol.messages import mac_from_json
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.suite.variants.layer import Layer
from mrc_reference.config import Refused
from mrc_spec.device import Link

_BYTES_PER_STEP = protocol.MAX_LINE_BYTES // 4


class LockStepAgent(Agent):
    mode = protocol.LOCK_STEP

    def __init__(self, changes: Sequence[str]) -> None:
        super().__init__(changes)
        self._now = 0
        self._backlog: list[tuple[int, bytes]] = []
        self._outermost: Callable[[Message], Message] = super().answer
        for habits in self.layers:
            self._outermost = Layer(self._outermost, habits).answer

    def answer(self, request: Message) -> Message:
        return self._outermost(request)

    def links(self, ports: list[Message], addresses: frozenset[bytes]) -> dict[int, Link]:
        if not all("mac" in port and "peer_mac" in port for port in ports):
            raise Refused("in lock step each port needs a mac and a peer_mac")
        return {
            port["number"]: Link(
                mac_from_json(port["mac"]), mac_from_json(port["peer_mac"]), port.get("vlan")
            )
            for port in ports
        }

    def now(self) -> int:
        return self._now

    def op_step(self, request: Message) -> Message:
        device, until = self.device or self.endpoint, request["until"]
        if until < self._now:
            raise Refused(f"it is already {self._now}")
        for frame in request["frames"]:
            device.receive(frame["port"], bytes.fromhex(frame["data"]), self._now)
        self._backlog += device.transmit(self._now)
        while not self._backlog and self._now < until:
            deadline = device.next_deadline()
            self._now = until if deadline is None else min(max(deadline, self._now + 1), until)
            self._backlog += device.transmit(self._now)
        return {"now": self._now, "frames": self._take_one_line_of_frames()}

    def _take_one_line_of_frames(self) -> list[Message]:
        frames, size = [], 0
        for port, frame in self._backlog:
            if (size := size + len(frame)) > _BYTES_PER_STEP:
                break
            frames.append({"port": port, "time": self._now, "data": frame.hex()})
        del self._backlog[: len(frames)]
        return frames
