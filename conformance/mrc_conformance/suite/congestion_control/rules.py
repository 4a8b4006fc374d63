"""NSCC, and responder flow control: the rules.

A requestor's congestion window cannot be read directly. The tester answers one round trip at a time, and
takes as the window the bytes that are in flight when the requestor falls silent with data waiting.
Consecutive round trips with the same marks and delay form a trend, and the rules compare the window at its
two ends. A step is one round trip between two calm ones, and shows by how much the window moves.
"""

from itertools import pairwise

from mrc_conformance.judge.needs import BREACH_ANYWHERE
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import SackSeen
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.nscc_bounds import (
    AFTER_QUICK_ADAPT,
    FAST_INCREASE,
    MEASURED,
    NO_FAST_INCREASE,
    ONE_CUT,
    PROMPT_INCREASE,
    PROPORTIONAL_INCREASE,
    QUICK_ADAPT,
)
from mrc_conformance.judge.trackers.requestor.observations import Audited, Finished, RoundEnded, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.requestor.rounds import (
    CONGESTED,
    MATURE,
    NEUTRAL,
    SLACK_PACKETS,
    Delay,
    Round,
    Rounds,
    RttDistortion,
    Signal,
    Trend,
    WindowStep,
)
from mrc_conformance.suite.shared.progress import survives
from mrc_conformance.suite.shared.rounds import (
    controls_held,
    earlier_rounds,
    in_flight_is_known,
    in_packets,
    shrank_unprovoked,
    trend_of,
)
from mrc_spec.constants import TIMESTAMP_UNIT_NS

ROUNDS_TO_GROW = 8
SAMPLES_TO_SHRINK = 3 * MATURE
STARVED_ROUNDS = 3
UNNAMED_PACKETS = 16
_CLEAR_AND_SLOW = Signal(False, Delay.SLOW)
JUNK_TRIALS = 4  # Their timestamp fields lie a quarter of the field's range apart.


@rule("MRC-7.5.1-1", SackSeen, capture=BREACH_ANYWHERE)
def flow_control_can_be_switched_off(seen: SackSeen) -> Outcome:
    """Responder flow control must be switchable off for each QP on its own.

    On a QP where it is off, a SACK for any request sent after the change must have rcv_cwnd_pen 0, and a
    QP where it is still on must not lose the penalty that a test hook has set. A pass needs the QP to have
    shown a penalty, and that hook to be still in force.
    """
    connection, penalty = seen.connection, seen.sack.cc_state.rcv_cwnd_pen
    since = connection.hooks.flow_control_off_since
    if since is None and connection.hooks.penalty_shown and connection.hooks.penalty and not penalty:
        elsewhere = seen.context.flow_control_switched_off
        return (
            Violation(
                "switching flow control off on another QP ended this one's penalty too", "a penalty above 0"
            )
            if elsewhere
            else None
        )
    if since is None or seen.trigger is None or seen.trigger.number <= since:
        return None
    if penalty:
        return Violation(
            f"rcv_cwnd_pen is {penalty} on a QP with flow control switched off", "rcv_cwnd_pen 0"
        )
    return MET if connection.hooks.penalty and connection.hooks.penalty_shown else None


def _moved(seen: RoundEnded, trend: Trend) -> str:
    rounds = seen.rounds
    start, end = in_packets(rounds, trend.start), in_packets(rounds, trend.window)
    return f"the window went from {start} to {end} in {trend.rounds} round trips"


def _within_its_bounds(seen: RoundEnded, *causes: str) -> Outcome:
    step = seen.round.step
    if step is None or step.cause not in causes:
        return None
    if step.least <= step.after <= step.most:
        return MET
    before, after, least, most = (in_packets(seen.rounds, round(each)) for each in step[1:5])
    return Violation(f"{step.cause} took the window from {before} to {after}", f"between {least} and {most}")


def _grows(seen: RoundEnded, trend: Trend | None, circumstance: str) -> Outcome:
    """Judges a trend that should grow the window, unless the window began too near max_cwnd to show it."""
    if trend is None or 4 * trend.start > 3 * seen.rounds.max_cwnd:
        return None
    if trend.window >= trend.start + trend.packet:
        return MET
    return (
        Violation(f"{circumstance}, {_moved(seen, trend)}", "a larger window")
        if trend.rounds >= ROUNDS_TO_GROW
        else None
    )


