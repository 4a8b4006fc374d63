"""Timestamps and service time: the cases."""

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.rounds import Delay
from mrc_conformance.suite.shared.requestor_steps import (
    NO_CONTROL,
    run_control_trials,
    run_trial,
    serve_as_responder,
)
from mrc_conformance.suite.shared.rig import CwndRig
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.constants import TIMESTAMP_UNIT_NS

_TOO_UNEVEN = "the test bed's latency is too uneven to time the device's clock"


@exercises("MRC-7.5.5.8-4")
def test_a_timestamp_is_advanced_by_the_service_time(peer: RequestorPeer) -> None:
    peer.warm_up()
    for _ in peer.timing_service("MRC-7.5.5.8-4"):
        for packet, tsr in zip(peer.singles(3, ack_request=True), (0, 1, 0), strict=True):
            peer.send(packet.but(tsr=tsr))
            peer.wait_for_sack(cack=packet)
            peer.settle()


@exercises("MRC-7.5.5.8-5")
def test_without_a_timestamp_the_service_time_is_reported(peer: RequestorPeer) -> None:
    peer.warm_up()
    for _ in peer.timing_service("MRC-7.5.5.8-5"):
        (packet,) = peer.singles(1, ack_request=True)
        peer.send(packet.but(timestamp=False))
        peer.wait_for_sack(cack=packet)


def _spaced_packets(peer: ResponderPeer, *requirements: str, across_the_wrap: bool = False) -> None:
    """Has the device send short messages at random intervals, until its timestamps show their clock rate."""
    gaps = (0.7, 1.3) if peer.real_time else (0.02, 0.4)  # in wraps of the timestamp
    for number in range(40):
        if peer.pace.declared_latency_ns and across_the_wrap:
            gaps = (0.08, 0.1)
        elif peer.pace.declared_latency_ns and not peer.pace.bounds:
            # A simulator's time is costly, and one long gap in a while is enough to show the rate.
            gaps = (0.02, 0.03) if number % 8 == 7 else (0.0001, 0.001)
        (*_, copy) = peer.request(1 + number % 3)
        if not copy.packet.tseth:
            peer.cannot("the device sends no timestamps")
        if copy.packet.tseth.tsr and requirements != ("MRC-6.2.2.3-1",):
            peer.cannot("the device's timestamps are in units of its own")
        peer.responder.answer(list(peer.responder.withheld.values()))
        needs_more = peer.real_time and "MRC-6.2.2.3-2" in requirements and number < 32  # to fit the drift
        if number >= 12 and peer.scoreboard.timestamps.confirmed and not needs_more:
            break
        peer.wait(round(peer.random.uniform(*gaps) * WRAP_NS))
    peer.settle()
    peer.insist(*requirements, otherwise=_TOO_UNEVEN)


@exercises("MRC-6.2.2.3-1", once=True, fixed_wait=True)
def test_timestamps_count_128_ns_across_their_wrap(peer: ResponderPeer) -> None:
    peer.connect(peer_service_time=False)
    _spaced_packets(peer, "MRC-6.2.2.3-1", across_the_wrap=True)


@exercises("MRC-6.2.2.3-2", once=True)
def test_timestamps_are_taken_as_packets_leave(peer: ResponderPeer) -> None:
    if peer.session.bench.attachment.clock not in (Clock.VIRTUAL, Clock.HARDWARE):
        peer.cannot(
            "it is a matter of nanoseconds, which takes hardware timestamps on the tester's interfaces"
        )
    peer.transfer(peer.profile.limits.burst)
    _spaced_packets(peer, "MRC-6.2.2.3-2")


@exercises("MRC-7.5.5.8-2", once=True)
def test_timestamps_can_be_compensated(peer: ResponderPeer) -> None:
    _spaced_packets(peer, "MRC-7.5.5.8-2")


@exercises("MRC-7.5.5.8-1", once=True)
def test_service_time_works_in_both_roles(peer: ResponderPeer) -> None:
    _spaced_packets(peer, "MRC-7.5.5.8-2")
    serve_as_responder(peer)


def _delay_is_all_service_time(peer: ResponderPeer) -> ResponderPeer:
    """Runs the control trials, then one that reports all of its delay as service time. Returns its peer."""

    def one_round(rig: CwndRig) -> None:
        rig.peer.network.timestamp_field = lambda held: rig.slow_by // TIMESTAMP_UNIT_NS
        rig.round(Delay.SLOW, marked=True)

    run_control_trials(peer)
    return run_trial(peer, one_round, service_time=True)


@exercises("MRC-7.5.5.8-3", "MRC-7.5.5.8-1", once=True)
def test_the_delay_is_all_service_time(peer: ResponderPeer) -> None:
    own = _delay_is_all_service_time(peer)
    peer.insist("MRC-7.5.5.8-3", otherwise=NO_CONTROL)
    serve_as_responder(own)
