"""Checks that each of the tester's ports is cabled to the device's port of the same number."""

from collections.abc import Iterator
from contextlib import ExitStack
from random import Random

from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tools.doctor.bed import SEED, BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, obstacle, ok, warning
from mrc_spec.device import Capability


def _silent_without(bed: BedUnderCheck, port: int, planes: list[int]) -> int | None:
    """Disables the device's `port`, and returns the tester's port that then gets no answer, if any."""
    bench = bed.bench
    wire = bench.new_wire(Readings(), Random(SEED))
    bench.control.call("set_port", port=port, enabled=False)
    try:
        wire.wait(bed.profile.timing.settle_ns)
        own_first = sorted(planes, key=lambda each: each != port)
        return next((each for each in own_first if not bench.sentinel_on(each).ping_once(wire, each)), None)
    finally:
        bench.control.call("set_port", port=port, enabled=True)


def cabling(bed: BedUnderCheck) -> Iterator[Check]:
    bench, declared = bed.bench, bed.declared
    homes = [port for port, accepted in bench.homes.items() if accepted]
    planes = sorted({*declared.planes, *homes})
    if len(planes) == 1 or Capability.MULTI_PLANE not in declared.capabilities:
        yield Check(CheckStatus.SKIPPED, "there is one plane")
        return
    interfaces = {port.number: port.interface for port in bed.profile.ports}
    with ExitStack() as sentinels:
        # A QP may stop with the port that has its address, so each port is asked through a QP of its own.
        wire = bench.new_wire(Readings(), Random(SEED))
        for home in homes:
            sentinels.enter_context(bench.extra_sentinel(wire, bench.sentinel.route.envelope, home))
        reached = {port: _silent_without(bed, port, planes) for port in planes}
    if crossed := [
        f"{interfaces[at]} reaches port {port}, not {at}" for port, at in reached.items() if at and at != port
    ]:
        yield obstacle(
            f"the cables are crossed: {'; '.join(crossed)}", "swap them, or their numbers in the profile"
        )
    elif deaf := [str(port) for port, at in reached.items() if at is None]:
        yield warning(
            f"every interface is still answered with port {', '.join(deaf)} disabled", "check the cables"
        )
    else:
        yield ok("each interface reaches the port that the profile says")
