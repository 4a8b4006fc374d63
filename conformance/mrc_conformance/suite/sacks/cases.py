"""When a responder sends a SACK, and what it says: the cases."""

import pytest

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.suite.shared.requestor_steps import ONLY_SRV6
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.requests import WHOLE
from mrc_spec import psn
from mrc_spec.constants import MIN_ACK_PACKET_SIZE
from mrc_spec.device import Capability
from mrc_spec.evs import EvState
from mrc_spec.psn import BITMAP_BITS

_LIKELY_THRESHOLDS = (16 << 10, 96 << 10, 512 << 10)  # for a device that declares none


@exercises("MRC-7.5.2.1-1")
def test_entropy_is_reflected(peer: RequestorPeer) -> None:
    # Only the low 16 of a flow label's 20 bits fit in the entropy field.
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
        peer.cannot(peer.declared.confined or "with one plane there is no other path to choose")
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
    # Packets go one at a time, since §7.5.2.2's algorithm can miss a late one whose SACK was coalesced.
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


@exercises("MRC-7.5.2-1")
@pytest.mark.parametrize("size", ["short", "full"])
def test_sack_follows_the_threshold(peer: RequestorPeer, size: str) -> None:
    length = 16 if size == "short" else peer.pmtu
    threshold = peer.declared.sack_threshold
    thresholds = _LIKELY_THRESHOLDS if threshold is None else (threshold, threshold)
    counts = [each // max(length, MIN_ACK_PACKET_SIZE) + 1 for each in thresholds]
    peer.connect(mpr=counts[-1] // psn.MPR_UNIT + 1)
    for count in counts:
        if count > peer.window or (threshold is None and peer.judged("MRC-7.5.2-1")):
            break
        peer.send(*(peer.write(length=length)[0].but(ack_request=False) for _ in range(count)))
        peer.settle()
    if threshold is None and not peer.judged("MRC-7.5.2-1"):
        peer.cannot("no count of packets drew a SACK; limits.sack_threshold would say when one is owed")
    if counts[0] > peer.window:
        peer.cannot("the SACK threshold is more than a window of such packets")


@exercises("MRC-7.5.2-2")
def test_sack_follows_an_ack_request(peer: RequestorPeer) -> None:
    first, _, ahead = peer.singles(3, ack_request=True)
    peer.send(first)
    peer.settle()
    peer.send(ahead)


@exercises("MRC-7.5.2-3", "MRC-7.5.2.3-2")
def test_sack_follows_an_ecn_mark_and_echoes_it_once(peer: RequestorPeer) -> None:
    peer.warm_up()
    first, _, ahead, clean = peer.singles(4)
    for request in (first, ahead.but(ack_request=True), peer.probe()):
        peer.send(request.but(marked=True))
        peer.settle()
    peer.send(clean.but(ack_request=True))


@exercises("MRC-7.5.2-4", "MRC-7.5.2.3-1")
def test_sack_follows_a_retransmission(peer: RequestorPeer) -> None:
    first, second, third = peer.singles(3)
    peer.send(first.but(rtx=True))
    peer.settle()
    peer.send(second.but(rtx=True, ack_request=True))
    peer.settle()
    peer.send(third.but(ack_request=True))


@exercises("MRC-7.5.2-6")
def test_sack_follows_when_the_gap_before_an_ack_request_fills(peer: RequestorPeer) -> None:
    first, middle, last = peer.write(packets=3)
    peer.send(first, last)
    peer.settle()
    peer.send(middle)
    peer.wait_for_sack(cack=last)


@exercises("MRC-7.5.2-6", once=True)
def test_replies_need_no_later_traffic(peer: RequestorPeer) -> None:
    first, last = peer.write(packets=2)
    peer.send(last)
    peer.settle()
    peer.send(first)
    peer.wait_in_silence()


@exercises("MRC-7.5.2-6")
def test_an_early_ack_request_outlasts_other_sacks(peer: RequestorPeer) -> None:
    first, second, third, last = peer.write(packets=4)
    peer.send(last)
    peer.settle()
    peer.send(first.but(marked=True), peer.probe(), third.but(rtx=True))
    peer.settle()
    peer.send(second)
    peer.wait_for_sack(cack=last)


@exercises("MRC-7.5-2")
def test_trimmed_duplicates_and_probes_change_nothing(peer: RequestorPeer) -> None:
    first, hole, ahead = peer.write(length=3 * peer.pmtu)
    peer.send(first, ahead)
    peer.settle()
    peer.send(peer.trimmed(first.but(rtx=True)), peer.trimmed(ahead.but(rtx=True)))
    peer.settle()
    peer.send(peer.trimmed(peer.probe(), WHOLE))
    peer.audit()
    peer.send(hole)


@exercises("MRC-7.5-3")
@pytest.mark.parametrize("first_psn", [None, 0, psn.MODULUS - 1], ids=["any", "zero", "highest"])
def test_cack_starts_below_the_first_psn(peer: RequestorPeer, first_psn: int | None) -> None:
    peer.connect(first_psn=first_psn)
    peer.ask_state()
    peer.send(*reversed(peer.write(packets=2)))


@exercises("MRC-7.5-2")
def test_cack_stops_at_each_hole_in_turn(peer: RequestorPeer) -> None:
    packets = peer.singles(8, ack_request=True)
    for arriving in ((0, 2, 3, 7), (1,), (5, 6), (4,)):
        peer.send(*(packets[index] for index in arriving))
        peer.settle()
        peer.ask_state()


@exercises("MRC-7.5-1")
def test_holes_on_both_sides_of_the_wrap(peer: RequestorPeer) -> None:
    peer.connect(first_psn=psn.MODULUS - 3)
    packets = peer.singles(7, ack_request=True)
    peer.send(*(packets[index] for index in (0, 6, 2, 4)))
    peer.audit()
    peer.send(*(packets[index] for index in (3, 1, 5)))
    peer.settle()
    peer.send(packets[1].but(rtx=True))
    # A second QP crosses PSN 2^23, where a device that compares PSNs as signed numbers goes wrong.
    signed = peer.another()
    signed.connect(first_psn=psn.HALF - 1)
    signed.send(*reversed(signed.singles(3, ack_request=True)))


@exercises("MRC-7.5-2")
def test_holes_on_both_sides_of_the_sign_bit(peer: RequestorPeer) -> None:
    peer.connect(first_psn=psn.HALF - 2)
    packets = peer.singles(5, ack_request=True)
    peer.send(packets[0], packets[4], packets[2])
    peer.audit()
    peer.send(packets[1], packets[3])


@exercises("MRC-7.5.2-7")
@pytest.mark.parametrize("new_mpr", [None, 1, 3], ids=["as_connected", "shrunk", "grown"])
def test_the_advertised_range_is_really_tracked(peer: RequestorPeer, new_mpr: int | None) -> None:
    if not peer.has(Capability.DYNAMIC_MPR):
        peer.cannot("without dynamic MPR a SACK advertises no range")
    peer.connect(mpr=2, peer_dynamic_mpr=True)
    if new_mpr:
        peer.hooks.set_mpr(new_mpr)
    peer.ask_state()
    if not peer.advertised_mpr:
        peer.cannot("the device advertises no range")
    *earlier, edge = peer.singles(peer.advertised_mpr * psn.MPR_UNIT)
    peer.send(edge)
    peer.settle()
    peer.send(*earlier)
    peer.audit()
    if peer.mpr_has_shrunk:
        peer.cannot("the device shrank its range meanwhile, as §7.5.4 lets it")


@exercises("MRC-7.5.2-3", "MRC-7.5.2.3-2")
def test_a_mark_is_echoed_from_every_plane(peer: RequestorPeer) -> None:
    ports = peer.declared.planes
    if len(ports) < 2:
        peer.cannot(peer.declared.confined or "it takes multi_plane and two cabled ports")
    peer.warm_up()
    for port, packet in zip(ports[1:], peer.singles(len(ports) - 1), strict=True):
        peer.send(packet.but(port=port, marked=True), peer.probe(port=port, marked=True))
        peer.settle()


@exercises("MRC-7.5.2.1-3", over=ONLY_SRV6, once=True)
def test_srv6_replies_keep_off_denied_evs(peer: ResponderPeer) -> None:
    evs = peer.controller.explicit(2 * len(peer.declared.planes))
    for ev in evs.profile.evs[: len(evs.profile.evs) // 2]:
        peer.controller.set_state(evs, ev, EvState.DENIED)
    peer.connect(evs=evs)
    requestor = peer.as_requestor()
    for packet in requestor.singles(16, ack_request=True):
        requestor.send(packet)
        requestor.wait_for_ack(packet)
