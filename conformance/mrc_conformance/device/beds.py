"""Keeps two runs off one test bed. The system drops a claim when its process ends, however it ends."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from mrc_conformance.device.net.host import new_token, take_name
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.util import command_lines
from mrc_conformance.util.errors import UsageError

_LOCK_FOLDER = "/tmp"  # not TMPDIR, which differs between users and between CI jobs


class BedBusy(UsageError):
    pass


def claim(beds: Sequence[Profile]) -> tuple[Profile, ExitStack]:
    """Claims the first free bed. Returns it, and a stack that releases the claim when closed."""
    refusals = []
    for bed in beds:
        for command in bed.command_lines:
            command_lines.expanded(command)  # An unset variable fails here, not hours into the run.
        with ExitStack() as held:
            try:
                _claim(bed, held)
            except BedBusy as busy:
                refusals.append(f"bed {bed.bed}: {busy}" if bed.bed else str(busy))
                continue
            return bed, held.pop_all()
    raise BedBusy(f"no test bed is free ({'; '.join(refusals)}); wait for that run to end")


def _claim(bed: Profile, held: ExitStack) -> None:
    interfaces = dict.fromkeys(port.interface for port in bed.ports if port.interface)
    if interfaces and sys.platform == "linux":
        for interface in interfaces:
            if not take_name(held.enter_context(new_token()), f"interface/{interface}"):
                raise BedBusy(f"another run is using interface {interface}")
    elif bed.bed:
        _claim_model(bed, held)


def _claim_model(bed: Profile, held: ExitStack) -> None:
    digest = hashlib.sha256(repr((bed.bed, bed.agent)).encode()).hexdigest()[:24]
    path = f"{_LOCK_FOLDER}/mrc-conformance-bed-{digest}.lock"
    try:
        try:
            # Try without O_CREAT first, since Linux may refuse that flag on another user's file.
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_CREAT)
            os.fchmod(descriptor, 0o444)
        held.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BedBusy("another run is using it") from None
    except OSError as error:
        raise UsageError(f"cannot claim bed {bed.bed} through {path}: {error.strerror}") from None
