"""What each case costs in simulated time and frames, and the smoke set and shards that follow from that.

case-costs.json holds the mean of each case over its set-ups, as `python benchmarks/case_costs.py` measured it
on the reference: the time with a declared latency of 2 µs, the time with the default waits, and the frames.
"""

import json
import re
import zlib
from collections.abc import Container, Mapping, Sequence
from functools import cache
from importlib.resources import files
from statistics import median_low

from mrc_conformance.report.results import Cost
from mrc_conformance.util.errors import UsageError

MEASURED_LATENCY_NS = 2000
_LATENCY_OF_THE_DEFAULTS_NS = 500_000  # It scales to the default settle time.
# At the measured latency. With the writes that measure a device first, the smoke set then stays under 2 ms.
_SMOKE_BUDGET_NS = 1_400_000
_ONLY_IF_SKIPPED_NS = 60 * 10**9  # So long a case runs only on a device whose idle time is free.
_MOST_SHARDS = 10_000


@cache
def _table() -> dict[str, list[int]]:
    table: dict[str, list[int]] = json.loads(files(__package__).joinpath("case-costs.json").read_bytes())
    return table


@cache
def _typical() -> list[int]:
    return [median_low(column) for column in zip(*_table().values(), strict=True)]


def name_of(case_id: str) -> str:
    return case_id.partition("[")[0]


def cost_of(case_id: str, latency_ns: int | None) -> Cost:
    """Estimates a case's cost on a device with this declared latency. An extension's counts as typical."""
    scaled, usual, frames = _table().get(name_of(case_id)) or _typical()
    if latency_ns is None:
        return Cost(usual, frames)
    share = max(latency_ns - MEASURED_LATENCY_NS, 0) / (_LATENCY_OF_THE_DEFAULTS_NS - MEASURED_LATENCY_NS)
    return Cost(round(scaled + max(usual - scaled, 0) * share), frames)


def _plainest(case_id: str) -> tuple[int, int]:
    """Ranks a case's set-ups: the smallest PMTU first, and then by a hash, so that the envelopes vary."""
    pmtu = re.search(r"-(\d+)-(?:no)?wrap", case_id)
    return int(pmtu[1]) if pmtu else 0, zlib.crc32(case_id.encode())


def smoke_set(cases: Mapping[str, Sequence[str]], applicable: Container[str]) -> set[str]:
    """Picks cases one by one, each time the cheapest for the requirements that it adds, within the budget."""
    candidates: dict[str, str] = {}
    for case_id in sorted(cases, key=_plainest):
        candidates.setdefault(name_of(case_id), case_id)
    time = {each: max(cost_of(each, MEASURED_LATENCY_NS).simulated_ns, 1) for each in candidates.values()}
    reach = {each: {name for name in cases[each] if name in applicable} for each in time}
    chosen, left = set[str](), _SMOKE_BUDGET_NS
    while affordable := [each for each in time if reach[each] and time[each] <= left]:
        best = min(affordable, key=lambda each: (time[each] / len(reach[each]), each))
        chosen.add(best)
        left -= time[best]
        reach = {each: names - reach[best] for each, names in reach.items()}
    return chosen


def parse_shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", text, re.ASCII)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]) <= _MOST_SHARDS:
        raise UsageError(
            f"--shard: expected K/N, with K from 1 to N and N up to {_MOST_SHARDS}, not {text!r}"
        )
    return int(numbers[1]), int(numbers[2])


def shard(cases: Sequence[str], which: str, latency_ns: int | None) -> set[str]:
    """Deals the cases out, the costliest first, so that the shards are even in both time and frames."""
    number, count = parse_shard(which)
    costs = {each: cost_of(each, latency_ns) for each in cases}
    times = {
        each: cost.simulated_ns * (cost.simulated_ns < _ONLY_IF_SKIPPED_NS) for each, cost in costs.items()
    }
    all_time, all_frames = sum(times.values()) or 1, sum(each.frames for each in costs.values()) or 1
    shares = {each: (times[each] / all_time, (costs[each].frames or 1) / all_frames) for each in cases}
    loads, own = [(0.0, 0.0)] * min(count, len(cases)), set()
    for case_id in sorted(cases, key=lambda each: (-max(shares[each]), each)):
        time, frames = shares[case_id]
        growth = [load[0] * time + load[1] * frames for load in loads]
        lightest = growth.index(min(growth))
        loads[lightest] = loads[lightest][0] + time, loads[lightest][1] + frames
        if lightest + 1 == number:
            own.add(case_id)
    return own
