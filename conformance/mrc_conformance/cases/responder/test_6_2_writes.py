"""§6.2.2: write packets, and the bounds of a memory region."""

import pytest

from mrc_conformance.cases.responder.steps import next_packet_with, opcode_id
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec.constants import WRITE_OPCODES, Opcode


@exercises(
    "MRC-6.2.2-1",
    "MRC-6.2.2.1-1",
    "MRC-6.3.1-4",
    "MRC-6.3.2-4",
    "MRC-6.4-1",
    every_combination=True,
)
def test_messages_of_one_two_and_many_packets(peer: RequestorPeer) -> None:
    for packets in (1, 2, 5):
        message = peer.write(packets)
        peer.send(*message)
        peer.wait_for_ack(message[-1])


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


@exercises("MRC-6.3.1-4")
def test_an_empty_write_needs_no_valid_key(peer: RequestorPeer) -> None:
    (empty,) = peer.write(length=0)
    peer.send(empty.but(r_key=peer.unused_r_key(empty.r_key), va=0))
    peer.wait_for_ack(empty)


@exercises("MRC-6.3.2-4")
def test_a_message_may_fill_its_region_exactly(peer: RequestorPeer) -> None:
    region = peer.region(2 * peer.pmtu + 5)
    peer.send(*reversed(peer.write(length=region.length, at=(region, 0))))


@exercises("MRC-6.2.2.2-5", "MRC-6.3.5-2")
@pytest.mark.parametrize("where", ["over_the_end", "before_the_start", "around_zero"])
def test_a_lone_packet_outside_its_region(peer: RequestorPeer, where: str) -> None:
    region = peer.region(4096)
    (only,) = peer.write(length=64, at=(region, 0))
    addresses = {
        "over_the_end": region.address + 4096 - 63,
        "before_the_start": region.address - 1,
        "around_zero": -32,
    }
    peer.send(only.but(va=addresses[where]))
    peer.wait_for_ack()


@exercises("MRC-6.2.2.2-5", "MRC-6.3.5-2")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_any_packet_over_the_end_of_its_region(peer: RequestorPeer, opcode: Opcode) -> None:
    region = peer.region(4 * peer.pmtu)
    bad = next_packet_with(peer, opcode)
    peer.send(bad.but(r_key=region.r_key, va=region.address + region.length - len(bad.payload) + 1))
    peer.wait_for_ack()


@exercises("MRC-6.2.2.2-5")
def test_a_message_that_runs_over_the_end_of_its_region(peer: RequestorPeer) -> None:
    region = peer.region(peer.pmtu + 32)
    first, last = peer.write(length=peer.pmtu + 33, at=(region, 0))
    peer.send(first)
    peer.settle()
    if peer.ended:
        peer.cannot("the device refused the First packet already, as reading R12 allows")
    peer.send(last)
    peer.wait_for_ack()
