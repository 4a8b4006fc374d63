"""One test bed in a run: it attaches the device, runs cases on it, and survives losing it.

`start` claims a bed, attaches its device and makes the sanity exchange. `execute` runs a case with `play`,
and reports it with `account`. When the device is lost, the station runs the profile's reset command, if there
is one, and attaches it again. All that it learns goes to the run as run events.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from mrc_conformance.device import beds
from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.lock_step import LockStep
from mrc_conformance.device.profile.model import Command, Profile
from mrc_conformance.judge import extensions
from mrc_conformance.judge.blocks import missing_for, without
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import knock_on
from mrc_conformance.report.device import describe_endpoint, describe_switch
from mrc_conformance.report.record import Incident, RunEvent
from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult, Cost, blocked_by
from mrc_conformance.runner import api_choices, plain_traffic
from mrc_conformance.runner.attaching import attach
from mrc_conformance.runner.attempts import Attempt, OpenAttempt, Script, run_case
from mrc_conformance.runner.dependence import note_dependence
from mrc_conformance.runner.evidence import EvidenceCollector, SavedStory
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.proof import Proof
from mrc_conformance.runner.spanning import find_the_span
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import (
    AnyPlan,
    AnySetup,
    ExplorationPlan,
    Plan,
    Setup,
    SwitchPlan,
    SwitchSetup,
)
from mrc_conformance.tester.switching.bench import SwitchBench
from mrc_conformance.tester.variation import USUAL, Variation
from mrc_conformance.util import private_output, processes
from mrc_conformance.util.errors import DeviceLost, UsageError
from mrc_spec import catalogue
from mrc_spec.device import Capability, Part, Role

SANITY_CASE = "bench/sanity_exchange"
MAX_LOSSES_IN_A_ROW = 10


class Station:
    def __init__(
        self,
        options: Options,
        candidates: Sequence[Profile],
        seed: int,
        readings: Readings,
        deliver: Callable[[RunEvent], None],
    ) -> None:
        """`start` takes the first of the `candidates` that is free. `deliver` receives the run events."""
        self.options = options
        self.profile = candidates[0]
        self.bench: Bench | SwitchBench | None = None
        self.roles: list[Role] = []  # those that the device is judged in
        self.claimed = False
        self._candidates = candidates
        self.seed = seed
        self._readings = readings
        self._deliver = deliver
        self._claim = ExitStack()
        self._attachment: Attachment | None = None
        self._role = Role.ENDPOINT
        self._bins: set[str] = set()  # those that the run has been told of
        self._dialect: dict[str, str] | None = None  # likewise
        self._losses_in_a_row = 0
        self._unreported = Cost()  # of attachments that have been closed since the last result
        self._reported = Cost()  # of the present attachment
        self._case_began = time.monotonic()
        # By role and set-up, the failure that keeps even a plain write from finishing, or None.
        self._blocking: dict[tuple[bool, Setup], Finding | None] = {}

    def tell(self, **run_event: Any) -> None:
        """Sends a run event with these fields to the run."""
        self._deliver(RunEvent(self.profile.bed, **run_event))

    # The device

    def start(self) -> None:
        """Claims a bed and attaches its device.

        If the device cannot be reached, `bench` is None afterwards, and an incident says why.
        """
        self.profile, self._claim = beds.claim(self._candidates)
        self.claimed, self._role = True, self.profile.role or Role.ENDPOINT
        self._command("identify", self.profile.commands.identify)
        if not self._attach():
            self._reset()

    def _attach(self) -> bool:
        changes = (*self.options.faults, *self.options.variants)
        self._attachment = attach(self.profile, changes)
        self._blocking, self._dialect = {}, None
        self.tell(reached=True)
        try:
            kind = SwitchBench if self._role is Role.SWITCH else Bench
            self.bench = bench = kind(self.profile, self._attachment, self.seed)
        except DeviceLost as error:
            self._lose(error, None)
            return False
        # With addresses on each port, the planes that are tested are known only once traffic has crossed.
        tried = (
            self._is_sane(bench) and self._finds_the_span(bench) if self.profile.has_port_addresses else None
        )
        greeting = {"bed": self.profile.bed, "role": self._role, "sha256": bench.greeting_digest}
        if isinstance(bench, Bench):
            also_a_switch = self.profile.role is None and Role.SWITCH in bench.declared.roles
            self.roles = [Role.ENDPOINT, *[Role.SWITCH] * also_a_switch]
            self.tell(device=describe_endpoint(bench, self.roles), greeting=greeting)
        elif self.profile.role is Role.SWITCH:
            self.roles = [Role.SWITCH]
            self.tell(device=describe_switch(bench), greeting=greeting)
        else:
            self.tell(greeting=greeting)
        return self._is_sane(bench) if tried is None else tried

    def _finds_the_span(self, bench: Bench | SwitchBench) -> bool:
        assert isinstance(bench, Bench)
        try:
            find_the_span(bench)
        except DeviceLost as error:
            self._lose(error, None)
            return False
        return True

    def take_up(self, role: Role) -> None:
        """Prepares for a case in this role. An agent that serves both roles is restarted for each."""
        self._case_began = time.monotonic()
        if self.bench and role is not self._role and self._is_sane(self.bench):
            self._detach()
            self._role = role
            self._attach()

    def _is_sane(self, bench: Bench | SwitchBench) -> bool:
        """Makes the sanity exchange. If it fails, reports that, detaches the device and returns False."""
        wire: Any = bench.new_wire(self._readings.copy(), Random(self.seed))
        try:
            bench.sanity_exchange(wire)
        except DeviceLost as error:
            self._report(
                SANITY_CASE, [], Attempt(self._readings, wire.events, wire.judge.findings, lost=error)
            )
            self._lose(error, None)
            return False
        return True

    def _lose(self, error: DeviceLost, case: str | None) -> None:
        self._detach(is_lost=True)
        self.tell(incident=Incident(str(error), case))

    def _reset(self) -> None:
        self._losses_in_a_row += 1
        if self._losses_in_a_row > MAX_LOSSES_IN_A_ROW:
            return
        reset = self._command("reset", self.profile.commands.reset)
        if reset and reset.trouble:
            self.tell(incident=Incident(reset.trouble))
        elif reset:
            try:
                self._attach()
            except UsageError as error:  # the interface or the agent did not come back
                self._lose(DeviceLost(f"after the reset: {error}"), None)

    def _detach(self, *, is_lost: bool = False) -> None:
        self._unreported, self._reported = self.take_cost(), Cost()
        attachment, self._attachment, self.bench = self._attachment, None, None
        if attachment:
            # A simulator logs as a matter of course, so its log is news only if it was lost.
            source = "the simulator's last output" if self.profile.socket else "the agent's last stderr"
            private_output.keep(
                source, attachment.close(), for_the_terminal=is_lost or not self.profile.socket
            )

    def take_cost(self) -> Cost:
        """Returns the simulated time and the frames since the last call."""
        link, cost, self._unreported = self._attachment, self._unreported, Cost()
        if isinstance(link, LockStep):
            before, self._reported = self._reported, Cost(link.now(), link.frames)
            cost = Cost(
                cost.simulated_ns + link.now() - before.simulated_ns,
                cost.frames + link.frames - before.frames,
            )
        return cost

    def _command(
        self, name: str, command: Command | None, case: str | None = None
    ) -> processes.CommandResult | None:
        if command is None:
            return None
        result = processes.run(name, command, self.profile.folder, self.profile.timing.command_timeout_s)
        output = (result.output or result.trouble or "") if name == "identify" else ""
        self.tell(
            command={
                "name": name,
                "case": case,
                "command": result.program,
                "status": result.status,
                "output": output,
            }
        )
        return result

    def conclude(self) -> None:
        """Makes the closing sanity exchange, which shows that the test bed still works."""
        if self.bench:
            self._is_sane(self.bench)

    def close(self) -> None:
        with self._claim:
            self._detach()

    # The cases

    def setups(self, plan: AnyPlan, *, full_matrix: bool) -> Sequence[AnySetup]:
        """Returns the set-ups to run a case in. It is called during collection, before any case has run."""
        if isinstance(plan, ExplorationPlan):
            return plan.setups()
        if isinstance(plan, SwitchPlan):
            return plan.setups(self.profile.switch) if Role.SWITCH in self.roles else []
        return (
            plan.setups(self.bench.declared, full_matrix=full_matrix) if isinstance(self.bench, Bench) else []
        )

    def execute(
        self, case_id: str, plan: Plan | SwitchPlan, script: Script, setup: Setup | SwitchSetup | None
    ) -> CaseResult:
        """Runs and reports a case in one set-up. `setup` is None if the profile has none that suits it."""
        bench, requirements = self.bench, list(plan.requirements)
        assert bench
        capabilities = bench.facts.capabilities
        named = [catalogue.requirements()[name] for name in requirements]
        lacks = bench.facts.lacks
        offered = [each for each in named if capabilities.issuperset(each.needs)]
        aims = {each.id for each in offered if not missing_for(each, lacks)}
        role = Part.REQUESTOR if script.judges_requestor else Part.RESPONDER
        if role in lacks or (offered and not aims):
            missing = role if role in lacks else missing_for(offered[0], lacks) or role
            result = CaseResult(
                case_id, Verdict.NOT_APPLICABLE, requirements, reason=without(missing), finished=True
            )
            self.tell(case=result)
            return result
        undriven = script.judges_requestor and Capability.REQUESTOR not in capabilities
        if not aims or setup is None or undriven:
            verdict = Verdict.NOT_EXERCISED if aims else Verdict.NOT_APPLICABLE
            unsuited = NOT_A_REQUESTOR if undriven else plan.unsuited
            reason = unsuited if aims else "the device lacks the capability"
            result = CaseResult(case_id, verdict, requirements, reason=reason, finished=True)
            self.tell(case=result)
            return result

        aims -= {each.id for each in named if each.untestable}  # A draft's rewording can make one untestable.
        if not script.of_an_extension:
            aims -= extensions.rejudged()
        way = (script.judges_requestor, replace(setup, wrap=False)) if isinstance(setup, Setup) else None
        if way and (failure := self._blocking.get(way)):
            reason = blocked_by(failure.requirement)
            result = CaseResult(case_id, Verdict.NOT_EXERCISED, requirements, reason=reason, finished=True)
            result.blocked_by = failure.requirement
            self.tell(case=result)
            return result
        seed = f"{self.seed}/{case_id}"
        variation = Variation.drawn(Random(f"{seed}/variation")) if isinstance(bench, Bench) else USUAL
        attempt = self.play(script, setup, aims, seed, variation=variation)
        self.keep_readings(attempt)
        if way and way not in self._blocking and isinstance(bench, Bench):
            self._look_for_a_block(bench, way, attempt)
        return self.account(case_id, requirements, attempt)

    def _look_for_a_block(self, bench: Bench, way: tuple[bool, Setup], attempt: Attempt) -> None:
        """After a failure has cut a case short, checks whether it stops plain writes in this set-up too."""
        if attempt.verdict is not Verdict.FAIL or not (attempt.moot or attempt.skipped) or attempt.lost:
            return
        try:
            failure = plain_traffic.blocking_failure(bench, way[1], requestor=way[0])
        except DeviceLost as error:
            attempt.lost = error
            return
        # Only a failure that this case has put in the report may stand for the cases that it blocks.
        reported = {each.requirement for each in attempt.findings if each.verdict is Verdict.FAIL}
        if failure is None or failure.requirement in reported:
            self._blocking[way] = failure

    def play(
        self,
        script: Script,
        setup: Setup | SwitchSetup,
        aims: set[str],
        seed: str,
        readings: Readings | None = None,
        variation: Variation = USUAL,
        first: Attempt | None = None,
    ) -> Attempt:
        """Plays a script and proves its findings. Nothing enters the case results until `account`.

        `first` is an attempt from `begin` that was given the same stimulus.
        """
        bench = self.bench
        assert bench
        readings = readings or self._readings
        try:
            if isinstance(bench, Bench) and not first:
                plain_traffic.calibrate(bench, requestor=script.judges_requestor)
            play = partial(run_case, bench, script, setup, aims, readings, seed)
            attempt = Proof(bench, script.judges_requestor, partial(play, variation=variation)).run(first)
            if isinstance(bench, Bench):
                attempt = api_choices.with_the_unit_tried(bench, attempt, partial(play, variation=variation))
            note_dependence(attempt, bench.history, lambda other: play(variation=other))
        except DeviceLost as error:
            attempt = Attempt(readings, lost=error)
        except KeyboardInterrupt as stop:
            for note in getattr(stop, "__notes__", ()):
                self.tell(incident=Incident(note))
            raise
        if isinstance(bench, Bench) and bench.dialect != self._dialect:
            self._dialect = bench.dialect
            self.tell(device=describe_endpoint(bench, self.roles) | {"tester_followed": bench.dialect})
        return attempt

    def begin(
        self, judges_requestor: bool, setup: Setup, seed: str, readings: Readings | None, variation: Variation
    ) -> OpenAttempt:
        """Opens an attempt whose stimulus is not known in advance."""
        bench = self.bench
        assert isinstance(bench, Bench)
        attempt = Attempt((readings or self._readings).copy(), variation=variation)
        try:
            plain_traffic.calibrate(bench, requestor=judges_requestor)
        except DeviceLost as error:
            attempt.lost = error
        return OpenAttempt(
            attempt, bench, judges_requestor, setup, set(), seed, bench.history.paces[judges_requestor]
        )

    def keep_readings(self, attempt: Attempt) -> None:
        """Carries the readings that an attempt showed into later cases, unless they may be misleading."""
        # After the device wrongly keeps or drops a packet, its counters may mimic another reading.
        # A warning is no such sign: it is how a doubtful reading shows.
        misled = any(
            each.symptom_of or (each.verdict is Verdict.FAIL and each.requirement in knock_on.DISRUPTIVE)
            for each in attempt.findings
        )
        if not (attempt.spoilt or attempt.doubt or misled):
            self._readings = attempt.readings

    def account(
        self, case_id: str, requirements: list[str], attempt: Attempt, story: SavedStory | None = None
    ) -> CaseResult:
        """Reports an attempt as a case, then runs the on_failure and reset commands if they are due."""
        result = self._report(case_id, requirements, attempt, story)
        if attempt.lost:
            self._lose(attempt.lost, case_id)
        if attempt.lost or result.verdict is Verdict.FAIL:
            self._command("on_failure", self.profile.commands.on_failure, case_id)
        if attempt.lost:
            self._reset()
        else:
            self._losses_in_a_row = 0
        return result

    def _report(
        self, case_id: str, requirements: list[str], attempt: Attempt, story: SavedStory | None = None
    ) -> CaseResult:
        origin = self._attachment.time_origin_ns if isinstance(self._attachment, LockStep) else None
        collector = EvidenceCollector(self.options, self.profile, self.seed, self._role, origin)
        result, capture = collector.result(case_id, requirements, attempt, story)
        result.simulated_ns, result.frames = self.take_cost()
        readings = {name: sorted(options) for name, options in self._readings.taken.items()}
        began, self._case_began = self._case_began, time.monotonic()
        text, seconds = story.text if story else "", self._case_began - began
        bins = [] if attempt.spoilt or attempt.aborted else sorted(attempt.bins - self._bins)
        self._bins.update(bins)
        self.tell(case=result, capture=capture, story=text, readings=readings, seconds=seconds, bins=bins)
        return result