@rule("MRC-8.2-1", RoundEnded)
def no_mark_and_little_delay_grow_the_window(seen: RoundEnded) -> Outcome:
    """With no ECN mark and a delay under the target, the congestion window should grow.

    It is a violation if the bytes in flight have not grown by one full packet after 8 such round trips in
    a row; the rate is not judged. The rule holds back if the window began above three quarters of
    max_cwnd, if something else limited the requestor, or if the delay that it saw is in doubt.
    """
    return _grows(seen, trend_of(seen, Signal(False, Delay.FAST)), "with no mark and no delay")


@rule("MRC-8.2-1", RoundEnded)
def the_increase_follows_the_headroom(seen: RoundEnded) -> Outcome:
    """With no ECN mark, the congestion window should grow with the delay's distance under the target.

    It is a violation to grow by less than NSCC's gain gives, scaled from max_cwnd, from the fair increase or
    from a link of 1 Gb/s, whichever is least. If max_cwnd and fi are left to their defaults and the device
    declares link_gbps, that speed bounds the growth on both sides. The tolerance and the reasons to hold back
    are those of MRC-8.2-7. The rule also holds back if the delay is under a quarter of the target.
    """
    outcome, step = _within_its_bounds(seen, PROPORTIONAL_INCREASE), seen.round.step
    # A bound that the window met before the step shows nothing.
    return outcome if step and step.least > step.before else violation_only(outcome)


def _gain(step: WindowStep, error: int) -> float:
    """Returns the growth in a round trip, as it would be with a window that stood still."""
    return ((step.after + error) ** 2 - (step.before - error) ** 2) / (2 * step.before)


def _with_its_headroom(step: WindowStep, rounds: Rounds) -> str:
    before, after = in_packets(rounds, step.before), in_packets(rounds, step.after)
    return f"from {before} to {after} at {step.headroom} ns under the target"


@rule("MRC-8.2-1", RoundEnded)
def less_headroom_gives_less_growth(seen: RoundEnded) -> Outcome:
    """With no ECN mark, the congestion window should grow more slowly as the delay nears the target.

    The rule compares two round trips of one QP. It is a violation if a third of the headroom or less gives
    over three quarters of the growth, with a packet allowed for at each measurement. It holds back if the
    window reached max_cwnd in the round trip with more headroom, and for the reasons of MRC-8.2-7.
    """
    step, rounds = seen.round.step, seen.rounds
    if step is None or step.cause != PROPORTIONAL_INCREASE:
        return None
    for wide in rounds.steps:
        if wide.headroom < 3 * step.headroom or wide.after >= rounds.max_cwnd - SLACK_PACKETS * rounds.packet:
            continue
        if 4 * _gain(step, -rounds.packet) > 3 * _gain(wide, rounds.packet):
            return Violation(
                f"the window went {_with_its_headroom(step, rounds)}, and {_with_its_headroom(wide, rounds)}",
                "less growth with less headroom",
            )
    return None


@rule("MRC-8.2-8", RoundEnded)
def the_fast_increase_follows_a_window_with_no_delay(seen: RoundEnded) -> Outcome:
    """Once a whole window has met no delay and no mark, each further byte should add fi_scale to the window.

    In the first such round trip it should grow by no more than the proportional increase. The tolerance is
    that of MRC-8.2-7. The rule needs reflected timestamps from a fine clock, a device whose latency does not
    vary, and a round trip which shows that the proportional increase adds under two packets.
    """
    if seen.context.facts.jitter_ns or seen.context.facts.real_time:
        return None
    if any(
        each.latest - each.earliest > TIMESTAMP_UNIT_NS for each in seen.sender.timestamps.clocks.values()
    ):
        return None
    return _within_its_bounds(seen, FAST_INCREASE) or violation_only(
        _within_its_bounds(seen, NO_FAST_INCREASE)
    )


