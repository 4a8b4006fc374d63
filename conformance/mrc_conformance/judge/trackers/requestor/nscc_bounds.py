"""How far NSCC moves a window, given the parameters that the tester set (Ultra Ethernet 1.0.1 §3.6.13).

A step starts from a measured window, so errors do not add up. Increases reach the window late, so a step
that is not a decrease lies between two calm rounds, which flush what is pending. The gain of the
proportional increase cannot be set, so it has an upper bound only if the device declares its link's speed.
"""

from itertools import pairwise
from math import sqrt

from mrc_conformance.judge.trackers.requestor.nscc_parameters import (
    BDPS_IN_A_WINDOW,
    FAIR_GAIN,
    PROPORTIONAL_GAIN,
    REFERENCE_BDP,
    REFERENCE_DELAY,
)
from mrc_conformance.judge.trackers.requestor.rounds import (
    CONGESTED,
    SLACK_PACKETS,
    Delay,
    Round,
    Rounds,
    Signal,
    WindowStep,
)
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, TIMESTAMP_UNIT_NS

TRIMS, FAIR_INCREASE, PENALTY, DECREASE = "trims", "a fair increase", "a penalty", "a decrease"
MEASURED = TRIMS, FAIR_INCREASE, PENALTY, DECREASE
# These steps have only a lower bound, so reports do not plot them.
PROMPT_INCREASE, PROPORTIONAL_INCREASE, ONE_CUT = (
    "a fair increase so far",
    "a proportional increase",
    "one cut",
)
FAST_INCREASE, NO_FAST_INCREASE = "a fast increase", "a first round trip with no delay"
QUICK_ADAPT, AFTER_QUICK_ADAPT = "quick adapt", "two round trips of marks long after quick adapt"
ROUNDS_TO_DRAIN = 2  # Quick adapt may act once more in the first, and then disregard marks into the second.
SLACK_SHARE = 0.1  # of the change, since rounding is left open
_GAMMA = 0.8
_ADJUSTED_AFTER = 9  # packets, since growth is applied once more than eight have been delivered
_SLOWEST_LINK = 1 / 8  # bytes in a nanosecond
_PROPORTIONAL_AT_MOST = 4  # packets, where half the target delay gave under two
_MAX_MD_JUMP = 0.5
_SLOWEST_FILTER = 1 / 80  # the weight of one sample in the average delay


def step_ending(rounds: Rounds) -> WindowStep | None:
    """Returns the step that the latest round has ended, or None if its feedback was mixed."""
    profile, past = rounds.profile, rounds.past
    if profile.fi_scale is not None:
        return _with_no_delay(rounds, profile.fi_scale)
    if profile.eta is None or profile.target_delay is None:
        return None
    if rounds.base_in_doubt or len(past) < 3:
        return None
    if profile.quick_adapt:
        return _quick_adapt(rounds) or _after_quick_adapt(rounds, profile.eta)
    if not past[-1].sent:
        return None
    if past[-1].signal == CONGESTED:
        return _decrease(rounds, profile.eta)
    first, cause, last = past[-3], past[-2], past[-1]
    if last.signal == Signal(False, Delay.SLOW) and cause.is_calm and cause.sent and profile.fi:
        applied = max(last.delivered - _ADJUSTED_AFTER * rounds.packet, 0)
        grown = sqrt(last.before**2 + 2 * profile.fi * applied)
        return _step(PROMPT_INCREASE, last.before, last.after, grown, rounds.max_cwnd, rounds)
    if not (first.is_calm and first.sent and cause.full and last.is_calm):
        return None
    if not (moved := _moved_by(cause, rounds)):
        return None
    name, least, most = moved
    with_sacks = [each for each in (cause, last) if each.marks]
    if name not in (PENALTY, ONE_CUT):
        least += profile.eta * len(with_sacks)
    most += profile.eta * sum(_periods(each, rounds) for each in with_sacks)
    step = _step(name, cause.before, last.after, least, most, rounds)
    headroom = rounds.target_delay + profile.base_rtt - max(cause.samples, default=0)
    return step._replace(headroom=headroom) if name == PROPORTIONAL_INCREASE else step


