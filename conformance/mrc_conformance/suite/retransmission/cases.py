"""Retransmission after NACKs and SACKs: the cases."""

import pytest

from mrc_conformance.judge.trackers.requestor.timers import MOST_EARLY_COPIES, longest_wait, shortest_wait
from mrc_conformance.suite.retransmission.rules import ENOUGH_REORDERED, REORDERED_BY_NS
from mrc_conformance.suite.shared.crossings import every_two_setbacks, set_back_twice
from mrc_conformance.suite.shared.requestor_steps import (
    STOPS_EARLY,
    await_timeout,
    connect_with_a_short_timer,
    fill_hole,
    mpr_to_find_a_loss,
    packets_after_the_first_write,
    refuse_and_await,
    send_beyond_holes,
)
from mrc_conformance.suite.shared.rig import CwndRig
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.constants import ENDLESS_RETRIES, NackReason
from mrc_spec.device import Capability, CcProfile, Refusal, Setting
from mrc_spec.psn import MPR_UNIT

_NO_RETRANSMISSION = "the device probes a silent peer, and does not send the packet again"
_RETRIABLE = [reason for reason in NackReason if reason is not NackReason.UNEXP_EVENT]
_DEPTH = 8  # packets that overtake the late one; a small fraction of any bandwidth-delay product
_ROUND_TRIP_NS = 10_000


@exercises("MRC-7.4.4-7", "MRC-7.5.3-2", "MRC-6.2.2-1")
def test_each_mandatory_reason_can_be_sent(peer: RequestorPeer) -> None:
    for refusal in (Refusal.NO_BITMAP, Refusal.NO_PKT_BUFFER, Refusal.NO_RESOURCE, Refusal.PSN_OOR_WINDOW):
        (packet,) = peer.singles(1, ack_request=True)
        peer.hooks.have_refused(packet, refusal)
        peer.ask_state()
        peer.send(packet.but(rtx=True))
    # UNEXP_EVENT comes last, since the device may end the connection when it sends one.
    peer.hooks.have_refused(peer.singles(1)[0], Refusal.UNEXP_EVENT)


@exercises("MRC-7.4.4-10")
@pytest.mark.parametrize("service_time", [False, True], ids=["plain", "service_time"])
def test_a_sack_returns_its_triggers_timestamp(peer: RequestorPeer, service_time: bool) -> None:
    peer.connect(peer_service_time=service_time)
    for packet, tsr in zip(peer.singles(4, ack_request=True), (0, 1, 0, 1), strict=True):
        peer.send(packet.but(tsr=tsr))
        peer.wait_for_sack(cack=packet)


@exercises("MRC-7.4.4-5")
def test_an_unexpected_event_ends_the_connection(peer: ResponderPeer) -> None:
    for packets in (1, 2, 1):
        peer.post(packets)
    _, failing, *_ = packets_after_the_first_write(peer)
    peer.audit()
    peer.send(peer.inbox.nack(failing, NackReason.UNEXP_EVENT))


@exercises("MRC-7.4.4-8", once=True)
def test_a_nack_sets_the_timer_back(peer: ResponderPeer) -> None:
    _nack_after_backoff(peer, late=False)


@exercises("MRC-7.4.4-8", once=True)
def test_a_nack_comes_just_before_the_timer_would_run_out(peer: ResponderPeer) -> None:
    """A device that leaves the old timer running sends the packet again too soon."""
    _nack_after_backoff(peer, late=True)