@rule("MRC-8.2-2", RoundEnded)
def no_mark_and_much_delay_grow_it_fairly(seen: RoundEnded) -> Outcome:
    """With no ECN mark and a delay over the target, the congestion window should grow by the fair
    increase.

    It is a violation if the bytes in flight grow by more than three times the configured fair increase
    plus one packet for each round trip, or by less than one packet in 8 such round trips. Growth is not
    demanded of a window that began above three quarters of max_cwnd. The rule holds back unless the delay
    was surely at least 1.25 times the target and only the window limited the requestor.
    """
    trend, fair = trend_of(seen, _CLEAR_AND_SLOW), seen.rounds.profile.fi
    circumstance = "with no mark and a delay over the target"
    if trend and fair and trend.window - trend.start > (3 * fair + trend.packet) * trend.rounds:
        return Violation(
            f"{circumstance}, {_moved(seen, trend)}; the fair increase is {in_packets(seen.rounds, fair)}",
            f"about {in_packets(seen.rounds, fair)} more in each round trip",
        )
    return _grows(seen, trend, circumstance)


@rule("MRC-8.2-3", RoundEnded)
def marks_and_much_delay_shrink_it(seen: RoundEnded) -> Outcome:
    """With ECN marks and a delay over the target, the congestion window should shrink.

    It is a violation if the bytes in flight have not fallen by three full packets after 480 such SACKs in
    a row; the rate is not judged. The rule holds back for a window of under six packets, and unless the
    delay was surely at least 1.25 times the target and only the window limited the requestor.
    """
    trend = trend_of(seen, CONGESTED)
    if trend is None or not trend.can_shrink:
        return None
    if trend.shrank:
        return MET
    overdue = trend.samples >= SAMPLES_TO_SHRINK
    return (
        Violation(f"with marks and a delay over the target, {_moved(seen, trend)}", "a smaller window")
        if overdue
        else None
    )


@rule("MRC-8.2-3", RoundEnded)
def a_cut_follows_the_delay(seen: RoundEnded) -> Outcome:
    """One round trip of marks and delay should cut the congestion window by no more than that delay gives.

    This rule cannot pass, since a slow filter may not cut at all so soon. The tolerance and the reasons to
    hold back are those of MRC-8.2-7.
    """
    return violation_only(_within_its_bounds(seen, ONE_CUT))


@rule("MRC-8.2-4", RoundEnded)
def marks_and_little_delay_leave_it(seen: RoundEnded) -> Outcome:
    """With ECN marks and a delay under the target, the congestion window should not shrink, and it is a
    violation if the bytes in flight fall by three full packets.

    A pass needs the window to hold for at least 160 SACKs, and for twice as many as congestion was seen to
    need to shrink it. The rule holds back with quick adapt on, for a window of under six packets, if
    something else limited the requestor, or if the delay that it saw is in doubt.
    """
    trend = trend_of(seen, NEUTRAL)
    if trend is None or not trend.can_shrink or seen.rounds.profile.quick_adapt:
        return None
    if trend.shrank:
        return Violation(f"with marks and no delay, {_moved(seen, trend)}", "the same window")
    return MET if trend in seen.sender.shared.held(trend.signal) else None


def _before_a_calm_round(seen: RoundEnded) -> list[Round]:
    """Returns the earlier rounds, the latest first, if this round measured the window without moving it.

    That takes a whole window of marked SACKs with little delay. After any other round the list is empty.
    """
    return list(seen.rounds.past)[-2::-1] if seen.round.is_calm else []


def _intervals(seen: RoundEnded, *, with_trims: bool) -> list[Round]:
    """Returns the three rounds before a calm one, if each was an interval of quick adapt of that kind."""
    rounds, past = seen.rounds, _before_a_calm_round(seen)[:STARVED_ROUNDS]
    if not rounds.profile.quick_adapt or len(past) < STARVED_ROUNDS:
        return []
    if any(bool(each.trimmed) != with_trims for each in past):
        return []
    starts = [each.began or 0 for each in (seen.round, *past)]
    shortest = min(later - earlier for later, earlier in pairwise(starts))
    began_open = 4 * past[-1].before >= 3 * rounds.max_cwnd
    return past if began_open and shortest >= rounds.interval else []