def _delays(done: Round, rounds: Rounds) -> tuple[int, int] | None:
    """Returns the least and the most delay of a whole window of SACKs, over the shortest round trip yet."""
    if not (done.full and done.only_sacks and done.stamped and done.delivered >= done.before):
        return None
    return min(done.samples) - rounds.shortest_rtt, max(done.samples) - rounds.shortest_rtt


def _has_no_delay(done: Round, rounds: Rounds) -> bool:
    delays = _delays(done, rounds)
    return delays is not None and delays[1] <= TIMESTAMP_UNIT_NS and done.marks == {False}


def _is_clearly_delayed(done: Round, rounds: Rounds) -> bool:
    """Returns whether the round ends a fast increase: it has some delay and no mark, or much with marks."""
    delays, share = _delays(done, rounds), 1 / 4 if done.marks == {False} else 5 / 4
    return delays is not None and delays[0] >= share * rounds.target_delay


def _with_no_delay(rounds: Rounds, fi_scale: int) -> WindowStep | None:
    """The fast increase begins once a whole window has met no delay.

    Ultra Ethernet leaves open how small a delay counts as none. So the tester's round trip is under the base
    RTT, which the device then lowers to just that. Another round must show that the proportional increase is
    too small to matter.
    """
    past, last = list(rounds.past), rounds.past[-1]
    controls = [
        each
        for each in past
        if each.marks == {False}
        and _is_clearly_delayed(each, rounds)
        and max(each.samples) - rounds.shortest_rtt <= rounds.target_delay // 2
        and 2 * each.before <= rounds.max_cwnd
    ]
    slow_gain = controls and all(each.after <= each.before + rounds.packet for each in controls)
    base_is_lowered = rounds.shortest_rtt + last.lag < rounds.profile.base_rtt
    if not (slow_gain and base_is_lowered):
        return None
    unmarked = [each for each in past if False in each.marks]
    if len(unmarked) == 2 and last is controls[0] and _has_no_delay(unmarked[0], rounds):
        return _before_the_fast_increase(unmarked[0], rounds)
    if not _has_no_delay(last, rounds):
        return None
    previous, most = past[-2], last.before + _PROPORTIONAL_AT_MOST * rounds.packet
    if _is_clearly_delayed(previous, rounds):
        return _before_the_fast_increase(last, rounds)
    if not _has_no_delay(previous, rounds):
        return None
    # It begins once the bytes with no delay exceed the window, which has grown a little meanwhile.
    late = max(last.before - previous.delivered, 0) + SLACK_PACKETS * rounds.packet
    least = last.before + fi_scale * (last.delivered - late)
    return _step(FAST_INCREASE, last.before, last.after, least, most + fi_scale * last.delivered, rounds)


def _before_the_fast_increase(done: Round, rounds: Rounds) -> WindowStep:
    most = done.before + _PROPORTIONAL_AT_MOST * rounds.packet
    return _step(NO_FAST_INCREASE, done.before, done.after, 0, most, rounds)


def _are_an_interval_apart(in_turn: list[Round], rounds: Rounds) -> bool:
    """Returns whether an interval of quick adapt must have run out between each round and the next."""
    return all(
        later.began is not None and later.began - (earlier.ended + earlier.lag) >= rounds.interval
        for earlier, later in pairwise(in_turn)
    )


