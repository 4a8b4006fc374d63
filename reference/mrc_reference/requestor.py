"""The sending half of a QP (§6.2, §7.4): it sprays at random, and recovers by NACK and by timer.

It has no congestion control, no SACK-based loss detection and no EV states.
"""

from collections import deque
from dataclasses import dataclass
from random import Random

from mrc_reference.framing import Framer
from mrc_reference.memory import Memory
from mrc_reference.queue_pair import QueuePair
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, ECN_CAPABLE, NackReason, Syndrome, write_opcode
from mrc_spec.device import QpState, Queue, Status, WriteRequest
from mrc_spec.headers import Bth, Immdt, Meth, Reth
from mrc_spec.packets import Ack, Nack, Sack, Write

TIMEOUT_UNIT_NS = 1024
MAX_TIMEOUT = 24
ENDLESS_RETRIES = 25
_NAK_STATUSES: dict[int, Status] = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS_ERROR: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATIONAL_ERROR: Status.REMOTE_OPERATION_ERROR,
}


@dataclass(slots=True)
class _Message:
    request: WriteRequest
    meth: Meth
    first: int  # packets are numbered from 0, without wrapping
    last: int


@dataclass(slots=True)
class _Flight:
    message: _Message
    sacked: bool = False
    nacks: int = 0


