"""Placing payload in memory, and completing a WriteIMM: the cases."""

from contextlib import suppress

import pytest

from mrc_conformance.suite.shared.crossings import cross_behind_a_hole, every_crossing
from mrc_conformance.suite.shared.responder_steps import opcode_id, send_bad
from mrc_conformance.suite.shared.sizes import (
    ADDRESS_BOUNDARIES,
    PAST_A_RING,
    PAST_THE_MSN_WRAP,
    TOP_OF_MEMORY,
)
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import IMMEDIATE_OPCODES, ONLY_OPCODES, WRITE_OPCODES, Opcode
from mrc_spec.device import Hook, Region

_MANY_QPS = 260  # more than eight bits can number
_SHORT = 16


@exercises("MRC-6.3.2-4")
def test_every_pad_and_the_lengths_around_a_pmtu(peer: RequestorPeer) -> None:
    for length in (1, 2, 3, 4, peer.pmtu - 1, peer.pmtu, peer.pmtu + 1, 2 * peer.pmtu):
        peer.send(*peer.write(length=length))


@exercises("MRC-6.3.2-4")
def test_writes_with_and_without_a_timestamp_header(peer: RequestorPeer) -> None:
    first, middle, last = peer.write(packets=3)
    peer.send(first.but(timestamp=False), middle, last.but(timestamp=False))


@exercises("MRC-6.3.2-4")
def test_writes_in_every_data_class(peer: RequestorPeer) -> None:
    first, middle, last = peer.write(packets=3)
    dscp = peer.profile.dscp
    peer.send(
        first.but(dscp=dscp.no_trim),
        middle.but(dscp=dscp.trimmable),
        last.but(dscp=dscp.retransmit, rtx=True),
    )


@exercises("MRC-6.3.2-4")
def test_a_message_may_fill_its_region_exactly(peer: RequestorPeer) -> None:
    region = peer.region(2 * peer.pmtu + 5)
    peer.send(*reversed(peer.write(length=region.length, at=(region, 0))))


@exercises("MRC-6.3.2-1")
def test_payload_is_placed_while_a_hole_remains(peer: RequestorPeer) -> None:
    first, *others = peer.write(packets=3)
    peer.send(*others, *peer.write(packets=2))
    peer.audit()
    peer.send(first)


@exercises("MRC-6.3.2-2")
def test_completion_waits_for_an_earlier_plain_write(peer: RequestorPeer) -> None:
    first, last = peer.write(packets=2)
    peer.send(last, *peer.write(immediate=True))
    peer.audit()
    peer.send(first)
    peer.wait_for_completion()


@exercises("MRC-6.3.2-2", "MRC-6.3.2-3")
def test_an_empty_write_with_immediate_signals_earlier_data(peer: RequestorPeer) -> None:
    data = peer.write(packets=2)
    peer.send(*peer.write(length=0, immediate=True))
    peer.audit()
    peer.send(*data)
    peer.wait_for_completion()


@exercises("MRC-6.3.2-3")
def test_completions_come_in_send_order(peer: RequestorPeer) -> None:
    peer.needs_immediates(3)
    first, second, third = (peer.write(packets, immediate=True) for packets in (1, 2, 1))
    peer.send(*third)
    peer.settle()
    peer.send(*second)
    peer.audit()
    peer.send(*first)


@exercises("MRC-6.3.2-3")
def test_completions_stop_at_the_next_hole(peer: RequestorPeer) -> None:
    peer.needs_immediates(2)
    (hole,), (early,), (second_hole,), (late,) = (peer.write(immediate=bool(turn % 2)) for turn in range(4))
    peer.send(late, early)
    peer.settle()
    peer.send(hole)
    peer.audit()
    peer.send(second_hole)


@exercises("MRC-6.3.3-1")
def test_the_whole_limit_of_immediates_is_held_and_then_freed(peer: RequestorPeer) -> None:
    peer.needs_immediates(1)
    for _ in range(2):
        (hole,) = peer.singles(1, ack_request=True)
        held = peer.singles(peer.attributes.max_wimm, immediate=True)
        peer.random.shuffle(held)
        peer.send(*held)
        peer.audit()
        peer.send(hole)
        peer.audit()


@exercises("MRC-6.3.3-1")
def test_a_held_duplicate_takes_no_more_room(peer: RequestorPeer) -> None:
    peer.needs_immediates(2)
    peer.connect(max_wimm=2)
    (hole,) = peer.singles(1, ack_request=True)
    one, other = peer.singles(2, immediate=True)
    peer.send(one)
    peer.settle()
    peer.send(one.but(rtx=True), other)
    peer.settle()
    peer.send(hole)


@exercises("MRC-6.3.2-2")
def test_a_good_packet_releases_a_completion_and_a_bad_one_does_not(peer: RequestorPeer) -> None:
    for is_bad in (False, True):
        (hole,) = peer.singles(1, ack_request=True)
        peer.send(*peer.write(immediate=True))
        peer.settle()
        peer.send(hole.but(r_key=peer.unused_r_key(hole.r_key)) if is_bad else hole)
        peer.audit()


