"""What a round trip shows of a congestion window."""

from mrc_conformance.judge.trackers.requestor.observations import RoundEnded
from mrc_conformance.judge.trackers.requestor.rounds import Delay, Round, Rounds, Signal, Trend


def in_packets(rounds: Rounds, size: int) -> str:
    return f"{size / rounds.packet:.0f} packets"


def trend_of(seen: RoundEnded, signal: Signal) -> Trend | None:
    """Returns the current trend, if both it and the round that just ended have this signal."""
    trend = seen.rounds.trend
    return trend if trend and trend.signal == signal == seen.round.signal else None


def shrank_unprovoked(seen: RoundEnded, trend: Trend) -> bool:
    """Returns whether the window shrank, and no delay of a real test bed's can have been the cause."""
    return trend.shrank and not (seen.context.facts.real_time and trend.after_delay)


def in_flight_is_known(seen: RoundEnded) -> bool:
    """Returns whether the tester can tell how many bytes the device counts as in flight.

    A device stops counting a packet that it considers lost, and that moment cannot be seen from outside.
    """
    sender = seen.sender
    return not (
        seen.rounds.base_in_doubt
        or sender.recovery.loss_suspected
        or sender.timer_may_have_fired(sender.shared.time)
    )


def earlier_rounds(seen: RoundEnded) -> list[Round]:
    return list(seen.rounds.past)[:-1]


def controls_held(seen: RoundEnded) -> bool:
    """Returns whether the window held in both control trials: marks alone, and delay alone.

    The second is needed because a device may take a long delay for a loss.
    """
    return all(
        seen.sender.shared.held(each) for each in (Signal(True, Delay.FAST), Signal(False, Delay.SLOW))
    )
