"""Lawful requestors that are unlike the reference. None may fail a requirement."""

from collections.abc import Collection, Container
from dataclasses import replace

from mrc_conformance.suite.mutations import also, configure, configured_variant, on_the_way_out, variant
from mrc_reference.config import Refused
from mrc_reference.framing import Framer
from mrc_reference.paths.planes import Planes
from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.paths.selection import Selector
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.policy.probing import Prober
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.nscc import Nscc, Parameters
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.round_trip import RoundTrip
from mrc_reference.sending.scheduler import Scheduler, Sender
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec.constants import (
    LARGEST_NOMINAL_HEADERS,
    RESOURCE_REASONS,
    TIMESTAMP_MODULUS,
    PathMark,
    Syndrome,
)
from mrc_spec.device import Capability, CcProfile
from mrc_spec.evs import Ev, EvState
from mrc_spec.headers import Srh, Tseth
from mrc_spec.packets import Ack, Envelope, Nack, Probe, Sack

_RECOVERY_NS = 20_000_000

for _capability in (
    "requestor",
    "nscc",
    "port_status",
    "structured_ev",
    "explicit_ev",
    "generated_ev",
    "ev_events",
):
    configured_variant(
        f"no-{_capability.replace('_', '-')}", f"It lacks {_capability}.", without={Capability(_capability)}
    )
configured_variant(
    "automatic-evs-only",
    "It has neither explicit nor generated EVs.",
    without={Capability.EXPLICIT_EV, Capability.GENERATED_EV},
)
configured_variant("stored-send-times", "It sends no timestamps.", timestamps=False)
configured_variant("msn-from-zero", "Reading R13: MSN and RQMSN start at 0.", first_msn=0)
configured_variant("paced", "Its ports send at 10 Gb/s, and are busy meanwhile.", paced=True, port_gbps=10)


