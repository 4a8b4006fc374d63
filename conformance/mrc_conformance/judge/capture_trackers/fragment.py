"""A packet that a capture shows only in part."""

from dataclasses import dataclass

from mrc_spec.decode import FrameError
from mrc_spec.packets import Packet


@dataclass(slots=True)
class Fragment(Packet):
    """A packet of which only the envelope and the BTH can be trusted."""

    whole: Packet | FrameError  # the packet with zeros for what was not captured, or why it is malformed
