"""What a round trip shows of a congestion window."""

from mrc_conformance.judge.trackers.requestor.observations import RoundEnded
from mrc_conformance.judge.trackers.requestor.rounds import Delay, Round, Rounds, Signal, Trend

NEUTRAL = Signal(True, Delay.FAST)  # NSCC leaves the window alone, so it can be measured


def in_packets(rounds: Rounds, size: int) -> str:
    return f"{size / rounds.packet:.0f} packets"


def trend_of(seen: RoundEnded, signal: Signal) -> Trend | None:
    trend = seen.rounds.trend
    return trend if trend and trend.signal == signal == seen.round.signal else None


def in_flight_is_known(seen: RoundEnded) -> bool:
    """A device takes a packet that it thinks lost out of flight, and when it does that cannot be seen."""
    sender = seen.sender
    return not (
        seen.rounds.base_in_doubt or sender.loss_suspected or sender.timer_may_have_fired(sender.shared.time)
    )


def earlier_rounds(seen: RoundEnded) -> list[Round]:
    return list(seen.rounds.past)[:-1]


def controls_held(seen: RoundEnded) -> bool:
    """Neither marks alone shrink it, nor a long wait alone, which a device may take for a loss."""
    return all(
        seen.sender.shared.held(each) for each in (Signal(True, Delay.FAST), Signal(False, Delay.SLOW))
    )
