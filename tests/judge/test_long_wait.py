from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from mrc_conformance.device.profile.model import Timing
from mrc_conformance.runner.options import Options
from mrc_conformance.tester import long_wait
from mrc_conformance.tester.case import TooSlow
from mrc_conformance.tools.selfcheck.trials import attached, run_cases

DURATION = 90 * 10**9


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(long_wait, "time", clock)
    return clock


def wait_out(clock, cost_of_step):
    wait, now = long_wait.LongWait(Timing(), 0, DURATION), 0
    while now < DURATION:
        stop = wait.next_stop(now)
        clock.seconds += cost_of_step(stop - now)
        now = stop
    return now


@pytest.mark.parametrize("steps_before", [0, 1, 2])
def test_one_pause_of_the_machine_does_not_end_a_wait(clock, steps_before):
    costs = chain(repeat(0.001, steps_before), [5], repeat(0.001))
    assert wait_out(clock, lambda nanoseconds: next(costs)) == DURATION


def test_a_slow_simulator_is_given_up_long_before_the_patience_is_spent(clock):
    with pytest.raises(TooSlow, match="patience_s"):
        wait_out(clock, lambda nanoseconds: nanoseconds / 1e9 * 100)
    assert clock.seconds < Timing().patience_s / 4


def test_a_busy_device_gets_the_same_verdict_on_a_slow_machine(clock):
    def slowly():
        clock.seconds += 0.01
        return clock.seconds

    clock.monotonic = slowly
    name = "the_wait_stops_doubling_and_retry_goes_on"
    with attached(Options(variants=("endpoint-requests-of-its-own",))) as (_, station):
        verdicts = [case.verdict for case in run_cases(station, lambda case: name in case.pattern)]
    assert verdicts == ["not-exercised"]
