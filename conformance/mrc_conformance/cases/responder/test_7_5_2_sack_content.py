"""§7.5.2.1 and §7.5.2.2: what a SACK reflects and reports."""

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec.psn import BITMAP_BITS


@exercises("MRC-7.5.2.1-1")
def test_entropy_is_reflected(peer: RequestorPeer) -> None:
    # Only the low 16 of a label's 20 bits fit.
    for packet, label in zip(peer.singles(4, ack_request=True), (0, 0xFFFF, 0xA1234, None), strict=True):
        peer.send(packet.but(flow_label=label))
        peer.wait_for_sack(cack=packet)


@exercises("MRC-7.5.2.1-2", over=[Encapsulation.IPV4])
def test_ipv4_has_no_flow_label_to_reflect(peer: RequestorPeer) -> None:
    first, last = peer.write(packets=2)
    peer.send(peer.trimmed(first), last)


@exercises("MRC-7.5.2.1-3")
def test_replies_avoid_a_port_that_is_down(peer: RequestorPeer) -> None:
    *working, last = peer.declared.planes
    if working:
        peer.hooks.disable_port(last)
    elif not peer.profile.uncabled_ports:
        peer.cannot("with one plane there is no other path to choose")
    for packet in peer.singles(16, ack_request=True):
        peer.send(packet.but(port=peer.random.choice(working or [last])))


@exercises("MRC-7.5.2.2-1", "MRC-7.5.2.2-5")
def test_bitmap_and_ooo_count_follow_a_pattern_of_holes(peer: RequestorPeer) -> None:
    packets = peer.singles(60)
    arrived = [0, 2, 3, 9, 31, 32, 59]
    peer.send(*(packets[index] for index in arrived))
    peer.audit()
    peer.send(*(packets[index] for index in peer.random.sample(sorted({*range(2, 60)} - {*arrived}), 12)))
    peer.audit()
    peer.send(packets[1].but(rtx=True))


@exercises("MRC-7.5.2.2-5")
def test_a_duplicate_is_not_counted_out_of_order_twice(peer: RequestorPeer) -> None:
    _, ahead = peer.singles(2)
    peer.send(ahead)
    peer.settle()
    peer.send(ahead.but(rtx=True))


@exercises("MRC-7.5.2.2-2", "MRC-7.5.2.2-3")
def test_successive_bitmaps_cover_a_wide_window(peer: RequestorPeer) -> None:
    peer.connect(mpr=3)
    packets = peer.singles(peer.window)
    # They go one at a time, since §7.5.2.2's algorithm can miss a late packet whose SACK was coalesced.
    for index in sorted({*range(5, peer.window, peer.window // 9), peer.window - 1}):
        peer.send(packets[index])
        peer.settle()
    for _ in range(peer.window // BITMAP_BITS + 2):
        peer.ask_state()


@exercises("MRC-7.5.2.2-4")
def test_ack_psn_offset_is_signed(peer: RequestorPeer) -> None:
    packets = peer.singles(100)
    for index in (99, 2, 1, 0):
        peer.send(packets[index].but(ack_request=True))
        peer.settle()
    peer.send(packets[1].but(ack_request=True, rtx=True))
