"""The local ACK timer, and retry counts: the cases."""

import pytest

from mrc_conformance.judge.trackers.requestor.timers import MOST_EARLY_COPIES, longest_wait, shortest_wait
from mrc_conformance.suite.shared.requestor_steps import (
    await_timeout,
    connect_with_a_short_timer,
    lose_at_the_tail,
    mpr_to_find_a_loss,
    refuse_and_await,
    send_beyond_holes,
)
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.requests import HEADERS_ONLY
from mrc_spec.constants import ENDLESS_RETRIES, MAX_TIMEOUT, NackReason
from mrc_spec.device import Hook
from mrc_spec.psn import MPR_UNIT

TRIM_SIZES = {"headers_only": HEADERS_ONLY, "declared": None, "206": 206, "256": 256}
_SLOWER_THAN_THE_TIMER = "the test bed took longer than the timer; raise timing.short_timeout"
_BEFORE_THE_TIMER = "the device recovered by other means than its timer"


@exercises("MRC-6.2.3-3", "MRC-7.5-4", "MRC-7.5.3-3", "MRC-7.5.5.6-1")
@pytest.mark.parametrize("size", TRIM_SIZES)
def test_a_trimmed_packet_is_nacked_and_then_taken_whole(peer: RequestorPeer, size: str) -> None:
    first, middle, last = peer.write(packets=3)
    peer.send(peer.trimmed(middle, TRIM_SIZES[size]), peer.trimmed(first, TRIM_SIZES[size]), last)
    peer.audit()
    peer.send(first.but(rtx=True), middle.but(rtx=True))


@exercises("MRC-6.2.3-3", "MRC-7.5.3-1")
def test_a_trimmed_packet_gets_no_semantic_checks(peer: RequestorPeer) -> None:
    (only,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(only.but(r_key=peer.unused_r_key(only.r_key)), 256))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-6.2.3-3")
def test_a_trim_may_leave_the_ip_length_stale(peer: RequestorPeer) -> None:
    (only,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(only, 200, stale_length=True))
    peer.audit()
    peer.send(only.but(rtx=True))


def _stay_silent(peer: ResponderPeer, timeouts: int) -> None:
    """Has one packet sent, and gives no feedback until it has timed out that many times or retries stop."""
    (copy,) = peer.request()
    track = peer.scoreboard.tracks[copy.index]
    for number in range(timeouts + MOST_EARLY_COPIES):
        if track.timeouts >= timeouts or not await_timeout(peer, number):
            return


@exercises("MRC-7.4.1-1", "MRC-7.4.2-1", "MRC-7.4.4-1", "MRC-7.4.4-12", once=True)
def test_linear_retries(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, linear_retries=7)
    _stay_silent(peer, 6)


@exercises("MRC-7.4.2-2", once=True)
@pytest.mark.parametrize("linear", [0, 2])
def test_exponential_retries(peer: ResponderPeer, linear: int) -> None:
    connect_with_a_short_timer(peer, linear_retries=linear)
    _stay_silent(peer, linear + (4 if peer.real_time else 7))


@exercises("MRC-7.4.2-2", "MRC-7.4.2-4", once=True, fixed_wait=True)
def test_the_wait_stops_doubling_and_retry_goes_on(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.SKIP_IDLE_TIME)
    peer.connect(evs=peer.controller.spraying(2), timeout=MAX_TIMEOUT - 3, linear_retries=1)
    _stay_silent(peer, ENDLESS_RETRIES + 10)
    peer.insist("MRC-7.4.2-2", "MRC-7.4.2-4", otherwise="it held its data once every EV had timed out")


@exercises("MRC-7.4.2-3", once=True)
@pytest.mark.parametrize(("linear", "exponential"), [(0, 0), (3, 0), (0, 2), (2, 2)])
def test_retries_run_out(peer: ResponderPeer, linear: int, exponential: int) -> None:
    connect_with_a_short_timer(peer, linear_retries=linear, exponential_retries=exponential)
    peer.request()
    for number in range(linear + exponential + 2 + MOST_EARLY_COPIES):
        began = peer.now()
        while peer.now() - began < longest_wait(peer.scoreboard, number + 1) and not (
            peer.responder.fresh or peer.responder.failed
        ):
            peer.session.wire.wait(peer.sent.attributes.wait_ns(), lambda: peer.responder.fresh)
            peer.session.poll_until(lambda: True)
        if not peer.responder.take_fresh():
            break
    peer.audit()


