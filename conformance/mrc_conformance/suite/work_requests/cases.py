"""How a requestor completes work requests, in success and in error: the cases."""

from contextlib import suppress

import pytest

from mrc_conformance.suite.shared.requestor_steps import packets_after_the_first_write, refuse_and_await
from mrc_conformance.suite.shared.sizes import PAST_A_RING, PAST_THE_MSN_WRAP
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec import psn
from mrc_spec.constants import NackReason, PathMark, Syndrome

_AT_ONCE = 20
_NAKS = [Syndrome.INVALID_REQUEST, Syndrome.REMOTE_ACCESS_ERROR, Syndrome.REMOTE_OPERATIONAL_ERROR]
_every_nak = pytest.mark.parametrize("syndrome", _NAKS, ids=lambda syndrome: syndrome.name.lower())


def _post_one_more(peer: ResponderPeer) -> None:
    with suppress(DeviceRefused):  # A QP in ERROR may refuse the post instead of flushing it.
        peer.post()


@exercises("MRC-6.2.1-1", "MRC-7.2.1-1")
def test_later_messages_arrive_first(peer: ResponderPeer) -> None:
    for packets in (2, 1, 3, 1):
        peer.post(packets)
    first, *others = peer.collect()
    peer.deliver(*reversed(others))
    peer.audit()
    peer.deliver(first, ack=False)
    peer.audit()


@exercises("MRC-6.2.1-1", once=True)
def test_acks_come_merged_repeated_and_out_of_order(peer: ResponderPeer) -> None:
    for packets in (6, 2) if peer.queues_writes else (2, 2, 2, 2):
        peer.post(packets)
    peer.deliver(*peer.collect(), ack=False)
    for index in (2, 1, 2, 5, 3):  # +2 is the middle of a message
        peer.send(peer.inbox.ack(index))
        peer.audit()


@exercises("MRC-6.2.4-1")
@_every_nak
def test_a_nak_fails_its_request_and_flushes_the_rest(peer: ResponderPeer, syndrome: Syndrome) -> None:
    for packets in (1, 3, 1, 2):
        peer.post(packets)
    started, failing, *_ = packets_after_the_first_write(peer)
    peer.deliver(started)
    peer.audit()
    peer.send(peer.inbox.nak(failing.index, syndrome))
    peer.settle()
    _post_one_more(peer)


@exercises("MRC-7.2.1-2", once=True)
@_every_nak
def test_a_packet_is_sacked_and_then_naked(peer: ResponderPeer, syndrome: Syndrome) -> None:
    for packets in (1, 2, 1):
        peer.post(packets)
    others = packets_after_the_first_write(peer)
    peer.deliver(*others, ack=False)
    peer.audit()
    peer.send(peer.inbox.nak(others[0].index, syndrome))


@exercises("MRC-6.2.4-3")
def test_ghost_acknowledgements_do_nothing(peer: ResponderPeer) -> None:
    old = peer.request(4)
    peer.deliver(*old)
    peer.settle()
    last = peer.request(2)[-1].index
    for index in (last + 1, last + 50, last + (1 << 22), 0, -(1 << 22)):
        peer.send(peer.inbox.ack(index))
    peer.audit()
    # Under one option of reading R14, a NAK carries the PSN before that of the packet that it refuses.
    names_the_last = peer.inbox.nak(last + 1, Syndrome.INVALID_REQUEST).psn == peer.inbox.psn_of(last)
    for index in (last + 2 if names_the_last else last + 1, last + 50):
        peer.send(peer.inbox.nak(index, Syndrome.REMOTE_ACCESS_ERROR))
    peer.send(peer.inbox.nak(1, Syndrome.INVALID_REQUEST))
    peer.audit()


@exercises("MRC-6.2.4-4")
def test_a_buffer_runs_past_its_region(peer: ResponderPeer) -> None:
    peer.transfer(2)
    try:
        peer.post(length=peer.pmtu, readable=False)
    except DeviceRefused:
        peer.cannot("the device refuses a bad buffer when it is posted")
    _post_one_more(peer)


@exercises("MRC-6.2.4-4", once=True)
def test_a_buffer_of_one_byte_lies_past_its_region(peer: ResponderPeer) -> None:
    peer.transfer(2)
    try:
        peer.post(length=1, readable=False)
    except DeviceRefused:
        peer.cannot("the device refuses a bad buffer when it is posted")
    _post_one_more(peer)


@exercises("MRC-6.2.1-1", once=True)
@pytest.mark.parametrize("limit", [1, 2])
def test_only_write_immediates_in_flight_count_against_the_peers_limit(
    peer: ResponderPeer, limit: int
) -> None:
    """A count that also takes in plain writes, or each packet, or completed work, soon stops the QP."""
    if not peer.declared.max_wimm:
        peer.cannot("the device takes no WriteIMM")
    peer.connect(peer_max_wimm=min(peer.declared.max_wimm, limit))
    for immediate in (False, True):
        for _ in range(limit + 1):
            peer.transfer(3, immediate=immediate)
    peer.post()
    peer.transfer(immediate=True)


