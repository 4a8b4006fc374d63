"""Lawful devices drawn from a seed: `layer-N` is a hardware layer, `timing-N` the reference's own times."""

import re
from math import exp, log
from random import Random
from typing import Any

from mrc_conformance.suite.mutations import FAMILIES, Change
from mrc_conformance.suite.variants import unhurried, unlike
from mrc_conformance.suite.variants.layer import CONTROL_CALLS, Latency, LayerSettings
from mrc_conformance.suite.variants.requestors import BadEvsRetriedByTime
from mrc_reference.policy.probing import Prober
from mrc_reference.sending.retry import Retry
from mrc_spec.constants import PMTUS

US, MS = 1000, 1_000_000
# The tester's default pauses are 1 and 10 ms. A frame has to cross well within a QP's ACK timeout, and
# everything else may take most of the shortest retry budget that the tester sets, which is 2.1 s.
_LONGEST_FOR_A_FRAME = 20 * MS
_LONGEST_OTHERWISE = 1500 * MS


def _scale(random: Random, low: float, high: float) -> int:
    """Each order of magnitude is as likely as any other."""
    return round(exp(random.uniform(log(low), log(high))))


def _delay(random: Random, longest: int) -> Latency:
    if random.random() < 1 / 3:
        return Latency()
    most = _scale(random, 100, longest)
    return random.choice([Latency(most), Latency(most, shortest_ns=most), Latency(most, batched=True)])


def _some(random: Random, values: Any) -> tuple[Any, ...]:
    return tuple(sorted(random.sample(sorted(values), random.randint(1, len(values)))))


def layer(number: int) -> Change:
    random = Random(f"layer/{number}")
    shrinks = random.random() < 1 / 4
    habits = LayerSettings(
        ingress=_delay(random, _LONGEST_FOR_A_FRAME),
        egress=_delay(random, _LONGEST_FOR_A_FRAME),
        doorbell=_delay(random, _LONGEST_FOR_A_FRAME),
        control=_delay(random, _LONGEST_OTHERWISE),
        dma=_delay(random, _LONGEST_OTHERWISE),
        completion=_delay(random, _LONGEST_OTHERWISE),
        clock_offset_ns=random.randrange(1 << 40),
        ports=_some(random, range(1, 9)),
        pmtus=_some(random, PMTUS),
        max_mpr=random.choice((1, 2, 4, 16)) if shrinks else 255,
        max_wimm=random.choice((1, 3, 8)) if shrinks else 0xFFFF,
        undeclared=frozenset(_some(random, unlike.OPTIONAL_LIMITS) if random.random() < 1 / 2 else ()),
        # A device that answers before it sends an endpoint request cannot refuse it, so only some do.
        late_calls=CONTROL_CALLS - set(random.choice([(), ("send_endpoint_request",)])),
        seed=number,
    )
    return Change(f"layer-{number}", repr(habits), None, layer=habits, small_limits=shrinks)


class _LateTimer(Retry):
    lateness = 1.0

    def wait(self, timeouts: int) -> int:
        return round(super().wait(timeouts) * self.lateness)


class _ProbeIdsFromAnywhere(Prober):
    first_id = 0

    def __init__(self) -> None:
        super().__init__()
        self.last_id = self.first_id


def _with(part: type, **values: object) -> type:
    return type(part.__name__, (part,), values | {"__doc__": f"{part.__name__} {values or ''}".strip()})


def timing(number: int) -> Change:
    random = Random(f"timing/{number}")
    recovery_ns = _scale(random, 500 * US, _LONGEST_OTHERWISE)
    # One of a row at most, since those replace the same methods.
    rows: list[list[tuple[type, ...]]] = [
        [(_with(unhurried.LateSacks, delay_ns=_scale(random, US, 100 * MS)),)],
        [(_with(unhurried.LateAcks, delay_ns=_scale(random, US, 100 * MS)),)],
        [(_with(_LateTimer, lateness=round(random.uniform(1, 3.9), 2)),)],
        [(_with(unhurried.FewWritesAtATime, writes=_scale(random, 1, 12)),)],
        [
            (_with(unhurried.PatientLossDetection, packets=_scale(random, 9, 100)),),
            (_with(unhurried.SlowLossDetection, allowance_ns=_scale(random, US, 100 * MS)),),
        ],
        [
            (_with(unhurried.SteadyProber, interval_ns=_scale(random, 20 * MS, _LONGEST_OTHERWISE)),),
            (_with(BadEvsRetriedByTime),),
        ],
        [(_with(_ProbeIdsFromAnywhere, first_id=random.getrandbits(16)),)],
        [
            (
                _with(unhurried.TimedSkips, skip_ns=_scale(random, US, _LONGEST_OTHERWISE)),
                _with(unhurried.TellsItsSelectorTheTime),
            )
        ],
        [(_with(unlike.ProbesOnEveryQp, period_ns=_scale(random, 20 * MS, _LONGEST_OTHERWISE)),)],
        [(_with(unlike.RegionsAtOneAddress, address=random.choice((0, 1 << 32, 1 << 63))),)],
        [(_with(unlike.LowestFreeKey), _with(unlike.LowestFreeQpn))],
    ]
    parts = tuple(part for row in rows if random.random() < 1 / 3 for part in random.choice(row))
    settings = {
        "service_time_ns": _scale(random, 100, 2 * MS),
        "sack_threshold": _scale(random, 1 << 10, 128 << 10),
        "first_msn": random.randrange(2),
        "max_evs": _scale(random, 8, 256),
    }
    config = {name: value for name, value in settings.items() if random.random() < 1 / 2}
    if any(issubclass(part, BadEvsRetriedByTime) for part in parts):
        config["ev_recovery_ns"] = recovery_ns
    description = "; ".join([*(part.__doc__ or "" for part in parts), str(config)])
    return Change(f"timing-{number}", description, None, parts, config)


FAMILIES[re.compile(r"layer-(\d{1,9})", re.ASCII)] = layer
FAMILIES[re.compile(r"timing-(\d{1,9})", re.ASCII)] = timing
