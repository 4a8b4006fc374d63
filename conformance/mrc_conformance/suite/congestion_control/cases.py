"""NSCC, and responder flow control: the cases."""

from dataclasses import replace
from math import ceil

import pytest

from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.nscc_bounds import ROUNDS_TO_DRAIN
from mrc_conformance.judge.trackers.requestor.nscc_parameters import (
    BDPS_IN_A_WINDOW,
    PROPORTIONAL_GAIN,
    REFERENCE_BDP,
    REFERENCE_DELAY,
)
from mrc_conformance.judge.trackers.requestor.rounds import Delay
from mrc_conformance.suite.congestion_control.rules import JUNK_TRIALS, STARVED_ROUNDS, UNNAMED_PACKETS
from mrc_conformance.suite.interface.rules import MANY_QPS, MANY_QPS_MPR
from mrc_conformance.suite.shared.requestor_steps import NO_CONTROL, run_control_trials, run_trial
from mrc_conformance.suite.shared.rig import NO_LINK_SPEED, RTT_NOT_CONTROLLABLE, WINDOW, CwndRig
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.case import NotExercised
from mrc_spec import psn
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, RCVD_BYTES_UNIT, TIMESTAMP_UNIT_NS, NackReason
from mrc_spec.device import Capability, CcProfile, Hook

_UNMEASURED = (
    "the window did not reach max_cwnd, or the test bed's latency left the device's base RTT in doubt"
)
ROUNDS = 40
# The proportional increase follows the target delay. With a shorter one it would not add a packet in time.
_ROOM_TO_GROW_NS = 32_000
# This target keeps the proportional increase small beside the fast one.
_SHORT_TARGET_NS = 96 * TIMESTAMP_UNIT_NS


@exercises("MRC-7.5.1-1")
def test_flow_control_can_be_switched_off_on_one_qp(peer: RequestorPeer) -> None:
    if not peer.has(Capability.FLOW_CONTROL):
        peer.cannot("it takes flow_control, which the device or its profile does not declare")
    for each in (peer, peer.another()):
        each.hooks.set_penalty(127)
        each.ask_state()
    peer.hooks.switch_off_flow_control()
    peer.send(*peer.write())


