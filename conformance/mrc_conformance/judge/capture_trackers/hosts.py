"""An endpoint in a capture, known by its address."""

from collections import deque
from collections.abc import Iterable, Mapping

from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge.capture_trackers.options import CaptureOptions, Tap
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.outcome import MET, Met, Violation
from mrc_conformance.judge.trackers.arrivals import Trait
from mrc_conformance.judge.trackers.context import Context, Facts
from mrc_conformance.judge.trackers.readings import Behaviour, Readings
from mrc_spec.device import Capability
from mrc_spec.psn import MPR_UNIT

_CHECKPOINTS_IN_A_SETTLE_TIME = 16


class _HostsReadings(Readings):
    """Readings that cache their answers until something new is learnt, since most replies are alike."""

    def __init__(self, pinned: Mapping[str, str], *, at_its_own_tap: bool) -> None:
        super().__init__(pinned)
        # Only a responder's own tap shows whether a packet still had its outer header when it arrived.
        self._unseen = () if at_its_own_tap else ("R27",)
        self._open: dict[str, frozenset[str]] = {}
        self._met: set[tuple[str, frozenset[str]]] = set()

    def still_open(self, reading_id: str) -> frozenset[str]:
        if reading_id not in self._open:
            self._open[reading_id] = super().still_open(reading_id)
        return self._open[reading_id]

    def judge(
        self, reading_id: str, fitting: Iterable[str], behaviour: Behaviour, *, may_mix: bool = False
    ) -> Met | Violation:
        question = reading_id, frozenset(fitting)
        if question in self._met or reading_id in self._unseen:
            return MET
        before = self.taken.get(reading_id)
        outcome = super().judge(*question, behaviour, may_mix=may_mix)
        if self.taken.get(reading_id) != before:
            self._open.clear()
            self._met.clear()
        elif outcome is MET:
            self._met.add(question)
        return outcome


class Host(Context):
    """The `Context` of one address: what the profile declares of it, and what it has shown so far."""

    def __init__(self, address: bytes, terms: CaptureOptions) -> None:
        # A profile's limits and readings do not apply to the peer that it calls the tester.
        described = terms.profile and not (terms.gives("tester") and address in terms.profile.tester.all)
        profile = terms.profile if terms.profile and described else Profile()
        dscps = (terms.profile or profile).dscp
        facts = Facts(
            capabilities=frozenset(name for name, has in profile.capabilities.items() if has),
            offered=frozenset(name for name in Capability if profile.capabilities.get(name, True)),
            real_time=True,
            dscps=dscps,
            control_p_key=profile.control_p_key,
            first_msn=0,  # This demands the least of an AETH's MSN.
            sack_threshold=profile.limits.sack_threshold or 0,
        )
        near = terms.tap is not Tap.MIDDLE and (
            address in terms.at if terms.at else terms.tap is Tap.RESPONDER
        )
        super().__init__(facts, _HostsReadings(profile.readings, at_its_own_tap=near))
        self.address = address
        self.settle_ns = terms.settle_ns
        self.window = profile.limits.max_mpr and profile.limits.max_mpr * MPR_UNIT
        self.timeout = profile.timing.captured_timeout
        self.rcvd_bytes_width = profile.limits.rcvd_bytes_width
        self.declared = Shows.ANY
        for shows, given in (
            (Shows.DSCPS, terms.gives("dscp")),
            (Shows.P_KEY, described and (terms.gives("p_key") or terms.gives("control_p_key"))),
            (Shows.THRESHOLD, profile.limits.sack_threshold is not None),
        ):
            self.declared |= shows if given else Shows.ANY
        self.has_profile = bool(self.declared)
        # The DSCPs that the device is known to treat as untrimmed. It may take any other for a trim.
        self.whole_dscps: set[int] = set()
        if Shows.DSCPS in self.declared:
            self.whole_dscps = {dscps.no_trim, dscps.trimmable, dscps.retransmit, dscps.control}
        self.nacked_dscps: set[int] = set()  # the trimmed DSCPs that its profile says it NACKs
        if Shows.DSCPS in self.declared and Capability.TRIM_NACK in facts.capabilities:
            lasthop = Capability.TRIM_LASTHOP in facts.capabilities
            self.nacked_dscps = {dscps.trimmed, dscps.trimmed_lasthop if lasthop else dscps.trimmed}
        self.p_key = profile.p_key
        self.traits_accepted: set[Trait] = set()
        self.last_request: int | None = None  # the time of the latest request to this host
        # Each checkpoint holds its start time, its latest reply's time, and the highest frame number that was
        # answered.
        self._checkpoints: deque[list[int]] = deque()
        self._settled_through = 0

    def note_answer(self, time: int, trigger: int) -> None:
        """Records that the host answered the request in frame `trigger` at `time`."""
        checkpoints = self._checkpoints
        if checkpoints and (time - checkpoints[-1][0]) * _CHECKPOINTS_IN_A_SETTLE_TIME < self.settle_ns:
            last = checkpoints[-1]
            last[1] = time
            if trigger > last[2]:
                last[2] = trigger
        else:
            checkpoints.append([time, time, trigger])
            self.settled_through(time)

    def settled_through(self, now: int) -> int:
        """Returns the number of the last frame whose replies are overdue.

        That is the latest frame that the host answered at least a settle time ago.
        """
        checkpoints = self._checkpoints
        while checkpoints and checkpoints[0][1] + self.settle_ns <= now:
            self._settled_through = max(self._settled_through, checkpoints.popleft()[2])
        return self._settled_through
