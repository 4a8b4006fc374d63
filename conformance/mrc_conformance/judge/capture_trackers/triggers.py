"""Finds the request that a SACK or NACK in a capture answers, where the capture proves which it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import Flow
from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.triggers import entropy_readings, reflects_timestamp
from mrc_spec.constants import TIMESTAMP_MODULUS
from mrc_spec.packets import timestamp_of

_FRAMES_SEARCHED = 512


@dataclass(slots=True)
class CapturedReflection:
    """What a reply reflects of its trigger."""

    time: int
    entropy: int
    timestamp: int
    rtx: int
    for_a_trim: bool
    marked: bool | None  # a NACK does not say


# The trigger, and whether the reply may answer a request that the capture does not hold.
Found = tuple[Arrival | None, bool]
_UNCLEAR = None, True


def elapsed(arrival: Arrival, time: int) -> int:
    """Returns the most time that can have passed since the arrival, allowing for the capture's clock."""
    return max(time - arrival.frame.time, 0) + CLOCK_SLACK_NS


def _entropy_fits(arrival: Arrival, echo: CapturedReflection) -> bool:
    return bool(entropy_readings(arrival.packet, echo.entropy))


def _stamp_fits(arrival: Arrival, echo: CapturedReflection) -> bool:
    stamp = timestamp_of(arrival.packet)
    if stamp and stamp.tsr:
        return stamp.tx_timestamp == echo.timestamp
    return not stamp or reflects_timestamp(arrival.packet, echo.timestamp, elapsed(arrival, echo.time))


def is_reflected(arrival: Arrival, echo: CapturedReflection) -> bool:
    return _entropy_fits(arrival, echo) and _stamp_fits(arrival, echo)


def _added(arrival: Arrival, echo: CapturedReflection) -> int:
    """Returns the service time that the reply would have added to this request's timestamp."""
    stamp = timestamp_of(arrival.packet)
    return (echo.timestamp - stamp.tx_timestamp) % TIMESTAMP_MODULUS if stamp else 0


def _best(copies: Sequence[Arrival], echo: CapturedReflection) -> Arrival | None:
    """Returns the copy that best fits the reply. A tie goes to the earliest, which demands the least."""

    def fit(copy: Arrival) -> tuple[bool, ...]:
        return (
            _entropy_fits(copy, echo),
            _stamp_fits(copy, echo),
            copy.packet.bth.rtx == echo.rtx,
            copy.disposition is not Disposition.DISCARDED,
            (copy.disposition is Disposition.TRIMMED) == echo.for_a_trim,
            copy.marked == echo.marked,
            not copy.nack_reason,
        )

    return max(copies, key=fit, default=None)


def among_all(
    engine: CaptureEngine, flow: Flow, copies: Sequence[Arrival], echo: CapturedReflection
) -> Found:
    """Finds the trigger when `copies` are all that were sent of the packet that the reply names."""
    best = copies[0] if len(copies) == 1 else _best(copies, echo)
    if best and _entropy_fits(best, echo):
        return (best, False)
    # Either the PSN or probe id is wrong or the entropy is, and the timestamp says which.
    others = [
        arrival
        for _, owner, arrival in islice(reversed(engine.recent), _FRAMES_SEARCHED)
        if owner is flow and arrival and is_reflected(arrival, echo)
    ]
    other = min(others, key=lambda arrival: _added(arrival, echo), default=None)
    if other and (best is None or _added(other, echo) < _added(best, echo)):
        return (other, False)
    return (best, False)


def among_some(
    flow: Flow, copies: Sequence[Arrival], echo: CapturedReflection, *, probe: bool = False
) -> Found:
    """Finds the trigger when the capture may have missed other copies, if the fields prove which it is.

    It relies on the fact that only one of a write's transmissions has BTH.rtx clear.
    """
    best = copies[0] if len(copies) == 1 else _best(copies, echo)
    if best is None:
        return _UNCLEAR
    entropy_fits, stamp_fits = _entropy_fits(best, echo), _stamp_fits(best, echo)
    originals = (
        [] if probe or not flow.sending.rtx_is_reliable else [c for c in copies if not c.packet.bth.rtx]
    )
    if originals and not echo.rtx:
        if best in originals:
            # After a pause, the QP may have been created again with the same PSNs.
            lately = echo.time - best.frame.time < CLOCK_SLACK_NS
            proven = (entropy_fits and stamp_fits) or (lately and (entropy_fits or stamp_fits))
        else:
            proven = entropy_fits and not any(_entropy_fits(original, echo) for original in originals)
        return (best, False) if proven else _UNCLEAR
    agrees = best.packet.bth.rtx == echo.rtx and not (best.marked and echo.marked is False)
    return (best, False) if entropy_fits and stamp_fits and agrees else _UNCLEAR
