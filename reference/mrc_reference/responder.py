"""The receiving half of a QP (§6.3, §7.5).

What arrives                     What it does                        Reply
a new write, in any order        places the payload, records it      a SACK and an ACK, when they are due
a duplicate write                nothing                             a SACK and an ACK, if it asks
a write beyond the window        nothing                             none
a trimmed write that is new      nothing                             a NACK
any other trimmed packet         nothing                             none
a write that it has no room for  nothing                             a NACK
an invalid request               moves the QP to ERROR               a transport NAK
a reliability probe              nothing                             a SACK
"""

from dataclasses import dataclass, field

from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.feedback import Feedback
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import READY, QueuePair
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_reference.window import Standing, Window
from mrc_spec.constants import FINAL_OPCODES, WRITE_OPCODES, NackReason, Syndrome
from mrc_spec.device import Capability, Queue, Refusal, Status
from mrc_spec.packets import Packet, Write

_REFUSAL_REASONS = {
    Refusal.NO_BITMAP: NackReason.NO_BITMAP,
    Refusal.NO_PKT_BUFFER: NackReason.NO_PKT_BUFFER,
    Refusal.NO_RESOURCE: NackReason.NO_RESOURCE,
    Refusal.PSN_OOR_WINDOW: NackReason.PSN_OOR_WINDOW,
    Refusal.UNEXP_EVENT: NackReason.UNEXP_EVENT,
    Refusal.BITMAP_ERROR: NackReason.NO_RESOURCE,  # reading R11
}
_ERROR_EVENTS = {
    Syndrome.INVALID_REQUEST: "qp_request_error",
    Syndrome.REMOTE_ACCESS_ERROR: "qp_access_error",
    Syndrome.REMOTE_OPERATIONAL_ERROR: "qp_fatal",
}


@dataclass
class Responder:
    qp: QueuePair
    validator: Validator
    window: Window
    stash: Stash
    sacks: SackPolicy
    acks: AckPolicy
    feedback: Feedback
    refusal: Refusal | None = None  # a shortage that the tester asked for, which the next new write meets
    messages_done: int = 0
    final_psns: set[int] = field(default_factory=set)  # the ends of messages that cack_psn has yet to pass

    @property
    def deadlines(self) -> tuple[int | None, ...]:
        return (self.sacks.deadline, self.acks.deadline) if self.qp.state is READY else ()

    def resize_window(self, mpr: int) -> None:
        """Takes effect only where both ends have dynamic MPR (§7.5.4)."""
        if self.qp.dynamic_mpr:
            self.window.mpr = min(mpr, self.qp.config.max_mpr)

    def on_write(self, write: Received[Write], now: int) -> None:
        match self.window.standing(write.packet.bth.psn):
            case Standing.NEW:
                self.on_new(write, now)
            case Standing.DUPLICATE:
                self.on_duplicate(write, now)
            case Standing.OUTSIDE:
                self.on_outside(write, now)

    def on_new(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        if self.refusal:
            self.refuse(write, _REFUSAL_REASONS[self.refusal], now)  # MRC-7.5.3-2
            self.refusal = None
        elif syndrome := self.validator.nak_for(packet, self.qp.attributes.pmtu):
            self.fail(write, syndrome, packet.bth.psn)
        elif packet.immdt and not self.stash.has_room():
            self.fail(write, Syndrome.INVALID_REQUEST, packet.bth.psn)  # MRC-6.3.5-5
        else:
            self.accept(write, now)

    def accept(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        self.place(packet)  # It does not wait for earlier packets (MRC-6.3.2-1).
        if packet.immdt:
            self.stash.hold(packet.bth.psn, packet.immdt.value)
        if packet.bth.opcode in FINAL_OPCODES:
            self.final_psns.add(packet.bth.psn)
        passed = self.window.record(packet)
        # A WriteIMM completes only when it and everything before it is in memory (MRC-6.3.2-2).
        for immediate_psn, immediate in self.stash.release(passed):
            if not self.qp.receives:
                self.on_no_receive(write, immediate_psn)
                return
            self.qp.complete(Queue.RECEIVE, self.qp.receives.popleft(), Status.SUCCESS, immediate)
        finished = self.final_psns.intersection(passed)
        self.final_psns -= finished
        self.messages_done += len(finished)
        self.sacks.on_new(write, passed, now)
        self.acks.on_new(write, passed, now)

    def place(self, packet: Write) -> None:
        if packet.payload:
            self.validator.memory.write(packet.reth.r_key, packet.reth.va, packet.payload)

    def on_no_receive(self, write: Received[Write], immediate_psn: int) -> None:
        """MRC has no receiver-not-ready retry (MRC-6.3.3-2)."""
        self.fail(write, Syndrome.REMOTE_OPERATIONAL_ERROR, immediate_psn)

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        self.sacks.on_duplicate(write, now)
        self.acks.on_duplicate(write, now)

    def on_outside(self, write: Received[Write], now: int) -> None:
        """Drops the packet with no reply (MRC-6.3.1-6, reading R2)."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        """Asks for the packet again. It is not placed (MRC-7.5.3-1), nor counted as received (MRC-7.5-4)."""
        packet, config = trimmed.packet, self.qp.config
        if Capability.TRIM_NACK not in config.capabilities or packet.bth.opcode not in WRITE_OPCODES:
            return
        if self.window.standing(packet.bth.psn) is not Standing.NEW:
            return
        # The switch that trimmed the packet changed its DSCP to one of two values.
        if packet.envelope.outermost.dscp == config.dscps.trimmed:
            self.refuse(trimmed, NackReason.TRIMMED, now)  # MRC-7.5.3-3
        else:
            self.refuse(trimmed, NackReason.TRIMMED_LASTHOP, now)  # MRC-7.5.3-5

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        self.feedback.send_sack(probe, self.sacks.next_base(), now)  # MRC-7.4.6-1

    def on_unsupported(self, request: Received[Packet], now: int) -> None:
        if self.window.standing(request.packet.bth.psn) is Standing.NEW:
            self.fail(request, Syndrome.INVALID_REQUEST, request.packet.bth.psn)  # MRC-6.3.5-1

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        self.feedback.send_nack(request, reason, now)

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        self.feedback.send_ack(trigger, syndrome, failing_psn, self.messages_done)
        self.qp.enter_error(_ERROR_EVENTS[syndrome])

    def send_due(self, now: int) -> None:
        if self.qp.state is not READY:
            return
        if trigger := self.sacks.take_due(now):
            self.feedback.send_sack(trigger, self.sacks.next_base(), now)
        if trigger := self.acks.take_due(now):
            self.feedback.send_ack(trigger, Syndrome.ACK, self.window.cack_psn, self.messages_done)
