"""One QP's rotation over its EVs, and their four states (§9.3.1, §11.2.2)."""

from collections.abc import Container
from functools import cached_property
from random import Random

from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.policy.take_over import TakeOver
from mrc_reference.queue_pair import QueuePair
from mrc_spec.constants import PathMark
from mrc_spec.evs import EvEvent, EvState


class Selector:
    def __init__(self, qp: QueuePair, profile: Profile, random: Random) -> None:
        self.qp = qp
        self.profile = profile
        self.random = random
        self.skipped: set[Path] = set()
        self.bad: dict[Path, None] = {}  # in the order that they went bad
        self.last_delivered: dict[
            Path, int
        ] = {}  # the serial of the latest transmission known to have arrived
        self.turn = 0
        self.deferred: dict[Path, None] = {}  # their turn came while their port was busy
        self.rested: list[int] = []  # the port of each SKIP EV that was lately passed over

    @cached_property
    def order(self) -> list[Path]:
        return list(self.profile.paths)

    @cached_property
    def take_over(self) -> TakeOver:
        return TakeOver(self.profile.paths)

    def state(self, path: Path) -> EvState:
        if path.ev in self.profile.denied:
            return EvState.DENIED
        if path in self.bad:
            return EvState.ASSUMED_BAD
        return EvState.SKIP if path in self.skipped else EvState.GOOD

    def reorder(self) -> None:
        self.random.shuffle(self.order)

    def next_in_turn(self) -> Path:
        if self.turn == 0:
            self.reorder()
        path = self.order[self.turn]
        self.turn = (self.turn + 1) % len(self.order)
        return path

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        """A GOOD EV on a free port. `ports` are those that may be used at all; None means wait."""
        for path in self.deferred:
            if path.ev.port in free and path is not avoid and self.state(path) is EvState.GOOD:
                del self.deferred[path]
                return path
        fallback, wait = None, False
        for _ in range(2 * len(self.order)):  # what is left of this pass, and a whole one
            path = self.next_in_turn()
            state = self.state(path)
            if state is EvState.DENIED or path.ev.port not in ports:
                continue
            if path.ev.port not in free:
                wait |= state is not EvState.ASSUMED_BAD and path is not avoid
                if state is EvState.GOOD:
                    self.deferred[path] = None
            elif state is EvState.GOOD and path is not avoid:
                return path
            else:
                self.rested += [path.ev.port] * (state is EvState.SKIP)
                self.pass_over(path)
                if fallback is None or (fallback in self.bad and state is not EvState.ASSUMED_BAD):
                    fallback = path
        return None if wait else fallback

    def any_good(self, ports: Container[int]) -> Path | None:
        """It takes no EV's turn."""
        good = [path for path in self.order if path.ev.port in ports and self.state(path) is EvState.GOOD]
        return self.random.choice(good) if good else None

    def pass_over(self, path: Path) -> None:
        self.skipped.discard(path)

    def on_mark(self, path: Path, mark: int) -> None:
        if mark == PathMark.ALWAYS_SKIP:
            self.assume_bad(path)
        elif mark == PathMark.SKIP:
            self.skipped.add(path)
            self.take_over.start_again(path.ev.port)

    def on_delivered(self, path: Path, serial: int) -> None:
        self.last_delivered[path] = max(serial, self.last_delivered.get(path, -1))

    def on_lost(self, path: Path, serial: int) -> None:
        if self.last_delivered.get(path, -1) < serial:
            self.assume_bad(path)

    def on_probe_answered(self, path: Path, mark: int) -> None:
        if mark != PathMark.ALWAYS_SKIP and path in self.bad:
            del self.bad[path]
            self.announce(path, EvState.GOOD)
        self.on_mark(path, mark)

    def assume_bad(self, path: Path) -> None:
        profile = self.profile
        active = len(profile.paths) - len(self.bad) - len(profile.denied)
        if path not in self.bad and active > profile.settings.min_active:
            self.bad[path] = None
            self.take_over.start_again(path.ev.port)
            self.announce(path, EvState.ASSUMED_BAD)

    def announce(self, path: Path, state: EvState) -> None:
        if self.profile.settings.events:
            self.qp.notices.ev_events.append(EvEvent(self.profile.id, path.ev, state))
