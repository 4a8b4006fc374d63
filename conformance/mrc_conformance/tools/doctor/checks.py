"""The results that a step of `mrc doctor` can report."""

from dataclasses import dataclass
from enum import StrEnum


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"  # a run would stop, or blame the device for a fault of the test bed
    UNKNOWN = "unknown"  # this device and agent give no way to tell
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Check:
    status: CheckStatus
    message: str
    mend: str = ""
    blocking: bool = False  # the later steps cannot be tried


def ok(message: str) -> Check:
    return Check(CheckStatus.OK, message)


def warning(message: str, mend: str) -> Check:
    return Check(CheckStatus.WARNING, message, mend)


def problem(message: str, mend: str) -> Check:
    return Check(CheckStatus.PROBLEM, message, mend)


def obstacle(message: str, mend: str = "") -> Check:
    return Check(CheckStatus.PROBLEM, message, mend, blocking=True)
