"""Tells a mirror's second copy of a request from a new transmission."""

from collections.abc import Sequence

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.requestor.records import UNKNOWN_PATH, Copy
from mrc_conformance.tools.check.flow import ECHO_NS, Flow
from mrc_conformance.tools.check.writes import (
    copies_of,
    could_be_the_first,
    is_a_write,
    is_an_original,
    same_transmission,
)
from mrc_spec.packets import Packet, Write, timestamp_of


def is_an_echo(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    """Returns whether a mirror or the network has repeated an earlier frame."""
    error = flow.connection.context.facts.clock_error_ns
    for copy in reversed(copies_of(flow, packet, index)):
        # With no timestamp, only the time or a NACK between them tells a retransmission from a copy.
        told_apart = timestamp_of(packet) is None and index > flow.connection.confirmed
        if told_apart and copy.nack_reason and type(packet) is not type(copy.packet):
            continue
        if told_apart and copy.nack_reason and packet.bth.rtx:
            continue
        within = error if told_apart else max(ECHO_NS, error)
        # The clock may have been set forward in between, but no original is sent twice with one timestamp.
        is_sure = timestamp_of(packet) and not packet.bth.rtx and not flow.has_just_resumed(frame)
        if (is_sure or frame.time - copy.frame.time < within) and same_transmission(packet, copy.packet):
            return True
    return False


def is_a_late_copy(
    flow: Flow, frame: Frame, packet: Packet, index: int, ahead: Sequence[Frame] | None
) -> bool | None:
    """Returns whether a mirror repeats a request that is long past, or None if it takes the frames `ahead`.

    A script that is run again may send the very same frames, but only after a pause, and from its start.
    """
    if not (frame.repeated or _repeats_a_forgotten_write(flow, frame, packet, index)):
        return False
    if frame.time < flow.copies_until or not flow.may_have_reconnected_before(frame):
        return True
    if ahead is None:
        return None
    reached, has_a_start = index, False
    for later in (frame, *ahead):
        write = later.content
        if isinstance(write, Packet) and is_an_original(write) and write.bth.dqp == flow.qpn:
            if (place := flow.connection.index_of(write.bth.psn)) > flow.top:
                return not has_a_start or reached < flow.top  # The old connection goes on meanwhile.
            reached, has_a_start = max(reached, place), has_a_start or could_be_the_first(write)
    return not has_a_start


def _repeats_a_forgotten_write(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    if index > flow.connection.forgotten_through or not is_a_write(packet) or copies_of(flow, packet, index):
        return False
    if type(packet) is not Write or packet.bth.rtx:
        return frame.time < flow.copies_until  # Only whole first copies leave a hash.
    same_content = flow.sender.hashes.matches(Copy(index, frame, packet, UNKNOWN_PATH))
    return frame.time - flow.result.last_time < ECHO_NS and bool(same_content)