@rule("MRC-8.2-5", RoundEnded)
def trims_and_losses_shrink_it(seen: RoundEnded) -> Outcome:
    """Trims and inferred losses should shrink the congestion window.

    After a round trip in which a third of the window or more was trimmed or resent as lost, the bytes in
    flight should fall by at least a quarter of the bytes affected. The rule holds back if that round trip
    had a responder's penalty. It also holds back unless the next one delivers a whole window with marks
    and a delay under the target, which shows the window without moving it.
    """
    past, rounds = _before_a_calm_round(seen), seen.rounds
    if (
        not past
        or any(past[0].penalties)
        or 3 * (gone := past[0].trimmed + past[0].lost) < past[0].before
        or not gone
    ):
        return None
    if seen.round.after + gone // 4 <= past[0].before:
        return MET
    what = "trimmed" if past[0].trimmed else "lost"
    moved = f"{in_packets(rounds, past[0].before)} to {in_packets(rounds, seen.round.after)}"
    return Violation(
        f"{in_packets(rounds, gone)} were {what}, and the window went from {moved}",
        f"{in_packets(rounds, past[0].before - gone // 4)} at most",
    )


@rule("MRC-8.2-5", RoundEnded)
def quick_adapt_follows_what_is_delivered(seen: RoundEnded) -> Outcome:
    """With quick adapt on, the congestion window should collapse under overload.

    After three round trips in a row that each had trims and delivered under a tenth of max_cwnd, the
    bytes in flight should be an eighth of max_cwnd plus two packets at most. The rule holds back unless the
    window began at three quarters of max_cwnd or more, and each round trip lasted at least the base RTT plus
    the target delay. The next round trip must also deliver a whole window with marks and a delay under the
    target, which shows the window without moving it.
    """
    rounds, past = seen.rounds, _intervals(seen, with_trims=True)
    if not past or not all(10 * each.delivered < rounds.max_cwnd for each in past):
        return None
    most = rounds.max_cwnd // 8 + SLACK_PACKETS * rounds.packet
    if seen.round.after <= most:
        return MET
    window = in_packets(rounds, seen.round.after)
    return Violation(
        f"after {STARVED_ROUNDS} starved round trips with trims, the window is {window}",
        f"{in_packets(rounds, most)} at most",
    )


@rule("MRC-8.2-5", RoundEnded)
def quick_adapt_spares_a_flow_that_is_not_starved(seen: RoundEnded) -> Outcome:
    """Quick adapt should not cut the window of a flow that delivers an eighth of max_cwnd in each interval.

    After three round trips in a row that each had trims and delivered a fifth of max_cwnd or more, the
    window should have lost only what was trimmed, within two packets. The rule holds back as the one on
    starved round trips does, and also after a suspected loss, if the delay that the requestor saw is in
    doubt, or if the device's latency varies, which could split a round trip's SACKs between two intervals.
    """
    rounds, past = seen.rounds, _intervals(seen, with_trims=True)
    if (
        not past
        or not in_flight_is_known(seen)
        or seen.context.facts.jitter_ns
        or seen.context.facts.real_time
    ):
        return None
    if not all(5 * each.delivered >= rounds.max_cwnd and each.delay is Delay.FAST for each in past):
        return None
    least = past[-1].before - sum(each.trimmed for each in past) - SLACK_PACKETS * rounds.packet
    if seen.round.after >= least:
        return MET
    return Violation(
        f"with a few trims and a fifth of max_cwnd delivered in each round trip, the window fell to "
        f"{in_packets(rounds, seen.round.after)}",
        f"{in_packets(rounds, least)} at least",
    )


@rule("MRC-8.2-5", RoundEnded)
def quick_adapt_needs_a_sign_of_overload(seen: RoundEnded) -> Outcome:
    """Quick adapt should not cut the window of a flow that has had no trim, no loss and no long delay.

    After three round trips in a row that each delivered under a sixteenth of max_cwnd, the window should be
    as it was, within two packets. The rule holds back as the one on starved round trips does, and also after
    any delay over the target. After a trim it holds back until the window has been seen to collapse.
    """
    rounds, past = seen.rounds, _intervals(seen, with_trims=False)
    if not (
        past and in_flight_is_known(seen) and all(16 * each.delivered < rounds.max_cwnd for each in past)
    ):
        return None
    if rounds.had_delay or rounds.armed or not all(each.delay is Delay.FAST for each in past):
        return None
    least = past[-1].before - SLACK_PACKETS * rounds.packet
    if seen.round.after >= least:
        return MET
    return Violation(
        f"with no trim, loss or delay, the window fell to {in_packets(rounds, seen.round.after)}",
        f"{in_packets(rounds, least)} at least",
    )


