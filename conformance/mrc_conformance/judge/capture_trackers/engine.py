"""The rule engine for captures.

A `RuleSet` holds the rules whose needs are met by what the capture shows of one flow or host. The trackers
pass each observation to `CaptureEngine.hear` with the rule set that applies. Violations are merged by
requirement, verdict and host, and the first of each keeps the frames for its timeline.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mrc_conformance.judge.assumptions import SETTLE, TAP
from mrc_conformance.judge.capture_trackers.arrivals import CapturedArrival
from mrc_conformance.judge.capture_trackers.flow import Flow
from mrc_conformance.judge.capture_trackers.hosts import Host
from mrc_conformance.judge.capture_trackers.options import OF_A_TAP
from mrc_conformance.judge.capture_trackers.sack_templates import PredictedSack, decoded_sack
from mrc_conformance.judge.capture_trackers.write_templates import PredictedWrite, decoded
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import Rule, rules_for
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import observations as seen
from mrc_conformance.judge.trackers.captured import SentAfterError
from mrc_conformance.util.wording import add_message
from mrc_spec import catalogue

REMEMBERED_FRAMES = 4096
TIMELINE_FRAMES = 10
MOST_ENDPOINTS_NAMED = 16  # for one requirement; further endpoints are counted with the last
_ICRC = "MRC-6.2.2.1-1"
_OF_A_RESPONDER = (seen.OnConnection, seen.Replied, seen.EndpointAnswer, seen.ExchangeClosed)


_Entry = tuple[Callable[[Any], Outcome], Rule, bool]


class RuleSet(dict[type, list[_Entry]]):
    """For each class of observation, the rules that may report a violation, and whether each may pass."""

    def __init__(self, shows: Shows, icrc_rule: Callable[..., Outcome]) -> None:
        self.shows = shows
        self._icrc_rule = icrc_rule

    def __missing__(self, kind: type) -> list[_Entry]:
        self[kind] = [
            (
                partial(self._icrc_rule, rule.check) if rule.requirement == _ICRC else rule.check,
                rule,
                rule.capture.to_pass in self.shows,
            )
            for rule in rules_for(kind)
            if rule.capture and rule.capture.to_fail in self.shows
        ]
        return self[kind]


@dataclass(slots=True)
class CaptureViolation:
    """A host's violation of a requirement, with its evidence and a count of its repeats."""

    requirement: str
    rule: str
    verdict: Verdict
    broken: Violation
    frame: int | None
    host: Host
    side: str
    flow: Flow | None
    frames: list[Frame]  # empty if it only repeats an earlier one
    trusts_the_tap: bool
    count: int = 1
    other_endpoints: bool = False
    waited: bool = False  # it fell due because the settle time had passed
    also: list[str] = field(default_factory=list)  # the differing messages of later violations

    @property
    def assumes(self) -> list[str]:
        return [TAP.name] * self.trusts_the_tap + [SETTLE.name] * self.waited

    @property
    def key(self) -> tuple[str, Verdict, bytes]:
        return self.requirement, self.verdict, self.host.address


