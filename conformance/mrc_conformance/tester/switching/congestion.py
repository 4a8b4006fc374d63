"""Congestion without line rate: an egress queue is held, filled, and released."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers.switch.holds import ENOUGH_FRAMES, Hold
from mrc_conformance.judge.trackers.switch.transits import Transit
from mrc_conformance.tester.case import Inconclusive, NotExercised
from mrc_conformance.tester.switching.frames import Load, SwitchFlow
from mrc_conformance.tester.switching.wire import SwitchWire
from mrc_conformance.util.errors import DeviceLost

_OVERFILL = 1.5  # times the declared limit
_FRAMES_THAT_CONFIRM = 2
_LONGEST_PAUSE_NS = 1_000_000_000


class HeldQueue:
    """The egress queues that frames like `filler` enter on `ports`.

    `lanes` is the number of those ports that the flow is spread over.
    """

    def __init__(
        self, wire: SwitchWire, flow: SwitchFlow, filler: Load, ports: tuple[int, ...], lanes: int
    ) -> None:
        self._wire = wire
        self._bench = bench = wire.bench
        self._flow = flow
        self._filler = filler
        self._ports = ports
        self._lanes = lanes
        self._limit = bench.profile.switch.limit_bytes or 0
        self._timeout_ns = round(bench.profile.congestion.timeout_s * 1e9)
        self._leak = bench.profile.congestion.leak_frames * len(ports)
        self._leaked_before = 0
        self._fences_pass = True

    @property
    def record(self) -> Hold:
        return self._wire.judge.observer.holds[-1]

    @property
    def _leaked(self) -> int:
        return sum(map(self.record.passed, self.record.offered))

    def hold(self) -> None:
        """Stops the queues. Raises Inconclusive unless frames are seen to stop."""
        dscp, holder = self._filler.dscp, self._bench.holder
        holder.raise_if_given_up((self._flow, dscp))
        self._wire.record(trace.QueueHeld(self._ports, dscp))
        for port in self._ports:
            holder.hold(port, dscp)
        if not self._confirmed():
            raise holder.give_up_on(
                (self._flow, dscp),
                f"frames with DSCP {dscp} still came out of port {self._ports[0]} "
                f"{self._timeout_ns / 1e9:g} s after its queue was to be held",
            )
        self._leaked_before = self._leaked

    def _confirmed(self) -> bool:
        """Sends frames until several in a row fail to come out. Returns False if time runs out first."""
        wire, stopped = self._wire, 0
        deadline, pause = wire.attachment.now() + self._timeout_ns, wire.timing.settle_ns
        while stopped < _FRAMES_THAT_CONFIRM:
            passed = partial(self.record.passed, wire.send(self._flow, self._filler))
            stopped = 0 if wire.wait(wire.timing.settle_ns, passed) else stopped + 1
            if not stopped and wire.attachment.now() > deadline:
                return False
            # Pause only between bursts. If every frame had a pause, a shaper that lets out one frame a second
            # would pass them all.
            if not stopped and len(self.record.offered) % (self._leak + 2 * _FRAMES_THAT_CONFIRM) == 0:
                wire.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_NS)
        return True

    def fill(self, halfway: Callable[[], None]) -> None:
        """Sends more than the queues can hold. Calls `halfway` when they should be half full."""
        fitting = math.ceil(_OVERFILL * self._limit / self.record.filler_size)
        for sent in range(1, fitting * self._lanes + self._leak + 2 * ENOUGH_FRAMES + 1):
            self._wire.send(self._flow, self._filler)
            if sent == fitting * self._lanes // 3:
                halfway()
            if sent % self._bench.profile.limits.burst == 0:
                self._fence()
        self._fence()

    def _fence(self) -> None:
        """Sends a frame that avoids the held queue, to learn when the switch has processed the rest."""
        wire, profile = self._wire, self._bench.profile
        if self._fences_pass:
            route = min(profile.switch.routes, key=lambda route: len(set(route.egress) & set(self._ports)))
            dscp = (
                self._bench.data_dscp if self._filler.dscp == profile.dscp.control else profile.dscp.control
            )
            fence = wire.send(SwitchFlow(route.to), Load(dscp, size=4), sentinel=True)
            self._fences_pass = wire.wait(wire.timing.reply_timeout_ns, lambda: fence.exits)
        else:  # the hold stops the whole port
            wire.wait(wire.timing.settle_ns)

    def finish(self) -> None:
        """Releases the queues. Raises Inconclusive or NotExercised unless the hold worked and they filled."""
        self._fence()
        self._wire.wait(self._wire.timing.settle_ns)
        leaked = self._leaked - self._leaked_before
        self.release()
        record = self.record
        if leaked > self._leak:
            raise Inconclusive(f"the hold leaked {leaked} frames, and leak_frames allows {self._leak}")
        if record.pauses and not record.overflow:
            raise NotExercised("the switch sent pause frames, and its queue never overflowed")
        if not record.overflow or record.deepest < self._limit / 4:
            raise Inconclusive(
                f"the held queue took {record.deepest} bytes and was "
                f"{'full' if record.overflow else 'not full'}, but limit_bytes is {self._limit}"
            )

    def release(self) -> None:
        """Restarts the queues, and waits for them to drain. Raises DeviceLost if one may still be held."""
        if self._bench.holder.held:
            self._wire.record(trace.QueueReleased(self._ports, self._filler.dscp))
            self._bench.holder.release()
            self._drain()

    def _drain(self) -> None:
        wire, record = self._wire, self.record
        deadline, patience = wire.attachment.now() + self._timeout_ns, wire.timing.reply_timeout_ns
        waiting = [each for each in record.offered if self._limit and not each.exits]
        wire.wait(patience, lambda: not waiting or any(each.exits for each in waiting))
        fences: list[Transit] = []
        while True:
            wire.wait(wire.timing.settle_ns)
            # These frames are small and few, because they add to the queue depth that marking at dequeue
            # sees.
            fences.append(wire.send(self._flow, replace(self._filler, size=4), sentinel=True))
            if wire.wait(patience, lambda: any(map(record.passed, fences))):
                break
            if wire.attachment.now() > deadline:
                raise DeviceLost(
                    f"the queue for DSCP {self._filler.dscp} on port {self._ports[0]} is still held "
                    f"{self._timeout_ns / 1e9:g} s after its release"
                )
            patience *= 2
        wire.wait(wire.timing.settle_ns)