@rule("MRC-8.2-5", RoundEnded)
def quick_adapt_sets_the_window_once(seen: RoundEnded) -> Outcome:
    """Quick adapt should set the window to what one interval delivered, within two packets.

    Marks and trims should then change nothing until as many bytes have been answered as were in flight, and
    count again afterwards. That is judged by whether the third and fourth round trips of marks add eta. The
    rule holds back if the device's latency varies, after a suspected loss, or if the delay is in doubt.
    """
    if seen.context.facts.jitter_ns or seen.context.facts.real_time:
        return None
    return _within_its_bounds(seen, QUICK_ADAPT) or violation_only(
        _within_its_bounds(seen, AFTER_QUICK_ADAPT)
    )


@rule("MRC-7.5.1-2", RoundEnded)
def a_penalty_shrinks_it(seen: RoundEnded) -> Outcome:
    """A round trip of SACKs with rcv_cwnd_pen of 64 or more should shrink the congestion window by at
    least penalty / 256 of its size, which is half the nominal cut.

    With a penalty of 0 and no marks the window should not fall below half, unless marks may have cut it just
    before. Penalties of 1 to 63 are not judged. The rule holds back unless a whole window of at least eight
    packets was SACKed with one penalty, and only the window limited the requestor. If the device's latency
    varies, too small a cut counts only if the window did not shrink at all and the round trip before was
    wholly marked. There is no pass if the requestor may have measured a lower base RTT.
    """
    done, rounds = seen.round, seen.rounds
    if (
        not done.full
        or len(done.penalties) != 1
        or done.delivered < done.before
        or done.before < 8 * rounds.packet
    ):
        return None
    (penalty,) = done.penalties
    moved = f"the window went from {in_packets(rounds, done.before)} to {in_packets(rounds, done.after)}"
    if not penalty:
        calm = done.signal and not done.signal.marked and not rounds.base_in_doubt
        calm = calm and (seen.sender.top - seen.sender.acked) * rounds.packet < 2 * rounds.max_cwnd
        # Packets that left before a late cut in the previous round trip hide it until this one.
        previous = earlier_rounds(seen)[-1:]
        calm = calm and not any(True in each.marks and each.delay is not Delay.FAST for each in previous)
        return (
            Violation(f"with no penalty and no mark, {moved}", "a window that does not shrink")
            if calm and 2 * done.after < done.before
            else None
        )
    if penalty < 64:
        return None
    # The bound lies halfway between no cut and the whole cut that the penalty asks for.
    allowed = done.before * (1 - penalty / 256)
    # If the device took the last SACK first, growth that was pending may have undone the cut.
    # No growth is pending after a round trip of marked SACKs.
    nothing_pending = len(rounds.past) > 1 and rounds.past[-2].marks == {True}
    ignored = nothing_pending and done.after >= done.before
    if seen.context.facts.jitter_ns and done.after > allowed and not ignored:
        return None
    if done.after <= allowed:
        return None if rounds.base_in_doubt else MET  # A lower base RTT would have cut the window too.
    return Violation(
        f"in a round trip with a penalty of {penalty}, {moved}",
        f"{in_packets(rounds, round(allowed))} at most",
    )


@rule("MRC-7.5.1-3", RoundEnded)
def restore_brings_it_back(seen: RoundEnded) -> Outcome:
    """When a penalty ends with restore_cwnd set, the congestion window should return to at least three
    quarters of its size before the penalty.

    The rule holds back unless the penalty had at least halved the window, and only the window limited the
    requestor. Unless the delay was surely under the target, it also allows for each SACK having halved the
    restored window. There is no violation if the requestor may have measured a lower base RTT. A pass needs
    marked SACKs, so that ordinary growth cannot explain the return.
    """
    done, rounds, earlier = seen.round, seen.rounds, seen.rounds.before_penalty
    if not (done.full and done.restore and earlier) or any(done.penalties) or 2 * done.before > earlier:
        return None
    if 4 * done.after >= 3 * earlier:
        return MET if done.marks == {True} else None  # Without marks, the window may simply have grown.
    if rounds.base_in_doubt:
        return None  # A lower base RTT lowers max_cwnd, which caps the restored window.
    if done.delay is not Delay.FAST and done.after >= earlier >> len(done.samples) + 1:
        return None  # With delay, each marked SACK may have halved the restored window.
    return Violation(
        f"the penalty ended with restore_cwnd set, and the window is {in_packets(rounds, done.after)}",
        in_packets(rounds, earlier),
    )


