"""The doctor's steps, in order."""

from collections.abc import Callable, Iterator

from mrc_conformance import beds
from mrc_conformance.doctor import api_habits, cabling, crossing, discovery, host, writes
from mrc_conformance.doctor.checks import Check, Status, obstacle
from mrc_conformance.doctor.patient import Patient
from mrc_conformance.errors import DeviceLost, DeviceRefused
from mrc_conformance.profile.model import AttachmentKind

_STEPS: dict[str, Callable[[Patient], Iterator[Check]]] = {
    "privileges": host.privileges,
    "link": host.link,
    "offloads": host.offloads,
    "agent": host.agent,
    "mtu": host.mtu,
    "neighbours": host.neighbours,
    "write in": writes.write_to_the_device,
    "cabling": cabling.cabling,
    "write out": writes.write_from_the_device,
    "controller": api_habits.controller,
    "latency": writes.latency,
    "trimmed": crossing.trimmed,
    "odd length": crossing.odd_length,
    "bad icrc": crossing.bad_icrc,
    "full window": crossing.full_window,
    "readings": discovery.readings,
}
_IN_LOCK_STEP = ("agent", "write in", "write out", "readings")


def examine(patient: Patient) -> Iterator[tuple[str, Check]]:
    """Raises UsageError if another run has the bed."""
    real = patient.profile.attachment is AttachmentKind.INTERFACES
    blocked_by = None
    with beds.claim([patient.profile])[1]:
        try:
            for name in _STEPS if real else _IN_LOCK_STEP:
                if blocked_by:
                    yield name, Check(Status.SKIPPED, f"not tried until {blocked_by} is mended")
                    continue
                for check in _run(name, patient):
                    blocked_by = name if check.blocking else blocked_by
                    yield name, check
        finally:
            if hasattr(patient, "attachment"):
                patient.attachment.close()


def _run(name: str, patient: Patient) -> Iterator[Check]:
    try:
        yield from _STEPS[name](patient)
    except (DeviceLost, DeviceRefused) as error:
        yield obstacle(host.with_stderr(str(error), patient))
