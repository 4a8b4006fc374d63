"""The tester around a switch: the vocabulary that switch cases are written in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import ip_address
from random import Random
from typing import Generic, NoReturn, TypeVar

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers.switch.holds import Hold
from mrc_conformance.judge.trackers.switch.transits import Transit
from mrc_conformance.tester.case import Inconclusive, NotExercised
from mrc_conformance.tester.switching.bench import pmtus_of
from mrc_conformance.tester.switching.congestion import HeldQueue
from mrc_conformance.tester.switching.frames import Load, SwitchFlow
from mrc_conformance.tester.switching.wire import SwitchWire
from mrc_conformance.util.errors import DeviceLost

T = TypeVar("T")
# With smaller frames, rounding up to buffer cells makes a queue much deeper than the sum of its frames.
_FEWEST_FILLER_BYTES = 1024
_MOST_FILLER_FRAMES = 1000
_FRAMES_THAT_SHOW_SPRAYING = 16
NO_HOLD = "the profile gives no way to hold a queue; see switch.congestion"


class SwitchPeer(Generic[T]):
    """Sends frames through a switch for one case. Nothing here passes or fails the switch.

    `subject` is the part of the configuration that this run of the case is about, such as a route. `data` is
    the default load, a write in the main data class.
    """

    def __init__(self, wire: SwitchWire, subject: T, random: Random) -> None:
        self.subject = subject
        self.random = random
        self.wire = wire
        self.profile = profile = wire.bench.profile
        self.config = profile.switch
        self.dscps = profile.dscp
        self.pmtus = pmtus_of(profile)
        self.data = Load(wire.bench.data_dscp)
        self.wire = wire
        self._queue: HeldQueue | None = None
        self._unsettled: list[Transit] = []

    def cannot(self, reason: str) -> NoReturn:
        """Ends the case as not exercised."""
        raise NotExercised(reason)

    def send(self, flow: SwitchFlow, load: Load | None = None) -> Transit:
        """Sends a frame, waits up to the settle time for it to come out, and returns its transit."""
        transit = self.wire.send(flow, load or self.data)
        self.wire.linger(transit)
        if transit.prediction.ports and not transit.under_hold:
            self._unsettled.append(transit)
        return transit

    def send_back_to_back(self, flow: SwitchFlow, count: int) -> None:
        """Sends frames with no pause between them, and then nothing until all are out or overdue."""
        transits = [self.wire.send(flow, self.data) for _ in range(count)]
        self._unsettled += transits
        self.wire.wait(self.wire.pace.reply_timeout_ns, lambda: all(each.exits for each in transits))

    def settle(self) -> None:
        """Waits for the frames that should come out, and sends the missing ones again.

        It then checks that the switch is still forwarding, and raises DeviceLost if it is not.
        """
        wire, transits = self.wire, self._unsettled
        self._unsettled = []
        wire.insist(transits)
        # Silence counts only if the switch was still running at the end of it.
        for wait in (wire.timing.settle_ns, 0):
            alive = wire.send(
                SwitchFlow(self.config.routes[0].to), Load(self.dscps.control, size=4), sentinel=True
            )
            if wire.insist([alive]):
                raise DeviceLost(
                    f"the switch went silent: nothing for {ip_address(alive.sent.ip.dst)} comes out"
                )
            wire.wait(wait)

    def audit(self, *, last: bool = True) -> None:
        """Settles, and tells the rules that any missing frame is overdue. Every case ends with an audit.

        Raises Inconclusive if a lost frame was bound for a port that nothing has ever come out of.
        """
        if self.wire.events and isinstance(self.wire.events[-1], trace.Settled | trace.TranscriptMismatch):
            return  # Another audit would only repeat the findings.
        self.settle()
        wire, bench = self.wire, self.wire.bench
        unproven = frozenset(bench.ports) - bench.heard_on if bench.attachment.real_time else frozenset()
        wire.record(trace.PortsUnproven(unproven))
        wire.record(trace.Settled(wire.timing.settle_ns))
        for transit in wire.judge.observer.transits.values():
            if not transit.exits and (doubtful := unproven & set(transit.prediction.ports)):
                raise Inconclusive(
                    f"a frame was lost, and none has ever come out of port {min(doubtful)}; check its cable "
                    "and next hop, or list a route that leads to it"
                )

    def filler(self, name: str) -> Load:
        """Returns a load for filling the queue of a class. `name` is a key of the profile's `dscp`.

        It ends the case as not exercised if that queue cannot be held.
        """
        if not self.wire.bench.holder.able:
            self.cannot(NO_HOLD)
        if name not in self.profile.congestion.classes:
            self.cannot(f"switch.congestion.classes leaves out {name}")
        limit, trimming = self.config.limit_bytes or 0, self.config.trimming
        least = max(
            _FEWEST_FILLER_BYTES,
            limit / _MOST_FILLER_FRAMES,
            trimming.size + trimming.margin if trimming else 0,
        )
        size = next((each for each in self.pmtus if each >= least), self.pmtus[-1])
        return Load(getattr(self.dscps, name), size=size, rtx=name == "retransmit")

    def trimmable_filler(self) -> Load:
        """Returns a filler that is large enough to be trimmed, or ends the case as not exercised."""
        if (trimming := self.config.trimming) is None:
            self.cannot("the profile has no switch.trimming")
        filler = self.filler("trimmable")
        if filler.size < trimming.size + trimming.margin:
            self.cannot("the largest of pmtus is below the trim size")
        return filler

    def needs_two_holds_at_once(self) -> None:
        """Ends the case as not exercised unless two queues can be released at the same instant."""
        bench = self.wire.bench
        if bench.attachment.real_time or bench.holder.by_command:
            self.cannot("two queues can be released at one instant only by an agent in lock step")

    def hold_too(self, hold: Hold, dscp: int) -> None:
        """Also holds the queue for `dscp` on the same ports. It is released just after the full queue."""
        for port in hold.ports:
            self.wire.bench.holder.hold(port, dscp)

    def needs_a_queue(self) -> None:
        """Ends the case as not exercised if the switch's queue limit is zero."""
        if self.config.limit_bytes == 0:
            self.cannot("limit_bytes is 0, so no frame waits in a queue")

    @contextmanager
    def full_queue(
        self, flow: SwitchFlow, filler: Load, halfway: Callable[[], None] = lambda: None
    ) -> Iterator[Hold]:
        """Holds and fills the queue that this flow and class use, and releases it after the `with` block.

        `halfway` is called when the queue should be half full.
        """
        self._queue = queue = HeldQueue(self.wire, flow, filler, *self._way_out(flow, filler))
        queue.hold()
        queue.fill(halfway)
        yield queue.record
        queue.finish()

    def _way_out(self, flow: SwitchFlow, filler: Load) -> tuple[tuple[int, ...], int]:
        """Returns the ports to hold, and how many of them the flow uses."""
        wire = self.wire
        first = wire.send(flow, filler, sentinel=True)
        (egress,), trials = first.prediction.egresses, [first]
        if wire.insist(trials) or not any(left.port in egress for left in first.exits):
            small = wire.send(flow, replace(filler, size=4))
            if wire.insist([small]) or not any(left.port in egress for left in small.exits):
                self.cannot("the flow that is to be congested does not get through an idle switch")
            raise Inconclusive(
                f"a frame of {first.size} bytes is lost where a small one is not; check the MTU"
            )
        for _ in range(_FRAMES_THAT_SHOW_SPRAYING if len(egress) > 1 else 0):
            trials.append(wire.send(flow, filler, sentinel=True))
            wire.linger(trials[-1])
        return egress, len({left.port for each in trials for left in each.exits} & set(egress))

    def close(self) -> None:
        """Releases a queue that a case left held, so that the next case finds it running and empty."""
        if self._queue:
            self._queue.release()
