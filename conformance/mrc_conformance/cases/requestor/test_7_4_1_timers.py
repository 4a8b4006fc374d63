"""§7.4.1 and §7.4.2: the timer, with one packet outstanding and a silent peer; and what only it recovers."""

import pytest

from mrc_conformance.cases.requestor.steps import await_timeout, connect_with_a_short_timer
from mrc_conformance.judge.trackers.requestor.timers import MOST_EARLY_COPIES, longest_wait, shortest_wait
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import ENDLESS_RETRIES, MAX_TIMEOUT, NackReason
from mrc_spec.device import Hook

_BEFORE_THE_TIMER = "the device recovered by other means than its timer"
_NO_RETRANSMISSION = "the device probes a silent peer, and does not send the packet again"


def _stay_silent(peer: ResponderPeer, timeouts: int) -> None:
    (copy,) = peer.request()
    track = peer.sender.tracks[copy.index]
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


@exercises("MRC-7.4.2-2", "MRC-7.4.2-4", once=True)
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
    sender = peer.sender
    for number in range(linear + exponential + 2 + MOST_EARLY_COPIES):
        began = peer.now()
        while peer.now() - began < longest_wait(sender, number + 1) and not (
            peer.responder.fresh or sender.failed
        ):
            peer.session.wire.wait(sender.attributes.wait_ns(), lambda: peer.responder.fresh)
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


@exercises("MRC-7.4.4-8", once=True)
def test_a_nack_sets_the_timer_back(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, evs=32, linear_retries=5)
    (copy,) = peer.request()
    track, number = peer.sender.tracks[0], 0
    while (
        shortest_wait(peer.sender, track.timeouts) <= 2 * longest_wait(peer.sender, 0)
        and number < ENDLESS_RETRIES
    ):
        copy, number = await_timeout(peer, number) or peer.cannot(_NO_RETRANSMISSION), number + 1
    if not peer.refuse(copy, NackReason.TRIMMED):
        peer.cannot("the NACK drew no retransmission")
    for _ in peer.until_judged("MRC-7.4.4-8", rounds=2 + MOST_EARLY_COPIES, otherwise=_NO_RETRANSMISSION):
        await_timeout(peer, 0)  # The first few may be early ones, by fast loss detection.


def _lose_at_the_tail(peer: ResponderPeer, lost: int, times: int) -> None:
    sender = peer.sender
    peer.network.loses = lambda copy: (
        copy.index >= sender.posted - lost and sender.tracks[copy.index].copies <= times
    )
    peer.network.loses_probes = lambda: peer.now() - sender.last_activity < shortest_wait(sender, 0)
    peer.transfer(6)


@exercises("MRC-6.2.3-1", once=True)
@pytest.mark.parametrize("lost", [1, 3, 6])
def test_the_tail_of_a_message_is_lost_twice(peer: ResponderPeer, lost: int) -> None:
    connect_with_a_short_timer(peer)
    _lose_at_the_tail(peer, lost, 2)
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
    peer.wait(shortest_wait(peer.sender, 0) // 2)
    peer.responder.take_fresh()
    peer.serve(peer.all_acknowledged)
    peer.audit()
    peer.insist("MRC-6.2.3-1", otherwise=_BEFORE_THE_TIMER)


@exercises("MRC-7.5.3-9", once=True)
def test_the_peer_sends_no_trim_nacks(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, peer_trim_nack=False)
    _lose_at_the_tail(peer, 1, 1)
    peer.network.loses = lambda copy: copy.index % 5 == 2 and not copy.packet.bth.rtx
    peer.transfer(peer.profile.limits.burst)
