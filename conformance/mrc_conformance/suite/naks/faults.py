"""Requests that earn a transport NAK: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_reference.endpoint import Endpoint
from mrc_reference.memory import Memory
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_spec.constants import Opcode, Syndrome
from mrc_spec.device import QpState
from mrc_spec.packets import Ack, Packet, Write


@on_the_way_out("access-nak-as-invalid-request", "MRC-6.3.5-2", Ack)
def access_nak_as_invalid_request(nak: Ack) -> None:
    """A remote access error is NAKed as an invalid request."""
    if nak.aeth.syndrome == Syndrome.REMOTE_ACCESS_ERROR:
        nak.aeth.syndrome = Syndrome.INVALID_REQUEST


@fault("short-middle-taken", "MRC-6.3.5-3")
class ShortMiddleTaken(Validator):
    """A Middle packet may be shorter than the PMTU."""

    def length_fits_opcode(self, write: Write, pmtu: int) -> bool:
        return write.bth.opcode == Opcode.WRITE_MIDDLE or super().length_fits_opcode(write, pmtu)


@fault("dmalen-not-checked", "MRC-6.3.5-4")
class DmalenNotChecked(Validator):
    """dmalen is ignored."""

    def length_fits_dmalen(self, write: Write) -> bool:
        return True


@fault("access-rights-not-checked", "MRC-6.3.5-2")
class AccessRightsNotChecked(Validator):
    """A region without remote write access is written."""

    def may_write(self, write: Write) -> bool:
        region = self.memory.region(write.reth.r_key)
        return super().may_write(write) or (
            region is not None and region.holds(write.reth.va, len(write.payload))
        )


@fault("sequence-nak", "MRC-6.3.5-6")
class SequenceNak(Responder):
    """A Last packet that arrives early draws RC's sequence NAK."""

    def on_new(self, write: Received[Write], now: int) -> None:
        bth = write.packet.bth
        if bth.opcode == Opcode.WRITE_LAST and self.window.distance(bth.psn) > 0:
            self.feedback.send_ack(write, Syndrome.SEQUENCE_ERROR, self.window.cack_psn, self.messages_done)
        super().on_new(write, now)


@fault("unsupported-opcode-dropped", "MRC-6.3.5-1")
class UnsupportedOpcodeDropped(Responder):
    """A Send, Read or Atomic is dropped in silence."""

    def on_unsupported(self, request: Received[Packet], now: int) -> None:
        pass


@fault("nak-without-error", "MRC-6.3.5-2")
class NakWithoutError(Responder):
    """The QP stays up after a remote access NAK."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        if syndrome is Syndrome.REMOTE_ACCESS_ERROR:
            self.feedback.send_ack(trigger, syndrome, failing_psn, self.messages_done)
        else:
            super().fail(trigger, syndrome, failing_psn)


@fault("stash-overwrites", "MRC-6.3.5-5")
class StashOverwrites(Stash):
    """A full stash overwrites its oldest value."""

    def has_room(self) -> bool:
        return True

    def hold(self, psn: int, immediate: int) -> None:
        if len(self.held) >= max(self.capacity, 1):
            del self.held[next(iter(self.held))]
        super().hold(psn, immediate)


@fault("immediate-not-checked", "MRC-6.3.5-2")
class ImmediateNotChecked(Responder):
    """A WriteIMM with a bad key is not placed, but completes."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if write.packet.immdt and not self.validator.may_write(write.packet):
            self.accept(replace(write, packet=replace(write.packet, payload=b"")), now)
        else:
            super().on_new(write, now)


@fault("deregistered-key-still-works", "MRC-6.3.5-2")
class DeregisteredKeyStillWorks(Memory):
    """The region that was deregistered last still takes writes."""

    lingering: int | None = None

    def deregister(self, r_key: int) -> None:
        if self.lingering is not None:
            super().deregister(self.lingering)
        self.lingering = r_key


@fault("late-receive-not-flushed", "MRC-6.3.5-7")
class LateReceiveNotFlushed(Endpoint):
    """A receive that is posted to a QP in ERROR never completes."""

    def post_receive(self, qpn: int, wr_id: int) -> None:
        if self.state(qpn) is not QpState.ERROR:
            super().post_receive(qpn, wr_id)


@fault("error-raises-no-event", "MRC-6.3.5-8")
class ErrorRaisesNoEvent(Responder):
    """A QP that sends a NAK enters ERROR with no asynchronous event."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        super().fail(trigger, syndrome, failing_psn)
        self.qp.notices.events.pop()


@fault("middle-before-its-first-naked", "MRC-6.3.5-6")
class MiddleBeforeItsFirstNaked(Responder):
    """As in RC, a Middle packet that comes ahead of its turn is an opcode sequence error."""

    def on_new(self, write: Received[Write], now: int) -> None:
        bth = write.packet.bth
        if bth.opcode == Opcode.WRITE_MIDDLE and self.window.distance(bth.psn) > 0:
            self.fail(write, Syndrome.INVALID_REQUEST, bth.psn)
        else:
            super().on_new(write, now)
