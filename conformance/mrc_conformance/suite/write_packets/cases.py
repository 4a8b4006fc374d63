"""The headers and payload of a write's packets: the cases."""

import pytest

from mrc_conformance.suite.shared.requestor_steps import BATCH
from mrc_conformance.suite.shared.responder_steps import next_packet_with, opcode_id
from mrc_conformance.suite.shared.sizes import (
    ADDRESS_BOUNDARIES,
    LONG_MESSAGES,
    TOP_OF_MEMORY,
    needs_a_message_of,
)
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.constants import WRITE_OPCODES, Opcode
from mrc_spec.device import WriteRequest

_LAST_MSN = 0xFFFF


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


@exercises("MRC-6.2.2-1", "MRC-6.3-3", "MRC-7.5.3-6", "MRC-7.5.5.6-2", "MRC-7.5.5.6-3")
def test_a_nack_repeats_its_packets_psn_rtx_and_timestamp(peer: RequestorPeer) -> None:
    first, second, third = peer.write(length=3 * peer.pmtu)
    peer.provoke_nack(third.but(tsr=1))
    peer.provoke_nack(second.but(rtx=True))
    peer.provoke_nack(first.but(timestamp=False))
    peer.send(*(packet.but(rtx=True) for packet in (first, second, third)))


@exercises(
    "MRC-6.2.2-1",
    "MRC-6.2.2-2",
    "MRC-6.2.2.1-1",
    "MRC-6.2.2.1-2",
    "MRC-6.2.2.1-3",
    "MRC-6.2.2.1-4",
    "MRC-6.2.2.2-1",
    "MRC-6.2.2.2-2",
    "MRC-6.2.2.2-3",
    "MRC-6.2.2.2-4",
    "MRC-6.2.2.2-6",
    "MRC-6.2.2.4-1",
    "MRC-7.5.2-5",
    "MRC-7.5.5.1-2",
    "MRC-7.5.5.2-2",
)
def test_messages_of_every_shape(peer: ResponderPeer) -> None:
    pmtu = peer.pmtu
    for length in (0, 1, 2, 3, 4, pmtu - 1, pmtu, pmtu + 1, 2 * pmtu, 3 * pmtu + 2):
        peer.transfer(length=length)
        if peer.declared.max_wimm:
            peer.transfer(length=length, immediate=True)
    for home in peer.session.other_homes(peer.setup.envelope):
        other = peer.another()
        other.connect(home=home)
        other.transfer(BATCH)
    peer.request(4)
    peer.settle()


def _mixed_messages(peer: ResponderPeer) -> None:
    if not peer.declared.max_wimm:
        peer.cannot("the device takes no WriteIMM")
    for immediate in (False, True, True, False, False, True, False, True):
        peer.transfer(3, immediate=immediate)


@exercises("MRC-6.2.2.4-1", "MRC-6.2.2.4-2")
def test_rqmsn_steps_only_for_write_immediates(peer: ResponderPeer) -> None:
    _mixed_messages(peer)


@exercises("MRC-6.2.2.4-1", "MRC-6.2.2.4-2", once=True)
def test_msn_and_rqmsn_wrap(peer: ResponderPeer) -> None:
    peer.preset_counters(msn=_LAST_MSN - 2, rqmsn=_LAST_MSN - 1)
    _mixed_messages(peer)


@exercises("MRC-6.2.2.2-5", "MRC-6.3.5-2", once=True)
@pytest.mark.parametrize("bit", [16, 31, 32, 48, 63])
def test_an_address_that_is_wrong_in_one_high_bit(peer: RequestorPeer, bit: int) -> None:
    (only,) = peer.write(length=64, at=(peer.region(4096), 0))
    peer.send(only.but(va=only.va ^ 1 << bit))
    peer.wait_for_ack()


@exercises("MRC-6.2.2.2-2")
def test_a_message_carries_into_each_higher_address_bit(peer: ResponderPeer) -> None:
    for boundary in ADDRESS_BOUNDARIES.values():
        peer.transfer(3, remote_address=boundary - peer.pmtu - peer.random.randrange(2))
    peer.transfer(length=2 * peer.pmtu, remote_address=TOP_OF_MEMORY - 2 * peer.pmtu)


@exercises("MRC-6.2.2.2-2", "MRC-6.2.2.2-4", once=True, largest_pmtu=True)
@pytest.mark.parametrize("length", LONG_MESSAGES)
def test_a_long_message_is_segmented(peer: ResponderPeer, length: int) -> None:
    needs_a_message_of(peer, length)
    peer.transfer(length=length)


@exercises("MRC-6.2.2.2-6", once=True)
def test_a_hundred_packets_carry_the_buffer(peer: ResponderPeer) -> None:
    peer.transfer(length=100 * peer.pmtu + 1)


@exercises("MRC-6.2.2.2-3", "MRC-6.2.2-2", once=True)
def test_posted_values_at_their_edges(peer: ResponderPeer) -> None:
    peer.needs_immediates()
    for word in (0, 0xFFFF_FFFF):
        key, address, data = peer.source.buffer(2 * peer.pmtu, readable=True)
        peer.post_request(WriteRequest(word << 32 | word, key, address, 2 * peer.pmtu, word, 0, word), data)
        peer.complete()
