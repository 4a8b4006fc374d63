"""The tester's own record of one of the device's QPs: what was posted, and what has been sent of it."""

from collections import Counter

from mrc_conformance.judge.trace import Connected, Frame
from mrc_conformance.judge.trackers.requestor.paths import Paths
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.tester.requests import Reply
from mrc_spec import psn
from mrc_spec.constants import NackReason
from mrc_spec.headers import Aeth, Neth, Seth
from mrc_spec.packets import Write

_MOST_UNPOSTED = 32  # A PSN further than this beyond the posted work is not answered.


class SendLog:
    """A packet's index is its PSN counted from the connection's first. The log checks nothing."""

    def __init__(self, connected: Connected, *, queues_writes: bool) -> None:
        self.qpn = connected.qpn
        self.attributes = connected.attributes
        self.paths = Paths(connected)
        self.posted = 0  # packets
        self.writes = 0
        self.top = -1  # the highest index sent
        self.acked = -1  # the highest index that a transport ACK or NAK has named
        self.first: dict[int, Copy] = {}
        self.copies: Counter[int] = Counter()
        self.nacks: Counter[int] = Counter()
        self.refused: set[int] = set()  # NACKed, and not sent again since
        self.last_activity = 0  # the time of the latest post, data packet or feedback on data
        self._queues_writes = queues_writes
        self._write_starts: set[int] = set()

    def index_of(self, packet_psn: int) -> int:
        return self.top + psn.diff(packet_psn, self.attributes.send_psn + self.top)

    def note_post(self, packets: int, time: int) -> None:
        self._write_starts.add(self.posted)
        self.posted, self.writes = self.posted + packets, self.writes + 1
        self.last_activity = max(self.last_activity, time)

    def note_write(self, frame: Frame, packet: Write) -> Copy | None:
        """Records a data packet. Returns it as a `Copy`, or None if its PSN was never posted."""
        index = self.index_of(packet.bth.psn)
        self.last_activity = max(self.last_activity, frame.time)
        if not 0 <= index < self.posted + _MOST_UNPOSTED:
            return None
        copy = Copy(index, frame, packet, self.paths.identify(packet.envelope, frame.port))
        if self.first.setdefault(index, copy) is copy:
            self.paths.note(copy.path, packet.envelope, frame.port)
        self.top = max(self.top, index)
        self.copies[index] += 1
        self.refused.discard(index)
        return copy

    def note_reply(self, reply: Reply, time: int) -> None:
        header, index = reply.headers[0], self.index_of(reply.psn)
        if not (isinstance(header, Seth) and header.pr):
            self.last_activity = max(self.last_activity, time)
        if isinstance(header, Aeth) and index <= self.top:
            self.acked = max(self.acked, index)
        elif isinstance(header, Neth) and header.nack_reason != NackReason.UNEXP_EVENT:
            self.nacks[index] += 1
            self.refused.add(index)

    @property
    def backlog(self) -> int:
        """The number of packets that have been posted and not yet sent."""
        return self.posted - 1 - self.top

    @property
    def has_data_ready(self) -> bool:
        """Whether only a window can be what holds the next packet back."""
        queued = self._queues_writes and self.top + 1 in self._write_starts and self.top > self.acked
        return self.backlog > 0 and not queued

    @property
    def has_a_gap(self) -> bool:
        """Whether an unacknowledged packet below `top` has not been seen."""
        return any(index not in self.first for index in range(self.acked + 1, self.top))

    @property
    def is_caught_up(self) -> bool:
        """Whether the device has sent all that it is ready to."""
        return not (self.has_data_ready or self.has_a_gap)
