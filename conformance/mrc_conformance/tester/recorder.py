"""What the wires of an endpoint and of a switch share: the trace, and waiting for frames."""

from collections.abc import Callable, Container
from itertools import count
from typing import Generic, TypeVar

from mrc_conformance.device.attachment import Attachment, WireFrame
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge.engine import RuleEngine
from mrc_conformance.judge.trace import Event, Frame
from mrc_conformance.tester.case import NeverIdle
from mrc_conformance.tester.long_wait import LongWait
from mrc_conformance.tester.pace import Pace
from mrc_conformance.util.errors import DeviceLost
from mrc_spec.decode import FrameError, decode
from mrc_spec.packets import Packet

J = TypeVar("J", bound=RuleEngine)
MAX_UNASKED_FRAMES = 2000  # in one case, beyond a few for each that the tester sent
# A device may also send one unprompted frame in each such interval. The key is whether time is real.
_UNASKED_EVERY_NS = {False: 1000, True: 1_000_000}
_MOST_LATE_BURSTS = 1500  # in the long waits of one case, from a device that counts as idle
_LONG_WAIT_NS = 10**9
_VERY_LONG_WAIT_NS = 30 * 10**9


class Recorder(Generic[J]):
    """Keeps a trace, feeds each event to the rule engine, and gives up on a device that floods the wire."""

    def __init__(self, attachment: Attachment, profile: Profile, pace: Pace, judge: J) -> None:
        self.attachment = attachment
        self.profile = profile
        self.pace = pace
        self.judge = judge
        self.events: list[Event] = []
        self.number = count(1).__next__
        self._allowance = MAX_UNASKED_FRAMES
        self._began = attachment.now()
        self._late_bursts = 0

    def record(self, event: Event) -> None:
        self.events.append(event)
        self.judge.feed(event)

    def allow(self, frames: int) -> None:
        """Lets the device send this many more frames before it counts as flooding the wire."""
        self._allowance += frames

    def heard(self, frame: Frame) -> None:
        self.record(frame)
        self.count_frame(frame.time)

    def count_frame(self, time: int) -> None:
        """Counts a frame from the device. Raises DeviceLost if the device has sent too many."""
        self._allowance -= 1
        if self._allowance + max(time - self._began, 0) // _UNASKED_EVERY_NS[self.attachment.real_time] < 0:
            raise DeviceLost(
                f"the device floods the wire: over {MAX_UNASKED_FRAMES} frames that nothing asked for"
            )

    def take(self, received: WireFrame) -> None:
        """Handles a frame that has arrived. Each kind of wire decides which frames to record."""
        raise NotImplementedError

    def wait(self, duration: int, until: Callable[[], object] = lambda: False) -> bool:
        """Receives for `duration` nanoseconds, or until the condition holds. Returns whether it does."""
        began, long_wait, only_if_idle = self.attachment.now(), None, False
        deadline = began + duration
        if (self.pace.bounds or duration > _LONG_WAIT_NS) and not self.attachment.real_time:
            only_if_idle = self.pace.only_if_idle if self.pace.bounds else duration > _VERY_LONG_WAIT_NS
            long_wait = LongWait(self.profile.timing, began, duration)
        while not until():
            # Receive once more after the deadline, since this process may have been kept from running.
            now = self.attachment.now()
            expired = now >= deadline
            stop = long_wait.next_stop(now) if long_wait and now < began + duration else deadline
            frames = self.attachment.receive(stop)
            # A wait begins only when the device has all its frames, which takes time on a narrow bus.
            deadline = max(deadline, self.attachment.received_at + duration)
            for frame in frames:
                self.take(frame)
            if only_if_idle and frames and frames[0].time - began > self.profile.timing.reply_timeout_ns:
                self._late_bursts += 1
                if self._late_bursts > _MOST_LATE_BURSTS:
                    raise NeverIdle("it takes minutes of virtual time, in which this device keeps sending")
                if long_wait:
                    # The count decides for a busy device, so that its verdict does not depend on the machine.
                    long_wait.forget_samples(self.attachment.now())
            if expired and now >= deadline:
                return bool(until())
        return True


def content_of(data: bytes, trimmed_dscps: Container[int] | None) -> Packet | FrameError:
    """Returns the decoded packet, or the error that says why the frame cannot be decoded."""
    try:
        return decode(data, udp_ports=None, trimmed_dscps=trimmed_dscps)
    except FrameError as error:
        return error.with_traceback(None)
