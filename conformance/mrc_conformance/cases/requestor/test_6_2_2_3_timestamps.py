"""§6.2.2.3 and §7.5.5.8: timestamps, over several wraps of their 16 bits."""

from mrc_conformance.cases.requestor.steps import serve_as_responder
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.tester import ResponderPeer, exercises

_TOO_UNEVEN = "the test bed's latency is too uneven to time the device's clock"


def _spaced_packets(peer: ResponderPeer, *requirements: str) -> None:
    gaps = (0.7, 1.3) if peer.real_time else (0.02, 0.4)
    for number in range(40):
        (*_, copy) = peer.request(1 + number % 3)
        if not copy.packet.tseth:
            peer.cannot("the device sends no timestamps")
        if copy.packet.tseth.tsr and requirements != ("MRC-6.2.2.3-1",):
            peer.cannot("the device's timestamps are in units of its own")
        peer.responder.answer(list(peer.responder.withheld.values()))
        if number >= 12 and peer.sender.clock_confirmed:
            break
        peer.wait(round(peer.random.uniform(*gaps) * WRAP_NS))
    peer.settle()
    peer.insist(*requirements, otherwise=_TOO_UNEVEN)


@exercises("MRC-6.2.2.3-1", once=True)
def test_timestamps_count_128_ns_across_their_wrap(peer: ResponderPeer) -> None:
    peer.connect(peer_service_time=False)
    _spaced_packets(peer, "MRC-6.2.2.3-1")


@exercises("MRC-6.2.2.3-2", once=True)
def test_timestamps_are_taken_as_packets_leave(peer: ResponderPeer) -> None:
    peer.needs_virtual_time()
    peer.transfer(peer.profile.limits.burst)
    _spaced_packets(peer, "MRC-6.2.2.3-2")


@exercises("MRC-7.5.5.8-2", once=True)
def test_timestamps_can_be_compensated(peer: ResponderPeer) -> None:
    _spaced_packets(peer, "MRC-7.5.5.8-2")


@exercises("MRC-7.5.5.8-1", once=True)
def test_service_time_works_in_both_roles(peer: ResponderPeer) -> None:
    peer.needs_virtual_time()
    _spaced_packets(peer, "MRC-7.5.5.8-2")
    serve_as_responder(peer)
