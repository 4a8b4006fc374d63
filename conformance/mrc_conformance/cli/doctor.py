"""`mrc doctor`"""

import argparse
import json
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from mrc_conformance.device.profile.model import Profile
from mrc_conformance.report.terminal import new_console, show_private
from mrc_conformance.runner.options import Options
from mrc_conformance.tools.doctor.bed import BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus
from mrc_conformance.tools.doctor.examination import examine
from mrc_conformance.util import private_output
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import printable

FORMAT = 1
_STYLES = {
    CheckStatus.OK: "green",
    CheckStatus.WARNING: "yellow",
    CheckStatus.PROBLEM: "bold red",
    CheckStatus.SKIPPED: "dim",
}
_INDENT = "\n" + " " * 21


def main(arguments: argparse.Namespace) -> int:
    options = Options(
        device=arguments.device, agent=arguments.agent, socket=arguments.socket, beds=tuple(arguments.bed)
    ).checked()
    console = new_console(stderr=arguments.json)
    if not (options.device or options.agent):
        console.print("With no --device, this is the built-in reference.")
    with one_interruption(), private_output.listening(show_private):
        results = [_examine(bed, console) for bed in options.beds_of(options.profile())]
    fit = all(result["fit"] for result in results)
    if arguments.json:
        print(json.dumps({"format": FORMAT, "fit": fit, "beds": results}, indent=1))
    warned = any(check["status"] is CheckStatus.WARNING for result in results for check in result["checks"])
    console.print(
        f"Fit for a run{', but read the warnings' * warned}."
        if fit
        else "Not fit for a run: mend the problems above, and try again."
    )
    return 0 if fit else 3


def _examine(bed: Profile, console: Console) -> dict[str, Any]:
    patient, checks = BedUnderCheck(bed), []
    if bed.bed:
        console.print(printable(f"Bed {bed.bed}"))
    for step, check in examine(patient):
        _show(step, check, console)
        checks.append({"step": step, "status": check.status, "message": check.message, "mend": check.mend})
    lines = _profile_lines(bed, patient.found)
    if lines:
        console.print(f"\nFor the profile, in place of any keys of the same name:\n\n{lines}")
    fit = all(check["status"] is not CheckStatus.PROBLEM for check in checks)
    return {"bed": bed.bed, "fit": fit, "checks": checks, "profile_lines": lines}


def _show(step: str, check: Check, console: Console) -> None:
    status = check.status.upper() if check.status is CheckStatus.PROBLEM else check.status
    text = printable(check.message + (f"\nmend: {check.mend}" if check.mend else "")).replace("\n", _INDENT)
    console.print(Text(f"{status:<8} ", _STYLES.get(check.status, "")) + Text(f"{step:<12}{text}"))


def _profile_lines(bed: Profile, found: dict[str, Any]) -> str:
    """Each is whole, with what the profile has under that key. What it says already is left out."""
    given = {"dscp": asdict(bed.dscp), "readings": dict(bed.readings)}
    lines = []
    for key, value in found.items():
        if key in bed.text and (given[key] | value == given[key] if key in given else value == bed.udp_port):
            continue
        pairs = [f"{name}: {each}" for name, each in (given[key] | value).items()] if key in given else None
        lines.append(f"{key}: {{{', '.join(pairs)}}}\n" if pairs else f"{key}: {value}\n")
    return "".join(lines)
