"""Runs every rule over a trace, and keeps what they say."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from mrc_conformance.observe.context import Context, Facts
from mrc_conformance.observe.observations import Observation
from mrc_conformance.observe.observer import Observer
from mrc_conformance.observe.readings import Readings
from mrc_conformance.observe.sending.measurements import Measurement, measurements
from mrc_conformance.observe.switching.observer import SwitchObserver
from mrc_conformance.outcome import Broken, Outcome
from mrc_conformance.rules import rules_for
from mrc_conformance.trace import Departure, Event
from mrc_spec import catalogue
from mrc_spec.device import Capability, Role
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


class Court:
    """What the judges of an endpoint and of a switch share."""

    def __init__(self, facts: Facts, readings: Readings, role: Role) -> None:
        self.context = Context(facts, readings)
        self.exercised: set[str] = set()
        self._findings: dict[tuple[str, Verdict], Finding] = {}
        self._applicable = {
            requirement.id: requirement.level.binding
            for requirement in catalogue.requirements().values()
            if requirement.binds is role
            and not requirement.untestable
            and facts.capabilities.issuperset(requirement.needs)
            and (Capability.REQUESTOR in facts.capabilities or not requirement.binds_requestor)
        }
        self._rules: dict[type, list[tuple[str, Callable[[Any], Outcome]]]] = {}
        self._position = 0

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
        if type(event) is Departure and self.applies(event.requirement):
            self._note(event.requirement, Broken(event.message), event.frame)
        for observation in self.observe(event):
            kind: type = type(observation)
            if (rules := self._rules.get(kind)) is None:
                rules = self._rules[kind] = [
                    (name, check) for name, _, check in rules_for(kind) if self.applies(name)
                ]
            for requirement, check in rules:
                if (outcome := check(observation)) is not None:
                    self.exercised.add(requirement)
                    if type(outcome) is Broken:
                        self._note(requirement, outcome, observation.frame_number)
        self._position += 1

    def _note(self, requirement: str, broken: Broken, frame: int | None) -> None:
        verdict = Verdict.FAIL if self._applicable[requirement] and not broken.warning else Verdict.WARN
        if earlier := self._findings.get((requirement, verdict)):
            earlier.count += 1
            if not broken.symptom_of:
                earlier.symptom_of = None
        else:
            self._findings[requirement, verdict] = Finding(
                requirement,
                verdict,
                broken.message,
                broken.expected,
                broken.frame or frame,
                self._position,
                broken.symptom_of,
            )


class Judge(Court):
    def __init__(self, facts: Facts, readings: Readings) -> None:
        super().__init__(facts, readings, Role.ENDPOINT)
        self.observer = Observer(self.context)

    def observe(self, event: Event) -> Iterable[Observation]:
        return self.observer.feed(event)

    @property
    def measurements(self) -> list[Measurement]:
        return [each for sender in self.observer.senders.active for each in measurements(sender)]


class SwitchJudge(Court):
    def __init__(self, facts: Facts, readings: Readings, config: SwitchConfig) -> None:
        super().__init__(facts, readings, Role.SWITCH)
        self.observer = SwitchObserver(self.context, config)

    def observe(self, event: Event) -> Iterable[Observation]:
        return self.observer.feed(event)
