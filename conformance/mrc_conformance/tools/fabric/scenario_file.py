"""Loads and validates a scenario file, and lists the built-in scenarios."""

from collections.abc import Iterator
from itertools import islice
from math import inf, isfinite
from pathlib import Path
from typing import Any

from mrc_conformance.tools.fabric.scenario import (
    Fault,
    FaultKind,
    Pattern,
    Qp,
    Queues,
    Routing,
    Scenario,
    Traffic,
)
from mrc_conformance.tools.fabric.topology import Topology
from mrc_conformance.tools.fabric.traffic import size_of
from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import suggestion
from mrc_conformance.util.typed_yaml import Value
from mrc_spec.constants import ENDLESS_RETRIES, MAX_TIMEOUT, PMTUS

FORMAT = 1
MOST_ENDPOINTS, MOST_FAULTS = 256, 1000
MOST_FLOWS, MOST_EVS = 1024, 1 << 18
MOST_BYTES = 4 << 30  # The devices keep all that they receive in memory.
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))}
_LONGEST_US = 3.6e9
_SIZES = ("leaves", "spines", "nics_per_leaf")
_NAMES_A_PLACE = {
    FaultKind.LINK_DOWN: ("leaf", "spine"),
    FaultKind.SPINE_DOWN: ("spine",),
    FaultKind.PORT_DOWN: ("endpoint",),
    FaultKind.LOSS: ("leaf", "spine", "share"),
    FaultKind.SLOW: ("leaf", "spine", "gbps"),
}


def _number(low: float, high: float) -> typed.Parser[float]:
    def parse(value: Value) -> float:
        what = f"a number from {low:g} to {high:,.0f}"
        try:
            number = float(value.text(what))
        except ValueError:
            value.expected(what)
        return number if isfinite(number) and low <= number <= high else value.expected(what)

    return parse


_TIME, _DURATION, _RATE = _number(0, _LONGEST_US), _number(0.001, _LONGEST_US), _number(0.0001, 10_000)
_BYTES = typed.integer(1, 1 << 30)
_TOPOLOGY = typed.mapping(
    {
        "planes": typed.integer(1, 8),
        "switch_ports": typed.integer(2, 1024),
        **dict.fromkeys(_SIZES, typed.integer(1, 1024)),
        "gbps": _RATE,
        "delay_ns": typed.integer(50, 10**8),
    }
)


def _topology(value: Value) -> Topology:
    given = _TOPOLOGY(value)
    if "switch_ports" not in given:
        return Topology(**given)
    if given.keys() & _SIZES:
        value.fail(f"give switch_ports, or {', '.join(_SIZES)}; not both")
    return Topology.of_switches(given.pop("switch_ports"), **given)


_SCENARIO = typed.mapping(
    {
        "format": typed.format_version(FORMAT),
        "description": lambda value: " ".join(value.text().split()),
        "topology": _topology,
        "endpoints": typed.integer(2, MOST_ENDPOINTS),
        "routing": typed.choice(Routing),
        "ip_version": typed.one_of((4, 6)),
        "traffic": typed.record(
            Traffic,
            {
                "pattern": typed.choice(Pattern),
                "kib": typed.integer(1, 1 << 20),
                "message_kib": typed.integer(1, 1 << 14),
                "bad_key": typed.integer(1, 1 << 20),
            },
        ),
        "qp": typed.record(
            Qp,
            {
                "pmtu": typed.one_of(PMTUS),
                "evs": typed.integer(1, 4096),
                "mpr": typed.integer(1, 32),
                "timeout": typed.integer(0, MAX_TIMEOUT),
                "linear_retries": typed.integer(0, 7),
                "exponential_retries": typed.integer(0, ENDLESS_RETRIES),
                "congestion_control": typed.boolean,
                "base_rtt_us": _number(0.1, 10**6),
                "window_kib": typed.integer(1, 1 << 17),
            },
        ),
        "queues": typed.record(
            Queues,
            {
                "limit_bytes": _BYTES,
                "ecn_min_bytes": _BYTES,
                "ecn_max_bytes": _BYTES,
                "trimming": typed.boolean,
            },
        ),
        "faults": lambda value: value,  # parsed later, once the topology is known
        "notice_us": _TIME,
        "convergence_us": _TIME,
        "limit_us": _DURATION,
    },
    never_blank=("limit_us",),
)


