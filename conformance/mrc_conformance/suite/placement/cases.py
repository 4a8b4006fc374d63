"""Placing payload in memory, and completing a WriteIMM: the cases."""

from mrc_conformance.suite.shared.responder_steps import send_bad
from mrc_conformance.tester import RequestorPeer, exercises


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
