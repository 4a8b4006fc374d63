"""The rule engine: runs the rules over a trace, and collects their findings.

Each event goes to an observer, which turns it into observations. Each observation goes to the rules that
watch its class, whose requirement applies to the device, and whose needs the trace meets.
A violation becomes a finding, which is inconclusive if it rests on an assumption of ours. `Judge` does this
for an endpoint, and `SwitchJudge` for a switch.
"""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, cast

from mrc_conformance.judge import assumptions, extensions, trace
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.blocks import missing_for
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import Rule, rules_for
from mrc_conformance.judge.trace import Event, TranscriptMismatch
from mrc_conformance.judge.trackers.context import Context, Facts
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.observer import Observer
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor.measurements import Measurement, measurements
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.judge.trackers.switch.observations import TransitEnded
from mrc_conformance.judge.trackers.switch.observer import SwitchObserver
from mrc_conformance.util.wording import add_message
from mrc_spec import catalogue
from mrc_spec.device import Capability, Part, Role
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
    """The first violation of a requirement in a trace, with a count of all that had the same verdict."""

    requirement: str
    verdict: Verdict
    message: str
    expected: str
    frame: int | None
    position: int  # the index in the trace of the event that showed it
    symptom_of: str | None
    count: int = 1
    rule: str = ""
    assumes: tuple[str, ...] = ()  # the bounds and declarations that it rests on
    # If it rests on assumptions of ours, its verdict is inconclusive, and `suspected` is what it would be.
    doubts: tuple[Assumption, ...] = ()
    suspected: Verdict | None = None
    also: list[str] = field(default_factory=list)  # the differing messages of later violations
    depends_on: str | None = None  # a free field's value, without which it does not show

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
# Control calls. After one of these, even a frame's contents may depend on when the call took effect.
_ORDERS = (
    trace.Configured,
    trace.PortSet,
    trace.EvStateSet,
    trace.RefusalArmed,
    trace.PenaltySet,
    trace.CountersPreset,
    trace.ReceivedBytesPreset,
)


@catalogue.derived
def _applicable(
    role: Role, capabilities: frozenset[Capability], lacks: frozenset[Part]
) -> Mapping[str, bool]:
    """Returns the requirements that apply to such a device, each with whether it is binding."""
    return {
        requirement.id: requirement.level.binding
        for requirement in catalogue.requirements().values()
        if requirement.binds is role
        and not requirement.untestable
        and capabilities.issuperset(requirement.needs)
        and (Capability.REQUESTOR in capabilities or not requirement.binds_requestor)
        and not missing_for(requirement, lacks)
    }


class _Watchers:
    """The rules that run on one class of observation, and whether each may pass."""

    def __init__(self, rules: list[tuple[Rule, bool]]) -> None:
        self.rules = rules
        # `run` returns this object and then each rule's outcome. Written-out calls take half a loop's time.
        checks = {f"rule_{number}": rule.check for number, (rule, _) in enumerate(rules)}
        calls = "".join(f"{name}(seen), " for name in checks)
        self.run: Callable[[Any], _Outcomes] = eval(f"lambda seen: (self, {calls})", checks | {"self": self})


_Outcomes = tuple[_Watchers, *tuple[Outcome, ...]]


class _RuleSet(dict[type, Callable[[Any], _Outcomes]]):
    """For each class of observation, a function that runs the rules whose needs a trace meets."""

    def __init__(self, applicable: Container[str], shows: Shows) -> None:
        self._applicable, self._shows = applicable, shows

    def __missing__(self, kind: type) -> Callable[[Any], _Outcomes]:
        rules = [
            (rule, rule.needs.to_pass in self._shows)
            for rule in rules_for(kind)
            if rule.requirement in self._applicable and rule.needs.to_fail in self._shows
        ]
        self[kind] = _Watchers(rules).run
        return self[kind]


def _passed(outcomes: _Outcomes) -> list[Rule]:
    rules = zip(outcomes[0].rules, outcomes[1:], strict=True)
    return [rule for (rule, may_pass), outcome in rules if may_pass and outcome is MET]