def _faults(item: Value, scenario: Scenario) -> Iterator[Fault]:
    topology = scenario.topology
    given: dict[str, Any] = typed.mapping(
        {
            "kind": typed.choice(FaultKind),
            "plane": typed.integer(1, topology.planes),
            "leaf": typed.integer(0, topology.leaves - 1),
            "spine": typed.integer(0, topology.spines - 1),
            "endpoint": typed.integer(0, scenario.endpoints - 1),
            "share": _number(0, 1),
            "gbps": _RATE,
            "at_us": _TIME,
            "for_us": _DURATION,
            "every_us": _DURATION,
            "times": typed.integer(1, MOST_FAULTS),
        }
    )(item)
    start, length = given.pop("at_us", 0), given.pop("for_us", inf)
    period, times = given.pop("every_us", None), given.pop("times", None)
    if "kind" not in given:
        item.fail(f"kind: missing; expected one of {', '.join(FaultKind)}")
    needed = ("kind", "plane", *_NAMES_A_PLACE[given["kind"]])
    for key in sorted({*needed} ^ given.keys()):
        why = "missing" if key in needed else "not one of them"
        item.fail(f"a {given['kind']} fault takes {', '.join(needed[1:])}; {key} is {why}")
    if (period is None) != (times is None) or (period is not None and period < length):
        item.fail("to repeat it, give times, and an every_us that is no shorter than for_us")
    for begins in (start + turn * (period or 0) for turn in range(times or 1)):
        end = round(1000 * (begins + length)) if isfinite(length) else inf
        yield Fault(start=round(1000 * begins), end=end, **given)


def _check(root: Value, scenario: Scenario) -> None:
    if scenario.endpoints > scenario.topology.nics:
        root.fail(f"endpoints: the topology has room for {scenario.topology.nics}, not {scenario.endpoints}")
    if scenario.ip_version == 4 and scenario.routing is not Routing.ECMP:
        root.fail(f"ip_version: {scenario.routing} routing needs 6")
    if scenario.traffic.pattern is Pattern.PAIR and scenario.endpoints != 2:
        root.fail("endpoints: a pair has 2; name another traffic.pattern")
    flows, total = size_of(scenario)
    if flows > MOST_FLOWS or flows * scenario.qp.evs > MOST_EVS:
        root.fail(
            f"traffic: {flows:,} flows of {scenario.qp.evs:,} EVs are over the limit of "
            f"{MOST_FLOWS:,} flows, or {MOST_EVS:,} EVs in all"
        )
    if total > MOST_BYTES:
        root.fail(f"the traffic is {total >> 20:,} MiB in all, and the limit is {MOST_BYTES >> 20:,}")
    queues, packet = scenario.queues, scenario.wire_bytes(scenario.qp.pmtu)
    if (queues.limit_bytes or packet) < packet:
        root.fail(f"queues.limit_bytes: a queue has to hold one packet, of {packet} bytes")
    low, high = queues.ecn_min_bytes, queues.ecn_max_bytes
    if (low is None) != (high is None) or (low or 0) > (high or 0):
        root.fail("queues: give both ecn_min_bytes and ecn_max_bytes, the lower first, or neither")


def load_scenario(name: str) -> Scenario:
    """Loads a built-in scenario by name, or a file. A UsageError gives the file, line and key at fault."""
    path = BUILT_IN.get(name, Path(name))
    if not path.exists():
        raise UsageError(
            f"there is no scenario or file {name!r}{suggestion(name, BUILT_IN)}; `mrc fabric` lists them"
        )
    root = typed.read(path)[0]
    given = _SCENARIO(root)
    given.pop("format", None)
    items = given.pop("faults").items() if "faults" in given else ()
    _check(root, scenario := Scenario(path.stem, **given))
    faults = list(islice((fault for item in items for fault in _faults(item, scenario)), MOST_FAULTS + 1))
    if len(faults) > MOST_FAULTS:
        root.fail(f"faults: with their repeats there are more, and the limit is {MOST_FAULTS}")
    return Scenario(path.stem, **given, faults=tuple(sorted(faults, key=lambda fault: fault.start)))
