"""Runs every rule over a trace, and keeps what they say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from mrc_conformance.judge import assumptions, trace
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.registry import Rule, rules_for
from mrc_conformance.judge.trace import Event, TranscriptMismatch
from mrc_conformance.judge.trackers.context import Context, Facts
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.observer import Observer
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor.measurements import Measurement, measurements
from mrc_conformance.judge.trackers.switch.observations import TransitEnded
from mrc_conformance.judge.trackers.switch.observer import SwitchObserver
from mrc_conformance.util.wording import add_message
from mrc_spec import catalogue
from mrc_spec.device import Capability, Role
from mrc_spec.packets import Trimmed
from mrc_spec.switches import SwitchConfig


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    WARN = "warn"
    WAIVED = "waived"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not-applicable"
    NOT_EXERCISED = "not-exercised"
    UNTESTABLE = "untestable"


@dataclass(slots=True)
class Finding:
    """The first time that a trace broke a requirement; `count` says how often it did."""

    requirement: str
    verdict: Verdict
    message: str
    expected: str
    frame: int | None
    position: int  # of the event that showed it, in the trace
    symptom_of: str | None
    count: int = 1
    rule: str = ""
    assumes: tuple[str, ...] = ()  # the bounds and declarations that it rests on
    # If it rests on assumptions of ours, its verdict is inconclusive, and `suspected` is what it would be.
    doubts: tuple[Assumption, ...] = ()
    suspected: Verdict | None = None
    also: list[str] = field(default_factory=list)  # the other messages of the times that it counts

    @property
    def level(self) -> Verdict:
        return self.suspected or self.verdict

    @property
    def kind(self) -> tuple[str, str, str]:
        return self.requirement, self.level, self.rule

    @property
    def doubt(self) -> str | None:
        if not self.doubts:
            return None
        keys = assumptions.keys_of(self.doubts)
        return f"{self.message}, but that rests on the tester's own assumptions; {keys} would settle it"


_PAUSES = (trace.Settled, trace.Quiesced)
# After one of these, even a frame's own contents may depend on when the call took effect.
_ORDERS = (
    trace.Configured,
    trace.PortSet,
    trace.EvStateSet,
    trace.RefusalArmed,
    trace.PenaltySet,
    trace.CountersPreset,
)


class RuleEngine:
    """What the judges of an endpoint and of a switch share."""

    TRANSCRIPTS_ASSUME: tuple[Assumption, ...] = ()

    def __init__(self, facts: Facts, readings: Readings, role: Role) -> None:
        self.context = Context(facts, readings)
        self.exercised: set[str] = set()
        # The first frame that met each requirement. Where none is the subject, it is the last one before.
        self.met_at: dict[str, int] = {}
        self._last_frame = 0
        self._findings: dict[tuple[str, Verdict, Verdict | None], Finding] = {}
        self._applicable = {
            requirement.id: requirement.level.binding
            for requirement in catalogue.requirements().values()
            if requirement.binds is role
            and not requirement.untestable
            and facts.capabilities.issuperset(requirement.needs)
            and (Capability.REQUESTOR in facts.capabilities or not requirement.binds_requestor)
        }
        self._rules: dict[type, list[Rule]] = {}
        self._position = 0
        self._paused = self._ordered = False

    def observe(self, event: Event) -> Iterable[Observation]:
        raise NotImplementedError

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def count(self) -> int:
        """Of its findings."""
        return len(self._findings)

    @property
    def measurements(self) -> list[Measurement]:
        return []

    def applies(self, requirement: str) -> bool:
        return requirement in self._applicable

    def feed(self, event: Event) -> None:
        if type(event) is trace.Frame:
            self._last_frame = event.number
        else:
            self._paused |= isinstance(event, _PAUSES)
            self._ordered |= isinstance(event, _ORDERS)
            if type(event) is TranscriptMismatch and self.applies(event.requirement):
                broken = Violation(event.message, event.expected)
                self._note(event.requirement, "transcript", broken, event.frame, self.TRANSCRIPTS_ASSUME)
        for observation in self.observe(event):
            for rule in self._rules_for(type(observation)):
                if (outcome := rule.check(observation)) is not None:
                    self.exercised.add(rule.requirement)
                    if type(outcome) is Violation:
                        assumed = self.assumed_by(rule, observation)
                        self._note(
                            rule.requirement, rule.check.__name__, outcome, observation.frame_number, assumed
                        )
                    elif rule.requirement not in self.met_at and self._last_frame:
                        self.met_at[rule.requirement] = observation.frame_number or self._last_frame
        self._position += 1

    def _rules_for(self, kind: type) -> list[Rule]:
        if (rules := self._rules.get(kind)) is None:
            rules = self._rules[kind] = [each for each in rules_for(kind) if self.applies(each.requirement)]
        return rules

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        assumed = (*rule.assumes, assumptions.CONTROL_DELAY) if self._ordered else rule.assumes
        return tuple(each for each in assumed if self._paused or each is not assumptions.SETTLE)

    def _note(
        self,
        requirement: str,
        rule: str,
        broken: Violation,
        frame: int | None,
        assumed: tuple[Assumption, ...],
    ) -> None:
        facts, assumed = self.context.facts, tuple(dict.fromkeys((*assumed, *broken.assumes)))
        doubts = tuple(each for each in assumed if each in facts.ours and each not in facts.bounds)
        level = Verdict.FAIL if self._applicable[requirement] and not broken.warning else Verdict.WARN
        grounds = facts.bounds
        # A symptom is the other requirement's fault again, so it needs no proof of its own.
        is_proven = (requirement, level, rule) in facts.proven or any(
            kind[:2] == (broken.symptom_of, level) for kind in facts.proven
        )
        if is_proven and assumptions.BOUNDS.keys() >= set(doubts):
            grounds, doubts = {**grounds, **dict.fromkeys(doubts, assumptions.EARLIER_PROOF)}, ()
        verdict, suspected = (Verdict.INCONCLUSIVE, level) if doubts else (level, None)
        if earlier := self._findings.get((requirement, verdict, suspected)):
            earlier.count += 1
            if broken.message != earlier.message:
                add_message(earlier.also, broken.message)
            if not broken.symptom_of:
                earlier.symptom_of = None
        else:
            self._findings[requirement, verdict, suspected] = Finding(
                requirement,
                verdict,
                broken.message,
                broken.expected,
                broken.frame or frame,
                self._position,
                broken.symptom_of,
                rule=rule,
                assumes=tuple(dict.fromkeys(grounds.get(each, each).name for each in assumed)),
                doubts=doubts,
                suspected=suspected,
            )


class Judge(RuleEngine):
    TRANSCRIPTS_ASSUME = (assumptions.SETTLE, assumptions.REPLY_TIMEOUT, assumptions.CONTROL_DELAY)

    def __init__(self, facts: Facts, readings: Readings) -> None:
        super().__init__(facts, readings, Role.ENDPOINT)
        self.observer = Observer(self.context)
        self._only_remarked = False

    def observe(self, event: Event) -> Iterable[Observation]:
        if type(event) is trace.Frame and type(event.content) is Trimmed:
            self._only_remarked |= event.content.only_remarked
        return self.observer.feed(event)

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        assumed, facts = super().assumed_by(rule, observation), self.context.facts
        if self._only_remarked and assumptions.DSCPS in facts.ours:
            assumed += (assumptions.DSCPS,)  # A device with another trimmed DSCP rightly takes that packet.
        if facts.has_another_p_key and assumptions.SETTLE in assumed:
            assumed += (assumptions.CONTROL_P_KEY,)  # It may have dropped the tester's control packets.
        return assumed

    def awaits_a_reply(self) -> bool:
        """Whether a rule would object if the trace settled now. It changes nothing."""
        readings = self.context.readings
        self.context.readings = readings.copy()
        try:
            outcomes = [
                rule.check(each)
                for each in self.observer.as_if_settled()
                for rule in self._rules_for(type(each))
            ]
        finally:
            self.context.readings = readings
        return any(type(outcome) is Violation for outcome in outcomes)

    @property
    def measurements(self) -> list[Measurement]:
        return [each for sender in self.observer.senders.active for each in measurements(sender)]


class SwitchJudge(RuleEngine):
    def __init__(self, facts: Facts, readings: Readings, config: SwitchConfig) -> None:
        super().__init__(facts, readings, Role.SWITCH)
        self.observer = SwitchObserver(self.context, config)

    def observe(self, event: Event) -> Iterable[Observation]:
        return self.observer.feed(event)

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        lost = isinstance(observation, TransitEnded) and observation.lost
        return (assumptions.REPLY_TIMEOUT,) if lost else ()
