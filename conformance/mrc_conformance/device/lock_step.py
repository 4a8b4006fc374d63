"""A device in virtual time: frames travel in the control stream, and its clock moves only when told to."""

from typing import Protocol

from mrc_conformance.device.attachment import WireFrame
from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.profile.model import Port, Profile
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_conformance.util.text import excerpt
from mrc_spec.device import Link

_PORTS_ON_OFFER = 8
# A device has stalled if it takes longer than these two together to take its frames in.
_STALL_NS = 500_000
_STALL_NS_FOR_EACH_BYTE = 100


class ControlChannel(Protocol):
    def call(self, op: str, arguments: Message) -> Message: ...

    def close(self) -> str: ...


class LockStep:
    real_time = False
    clock = Clock.VIRTUAL

    def __init__(self, profile: Profile, control: ControlChannel) -> None:
        self._control = control
        self._now = 0
        self.frames = 0  # in both directions
        self.time_origin_ns = 0  # the simulator's own time when the protocol's was 0
        self.received_at = 0
        self._given_at = 0  # when the device last got frames
        self._due_at = 0  # when the slowest bus would have carried all of them
        self._names_the_time = profile.socket
        self._unsent: list[Message] = []
        self._unread: list[WireFrame] = []
        in_use = {port for egress in profile.switch.egresses() for port in egress}
        numbers = sorted({*range(1, _PORTS_ON_OFFER + 1), *in_use})
        ports = (*(profile.ports or map(Port, numbers)), *map(Port, profile.uncabled_ports))
        self._links = {
            port.number: Link(
                bytes([2, 0, 0, 0, 1, port.number]),
                port.device_mac or bytes([2, 0, 0, 0, 2, port.number]),
                port.vlan,
            )
            for port in ports
        }

    def ports_on_offer(self) -> list[Message]:
        return [
            {"number": number, "mac": link.peer_mac.hex(":"), "peer_mac": link.mac.hex(":")}
            | ({"vlan": link.vlan} if link.vlan else {})
            for number, link in self._links.items()
        ]

    def link(self, port: int, largest_packet: int) -> Link:
        return self._links[port]

    def call(self, op: str, arguments: Message) -> Message:
        if self._unsent:
            self._step(self._now)
        result = self._call(op, arguments)
        if op.startswith("hello"):
            self.time_origin_ns = result.get("time_origin_ns", 0)
        # A simulator's clock runs while its registers are written, so the tester's has to catch up.
        while self._now < result.get("now", 0):
            self._step(result["now"])
        return result

    def _call(self, op: str, arguments: Message) -> Message:
        try:
            return self._control.call(op, arguments)
        except DeviceLost as error:
            if not (self._names_the_time and self._now) or "simulated time" in str(error):
                raise
            raise DeviceLost(
                f"{error}, after {self.time_origin_ns + self._now:,} ns of simulated time"
            ) from None

    def now(self) -> int:
        return self._now

    def send(self, port: int, frame: bytes) -> None:
        self._unsent.append({"port": port, "data": frame.hex()})

    def send_stamped(self, port: int, frame: bytes) -> Stamp | None:
        self.send(port, frame)
        return None  # Virtual time is exact as it is.

    def receive(self, until: int) -> list[WireFrame]:
        if not self._unread:
            self._step(max(until, self._now))
        frames, self._unread = self._unread, []
        return frames

    def _step(self, until: int) -> None:
        """Hands the agent the queued frames, and runs its clock to `until` or until it sends a frame."""
        frames, self._unsent = self._unsent, []
        try:
            result = self._call("step", {"frames": frames, "until": until})
        except DeviceRefused as error:
            raise DeviceLost(str(error)) from None
        now, sent = result["now"], result["frames"]
        times = [self._now, *(frame["time"] for frame in sent), now, until]
        if times != sorted(times) or (now < until and not sent):
            raise DeviceLost(
                f"the agent broke the device protocol: a step from {self._now} to {until} ended at {now} "
                f"with frames at {excerpt(times[1:-2])}; times must be in order, and only a frame may "
                "end a step early"
            )
        if strange := {frame["port"] for frame in sent} - self._links.keys():
            raise DeviceLost(
                f"the agent broke the device protocol: a frame on port {min(strange)}, which it lacks"
            )
        self._note_the_intake(frames, min(result.get("received_at", 0), now))
        self._now = now
        self.frames += len(frames) + len(sent)
        self._unread += [
            WireFrame(frame["port"], frame["time"], bytes.fromhex(frame["data"])) for frame in sent
        ]

    def _note_the_intake(self, frames: list[Message], received_at: int) -> None:
        """Raises DeviceLost if the device has stopped taking frames in."""
        if frames:
            size = sum(len(each["data"]) // 2 for each in frames)
            self._given_at = self._now
            self._due_at = max(self._due_at, self._now) + size * _STALL_NS_FOR_EACH_BYTE
        self.received_at = received_at
        if received_at > self._due_at + _STALL_NS:
            given_at, now = (self.time_origin_ns + each for each in (self._given_at, received_at))
            raise DeviceLost(
                f"the device has stalled: at {now:,} ns of simulated time, "
                f"it has still not taken in the frames that it was given at {given_at:,} ns"
            )

    def dropped(self) -> int:
        return 0

    def close(self) -> str:
        return self._control.close()
