"""The three ways to reach a device: built in, as a process in lock step, and over real interfaces."""

from collections.abc import Sequence

from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.channel import Channel, SocketChannel
from mrc_conformance.device.lock_step import LockStep
from mrc_conformance.device.profile.model import AttachmentKind, Profile


def attach(profile: Profile, changes: Sequence[str] = ()) -> Attachment:
    """Returns the profile's attachment. `changes` are seeded faults and legal variants for the reference."""
    if profile.attachment is AttachmentKind.INTERFACES:
        from mrc_conformance.device.interfaces import Interfaces

        return Interfaces(profile)
    if profile.attachment is AttachmentKind.PROCESS:
        channel = SocketChannel if profile.socket else Channel
        return LockStep(profile, channel(profile.agent, profile.folder, profile.timing.control_timeout_s))
    from mrc_conformance.runner.builtin import DirectCalls

    return LockStep(profile, DirectCalls(changes))