def _quick_adapt(rounds: Rounds) -> WindowStep | None:
    """Quick adapt sets the window to what the last interval delivered, and then disregards trims.

    It does that for as many bytes as were in flight at the cut. The step takes a calm round, one with a trim
    that delivers little within one interval, and one whose feedback comes in the next interval.
    """
    *earlier, calm, starved, cut = rounds.past
    if not calm.is_calm or any(each.marks and not each.only_sacks for each in earlier):
        return None
    if not (starved.trimmed and cut.full and _are_an_interval_apart([calm, starved, cut], rounds)):
        return None
    for each in (starved, cut):
        if each.marks != {True} or each.delay is not Delay.FAST or each.refused or any(each.penalties):
            return None
    slack = SLACK_PACKETS * rounds.packet
    achieved = starved.delivered + cut.delivered
    in_one_interval = starved.ended + starved.lag - (starved.began or 0) < rounds.interval
    still_open = starved.sent and 4 * starved.after >= 3 * rounds.max_cwnd
    draining = cut.trimmed + cut.delivered + slack <= cut.before
    if not (in_one_interval and still_open and draining and 8 * achieved < rounds.max_cwnd):
        return None
    # The SACK that begins an interval counts towards the one before.
    least = starved.delivered - starved.delivered // len(starved.samples) - slack
    if not cut.sent and cut.after >= least:
        return None  # The window may be well under what is outstanding.
    return WindowStep(QUICK_ADAPT, cut.before, cut.after, max(least, 0), achieved + slack)


def _after_quick_adapt(rounds: Rounds, eta: int) -> WindowStep | None:
    """Once all that was in flight at a cut has been answered, marked SACKs add eta again."""
    calm = list(rounds.past)[-ROUNDS_TO_DRAIN - 2 :]
    if not eta or len(calm) < ROUNDS_TO_DRAIN + 2 or not all(each.is_calm and each.sent for each in calm):
        return None
    if not _are_an_interval_apart(calm, rounds):
        return None
    before = calm[ROUNDS_TO_DRAIN].before
    return _step(AFTER_QUICK_ADAPT, before, calm[-1].after, before + eta, rounds.max_cwnd, rounds)


def _periods(done: Round, rounds: Rounds) -> int:
    """Returns how often something that happens at most once in a base RTT may have happened in a round."""
    return (done.ended + done.lag - (done.began or 0)) // rounds.profile.base_rtt + 1


def _step(cause: str, before: int, after: int, least: float, most: float, rounds: Rounds) -> WindowStep:
    least, most = (min(max(each, rounds.packet), rounds.max_cwnd) for each in (least, most))
    slack = SLACK_PACKETS * rounds.packet
    least -= slack + SLACK_SHARE * abs(least - before)
    most += slack + SLACK_SHARE * abs(most - before)
    return WindowStep(cause, before, after, max(least, 0), most)


def _moved_by(cause: Round, rounds: Rounds) -> tuple[str, float, float] | None:
    window, fi = cause.before, rounds.profile.fi
    if cause.lost or cause.refused or cause.late_nacks or cause.stale_sacks or cause.restore:
        return None
    if cause.trimmed:
        return None if cause.marks else (TRIMS, window - cause.trimmed, window - cause.trimmed)
    if cause.signal == Signal(False, Delay.SLOW) and fi is not None:
        grown = _byte_by_byte(cause, fi)
        return FAIR_INCREASE, grown, grown
    if cause.signal == Signal(False, Delay.SLOW) and rounds.link_scale:
        least, most = (FAIR_GAIN * rounds.link_scale * each for each in _mtus(rounds))
        return FAIR_INCREASE, _byte_by_byte(cause, least), _in_batches(cause, most, rounds)
    if cause.signal == Signal(False, Delay.FAST):
        return _proportional_increase(cause, rounds)
    if cause.signal == CONGESTED:
        return ONE_CUT, window * _strongest_cut(rounds) ** _periods(cause, rounds), window
    if (
        len(cause.samples) == 1
        and cause.marks == {True}
        and cause.delay is Delay.FAST
        and any(cause.penalties)
    ):
        # §7.5.1 has only the penalty's share taken off. Ultra Ethernet first cuts to what is in flight.
        most = window - max(cause.penalties) * cause.delivered / 128
        return PENALTY, most - cause.delivered, most
    return None


