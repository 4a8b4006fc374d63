"""ECN (§9.3.1, §7.5.5.1). A depth is known to within a quarter, a few frames and what may leak."""

from collections.abc import Iterator

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.holds import ENOUGH_FRAMES
from mrc_conformance.judge.trackers.switch.observations import Jam, Journey
from mrc_conformance.judge.trackers.switch.passages import Exit, Passage
from mrc_conformance.judge.trackers.switch.thresholds import bounds, main_data_dscp
from mrc_spec.constants import ECN_CONGESTED


def _markable(passage: Passage) -> bool:
    return passage.sent.ip.ecn not in (0, ECN_CONGESTED)


def _marked(left: Exit) -> bool:
    return left.packet.ip.ecn == ECN_CONGESTED


def _zones(jam: Jam) -> Iterator[list[tuple[Exit, int]]]:
    """The frames that surely met a queue below the low threshold, then those above the high one."""
    hold, ecn = jam.hold, jam.config.ecn
    judged = ecn and hold.overflow and hold.dscp != jam.context.dscps.control
    met = (
        [(left, depth) for each, left, depth in hold.depths(ecn.at) if _markable(each)]
        if ecn and judged
        else []
    )
    low, high = bounds(ecn, hold.filler_size, jam.context.facts.leak_frames) if ecn else (0, 0)
    yield [(left, depth) for left, depth in met if depth < low]
    yield [(left, depth) for left, depth in met if depth > high]


def _marks(jam: Jam) -> Outcome:
    hold, (_, deep) = jam.hold, _zones(jam)
    if any(_markable(each) and _marked(left) for each, left in hold.queued) and hold.overflow:
        return MET
    if len(deep) < ENOUGH_FRAMES or (jam.config.ecn and jam.config.ecn.averaged):
        return None
    message = f"no frame with DSCP {hold.dscp} was marked, in a queue that held {hold.deepest} bytes"
    expected = "CE; if the switch marks by an average depth, set ecn.averaged"
    return Broken(message, expected, max(deep, key=lambda each: each[1])[0].frame.number)


@rule("MRC-9.3.1-3", Jam)
def marks_under_congestion(jam: Jam) -> Outcome:
    return _marks(jam) if jam.hold.dscp == main_data_dscp(jam.config, jam.context.dscps) else None


@rule("MRC-7.5.5.1-5", Jam)
def each_data_class_is_marked(jam: Jam) -> Outcome:
    return _marks(jam) if jam.hold.dscp != jam.context.dscps.control else None


@rule("MRC-9.3.1-13", Jam)
def marks_between_the_thresholds(jam: Jam) -> Outcome:
    ecn, (shallow, deep) = jam.config.ecn, _zones(jam)
    if ecn is None or ecn.averaged:
        return None
    for left, depth in shallow:
        if _marked(left):
            message = f"a frame was marked with {depth} bytes in the queue at its {ecn.at}"
            return Broken(message, f"no mark below {ecn.min_bytes} bytes", left.frame.number)
    for left, depth in deep:
        if not _marked(left):
            message = f"a frame was not marked with {depth} bytes in the queue at its {ecn.at}"
            return Broken(message, f"CE above {ecn.max_bytes} bytes", left.frame.number)
    return MET if shallow and deep else None


@rule("MRC-9.3.1-13", Journey)
def marks_mean_congestion(journey: Journey) -> Outcome:
    passage, ecn = journey.passage, journey.config.ecn
    before = passage.course.expected.ip.ecn
    for left in passage.whole if before == passage.sent.ip.ecn else ():
        after, frame = left.packet.ip.ecn, left.frame.number
        if after != before and not (_markable(passage) and _marked(left)):
            return Broken(
                f"ECN bits {before:02b} came out as {after:02b}",
                f"ECN bits {before:02b}{', or CE' * _markable(passage)}",
                frame,
            )
        if (
            after != before
            and not passage.under_hold
            and ecn
            and not ecn.averaged
            and ecn.min_bytes > 2 * passage.size
        ):
            return Broken(
                "a frame was marked on its way through an idle queue",
                f"no mark below {ecn.min_bytes} bytes",
                frame,
            )
    return None