@exercises("MRC-8.3.1-1", once=True)
def test_the_window_stops_at_its_ceiling(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
    rig.open()
    rig.round()
    peer.insist("MRC-8.3.1-1", otherwise=_UNMEASURED)


@exercises("MRC-8.3.1-2", once=True)
def test_rcvd_bytes_wraps(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.PRESET_COUNTERS)
    start = psn.MODULUS - 7 * WINDOW // 2 * (peer.pmtu + LARGEST_NOMINAL_HEADERS) // RCVD_BYTES_UNIT
    rig = CwndRig(peer, first=lambda: peer.preset_counters(rcvd_bytes=start))
    while peer.inbox.received.cack < 2 * WINDOW:
        rig.round(ack=False)  # This shows how far the device goes on SACKs alone.
    peer.responder.acknowledge()
    for _ in peer.until_judged("MRC-8.3.1-2", rounds=WINDOW, otherwise=_UNMEASURED):
        rig.round(ack=False)


@exercises("MRC-8.3.1-1", once=True)
def test_the_ceiling_holds_after_retransmissions_are_cancelled(peer: ResponderPeer) -> None:
    rig = CwndRig(peer, least_unit_ns=_ROOM_TO_GROW_NS)
    rig.open_calmly()
    trimmed = rig.held[: WINDOW // 3]
    rig.nack(trimmed, NackReason.TRIMMED_LASTHOP)
    rig.end_round()
    rig.sack(trimmed)  # as if the network had duplicated them before the trim
    rig.end_round()
    rig.open()
    rig.round()
    rig.round()
    peer.insist("MRC-8.3.1-1", otherwise=_UNMEASURED)


@exercises("MRC-8.4-1", once=True)
def test_stale_sacks_open_nothing(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
    rig.open()
    peer.responder.receive(rig.held[0])
    stale = peer.inbox.sack(rig.held[0])
    rig.round()
    rig.round()
    peer.send(stale, stale)
    rig.end_round()
    rig.round()
    peer.insist("MRC-8.4-1", otherwise=_UNMEASURED)


@exercises("MRC-8.4-4", once=True)
def test_one_sack_counts_more_packets_than_its_bitmap_holds(peer: ResponderPeer) -> None:
    """The first packet is late, and the SACKs for all but the last are lost."""
    rig = CwndRig(peer, window=psn.BITMAP_BITS + UNNAMED_PACKETS + 8, peer_mpr=2)
    rig.needs_a_full_window()
    rig.sack_together(rig.held[1:], penalty=0)
    rig.end_round()
    peer.insist("MRC-8.4-4", otherwise="something other than the congestion window held the device back")


@exercises("MRC-8.5-1", once=True)
def test_nacks_free_only_what_is_in_flight(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
    rig.open()
    rig.nack(rig.held[-6:], NackReason.NO_RESOURCE)
    rig.end_round()
    acknowledged = rig.held[:8]
    rig.round(ack=False)
    rig.nack(acknowledged, NackReason.NO_RESOURCE)
    rig.end_round()
    peer.insist("MRC-8.5-1", otherwise=_UNMEASURED)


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
    peer.audit(patiently=any(each.sent.backlog for each in peers))


_BEYOND_THE_WRAP = (
    "no breach showed, but a pass takes round trips shorter than the timestamp's wrap of 8.39 ms, "
    "which the tester cannot keep up on real interfaces"
)


@exercises("MRC-8.4-2", once=True)
def test_the_timestamp_field_holds_junk(peer: ResponderPeer) -> None:
    """SACK.tx_timestamp holds a clock that runs at a different offset in each trial.

    A device that reads the field as a send time sees a short delay in one trial and a long one in another.
    """
    run_trial(peer, lambda rig: rig.round(Delay.SLOW, marked=True))
    for number in range(JUNK_TRIALS):

        def one_round(rig: CwndRig, offset: int = number * WRAP_NS // JUNK_TRIALS) -> None:
            rig.peer.network.timestamp_field = lambda held: (
                (peer.now() - offset) % WRAP_NS // TIMESTAMP_UNIT_NS or 1
            )
            rig.round(Delay.FAST, marked=True)

        run_trial(peer, one_round)
    if not peer.judged("MRC-8.4-2"):
        # If every trial shrank the window, a field of zero is the control.
        run_trial(peer, lambda rig: rig.round(Delay.FAST, marked=True))
        run_trial(peer, one_round)
    if peer.real_time and not peer.judged("MRC-8.4-2"):
        raise NotExercised(_BEYOND_THE_WRAP)  # Another attempt would do no better.
    peer.insist("MRC-8.4-2", otherwise=NO_CONTROL)


@exercises("MRC-8.4-3", once=True)
def test_a_sack_for_the_original_follows_a_retransmission(peer: ResponderPeer) -> None:
    """In a second trial each packet goes three times, so that not even rtx says which copy is meant."""

    def one_round(rig: CwndRig, retransmissions: int) -> None:
        for _ in range(retransmissions):
            rig.nack(None, NackReason.NO_PKT_BUFFER)
            rig.end_round()
        rig.round(Delay.SLOW, marked=True, as_original=retransmissions == 1)

    run_control_trials(peer)
    run_trial(peer, lambda rig: one_round(rig, 1))
    run_trial(peer, lambda rig: one_round(rig, 2))
    peer.insist("MRC-8.4-3", otherwise=NO_CONTROL)


def _let_it_grow(peer: ResponderPeer, requirement: str, delay: Delay) -> CwndRig:
    """Runs unmarked round trips until the requirement is judged, shrinking the window if it lacks room."""
    rig = CwndRig(peer, least_unit_ns=_ROOM_TO_GROW_NS) if delay is Delay.FAST else CwndRig(peer)
    for _ in peer.until_judged(requirement, rounds=ROUNDS, otherwise=RTT_NOT_CONTROLLABLE):
        if 4 * len(rig.held) > 3 * WINDOW:
            rig.shrink()
        rig.round(delay)
    return rig


@exercises("MRC-8.2-1", once=True)
def test_no_mark_and_little_delay(peer: ResponderPeer) -> None:
    _let_it_grow(peer, "MRC-8.2-1", Delay.FAST)


@exercises("MRC-8.2-1", once=True)
def test_no_mark_and_a_third_of_the_target_delay(peer: ResponderPeer) -> None:
    """A second step, at five sixths of the target, should grow the window less."""
    rig = CwndRig(peer, window=2 * WINDOW, fair_increase=1, least_unit_ns=_ROOM_TO_GROW_NS)
    rig.open_calmly()
    for sixths in (2, 5):
        rig.nack(rig.held[WINDOW // 2 :], NackReason.TRIMMED_LASTHOP)
        rig.end_round()
        rig.above_base = rig.target_delay * sixths // 6
        for marked in (True, True, False, True):
            rig.round(marked=marked)
    peer.insist("MRC-8.2-1", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-1", once=True)
def test_the_window_and_its_gains_follow_from_the_link(peer: ResponderPeer) -> None:
    """The base RTT gives a default window of 120 packets, and the target a gain of 64 in a round trip."""
    window, gain = 5 * WINDOW, 64
    packet = peer.pmtu + LARGEST_NOMINAL_HEADERS
    bdp = window * packet / BDPS_IN_A_WINDOW
    gbps = peer.declared.link_gbps or peer.cannot(NO_LINK_SPEED)
    base = ceil(8 * bdp / gbps / TIMESTAMP_UNIT_NS) * TIMESTAMP_UNIT_NS
    headroom = round(gain / PROPORTIONAL_GAIN * REFERENCE_DELAY * REFERENCE_BDP / (gbps / 8 * base))
    by_default = CcProfile("nscc", base, headroom * 3 // 2, quick_adapt=False, eta=0)
    # A first QP shows that nothing but its congestion window would stop the device sooner.
    control = peer.another()
    CwndRig(
        control, window=round(BDPS_IN_A_WINDOW * gbps / 8 * base / packet), peer_mpr=2
    ).needs_a_full_window()
    control.close()
    rig = CwndRig(peer, peer_mpr=2, adjust=lambda _: by_default)
    rig.above_base = headroom // 2
    for marked in (True, False, True):
        rig.round(marked=marked)
    rig.nack(rig.held[2 * WINDOW :], NackReason.TRIMMED_LASTHOP)
    rig.end_round()
    for delay, marked in ((Delay.FAST, True), (Delay.SLOW, False), (Delay.FAST, True)):
        rig.round(delay, marked=marked)
    rig.round()
    rig.round(marked=True)
    peer.insist("MRC-8.2-1", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-8", once=True)
def test_no_mark_and_no_delay_at_all(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.FI_SCALE)
    if peer.real_time:
        peer.cannot("only virtual time can give round trips that are all alike")
    rig = CwndRig(
        peer, window=3 * WINDOW, adjust=lambda cc: replace(cc, fi_scale=1, target_delay=_SHORT_TARGET_NS)
    )
    rig.needs_a_full_window()
    # The device lowers its base RTT to this round trip, and so measures no delay if its own latency is short.
    no_delay = rig.base * 3 // 4 // TIMESTAMP_UNIT_NS * TIMESTAMP_UNIT_NS - rig.base
    rig.above_base = no_delay
    rig.round(marked=True)
    rig.nack(rig.held[WINDOW // 2 :], NackReason.TRIMMED_LASTHOP)
    rig.end_round()
    rig.round(marked=True)
    rig.round()
    rig.above_base += rig.target_delay // 3
    rig.round()
    rig.above_base = no_delay
    rig.round()
    rig.round()
    rig.round(Delay.SLOW, marked=True)
    rig.round()
    peer.insist("MRC-8.2-8", otherwise="the proportional increase hid the fast one, or the round trip varied")


@exercises("MRC-8.2-2", once=True)
def test_no_mark_and_much_delay(peer: ResponderPeer) -> None:
    _let_it_grow(peer, "MRC-8.2-2", Delay.SLOW).round(Delay.SLOW)


@exercises("MRC-8.2-3", once=True)
def test_marks_and_much_delay(peer: ResponderPeer) -> None:
    _shrink_by_marks(peer, CwndRig(peer))


@exercises("MRC-8.2-3", once=True)
@pytest.mark.parametrize("trimming", ["trimming", "no_trimming"])
def test_marks_and_much_delay_with_the_default_target(peer: ResponderPeer, trimming: str) -> None:
    rig = CwndRig(peer, trimming=trimming == "trimming", adjust=lambda cc: replace(cc, target_delay=None))
    _shrink_by_marks(peer, rig)


@exercises("MRC-8.2-3", once=True)
def test_one_round_trip_of_marks_and_delay_on_a_large_window(peer: ResponderPeer) -> None:
    """The window is large enough for the slowest filter to reach the target in one round trip."""
    rig = CwndRig(peer, window=4 * WINDOW)
    rig.needs_a_full_window()
    for delay in (Delay.FAST, Delay.FAST, Delay.SLOW, Delay.FAST):
        rig.round(delay, marked=True)
    _shrink_by_marks(peer, rig)


def _shrink_by_marks(peer: ResponderPeer, rig: CwndRig) -> None:
    for _ in peer.until_judged("MRC-8.2-3", rounds=ROUNDS, otherwise=RTT_NOT_CONTROLLABLE):
        if len(rig.held) < WINDOW // 2:
            rig.open()
        rig.round(Delay.SLOW, marked=True)


@exercises("MRC-8.2-3", once=True)
def test_marks_and_much_delay_after_quick_adapt(peer: ResponderPeer) -> None:
    rig = CwndRig(peer, quick_adapt=True, least_unit_ns=_ROOM_TO_GROW_NS)
    rig.open_calmly()
    _deliver_little(rig, trims=1)
    rig.open()
    _shrink_by_marks(peer, rig)


@exercises("MRC-8.2-4", once=True)
def test_marks_and_little_delay(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
    rig.open()
    for _ in peer.until_judged("MRC-8.2-4", rounds=ROUNDS, otherwise=RTT_NOT_CONTROLLABLE):
        rig.round(Delay.FAST, marked=True)


@exercises("MRC-8.2-5", once=True)
@pytest.mark.parametrize("disposition", ["trimmed", "trimmed_lasthop", "lost"])
def test_half_a_window_does_not_arrive(peer: ResponderPeer, disposition: str) -> None:
    rig = CwndRig(peer)
    rig.open()
    half = rig.held[: len(rig.held) // 2]
    rig.lose(half) if disposition == "lost" else rig.nack(half, NackReason[disposition.upper()])
    for _ in peer.until_judged(
        "MRC-8.2-5", rounds=6, otherwise=f"{RTT_NOT_CONTROLLABLE}, or the losses were found a few at a time"
    ):
        rig.round(marked=True)


@exercises("MRC-8.2-5", once=True)
def test_next_to_nothing_is_delivered(peer: ResponderPeer) -> None:
    _starve(peer, calm_rounds=0)


@exercises("MRC-8.2-5", once=True)
def test_next_to_nothing_is_delivered_after_a_calm_start(peer: ResponderPeer) -> None:
    _starve(peer, calm_rounds=2)


@exercises("MRC-8.2-5", once=True)
@pytest.mark.parametrize("trimming", ["trimming", "no_trimming"])
def test_little_is_delivered_with_no_sign_of_overload(peer: ResponderPeer, trimming: str) -> None:
    rig = CwndRig(peer, quick_adapt=True, trimming=trimming == "trimming")
    rig.open()
    _deliver_little(rig)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-5", once=True)
def test_little_is_delivered_long_after_quick_adapt_has_acted(peer: ResponderPeer) -> None:
    rig = CwndRig(peer, quick_adapt=True, least_unit_ns=_ROOM_TO_GROW_NS)
    rig.open_calmly()
    _deliver_little(rig, trims=1)
    rig.round(marked=True)
    rig.open()
    _deliver_little(rig)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-5", once=True)
def test_next_to_nothing_is_delivered_and_each_trim_follows_a_sack(peer: ResponderPeer) -> None:
    rig = CwndRig(peer, quick_adapt=True)
    rig.open_calmly()
    _deliver_little(rig, trims=STARVED_ROUNDS, packets=2)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-5", once=True)
def test_a_whole_window_is_trimmed_just_after_quick_adapt(peer: ResponderPeer) -> None:
    """Quick adapt's interval is the base RTT plus the target. They are equal here, so that both matter."""
    rig = CwndRig(
        peer,
        quick_adapt=True,
        window=4 * WINDOW,
        eta=6,
        adjust=lambda cc: replace(cc, target_delay=cc.base_rtt),
    )
    rig.needs_a_full_window()
    rig.open_calmly()
    rig.await_the_next_interval()
    for _ in range(10):
        rig.sack(rig.held[:1], marked=True)
        peer.wait(rig.base // 8)
    rig.nack(rig.held[:1], NackReason.TRIMMED_LASTHOP)
    rig.end_round()
    rig.await_the_next_interval()
    rig.sack(rig.held[:1], marked=True)
    rig.nack(rig.held[3:], NackReason.TRIMMED_LASTHOP)
    rig.end_round()
    for _ in range(ROUNDS_TO_DRAIN + 2):
        rig.await_the_next_interval()
        rig.round(marked=True)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


def _deliver_little(rig: CwndRig, trims: int = 0, packets: int = 1) -> None:
    """Delivers `packets` in each interval of quick adapt, and trims one after each of the first `trims`."""
    for number in range(STARVED_ROUNDS):
        rig.sack(rig.held[:packets], marked=True)
        if number < trims:
            rig.nack(rig.held[-1:], NackReason.TRIMMED_LASTHOP)
        rig.end_round()
        rig.await_the_next_interval()
    rig.round(marked=True)


def _starve(peer: ResponderPeer, calm_rounds: int) -> None:
    rig = CwndRig(peer, quick_adapt=True)
    rig.open()
    for _ in range(calm_rounds):
        rig.round(marked=True)
    for _ in range(STARVED_ROUNDS):
        rig.nack(rig.held[-1:], NackReason.TRIMMED)
        rig.sack(rig.held[:1], marked=True)
        rig.end_round()
        rig.await_the_next_interval()
    rig.round(marked=True)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-8.2-5", once=True)
def test_a_quarter_is_delivered_beside_a_trim(peer: ResponderPeer) -> None:
    rig = CwndRig(peer, quick_adapt=True)
    rig.open()
    for _ in range(STARVED_ROUNDS):
        rig.await_the_next_interval()
        for _ in range(WINDOW // 4):
            # The SACKs are spread out, so that an interval that is too short sees few of them.
            rig.sack(rig.held[:1], marked=True)
            peer.wait((rig.base + rig.target_delay) // 8)
        rig.nack(rig.held[-1:], NackReason.TRIMMED)
        rig.end_round()
    rig.await_the_next_interval()
    rig.round(marked=True)
    peer.insist("MRC-8.2-5", otherwise=RTT_NOT_CONTROLLABLE)


@exercises("MRC-7.5.1-2", once=True)
@pytest.mark.parametrize("penalty", [64, 127])
def test_a_round_trip_with_a_penalty(peer: ResponderPeer, penalty: int) -> None:
    rig = CwndRig(peer)
    rig.open()
    rig.round()
    rig.round(marked=True)  # This leaves no growth pending, which could hide the cut.
    rig.round(penalty=penalty)
    peer.insist("MRC-7.5.1-2", otherwise="the window never opened far enough to shrink")


@exercises("MRC-7.5.1-3", once=True)
def test_a_penalty_ends_with_restore(peer: ResponderPeer) -> None:
    rig = CwndRig(peer)
    rig.open()
    rig.round(marked=True)
    rig.round(penalty=127, restore=True)
    rig.round(marked=True, restore=True)
    peer.insist("MRC-7.5.1-3", otherwise="the penalty did not shrink the window")


@exercises("MRC-8.2-6")
def test_writes_under_nscc_are_ecn_capable(peer: ResponderPeer) -> None:
    peer.connect(cc=CcProfile())
    peer.transfer(3)


@exercises("MRC-8.2-7", once=True)
@pytest.mark.parametrize("eta", [0, 4])
def test_the_window_moves_by_nsccs_amounts(peer: ResponderPeer, eta: int) -> None:
    """A round trip of marks without delay follows each step, and shows where the window then is."""
    rig = CwndRig(peer, window=2 * WINDOW, fair_increase=12, eta=eta)
    rig.open_calmly()
    for _ in range(3):
        rig.nack(rig.held[-(len(rig.held) * 3 // 10) :], NackReason.TRIMMED)
        rig.end_round()
        rig.round(marked=True)
    for _ in range(3):
        rig.round(Delay.SLOW)
        rig.round(marked=True)
    rig.sack_together(rig.held[: len(rig.held) // 3], penalty=96)
    rig.end_round()
    rig.round(marked=True)
    rig.open()
    rig.round(marked=True)
    for _ in range(7):
        rig.round(Delay.SLOW, marked=True)
    peer.insist("MRC-8.2-7", otherwise=RTT_NOT_CONTROLLABLE)
