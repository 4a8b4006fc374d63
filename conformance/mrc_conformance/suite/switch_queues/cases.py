"""A switch's traffic classes, ECN marking and trimming: the cases."""

from dataclasses import replace

import pytest

from mrc_conformance.judge.trackers.switch.holds import ENOUGH_FRAMES
from mrc_conformance.judge.trackers.switch.thresholds import bounds
from mrc_conformance.tester import SwitchPeer, exercises_switch
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow
from mrc_conformance.tester.switching.subjects import ONE_ROUTE, QUEUES, TUNNEL_ENDS, USD_NODES, Node
from mrc_spec.constants import ECN_CONGESTED

_HEADERS_AT_MOST = 200


def _send_the_high_class(peer: SwitchPeer[SwitchFlow]) -> None:
    """Sends control frames, and frames that were trimmed upstream."""
    for kind in (FrameKind.SACK, FrameKind.ACK) * (ENOUGH_FRAMES // 2):
        peer.send(peer.subject, Load(peer.dscps.control, kind, ecn=0))
        peer.send(peer.subject, Load(peer.dscps.trimmable, FrameKind.TRIMMED_WRITE, size=peer.pmtus[-1]))


def _main_class(peer: SwitchPeer[SwitchFlow]) -> str:
    return "trimmable" if peer.config.trimming else "no_trim"


def _markable(peer: SwitchPeer[SwitchFlow], name: str) -> Load:
    peer.needs_a_queue()
    filler, ecn = peer.filler(name), peer.config.ecn
    if ecn is None:
        peer.cannot("the profile has no switch.ecn")
    return filler


def _needs_room(peer: SwitchPeer[SwitchFlow], filler: Load, *, below_too: bool = False) -> None:
    """Gives the case up unless the queue can go well above the high ECN threshold.

    With `below_too`, some depth must also lie well below the low one.
    """
    assert peer.config.ecn
    frame = filler.size + _HEADERS_AT_MOST
    low, high = bounds(peer.config.ecn, frame, peer.profile.congestion.leak_frames)
    if high + 2 * ENOUGH_FRAMES * frame > (peer.config.limit_bytes or 0):
        peer.cannot(f"limit_bytes is too near ecn.max_bytes for frames of {filler.size} bytes")
    if below_too and low <= 0:
        peer.cannot(f"ecn.min_bytes is too low for frames of {filler.size} bytes")


@exercises_switch(
    *("MRC-7.5.3-10", "MRC-7.5.3-12", "MRC-7.5.3-13", "MRC-7.5.3-14", "MRC-7.5.3-15", "MRC-7.5.3-16"),
    *("MRC-7.5.3-17", "MRC-7.5.5.1-6", "MRC-7.5.5.2-3"),
    each=QUEUES,
)
def test_a_full_queue_trims(peer: SwitchPeer[SwitchFlow]) -> None:
    filler = peer.trimmable_filler()
    # The first frame meets an idle queue, and so must not be trimmed.
    peer.send(SwitchFlow(peer.config.routes[0].to), replace(filler, size=peer.pmtus[-1]))
    peer.settle()
    with peer.full_queue(peer.subject, filler):
        for ecn in range(4):
            peer.send(peer.subject, replace(filler, ecn=ecn))
        peer.send(peer.subject, replace(filler, size=peer.pmtus[-1] - 3))
        for short in (Load(filler.dscp, FrameKind.PROBE), Load(filler.dscp, size=0)):
            peer.send(peer.subject, short)
        _send_the_high_class(peer)  # These frames show whether the trimmed class had room.


@exercises_switch("MRC-7.5.3-18", each=TUNNEL_ENDS)
def test_a_frame_trimmed_where_it_is_decapsulated_is_known_as_such(peer: SwitchPeer[SwitchFlow]) -> None:
    with peer.full_queue(peer.subject, peer.trimmable_filler()):
        _send_the_high_class(peer)


@exercises_switch("MRC-7.5.5.1-6", each=ONE_ROUTE)
def test_the_no_trim_class_is_never_trimmed(peer: SwitchPeer[SwitchFlow]) -> None:
    with peer.full_queue(peer.subject, peer.filler("no_trim")):
        pass


@exercises_switch("MRC-7.5.5.1-4", "MRC-7.5.5.1-6", each=ONE_ROUTE)
def test_the_control_class_is_never_trimmed_or_dropped_early(peer: SwitchPeer[SwitchFlow]) -> None:
    """Fills the control queue with long frames, since real control frames are too short to be trimmed.

    A switch classifies by the DSCP alone, so it treats them as control frames.
    """
    peer.needs_a_queue()
    filler = replace(peer.filler("control"), ecn=0)
    with peer.full_queue(peer.subject, filler):
        pass


@exercises_switch("MRC-7.5.5.1-4", "MRC-7.5.5.1-6", each=QUEUES)
def test_control_and_trimmed_frames_overtake_a_full_queue(peer: SwitchPeer[SwitchFlow]) -> None:
    peer.needs_a_queue()
    # The high class is also sent when the queue is half full, before the switch's own trims can delay it.
    with peer.full_queue(peer.subject, peer.filler(_main_class(peer)), lambda: _send_the_high_class(peer)):
        _send_the_high_class(peer)


@exercises_switch("MRC-7.5.5.1-4", each=ONE_ROUTE)
def test_control_goes_first_when_both_queues_start_together(peer: SwitchPeer[SwitchFlow]) -> None:
    """Holds the control queue too, since even a class with no priority overtakes a queue that is stopped."""
    peer.needs_a_queue()
    peer.filler("control")
    peer.needs_two_holds_at_once()
    with peer.full_queue(peer.subject, peer.filler("no_trim")) as hold:
        peer.hold_too(hold, peer.dscps.control)
        _send_the_high_class(peer)


def _fill_until_marked(peer: SwitchPeer[SwitchFlow], name: str) -> None:
    filler = _markable(peer, name)
    _needs_room(peer, filler)
    with peer.full_queue(peer.subject, filler) as hold:
        pass
    marked = any(left.packet.ip.ecn == ECN_CONGESTED for _, left in hold.queued)
    if peer.config.ecn and peer.config.ecn.averaged and not marked:
        peer.cannot("one filling of the queue did not lift its average depth to the threshold")


@exercises_switch("MRC-9.3.1-3", "MRC-7.5.5.1-5", "MRC-6.2.2.1-5", each=QUEUES)
def test_a_deep_queue_marks(peer: SwitchPeer[SwitchFlow]) -> None:
    _fill_until_marked(peer, _main_class(peer))


@pytest.mark.parametrize("name", ["no_trim", "retransmit"])
@exercises_switch("MRC-7.5.5.1-5", each=ONE_ROUTE)
def test_the_other_data_classes_are_marked_too(peer: SwitchPeer[SwitchFlow], name: str) -> None:
    _fill_until_marked(peer, name)


@exercises_switch("MRC-9.3.1-13", each=ONE_ROUTE)
def test_marks_follow_the_thresholds(peer: SwitchPeer[SwitchFlow]) -> None:
    filler = _markable(peer, _main_class(peer))
    _needs_room(peer, filler, below_too=True)
    if peer.config.ecn and peer.config.ecn.averaged:
        peer.cannot("the switch marks by an average depth, which the tester cannot follow")
    peer.send(peer.subject, filler)  # This one meets an idle queue.
    peer.settle()
    with peer.full_queue(peer.subject, replace(filler, ecn=1)):
        pass


@exercises_switch("MRC-7.5.3-18", each=USD_NODES)
def test_a_frame_trimmed_upstream_is_still_known_as_such_after_usd(peer: SwitchPeer[Node]) -> None:
    peer.send(peer.subject.flow())
    peer.send(peer.subject.flow(), Load(peer.dscps.trimmable, FrameKind.TRIMMED_WRITE, size=peer.pmtus[-1]))
