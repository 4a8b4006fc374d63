"""Which packets a responder takes, and how it acknowledges them: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import declare, deep_fault, fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping, RemembersTrims, is_marked
from mrc_reference.acknowledging import AckPolicy
from mrc_reference.endpoint import Endpoint
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.validation import Validator
from mrc_reference.window import Standing, Window
from mrc_spec import psn
from mrc_spec.constants import (
    ACK_SYNDROMES,
    DEFAULT_P_KEY,
    FINAL_OPCODES,
    FULL_MEMBER,
    ONLY_OPCODES,
    Opcode,
    Syndrome,
)
from mrc_spec.device import Queue, Status
from mrc_spec.headers import Ipv4
from mrc_spec.packets import Ack, EndpointRequest, Packet, Write


@fault("no-ack-when-gap-fills", "MRC-6.3.1-4")
class NoAckWhenGapFills(AckPolicy):
    """An ack request that arrived early never gets its transport ACK."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        if passed:
            super().on_new(write, passed, now)


@fault("duplicate-not-acked", "MRC-6.3.1-5")
class DuplicateNotAcked(AckPolicy):
    """A duplicate gets no transport ACK."""

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        pass


@fault("ack-request-on-last-only", "MRC-6.3.1-4")
class AckRequestOnLastOnly(AckPolicy):
    """The ack-request bit of a First or Middle packet draws no transport ACK."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        write.packet.bth.a &= write.packet.bth.opcode in FINAL_OPCODES
        super().on_new(write, passed, now)


@fault("write-needs-tseth", "MRC-6.3.1-3")
class WriteNeedsTseth(Dropping):
    """A write without a TSETH is dropped."""

    def drops(self, packet: Packet) -> bool:
        return (isinstance(packet, Write) and not packet.tseth) or super().drops(packet)


@on_the_way_out("ack-credit-zero", "MRC-6.4-1", Ack)
def ack_credit_zero(ack: Ack) -> None:
    """An ACK's credit field is 0."""
    if ack.aeth.syndrome in ACK_SYNDROMES:
        ack.aeth.syndrome = 0


@on_the_way_out("ack-with-rc-opcode", "MRC-6.3-3", Ack)
def ack_with_rc_opcode(ack: Ack) -> None:
    """Transport ACKs have RC's opcode, 0x11."""
    ack.bth.opcode = Opcode.ACK & 0x1F


@fault("window-one-short", "MRC-6.3.1-3")
class WindowOneShort(Window):
    """The last PSN of the window is dropped."""

    def standing(self, packet_psn: int) -> Standing:
        at_edge = self.distance(packet_psn) == self.mpr * psn.MPR_UNIT - 1
        return Standing.OUTSIDE if at_edge else super().standing(packet_psn)


@fault("window-one-long", "MRC-6.3.1-6")
class WindowOneLong(Window):
    """The first PSN beyond the window is taken."""

    def standing(self, packet_psn: int) -> Standing:
        just_beyond = self.distance(packet_psn) == self.mpr * psn.MPR_UNIT
        return Standing.NEW if just_beyond else super().standing(packet_psn)


@fault("in-order-only", "MRC-6.3.1-2")
class InOrderOnly(Window):
    """A packet ahead of ePSN is dropped, as in RC."""

    def standing(self, packet_psn: int) -> Standing:
        return Standing.OUTSIDE if self.distance(packet_psn) > 0 else super().standing(packet_psn)


@fault("icrc-not-checked", "MRC-6.3.1-1")
class IcrcNotChecked(Validator):
    """A packet with a bad iCRC is taken."""

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        return super().headers_ok(replace(packet, icrc_ok=True), p_key)


@fault("endpoint-icrc-not-checked", "MRC-6.3.1-1")
class EndpointIcrcNotChecked(Validator):
    """An endpoint request with a bad iCRC is answered."""

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        return isinstance(packet, EndpointRequest) or super().headers_ok(packet, p_key)


@fault("p-key-not-checked", "MRC-6.3.1-1")
class PKeyNotChecked(Validator):
    """A packet from another partition is taken."""

    def p_keys_match(self, one: int, other: int) -> bool:
        return True


@fault("one-message-at-a-time", "MRC-6.3-1")
class OneMessageAtATime(Responder):
    """A packet of a later message is dropped while an earlier one is incomplete."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if (write.packet.meth.msn - self.messages_done) & 0xFFFF <= 1:
            super().on_new(write, now)


@fault("duplicate-completes-again", "MRC-6.3.1-5")
class DuplicateCompletesAgain(Responder):
    """A duplicate WriteIMM completes another receive."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if write.packet.immdt and self.qp.receives:
            self.qp.complete(
                Queue.RECEIVE, self.qp.receives.popleft(), Status.SUCCESS, write.packet.immdt.value
            )
        super().on_duplicate(write, now)


