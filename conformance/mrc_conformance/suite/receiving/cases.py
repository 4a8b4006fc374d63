"""Which packets a responder takes, and how it acknowledges them: the cases."""

import pytest

from mrc_conformance.suite.shared.crossings import cross_behind_a_hole, every_crossing
from mrc_conformance.suite.shared.responder_steps import address_elsewhere, fill_the_window, send_in_windows
from mrc_conformance.suite.shared.sizes import LONG_MESSAGES, needs_a_message_of
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_conformance.tester.requests import Request
from mrc_conformance.tester.variation import USUAL
from mrc_spec import psn
from mrc_spec.constants import FULL_MEMBER, EndpointOp, Opcode

RC_WRITE_ONLY = 0x0A


@exercises("MRC-6.3.1-4")
def test_an_empty_write_needs_no_valid_key(peer: RequestorPeer) -> None:
    (empty,) = peer.write(length=0)
    peer.send(empty.but(r_key=peer.unused_r_key(empty.r_key), va=0))
    peer.wait_for_ack(empty)


@exercises("MRC-6.3.1-2", "MRC-6.3.5-6", "MRC-6.3.1-4")
def test_a_message_arrives_backwards(peer: RequestorPeer) -> None:
    for packet in reversed(peer.write(packets=4)):
        peer.send(packet)
        peer.settle()


@exercises("MRC-6.3-1", "MRC-6.3.1-2", every_combination=True)
def test_messages_are_interleaved(peer: RequestorPeer) -> None:
    hole, *others = [packet for packets in (3, 1, 2, 4) for packet in peer.write(packets)]
    peer.random.shuffle(others)
    peer.send(*others)
    peer.settle()
    peer.send(hole)


@exercises("MRC-6.3.1-3")
@pytest.mark.parametrize("mpr", ["smallest", "largest"])
def test_the_last_psn_of_the_window_is_valid(peer: RequestorPeer, mpr: str) -> None:
    peer.connect(mpr=1 if mpr == "smallest" else 32)
    *earlier, edge = peer.singles(peer.window)
    peer.send(edge.but(ack_request=True))
    peer.settle()
    peer.send(*earlier)


@exercises("MRC-6.3.1-3")
def test_the_window_slides_and_fills_completely(peer: RequestorPeer) -> None:
    peer.send(*peer.singles(37))
    peer.settle()
    hole, *others = peer.singles(peer.window)
    peer.random.shuffle(others)
    peer.send(*(packet.but(timestamp=bool(packet.index % 2)) for packet in others))
    peer.audit()
    peer.send(hole.but(ack_request=True))


@exercises("MRC-6.3.1-6")
@pytest.mark.parametrize("where", ["just_beyond", "far_ahead", "over_half_behind"])
def test_a_psn_outside_the_window_changes_nothing(peer: RequestorPeer, where: str) -> None:
    first, second = peer.singles(2, ack_request=True)
    peer.send(first)
    peer.settle()
    distances = {"just_beyond": peer.window, "far_ahead": 1 << 16, "over_half_behind": -psn.HALF - 1}
    outsider = peer.stray(second, index=second.index + distances[where])
    with_immediate = peer.stray(outsider, opcode=Opcode.WRITE_ONLY_IMM, immediate=1)
    peer.send(outsider, with_immediate, peer.stray(outsider, r_key=peer.unused_r_key(outsider.r_key)))
    peer.audit()
    peer.send(second)


@exercises("MRC-6.3.1-6")
def test_a_later_packet_does_not_move_the_window(peer: RequestorPeer) -> None:
    hole, ahead = peer.singles(2, ack_request=True)
    peer.send(ahead)
    peer.settle()
    peer.send(peer.stray(hole, index=peer.window))
    peer.audit()
    peer.send(hole)


@exercises("MRC-6.3.1-1")
@pytest.mark.parametrize("flaw", ["icrc", "version", "p_key", "qpn"])
def test_a_packet_that_fails_a_header_check_is_dropped(peer: RequestorPeer, flaw: str) -> None:
    partitions = {peer.profile.p_key | FULL_MEMBER, (peer.profile.control_p_key or 0) | FULL_MEMBER}
    fields = {
        "version": {"tver": 1},
        "p_key": {"p_key": min({0x8123, 0x8124, 0x8125} - partitions)},
        "qpn": {"dqp": peer.unused_qpn()},
    }
    (good,) = peer.singles(1, ack_request=True)
    requests: list[Request] = [peer.stray(good), peer.stray(good, opcode=Opcode.WRITE_ONLY_IMM, immediate=1)]
    if flaw != "p_key":  # Table 7-11 gives a probe's P_Key another meaning
        requests.append(peer.probe())
    peer.send(
        *(request.but(bad_icrc=flaw == "icrc").with_bth(**fields.get(flaw, {})) for request in requests)
    )
    peer.audit()
    peer.send(good)


