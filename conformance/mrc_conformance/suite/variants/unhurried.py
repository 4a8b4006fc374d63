"""Lawful devices that take their time, or take on less at once. `drawn` gives their times other values."""

from collections.abc import Collection, Container
from dataclasses import replace

from mrc_conformance.suite.mutations import CHANGES, also, configure, layered_variant, variant
from mrc_conformance.suite.variants.layer import Latency, LayerSettings
from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.config import Refused
from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.paths.selection import Selector
from mrc_reference.pipeline import Received
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.policy.probing import Prober
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight
from mrc_reference.sending.send_queue import Message, SendQueue
from mrc_spec.constants import PathMark
from mrc_spec.device import Capability
from mrc_spec.evs import Ev, EvState
from mrc_spec.packets import Packet

_TEN_MS = Latency(10_000_000, shortest_ns=10_000_000)

layered_variant(
    "late-ev-states",
    "set_ev_state takes effect 10 ms after it returns.",
    LayerSettings(control=_TEN_MS, late_calls=frozenset({"set_ev_state"})),
)
layered_variant(
    "late-control-calls",
    "Every control call takes effect 10 ms after it returns.",
    LayerSettings(control=_TEN_MS),
)
layered_variant("late-dma", "A payload reaches memory 10 ms after its packet.", LayerSettings(dma=_TEN_MS))
layered_variant(
    "slow-doorbell",
    "A posted write is taken up after 30 ms.",
    LayerSettings(doorbell=Latency(30_000_000, 30_000_000)),
)


@variant("late-sacks")
class LateSacks(SackPolicy):
    """A SACK waits for 20 ms."""

    delay_ns = 20_000_000


@variant("late-acks")
class LateAcks(AckPolicy):
    """A transport ACK waits for 20 ms."""

    delay_ns = 20_000_000


@variant("one-write-at-a-time")
class FewWritesAtATime(SendQueue):
    """A posted write is taken up only when all earlier ones are acknowledged."""

    writes = 1

    def next_message(self) -> Message | None:
        under_way = len(self.incomplete) - len(self.unsent)
        return super().next_message() if under_way < self.writes else None


@variant("patient-loss-detection")
class PatientLossDetection(LossDetector):
    """A packet is lost once 300 later ones have been SACKed."""

    packets = 300

    def may_suspect(self, flight: Flight) -> bool:
        return super().may_suspect(flight) and self.scoreboard.sacked_after(flight) >= self.packets


@variant("slow-loss-detection")
class SlowLossDetection(LossDetector):
    """A packet that SACKs show missing gets another 50 ms to arrive."""

    allowance_ns = 50_000_000

    def deadline_for(self, flight: Flight) -> int:
        return super().deadline_for(flight) + self.allowance_ns


@variant("rare-probes")
class SteadyProber(Prober):
    """Bad EVs are probed once a second."""

    interval_ns = 1_000_000_000

    def take_due(self, bad: Collection[Path], now: int) -> list[tuple[int, Path]]:
        due = list(bad) if self.deadline is not None and now >= self.deadline else []
        if not bad:
            self.deadline = None
        elif due or self.deadline is None:
            self.deadline = now + self.interval_ns
        probes = [(self.next_id(), path) for path in due]
        self.outstanding.update(probes)
        return probes


@variant("brief-skips")
class TimedSkips(Selector):
    """A SKIP or a trim makes an EV inactive for 2 µs. With no active EV, a skipped one is used."""

    now = 0
    skip_ns = 2000
    inactive_until: dict[Path, int] | None = None

    def skip_time(self) -> int:
        return self.skip_ns

    def on_mark(self, path: Path, mark: int) -> None:
        if mark == PathMark.SKIP:
            self.inactive_until = (self.inactive_until or {}) | {path: self.now + self.skip_time()}
        else:
            super().on_mark(path, mark)

    def state(self, path: Path) -> EvState:
        state = super().state(path)
        resting = state is EvState.GOOD and (self.inactive_until or {}).get(path, 0) > self.now
        return EvState.SKIP if resting else state


@also("brief-skips")
class TellsItsSelectorTheTime(Requestor):
    def on_feedback(self, feedback: Received[Packet], now: int) -> None:
        assert isinstance(self.selector, TimedSkips)
        self.selector.now = now
        super().on_feedback(feedback, now)

    def send_one(self, now: int) -> bool:
        assert isinstance(self.selector, TimedSkips)
        self.selector.now = now
        return super().send_one(now)


@variant("holds-data-while-evs-rest")
class HoldsData(TimedSkips):
    """One EV to a port. A SKIP or a trim rests it for 1/8 of the ACK timeout. With none left, data waits."""

    next_look: int | None = None

    def skip_time(self) -> int:
        return self.qp.attributes.wait_ns() // 8

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        if self.next_look is not None and self.now < self.next_look:
            return None
        states = {path: self.state(path) for path in self.order if path.ev.port in ports}
        if EvState.SKIP in states.values() and EvState.GOOD not in states.values():
            self.next_look = self.now + self.qp.attributes.wait_ns() // 32
            return None
        self.next_look = None
        alone = list(states.values()).count(EvState.GOOD) == 1
        return super().choose(ports, free, None if alone else avoid)


@also("holds-data-while-evs-rest")
class LooksAgain(TellsItsSelectorTheTime):
    @property
    def deadline(self) -> int | None:
        assert isinstance(self.selector, HoldsData)
        look = self.selector.next_look if self.queue.incomplete and self.may_send() else None
        return min((each for each in (super().deadline, look) if each is not None), default=None)


@also("holds-data-while-evs-rest")
class OneEvToAPort(Profile):
    def check(self) -> None:
        super().check()
        ports = [ev.port for ev in self.settings.evs]
        if len(set(ports)) < len(ports) or self.settings.count > len(self.config.planes):
            raise Refused("a port has one EV")

    def evs(self) -> list[Ev]:
        return list({ev.port: ev for ev in super().evs()}.values())


CHANGES["holds-data-on-one-plane"] = replace(
    CHANGES["holds-data-while-evs-rest"],
    name="holds-data-on-one-plane",
    description="As holds-data-while-evs-rest, with one port and so one EV.",
)
configure("holds-data-on-one-plane", without={Capability.MULTI_PLANE})
