"""Vectors for single steps of NSCC from a given state. None depends on the filter for the average delay."""

from collections.abc import Iterator
from typing import Any

from mrc_conformance.vector_files.spelling import Entry, vector
from mrc_reference.sending.nscc import Nscc, Parameters, Signals
from mrc_spec.device import CcProfile

_MTU, _BASE_RTT, _NOW = 4096, 12_000, 1_000_000
_SHARE_OF_THE_STEP = 0.02  # the tolerance, since NSCC leaves precision and rounding open
_LEAST_TOLERANCE = 2
_USUAL = {
    "cwnd": 100_000,
    "average_delay": 0,
    "saved_cwnd": 0,
    "bytes_since_adjustment": 0,
    "adjusted_at": _NOW,
    "decreased_at": 0,
    "unqueued_bytes": 0,
    "achieved": 0,
    "interval_ends": _NOW + _BASE_RTT,
    "armed": False,
}
_DUE = {"bytes_since_adjustment": 8 * _MTU}  # so that pending growth is applied in this step


def _sack(delay: int, **more: Any) -> Entry:
    usual = {"delivered": _MTU, "marked": False, "penalty": 0, "restore": False, "in_flight": 80_000}
    return {"kind": "sack", "rtt": _BASE_RTT + delay, **usual, **more}


def take_step(given: Entry) -> Nscc:
    link, event = given["link"], given["event"]
    profile = CcProfile(base_rtt=link["base_rtt"])
    nscc = Nscc(Parameters.of(profile, link["mtu"], link["gbps"], trimming=link["trimming"]), given["now"])
    vars(nscc).update(given["state"])
    if event["kind"] == "sack":
        nscc.on_sack(
            Signals(*(event[name] for name in Signals._fields if name in event)),
            event["in_flight"],
            given["now"],
        )
    elif event["kind"] == "loss":
        nscc.on_loss(event["size"])
    else:
        nscc.on_nack(
            event["size"], None, event["in_flight"], given["now"], trimmed=event["kind"] == "trim_nack"
        )
    return nscc


def _step(name: str, why: str, requirements: str, event: Entry, gbps: int = 100, **state: Any) -> Entry:
    link = {"gbps": gbps, "base_rtt": _BASE_RTT, "mtu": _MTU, "trimming": True}
    given: Entry = {"link": link, "now": _NOW, "state": _USUAL | state, "event": event}
    cwnd = round(take_step(given).cwnd)
    tolerance = max(round(abs(cwnd - given["state"]["cwnd"]) * _SHARE_OF_THE_STEP), _LEAST_TOLERANCE)
    return vector(
        f"nscc/{name}", why, requirements, input=given, output={"cwnd": cwnd, "tolerance": tolerance}
    )


def _marked(name: str, why: str, delay: int, **state: Any) -> Entry:
    """Returns a step for an ECN-marked SACK. Its delay equals the average, so no filter moves the average."""
    return _step(f"decrease/{name}", why, "8.2-3", _sack(delay, marked=True), average_delay=delay, **state)


def nscc_steps() -> Iterator[Entry]:
    for delay in (3000, 8000):
        yield _step(
            f"proportional/{delay}",
            "Growth follows the headroom under the target.",
            "8.2-1",
            _sack(delay),
            **_DUE,
        )
    yield _step("proportional/400g", "The constants scale with the BDP.", "8.2-1", _sack(3000), 400, **_DUE)
    yield _step("proportional/pending", "Growth waits for the next adjustment.", "8.2-1", _sack(3000))
    yield _step(
        "proportional/ceiling", "The window stops at 1.5 BDP.", "8.2-1", _sack(3000), cwnd=224_900, **_DUE
    )
    yield _step(
        "fast",
        "After a window with no queueing, growth is at once.",
        "8.2-1",
        _sack(0),
        unqueued_bytes=100_000,
    )
    for delay in (9000, 20_000):
        yield _step(
            f"fair/{delay}",
            "At or over the target with no mark, growth is fixed.",
            "8.2-2",
            _sack(delay),
            **_DUE,
        )
    yield _step(
        "periodic",
        "Once in a base RTT, eta is added too.",
        "8.2-2",
        _sack(10_000),
        adjusted_at=_NOW - _BASE_RTT,
    )
    yield _step(
        "mark_without_delay", "It is left to path selection.", "8.2-4", _sack(3000, marked=True), **_DUE
    )
    yield _marked("by_the_excess", "The cut follows the average delay's excess over the target.", 18_000)
    yield _marked("at_most_half", "No cut is of more than half.", 36_000)
    yield _marked(
        "once_in_an_rtt", "There was a cut within the last RTT.", 18_000, decreased_at=_NOW - _BASE_RTT // 2
    )
    yield _marked("floor", "The window keeps one packet.", 36_000, cwnd=6000)
    trim = {"kind": "trim_nack", "size": _MTU, "in_flight": 80_000}
    yield _step("trim", "A trim takes its packet off the window.", "8.2-5", trim)
    yield _step("other_nack", "Any other NACK leaves it alone.", "8.2-5", trim | {"kind": "nack"})
    yield _step(
        "loss", "An inferred loss takes its packet off the window.", "8.2-5", {"kind": "loss", "size": _MTU}
    )
    for name, why, achieved in (
        ("fires", "Under an eighth of the largest window was delivered, and becomes the window.", 20_000),
        ("holds_off", "More than an eighth was delivered, so the trim counts as any other.", 30_000),
    ):
        yield _step(f"quick_adapt/{name}", why, "8.2-5", trim, interval_ends=_NOW, achieved=achieved)
    for penalty in (64, 127):
        yield _step(
            f"penalty/{penalty}", "It comes off what is in flight.", "7.5.1-2", _sack(3000, penalty=penalty)
        )
    yield _step(
        "restore",
        "The window from before the penalty returns.",
        "7.5.1-3",
        _sack(3000, restore=True),
        cwnd=40_000,
        saved_cwnd=100_000,
    )
