"""`mrc compare`"""

import argparse
import json
import textwrap

from mrc_conformance.report import digest, interop, results
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import one_line
from mrc_spec import catalogue

FORMAT = 1


def main(arguments: argparse.Namespace) -> int:
    paths = arguments.first, arguments.second
    (first, first_failed), (second, second_failed) = map(interop.read_habits, paths)
    if first.capabilities is None and second.capabilities is None:
        raise UsageError("both reports are of switches, and no reading splits two switches")
    readings, splits = catalogue.readings(), interop.splits(first, second)
    entries = [
        {
            "reading": name,
            "subject": readings[name].subject,
            "positions": list(positions),
            "seen": readings[name].breaks,
        }
        for name, positions, _ in splits
    ]
    clashes, unknown = (
        [entry for entry, split in zip(entries, splits, strict=True) if split.known is known]
        for known in (True, False)
    )
    status = results.EXIT_FAILED if clashes else results.EXIT_COULD_NOT_JUDGE if unknown else results.EXIT_OK
    devices = [
        {"report": str(path), "name": habits.name, "failed": failed}
        for path, habits, failed in zip(paths, (first, second), (first_failed, second_failed), strict=True)
    ]
    if arguments.json:
        print(
            json.dumps(
                {
                    "format": FORMAT,
                    "exit_status": status,
                    "devices": devices,
                    "clashes": clashes,
                    "unknown": unknown,
                },
                indent=1,
            )
        )
        return status
    lines = [
        f"{letter}: {habits.name!r}, from {path}"
        for letter, path, habits in zip("AB", paths, (first, second), strict=True)
    ]
    for heading, group in (("CLASH", clashes), ("UNKNOWN", unknown)):
        for entry in group:
            lines.append(
                "{} {reading}, {subject}: A {positions[0]}; B {positions[1]}".format(heading, **entry)
            )
            lines += textwrap.wrap(str(entry["seen"]), 100, initial_indent="  ", subsequent_indent="  ") * (
                group is clashes
            )
    for letter, failed in zip("AB", (first_failed, second_failed), strict=True):
        lines += [f"{letter} failed {digest.listed(failed)}, which this comparison does not weigh."] * bool(
            failed
        )
    conclusions = {
        results.EXIT_FAILED: "They would fail to work together, unless one takes more than it sends.",
        results.EXIT_COULD_NOT_JUDGE: "No clash is known, but the reports do not show every reading.",
        results.EXIT_OK: "No reading splits them.",
    }
    print("\n".join(map(one_line, [*lines, conclusions[status]])))
    return status