@exercises("MRC-6.2.1-1", once=True)
def test_plain_writes_go_to_a_peer_that_takes_no_write_immediate(peer: ResponderPeer) -> None:
    try:
        peer.connect(peer_max_wimm=0)
    except DeviceRefused as refusal:
        peer.cannot(str(refusal))
    peer.post()
    peer.transfer(2)


@exercises("MRC-6.2.1-1", "MRC-6.2.2.4-2", once=True)
def test_as_many_write_immediates_as_the_peer_takes(peer: ResponderPeer) -> None:
    if peer.declared.max_wimm < 2:
        peer.cannot("it takes a WriteIMM limit of two")
    peer.connect(peer_max_wimm=min(peer.declared.max_wimm, peer.profile.limits.burst))
    peer.post()
    for _ in range(peer.sent.attributes.peer_max_wimm):
        peer.post(immediate=True)


@exercises("MRC-6.2.1-1", once=True)
def test_sacks_are_lost_repeated_stale_and_reordered(peer: ResponderPeer) -> None:
    for _ in range(6):
        peer.post(4)
        peer.post(4)
        sacks = []
        for copy in peer.random.sample(copies := peer.collect(), len(copies)):
            peer.responder.receive(copy)
            sacks.append(peer.inbox.sack(copy))
        peer.send(*peer.random.choices(sacks, k=len(sacks)))
        peer.responder.acknowledge()
        # A device need not treat an ACK as a SACK (§7.2.1), so the last SACK is always delivered.
        peer.send(peer.random.choice(sacks), sacks[-1], peer.random.choice(sacks))
        peer.complete()


@exercises("MRC-6.2.1-1", "MRC-6.3.2-4")
def test_traffic_goes_both_ways_on_one_qp(peer: ResponderPeer) -> None:
    requestor = peer.as_requestor()
    peer.post(3)
    peer.post(2, immediate=peer.declared.max_wimm > 0)
    inbound = requestor.write(packets=4, immediate=peer.declared.max_wimm > 0)
    first, *others = peer.collect()
    requestor.send(inbound[3], inbound[1])
    peer.deliver(*others)
    peer.send(peer.inbox.nack(first, NackReason.TRIMMED))
    requestor.send(inbound[0], inbound[2])
    peer.complete()


def _post_many(peer: ResponderPeer, count: int, *, immediate: bool) -> None:
    at_once = min(_AT_ONCE, peer.sent.attributes.peer_max_wimm) if immediate else _AT_ONCE
    for _ in range(0, count, at_once):
        for _ in range(at_once):
            peer.post(length=4, immediate=immediate)
        peer.complete()


@exercises("MRC-6.2.1-1", once=True)
def test_the_ring_of_work_requests_wraps(peer: ResponderPeer) -> None:
    _post_many(peer, PAST_A_RING, immediate=False)


@exercises("MRC-6.2.1-1", "MRC-6.2.2.4-1", soak=True)
def test_msn_and_rqmsn_wrap_at_the_requestor(peer: ResponderPeer) -> None:
    _post_many(peer, PAST_THE_MSN_WRAP, immediate=peer.declared.max_wimm > 0)


@exercises("MRC-7.2.1-1", once=True)
@pytest.mark.parametrize("mark", list(PathMark), ids=lambda mark: mark.name.lower())
def test_an_old_sack_comes_late_and_completes_nothing(peer: ResponderPeer, mark: PathMark) -> None:
    peer.connect(evs=peer.controller.spraying(8))
    peer.post(2)
    peer.post()
    first, last, *later = peer.collect()
    peer.responder.receive(first)
    old = peer.inbox.sack(first, mark)
    peer.deliver(last, ack=False)
    peer.settle()
    peer.send(old)
    for copy in later:
        refuse_and_await(peer, copy, NackReason.TRIMMED)
        peer.send(old)
    peer.audit()


@exercises("MRC-6.2.1-1", once=True)
def test_a_sack_whose_byte_count_has_wrapped_to_zero(peer: ResponderPeer) -> None:
    peer.preset_counters(rcvd_bytes=psn.MODULUS - 1)
    peer.post(length=4)
    peer.post(2)
    peer.deliver(*peer.collect())


@exercises("MRC-6.2.4-3", once=True)
def test_ghost_acknowledgements_reach_an_idle_qp(peer: ResponderPeer) -> None:
    copies = peer.request(4)
    peer.deliver(*copies)
    peer.audit()
    last = copies[-1].index
    for index in (last, last + 1, last + 2):
        peer.send(peer.inbox.nak(index, Syndrome.REMOTE_ACCESS_ERROR), peer.inbox.ack(index))
