"""One QP's rotation over its EVs, and their four states (§9.3.1, §11.2.2).

GOOD         in use (MRC-9.3.1-12). Every EV starts here (MRC-9.3.1-4).
SKIP         lately reported as congested
ASSUMED_BAD  taken for dead
DENIED       switched off by the controller (MRC-9.3.2.1-1). That overrides the other three, for all of the
             profile's QPs.
"""

from collections.abc import Container
from enum import Enum, auto
from functools import cached_property
from random import Random

from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.policy.take_over import TakeOver
from mrc_reference.queue_pair import QueuePair
from mrc_spec.constants import PathMark
from mrc_spec.evs import EvEvent, EvState


class Signal(Enum):
    """Something that a QP learns about one of its EVs."""

    CONGESTED = auto()  # a SACK with m = SKIP, or a TRIMMED NACK
    TURN_MISSED = auto()  # The rotation has passed over it.
    UNREACHABLE = auto()  # a SACK with m = ALWAYS_SKIP, or a lost packet
    PROBE_ANSWERED = auto()


# A pair that is not listed changes nothing.
TRANSITIONS = {
    (EvState.GOOD, Signal.CONGESTED): EvState.SKIP,  # MRC-9.3.1-5
    (EvState.SKIP, Signal.TURN_MISSED): EvState.GOOD,  # Our choice: a skip lasts for one turn.
    (EvState.GOOD, Signal.UNREACHABLE): EvState.ASSUMED_BAD,  # MRC-9.3.1-7, MRC-9.3.1-9
    (EvState.SKIP, Signal.UNREACHABLE): EvState.ASSUMED_BAD,
    (EvState.ASSUMED_BAD, Signal.PROBE_ANSWERED): EvState.GOOD,  # MRC-9.3.1-11
}


class Selector:
    def __init__(self, qp: QueuePair, profile: Profile, random: Random) -> None:
        self.qp = qp
        self.profile = profile
        self.random = random
        self.states: dict[Path, EvState] = {}  # An EV that is not listed is GOOD.
        self.bad: list[Path] = []  # the ASSUMED_BAD EVs, in the order that they went bad
        self.last_delivered: dict[Path, int] = {}  # the serial of the latest packet known to have arrived
        self.turn = 0
        self.deferred: dict[Path, None] = {}  # an ordered set of EVs whose port was busy at their turn
        self.ports_skipped: list[int] = []  # the port of each SKIP EV that `choose` passed over

    @cached_property
    def order(self) -> list[Path]:
        return list(self.profile.paths)

    @cached_property
    def take_over(self) -> TakeOver:
        return TakeOver(self.profile.paths)

    def state(self, path: Path) -> EvState:
        if path.ev in self.profile.denied:
            return EvState.DENIED
        return self.states.get(path, EvState.GOOD)

    def signal(self, path: Path, signal: Signal) -> None:
        old = self.states.get(path, EvState.GOOD)
        new = TRANSITIONS.get((old, signal))
        if new is None:
            return
        self.states[path] = new
        if new is EvState.ASSUMED_BAD:
            self.bad.append(path)
            self.take_over.start_again(path.ev.port)
            self.announce(path, new)
        elif old is EvState.ASSUMED_BAD:
            self.bad.remove(path)
            self.announce(path, new)

    # The rotation (MRC-9.3.1-1)

    def reorder(self) -> None:
        """Shuffles each pass, so that QPs which share a profile do not move in step (MRC-9.3.1-2)."""
        self.random.shuffle(self.order)

    def next_in_turn(self) -> Path:
        if self.turn == 0:
            self.reorder()
        path = self.order[self.turn]
        self.turn = (self.turn + 1) % len(self.order)
        return path

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        """Returns the next GOOD EV on a free port (MRC-9.3.1-8), or None to wait for a port.

        `ports` are those that may be used at all. Our choice: if there is no GOOD EV but `avoid`, the packet
        takes one that is not DENIED, since the QP would otherwise stall.
        """
        for path in self.deferred:
            if path.ev.port in free and path is not avoid and self.state(path) is EvState.GOOD:
                del self.deferred[path]
                return path
        fallback = None
        worth_waiting = False
        for _ in range(2 * len(self.order)):  # what is left of this pass, and a whole one
            path = self.next_in_turn()
            state = self.state(path)
            if state is EvState.DENIED or path.ev.port not in ports:
                continue
            if path.ev.port not in free:
                if state is not EvState.ASSUMED_BAD and path is not avoid:
                    worth_waiting = True
                if state is EvState.GOOD:
                    self.deferred[path] = None
            elif state is EvState.GOOD and path is not avoid:
                return path
            else:
                if state is EvState.SKIP:
                    self.ports_skipped.append(path.ev.port)
                self.pass_over(path)
                if fallback is None or (state is not EvState.ASSUMED_BAD and fallback in self.bad):
                    fallback = path
        return None if worth_waiting else fallback

    def any_good(self, ports: Container[int]) -> Path | None:
        """Returns a GOOD EV without advancing the rotation."""
        good = [path for path in self.order if path.ev.port in ports and self.state(path) is EvState.GOOD]
        return self.random.choice(good) if good else None

    def pass_over(self, path: Path) -> None:
        self.signal(path, Signal.TURN_MISSED)

    # Feedback

    def on_mark(self, path: Path, mark: int) -> None:
        """Acts on the m field of a SACK. A TRIMMED NACK counts as m = SKIP."""
        if mark == PathMark.ALWAYS_SKIP:
            self.assume_bad(path)
        elif mark == PathMark.SKIP:
            self.signal(path, Signal.CONGESTED)
            self.take_over.start_again(path.ev.port)

    def on_delivered(self, path: Path, serial: int) -> None:
        self.last_delivered[path] = max(serial, self.last_delivered.get(path, -1))

    def on_lost(self, path: Path, serial: int) -> None:
        """Our choice: one loss makes an EV bad, unless a later packet has arrived on it."""
        if self.last_delivered.get(path, -1) < serial:
            self.assume_bad(path)

    def on_probe_answered(self, path: Path, mark: int) -> None:
        if mark != PathMark.ALWAYS_SKIP:
            self.signal(path, Signal.PROBE_ANSWERED)
        self.on_mark(path, mark)

    def assume_bad(self, path: Path) -> None:
        """Takes an EV out of use, unless that would leave fewer than the profile's minimum."""
        profile = self.profile
        active = len(profile.paths) - len(self.bad) - len(profile.denied)
        if active > profile.settings.min_active:
            self.signal(path, Signal.UNREACHABLE)

    def announce(self, path: Path, state: EvState) -> None:
        """Tells the controller that an EV has gone bad or recovered (MRC-10.2.2-2)."""
        if self.profile.settings.events:
            self.qp.notices.ev_events.append(EvEvent(self.profile.id, path.ev, state))
