"""The messages of one flow. Each is posted when there is room, and read back when it completes."""

from collections import deque
from dataclasses import dataclass
from random import Random

from mrc_conformance.device import protocol
from mrc_conformance.device.protocol import messages
from mrc_conformance.judge import trace
from mrc_conformance.tester.session import FILL
from mrc_conformance.tools.fabric.members import FabricEndpoint
from mrc_conformance.tools.fabric.monitor import QpEnd
from mrc_conformance.tools.fabric.traffic import Demand
from mrc_spec.device import Completion, Queue, Region, Status, WriteRequest

_MOST_INCOMPLETE = 16
_RECEIVES_AHEAD = 128  # the most that the device protocol allows on a receive queue
_STARTS = 4093  # messages start at this many different offsets in the send buffer, so their data differs


class SendBuffer:
    """The registered buffer of random bytes from which an endpoint sends all its messages."""

    def __init__(self, member: FabricEndpoint, longest: int, random: Random) -> None:
        self.content = random.randbytes(longest + _STARTS)
        self.region = member.control.register_memory(len(self.content), remote_write=False)
        self._starts = random.sample(range(_STARTS), _STARTS)
        for offset in range(0, len(self.content), protocol.MAX_MEMORY_CHUNK):
            chunk = self.content[offset : offset + protocol.MAX_MEMORY_CHUNK]
            member.control.call("write_memory", r_key=self.region.r_key, offset=offset, data=chunk.hex())

    def next_start(self) -> int:
        self._starts.append(self._starts.pop(0))
        return self._starts[-1]


@dataclass
class _Message:
    target: Region
    start: int
    succeeded: bool = False
    wrong: int = 0


class TrafficFlow:
    def __init__(
        self, demand: Demand, requestor: QpEnd, responder: QpEnd, source: SendBuffer, bad_key: int | None
    ) -> None:
        self.demand, self.requestor, self.responder = demand, requestor, responder
        # These count the messages completed at the requestor and at the responder.
        self.completed = self.received = 0
        self.finished_at: int | None = None
        self.error: Completion | None = None
        self.packets = self.retransmissions = self.trims = self.marks = 0
        self._source, self._bad_key = source, bad_key
        self._messages: list[_Message] = []
        self._has_immediates = responder.member.declared.max_wimm > 0
        # A control call may take effect late, so the regions and receives are set up well before use.
        self._targets = [self._new_target(length) for length in demand.messages]
        self._receives = deque(filter(self._is_signalled, range(1, len(demand.messages) + 1)))
        for _ in range(_RECEIVES_AHEAD):
            self._post_a_receive()

    def _new_target(self, length: int) -> Region:
        control = self.responder.member.control
        target = control.register_memory(length)
        control.call("fill_memory", r_key=target.r_key, byte=FILL)
        return target

    def _is_signalled(self, number: int) -> bool:
        """Whether this message is a WriteIMM: the last one and every step are, if the peer takes them."""
        return self._has_immediates and (self.demand.in_steps or number == len(self.demand.messages))

    def _post_a_receive(self) -> None:
        if self._receives:
            qpn, number = self.responder.qpn, self._receives.popleft()
            self.responder.member.control.call("post_receive", qpn=qpn, wr_id=number)
            self.responder.record(trace.ReceivePosted(qpn, number))

    @property
    def is_over(self) -> bool:
        return self.finished_at is not None or self.error is not None

    @property
    def bytes_wrong(self) -> int:
        return sum(each.wrong for each in self._messages)

    def may_post(self, steps_done: int) -> bool:
        posted, demand = len(self._messages), self.demand
        in_turn = not demand.in_steps or posted <= steps_done
        return (
            in_turn
            and posted < min(len(demand.messages), self.completed + _MOST_INCOMPLETE)
            and not self.error
        )

    def post(self, time: int) -> None:
        number, sender, receiver = (
            len(self._messages) + 1,
            self.requestor.member.control,
            self.responder.member.control,
        )
        length, start = self.demand.messages[number - 1], self._source.next_start()
        target = self._targets[number - 1]
        self.responder.record(trace.MemoryFilled(target, FILL))
        self._messages.append(_Message(target, start))
        local, r_key = (
            self._source.region,
            receiver.unused_r_key(target.r_key) if number == self._bad_key else target.r_key,
        )
        request = WriteRequest(
            number,
            local.r_key,
            local.address + start,
            length,
            r_key,
            target.address,
            number if self._is_signalled(number) else None,
        )
        sender.call("post_write", qpn=self.requestor.qpn, **messages.without_nulls(request))
        self.requestor.record(
            trace.WritePosted(self.requestor.qpn, request, self._source.content[start : start + length], time)
        )

    def _read(self, message: _Message) -> bytes:
        data = self.responder.member.read(message.target)
        due = self._source.content[message.start : message.start + len(data)]
        message.wrong = 0 if data == due else sum(one != other for one, other in zip(data, due, strict=True))
        return data

    def on_completion(self, completion: Completion, time: int) -> None:
        (self.requestor if completion.queue is Queue.SEND else self.responder).record(
            trace.Completed(completion)
        )
        if completion.queue is Queue.RECEIVE:
            if completion.status is Status.SUCCESS:
                self.received += 1
                self._post_a_receive()
        elif completion.status is not Status.SUCCESS:
            if self.error is None or self.error.status is Status.FLUSHED != completion.status:
                self.error = completion
        elif (
            0 < completion.wr_id <= len(self._messages)
            and not (message := self._messages[completion.wr_id - 1]).succeeded
        ):
            message.succeeded, self.completed = True, self.completed + 1
            self.received += not self._has_immediates
            # MemoryFreed lets the judge drop the region, so that its memory use does not grow with the flow.
            self.responder.record(trace.MemoryRead(message.target, self._read(message)))
            self.responder.record(trace.MemoryFreed(message.target))
            self.finished_at = time if self.completed == len(self.demand.messages) else None

    def read_again(self) -> None:
        """Reads the completed messages back again, in case a late packet has overwritten one."""
        for message in self._messages:
            if message.succeeded:
                self._read(message)

    def has_landed(self) -> bool:
        """Rereads the wrong messages, and returns whether all are right. An ACK may overtake the DMA."""
        for message in self._messages:
            if message.wrong:
                self._read(message)
        return not self.bytes_wrong
