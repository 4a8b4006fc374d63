"""Groups a report's findings into causes and their consequences, likeliest first.

One fault often violates several requirements. A requirement counts as a consequence of another if `knock_on`
says that the other can cause it, and the other was violated in most of the same cases. If each could explain
the other, the cause is the narrower one, or else the one violated in a case written for it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import digest, knock_on
from mrc_conformance.report.model import CauseEntry, FindingEntry, Report

_FAR_MORE = 4  # the ratio of case counts that counts as far more


@dataclass(eq=False)
class _Violated:
    """A requirement that failed or drew a warning."""

    name: str
    failed: bool
    clearest: FindingEntry  # the finding that shows it best
    cases: set[str]
    in_its_own_case: bool
    special_case_of: set[str]
    depends_on: set[str]  # values of free fields

    def is_only_in(self, set_ups: set[str]) -> bool:
        """Whether all its cases used one of these set-ups. A case's id ends with its set-up: [ipv4-256]."""
        return all(set_ups.intersection(re.split(r"[][-]", case)[1:]) for case in self.cases)

    def narrows(self, other: "_Violated") -> bool:
        """Whether this is a special case of `other`, and `other` was violated only where this one was."""
        return other.name in self.special_case_of and other.cases <= self.cases and self.in_its_own_case


def _broken(document: Report) -> Iterator[_Violated]:
    aims = {case["id"]: case["requirements"] for case in document.get("cases", ())}
    failures = digest.findings_by_requirement(document, Verdict.FAIL)
    for name, found in (digest.findings_by_requirement(document, Verdict.WARN) | failures).items():
        # A capture has no cases, so its findings are grouped by the endpoint at fault.
        cases = {each.get("case") or f"{each['side']}/{each['address']}" for each in found}
        own = {case for case, named in aims.items() if name in named}
        general = set(filter(None, (each["symptom_of"] for each in found)))
        general |= set(knock_on.NARROWS.get(name, ()))
        values = set(filter(None, (each.get("depends_on") for each in found)))
        yield _Violated(
            name, name in failures, found[0], cases, not own or bool(own & cases), general, values
        )


def _brings_on(cause: _Violated, effect: _Violated, cases: set[str]) -> bool:
    """Whether `cause` explains `effect`. `cases` are those of the cause and the rest of its group so far."""
    if (effect.failed and not cause.failed) or effect.narrows(cause):
        return False
    if cause.depends_on & effect.depends_on:
        return True
    if cause.narrows(effect) or knock_on.share_a_subject(cause.name, effect.name):
        return True
    if not (cause.name in effect.special_case_of or knock_on.may_bring_on(cause.name, effect.name)):
        return False
    set_ups = knock_on.SET_UPS.get(cause.name, set())
    if cause.in_its_own_case and cause.is_only_in(set_ups) and effect.is_only_in(set_ups):
        return True
    return 2 * len(effect.cases & cases) >= len(effect.cases)


def _consequences(cause: _Violated, others: list[_Violated]) -> list[_Violated]:
    group, cases = [cause], set(cause.cases)
    for link in group:  # The list grows, since a consequence can have consequences of its own.
        if link is not cause and link.name in knock_on.RESTATES and not knock_on.has_effects(link.name):
            continue  # Following it would merge unrelated faults that share only this symptom.
        for each in others:
            if each not in group and _brings_on(link, each, cases):
                group.append(each)
                cases |= each.cases
    return group[1:]


def _first_cause(broken: list[_Violated]) -> tuple[_Violated, list[_Violated]]:
    """Returns the likeliest root cause among the violated requirements, with its consequences."""
    following = {each: _consequences(each, broken) for each in broken}

    def unlikeliness(one: _Violated) -> tuple[int, ...]:
        is_explained = any(one in following[other] and other not in following[one] for other in broken)
        is_narrowed = any(other.narrows(one) and not one.narrows(other) for other in broken)
        is_minor = not knock_on.has_effects(one.name) and any(
            len(other.cases) >= _FAR_MORE * len(one.cases) and other.in_its_own_case
            for other in following[one]
        )
        return is_explained, is_narrowed, not one.in_its_own_case, is_minor, knock_on.precedence(one.name)

    cause = min(broken, key=unlikeliness)
    return cause, following[cause]


def causes(document: Report) -> list[CauseEntry]:
    """Returns the report's `causes`: failures before warnings, and then the most widespread first."""
    broken, groups = list(_broken(document)), []
    while broken:
        cause, following = _first_cause(broken)
        groups.append((cause, following))
        broken = [each for each in broken if each is not cause and each not in following]
    groups.sort(
        key=lambda group: (not group[0].failed, -sum(len(each.cases) for each in (group[0], *group[1])))
    )
    return [
        {
            "requirement": cause.name,
            "message": digest.versus(cause.clearest),
            "consequences": [each.name for each in sorted(following, key=lambda each: not each.failed)],
        }
        for cause, following in groups
    ]
