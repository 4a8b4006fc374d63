"""Runs the steps of `mrc doctor` in order. After a blocking problem, the remaining steps are skipped."""

from collections.abc import Callable, Iterator

from mrc_conformance.device import beds
from mrc_conformance.device.profile.model import AttachmentKind, Profile
from mrc_conformance.tools.doctor import api_habits, cabling, crossing, discovery, host, switching, writes
from mrc_conformance.tools.doctor.bed import BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, obstacle
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.device import Role

_STEPS: dict[str, Callable[[BedUnderCheck], Iterator[Check]]] = {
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
_SWITCH_STEPS: dict[str, Callable[[BedUnderCheck], Iterator[Check]]] = {
    **{name: _STEPS[name] for name in ("privileges", "link", "offloads")},
    "switch": switching.switch,
    "routes": switching.routes,
    "ports": switching.ports,
    "queues": switching.queues,
}


def _steps(profile: Profile) -> list[str]:
    real = profile.attachment is AttachmentKind.INTERFACES
    if profile.role is Role.SWITCH:
        return list(_SWITCH_STEPS) if real else ["switch", "routes", "queues"]
    return list(_STEPS if real else _IN_LOCK_STEP)


def examine(bed: BedUnderCheck) -> Iterator[tuple[str, Check]]:
    """Yields each check with the name of its step. Raises UsageError if another run holds the test bed."""
    blocked_by = None
    with beds.claim([bed.profile])[1]:
        try:
            for name in _steps(bed.profile):
                if blocked_by:
                    yield name, Check(CheckStatus.SKIPPED, f"not tried until {blocked_by} is mended")
                    continue
                for check in _run(name, bed):
                    blocked_by = name if check.blocking else blocked_by
                    yield name, check
        finally:
            if hasattr(bed, "attachment"):
                bed.attachment.close()


def _run(name: str, bed: BedUnderCheck) -> Iterator[Check]:
    try:
        yield from (_STEPS | _SWITCH_STEPS)[name](bed)
    except (DeviceLost, DeviceRefused) as error:
        yield obstacle(host.with_stderr(str(error), bed))
