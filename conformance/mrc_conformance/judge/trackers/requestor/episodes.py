"""An episode: a period of trouble on some of a QP's paths, and the recovery after it."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor import chance
from mrc_spec.evs import Ev

# The device is told of these troubles, and need not detect them.
ORDERED = (
    Trouble.DENIED,
    Trouble.DISABLED,
    Trouble.DOWN_AT_PEER,
)
LASTING = (Trouble.DEAD, Trouble.REPORTED_BAD)  # what makes an EV ASSUMED_BAD
BRIEF = (Trouble.CONGESTED, Trouble.TRIMMING)  # what makes it SKIP


@dataclass(eq=False)
class Episode:
    """Counts how a QP uses the affected EVs, the victims, during and after the trouble.

    A hit is a packet on one of them. A strike is a timeout or a report that shows one of them to be bad.
    """

    trouble: Trouble
    affected_evs: frozenset[Ev]
    share: float  # their fair share of the packets, before the trouble began
    began: int
    epoch: int
    ports: frozenset[int] = frozenset()  # set if whole planes are out
    during_traffic: bool = False
    rest: int = 0  # A bad EV must stay unused for this many nanoseconds, or it was only skipped.

    packets: int = 0  # first transmissions; for ORDERED trouble, only once it has taken effect
    hits: int = 0
    since_hit: int = 0  # packets since a victim was last used
    clean_run: int = 0  # those of `since_hit` that came at least `rest` after the last hit
    packets_to_last_hit: int = 0
    last_hit_at: int = 0
    avoided_at: int | None = None  # when the counts first showed that the victims were being avoided
    # An EV that is next used this long after a strike may have gone bad and recovered meanwhile.
    recovery: float = inf
    strikes: Counter[Ev] = field(default_factory=Counter)  # consecutive strikes on each EV
    struck_at: dict[Ev, int] = field(default_factory=dict)  # the latest strike, until the EV is next used
    reported_at: int | None = None  # the latest mark or trim on a victim
    released: int = 0  # packets that were waiting when such a report came, and left at once after it
    released_hits: int = 0
    probes: Counter[Ev] = field(default_factory=Counter)
    crossed: bool | None = None  # whether every report about a victim arrived on another plane

    ended_at: int | None = None
    packets_since: int = 0  # first transmissions since the trouble ended
    # For each victim, when a probe on it was first answered, and `packets_since` at that time.
    answered: dict[Ev, tuple[int, int]] = field(default_factory=dict)
    returned: set[Ev] = field(default_factory=set)
    returned_after_answer: set[Ev] = field(default_factory=set)

    def covers(self, path: Ev, port: int) -> bool:
        return path in self.affected_evs or port in self.ports

    def binds(self, epoch: int) -> bool:
        """Returns whether the trouble is in force. ORDERED trouble binds only from the next epoch."""
        return self.ended_at is None and (self.trouble not in ORDERED or epoch > self.epoch)

    @property
    def over(self) -> bool:
        """Whether the victims were avoided, the trouble has ended, and they are in use again."""
        back = (
            self.ports <= {ev.port for ev in self.returned}
            if self.ports
            else self.returned >= self.affected_evs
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
        if path in self.affected_evs and self.ended_at is None:
            self.strikes[path] += 1
            self.struck_at[path] = time

    def note_release(self, path: Ev, posted_at: int, time: int, at_once: int) -> None:
        """Counts a packet that was already posted when a mark or trim was reported, and left just after.

        A skip may be as brief as the device likes, so only these packets can show that it does not skip at
        all.
        """
        if self.ended_at is None and self.reported_at and posted_at < self.reported_at >= time - at_once:
            self.released += 1
            self.released_hits += path in self.affected_evs

    def review(self, time: int) -> None:
        """Sets `avoided_at` once the victims have carried too few packets for chance to explain."""
        if self.avoided_at is not None or self.ended_at is not None:
            return
        if self.trouble in BRIEF:
            luck = chance.at_most(self.hits, self.packets, self.share)
        elif self.hits or self.trouble in ORDERED:
            # Every victim must be avoided, and a single one may simply not have had its turn.
            luck = chance.at_most(0, self.clean_run, self.share / (len(self.ports or self.affected_evs) or 1))
        else:
            return
        if luck < chance.BY_LUCK:
            self.avoided_at = time
