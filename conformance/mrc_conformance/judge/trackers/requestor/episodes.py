"""A time of trouble on some of a QP's paths, and the time after it."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor import chance
from mrc_spec.evs import Ev

ORDERED = (
    Trouble.DENIED,
    Trouble.DISABLED,
    Trouble.DOWN_AT_PEER,
)  # the device is told, and need not find out
LASTING = (Trouble.DEAD, Trouble.REPORTED_BAD)  # what makes an EV ASSUMED_BAD
BRIEF = (Trouble.CONGESTED, Trouble.TRIMMING)  # what makes it SKIP


@dataclass(eq=False)
class Episode:
    trouble: Trouble
    victims: frozenset[Ev]
    share: float  # of the packets, before it began
    began: int
    epoch: int
    ports: frozenset[int] = frozenset()  # where whole planes are out
    during_traffic: bool = False
    rest: int = 0  # a bad EV has to stay out for this long, or it was only skipped

    packets: int = 0  # first transmissions; for ordered trouble, once the order has been acted on
    hits: int = 0
    since_hit: int = 0  # packets since a victim was last used
    clean_run: int = 0  # those of them that came after its rest
    packets_to_last_hit: int = 0
    last_hit_at: int = 0
    avoided_at: int | None = None
    recovery: float = inf  # an EV that is used later than this after a strike may have been left meanwhile
    strikes: Counter[Ev] = field(default_factory=Counter)  # times in a row that it was shown to be bad
    struck_at: dict[Ev, int] = field(default_factory=dict)  # the latest strike, until the EV is next used
    reported_at: int | None = None  # the latest mark or trim on a victim
    released: int = 0  # packets that were waiting when such a report came, and left at once after it
    released_hits: int = 0
    probes: Counter[Ev] = field(default_factory=Counter)
    crossed: bool | None = None  # whether every report about a victim arrived on another plane

    ended_at: int | None = None
    packets_since: int = 0
    answered: dict[Ev, tuple[int, int]] = field(
        default_factory=dict
    )  # a probe: when, and `packets_since` then
    returned: set[Ev] = field(default_factory=set)
    returned_after_answer: set[Ev] = field(default_factory=set)

    def covers(self, path: Ev, port: int) -> bool:
        return path in self.victims or port in self.ports

    def binds(self, epoch: int) -> bool:
        return self.ended_at is None and (self.trouble not in ORDERED or epoch > self.epoch)

    @property
    def over(self) -> bool:
        """The victims were left alone, and are in use again."""
        back = (
            self.ports <= {ev.port for ev in self.returned} if self.ports else self.returned >= self.victims
        )
        return self.avoided_at is not None and self.ended_at is not None and back

    def note(self, path: Ev, port: int, time: int, epoch: int, *, first: bool) -> None:
        hit = self.covers(path, port)
        if self.ended_at is not None:
            self.packets_since += first
            if hit:
                self.returned.add(path)
                self.returned_after_answer |= {path} & self.answered.keys()
        elif self.binds(epoch):
            if time - self.struck_at.pop(path, time) > self.recovery:
                self.strikes[path] = 0
            self.packets += first
            self.hits += hit and first
            rested = not self.hits or time - self.last_hit_at >= self.rest
            self.since_hit = 0 if hit else self.since_hit + first
            self.clean_run = 0 if hit else self.clean_run + (first and rested)
            if hit and self.avoided_at is None:
                self.packets_to_last_hit, self.last_hit_at = self.packets, time

    def strike(self, path: Ev, time: int) -> None:
        if path in self.victims and self.ended_at is None:
            self.strikes[path] += 1
            self.struck_at[path] = time

    def note_release(self, path: Ev, posted_at: int, time: int, at_once: int) -> None:
        """A skip may be as brief as the device likes, so only these packets can show that there is none."""
        if self.ended_at is None and self.reported_at and posted_at < self.reported_at >= time - at_once:
            self.released += 1
            self.released_hits += path in self.victims

    def review(self, time: int) -> None:
        if self.avoided_at is not None or self.ended_at is not None:
            return
        if self.trouble in BRIEF:
            luck = chance.at_most(self.hits, self.packets, self.share)
        elif self.hits or self.trouble in ORDERED:
            # Each victim has to stay away, and one may simply not have had its turn.
            luck = chance.at_most(0, self.clean_run, self.share / (len(self.ports or self.victims) or 1))
        else:
            return
        if luck < chance.BY_LUCK:
            self.avoided_at = time
