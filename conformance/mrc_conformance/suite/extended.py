"""Adopts a draft and extensions, and refuses whatever in them would otherwise be silently left out."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path

from mrc_conformance.judge import drafts, extensions, registry
from mrc_conformance.judge.extensions import Extension
from mrc_conformance.suite import inventory
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tester.case import plan_of
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import suggestion
from mrc_spec import catalogue


def adopt(sources: Sequence[str], spec: Path | None = None, draft_text: str | None = None) -> None:
    """Lays the draft over the catalogues, and loads its extensions and `sources`. Raises UsageError.

    `draft_text` replaces the draft's file, which a worker may lack. Its extensions are then among `sources`.
    """
    drafts.adopt(spec, draft_text)
    sources = [*(drafts.extensions_of(spec) if spec and draft_text is None else ()), *sources]
    if not sources:
        return
    for source in sources:
        extensions.load(source)
    private = {each.id for extension in extensions.LOADED for each in extension.requirements}
    judged: set[str] = set()
    for extension in extensions.LOADED:
        judged |= _check(extension, private)
    if idle := sorted(private - judged):
        raise UsageError(f"--extend: no rule or case judges {idle[0]}; is a file missing from --extend?")
    extensions.enter_in_the_catalogue()
    inventory.all_cases()


def _uses(extension: Extension) -> Iterator[tuple[str, str, str]]:
    """Yields the kind and name of each of its rules, cases and faults, with each id that it names."""
    for rule in registry.registered():
        if extensions.owner_of(rule.check) is extension:
            yield "rule", rule.check.__name__, rule.requirement
    for case in inventory.written_in(extension.modules):
        plan = plan_of(case)
        yield from (("case", case.__name__, name) for name in (plan.requirements if plan else ()))
    for change in CHANGES.values():
        if change.extension == extension.name and change.requirement:
            yield "fault", change.name, change.requirement


def _check(extension: Extension, private: set[str]) -> set[str]:
    """Returns the requirements that the extension's rules and cases judge."""
    draft, known = catalogue.draft(), {*catalogue.requirements(), *private}
    reworded = {name for name, each in (draft.requirements if draft else {}).items() if each.untestable}
    reworded |= extensions.rejudged()
    uses, where = list(_uses(extension)), f"--extend {extension.source}"
    for kind, name, requirement in uses:
        if requirement not in known:
            hint = suggestion(requirement, known)
            raise UsageError(f"{where}: the {kind} {name} names {requirement}, which is not defined{hint}")
        if kind == "rule" and requirement not in private | reworded:
            raise UsageError(
                f"{where}: the rule {name} would change what {requirement} means; "
                "give it an id of your own, or reword that requirement in a draft"
            )
    _check_the_cases(extension, where)
    if not (uses or extension.requirements or any(c.extension == extension.name for c in CHANGES.values())):
        raise UsageError(f"{where}: it defines no requirement, rule, case or fault")
    judged = {requirement for kind, _, requirement in uses if kind != "fault"}
    extension.rejudged = judged & reworded
    return judged


def _check_the_cases(extension: Extension, where: str) -> None:
    members = (each for module in extension.modules for each in vars(module).values())
    for function in filter(inspect.isfunction, members):
        name, takes_a_peer = function.__name__, "peer" in inspect.signature(function).parameters
        plan = plan_of(function)
        if takes_a_peer and name.startswith("test_") and not (plan and plan.requirements):
            raise UsageError(f"{where}: the case {name} needs @exercises, with a requirement's id")
        if plan and not takes_a_peer:
            raise UsageError(f"{where}: the case {name} needs an argument that is named peer")
