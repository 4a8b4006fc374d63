"""Tells one connection's planes from two test beds that use the same addresses and QPNs."""

from collections.abc import Sequence
from operator import attrgetter

from mrc_conformance.capture.ordering import place_of
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tools.check.flow import Flow, Scope
from mrc_conformance.tools.check.writes import differs, is_an_original, msns_disagree
from mrc_spec.packets import Packet

_VID = attrgetter("vid")
SIDE_BY_SIDE_NS = 20_000_000
_ENOUGH_INTERLEAVED = 4
NEAR = 1024  # how far apart in PSN the planes of one connection can be


def scope_of(frame: Frame, packet: Packet) -> Scope:
    vlans = packet.envelope.vlans
    return (frame.port, *map(_VID, vlans)) if vlans else frame.port


def bed_of(frame: Frame, packet: Packet) -> Scope:
    """Returns the frame's file and VLANs. Two test beds most likely differ in one of them."""
    return -1, place_of(frame.number)[0] or 0, *(vlan.vid for vlan in packet.envelope.vlans)


def is_a_rivals(flow: Flow, frame: Frame, packet: Packet) -> bool:
    """Returns whether the frame comes from where another connection has the flow's QPN."""
    return bool(flow.rivals) and not flow.rivals.isdisjoint((scope_of(frame, packet), bed_of(frame, packet)))


def is_another_plane(flow: Flow, frame: Frame, packet: Packet, ahead: Sequence[Frame]) -> bool:
    """Returns whether a port or VLAN that is new to the flow carries more of its packets, and not another's.

    The planes of one connection carry different PSNs, and two test beds that run one script the same.
    """
    # A new file or VLAN is compared as a whole with the flow's, and a new interface by itself.
    where, known = (scope_of, flow.scopes) if bed_of(frame, packet) in flow.beds else (bed_of, flow.beds)
    here, connection, enough = where(frame, packet), flow.connection, 2 if where is scope_of else 64
    own: dict[int, Packet] = {}
    others = {
        index: copies[0].packet
        for index, copies in connection.by_index.items()
        if is_an_original(copies[0].packet)
    }
    for each in (frame, *ahead):
        write = each.content
        if len(own) >= enough or each.time - frame.time > SIDE_BY_SIDE_NS:
            break  # Later ones may be of a connection that uses the QPN again.
        if isinstance(write, Packet) and is_an_original(write) and write.bth.dqp == flow.qpn:
            seen_in = where(each, write)
            if seen_in == here or seen_in in known:
                (own if seen_in == here else others).setdefault(connection.index_of(write.bth.psn), write)
    if not own:
        joins = not is_a_rivals(flow, frame, packet)
        flow.result.crossed |= joins and where is bed_of  # Nothing speaks for it or against it.
        return joins
    top = flow.highest.index if flow.highest else next(iter(others), None)
    if top is not None and min(abs(index - top) for index in own) > NEAR + len(ahead):
        return False
    if any(differs(write, others[index]) for index, write in own.items() if index in others):
        return False
    if msns_disagree(own | others) and not (msns_disagree(own) or msns_disagree(others)):
        return False
    twice = sum(index in others or index <= connection.forgotten_through for index in own)
    if twice and 4 * twice > min(len(own), len(others)):
        return False
    interleaved = sum(index - 1 in others or index + 1 in others for index in own)
    flow.result.crossed |= where is bed_of and interleaved < _ENOUGH_INTERLEAVED
    return True