class Requestor:
    def __init__(self, qp: QueuePair, memory: Memory, framer: Framer, random: Random) -> None:
        self.qp = qp
        self.memory = memory
        self.framer = framer
        self.random = random
        self.deadline: int | None = None
        self._incomplete: deque[_Message] = deque()
        self._unsent: deque[_Message] = deque()
        self._flights: dict[int, _Flight] = {}  # sent, and not yet covered by a transport ACK
        self._meth = Meth(rqmsn=0, msn=0)  # the last one used; both start at 1 (reading R13)
        self._posted = self._sent = 0
        self._cack = self._acked = -1
        self._mpr = qp.attributes.peer_mpr
        self._immediates_in_flight = 0
        self._timeouts = 0

    def post(self, request: WriteRequest) -> None:
        rqmsn = self._meth.rqmsn + (request.immediate is not None)
        self._meth = Meth(rqmsn & 0xFFFF, self._meth.msn + 1 & 0xFFFF)
        packets = max(-(-request.length // self.qp.attributes.pmtu), 1)
        message = _Message(request, self._meth, self._posted, self._posted + packets - 1)
        self._posted += packets
        self._incomplete.append(message)
        self._unsent.append(message)

    def on_sack(self, sack: Sack, now: int) -> None:
        seth = sack.seth
        cack = self._number(seth.cack_psn)
        if cack >= self._sent:
            return
        if cack > self._cack:
            self._cack = cack
            self._note_progress(now)
            if self.qp.dynamic_mpr and seth.mpr:
                self._mpr = seth.mpr
        received = [
            cack + seth.sack_offset + bit for bit in range(psn.BITMAP_BITS) if seth.sack_bitmap >> bit & 1
        ]
        for number in received if seth.pr else [*received, cack + seth.ack_psn_offset]:
            if flight := self._flights.get(number):
                flight.sacked = True

    def on_nack(self, nack: Nack, now: int) -> None:
        number = self._number(nack.neth.nack_psn)
        flight = self._flights.get(number)
        if flight is None or flight.sacked or number <= self._cack:
            return
        flight.nacks += 1
        if nack.neth.nack_reason == NackReason.UNEXP_EVENT:
            self._fail(flight.message, Status.REMOTE_OPERATION_ERROR)
        elif self._out_of_retries(flight.nacks):
            self._fail(flight.message, Status.RETRY_EXCEEDED)
        elif self._in_window(number):
            self._transmit(number, again=True)

    def on_ack(self, ack: Ack, now: int) -> None:
        number, syndrome = self._number(ack.bth.psn), ack.aeth.syndrome
        if syndrome in _NAK_STATUSES and self._flights and self._acked <= number < self._sent:
            self._fail(self._flights[max(number, self._acked + 1)].message, _NAK_STATUSES[syndrome])
        elif syndrome in ACK_SYNDROMES and number in self._flights:
            for acknowledged in range(self._acked + 1, number + 1):
                del self._flights[acknowledged]
            self._acked, self._cack = number, max(self._cack, number)
            while self._incomplete and self._incomplete[0].last <= number:
                request = self._incomplete.popleft().request
                self._immediates_in_flight -= request.immediate is not None
                self.qp.complete(Queue.SEND, request.wr_id, Status.SUCCESS)
            self._note_progress(now)

    def send_due(self, now: int) -> None:
        if self.qp.state is QpState.READY and self.deadline is not None and now >= self.deadline:
            self._on_timeout(now)
        while self.qp.state is QpState.READY and self._may_send_next():
            self._send_next(now)
        if self.qp.state is QpState.ERROR:
            self._fail(None, Status.FLUSHED)

    def _number(self, packet_psn: int) -> int:
        return self._sent + psn.diff(packet_psn, self.qp.attributes.send_psn + self._sent)

    def _in_window(self, number: int) -> bool:
        return number <= self._cack + self._mpr * psn.MPR_UNIT

    def _out_of_retries(self, retries: int) -> bool:
        attributes = self.qp.attributes
        endless = attributes.exponential_retries == ENDLESS_RETRIES
        return not endless and retries > attributes.linear_retries + attributes.exponential_retries

    def _arm_timer(self, now: int) -> None:
        attributes = self.qp.attributes
        doublings = max(self._timeouts - attributes.linear_retries, 0)
        wait = TIMEOUT_UNIT_NS << min(attributes.timeout + doublings, MAX_TIMEOUT)
        self.deadline = now + wait if self._flights else None

    def _note_progress(self, now: int) -> None:
        self._timeouts = 0
        self._arm_timer(now)

    def _on_timeout(self, now: int) -> None:
        self._timeouts += 1
        if self._out_of_retries(self._timeouts):
            self._fail(self._incomplete[0], Status.RETRY_EXCEEDED)
            return
        missing = [
            number for number, flight in self._flights.items() if number > self._cack and not flight.sacked
        ]
        # With nothing missing it was the ACK that got lost, and a duplicate draws another.
        for number in [number for number in missing if self._in_window(number)] or [self._acked + 1]:
            self._transmit(number, again=True)
        self._arm_timer(now)

    def _may_send_next(self) -> bool:
        if not self._unsent or not self._in_window(self._sent):
            return False
        message = self._unsent[0]
        starts_immediate = self._sent == message.first and message.request.immediate is not None
        return not starts_immediate or self._immediates_in_flight < self.qp.attributes.peer_max_wimm

    def _send_next(self, now: int) -> None:
        number, message = self._sent, self._unsent[0]
        self._immediates_in_flight += number == message.first and message.request.immediate is not None
        self._flights[number] = _Flight(message)
        self._sent += 1
        if number == message.last:
            self._unsent.popleft()
        self._transmit(number, again=False)
        if self.deadline is None:
            self._arm_timer(now)

    def _transmit(self, number: int, *, again: bool) -> None:
        attributes, config = self.qp.attributes, self.qp.config
        message = self._flights[number].message
        request, last = message.request, number == message.last
        offset = (number - message.first) * attributes.pmtu
        size = min(attributes.pmtu, request.length - offset)
        region = self.memory.region(request.local_key)
        if size and not (region and region.holds(request.local_address, request.length)):
            self._fail(message, Status.LOCAL_PROTECTION_ERROR)
            return
        if not config.usable_ports:
            return  # as good as lost; the timer tries again
        payload = self.memory.read(request.local_key, request.local_address + offset, size) if size else b""
        port = self.random.choice(config.usable_ports)
        envelope = self.framer.envelope(
            port,
            attributes.local_address,
            attributes.peer_address,
            config.dscps.retransmit if again else config.dscps.trimmable,
            sport=0xC000 | self.random.getrandbits(14),
            label=self.random.getrandbits(16),
        )
        envelope.ip.ecn = ECN_CAPABLE
        self.framer.encapsulate(envelope, self.qp, port)
        opcode = write_opcode(first=offset == 0, last=last, immediate=request.immediate is not None)
        ack_request = last or again or not self._in_window(number + 1)
        packet_psn = psn.add(attributes.send_psn, number)
        bth = Bth(opcode, attributes.peer_qpn, packet_psn, attributes.p_key, a=ack_request, rtx=again)
        reth = Reth(request.remote_address + offset & (1 << 64) - 1, request.r_key, request.length)
        immdt = Immdt(request.immediate) if last and request.immediate is not None else None
        self.framer.send(port, Write(envelope, bth, message.meth, None, reth, immdt, payload=payload))

    def _fail(self, culprit: _Message | None, status: Status) -> None:
        for message in self._incomplete:
            self.qp.complete(
                Queue.SEND, message.request.wr_id, status if message is culprit else Status.FLUSHED
            )
        self._incomplete.clear()
        self._unsent.clear()
        self._flights.clear()
        self.deadline = None
        self.qp.enter_error()