@catalogue.derived
def _rule_set(
    role: Role, capabilities: frozenset[Capability], lacks: frozenset[Part], shows: Shows
) -> _RuleSet:
    return _RuleSet(_applicable(role, capabilities, lacks), shows)


class RuleEngine:
    """Passes observations to the rules and records the outcomes. Subclasses supply the observer."""

    TRANSCRIPTS_ASSUME: tuple[Assumption, ...] = ()

    def __init__(self, facts: Facts, readings: Readings, role: Role) -> None:
        self.context = Context(facts, readings, self)
        self.exercised: set[str] = set()
        self._times_met: Counter[Rule] = Counter()  # without the repeats
        self._repeats: dict[_Outcomes, int] = {}
        # The first frame that met each requirement. For an observation that is not about a frame, this is the
        # last frame before it.
        self.met_at: dict[str, int] = {}
        self._last_frame = 0
        self._findings: dict[tuple[str, Verdict, Verdict | None], Finding] = {}
        # In a capture, the frames themselves show which features a device has.
        self._role = role
        self._features = facts.capabilities if self.context.is_a_run else frozenset(Capability)
        self._applicable = _applicable(role, self._features, facts.lacks)
        self.show(facts.shows)
        self._position = 0
        self._paused = self._ordered = False

    def observe(self, event: Event) -> None:
        """Updates the trackers, which call `check` with each observation that they make."""
        raise NotImplementedError

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def count(self) -> int:
        """The number of findings."""
        return len(self._findings)

    @property
    def measurements(self) -> list[Measurement]:
        return []

    def applies(self, requirement: str) -> bool:
        return requirement in self._applicable

    def show(self, shows: Shows) -> None:
        self.shows, self._rules = (
            shows,
            _rule_set(self._role, self._features, self.context.facts.lacks, shows),
        )

    def feed(self, event: Event) -> None:
        """Takes the next event of the trace, and runs the rules on every observation that it yields."""
        if type(event) is trace.Frame:
            self._last_frame = event.number
        else:
            self._paused |= isinstance(event, _PAUSES)
            self._ordered |= isinstance(event, _ORDERS)
            if isinstance(event, TranscriptMismatch | trace.Asserted) and self.applies(event.requirement):
                self._take_a_cases_word(event)
        self.observe(event)
        self._position += 1

    def _take_a_cases_word(self, event: TranscriptMismatch | trace.Asserted) -> None:
        """A case's own check may have come too soon, so it is proved with longer waits as a rule's is."""
        if isinstance(event, trace.Asserted):
            self.exercised.add(event.requirement)
            if event.trouble:
                self._note(
                    event.requirement, "assert", Violation(event.trouble, ""), None, self.TRANSCRIPTS_ASSUME
                )
        elif event.requirement not in extensions.rejudged():
            broken = Violation(event.message, event.expected)
            self._note(event.requirement, "transcript", broken, event.frame, self.TRANSCRIPTS_ASSUME)

    def check(self, observation: Observation) -> None:
        outcomes = self._rules[type(observation)](observation)
        # Nearly every observation has just the outcomes of an earlier one, and then it is only counted.
        if (repeats := self._repeats.get(outcomes)) is None:
            self._note_outcomes(outcomes, observation)
        else:
            self._repeats[outcomes] = repeats + 1

    def _note_outcomes(self, outcomes: _Outcomes, observation: Observation) -> None:
        is_routine = True
        for (rule, may_pass), outcome in zip(outcomes[0].rules, outcomes[1:], strict=True):
            if outcome is MET and may_pass:
                if rule in self._times_met or self.note_first_pass(rule, observation):
                    self._times_met[rule] += 1
                else:
                    is_routine = False
            elif outcome is not MET and outcome is not None:
                self.note_violation(rule, cast(Violation, outcome), observation)
                is_routine = False
        if is_routine:
            self._repeats[outcomes] = 0

    def times_met(self) -> Counter[Rule]:
        times = self._times_met.copy()
        for outcomes, repeats in self._repeats.items():
            times.update(dict.fromkeys(_passed(outcomes), repeats))
        return times

    def note_first_pass(self, rule: Rule, observation: Observation) -> bool:
        """Returns False if no frame can stand for the pass yet, so that the next pass has to be noted too."""
        self.exercised.add(rule.requirement)
        if self._last_frame:
            self.met_at.setdefault(rule.requirement, observation.frame_number or self._last_frame)
        return bool(self._last_frame)

    def note_violation(self, rule: Rule, broken: Violation, observation: Observation) -> None:
        self.exercised.add(rule.requirement)
        assumed = self.assumed_by(rule, observation)
        self._note(rule.requirement, rule.check.__name__, broken, observation.frame_number, assumed)

    def level_of(self, requirement: str, broken: Violation) -> Verdict:
        return Verdict.FAIL if self._applicable[requirement] and not broken.warning else Verdict.WARN

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        """Returns the assumptions that a violation of this rule rests on at this point of the trace."""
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
        """Records a violation as a new finding, or counts it with an earlier one."""
        facts, assumed = self.context.facts, tuple(dict.fromkeys((*assumed, *broken.assumes)))
        doubts = tuple(each for each in assumed if each in facts.ours and each not in facts.bounds)
        level = self.level_of(requirement, broken)
        grounds = facts.bounds
        # A symptom has the same cause as the other requirement's violation, so it needs no proof of its own.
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
    """The rule engine for an endpoint, as responder and as requestor."""

    TRANSCRIPTS_ASSUME = (assumptions.SETTLE, assumptions.REPLY_TIMEOUT, assumptions.CONTROL_DELAY)

    def __init__(self, facts: Facts, readings: Readings) -> None:
        super().__init__(facts, readings, Role.ENDPOINT)
        self.observer = Observer(self.context)
        self._only_remarked = False

    def observe(self, event: Event) -> None:
        if type(event) is not trace.Frame:
            self.observer.note_event(event)
            return
        if type(event.content) is Trimmed:
            self._only_remarked |= event.content.only_remarked
        self.observer.note_frame(event)

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        assumed, facts = super().assumed_by(rule, observation), self.context.facts
        if self._only_remarked and assumptions.DSCPS in facts.ours:
            # A device with another trimmed DSCP would rightly accept a packet that was only re-marked.
            assumed += (assumptions.DSCPS,)
        if facts.has_another_p_key and assumptions.SETTLE in assumed:
            # The device may have dropped the tester's control packets for their P_Key.
            assumed += (assumptions.CONTROL_P_KEY,)
        return assumed

    # The tester asks the next four only to decide how long to go on.

    def scoreboard_of(self, qpn: int) -> Sender:
        """Returns what has been worked out about a requestor QP, such as its congestion window."""
        return self.observer.senders.by_qpn[qpn]

    @property
    def timers_run(self) -> bool:
        """Whether any QP has unacknowledged packets, so that a long pause would end in a timeout."""
        return self.observer.senders.shared.timers_run

    def awaits_a_completion(self) -> bool:
        observer = self.observer
        return bool(
            observer.completions_owed() or observer.senders.completions_owed() or observer.owes_a_notice()
        )

    def awaits_a_reply(self) -> bool:
        """Returns whether a rule would report a violation if the trace settled now. Changes no state."""
        readings = self.context.readings
        self.context.readings = readings.copy()
        try:
            outcomes = [
                outcome for each in self.observer.as_if_settled() for outcome in self._rules[type(each)](each)
            ]
        finally:
            self.context.readings = readings
        return any(type(outcome) is Violation for outcome in outcomes)

    @property
    def measurements(self) -> list[Measurement]:
        return [each for sender in self.observer.senders.active for each in measurements(sender)]


class SwitchJudge(RuleEngine):
    """The rule engine for a switch."""

    def __init__(self, facts: Facts, readings: Readings, config: SwitchConfig) -> None:
        super().__init__(facts, readings, Role.SWITCH)
        self.observer = SwitchObserver(self.context, config)

    def observe(self, event: Event) -> None:
        for observation in self.observer.feed(event):
            self.check(observation)

    def assumed_by(self, rule: Rule, observation: Observation) -> tuple[Assumption, ...]:
        lost = isinstance(observation, TransitEnded) and observation.lost
        return (assumptions.REPLY_TIMEOUT,) if lost else ()