@variant("own-timestamp-units")
class OwnTimestampUnits(RoundTrip):
    """Timestamps count microseconds, and have tsr 1."""

    def stamp(self, now: int) -> Tseth | None:
        return Tseth(now // 1000 % TIMESTAMP_MODULUS, tsr=1) if self.timestamps else None

    def sample(self, flight: Flight | None, timestamp: int, rtx: int, now: int) -> int | None:
        if self.timestamps:
            return (now // 1000 - timestamp) % TIMESTAMP_MODULUS * 1000
        return super().sample(flight, timestamp, rtx, now)


@variant("slowest-timer")
class SlowestTimer(Retry):
    """Reading R17: the first wait is a linear retry, i starts at 1, and the timer is 3.9 times late."""

    def wait(self, timeouts: int) -> int:
        past = timeouts - self.qp.attributes.linear_retries
        return self.qp.attributes.wait_ns(past + 2 if past >= 0 else 0) * 39 // 10


@variant("gives-up-at-the-limit")
class GivesUpAtTheLimit(Retry):
    """Readings R17 and R30: the connection ends when the count is reached."""

    def exceeded(self, retries: int) -> bool:
        return super().exceeded(retries + 1)


@variant("tail-loss-retransmission")
class TailLossRetransmission(Retry):
    """A message's last packet goes again once after a quarter of the timeout, at no cost in retries."""

    def _is_early(self, flight: Flight) -> bool:
        return flight.transmissions == 1 and flight.number == flight.message.last

    def arm(self, flight: Flight, now: int) -> None:
        self.timers.add(flight, now + self.wait(flight.timeouts) // (4 if self._is_early(flight) else 1))

    def on_timeout(self, flight: Flight) -> bool:
        return self._is_early(flight) or super().on_timeout(flight)


@variant("timer-per-qp")
class TimerPerQp(Requestor):
    """When the oldest packet times out, all that is unacknowledged goes again."""

    def on_timeout(self, flight: Flight) -> None:
        super().on_timeout(flight)
        for other in self.board.flights.values() if self.queue.incomplete else ():
            if not (other.waiting or other.delivered):
                other.timeouts = flight.timeouts
                self.queue_again(other)


@variant("resource-nacks-left-to-the-timer")
class ResourceNacksLeftToTheTimer(Requestor):
    """After a NACK for want of resources it backs off until the timer runs out."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason not in RESOURCE_REASONS:
            super().on_nack(nack, port, now)


@variant("window-test-of-8-3-1")
class WindowTestOf831(Requestor):
    """A packet leaves whenever the window is not yet full, and only a message's last asks for an ACK."""

    def has_room(self, packets: int = 1) -> bool:
        return self.nscc is None or self.in_flight.bytes < self.nscc.cwnd

    def wants_ack(self, flight: Flight) -> bool:
        return flight.number == flight.message.last


@variant("small-fixed-window")
class SmallFixedWindow(Requestor):
    """Another congestion controller, which cannot be switched off: 12 KB in flight, or two packets."""

    def has_room(self, packets: int = 1) -> bool:
        return self.in_flight.bytes < max(12_000, self.qp.attributes.pmtu + 200)


configure("small-fixed-window", without={Capability.NSCC})


@variant("nscc-always-on")
class NsccAlwaysOn(Requestor):
    """NSCC cannot be switched off, and runs with its defaults."""

    def run_timers(self, now: int) -> None:
        if self.nscc is None:
            mtu = self.qp.attributes.pmtu + LARGEST_NOMINAL_HEADERS
            self.nscc = Nscc(Parameters.of(CcProfile(), mtu, 100, trimming=True), now)
        super().run_timers(now)


@variant("shared-congestion-window")
class SharedCongestionWindow(Scheduler):
    """QPs with the same NSCC settings have one window between them (§8.3)."""

    def __init__(self) -> None:
        super().__init__()
        self.members: dict[Parameters, list[SharesItsWindow]] = {}

    def review(self, sender: Sender) -> None:
        if isinstance(sender, SharesItsWindow) and sender.nscc and not sender.group:
            sender.group = self.members.setdefault(sender.nscc.parameters, [])
            sender.group.append(sender)
            sender.nscc = sender.group[0].nscc
        super().review(sender)

    def remove(self, sender: Sender) -> None:
        super().remove(sender)
        if isinstance(sender, SharesItsWindow) and sender.group:
            sender.group.remove(sender)


@also("shared-congestion-window")
class SharesItsWindow(Requestor):
    group: "list[SharesItsWindow] | None" = None

    def has_room(self, packets: int = 1) -> bool:
        in_flight = sum(each.in_flight.bytes for each in self.group or [self])
        return self.nscc is None or in_flight + packets * self.nscc.parameters.mtu <= self.nscc.cwnd


@variant("buffer-freed-by-acks")
class BufferFreedByAcks(Requestor):
    """It keeps 64 packets until a transport ACK covers them, and sends no more than that."""

    def may_send(self) -> bool:
        return super().may_send() and (self.next_again() is not None or self.queue.sent - self.acked <= 64)

    def wants_ack(self, flight: Flight) -> bool:
        return super().wants_ack(flight) or flight.number % 32 == 0


@variant("completes-by-aeth-msn")
class CompletesByAethMsn(Requestor):
    """An ACK also completes as many messages as its AETH counts."""

    done = 0

    def on_ack(self, ack: Ack) -> None:
        genuine = (
            ack.aeth.syndrome == Syndrome.ACK and self.acked < self.number(ack.bth.psn) < self.queue.sent
        )
        queue, before = self.queue, len(self.queue.incomplete)
        super().on_ack(ack)
        self.done += before - len(queue.incomplete)
        while genuine and queue.incomplete and self.done < ack.aeth.msn:
            self.acked = max(self.acked, queue.incomplete[0].last)
            queue.complete_through(self.acked)
            self.done += 1


@variant("probes-on-timeout")
class ProbesOnTimeout(Requestor):
    """When the timer runs out it asks with a probe, and sends again what the answer lacks."""

    asked: dict[int, Flight] | None = None

    def on_timeout(self, flight: Flight) -> None:
        now = flight.sent_at = flight.sent_at + self.retry.wait(flight.timeouts)
        if flight is self.reminder or self.retry.exceeded(flight.retries + 1):
            super().on_timeout(flight)
            return
        self.retry.on_timeout(flight)
        probe_id = self.prober.next_id()
        self.asked = (self.asked or {}) | {probe_id: flight}
        self.send_probe(probe_id, self.selector.next_in_turn(), now)
        self.retry.arm(flight, now)

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        flight = (self.asked or {}).pop(sack.seth.ack_psn_offset & 0xFFFF, None) if sack.seth.pr else None
        if flight and not (flight.delivered or flight.waiting):
            self.on_lost(flight)


@variant("coarse-clock")
class CoarseClock(RoundTrip):
    """Timestamps count 128 ns, from a clock that ticks every 4,096 ns."""

    def stamp(self, now: int) -> Tseth | None:
        return super().stamp(now & ~4095)


@variant("evs-cannot-be-denied")
class EvsCannotBeDenied(Profile):
    """The controller cannot set an EV's state (§9.3.2.1)."""

    def set_state(self, ev: Ev, state: EvState) -> None:
        raise Refused("EV states cannot be set")


@variant("loss-by-count")
class LossByCount(LossDetector):
    """A packet is lost once 48 later ones have been SACKed."""

    def may_suspect(self, flight: Flight) -> bool:
        return super().may_suspect(flight) and self.scoreboard.sacked_after(flight) >= 48

    def deadline_for(self, flight: Flight) -> int:
        return flight.sent_at


@variant("send-window-one-more")
class SendWindowOneMore(Scoreboard):
    """Reading R18: with dynamic MPR off, the window counts from the first hole."""

    def in_window(self, number: int) -> bool:
        return super().in_window(number - (not self.qp.dynamic_mpr))


@variant("send-window-one-less")
class SendWindowOneLess(Scoreboard):
    """It stops one PSN short of the window's edge."""

    def in_window(self, number: int) -> bool:
        return super().in_window(number + 1)


@variant("quick-average")
class QuickAverage(Nscc):
    """NSCC's average delay follows the last four samples, and the window starts at a third."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)  # type: ignore[arg-type]
        self.shrink_to(self.cwnd / 3)

    def average(self, delay: float) -> None:
        self.average_delay += (delay - self.average_delay) / 4


@variant("random-evs")
class RandomEvs(Selector):
    """Each packet draws its EV at random."""

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        draws = (Selector.choose(self, ports, free, avoid) for _ in range(8))
        return (
            next((path for path in draws if path and path is not avoid and path not in self.bad), None)
            or avoid
        )

    def next_in_turn(self) -> Path:
        return self.random.choice(self.order)


@variant("fixed-ev-order")
class FixedEvOrder(Selector):
    """EVs keep the profile's order, from a random place."""

    started = False

    def reorder(self) -> None:
        if not self.started:
            start, self.started = self.random.randrange(len(self.order)), True
            self.order[:] = self.order[start:] + self.order[:start]


@variant("bad-after-three-timeouts")
class BadAfterThreeTimeouts(Requestor):
    """Only timeouts make an EV bad, and it takes three."""

    timeouts_on: dict[Path | None, int] | None = None

    def on_lost(self, flight: Flight) -> None:
        self.timeouts_on = counts = self.timeouts_on or {}
        path = flight.path
        counts[path] = counts.get(path, 0) + (flight.timeouts > 0)
        flight.path = path if counts[path] >= 3 else None
        super().on_lost(flight)
        flight.failed_on = path


@variant("bad-evs-retried-by-time")
class BadEvsRetriedByTime(Requestor):
    """It sends no probes. A bad EV carries data again after 20 ms."""

    bad_since: dict[Path, int] | None = None

    def run_timers(self, now: int) -> None:
        super().run_timers(now)
        since = self.bad_since = {path: (self.bad_since or {}).get(path, now) for path in self.selector.bad}
        for path in [path for path in since if now - since[path] > self.qp.config.ev_recovery_ns]:
            self.selector.on_probe_answered(path, PathMark.NONE)

    def on_silence(self, now: int) -> None:
        pass


@also("bad-evs-retried-by-time")
class NoProbes(Prober):
    def take_due(self, bad: Collection[Path], now: int) -> list[tuple[int, Path]]:
        return []


configure("bad-evs-retried-by-time", ev_recovery_ns=_RECOVERY_NS)


@variant("port-1-in-bit-1")
class Port1InBit1(Planes):
    """Reading R19, the other way."""

    first_port_bit = 1


@variant("control-class-probes")
class ControlClassProbes(Builder):
    """Reading R10: probes travel in the control class, and data is never trimmable."""

    def data_dscp(self, *, again: bool) -> int:
        return self.qp.config.dscps.no_trim

    def probe(self, probe_id: int, path: Path, stamp: Tseth | None) -> Probe:
        probe = super().probe(probe_id, path, stamp)
        return replace(probe, envelope=self.envelope(path, self.qp.config.dscps.control))


@variant("full-segment-list")
class FullSegmentList(Framer):
    """An SRH is always sent, and lists the first container too."""

    def encapsulate(self, envelope: Envelope, container: bytes, further: bytes) -> None:
        super().encapsulate(envelope, container, b"")
        rest = further if any(further) and further != container else b""
        envelope.srh, envelope.segments = (
            Srh(segments_left=bool(rest), last_entry=bool(rest)),
            rest + container,
        )


@on_the_way_out("probes-without-ids", None, Probe)
def probes_without_ids(probe: Probe) -> None:
    """Reading R3: a probe's context ids are zero."""
    probe.peth.spdcid = probe.peth.dpdcid = 0
