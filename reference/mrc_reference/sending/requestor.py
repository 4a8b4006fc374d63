"""The sending half of a QP: it hands feedback, timeouts and turns to send to its parts (§6.2, §7.4)."""

from dataclasses import dataclass, field
from itertools import count

from mrc_reference.paths.planes import Planes
from mrc_reference.paths.profiles import Path
from mrc_reference.paths.selection import Selector
from mrc_reference.pipeline import Received
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.policy.probing import Prober
from mrc_reference.policy.silence import Silence
from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.in_flight import InFlight
from mrc_reference.sending.nscc import Nscc, Signals
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.round_trip import RoundTrip
from mrc_reference.sending.scheduler import Activity
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_reference.sending.send_queue import Message, SendQueue
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, TRIM_REASONS, NackReason, PathMark
from mrc_spec.device import NAK_STATUSES, QpState, Status
from mrc_spec.packets import Ack, Nack, Packet, Sack


@dataclass(eq=False)
class Requestor:
    qp: QueuePair
    queue: SendQueue
    board: Scoreboard
    retry: Retry
    losses: LossDetector
    round_trip: RoundTrip
    in_flight: InFlight
    nscc: Nscc | None
    selector: Selector
    prober: Prober
    planes: Planes
    builder: Builder
    reader: Reader
    acked: int = -1  # by a transport ACK
    reminder: Flight | None = None  # a packet that has arrived, and goes again if its transport ACK does not
    serials: "count[int]" = field(default_factory=count)
    silence: Silence = field(default_factory=Silence)

    def number(self, packet_psn: int) -> int:
        return self.queue.sent + psn.diff(packet_psn, self.qp.attributes.send_psn + self.queue.sent)

    # Feedback

    def on_feedback(self, feedback: Received[Packet], now: int) -> None:
        packet, port, arrived = feedback.packet, feedback.port, feedback.time
        if not self.reader.accepts(feedback):
            return
        self.prober.last_heard = self.losses.now = now
        if isinstance(packet, Sack):
            self.on_sack(packet, port, arrived)
        elif isinstance(packet, Nack):
            self.on_nack(packet, port, arrived)
        elif isinstance(packet, Ack):
            self.on_ack(packet)
        self.prober.round_trip = self.losses.latest_rtt
        self.await_transport_ack(now)

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        seth, state, board = sack.seth, sack.cc_state, self.board
        cack = self.number(seth.cack_psn)
        if cack >= self.queue.sent:
            return
        trigger = None if seth.pr else board.find(cack + seth.ack_psn_offset)
        rtt = self.round_trip.sample(trigger, state.tx_timestamp, sack.bth.rtx, now)
        if seth.pr:
            probe_id = seth.ack_psn_offset & 0xFFFF
            if path := self.prober.answered(probe_id):
                self.selector.on_probe_answered(path, seth.m)
            elif path := self.silence.asked.pop(probe_id, None):
                self.selector.on_mark(path, seth.m)
        elif path := self.reader.path(seth.entropy, trigger.path if trigger else None, port):
            self.selector.on_mark(path, seth.m)

        base = cack + seth.sack_offset
        board.on_mpr(seth.mpr, cack)
        arrived = board.advance(cack) + board.note(base, self.reader.bitmap(sack))
        self.on_delivered(arrived + (board.note(trigger.number, 1) if trigger else []))
        self.in_flight.on_counter(state.rcvd_bytes)
        self.losses.on_sack(cack, base)
        if self.nscc:
            delivered, marked = self.in_flight.take_newly_delivered(), seth.m != PathMark.NONE
            full = trigger is not None and trigger.size > self.qp.attributes.pmtu
            signals = Signals(delivered, marked, rtt, state.rcv_cwnd_pen, bool(state.restore_cwnd), full)
            self.nscc.on_sack(signals, self.in_flight.bytes, now)

    def on_delivered(self, flights: list[Flight]) -> None:
        for flight in flights:
            self.in_flight.on_delivered(flight)
            self.losses.on_delivered(flight)
            if flight.path and flight.transmissions == 1:
                self.selector.on_delivered(flight.path, flight.serial)
            flight.delivered, flight.waiting = True, False
        if not self.board.flights:
            self.silence.end()
        elif flights:
            self.silence.start(self.losses.now, self.losses.round_trip)

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        number, reason = self.number(nack.neth.nack_psn), nack.neth.nack_reason
        if reason == NackReason.UNEXP_EVENT and self.acked < number < self.queue.sent:
            self.fail(self.queue.message_of(number), Status.REMOTE_OPERATION_ERROR)
            return
        flight = self.board.flights.get(number)
        if flight is None or flight.delivered or flight.waiting or nack.bth.rtx < (flight.transmissions > 1):
            return  # it has arrived since, or this copy has been dealt with
        flight.refused_on = self.reader.path(nack.neth.entropy, flight.path, port)
        if reason == NackReason.TRIMMED and flight.refused_on:
            self.selector.on_mark(flight.refused_on, PathMark.SKIP)
        if not self.retry.on_nack(flight):
            self.on_nacks_exceeded(flight)
            return
        self.queue_again(flight)
        if self.nscc:
            rtt = self.round_trip.sample(flight, nack.neth.tx_timestamp, nack.bth.rtx, now)
            self.nscc.on_nack(flight.size, rtt, self.in_flight.bytes, now, trimmed=reason in TRIM_REASONS)

    def on_nacks_exceeded(self, flight: Flight) -> None:
        self.fail(flight.message, Status.RETRY_EXCEEDED)

    def on_ack(self, ack: Ack) -> None:
        number, syndrome = self.number(ack.bth.psn), ack.aeth.syndrome
        if syndrome in NAK_STATUSES:
            # Under one option of reading R14, a NAK names the last packet that was in order.
            failing = self.reader.failing_packet(number)
            if self.acked <= failing < self.queue.sent and self.acked + 1 < self.queue.sent:
                self.on_nak(max(failing, self.acked + 1), NAK_STATUSES[syndrome])
        elif syndrome in ACK_SYNDROMES and self.acked < number < self.queue.sent:
            self.acked = number
            self.on_delivered(self.board.advance(number))
            self.queue.complete_through(number)

    def on_nak(self, failing: int, status: Status) -> None:
        """It vouches for the earlier messages, as far as they are known to have arrived."""
        self.queue.complete_through(min(failing - 1, self.board.cack))
        self.fail(self.queue.message_of(failing), status)

    def await_transport_ack(self, now: int) -> None:
        """Only a transport ACK completes a message (§7.2.1), and only a duplicate draws a lost one again."""
        oldest = self.queue.incomplete[0] if self.queue.incomplete else None
        if self.reminder and self.reminder.message is not oldest:
            self.reminder.delivered, self.reminder = True, None
        if oldest and not self.reminder and oldest.last <= self.board.cack:
            self.reminder = Flight(oldest.last, oldest, serial=next(self.serials), transmissions=1)
            self.retry.arm(self.reminder, now)

    # Time

    @property
    def deadline(self) -> int | None:
        if not self.queue.incomplete or self.qp.state is not QpState.READY:
            return None
        times = (
            self.retry.timers.next,
            self.losses.suspects.next,
            self.silence.deadline,
            self.prober.deadline,
            self.selector.take_over.deadline,
        )
        return min((time for time in times if time is not None), default=None)

    def run_timers(self, now: int) -> None:
        self.selector.take_over.resume(now)
        if self.qp.state is QpState.ERROR:
            self.queue.flush(None, Status.FLUSHED)
        while self.queue.incomplete and (flight := self.losses.suspects.take_due(now)):
            flight.lost_by_sack = True
            self.on_lost(flight)
        while self.queue.incomplete and (flight := self.retry.timers.take_due(now)):
            self.on_timeout(flight)
        if self.queue.incomplete:
            for probe_id, path in self.prober.take_due(self.selector.bad, now):
                self.send_probe(probe_id, path, now)
            if self.silence.take_due(now):
                self.on_silence(now)

    def on_silence(self, now: int) -> None:
        ports = self.planes.towards(self.qp.attributes.peer_address)
        if path := self.selector.any_good(ports):
            probe_id = self.prober.next_id()
            self.silence.asked[probe_id] = path
            self.send_probe(probe_id, path, now)

    def on_timeout(self, flight: Flight) -> None:
        if not self.retry.on_timeout(flight):
            self.fail(flight.message, Status.RETRY_EXCEEDED)
        elif flight is self.reminder:
            flight.waiting = True
        else:
            self.on_lost(flight)

    def on_lost(self, flight: Flight) -> None:
        self.queue_again(flight)
        flight.refused_on = flight.path
        if flight.path:
            self.selector.on_lost(flight.path, flight.serial)
        if self.nscc:
            self.nscc.on_loss(flight.size)

    def queue_again(self, flight: Flight) -> None:
        self.board.queue_again(flight)
        self.in_flight.on_lost(flight)

    def fail(self, culprit: Message, status: Status) -> None:
        self.queue.flush(culprit, status)
        self.qp.enter_error()

    # Sending

    def next_again(self) -> Flight | None:
        return self.reminder if self.reminder and self.reminder.waiting else self.board.next_again()

    def has_room(self, packets: int = 1) -> bool:
        nscc = self.nscc
        return nscc is None or self.in_flight.bytes + packets * nscc.parameters.mtu <= nscc.cwnd

    def may_send(self) -> bool:
        new = self.queue.next_message() and self.board.in_window(self.queue.sent)
        return bool(new or self.next_again()) and self.has_room()

    @property
    def activity(self) -> Activity:
        if not self.queue.incomplete or self.qp.state is not QpState.READY:
            return Activity.IDLE
        if self.may_send():
            return Activity.READY
        return Activity.ACTIVE if self.queue.unsent or self.next_again() else Activity.PENDING

    def send_one(self, now: int) -> bool:
        flight = self.next_again()
        message = flight.message if flight else self.queue.unsent[0]
        if not self.queue.is_readable(message):
            self.fail(message, Status.LOCAL_PROTECTION_ERROR)
            return True
        ports = self.planes.towards(self.qp.attributes.peer_address)
        free = self.planes.free(ports, now).difference(self.selector.take_over.paused_until)
        if not free:
            return False
        path = self.selector.choose(ports, free, flight.refused_on if flight else None)
        # A skipped turn stays empty, or a port that is always busy would load its plane as much as before.
        while self.selector.rested:
            self.planes.occupy(self.selector.rested.pop(), self.qp.attributes.pmtu, now)
        if path is None:
            return False
        if flight is None:
            flight = Flight(self.queue.take_packet(), message)
            self.board.flights[flight.number] = flight
        self.transmit(flight, path, now)
        return True

    def wants_ack(self, flight: Flight) -> bool:
        """Wherever sending may stop after this packet, and whenever the window is too small to wait."""
        if flight.transmissions or flight.number == flight.message.last:
            return True
        small = self.nscc is not None and self.nscc.cwnd < self.qp.config.sack_threshold
        return small or not self.has_room(2) or not self.board.in_window(flight.number + 1)

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        packet = self.builder.write(
            flight, path, self.round_trip.stamp(now), ack_request=self.wants_ack(flight)
        )
        framer, port = self.builder.framer, path.ev.port
        framer.send(port, packet)
        self.planes.occupy(port, framer.last_size, now)
        self.selector.take_over.on_sent(port, self.selector.bad, now, self.planes.duration(framer.last_size))
        flight.path, flight.sent_at, flight.serial, flight.waiting = path, now, next(self.serials), False
        flight.transmissions += 1
        if flight.transmissions == 1:
            flight.size, flight.first_serial = packet.nominal_size, flight.serial
        if flight is not self.reminder:
            self.in_flight.on_sent(flight)
            self.silence.start(now, self.losses.round_trip)
        self.retry.arm(flight, now)

    def send_probe(self, probe_id: int, path: Path, now: int) -> None:
        port = path.ev.port
        if port in self.planes.towards(self.qp.attributes.peer_address):
            self.builder.framer.send(port, self.builder.probe(probe_id, path, self.round_trip.stamp(now)))
