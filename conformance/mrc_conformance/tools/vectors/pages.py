"""Generates two pages from the catalogue: the coverage of each requirement, and the proposed errata."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.suite.inventory import cases_by_requirement
from mrc_conformance.vector_files.folder import VectorSet
from mrc_spec import catalogue
from mrc_spec.catalogue import Reading

_GENERATED = "`mrc vectors generate` writes this page."
_TRANSCRIPTS = ("responder", "requestor", "switch")


def _code(names: Iterable[str], between: str = ", ") -> str:
    return between.join(f"`{name}`" for name in names)


def _families(ids: list[str]) -> str:
    """Lists vector ids, with a count in place of those that share their first two parts."""
    families = Counter(_family(name) for name in ids)
    alone = {_family(name): name for name in ids}
    return "<br>".join(
        f"`{alone[each]}`" if count == 1 else f"{count} of `{each}/*`" for each, count in families.items()
    )


def _family(name: str) -> str:
    parts = name.split("/")
    return name if parts[0] in _TRANSCRIPTS else "/".join(parts[:-1][:2])


def coverage_page(made: VectorSet) -> str:
    lines = [
        "# Coverage",
        "",
        f"{_GENERATED} For each requirement it gives the cases that aim at it, the",
        "[seeded faults](selfcheck.md) that break it, and the [vectors](vectors.md) that bear on it.",
        "Every rule also watches every other case, and each transcript is played as a case too.",
        "",
        "| Requirement | Cases | Faults | Vectors |",
        "|---|---|---|---|",
    ]
    vectors = made.by_id
    for name, requirement in catalogue.requirements().items():
        cases = _code(
            (each for each in cases_by_requirement().get(name, ()) if "/transcript_" not in each), "<br>"
        )
        faults = _code((change.name for change in CHANGES.values() if change.requirement == name), "<br>")
        held = _families([each for each, vector in vectors.items() if name in vector["requirements"]])
        heading = f"**{name}** ({requirement.level}, {requirement.role}) {requirement.statement}"
        cases = f"Untestable: {requirement.untestable}" if requirement.untestable else cases
        lines.append(f"| {heading} | {cases} | {faults} | {held} |")
    return "\n".join(lines) + "\n"


def _erratum(reading: Reading, made: VectorSet) -> Iterator[str]:
    citing = [name for name, each in catalogue.requirements().items() if reading.id in each.readings]
    vectors = [name for name, each in made.by_id.items() if reading.id in each["readings"]]
    yield from ("", f"## {reading.id} {reading.subject}", "")
    yield f"- **The text of {reading.revision}:** {reading.text}"
    yield f"- **What it breaks:** {reading.breaks}"
    yield f"- **Proposed:** {reading.proposal}"
    yield f"- **Accepted meanwhile:** {reading.accepted}"
    if reading.options:
        yield f"- **Options**, the reference's first: {_code(reading.options)}"
    if citing:
        yield f"- **Requirements:** {', '.join(citing)}"
    if shown := [name for name in vectors if f"/{reading.id}/" in name] or vectors[:1]:
        yield f"- **Vectors:** {_code(shown)}" + f", and {len(vectors) - len(shown)} more" * (
            len(vectors) > len(shown)
        )


def errata_page(made: VectorSet) -> str:
    readings = catalogue.readings().values()
    lines = [
        f"# Proposed errata for MRC {catalogue.revision()}",
        "",
        f"{_GENERATED} Each entry is a passage that can be read more than one way. The proposals are this",
        "project's own, and have not been put to OCP. They rest on the text and its tables:",
        "the figures were not available, and may answer some. None has been seen on hardware.",
        "A [draft](editing.md#a-draft) that settles on one option lists the devices that it would fail.",
        "",
        "| Reading | Subject | Lawful devices may fail to work together | Public implementations differ |",
        "|---|---|---|---|",
        *(
            f"| {each.id} | {each.subject} | {'yes' * each.splits} | {'yes' * each.seen} |"
            for each in sorted(readings, key=lambda each: not each.splits)
        ),
        *(line for reading in readings for line in _erratum(reading, made)),
    ]
    return "\n".join(lines) + "\n"
