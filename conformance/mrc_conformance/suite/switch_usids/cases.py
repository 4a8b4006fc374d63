"""How a switch follows SRv6 uSIDs: the cases."""

from dataclasses import replace

from mrc_conformance.tester import SwitchPeer, exercises_switch
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow
from mrc_conformance.tester.switching.subjects import BLOCKS, NODES, PSP_NODES, SRH_NODES, USD_NODES, Node
from mrc_spec.constants import ECN_CONGESTED
from mrc_spec.switches import MOST_USIDS


def _far_usids(peer: SwitchPeer[Node], count: int) -> list[int]:
    """Returns uSIDs of nodes beyond the neighbour.

    Their bytes all differ, so that a shift by the wrong width shows.
    """
    digits = peer.random.sample(range(0x10, 0x7B), 2 * count)
    return [high << 8 | low for high, low in zip(digits[::2], digits[1::2], strict=True)]


def _next_container(peer: SwitchPeer[Node]) -> bytes:
    return peer.subject.block.container([peer.subject.onward, *_far_usids(peer, MOST_USIDS - 1)])


@exercises_switch("MRC-9.3.5-3", "MRC-6.2.2.1-5", each=NODES)
def test_a_full_container_is_shifted(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    room = len(node.block.usids_in(node.block.block))
    for length in sorted({MOST_USIDS, room}):
        flow = node.flow(node.onward, *_far_usids(peer, length - 2))
        for inner in {len(route.to): route.to for route in peer.config.routes}.values():
            peer.send(replace(flow, to=inner))
        peer.send(flow, Load(peer.dscps.control, FrameKind.SACK, ecn=0))


@exercises_switch("MRC-9.3.5-3", each=NODES)
def test_containers_down_to_the_last_usid_are_shifted(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    for neighbour in [each.usid for each in node.block.next] or [node.onward]:
        for beyond in range(MOST_USIDS - 2):
            peer.send(node.flow(neighbour, *_far_usids(peer, beyond)))
    if node.usid.egress:
        # A container is used up only if its whole argument is zero, not just the next uSID.
        peer.send(node.flow(0, node.onward))


@exercises_switch("MRC-9.3.5-5", each=NODES)
def test_hop_limit_one_ends_here(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    flows = [node.flow(node.onward)]
    flows += [node.flow(segments=(_next_container(peer),), segments_left=1)] * node.block.srh
    for flow in flows:
        for hops in (255, 2, 1, 0):
            peer.send(flow, replace(peer.data, hops=hops))


@exercises_switch("MRC-9.3.5-9", each=BLOCKS)
def test_other_nodes_usids_are_left_alone(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    block = node.block
    peer.send(SwitchFlow(node.inner, block.container([block.unknown, node.onward])))
    peer.send(SwitchFlow(node.inner, block.container([block.unknown, node.usid.usid, node.onward])))
    peer.send(node.flow(block.unknown, node.onward))
    for neighbour in block.next:
        peer.send(SwitchFlow(node.inner, block.container([neighbour.usid, *_far_usids(peer, 2)])))


@exercises_switch("MRC-9.3.5-6", each=SRH_NODES)
def test_an_srh_that_is_only_a_copy_changes_nothing(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    flow = node.flow(node.onward, *_far_usids(peer, 2))
    peer.send(replace(flow, segments=(flow.container or b"",)))


@exercises_switch("MRC-9.3.5-6", each=SRH_NODES)
def test_an_srh_waits_until_the_container_is_used_up(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    for beyond in (0, MOST_USIDS - 2):
        rest = (node.onward, *_far_usids(peer, beyond))
        peer.send(node.flow(*rest, segments=(_next_container(peer),), segments_left=1))


@exercises_switch("MRC-9.3.5-4", each=SRH_NODES)
def test_the_next_segment_is_promoted(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    block, flow = node.block, node.flow()
    for segment in (_next_container(peer), block.container([node.onward])):
        peer.send(replace(flow, segments=(segment,), segments_left=1))
    # With Segments Left at 0, the SRH's segment must not be promoted.
    peer.send(replace(flow, segments=(_next_container(peer),)))
    first, last = _next_container(peer), _next_container(peer)
    peer.send(replace(flow, segments=(last, flow.container or b""), segments_left=1))
    peer.send(replace(flow, segments=(last, first), segments_left=2))
    peer.send(replace(flow, segments=(last,), segments_left=2))
    peer.send(replace(flow, segments=(last,), segments_left=1, missing_segments=1))


@exercises_switch("MRC-9.3.5-7", each=PSP_NODES)
def test_psp_removes_the_srh_with_its_last_segment(peer: SwitchPeer[Node]) -> None:
    flow = peer.subject.flow(segments=(_next_container(peer),), segments_left=1)
    for inner in {len(route.to): route.to for route in peer.config.routes}.values():
        peer.send(replace(flow, to=inner))


@exercises_switch("MRC-9.3.5-8", "MRC-6.2.2.1-5", each=USD_NODES)
def test_usd_forwards_the_inner_packet(peer: SwitchPeer[Node]) -> None:
    node = peer.subject
    for flow in [node.flow(), *[node.flow(segments=(_next_container(peer),))] * node.block.srh]:
        peer.send(flow)
        peer.send(flow, replace(peer.data, ecn=ECN_CONGESTED))