def _overshoot(seen: RoundEnded) -> Violation | None:
    """Returns a violation if a packet left with more than max_cwnd plus one packet in flight.

    §8.3.1 lets a packet go while the window is not yet full, and one more is allowed for rounding. By the
    letter of §8.4 and §8.5, a packet that is NACKed and then arrives after all leaves flight twice.
    """
    rounds, peak = seen.rounds, seen.round.peak
    if not in_flight_is_known(seen) or peak <= rounds.max_cwnd + rounds.packet + rounds.cancelled:
        return None
    return Violation(
        f"a packet left with {peak} bytes in flight; max_cwnd is {rounds.max_cwnd}",
        f"{rounds.max_cwnd} bytes at most",
    )


def _at_the_ceiling(seen: RoundEnded, window: int) -> bool:
    return (
        seen.round.full
        and in_flight_is_known(seen)
        and window >= seen.rounds.max_cwnd - 2 * seen.rounds.packet
    )


@rule("MRC-8.3.1-1", RoundEnded)
def no_packet_leaves_with_the_window_full(seen: RoundEnded) -> Outcome:
    """A packet should be sent only while cwnd exceeds the bytes in flight, with each packet counting its
    UDP length + 40.

    Since cwnd cannot be seen, it is a violation only to send with more than max_cwnd plus one full packet
    in flight, and one more for each that was SACKed after its NACK. A pass needs a stop no more than two
    packets short of max_cwnd. The rule holds back if the requestor may have taken a packet for lost, or may
    have measured another base RTT than the configured one. For 16 round trips after a stale SACK or a late
    NACK, MRC-8.4-1 or MRC-8.5-1 judges this instead.
    """
    if any(each.stale_sacks or each.late_nacks for each in seen.rounds.past):
        return None
    return _overshoot(seen) or (MET if _at_the_ceiling(seen, seen.round.after) else None)


@rule("MRC-8.4-1", RoundEnded)
def a_stale_sack_opens_nothing(seen: RoundEnded) -> Outcome:
    """A SACK whose rcvd_bytes is older than one already seen should not open the congestion window.

    Within 16 round trips of one, it is a violation to send with more than max_cwnd plus one full packet in
    flight. A pass needs the stale SACK to have met a window near max_cwnd, and a later round trip to have
    delivered data. The rule holds back if the requestor may have taken a packet for lost, or may have
    measured another base RTT than the configured one.
    """
    if not any(each.stale_sacks for each in seen.rounds.past):
        return None
    if violation := _overshoot(seen):
        return Violation(f"after a stale SACK, {violation.message}", violation.expected)
    followed = seen.round.delivered and any(
        each.stale_sacks and _at_the_ceiling(seen, each.before) for each in earlier_rounds(seen)
    )
    return MET if followed else None


@rule("MRC-8.4-4", RoundEnded)
def rcvd_bytes_opens_the_window(seen: RoundEnded) -> Outcome:
    """The bytes that rcvd_bytes reports should leave flight, even if no bitmap has shown their packets.

    The rule needs a round trip in which rcvd_bytes counts at least 16 packets more than the SACKs name. It
    passes if half of those are made up for with new packets. It is a violation to send, within three packets,
    just as many as the SACKs name. The rule holds back if more than two packets are taken for lost.
    """
    done, rounds = seen.round, seen.rounds
    unnamed, sent = done.counted - done.delivered, done.sent * rounds.packet
    if not done.full or done.delay is not Delay.FAST or done.trimmed or any(done.penalties):
        return None
    if unnamed < UNNAMED_PACKETS * rounds.packet or done.lost > 2 * rounds.packet:
        return None
    if sent >= done.delivered + unnamed // 2:
        return MET
    if abs(sent - done.delivered) > 3 * rounds.packet:
        return None  # Something other than the congestion window may have stopped it.
    return Violation(
        f"rcvd_bytes counted {in_packets(rounds, done.counted)} and the bitmap showed "
        f"{in_packets(rounds, done.delivered)}; {done.sent} were sent in their place",
        f"about {in_packets(rounds, done.counted)}",
    )