@exercises("MRC-7.4.1-2", once=True)
def test_two_qps_keep_different_timeouts(peer: ResponderPeer) -> None:
    apart = int(peer.profile.timing.timer_lateness).bit_length()
    slow = peer.another()
    connect_with_a_short_timer(peer, linear_retries=7)
    connect_with_a_short_timer(slow, longer_by=apart, linear_retries=7)
    for each, timeouts in ((peer, 3), (slow, 2)):
        _stay_silent(each, timeouts)
        each.deliver(*each.responder.withheld.values())
    peer.insist("MRC-7.4.1-2", otherwise="the test bed's latency hid the difference between the timers")


@exercises("MRC-7.4.1-1", once=True)
def test_a_timer_runs_out_while_another_qps_long_one_is_running(peer: ResponderPeer) -> None:
    slow = peer.another()
    slow.connect()
    slow.request()
    connect_with_a_short_timer(peer, linear_retries=7)
    _stay_silent(peer, 2)
    for each in (peer, slow):
        each.deliver(*each.responder.withheld.values())
    peer.insist("MRC-7.4.1-1", otherwise=_BEFORE_THE_TIMER)


@exercises("MRC-6.2.3-1", once=True)
@pytest.mark.parametrize("lost", [1, 3, 6])
def test_the_tail_of_a_message_is_lost_twice(peer: ResponderPeer, lost: int) -> None:
    connect_with_a_short_timer(peer)
    lose_at_the_tail(peer, lost, 2)
    peer.audit()
    peer.insist("MRC-6.2.3-1", otherwise=_BEFORE_THE_TIMER)


@exercises("MRC-6.2.3-1", once=True)
def test_the_tail_is_lost_and_sacks_name_earlier_packets(peer: ResponderPeer) -> None:
    """A negative ack_psn_offset that is taken for a positive one acknowledges a packet that was lost."""
    connect_with_a_short_timer(peer, linear_retries=7)
    arrived = peer.request(5)[:3]
    for copy in arrived:
        peer.responder.receive(copy)
    peer.send(*(peer.inbox.sack(copy) for copy in arrived))
    peer.wait(shortest_wait(peer.scoreboard, 0) // 2)
    peer.responder.take_fresh()
    peer.complete()
    peer.audit()
    peer.insist("MRC-6.2.3-1", otherwise=_BEFORE_THE_TIMER)


@exercises("MRC-6.2.3-1", once=True)
@pytest.mark.parametrize("sacks", ["sacks_too", "ack_alone"])
def test_feedback_is_lost(peer: ResponderPeer, sacks: str) -> None:
    connect_with_a_short_timer(peer)
    copies = peer.request(3)
    for copy in copies:
        peer.responder.receive(copy)
    if sacks == "ack_alone":
        peer.send(peer.inbox.sack(copies[-1]))
    peer.wait(shortest_wait(peer.scoreboard, 0) // 2)
    peer.responder.take_fresh()
    peer.serve(peer.all_acknowledged)
    peer.audit()
    peer.insist("MRC-6.2.3-1", otherwise=_BEFORE_THE_TIMER)


@exercises("MRC-7.4.2-4", once=True)
def test_endless_retry_outlasts_many_nacks(peer: ResponderPeer) -> None:
    (copy,) = peer.request()
    for _ in range(ENDLESS_RETRIES + 15):
        copy = refuse_and_await(peer, copy, NackReason.TRIMMED_LASTHOP)


@exercises("MRC-6.2.3-2", once=True)
def test_a_hole_is_filled_before_the_timer(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, longer_by=5, peer_mpr=mpr_to_find_a_loss(peer))
    send_beyond_holes(peer, {2}, mpr_to_find_a_loss(peer) * MPR_UNIT + 8)  # past the window's edge
    if not peer.serve(lambda: peer.judged("MRC-6.2.3-2")):
        peer.audit(patiently=True)  # A device that took the hole for delivered never sends it again.
    peer.insist("MRC-6.2.3-2", otherwise="the timer ran out too soon to tell; raise timing.short_timeout")


@exercises("MRC-7.4.2-3", once=True)
def test_an_acknowledged_packet_leaves_no_timer_behind(peer: ResponderPeer) -> None:
    """With no retry allowed, a timer that was not cancelled ends the connection at the next write."""
    connect_with_a_short_timer(peer, longer_by=4, linear_retries=0, exponential_retries=0)
    peer.deliver(*peer.request(2))
    peer.wait(longest_wait(peer.scoreboard, 0))
    peer.audit()
    if peer.responder.failed:
        peer.cannot(_SLOWER_THAN_THE_TIMER)
    peer.post()
    peer.deliver(*peer.wait_for(within=peer.pace.settle_ns))
    peer.session.poll_until(lambda: True)
    peer.finish()
    peer.insist("MRC-7.4.2-3", otherwise=_SLOWER_THAN_THE_TIMER)