def _nack_after_backoff(peer: ResponderPeer, *, late: bool) -> None:
    connect_with_a_short_timer(peer, evs=32, linear_retries=5)
    (copy,) = peer.request()
    track, number = peer.scoreboard.tracks[0], 0
    while (
        shortest_wait(peer.scoreboard, track.timeouts) <= 2 * longest_wait(peer.scoreboard, 0)
        and number < ENDLESS_RETRIES
    ):
        copy, number = await_timeout(peer, number) or peer.cannot(_NO_RETRANSMISSION), number + 1
    if late:
        peer.wait(shortest_wait(peer.scoreboard, track.timeouts) - shortest_wait(peer.scoreboard, 0) // 2)
    if not peer.refuse(copy, NackReason.TRIMMED):
        peer.cannot("the NACK drew no retransmission")
    for _ in peer.until_judged("MRC-7.4.4-8", rounds=2 + MOST_EARLY_COPIES, otherwise=_NO_RETRANSMISSION):
        await_timeout(peer, 0)  # The first few retransmissions may come from fast loss detection.


@exercises("MRC-7.4.4-6", "MRC-7.4.4-5", once=True)
def test_all_seven_reasons(peer: ResponderPeer) -> None:
    for reason in _RETRIABLE:
        peer.deliver(refuse_and_await(peer, peer.request()[0], reason))
    peer.audit()
    peer.send(peer.inbox.nack(peer.request()[0], NackReason.UNEXP_EVENT))


@exercises("MRC-7.4.4-3", once=True)
@pytest.mark.parametrize("reason", _RETRIABLE, ids=lambda reason: reason.name.lower())
def test_one_packet_is_refused_within_the_limit(peer: ResponderPeer, reason: NackReason) -> None:
    peer.connect(linear_retries=3, exponential_retries=2)
    (copy,) = peer.request()
    for _ in range(4):
        copy = refuse_and_await(peer, copy, reason)


@exercises("MRC-7.4.4-4", "MRC-6.2.4-2", once=True)
@pytest.mark.parametrize("reason", _RETRIABLE, ids=lambda reason: reason.name.lower())
@pytest.mark.parametrize(("linear", "exponential"), [(2, 0), (1, 3)])
def test_nacks_use_up_the_retries(
    peer: ResponderPeer, reason: NackReason, linear: int, exponential: int
) -> None:
    peer.connect(linear_retries=linear, exponential_retries=exponential)
    peer.post()
    peer.post()
    copy, *_ = peer.collect()
    for _ in range(linear + exponential + 1):
        peer.send(peer.inbox.nack(copy, reason))
        peer.session.poll_until(lambda: peer.responder.fresh or peer.responder.failed)
        again = [each for each in peer.responder.take_fresh() if each.index == copy.index]
        if not again:
            break
        copy = again[0]
    peer.audit(patiently=not peer.responder.failed)
    peer.insist(
        "MRC-7.4.4-4", otherwise="the device does not send a NACKed packet again while another is in flight"
    )


@exercises("MRC-7.4.4-9", once=True)
def test_a_retransmission_takes_another_ev(peer: ResponderPeer) -> None:
    peer.connect(evs=peer.controller.spraying(4))
    for number in range(48):
        # The lengths vary, so that a plain rotation sometimes comes back to the NACKed packet's EV.
        first, *others = peer.request(1 + number % 5)
        peer.deliver(refuse_and_await(peer, first, NackReason.TRIMMED_LASTHOP), *others)
    peer.insist("MRC-7.4.4-9", otherwise="the device uses one EV only")


@exercises("MRC-7.4.4-3", once=True)
def test_nacks_are_repeated_or_come_after_the_sack(peer: ResponderPeer) -> None:
    first, second = peer.request(2)
    peer.deliver(first)
    peer.send(peer.inbox.nack(first, NackReason.TRIMMED), peer.inbox.nack(second, NackReason.NO_RESOURCE))
    again = refuse_and_await(peer, second, NackReason.NO_RESOURCE)
    peer.settle()
    refuse_and_await(
        peer,
        max([again, *peer.responder.take_fresh()], key=lambda copy: copy.frame.number),
        NackReason.TRIMMED,
    )


@exercises("MRC-7.4.5-2", once=True)
def test_a_retransmission_is_lost_too(peer: ResponderPeer) -> None:
    peer.connect(peer_mpr=2 * mpr_to_find_a_loss(peer))
    sent, enough = peer.sent, peer.pace.loss_packets
    # A device that queues its writes gets one long write, which fills the PSN window at once. An earlier
    # hole holds the window still, so that filling it releases new packets after the retransmission.
    hole, earlier = (MPR_UNIT // 2, {0}) if peer.queues_writes else (1, set())

    def sent_again() -> bool:
        return sent.copies[hole] > 1

    peer.network.loses_probes = sent_again  # so that only SACKs can be the cause of a second retransmission
    while not sent.writes or not (sent_again() or sent.top >= enough or sent.backlog):
        send_beyond_holes(peer, {hole, *earlier}, 16)
    peer.serve(sent_again)
    peer.deliver(*(copy for index, copy in peer.responder.withheld.copy().items() if index in earlier))
    send_beyond_holes(peer, {hole}, enough)
    peer.idle(peer.pace.settle_ns)
    peer.settle()
    peer.insist("MRC-7.4.5-2", otherwise="SACKs drew no retransmission, or too few packets followed it")


@exercises("MRC-7.4.5-1", once=True)
def test_packets_are_a_little_out_of_order(peer: ResponderPeer) -> None:
    why = "a software tester's round trip is so long that a late packet may fairly be taken for lost"
    for _ in peer.until_judged("MRC-7.4.5-1", rounds=2 * ENOUGH_REORDERED, otherwise=why):
        late, *early = peer.request(1 + _DEPTH)
        peer.wait(peer.pace.settle_ns if peer.real_time else _ROUND_TRIP_NS)
        peer.deliver(*early, ack=False)
        peer.wait(0 if peer.real_time else REORDERED_BY_NS)
        peer.deliver(late)
        peer.serve_until_silent()


@exercises("MRC-7.4.4-11", "MRC-7.5-1", once=True)
def test_the_window_fills_and_moves(peer: ResponderPeer) -> None:
    window = peer.declared.nearest_mpr(1) * MPR_UNIT
    peer.connect(send_psn=(1 << 24) - window // 2)
    send_beyond_holes(peer, {0, 5}, window + 16)
    fill_hole(peer, 0, 0)
    peer.serve_until_silent()
    peer.insist("MRC-7.4.4-11", otherwise=STOPS_EARLY)


@exercises("MRC-7.4.4-13", "MRC-7.4.4-2", once=True)
def test_retransmissions_wait_for_room_and_are_cancelled(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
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


@exercises("MRC-7.4.4-1", "MRC-7.4.4-12", once=True)
@every_two_setbacks
@pytest.mark.parametrize("kind", ["plain", "immediate"])
def test_one_packet_is_set_back_twice(peer: ResponderPeer, kind: str, first: str, second: str) -> None:
    if kind == "immediate":
        peer.needs_immediates()
    set_back_twice(peer, first, second, immediate=kind == "immediate")


@exercises("MRC-7.4.4-3", once=True)
def test_nacks_under_nscc_that_cannot_be_timed(peer: ResponderPeer) -> None:
    """Without timestamps, a NACK for a third or later copy gives no round-trip sample (§8.5)."""
    peer.controller.needs(Capability.NSCC)
    peer.connect(cc=CcProfile())
    if peer.declared.settings[Setting.TIMESTAMPS] != "fixed":
        peer.session.configure(Setting.TIMESTAMPS, 0, peer.sent.qpn)
    (copy,) = peer.request()
    for reason in (NackReason.TRIMMED, NackReason.NO_RESOURCE) * 2:
        copy = refuse_and_await(peer, copy, reason)