@exercises("MRC-6.3.3-2")
def test_a_write_with_immediate_and_no_receive(peer: RequestorPeer) -> None:
    peer.send(*peer.write(immediate=True))
    peer.audit()
    (bad,) = peer.write(immediate=True, receive=False)
    send_bad(peer, bad)


@exercises("MRC-6.3.2-1")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_a_lone_packet_is_placed_before_the_rest_arrives(peer: RequestorPeer, opcode: Opcode) -> None:
    hole = peer.singles(1, ack_request=True)
    message = peer.write(1 if opcode in ONLY_OPCODES else 3, immediate=opcode in IMMEDIATE_OPCODES)
    lone = next(packet for packet in message if packet.opcode == opcode)
    peer.send(lone)
    peer.audit()
    peer.send(*hole, *(packet for packet in message if packet is not lone))


def _write_across_the_middle(peer: RequestorPeer, region: Region) -> None:
    """The region's middle lies once inside a packet, and once between two."""
    for before in (peer.pmtu // 2, peer.pmtu):
        peer.send(*peer.write(length=2 * peer.pmtu + 1, at=(region, region.length // 2 - before)))
        peer.reuse_memory()


@exercises("MRC-6.3.2-4")
def test_a_write_carries_into_each_higher_address_bit(peer: RequestorPeer) -> None:
    pmtu = peer.pmtu
    for boundary in ADDRESS_BOUNDARIES.values():
        region = peer.region(4 * pmtu, address=boundary - 2 * pmtu)
        _write_across_the_middle(peer, region)
        peer.deregister(region)
    region = peer.region(2 * pmtu, address=TOP_OF_MEMORY - 2 * pmtu)
    peer.send(*peer.write(length=2 * pmtu, at=(region, 0)))


@exercises("MRC-6.3.2-4", once=True)
def test_a_write_crosses_a_multiple_of_4_gib(peer: RequestorPeer) -> None:
    session, reach = peer.session, 2 * peer.pmtu
    if Hook.PLACE_MEMORY in peer.declared.hooks or session.bench.attachment.real_time:
        # A NIC would have to pin each large region, so it is not made to search.
        region = peer.region(2 * reach, address=(0x7F01 << 32) - reach)
    elif found := session.control.register_around(1 << 32, reach):
        region = session.adopt(found)
    else:
        peer.cannot("no region of the device's came to lie across 4 GiB; it takes the place_memory hook")
    _write_across_the_middle(peer, region)


@exercises("MRC-6.3.2-3", once=True)
def test_immediate_values_at_their_edges(peer: RequestorPeer) -> None:
    for value in (0, 1, 1 << 31, 0xFFFF_FFFF):
        hole, (held,) = peer.singles(1, ack_request=True), peer.singles(1, immediate=True)
        peer.send(held.but(immediate=value), *hole)
        peer.audit()


@exercises("MRC-6.3.2-3")
@every_crossing
def test_immediates_cross_behind_a_hole(peer: RequestorPeer, hole: str, history: str) -> None:
    peer.needs_immediates(3)
    cross_behind_a_hole(peer, hole, history, immediate=True)


def _use_receives(peer: RequestorPeer, count: int) -> None:
    """Completes so many receives on one QP, as many at a time as it allows."""
    peer.needs_immediates(1)
    at_once = peer.attributes.max_wimm
    for _ in range(0, count, at_once):
        hole, held = peer.singles(1, ack_request=True), peer.singles(at_once, immediate=True)
        peer.send(*held, *hole)
        peer.settle()
        peer.session.drain_completions()
        if peer.ended or peer.session.wire.judge.count:
            return


@exercises("MRC-6.3.2-3", once=True)
def test_the_ring_of_receives_wraps(peer: RequestorPeer) -> None:
    _use_receives(peer, PAST_A_RING)


@exercises("MRC-6.3.2-3", soak=True)
def test_msn_and_rqmsn_wrap_at_the_responder(peer: RequestorPeer) -> None:
    for _ in range(0, PAST_THE_MSN_WRAP, PAST_A_RING):
        peer.forget_traffic()
        _use_receives(peer, PAST_A_RING)


@exercises("MRC-6.3.2-4", "MRC-7.5.1.1-1", once=True)
def test_hundreds_of_qps_take_packets_in_turn(peer: RequestorPeer) -> None:
    region, messages = peer.region(_MANY_QPS * 2 * _SHORT), []
    with suppress(DeviceRefused):  # An agent need hold only 20.
        for number in range(_MANY_QPS):
            own = peer.another()
            places = (region, 2 * number * _SHORT), (region, (2 * number + 1) * _SHORT)
            messages.append((own, [own.write(length=_SHORT, at=place)[0] for place in places]))
    for turn in (1, 0):
        for own, packets in messages:
            own.send(packets[turn])
