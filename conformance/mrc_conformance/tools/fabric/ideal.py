"""Computes the ideal completion time from the link capacity that the faults leave. See docs/fabric.md."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import inf

from mrc_conformance.tools.fabric.scenario import FaultKind, Scenario
from mrc_conformance.tools.fabric.topology import Access, Cable, Trunk
from mrc_conformance.tools.fabric.traffic import Demand


def _gbps(scenario: Scenario, cable: Cable, time: float) -> float:
    rate, faults = (
        scenario.topology.gbps,
        [f for f in scenario.faults if f.start <= time < f.end and f.touches(cable)],
    )
    rate = min((each.gbps for each in faults if each.gbps), default=rate)
    for fault in faults:
        rate *= 1 if fault.kind is FaultKind.SLOW else 1 - fault.share
    return rate


def _time_to_carry(scenario: Scenario, cables: Sequence[Cable], size: int) -> float:
    faults = [fault for fault in scenario.faults if any(map(fault.touches, cables))]
    bits = 8.0 * size
    for start, end in pairwise(
        sorted({0, inf, *(time for each in faults for time in (each.start, each.end))})
    ):
        if rate := sum(_gbps(scenario, cable, start) for cable in cables):
            if bits <= rate * (end - start):
                return start + bits / rate
            bits -= rate * (end - start)
    return inf


def ideal_ns(scenario: Scenario, demands: Sequence[Demand], planes: Sequence[Collection[int]]) -> float:
    """Returns the ideal completion time, which is infinite if the faults cut some traffic off for good.

    `planes` lists, for each endpoint, the planes that it can use.
    """
    topology = scenario.topology
    at_endpoints: Counter[tuple[int, str]] = Counter()
    at_leaves: Counter[tuple[int, str]] = Counter()
    for demand in demands:
        size = sum(map(scenario.wire_bytes, demand.messages))
        for endpoint, way in ((demand.source, "out"), (demand.destination, "in")):
            at_endpoints[endpoint, way] += size
            at_leaves[topology.leaf_of(endpoint), way] += size * (
                topology.links_between(demand.source, demand.destination) > 2
            )
    trunks = [(plane, spine) for plane in range(1, topology.planes + 1) for spine in range(topology.spines)]
    cuts: list[tuple[Sequence[Cable], int]] = [
        *(
            ([Access(plane, endpoint) for plane in planes[endpoint]], size)
            for (endpoint, _), size in at_endpoints.items()
        ),
        *(
            ([Trunk(plane, leaf, spine) for plane, spine in trunks], size)
            for (leaf, _), size in at_leaves.items()
            if size
        ),
    ]
    links = min(topology.links_between(each.source, each.destination) for each in demands)
    steps = max(len(each.messages) if each.in_steps else 1 for each in demands)
    return (
        max(_time_to_carry(scenario, *cut) for cut in cuts)
        + steps * scenario.one_way_ns(links, min(min(each.messages) for each in demands))
        + scenario.reply_ns(links)
    )