def _mtus(rounds: Rounds) -> tuple[int, int]:
    """Returns the least and the most that a device may take for the MTU in its gains."""
    return rounds.packet - LARGEST_NOMINAL_HEADERS, rounds.packet


def _byte_by_byte(cause: Round, gain: float) -> float:
    """Returns the window after a round in which each byte delivered adds gain / window."""
    return sqrt(cause.before**2 + 2 * gain * cause.delivered)


def _in_batches(cause: Round, gain: float, rounds: Rounds) -> float:
    """Returns the largest window after such a round. Growth that waits is divided by a smaller window."""
    window = float(cause.before)
    batch = _ADJUSTED_AFTER * rounds.packet if cause.in_order else max(cause.delivered, 1)
    for delivered in range(0, cause.delivered, batch):
        window += gain * min(batch, cause.delivered - delivered) / window
    return window


def _proportional_increase(cause: Round, rounds: Rounds) -> tuple[str, float, float] | None:
    base, target, packet = rounds.profile.base_rtt, rounds.target_delay, rounds.packet
    if 4 * (min(cause.samples) - base) < target:
        return None  # So small a delay may bring on the fast increase.
    least_gain, most_gain = (
        PROPORTIONAL_GAIN * (target + base - rtt) / REFERENCE_DELAY
        for rtt in (max(cause.samples) + cause.lag, min(cause.samples))
    )
    if rounds.profile.fi is not None:
        # A device may scale its gain from the largest window, from its link or from the fair increase.
        bdp = min(rounds.max_cwnd / BDPS_IN_A_WINDOW, _SLOWEST_LINK * base)
        scale = min(bdp / REFERENCE_BDP, rounds.profile.fi / FAIR_GAIN / packet)
        return PROPORTIONAL_INCREASE, _byte_by_byte(cause, least_gain * scale * packet), rounds.max_cwnd
    if rounds.link_scale is None:
        return None
    small, large = (rounds.link_scale * each for each in _mtus(rounds))
    most = _in_batches(cause, most_gain * large, rounds)
    return PROPORTIONAL_INCREASE, _byte_by_byte(cause, least_gain * small), most


def _strongest_cut(rounds: Rounds) -> float:
    base = rounds.profile.base_rtt
    return _factor(max(rounds.longest_rtt - base, base), rounds)  # A trim counts as a delay of one base RTT.


def _factor(delay: float, rounds: Rounds) -> float:
    """Returns what one decrease multiplies the window by, at this average delay."""
    return max(_MAX_MD_JUMP, 1 - _GAMMA * (1 - rounds.target_delay / max(delay, rounds.target_delay)))


def _least_average(earlier: list[Round], rounds: Rounds) -> float:
    """Returns the lowest that the average delay can be after these rounds, with the slowest filter."""
    average = 0.0
    for each in earlier:
        delay = min(each.samples) - rounds.profile.base_rtt if each.signal == CONGESTED else 0
        average += (delay - average) * (1 - (1 - _SLOWEST_FILTER) ** len(each.samples))
    return average


def _decrease(rounds: Rounds, eta: int) -> WindowStep | None:
    *earlier, previous, last = rounds.past
    if not previous.sent or not (previous.is_calm or previous.signal == CONGESTED):
        return None
    cuts = periods = _periods(last, rounds)
    if previous.signal == CONGESTED:
        # Packets that left before a cut in the previous round hide that cut.
        was_prompt = _least_average(earlier, rounds) > rounds.target_delay and _periods(previous, rounds) == 1
        cuts += 0 if was_prompt else _periods(previous, rounds)
    weakest = _factor(_least_average([*earlier, previous], rounds), rounds)
    least, most = last.before * _strongest_cut(rounds) ** cuts, last.before * weakest + eta * periods
    return _step(DECREASE, last.before, last.after, least, most, rounds)