class CaptureEngine:
    """Runs rule sets on observations, and keeps the findings and the most recent frames."""

    def __init__(self) -> None:
        self.exercised: dict[str, Frame] = {}  # with the first frame that met each
        self.outlived = 0  # frames that were not compared with a request, since it had been forgotten
        self.copies_beyond = 0  # copies that were not kept, because their PSN already had too many
        self.findings: dict[tuple[str, Verdict, bytes], CaptureViolation] = {}
        # The last entry is the frame that is being judged.
        self.recent: deque[tuple[Frame, Flow | None, CapturedArrival | None]] = deque()
        self.violations = 0
        self.closed: Counter[object] = Counter()  # by their flags, the SACKed arrivals that the rules saw
        self.routine: dict[object, int] = {}  # by kind, the routine SACKs that were put to the rules
        self.accepted = 0  # packets that have been put to the rules on delivery
        self._rule_sets: dict[Shows, RuleSet] = {}
        self._named: dict[tuple[str, Verdict], list[CaptureViolation]] = {}

    def rule_set(self, shows: Shows, *, whole: bool = True) -> RuleSet:
        """Returns the rule set for what a capture shows. `whole` says that it holds all the headers."""
        shows |= Shows.HEADERS if whole else Shows.ANY
        if shows not in self._rule_sets:
            self._rule_sets[shows] = RuleSet(shows, self._icrc_is_correct)
        return self._rule_sets[shows]

    def _icrc_is_correct(self, check: Callable[[seen.Sent], Outcome], sent: seen.Sent) -> Outcome:
        """Runs the iCRC rule, but reuses a sender's first violation for its later wrong iCRCs.

        The search for the sender's mistake is slow, and only the first violation is shown.
        """
        if sent.packet.icrc_ok is False:
            assert isinstance(sent.context, Host)
            if earlier := self._earlier(_ICRC, Verdict.FAIL, sent.context.address):
                return earlier.broken
        return check(sent)

    def hear(self, rule_set: RuleSet, observation: seen.Observation) -> None:
        """Runs the rules on an observation, and records their passes and violations."""
        for check, rule, may_pass in rule_set[type(observation)]:
            outcome = check(observation)
            if outcome is None:
                continue
            if outcome is MET:
                if may_pass and rule.requirement not in self.exercised:
                    self._note_met(rule.requirement, observation)
            else:
                assert isinstance(outcome, Violation)
                self.record_violation(self._violation(rule_set, rule, outcome, observation))

    def consider(
        self, rule_set: RuleSet, observation: seen.Observation, *, overdue: bool
    ) -> list[CaptureViolation]:
        """Runs the rules as `hear` does, but returns the violations for the caller to record later.

        It returns none unless `overdue` is set.
        """
        violations = []
        for check, rule, may_pass in rule_set[type(observation)]:
            outcome = check(observation)
            if outcome is MET and may_pass and rule.requirement not in self.exercised:
                self._note_met(rule.requirement, observation)
            elif overdue and isinstance(outcome, Violation):
                violations.append(self._violation(rule_set, rule, outcome, observation))
                violations[-1].waited = True
        return violations

    def _note_met(self, requirement: str, observation: seen.Observation) -> None:
        """Records a pass, with the observation's frame if that is remembered, or else the current one."""
        frames = (frame for frame, _, _ in reversed(self.recent) if frame.number == observation.frame_number)
        self.exercised[requirement] = next(frames, self.recent[-1][0])

    def record_violation(self, violation: CaptureViolation) -> None:
        """Records a violation as a new finding, or counts it with an earlier one."""
        # Callers use this count to tell whether a frame fits its flow, and the iCRC has no bearing on that.
        self.violations += violation.requirement != _ICRC
        if earlier := self._earlier(*violation.key):
            earlier.count += 1
            if violation.broken.message != earlier.broken.message:
                add_message(earlier.also, violation.broken.message)
            earlier.other_endpoints |= earlier.key != violation.key
        else:
            self.findings[violation.key] = violation
            self._named.setdefault(violation.key[:2], []).append(violation)

    def _earlier(self, requirement: str, verdict: Verdict, address: bytes) -> CaptureViolation | None:
        named = self._named.get((requirement, verdict), [])
        last = named[-1] if len(named) >= MOST_ENDPOINTS_NAMED else None
        return self.findings.get((requirement, verdict, address), last)

    def _violation(
        self, rule_set: RuleSet, rule: Rule, broken: Violation, observation: seen.Observation
    ) -> CaptureViolation:
        requirement, name = rule.requirement, rule.check.__name__
        binding = catalogue.requirements()[requirement].level.binding
        verdict, host = Verdict.FAIL if binding and not broken.warning else Verdict.WARN, observation.context
        assert isinstance(host, Host)
        current, flow, _ = self.recent[-1]
        if isinstance(observation, seen.OnConnection) and isinstance(observation.connection, Flow):
            flow = observation.connection
        own_frame = isinstance(observation, seen.Sent | seen.Malformed)
        replying = isinstance(observation, _OF_A_RESPONDER) or (own_frame and current.from_device)
        number = broken.frame or observation.frame_number
        frames = (
            []
            if self._earlier(requirement, verdict, host.address)
            else self._timeline(observation, flow, number)
        )
        trusting = bool(rule_set.shows & OF_A_TAP) and not _holds_anywhere(requirement, observation)
        side = "responder" if replying else "requestor"
        waited = isinstance(observation, SentAfterError)
        return CaptureViolation(
            requirement, name, verdict, broken, number, host, side, flow, frames, trusting, waited=waited
        )

    def _timeline(self, observation: seen.Observation, flow: Flow | None, number: int | None) -> list[Frame]:
        """Returns the frames that the observation is about, and the last few of its flow."""
        if isinstance(observation, seen.ExchangeClosed):
            return [observation.exchange.frame]
        about = [getattr(observation, name, None) for name in ("trigger", "arrival", "exchange")]
        frames = [each.frame for each in about if each]
        packets = [getattr(observation, name, None) for name in ("before", "after", "earlier", "first")]
        own = [frame for frame, owner, _ in self.recent if owner is flow] if flow else [self.recent[-1][0]]
        frames += own[-TIMELINE_FRAMES:]
        own = [each for each in own if each.number == number or not getattr(each, "distance", 0)]
        frames += [each for each in own if each.number == number or any(each.content is p for p in packets)]
        for frame in frames:
            if isinstance(frame, PredictedWrite):
                decoded(frame)
            elif isinstance(frame, PredictedSack):
                decoded_sack(frame)
        return sorted({id(frame): frame for frame in frames}.values(), key=lambda frame: frame.number)


def _holds_anywhere(requirement: str, observation: seen.Observation) -> bool:
    """Returns whether a violation would stand wherever the capture was taken."""
    if isinstance(observation, seen.FeedbackSeen) and not observation.named:
        return False
    kind: type = type(observation)
    own = [rule.capture for rule in rules_for(kind) if rule.requirement == requirement]
    return not any(needs and needs.to_fail & OF_A_TAP for needs in own)
