"""Where a requestor stands in its PSN window."""

from mrc_conformance.judge.trackers.requestor.observations import Transmitted
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.psn import MPR_UNIT

WINDOW = "MRC-7.4.4-11"


def window_size(sender: Sender) -> int:
    """Returns the widest PSN window that the device may be using, in packets."""
    return max(sender.mpr.possible) * MPR_UNIT


def past_the_edge(seen: Transmitted) -> int:
    """Returns by how many PSNs the packet is beyond the window. Zero or less is inside it."""
    return seen.copy.index - seen.sender.cack - window_size(seen.sender)


def too_far_text(seen: Transmitted) -> str:
    sender = seen.sender
    return f"{seen.copy} was sent with cack_psn at {sender.cack:+d} and a window of {window_size(sender)}"


def edge_text(sender: Sender) -> str:
    return f"packets up to psn {sender.cack + window_size(sender):+d}"


def has_shrunk(sender: Sender) -> bool:
    """Returns whether dynamic MPR has made the window narrower than it was when the QP connected."""
    return max(sender.mpr.possible) < sender.attributes.peer_mpr


def is_held_at_the_edge(sender: Sender) -> bool:
    """Returns whether the PSN window is what keeps the device from sending its remaining data.

    A device may stop short of the edge. That counts if it has used at least half of the window, and every
    outstanding packet is either SACKed or a hole.
    """
    if not sender.backlog:
        return False
    return sender.span >= window_size(sender) or (
        2 * sender.span >= window_size(sender) and sender.only_holes_remain
    )
