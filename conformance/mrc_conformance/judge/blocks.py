"""Which requirements do not apply to a block, which is a device that declares parts of itself missing."""

from collections.abc import Collection

from mrc_spec.catalogue import Requirement
from mrc_spec.device import Capability, Part

# These are about what a part does, so the frames alone would pass them unseen.
_ABOUT = {
    Part.MEMORY: (
        *("MRC-6.2.2.2-5", "MRC-6.2.2.2-6", "MRC-6.2.4-4", "MRC-6.3.2-1", "MRC-6.3.2-2", "MRC-6.3.2-4"),
        "MRC-6.3.5-2",
    ),
    Part.COMPLETIONS: (
        *("MRC-6.2.1-1", "MRC-6.2.4-1", "MRC-6.2.4-2", "MRC-6.2.4-3", "MRC-6.2.4-4", "MRC-6.3-2"),
        *("MRC-6.3.2-2", "MRC-6.3.2-3", "MRC-6.3.3-1", "MRC-6.3.3-2", "MRC-6.3.5-7", "MRC-6.3.5-8"),
        *("MRC-7.2.1-1", "MRC-7.2.1-2", "MRC-7.5.4-6", "MRC-10.2.2-2", "MRC-10.2.2-3"),
    ),
}
# These say that a packet has no effect. A SACK can show a breach, but only memory can show that none is left.
PASSED_BY_MEMORY = frozenset({"MRC-6.3.1-1", "MRC-6.3.1-5", "MRC-6.3.1-6", "MRC-6.3.1-7", "MRC-7.5.3-1"})


def _parts_for(requirement: Requirement) -> set[Part]:
    parts = {part for part, about in _ABOUT.items() if requirement.id in about}
    if requirement.binds_requestor:
        parts.add(Part.REQUESTOR)
    if requirement.role == "rsp":
        parts.add(Part.RESPONDER)
    if Capability.SRV6 in requirement.needs:
        parts.add(Part.SRV6)
    return parts


def missing_for(requirement: Requirement, lacks: Collection[Part]) -> Part | None:
    """Returns a part that the requirement is about and that the device lacks, or None."""
    return min(_parts_for(requirement).intersection(lacks), default=None) if lacks else None


def without(part: Part) -> str:
    return f"the device is a block with no {part}"
