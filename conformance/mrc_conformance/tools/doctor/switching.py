"""The steps of `mrc doctor` for a switch."""

from collections.abc import Iterator
from ipaddress import ip_address
from random import Random

from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attaching import attach
from mrc_conformance.runner.attempts import Script, run_case
from mrc_conformance.tester import SwitchPeer
from mrc_conformance.tester.case import SwitchSetup
from mrc_conformance.tester.switching.bench import SwitchBench
from mrc_conformance.tester.switching.frames import SwitchFlow
from mrc_conformance.tools.doctor.bed import SEED, BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, obstacle, ok, problem, warning
from mrc_conformance.util.errors import DeviceLost, UsageError


def switch(bed: BedUnderCheck) -> Iterator[Check]:
    try:
        bed.attachment = attach(bed.profile)
        bed.switch = bench = SwitchBench(bed.profile, bed.attachment, SEED)
    except UsageError as error:
        yield obstacle(str(error))
    else:
        yield ok(f"{bench.name!r} is at {bench.link.peer_mac.hex(':')} on port {bench.ingress}")


def routes(bed: BedUnderCheck) -> Iterator[Check]:
    wire = bed.switch.new_wire(Readings(), Random(SEED))
    for route in bed.profile.switch.routes:
        try:
            bed.switch.try_route(wire, route)
        except DeviceLost as error:
            yield obstacle(str(error).partition(": ")[2])
        else:
            yield ok(f"{ip_address(route.to)} leads to port {' or '.join(map(str, route.egress))}")


def ports(bed: BedUnderCheck) -> Iterator[Check]:
    bench = bed.switch
    bench.survey(bench.new_wire(Readings(), Random(SEED)))
    silent = sorted({port for egress in bed.profile.switch.egresses() for port in egress} - bench.heard_on)
    if silent:
        yield problem(
            f"nothing came out of port {', '.join(map(str, silent))}",
            "check its cable, and that its next hop is among the port's addresses or has a static MAC",
        )
    else:
        yield ok("frames come out of every egress port")


def queues(bed: BedUnderCheck) -> Iterator[Check]:
    bench, profile = bed.switch, bed.profile
    if not bench.holder.able:
        yield warning("trimming, ECN and priority will not be tested", "give the profile switch.congestion")
        return
    setup = SwitchSetup("doctor", SwitchFlow(profile.switch.routes[0].to))
    for name in profile.congestion.classes:
        found: list[int] = []

        def fill(peer: SwitchPeer[SwitchFlow], name: str = name, found: list[int] = found) -> None:
            with peer.full_queue(peer.subject, peer.filler(name)) as hold:
                pass
            found.append(hold.deepest)

        attempt = run_case(bench, Script(fill), setup, set(), Readings(), "doctor")
        if attempt.lost:
            raise attempt.lost
        if attempt.skipped:
            yield Check(CheckStatus.UNKNOWN, f"{name}: {attempt.skipped}")
        elif attempt.reason:
            yield problem(f"{name}: {attempt.reason}", "correct switch.congestion, or leave this class out")
        elif not profile.switch.limit_bytes:
            yield ok(f"the {name} class is refused while it is held, and passes once it is released")
        else:
            yield ok(f"the {name} queue is held, takes {found[-1]} bytes, and is released")