@exercises("MRC-6.3.1-5", "MRC-7.5.5-1")
@pytest.mark.parametrize("bit", ["ack_request", "rtx"])
def test_a_duplicate_behind_the_window_is_acknowledged(peer: RequestorPeer, bit: str) -> None:
    packets = peer.singles(3)
    peer.send(*packets[:2], packets[2].but(ack_request=True))
    peer.settle()
    peer.send(packets[0].but(**{bit: True}))


@exercises("MRC-6.3.1-5")
def test_a_duplicate_inside_the_window_is_acknowledged(peer: RequestorPeer) -> None:
    hole, ahead = peer.singles(2, ack_request=True)
    peer.send(ahead)
    peer.settle()
    peer.send(ahead.but(rtx=True))
    peer.audit()
    peer.send(hole)


@exercises("MRC-6.3.1-5")
def test_a_duplicate_from_many_windows_ago_is_acknowledged(peer: RequestorPeer) -> None:
    packets = peer.singles(1100)
    for start in range(0, len(packets), 100):
        peer.send(*packets[start : start + 99], packets[start + 99].but(ack_request=True))
        peer.settle()
    peer.send(packets[0].but(ack_request=True, rtx=True))


@exercises("MRC-6.3.1-5")
def test_a_duplicate_for_a_region_that_is_gone_is_acknowledged(peer: RequestorPeer) -> None:
    region = peer.region(4096)
    (only,) = peer.write(length=64, at=(region, 0))
    peer.send(only)
    peer.deregister(region)
    peer.send(only.but(rtx=True))


@exercises("MRC-6.3.1-5")
def test_a_duplicate_of_a_plain_write_spares_a_reused_buffer(peer: RequestorPeer) -> None:
    packets = peer.write(packets=2)
    peer.send(*packets)
    peer.wait_for_ack(covering=packets[-1])
    peer.reuse_memory()
    peer.send(*(each.but(rtx=True) for each in packets))


@exercises("MRC-6.3.1-5")
def test_a_duplicate_completes_nothing_and_spares_a_reused_buffer(peer: RequestorPeer) -> None:
    message = peer.write(packets=2, immediate=True)
    peer.write(immediate=True)  # This is never sent. It posts a receive that a second completion could use.
    peer.send(*message)
    peer.reuse_memory()
    peer.send(*(packet.but(rtx=True) for packet in message))


@exercises("MRC-6.3.1-4")
@pytest.mark.parametrize("behind", [5, psn.HALF - 1, psn.HALF])
def test_a_psn_from_before_the_connection_does_no_harm(peer: RequestorPeer, behind: int) -> None:
    (first,) = peer.singles(1, ack_request=True)
    peer.send(peer.stray(first, index=-behind))
    peer.audit()
    peer.send(first)


@exercises("MRC-6.3-2", "MRC-6.3.2-2", "MRC-6.3.2-3")
def test_immediate_data_waits_for_the_rest_of_its_message(peer: RequestorPeer) -> None:
    first, middle, last = peer.write(packets=3, immediate=True)
    peer.send(last, first)
    peer.audit()
    peer.send(middle)
    peer.wait_for_completion()


@exercises("MRC-6.3.1-4")
def test_another_transports_opcode_is_dropped_or_naked(peer: RequestorPeer) -> None:
    peer.warm_up()
    (request,) = peer.singles(1, ack_request=True)
    peer.send(peer.stray(request, opcode=RC_WRITE_ONLY))
    peer.audit()
    peer.send(request)


@exercises("MRC-6.3.1-4", "MRC-7.5.2-2")
def test_an_ack_request_counts_in_the_middle_of_a_message(peer: RequestorPeer) -> None:
    for packet in peer.write(packets=3):
        peer.send(packet.but(ack_request=True))
        peer.settle()


@exercises("MRC-6.3.1-4", "MRC-7.5.2-6")
@pytest.mark.parametrize("order", [(2, 5), (5, 2)], ids=["rising", "falling"])
def test_two_ack_requests_wait_behind_holes_of_their_own(peer: RequestorPeer, order: tuple[int, int]) -> None:
    packets = peer.singles(6)
    peer.send(packets[0], packets[3])
    for packet in (*(packets[index].but(ack_request=True) for index in order), packets[1], packets[4]):
        peer.send(packet)
        peer.settle()


