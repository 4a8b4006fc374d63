"""Round trips from stored send times (§7.5.5.8, §8.4).

A sample shows only in what it does: marked SACKs shrink the window if it is over the target, and not
otherwise. Each rule sets a trial against a control, so that a device is not blamed here for its NSCC.
"""

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import RoundEnded
from mrc_conformance.judge.trackers.requestor.rounds import Delay, Disguise, Signal
from mrc_conformance.suite.rules.requestor.congestion import trend_of

JUNK_TRIALS = 4  # a quarter of the timestamp's range apart


def _controls_held(seen: RoundEnded) -> bool:
    """Neither marks alone shrink it, nor a long wait alone, which a device may take for a loss."""
    return all(seen.sender.scene.held(each) for each in (Signal(True, Delay.FAST), Signal(False, Delay.SLOW)))


@rule("MRC-8.4-2", RoundEnded)
def the_timestamp_field_is_no_send_time(seen: RoundEnded) -> Outcome:
    signal, scene = Signal(True, Delay.FAST, Disguise.JUNK), seen.sender.scene
    if not trend_of(seen, signal):
        return None
    held = scene.held(signal)
    control = held or scene.held(Signal(True, Delay.FAST))
    if control and any(trend.shrank for trend in scene.trials_of(signal)):
        return Broken(
            "it sends no timestamps, yet SACK.tx_timestamp decides whether marks shrink its window",
            "the same window whatever the field holds",
        )
    return MET if scene.marks_work and len(held) >= JUNK_TRIALS else None


@rule("MRC-7.5.5.8-3", RoundEnded)
def service_time_comes_off_the_round_trip(seen: RoundEnded) -> Outcome:
    signal, scene = Signal(True, Delay.FAST, Disguise.SERVICE_TIME), seen.sender.scene
    if not (trend := trend_of(seen, signal)):
        return None
    if trend.shrank and _controls_held(seen):
        return Broken(
            "marks shrank the window, though all of the delay was reported as service time", "the same window"
        )
    return MET if scene.marks_work and trend in scene.held(signal) else None


@rule("MRC-7.5.5.8-1", RoundEnded)
def service_time_is_not_for_the_responder_alone(seen: RoundEnded) -> Outcome:
    broken = objection(service_time_comes_off_the_round_trip(seen))
    return broken and Broken(
        f"it declares service time, but as a requestor {broken.message}", broken.expected
    )


@rule("MRC-8.4-3", RoundEnded)
def ambiguous_samples_are_dropped(seen: RoundEnded) -> Outcome:
    signal, scene = Signal(True, Delay.SLOW, Disguise.AMBIGUOUS), seen.sender.scene
    if not (trend := trend_of(seen, signal)):
        return None
    if trend.shrank and _controls_held(seen):
        return Broken(
            "SACKs without rtx, for packets that had been sent twice, gave samples that shrank the window",
            "the same window",
        )
    return MET if scene.marks_work and trend in scene.held(signal) else None