@rule("MRC-8.5-1", RoundEnded)
def a_nack_frees_its_own_bytes_only(seen: RoundEnded) -> Outcome:
    """A NACK should take its packet's bytes out of flight, and none if that packet was already
    acknowledged or NACKed.

    It is a violation if over two packets of a full window are NACKed, in a round trip with no trims or
    SACKs, and nothing more is sent. It is also one to send with more than max_cwnd plus one full packet in
    flight after NACKs that should free nothing, unless the requestor may have taken a packet for lost or
    measured another base RTT. A pass needs both kinds of NACK, the second with the window near max_cwnd.
    """
    done, past = seen.round, seen.rounds.past
    if done.full and done.refused > 2 * seen.rounds.packet and not (done.sent or done.trimmed or done.marks):
        return Violation(
            f"{in_packets(seen.rounds, done.refused)} of a full window were NACKed, "
            "and nothing more was sent",
            "the NACKed packets again",
        )
    if not any(each.late_nacks for each in past):
        return None
    if violation := _overshoot(seen):
        return Violation(
            f"after NACKs for packets already acknowledged, {violation.message}", violation.expected
        )
    both = any(each.refused and each.sent for each in past) and done.late_nacks
    return MET if both and _at_the_ceiling(seen, done.before) else None


@rule("MRC-8.3.1-2", RoundEnded)
def the_window_keeps_opening_across_the_wrap(seen: RoundEnded) -> Outcome:
    """A requestor's count of acknowledged bytes must work across the 24-bit wrap of rcvd_bytes.

    This rule can only pass, and does when SACKs that cross the wrap have let the requestor send more than
    twice max_cwnd beyond the last transport ACK. It holds back once a transport ACK has advanced since the
    wrap, since that may open the window too.
    """
    done, sender = seen.round, seen.sender
    if sender.at_counter_wrap is None or sender.at_counter_wrap[0] != sender.acked:
        return None  # A transport ACK since the wrap may have opened the window too.
    since = (sender.top - sender.acked) * seen.rounds.packet
    return MET if done.full and done.after and since > 2 * seen.rounds.max_cwnd else None


@rule("MRC-8.3.1-2", Audited)
def the_window_does_not_stick_at_the_wrap(seen: Audited) -> Outcome:
    """A requestor's count of acknowledged bytes must work across the 24-bit wrap of rcvd_bytes.

    After the wrap, it is a violation to stall past the reply timeout with data waiting and everything
    SACKed. The rule holds back if the requestor is as far beyond the last transport ACK as it ever was
    before the wrap, since it may be waiting for one.
    """
    sender = seen.sender
    if not (seen.overdue and sender.backlog and sender.cack == sender.top and sender.at_counter_wrap):
        return None
    if sender.top - sender.acked >= sender.at_counter_wrap[1]:
        return None  # The device may be waiting for a transport ACK, as it never went further without one.
    return Violation(
        "rcvd_bytes wrapped, all that was sent has been SACKed, and nothing more is sent",
        f"WRITE psn {sender.top + 1:+d}",
    )


survives("MRC-8.3.1-2", Disturbance.COUNTER_WRAP)


@rule("MRC-8.3-2", Finished)
def a_waiting_qp_holds_up_no_other(seen: Finished) -> Outcome:
    """The scheduler should serve every QP that is ready to send.

    This rule can only pass, and does when one QP has completed all its work while another still has
    unacknowledged packets.
    """
    return MET if seen.sender.others_wait else None


@rule("MRC-8.3-2", Audited)
def every_ready_qp_is_served(seen: Audited) -> Outcome:
    """The scheduler should serve every QP that is ready to send.

    It is a violation if a QP with posted data and nothing in flight stays silent past the reply timeout
    while another QP has unacknowledged packets. The rule holds back after an error on the silent QP.
    """
    sender = seen.sender
    if seen.overdue and sender.backlog and sender.acked == sender.top and sender.others_wait:
        return Violation(
            f"QP 0x{sender.qpn:06X} has work and nothing in flight, and is not served while another waits",
            f"WRITE psn {sender.top + 1:+d}",
        )
    return None


