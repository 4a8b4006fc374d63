"""§7.5.2: when a SACK is sent."""

import pytest

from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec import psn
from mrc_spec.constants import MIN_ACK_PACKET_SIZE

_LIKELY_THRESHOLDS = (16 << 10, 96 << 10, 512 << 10)  # for a device that declares none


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


@exercises("MRC-6.3.1-4", "MRC-7.5.2-2")
def test_an_ack_request_counts_in_the_middle_of_a_message(peer: RequestorPeer) -> None:
    for packet in peer.write(packets=3):
        peer.send(packet.but(ack_request=True))
        peer.settle()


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


@exercises("MRC-7.5.2-6")
def test_an_early_ack_request_outlasts_other_sacks(peer: RequestorPeer) -> None:
    first, second, third, last = peer.write(packets=4)
    peer.send(last)
    peer.settle()
    peer.send(first.but(marked=True), peer.probe(), third.but(rtx=True))
    peer.settle()
    peer.send(second)
    peer.wait_for_sack(cack=last)


@exercises("MRC-6.3.1-4", "MRC-7.5.2-6")
@pytest.mark.parametrize("order", [(2, 5), (5, 2)], ids=["rising", "falling"])
def test_two_ack_requests_wait_behind_holes_of_their_own(peer: RequestorPeer, order: tuple[int, int]) -> None:
    packets = peer.singles(6)
    peer.send(packets[0], packets[3])
    for packet in (*(packets[index].but(ack_request=True) for index in order), packets[1], packets[4]):
        peer.send(packet)
        peer.settle()
