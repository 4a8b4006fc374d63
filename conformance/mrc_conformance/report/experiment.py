"""What the reports of `mrc fabric` and `mrc pair` show alike: one experiment with several devices."""

from typing import NamedTuple

from mrc_conformance.report import fabric_digest, pair_digest
from mrc_conformance.report.model import Report, is_of_a_fabric, is_of_a_pair


class Experiment(NamedTuple):
    kind: str
    called: str  # in a sentence
    name: str
    notes: list[str]
    failures: list[str]  # what went wrong, whether or not a rule assigns blame
    plots: dict[str, str]  # captions by file name


def experiment_of(report: Report) -> Experiment | None:
    if is_of_a_fabric(report):
        notes, failures = list(fabric_digest.notes(report)), fabric_digest.failures(report)
        return Experiment(
            "fabric", "scenario", report["scenario"]["name"], notes, failures, fabric_digest.PLOTS
        )
    if is_of_a_pair(report):
        pair = report["pair"]
        name = " and ".join(each["profile"]["name"] for each in pair["devices"])
        return Experiment(
            "pair", "pair", name, list(pair_digest.notes(pair)), pair["failures"], pair_digest.PLOTS
        )
    return None
