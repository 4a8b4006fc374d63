"""What happens to a requestor's packets on their way to the tester, and to the feedback on its way back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_spec.constants import NackReason, PathMark
from mrc_spec.evs import Ev

_MARKS = {Trouble.CONGESTED: PathMark.SKIP, Trouble.REPORTED_BAD: PathMark.ALWAYS_SKIP}
_TRIMS = {Trouble.TRIMMING: NackReason.TRIMMED, Trouble.TRIMMING_LASTHOP: NackReason.TRIMMED_LASTHOP}


@dataclass
class Impairments:
    """The network of one connection. `trouble` affects the paths in `affected_evs`."""

    loses: Callable[[Copy], bool] = lambda copy: False
    trims_at_the_last_hop: Callable[[Copy], bool] = lambda copy: False
    trouble: Trouble | None = None
    affected_evs: frozenset[Ev] = frozenset()
    loses_probes: Callable[[], bool] = lambda: False
    probe_mark: PathMark = PathMark.NONE  # the mark in the answer to a probe on a healthy path
    crosses_planes: bool = False  # feedback comes back on another plane than its request took
    acks_overtake_sacks: bool = False
    odd_bth: dict[str, int] = field(default_factory=dict)  # BTH fields to overwrite in SACKs and NACKs
    rtt: int | None = None  # the round trip in ns that reflected timestamps are adjusted to show
    # Gives the timestamp field of a reply to a request that had no timestamp, from how long the request was
    # held.
    timestamp_field: Callable[[int], int] = lambda held: 0

    def trouble_on(self, path: Ev) -> Trouble | None:
        return self.trouble if path in self.affected_evs else None

    def is_dead(self, path: Ev) -> bool:
        return self.trouble_on(path) is Trouble.DEAD

    def mark(self, path: Ev) -> PathMark:
        trouble = self.trouble_on(path)
        return _MARKS.get(trouble, PathMark.NONE) if trouble else PathMark.NONE

    def trim(self, copy: Copy) -> NackReason | None:
        if self.trims_at_the_last_hop(copy):
            return NackReason.TRIMMED_LASTHOP
        trouble = self.trouble_on(copy.path)
        return _TRIMS.get(trouble) if trouble else None
