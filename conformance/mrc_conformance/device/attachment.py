"""What the tester needs of the way that a device is attached."""

from typing import NamedTuple, Protocol

from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.protocol.schema import Message
from mrc_spec.device import Link


class WireFrame(NamedTuple):
    """A frame as it came off a port, before it is numbered and decoded."""

    port: int
    time: int  # nanoseconds
    data: bytes
    stamp: Stamp | None = None


class Controlled(Protocol):
    """The control path alone, which is all that the tester has to a device of a pair."""

    real_time: bool

    def ports_on_offer(self) -> list[Message]:
        """Returns the `ports` of the hello request."""

    def call(self, op: str, arguments: Message) -> Message:
        """Returns the result of a control operation. Raises DeviceRefused or DeviceLost."""

    def now(self) -> int: ...


class Attachment(Controlled, Protocol):
    clock: Clock
    received_at: int  # when the device last took a frame in, if it says so, and otherwise 0

    def link(self, port: int, largest_packet: int) -> Link:
        """Returns a cabled port's MAC addresses and VLAN, as seen from the tester."""

    def send(self, port: int, frame: bytes) -> None: ...

    def send_stamped(self, port: int, frame: bytes) -> Stamp | None:
        """Sends a frame, and returns its stamp if the interface gives one."""

    def receive(self, until: int) -> list[WireFrame]:
        """Returns the frames that have arrived, waiting for some until the time `until` at the latest."""

    def dropped(self) -> int:
        """Returns a count that grows whenever the test bed, not the device, loses a frame."""

    def close(self) -> str:
        """Leaves nothing running, and returns the last of the agent's stderr."""