@fault("immediate-lost-when-early", "MRC-6.3-2")
class ImmediateLostWhenEarly(Responder):
    """A Last packet's immediate value is lost if the packet arrives before the rest of its message."""

    def accept(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        if (
            packet.bth.opcode in FINAL_OPCODES - ONLY_OPCODES
            and packet.immdt
            and self.window.standing(psn.add(packet.bth.psn, -1)) is Standing.NEW
        ):
            packet.immdt.value = 0
        super().accept(write, now)


@fault("duplicate-key-checked", "MRC-6.3.1-5")
class DuplicateKeyChecked(Responder):
    """A late duplicate for a region that has since been deregistered ends the connection."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if self.validator.may_write(write.packet):
            super().on_duplicate(write, now)
        else:
            self.fail(write, Syndrome.REMOTE_ACCESS_ERROR, write.packet.bth.psn)


@deep_fault("probe-forgets-an-ack-request", "MRC-6.3.1-4")
class ProbeForgetsAnAckRequest(RemembersTrims):
    """A marked probe clears the ack requests that wait behind a hole, if a trim made the hole."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        if is_marked(probe) and any(not self.window.distance(psn) for psn in self.trimmed):
            self.acks.asking.clear()
        super().on_probe(probe, now)


@fault("icrc-checked-without-ipv4-id", "MRC-6.3.1-3")
class IcrcCheckedWithoutIpv4Id(Validator):
    """The iCRC is checked as if the IPv4 identification were 0, so that any other makes it wrong."""

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        ip = packet.envelope.ip
        seems_wrong = isinstance(ip, Ipv4) and ip.identification and packet.icrc_ok
        return not seems_wrong and super().headers_ok(packet, p_key)


@fault("migrated-write-dropped", "MRC-6.3.1-3")
class MigratedWriteDropped(Dropping):
    """A write with BTH.m set is dropped."""

    def drops(self, packet: Packet) -> bool:
        return (isinstance(packet, Write) and bool(packet.bth.m)) or super().drops(packet)


@fault("limited-member-refused", "MRC-6.3.1-3")
class LimitedMemberRefused(Validator):
    """P_Keys are compared whole, so a limited member's is refused."""

    def p_keys_match(self, one: int, other: int) -> bool:
        return one == other


@fault("limited-members-hear-each-other", "MRC-6.3.1-1")
class LimitedMembersHearEachOther(Validator):
    """Its QPs are limited members of their partition, and take writes from another such member."""

    def p_keys_match(self, one: int, other: int) -> bool:
        return super().p_keys_match(one | FULL_MEMBER, other)


declare("limited-members-hear-each-other", p_key=DEFAULT_P_KEY & ~FULL_MEMBER)


@fault("long-message-refused", "MRC-6.3.1-3")
class LongMessageRefused(Validator):
    """A message over 64 KiB draws an access error."""

    def may_write(self, write: Write) -> bool:
        return write.reth.dmalen <= 1 << 16 and super().may_write(write)


@fault("source-address-not-checked", "MRC-6.3.1-7")
class SourceAddressNotChecked(Endpoint):
    """A packet from another source is taken."""

    def _belongs(self, packet: Packet, qp: QueuePair) -> bool:
        packet.envelope.ip.src = qp.attributes.peer_address
        return super()._belongs(packet, qp)


@fault("destination-address-not-checked", "MRC-6.3.1-7")
class DestinationAddressNotChecked(Framer):
    """A packet for another destination address is taken, if it came to the port's MAC address."""

    def is_for_us(self, packet: Packet) -> bool:
        ip = packet.envelope.ip
        if not super().is_for_us(packet):
            ip.dst = next((own for own in self.config.addresses if len(own) == len(ip.dst)), ip.dst)
        return super().is_for_us(packet)


@fault("destroyed-qp-lives-on", "MRC-6.3.1-1")
class DestroyedQpLivesOn(Endpoint):
    """The QP that was destroyed last still takes packets."""

    lingering: int | None = None

    def destroy_qp(self, qpn: int) -> None:
        if self.lingering is not None:
            super().destroy_qp(self.lingering)
        self.lingering = qpn


@on_the_way_out("aeth-msn-one-ahead", "MRC-6.3.1-4", Ack)
def aeth_msn_one_ahead(ack: Ack) -> None:
    """AETH.msn counts a message that has yet to finish."""
    ack.aeth.msn += 1


@fault("duplicate-needs-an-ack-request", "MRC-6.3.1-5")
class DuplicateNeedsAnAckRequest(Responder):
    """A retransmitted duplicate gets no reply unless it has the ack-request bit."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if write.packet.bth.a:
            super().on_duplicate(write, now)


@fault("duplicate-past-a-hole-ignored", "MRC-6.3.1-5")
class DuplicatePastAHoleIgnored(Responder):
    """A duplicate inside the window gets no reply."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if self.window.distance(write.packet.bth.psn) < 0:
            super().on_duplicate(write, now)


@fault("answers-for-any-address", "MRC-6.3.1-7")
class AnswersForAnyAddress(Framer):
    """An endpoint request is answered whatever its destination address."""

    def is_for_us(self, packet: Packet) -> bool:
        return isinstance(packet, EndpointRequest) or super().is_for_us(packet)