@exercises("MRC-6.3.1-2", "MRC-6.3.2-4")
def test_one_message_arrives_over_every_plane(peer: RequestorPeer) -> None:
    ports = peer.declared.planes
    if len(ports) < 2:
        peer.cannot(peer.declared.confined or "it takes multi_plane and two cabled ports")
    first, *others = peer.write(packets=len(ports) + 1)
    peer.send(*(packet.but(port=port) for packet, port in zip(others, ports, strict=True)))
    peer.audit()
    peer.send(first.but(port=ports[-1]), others[0].but(port=ports[1], rtx=True))


@exercises("MRC-6.3.1-3", "MRC-6.3.1-4")
def test_each_free_field_at_its_edges(peer: RequestorPeer) -> None:
    peer.vary(USUAL)
    fill_the_window(peer)
    for variation in peer.vary_in_turn():
        peer.send(*peer.write(packets=2), *peer.write(immediate=peer.declared.max_wimm > 0))
        peer.wait_for_ack()
        peer.ask_state()
        if "vendor_info" in variation.values:
            peer.send(peer.endpoint_request(EndpointOp.PORT_STATUS))
            peer.wait_for_endpoint_responses()
        peer.audit()


@exercises("MRC-6.3.1-4", "MRC-7.5.2.1-1", "MRC-7.4.6-2")
def test_entropy_timestamps_and_ids_at_their_edges(peer: RequestorPeer) -> None:
    peer.vary(USUAL)
    for sport, label, word in ((1, 0, 0), (0xFFFF, 0xFFFFF, 0xFFFF)):
        edges = {"sport": sport, "flow_label": label, "stamp": word}
        (empty,) = peer.write(length=0)
        peer.send(empty.but(va=-bool(word), r_key=word << 16 | word, **edges))
        peer.settle()
        peer.ask_state(probe_id=word, stamp=word)
        peer.send(peer.endpoint_request(EndpointOp.PORT_STATUS, request_id=word, stamp=word))
        peer.wait_for_endpoint_responses()


@exercises("MRC-6.3.1-3", "MRC-6.3.2-4", once=True, largest_pmtu=True)
@pytest.mark.parametrize("length", LONG_MESSAGES)
def test_a_long_message_is_taken(peer: RequestorPeer, length: int) -> None:
    needs_a_message_of(peer, length)
    fill_the_window(peer)
    send_in_windows(peer, peer.write(length=length))


@exercises("MRC-6.3.1-7")
@pytest.mark.parametrize("which", ["source", "destination"])
def test_a_packet_with_another_address_is_dropped(peer: RequestorPeer, which: str) -> None:
    if peer.profile.routed:
        peer.cannot("a router would drop the packet, or send it elsewhere")
    peer.warm_up()
    source, destination = peer.route.addresses()
    other = address_elsewhere(source if which == "source" else destination)
    peer.send(peer.singles(1)[0].but(**{which: other}))
    if which == "destination":
        peer.send(*(peer.endpoint_request(op).but(destination=other) for op in EndpointOp))


@exercises("MRC-6.3.1-1")
@pytest.mark.parametrize("state", ["unconnected", "destroyed"])
def test_a_qp_that_is_not_ready_takes_nothing(peer: RequestorPeer, state: str) -> None:
    (good,) = peer.singles(1, ack_request=True)
    late = [peer.stray(good), peer.trimmed(peer.stray(good)), peer.probe()]
    qpn = peer.unready_qpn(destroyed=state == "destroyed")
    peer.send(*(each.with_bth(dqp=qpn) for each in late))
    peer.audit()
    peer.send(good)


@exercises("MRC-6.3.1-1", over=PLAIN)
def test_endpoint_requests_with_a_bad_icrc_are_dropped(peer: RequestorPeer) -> None:
    (good,) = peer.singles(1, ack_request=True)
    damaged = [*map(peer.endpoint_request, EndpointOp), peer.stray(good)]
    peer.send(*(each.but(bad_icrc=True) for each in damaged))
    peer.audit()
    peer.send(good)


@exercises("MRC-6.3.1-1", once=True)
def test_header_checks_at_the_edges_of_their_fields(peer: RequestorPeer) -> None:
    (good,) = peer.singles(1, ack_request=True)
    fields = [{"tver": 15}, {"p_key": 0}]
    if not peer.profile.p_key & FULL_MEMBER:
        fields.append({"p_key": peer.profile.p_key})  # Two limited members do not match.
    peer.send(*(peer.stray(good).with_bth(**field) for field in fields))
    peer.audit()
    peer.send(good)


@exercises("MRC-6.3.1-4", "MRC-7.5.5.4-2")
@every_crossing
def test_writes_cross_behind_a_hole(peer: RequestorPeer, hole: str, history: str) -> None:
    cross_behind_a_hole(peer, hole, history, immediate=False)
