"""Figures about a requestor, for the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.nscc_bounds import FAST_INCREASE, MEASURED
from mrc_conformance.judge.trackers.requestor.sender import Sender


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    unit: str
    requirement: str  # the requirement whose cases are designed to measure it
    bounds: tuple[float, float] | None = None  # if that requirement has any


def measurements(sender: Sender) -> Iterator[Measurement]:
    if waits := sender.recovery.linear_waits:
        nominal = sender.attributes.wait_ns()
        yield Measurement("timer_shortest", round(min(waits) / nominal, 4), "of nominal", "MRC-7.4.2-1")
        yield Measurement("timer_longest", round(max(waits) / nominal, 4), "of nominal", "MRC-7.4.2-1")
    if rounds := sender.rounds:
        for step in (each for each in rounds.steps if each.cause in (*MEASURED, FAST_INCREASE)):
            after, least, most = (
                round(each / rounds.packet, 1) for each in (step.after, step.least, step.most)
            )
            yield Measurement("cwnd", after, f"packets after {step.cause}", "MRC-8.2-7", (least, most))
    paths = sender.paths
    if paths.uses and paths.undisturbed:
        counts = paths.uses.values()
        # Jain's index, over the EVs of an explicit profile and otherwise over those that were seen.
        evenness = paths.total**2 / (max(len(counts), len(paths.listed)) * sum(count**2 for count in counts))
        yield Measurement("evs_used", len(counts), f"EVs in {paths.total} packets", "MRC-9.3.1-1")
        yield Measurement("ev_evenness", round(evenness, 4), "of 1", "MRC-9.3.1-1")
    episode = sender.episode
    if episode and episode.trouble is Trouble.DEAD and episode.avoided_at is not None:
        yield Measurement("failover_packets", episode.packets_to_last_hit, "packets", "MRC-9.3.1-9")
        if not sender.context.facts.real_time:
            yield Measurement("failover_time", episode.last_hit_at - episode.began, "ns", "MRC-9.3.1-9")
    for name, origin in (
        ("first_msn", sender.posted.msn_origin),
        ("first_rqmsn", sender.posted.rqmsn_origin),
    ):
        if origin is not None and not sender.posted.preset:
            yield Measurement(name, origin, "", "MRC-6.2.2.4-2")
