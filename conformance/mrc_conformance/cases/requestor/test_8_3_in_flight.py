"""§8.3 to §8.5: the bytes in flight, and the scheduler."""

from mrc_conformance.cases.requestor.rig import WINDOW, Rig
from mrc_conformance.judge import trace
from mrc_conformance.suite.rules.set_up import MANY_QPS, MANY_QPS_MPR
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec import psn
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, RCVD_BYTES_UNIT, NackReason
from mrc_spec.device import Hook

_UNMEASURED = (
    "the window did not reach max_cwnd, or the test bed's latency left the device's base RTT in doubt"
)


@exercises("MRC-8.3.1-1", once=True)
def test_the_window_stops_at_its_ceiling(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    rig.round()
    peer.insist("MRC-8.3.1-1", otherwise=_UNMEASURED)


@exercises("MRC-8.3.1-2", once=True)
def test_rcvd_bytes_wraps(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.PRESET_COUNTERS)
    start = psn.MODULUS - 7 * WINDOW // 2 * (peer.pmtu + LARGEST_NOMINAL_HEADERS) // RCVD_BYTES_UNIT

    def preset() -> None:
        peer.call("preset_counters", msn=1, rqmsn=1, rcvd_bytes=start)
        peer.session.wire.record(trace.CountersPreset(peer.sender.qpn, start))
        peer.inbox.bytes = start * RCVD_BYTES_UNIT

    rig = Rig(peer, first=preset)
    while peer.inbox.received.cack < 2 * WINDOW:
        rig.round(ack=False)  # to show how far it goes on SACKs alone
    peer.responder.acknowledge()
    for _ in peer.until_judged("MRC-8.3.1-2", rounds=WINDOW, otherwise=_UNMEASURED):
        rig.round(ack=False)


@exercises("MRC-8.4-1", once=True)
def test_stale_sacks_open_nothing(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    peer.responder.receive(rig.held[0])
    stale = peer.inbox.sack(rig.held[0])
    rig.round()
    rig.round()
    peer.send(stale, stale)
    rig.end_round()
    rig.round()
    peer.insist("MRC-8.4-1", otherwise=_UNMEASURED)


@exercises("MRC-8.5-1", once=True)
def test_nacks_free_only_what_is_in_flight(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    rig.nack(rig.held[-6:], NackReason.NO_RESOURCE)
    rig.end_round()
    acknowledged = rig.held[:8]
    rig.round(ack=False)
    rig.nack(acknowledged, NackReason.NO_RESOURCE)
    rig.end_round()
    peer.insist("MRC-8.5-1", otherwise=_UNMEASURED)


@exercises("MRC-7.4.4-13", "MRC-7.4.4-2", once=True)
def test_retransmissions_wait_for_room_and_are_cancelled(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    trimmed = rig.held[-10:]
    rig.nack(trimmed, NackReason.TRIMMED)
    rig.end_round()
    rig.sack(rig.held[:5], marked=True)
    rig.end_round()
    peer.insist(
        "MRC-7.4.4-13", otherwise="trims did not shrink the window, or the round trip could not be set"
    )
    rig.sack(trimmed[-2:])  # as if the network had duplicated them before the trim
    rig.end_round()
    peer.finish()
    peer.insist(
        "MRC-7.4.4-2", otherwise="the window held no retransmission back for long enough to cancel it"
    )


@exercises("MRC-8.3-2", once=True)
def test_sixteen_qps_at_once_and_one_left_waiting(peer: ResponderPeer) -> None:
    peers = [peer, *(peer.another() for _ in range(MANY_QPS - 1))]
    for each in peers:
        each.connect(peer_mpr=MANY_QPS_MPR)
    peer.request()
    peer.responder.answering = False
    for each in peers[1:]:
        each.post(2)
    peer.serve(lambda: all(each.all_acknowledged() for each in peers[1:]))
    peer.audit(patiently=any(each.sender.backlog for each in peers))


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
