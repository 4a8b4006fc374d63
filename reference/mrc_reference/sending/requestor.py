"""The sending half of a QP (§6.2, §7.4).

Three things drive it: feedback (`on_feedback`), time (`run_timers`) and a turn to send (`send_one`). It
decides what each means, and keeps the state in its parts.

Inside, a packet is known by its number, which counts from the QP's first PSN and never wraps.
"""

from dataclasses import dataclass, field
from itertools import count

from mrc_reference.paths.planes import Planes
from mrc_reference.paths.profiles import Path
from mrc_reference.paths.selection import Selector
from mrc_reference.pipeline import Received, earliest
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.policy.probing import Prober
from mrc_reference.policy.silence import Silence
from mrc_reference.queue_pair import ERROR, READY, QueuePair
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
from mrc_spec.device import NAK_STATUSES, Status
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
    acked: int = -1  # the highest packet that a transport ACK has covered
    reminder: Flight | None = None  # see await_transport_ack
    serials: "count[int]" = field(default_factory=count)
    silence: Silence = field(default_factory=Silence)

    def number(self, packet_psn: int) -> int:
        """Returns the number of the nearest packet with this PSN, across the 24-bit wrap (MRC-7.5-1)."""
        next_psn = self.qp.attributes.send_psn + self.queue.sent
        return self.queue.sent + psn.diff(packet_psn, next_psn)

    # Feedback

    def on_feedback(self, feedback: Received[Packet], now: int) -> None:
        packet, port, arrived = feedback.packet, feedback.port, feedback.time
        if not self.reader.accepts(feedback):
            return
        self.prober.last_heard = now
        self.losses.now = now
        if isinstance(packet, Sack):
            self.on_sack(packet, port, arrived)
        elif isinstance(packet, Nack):
            self.on_nack(packet, port, arrived)
        elif isinstance(packet, Ack):
            self.on_ack(packet)
        self.prober.round_trip = self.losses.latest_rtt
        self.await_transport_ack(now)

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        """A SACK reports arrivals and congestion, but never completes a work request (MRC-7.2.1-1)."""
        seth, cc_state, board = sack.seth, sack.cc_state, self.board
        cack = self.number(seth.cack_psn)
        if cack >= self.queue.sent:
            return  # It acknowledges a packet that was never sent (MRC-6.2.4-3).

        # The trigger is the packet that drew this SACK. An answer to a probe (pr) has none, and holds the
        # probe's id in ack_psn_offset instead (MRC-7.4.6-4).
        trigger = None if seth.pr else board.find(cack + seth.ack_psn_offset)
        rtt = self.round_trip.sample(trigger, cc_state.tx_timestamp, sack.bth.rtx, now)
        if seth.pr:
            self.on_probe_answer(seth.ack_psn_offset & 0xFFFF, seth.m)
        elif path := self.reader.path(seth.entropy, trigger.path if trigger else None, port):
            self.selector.on_mark(path, seth.m)
        board.on_mpr(seth.mpr, cack)

        # Three things have arrived: all up to cack_psn, what the bitmap shows, and the trigger.
        base = cack + seth.sack_offset
        arrived = board.advance(cack)
        arrived += board.mark_sacked(base + bit for bit in psn.set_bits(self.reader.bitmap(sack)))
        if trigger:
            arrived += board.mark_sacked([trigger.number])
        self.on_delivered(arrived)
        self.in_flight.on_counter(cc_state.rcvd_bytes)
        self.losses.on_sack(cack, base)

        if self.nscc:
            signals = Signals(
                delivered=self.in_flight.take_newly_delivered(),
                marked=seth.m != PathMark.NONE,
                rtt=rtt,
                penalty=cc_state.rcv_cwnd_pen,
                restore=bool(cc_state.restore_cwnd),
                full_size=trigger is not None and trigger.size > self.qp.attributes.pmtu,
            )
            self.nscc.on_sack(signals, self.in_flight.bytes, now)

    def on_probe_answer(self, probe_id: int, mark: int) -> None:
        if bad_path := self.prober.answered(probe_id):
            self.selector.on_probe_answered(bad_path, mark)
        elif good_path := self.silence.asked.pop(probe_id, None):
            self.selector.on_mark(good_path, mark)

    def on_delivered(self, flights: list[Flight]) -> None:
        for flight in flights:
            self.in_flight.on_delivered(flight)
            self.losses.on_delivered(flight)
            # If a packet went twice, either copy may have arrived, so neither path is proved to work.
            if flight.path and flight.transmissions == 1:
                self.selector.on_delivered(flight.path, flight.serial)
            flight.delivered = True
            flight.waiting = False  # It need not be sent again after all (MRC-7.4.4-2).
        if not self.board.flights:
            self.silence.end()
        elif flights:
            self.silence.start(self.losses.now, self.losses.round_trip)

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        """A NACK says that one packet was trimmed, or that the responder could not take it (§7.4.4)."""
        number, reason = self.number(nack.neth.nack_psn), nack.neth.nack_reason
        if reason == NackReason.UNEXP_EVENT and self.acked < number < self.queue.sent:
            self.fail(self.queue.message_of(number), Status.REMOTE_OPERATION_ERROR)  # MRC-7.4.4-5
            return
        flight = self.board.flights.get(number)
        if flight is None or flight.delivered or flight.waiting:
            return  # Another copy has arrived, or the packet is already in line to be sent again.
        if flight.transmissions > 1 and not nack.bth.rtx:
            return  # A NACK repeats its packet's rtx bit, so this is about the first copy, not the latest.

        flight.failed_on = self.reader.path(nack.neth.entropy, flight.path, port)
        # A trim shows a congested path (MRC-9.3.1-5), but no EV avoids the last hop (MRC-9.3.1-6).
        if reason == NackReason.TRIMMED and flight.failed_on:
            self.selector.on_mark(flight.failed_on, PathMark.SKIP)
        may_retry = self.retry.on_nack(flight)
        if not may_retry:
            self.on_nacks_exceeded(flight)
            return
        self.queue_again(flight)  # MRC-7.4.4-3, and MRC-7.5.3-8 for a trim
        if self.nscc:
            rtt = self.round_trip.sample(flight, nack.neth.tx_timestamp, nack.bth.rtx, now)
            self.nscc.on_nack(flight.size, rtt, self.in_flight.bytes, now, trimmed=reason in TRIM_REASONS)

    def on_nacks_exceeded(self, flight: Flight) -> None:
        self.fail(flight.message, Status.RETRY_EXCEEDED)  # MRC-7.4.4-4, MRC-6.2.4-2

    def on_ack(self, ack: Ack) -> None:
        """Handles a transport ACK or NAK. One that names no outstanding packet is dropped (MRC-6.2.4-3)."""
        number, syndrome = self.number(ack.bth.psn), ack.aeth.syndrome
        if syndrome in NAK_STATUSES:
            # Under one option of reading R14, a NAK names the last packet that was in order.
            failing = self.reader.failing_packet(number)
            oldest = self.acked + 1
            if self.acked <= failing < self.queue.sent and oldest < self.queue.sent:
                self.on_nak(max(failing, oldest), NAK_STATUSES[syndrome])
        elif syndrome in ACK_SYNDROMES and self.acked < number < self.queue.sent:
            self.acked = number
            self.on_delivered(self.board.advance(number))
            self.queue.complete_through(number)

    def on_nak(self, failing: int, status: Status) -> None:
        """Completes the earlier messages that are known to have arrived, and fails this one (MRC-6.2.4-1)."""
        self.queue.complete_through(min(failing - 1, self.board.cack))
        self.fail(self.queue.message_of(failing), status)

    def await_transport_ack(self, now: int) -> None:
        """Keeps a timer on the oldest message once SACKs cover all of it.

        Its transport ACK may be lost, and only a duplicate draws another (MRC-6.3.1-5). So when this timer
        runs out, the message's last packet is sent again as a reminder.
        """
        oldest = self.queue.incomplete[0] if self.queue.incomplete else None
        if self.reminder and self.reminder.message is not oldest:
            self.reminder.delivered = True  # This cancels its timer.
            self.reminder = None
        if oldest and not self.reminder and oldest.last <= self.board.cack:
            self.reminder = Flight(oldest.last, oldest, serial=next(self.serials), transmissions=1)
            self.retry.arm(self.reminder, now)

    # Time

    @property
    def deadline(self) -> int | None:
        if not self.queue.incomplete or self.qp.state is not READY:
            return None
        times = (
            self.retry.timers.next,
            self.losses.suspects.next,
            self.silence.deadline,
            self.prober.deadline,
            self.selector.take_over.deadline,
        )
        return earliest(times)

    def run_timers(self, now: int) -> None:
        self.selector.take_over.resume(now)
        if self.qp.state is ERROR:
            self.queue.flush(None, Status.FLUSHED)
        while self.queue.incomplete and (flight := self.losses.suspects.take_due(now)):
            flight.lost_by_sack = True
            self.on_lost(flight)  # MRC-6.2.3-2
        while self.queue.incomplete and (flight := self.retry.timers.take_due(now)):
            self.on_timeout(flight)  # MRC-6.2.3-1
        if self.queue.incomplete:
            for probe_id, path in self.prober.take_due(self.selector.bad, now):
                self.send_probe(probe_id, path, now)  # MRC-9.3.1-10
            if self.silence.take_due(now):
                self.on_silence(now)

    def on_silence(self, now: int) -> None:
        ports = self.planes.towards(self.qp.attributes.peer_address)
        if path := self.selector.any_good(ports):
            probe_id = self.prober.next_id()
            self.silence.asked[probe_id] = path
            self.send_probe(probe_id, path, now)

    def on_timeout(self, flight: Flight) -> None:
        may_retry = self.retry.on_timeout(flight)
        if not may_retry:
            self.fail(flight.message, Status.RETRY_EXCEEDED)  # MRC-7.4.2-3
        elif flight is self.reminder:
            flight.waiting = True
        else:
            self.on_lost(flight)  # MRC-7.4.1-1

    def on_lost(self, flight: Flight) -> None:
        """A packet vanished without a NACK, so its path may be dead."""
        self.queue_again(flight)
        flight.failed_on = flight.path
        if flight.path:
            self.selector.on_lost(flight.path, flight.serial)
        if self.nscc:
            self.nscc.on_loss(flight.size)

    def queue_again(self, flight: Flight) -> None:
        """Puts a packet in line for `send_one`. Its bytes leave the congestion window (MRC-8.5-1)."""
        self.board.queue_again(flight)
        self.in_flight.release(flight)

    def fail(self, culprit: Message, status: Status) -> None:
        """Completes one message with `status`, flushes the others, and moves the QP to ERROR."""
        self.queue.flush(culprit, status)
        self.qp.enter_error()

    # Sending

    def next_again(self) -> Flight | None:
        """Returns the next packet to send again, if there is one."""
        if self.reminder and self.reminder.waiting:
            return self.reminder
        return self.board.next_again()

    def has_room(self, packets: int = 1) -> bool:
        """Returns whether the congestion window has room for so many full packets (MRC-8.3.1-1)."""
        if self.nscc is None:
            return True
        return self.in_flight.bytes + packets * self.nscc.parameters.mtu <= self.nscc.cwnd

    def may_send(self) -> bool:
        """A retransmission needs room in the congestion window, as a new packet does (MRC-7.4.4-13)."""
        has_new = self.queue.next_message() is not None and self.board.in_window(self.queue.sent)
        return (has_new or self.next_again() is not None) and self.has_room()

    @property
    def activity(self) -> Activity:
        if not self.queue.incomplete or self.qp.state is not READY:
            return Activity.IDLE
        if self.may_send():
            return Activity.READY
        if self.queue.unsent or self.next_again():
            return Activity.ACTIVE
        return Activity.PENDING

    def send_one(self, now: int) -> bool:
        """Sends a retransmission, or else a new packet. Returns False if it has to wait for a port."""
        flight = self.next_again()
        message = flight.message if flight else self.queue.unsent[0]
        if not self.queue.is_readable(message):
            self.fail(message, Status.LOCAL_PROTECTION_ERROR)  # MRC-6.2.4-4
            return True
        path = self.choose_path(flight.failed_on if flight else None, now)
        if path is None:
            return False
        if flight is None:
            flight = Flight(self.queue.take_packet(), message)
            self.board.flights[flight.number] = flight
        self.transmit(flight, path, now)
        return True

    def choose_path(self, avoid: Path | None, now: int) -> Path | None:
        """A retransmission avoids the EV that its last copy failed on (MRC-7.4.4-9)."""
        ports = self.planes.towards(self.qp.attributes.peer_address)
        free = self.planes.free(ports, now).difference(self.selector.take_over.paused_until)
        if not free:
            return None
        path = self.selector.choose(ports, free, avoid)
        # Our choice: a skipped EV's port idles for that turn. Otherwise a port that is always busy would
        # load its plane as much as before.
        while self.selector.ports_skipped:
            self.planes.occupy(self.selector.ports_skipped.pop(), self.qp.attributes.pmtu, now)
        return path

    def wants_ack(self, flight: Flight) -> bool:
        """The last packet before a pause must ask for an ack, or no SACK may follow (MRC-7.5.2-5)."""
        if flight.transmissions > 0 or flight.number == flight.message.last:
            return True
        if not self.has_room(2) or not self.board.in_window(flight.number + 1):
            return True
        # Our choice: ask with every packet while the window is too small to reach the SACK threshold.
        return self.nscc is not None and self.nscc.cwnd < self.qp.config.sack_threshold

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        stamp = self.round_trip.stamp(now)
        packet = self.builder.write(flight, path, stamp, ack_request=self.wants_ack(flight))
        framer, port = self.builder.framer, path.ev.port
        framer.send(port, packet)  # An EV always leaves by its own port (MRC-9.3.2-1).
        self.planes.occupy(port, framer.last_size, now)
        self.selector.take_over.on_sent(port, self.selector.bad, now, self.planes.duration(framer.last_size))

        flight.on_sent(path, packet.nominal_size, next(self.serials), now)
        if flight is not self.reminder:
            self.in_flight.on_sent(flight)
            self.silence.start(now, self.losses.round_trip)
        self.retry.arm(flight, now)

    def send_probe(self, probe_id: int, path: Path, now: int) -> None:
        port = path.ev.port
        if port in self.planes.towards(self.qp.attributes.peer_address):
            self.builder.framer.send(port, self.builder.probe(probe_id, path, self.round_trip.stamp(now)))
