"""Keeps a device from being blamed for what its agent cannot know of its library.

A greeting's `choices` are the places where an API can be read two ways. The tester finds out which by trial.
"""

from collections.abc import Callable
from contextlib import suppress

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attempts import Attempt, Script, run_case
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec import catalogue
from mrc_spec.device import Capability
from mrc_spec.packets import Sack
from mrc_spec.psn import MPR_UNIT

DEST, NSCC_UNIT = "dest", "nscc_unit"


def _choose(bench: Bench, name: str, option: str) -> None:
    bench.control.call("choose", name=name, option=option)


def try_whose_limits(bench: Bench) -> str | None:
    """Finds whether the library takes `mpr_dest` for the QP's own window, and tells the agent.

    It connects one QP with a small window and a peer with a large one, and another the other way round. Only
    a library that has them swapped takes a packet beyond the small window on the first and not on the second.
    """
    declared, took = bench.declared, list[bool]()
    small, large = declared.mpr_resolution, 2 * declared.mpr_resolution
    if DEST not in declared.choices or large > declared.max_mpr:
        return None

    def beyond_the_small_window(first: RequestorPeer) -> None:
        took.clear()
        for peer, own, other in ((first, small, large), (first.another(), large, small)):
            peer.connect(mpr=own, peer_mpr=other, peer_dynamic_mpr=False)
            peer.leave_out_of_audit()
            (packet,) = peer.singles(1, ack_request=True)
            peer.send(peer.stray(packet, index=small * MPR_UNIT + 1))
            peer.settle()
            took.append(any(isinstance(each, Sack) and each.cc_state.ooo_count for each in peer.replies))

    setup = Setup(declared.envelopes[0], declared.pmtus[0], wrap=False)
    attempt = run_case(bench, Script(beyond_the_small_window), setup, set(), Readings(), "whose limits")
    if attempt.lost:
        raise attempt.lost
    if took not in ([True, False], [False, True]):
        return None  # The device keeps to neither window, which the cases will report.
    bench.history.chosen[DEST] = option = "peer" if took[0] else "own"
    _choose(bench, DEST, option)
    return option


def _blames_the_window(attempt: Attempt) -> bool:
    has_nscc = any(isinstance(each, trace.Connected) and each.cc_profile for each in attempt.events)
    needs = (catalogue.requirements()[each.requirement].needs for each in attempt.findings)
    return has_nscc and any(Capability.NSCC in each for each in needs)


def with_the_unit_tried(bench: Bench, attempt: Attempt, play: Callable[[], Attempt]) -> Attempt:
    """If NSCC went wrong while the unit of its gains is unknown, plays the case again with the other unit."""
    if NSCC_UNIT not in bench.declared.choices or NSCC_UNIT in bench.history.chosen:
        return attempt
    if not _blames_the_window(attempt):
        return attempt
    with suppress(DeviceRefused):
        _choose(bench, NSCC_UNIT, "packets")
        other = play()
        if other.lost:
            return other
        if not (other.findings or other.reason):
            bench.history.chosen[NSCC_UNIT] = "packets"
            return other
        _choose(bench, NSCC_UNIT, "bytes")
    attempt.aborted = (
        f"{attempt.findings[0].message}, but the API gives NSCC's eta and fi no unit, and neither bytes nor "
        "packets fits; give the agent --nscc-unit"
    )
    attempt.findings, attempt.exercised = [], set()
    return attempt