@rule("MRC-8.4-2", RoundEnded)
def the_timestamp_field_is_no_send_time(seen: RoundEnded) -> Outcome:
    """A requestor that sends no timestamps must not read SACK.tx_timestamp as a send time.

    With marks and a true delay under the target, it is a violation if the congestion window shrinks for
    one series of arbitrary values in that field, and holds for another series or for zero. A pass needs
    the window to hold for four series, in a device whose window marks and a true delay do shrink. The rule
    holds back if service time is on, or if the delay that the requestor saw is in doubt. On real interfaces
    there is no pass with a base RTT longer than the field can show, since no value would then look late.
    """
    signal, shared = Signal(True, Delay.FAST, RttDistortion.JUNK), seen.sender.shared
    if not trend_of(seen, signal):
        return None
    held = shared.held(signal)
    control = held or shared.held(Signal(True, Delay.FAST))
    if control and any(shrank_unprovoked(seen, trend) for trend in shared.trials_of(signal)):
        return Violation(
            "it sends no timestamps, yet SACK.tx_timestamp decides whether marks shrink its window",
            "the same window whatever the field holds",
        )
    if seen.context.facts.real_time and seen.rounds.profile.base_rtt + seen.rounds.target_delay >= WRAP_NS:
        return None
    return MET if shared.marks_work and len(held) >= JUNK_TRIALS else None


@rule("MRC-8.4-3", RoundEnded)
def ambiguous_samples_are_dropped(seen: RoundEnded) -> Outcome:
    """A requestor that sends no timestamps should use an RTT sample only if it is clear which transmission
    the sample belongs to.

    It is a violation if late, marked SACKs shrink the congestion window by three packets, when they lack rtx
    for packets that were sent twice, or are for packets that were sent more often. That is reported only if
    neither marks alone nor delay alone shrank the device's window. A pass needs the window to hold for at
    least 160 such SACKs, in a device whose window marks and a true delay do shrink.
    """
    signal, shared = Signal(True, Delay.SLOW, RttDistortion.AMBIGUOUS), seen.sender.shared
    if not (trend := trend_of(seen, signal)):
        return None
    if shrank_unprovoked(seen, trend) and controls_held(seen):
        return Violation(
            "SACKs that did not show which copy they were for gave samples that shrank the window",
            "the same window",
        )
    return MET if shared.marks_work and trend in shared.held(signal) else None


@rule("MRC-8.2-6", Transmitted, assumes=())
def writes_are_ecn_capable(seen: Transmitted) -> Outcome:
    """A QP that runs NSCC should set ECT(0) or ECT(1) in its writes, or no switch can mark them.

    Under SRv6 the outer header counts. The rule holds back unless the tester gave the QP an NSCC profile.
    """
    if not seen.sender.has_a_window:
        return None
    return MET if seen.copy.packet.envelope.outermost.ecn else Violation(f"{seen.copy} is Not-ECT", "ECT")


@rule("MRC-8.2-7", RoundEnded)
def the_window_moves_as_far_as_nscc_says(seen: RoundEnded) -> Outcome:
    """The congestion window should move by the amounts that NSCC gives with the parameters that were set.

    A trim takes its packet off, the fair increase adds fi in a round trip, and eta is added once in a base
    RTT. Growth is applied at least after every nine packets. A penalty takes off its share of what the SACK
    delivered, and at most all of that besides. A decrease has gamma 0.8 and never more than halves, with any
    delay filter that gives a sample a weight of 1/80 or more. The tolerance is two packets plus a tenth of
    the change. A pass needs all four kinds of step. The rule holds back with quick adapt on, after a
    suspected loss, or if the delay that the requestor saw is in doubt.
    """
    outcome = _within_its_bounds(seen, *MEASURED, PROMPT_INCREASE)
    return (
        outcome
        if {each.cause for each in seen.rounds.steps}.issuperset(MEASURED)
        else violation_only(outcome)
    )
