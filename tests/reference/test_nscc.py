"""NSCC against worked numbers: 100 Gb/s, a base RTT of 12 µs, 4096-byte packets, and trimming."""

import pytest

from mrc_reference.sending.in_flight import InFlight
from mrc_reference.sending.nscc import Nscc, Parameters, Signals
from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.device import CcProfile

US = 1000
MTU = 4096
PARAMETERS = Parameters.of(CcProfile(), MTU, 100, trimming=True)


def nscc(cwnd=100_000, parameters=PARAMETERS, **state):
    made = Nscc(parameters, now=0)
    vars(made).update(cwnd=cwnd, **state)
    return made


def sack(delay_us, *, marked=False, delivered=MTU, **signals):
    return Signals(delivered, marked, (12 + delay_us) * US, **signals)


def test_parameters():
    assert PARAMETERS.max_cwnd == 225_000
    assert PARAMETERS.target_delay == 9 * US
    assert PARAMETERS.alpha * US == pytest.approx(1365.33, abs=0.01)
    assert (PARAMETERS.fi, PARAMETERS.eta, PARAMETERS.fi_scale) == (20_480, pytest.approx(614.4), 0.25)


def test_without_trimming_the_target_is_the_base_and_delay_can_set_off_quick_adapt():
    without = Parameters.of(CcProfile(), MTU, 100, trimming=False)
    assert (without.target_delay, without.qa_threshold) == (12 * US, 48 * US)
    assert PARAMETERS.qa_threshold > 1 << 60


@pytest.mark.parametrize(("delay", "pending", "worth"), [(3, 33_554_432, 335.5), (10, 83_886_080, 838.9)])
def test_growth_without_a_mark(delay, pending, worth):
    control = nscc()
    control.on_sack(sack(delay), 90_000, now=1 * US)
    assert (control.cwnd, control.pending_growth) == (100_000, pytest.approx(pending))
    control.adjust(12 * US)
    assert control.cwnd == pytest.approx(100_000 + worth + 614.4, abs=0.1)


def test_more_than_eight_packets_adjust_without_eta():
    control = nscc()
    control.on_sack(sack(10, delivered=8 * MTU), 90_000, now=1 * US)
    assert control.cwnd == 100_000
    control.on_sack(sack(10, delivered=MTU), 90_000, now=2 * US)
    assert (control.cwnd, control.adjusted_at) == (pytest.approx(100_000 + 9 * 838.86, abs=0.1), 0)


@pytest.mark.parametrize(("average", "cwnd"), [(18, 60_000), (36, 50_000), (8, 100_000)])
def test_the_average_decides_the_decrease(average, cwnd):
    control = nscc(average_delay=average * US, adjusted_at=13 * US)
    control.on_sack(sack(max(average, 10), marked=True), 90_000, now=13 * US)
    assert control.cwnd == pytest.approx(cwnd)


def test_one_decrease_in_a_round_trip():
    control = nscc(average_delay=18 * US, adjusted_at=20 * US)
    for now in (13, 25):
        control.on_sack(sack(18, marked=True), 90_000, now=now * US)
    assert control.cwnd == pytest.approx(60_000)


def test_a_mark_with_little_delay_leaves_the_window():
    control = nscc(average_delay=36 * US, adjusted_at=13 * US)
    control.on_sack(sack(3, marked=True), 90_000, now=13 * US)
    assert (control.cwnd, control.pending_growth) == (100_000, 0)


def test_fast_increase_follows_a_window_without_queueing():
    control = nscc(unqueued_bytes=100_000 - MTU + 1)
    control.on_sack(sack(0), 90_000, now=1 * US)
    assert (control.cwnd, control.pending_growth) == (100_000 + MTU / 4, 0)
    control.on_sack(sack(3), 90_000, now=2 * US)
    assert (control.fast, control.unqueued_bytes) == (False, 0)


def test_penalty_and_restore():
    control = nscc()
    control.on_sack(sack(3, penalty=64), 80_000, now=1 * US)
    assert (control.saved_cwnd, control.cwnd, control.pending_growth) == (100_000, 77_952, 0)
    control.on_sack(sack(3, marked=True), 70_000, now=2 * US)
    assert (control.saved_cwnd, control.cwnd) == (100_000, 77_952)
    control.on_sack(sack(3, marked=True, restore=True), 70_000, now=3 * US)
    assert (control.saved_cwnd, control.cwnd) == (0, 100_000)


@pytest.mark.parametrize(("achieved", "cwnd"), [(28_124, 28_124), (28_125, 100_000 - 2 * MTU), (0, MTU)])
def test_quick_adapt_needs_under_an_eighth(achieved, cwnd):
    control = nscc()
    control.on_nack(MTU, None, 90_000, now=0, trimmed=True)  # which only starts the clock
    assert control.cwnd == 100_000 - MTU
    control.achieved = achieved
    control.on_nack(MTU, None, 90_000, now=21 * US, trimmed=True)
    assert control.cwnd == cwnd


def test_marks_are_disregarded_while_the_old_window_drains():
    control = nscc(bytes_to_ignore=2 * MTU, average_delay=18 * US, adjusted_at=20 * US, interval_ends=99 * US)
    control.on_sack(sack(18, marked=True), 90_000, now=20 * US)
    assert control.cwnd == 100_000
    control.on_sack(sack(18, marked=True), 90_000, now=21 * US)
    assert control.cwnd == pytest.approx(60_000)


def test_other_nacks_and_inferred_losses():
    control = nscc()
    control.on_nack(MTU, None, 90_000, now=0, trimmed=False)
    assert control.cwnd == 100_000
    control.on_loss(MTU)
    assert (control.cwnd, control.armed) == (100_000 - MTU, False)


def test_an_unusable_sample_stops_after_the_penalty():
    control = nscc(average_delay=36 * US)
    control.on_sack(Signals(MTU, True, None), 90_000, now=50 * US)
    assert (control.cwnd, control.achieved) == (100_000, MTU)


def test_a_lower_base_lowers_the_ceiling_and_clips_only_at_an_adjustment():
    control = nscc(cwnd=225_000)
    control.on_sack(sack(-4, marked=True), 90_000, now=1 * US)
    assert (control.base_rtt, control.max_cwnd, control.cwnd) == (8 * US, 150_000, 225_000)
    control.adjust(12 * US)
    assert control.cwnd == 150_000


def sent(in_flight, number):
    flight = Flight(number, None, size=1024, transmissions=1)
    in_flight.on_sent(flight)
    return flight


def test_a_cancelled_retransmission_comes_out_of_flight_once():
    in_flight = InFlight()
    late, _ = sent(in_flight, 0), sent(in_flight, 1)
    late.waiting = True
    in_flight.release(late)
    assert in_flight.bytes == 1024
    in_flight.on_delivered(late)
    in_flight.on_counter(4)
    assert in_flight.bytes == 1024


def test_the_counter_wraps_and_never_goes_back():
    in_flight = InFlight()
    in_flight.prev_rcvd_bytes = psn.MODULUS - 4
    for number in range(4):
        sent(in_flight, number)
    left = []
    for counter in (4, 0, psn.MODULUS - 4, 8):
        in_flight.on_counter(counter)
        left.append(in_flight.bytes)
    assert left == [2048, 2048, 2048, 1024]
