"""Work requests: cut into packets, held at the WriteIMM limit, and completed in order (§6.2.1, §6.2.2)."""

from collections import deque
from dataclasses import dataclass

from mrc_reference.memory import Memory
from mrc_reference.queue_pair import QueuePair
from mrc_spec.device import Queue, Status, WriteRequest
from mrc_spec.headers import Meth

_MSN_MODULUS = 1 << 16


@dataclass(slots=True)
class Message:
    """A work request, and the numbers of its first and last packets."""

    request: WriteRequest
    meth: Meth
    first: int
    last: int

    @property
    def has_immediate(self) -> bool:
        return self.request.immediate is not None


class SendQueue:
    def __init__(self, qp: QueuePair, memory: Memory) -> None:
        self.qp = qp
        self.memory = memory
        self.incomplete: deque[Message] = deque()  # posted, and not yet completed
        self.unsent: deque[Message] = deque()  # those of them with a packet that has never been sent
        self.msn = qp.config.first_msn  # for the next message (reading R13)
        self.rqmsn = qp.config.first_msn  # for the next WriteIMM
        self.posted = 0  # packets
        self.sent = 0  # packets, which is also the number of the next new one
        self.immediates_in_flight = 0

    def supports(self, operation: str) -> bool:
        """MRC has no Read, Send or Atomic (§10.2.1)."""
        return operation == "write"

    def post(self, request: WriteRequest) -> None:
        packets = request.packets(self.qp.attributes.pmtu)
        message = Message(request, self.next_meth(request), self.posted, self.posted + packets - 1)
        self.posted += packets
        self.incomplete.append(message)
        self.unsent.append(message)

    def next_meth(self, request: WriteRequest) -> Meth:
        """MSN counts all messages (MRC-6.2.2.4-1), and RQMSN those with immediate data (MRC-6.2.2.4-2)."""
        meth = Meth(rqmsn=0, msn=self.msn)
        self.msn = (self.msn + 1) % _MSN_MODULUS
        if request.immediate is not None:
            meth.rqmsn = self.rqmsn
            self.rqmsn = (self.rqmsn + 1) % _MSN_MODULUS
        return meth

    def is_readable(self, message: Message) -> bool:
        request = message.request
        if request.length == 0:
            return True
        region = self.memory.region(request.local_key)
        return region is not None and region.holds(request.local_address, request.length)

    def next_message(self) -> Message | None:
        """Returns the message of the next new packet, or None if there is none or it has to wait."""
        if not self.unsent:
            return None
        message = self.unsent[0]
        if self.sent > message.first:
            return message  # It has already begun.
        if not self.is_readable(message):
            # It will fail, but not before the earlier messages have completed.
            return message if message is self.incomplete[0] else None
        if message.has_immediate and self.immediates_in_flight >= self.qp.attributes.peer_max_wimm:
            return None  # The responder holds only so many immediate values (§6.3.3).
        return message

    def take_packet(self) -> int:
        """Returns the number of the next new packet, and counts it as sent."""
        number, message = self.sent, self.unsent[0]
        if number == message.first and message.has_immediate:
            self.immediates_in_flight += 1
        self.sent += 1
        if number == message.last:
            self.unsent.popleft()
        return number

    def message_of(self, number: int) -> Message:
        return next(message for message in self.incomplete if number <= message.last)

    def complete_through(self, number: int) -> None:
        """Completes each message that ends at or before this packet, in the order posted (MRC-6.2.1-1)."""
        while self.incomplete and self.incomplete[0].last <= number:
            message = self.incomplete.popleft()
            if message.has_immediate:
                self.immediates_in_flight -= 1
            self.qp.complete(Queue.SEND, message.request.wr_id, Status.SUCCESS)

    def flush(self, culprit: Message | None, status: Status) -> None:
        for message in self.incomplete:
            self.qp.complete(
                Queue.SEND, message.request.wr_id, status if message is culprit else Status.FLUSHED
            )
        self.incomplete.clear()
        self.unsent.clear()
