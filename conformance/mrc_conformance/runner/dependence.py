"""Finds out whether a finding depends on one of the free header fields that its case varied."""

from collections.abc import Callable

from mrc_conformance.judge.engine import Finding
from mrc_conformance.runner.attempts import Attempt
from mrc_conformance.tester.history import History
from mrc_conformance.tester.variation import Variation


def note_dependence(attempt: Attempt, history: History, play: Callable[[Variation], Attempt]) -> None:
    """Sets `depends_on` in each finding that goes away with the usual values, and returns with one of them.

    A kind of finding that no field has explained is not tried again.
    """
    drawn, replays = attempt.variation, dict[tuple[str, ...], Attempt]()

    def shows(finding: Finding, *names: str) -> bool:
        if names not in replays and not attempt.lost:
            replays[names] = play(drawn.only(*names))
            attempt.lost = replays[names].lost
        return names in replays and any(each.kind == finding.kind for each in replays[names].findings)

    for finding in attempt.findings if drawn.values else ():
        if finding.doubts or finding.kind in history.independent:
            continue
        # The field that explained an earlier finding is the likeliest.
        names = (
            []
            if shows(finding)
            else sorted(drawn.values, key=lambda each: each not in history.telling_fields)
        )
        if name := next((each for each in names if shows(finding, each)), None):
            finding.depends_on = str(drawn.only(name))
            history.telling_fields.add(name)
        else:
            history.independent.add(finding.kind)
