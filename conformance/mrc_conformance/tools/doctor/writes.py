"""The steps that try a write in each direction and measure the round-trip time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from random import Random
from statistics import median
from typing import TypeVar

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.device.protocol import messages
from mrc_conformance.judge.trace import Event, Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report.digest import CLOCKS
from mrc_conformance.runner.spanning import find_the_span
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.bench import Bench, Unanswered
from mrc_conformance.tester.wire import Wire
from mrc_conformance.tools.doctor.bed import SEED, BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, obstacle, ok, problem, warning
from mrc_conformance.tools.doctor.host import wrong_mac
from mrc_conformance.tools.doctor.icrc import suspect_the_icrc
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import TIMEOUT_UNIT_NS, UDP_PORTS
from mrc_spec.device import WriteRequest
from mrc_spec.packets import Packet, Sack, Write

_RAISE_THE_MTU = "set MTU 9000 on the device's port and on every switch between, or list smaller pmtus"
P = TypeVar("P", bound=Packet)
_PINGS = 200
_TIMER_MARGIN = 4


def device_packets(events: Iterable[Event], kind: type[P]) -> list[P]:
    frames = (event for event in events if isinstance(event, Frame) and event.from_device)
    return [frame.content for frame in frames if isinstance(frame.content, kind)]


def _new_wire(bench: Bench) -> Wire:
    return bench.new_wire(Readings(), Random(SEED))


def _exchange(bed: BedUnderCheck) -> tuple[Wire, Unanswered | None]:
    bed.bench = bench = Bench(bed.profile, bed.attachment, SEED, bed.declared)
    wire = _new_wire(bench)
    try:
        bench.sanity_exchange(wire)
    except Unanswered as silence:
        return wire, silence
    return wire, None


def _capture_device_write(bed: BedUnderCheck, silence: Unanswered) -> list[Frame]:
    """Makes the device send a write, whose MAC, UDP port and iCRC show what the device itself expects."""
    bench, wire = bed.bench, _new_wire(bed.bench)
    if bed.sends:
        with suppress(DeviceRefused):
            route = bench.new_route(
                silence.sentinel.route.envelope, 0, Random(SEED), set(), silence.sentinel.route.home
            )
            bench.control.connect_qp(route.qpn, bench.attributes(route, bed.declared.pmtus[0]))
            region = silence.sentinel.region
            write = WriteRequest(1, region.r_key, region.address, 4, 1, 4096)
            bench.control.call("post_write", qpn=route.qpn, **messages.without_nulls(write))
            wire.wait(bed.profile.timing.reply_timeout_ns, lambda: device_packets(wire.events, Write))
            bench.control.destroy_qp(route.qpn)
    return [frame for frame in wire.replies if isinstance(frame.content, Write)]


def _wrong_port(bed: BedUnderCheck, given: int, used: int) -> Check:
    bed.found["udp_port"] = used
    return problem(
        f"the UDP port is wrong: the profile has {given}, and the device uses {used}",
        f"set udp_port: {used} in the profile",
    )


def write_to_the_device(bed: BedUnderCheck) -> Iterator[Check]:
    given = bed.profile
    wire, silence = _exchange(bed)
    overheard = _capture_device_write(bed, silence) if silence and silence.size <= 4 else []
    if silence and not device_packets(wire.events, Packet):
        bench = bed.bench
        heard = {packet.envelope.udp.dport for packet in device_packets(overheard, Write)}
        for port in sorted((heard or set(UDP_PORTS)) - {given.udp_port}):
            bed.profile = replace(given, udp_port=port)
            if device_packets((retried := _exchange(bed))[0].events, Packet):
                wire, silence = retried
                break
        else:
            bed.profile, bed.bench = given, bench
    if used := {packet.envelope.udp.dport for packet in device_packets(wire.events, Packet)}:
        bed.found["udp_port"] = given.udp_port
        if used != {given.udp_port}:
            yield _wrong_port(bed, given.udp_port, min(used - {given.udp_port}))
    if silence:
        yield _too_big(bed, silence) if silence.size > 4 else _unanswered(bed, silence, overheard)
        return
    ports = sorted({*bed.bench.declared.planes, *(port for port, taken in bed.bench.homes.items() if taken)})
    yield ok(
        f"a write is answered on port{'s' * (len(ports) > 1)} {', '.join(map(str, ports))}, at UDP port "
        f"{bed.profile.udp_port}"
    )
    control = {packet.envelope.outermost.dscp for packet in device_packets(wire.events, Sack)}
    yield from _dscp(bed, "SACKs", "control", control - {given.dscp.control})
    if given.has_port_addresses:
        yield from _across_subnets(bed)
    yield from _under_srv6(bed)


def _across_subnets(bed: BedUnderCheck) -> Iterator[Check]:
    bench = bed.bench
    if refused := [str(port) for port, taken in bench.homes.items() if not taken]:
        yield warning(
            f"no QP could be connected with the addresses of port {', '.join(refused)}",
            "check that those addresses are on the device that the agent opens",
        )
    find_the_span(bench)
    bed.declared = replace(bed.declared, confined=bench.declared.confined)
    if bed.declared.confined:
        yield warning(
            f"what takes several planes will not be exercised: {bed.declared.confined}",
            "if the device can spray across subnets, route the first port's addresses over every port",
        )
    elif len(bed.declared.planes) > 1:
        yield ok(f"a QP with port {bed.declared.planes[0]}'s addresses uses every plane")


def _is_acknowledged(bed: BedUnderCheck, over: Encapsulation, port: int, length: int) -> bool:
    answers: list[bool] = []

    def write(peer: RequestorPeer) -> None:
        (packet,) = peer.write(length=length)
        peer.send(packet.but(port=port))
        answers.append(peer.wait_for_ack(covering=packet))

    bed.play(write, full_size=True, over=over)
    return any(answers)


def _under_srv6(bed: BedUnderCheck) -> Iterator[Check]:
    """Tries a full-size write over SRv6, which has the largest frames and needs routes of its own."""
    declared = bed.declared
    used = [each for each in (Encapsulation.SRV6_SRH, Encapsulation.SRV6) if each in declared.envelopes]
    for over in used[:1]:
        for port in declared.planes:
            if _is_acknowledged(bed, over, port, declared.pmtus[-1]):
                continue
            if _is_acknowledged(bed, over, port, 4):
                yield problem(
                    f"the MTU is too small for a full-size write over {over} on port {port}", _RAISE_THE_MTU
                )
            else:
                mend = "check srv6 in the profile, and the routes to its addresses; or leave that section out"
                yield problem(f"no answer to a write over {over} on port {port}", mend)
            return
        yield ok(f"so is one over {over}")


def _dscp(bed: BedUnderCheck, what: str, key: str, strange: set[int]) -> Iterator[Check]:
    if strange:
        bed.found.setdefault("dscp", {})[key] = seen = min(strange)
        yield problem(
            f"the device's {what} arrive with DSCP {seen}, and the profile's {key} is "
            f"{getattr(bed.profile.dscp, key)}",
            "set dscp in the profile to what the device is configured with, and let no switch re-mark it",
        )


def _too_big(bed: BedUnderCheck, silence: Unanswered) -> Check:
    wire, smaller = _new_wire(bed.bench), bed.declared.pmtus[-2::-1]
    largest = next((size for size in smaller if silence.sentinel.ping(wire, silence.port, size)), None)
    crossing = f"{largest} bytes do" if largest else "4 bytes do"
    return obstacle(
        f"the MTU is too small beyond the tester: a {silence.size}-byte write does not cross to port "
        f"{silence.port}, and {crossing}",
        _RAISE_THE_MTU,
    )


def _unanswered(bed: BedUnderCheck, silence: Unanswered, overheard: list[Frame]) -> Check:
    port, envelope = silence.port, silence.sentinel.route.envelope
    peer_mac = bed.bench.facts.links[port].peer_mac
    if strange := {frame.data[6:12] for frame in overheard if frame.port == port} - {peer_mac}:
        return wrong_mac(port, peer_mac, min(strange), "the device's own write comes from")
    if wrong_icrc := suspect_the_icrc(bed.bench, silence, overheard):
        return wrong_icrc
    causes = [f"the addresses, the P_Key ({bed.profile.p_key:#x}) and the UDP port ({bed.profile.udp_port})"]
    if bed.attachment.real_time:
        causes += [f"the MAC ({peer_mac.hex(':')}) and the VLAN", "a filter on the way"]
        causes += [] if overheard else [bed.roce_offload]
    causes.append("the device's check of the iCRC")
    arrives = ", though the device's own write arrives" if overheard else ""
    return obstacle(
        f"no answer to a write over {envelope} on port {port}{arrives}", f"check {'; '.join(causes)}"
    )


def write_from_the_device(bed: BedUnderCheck) -> Iterator[Check]:
    if not bed.sends:
        yield Check(CheckStatus.SKIPPED, "the agent does not declare requestor")
        return
    attempt = bed.play(lambda peer: peer.transfer(2), device_sends=True, full_size=True)
    writes, dscps = device_packets(attempt.events, Write), bed.profile.dscp
    if not attempt.reason:
        yield ok("a write of two full-size packets arrives and completes")
    elif writes:
        mend = (
            "check that SACKs and ACKs reach it, and the MTU; if they do, `mrc run` says what it does wrong"
        )
        yield problem(f"its write begins to arrive, but {attempt.reason}", mend)
    else:
        yield problem(
            f"its write does not arrive: {attempt.reason}", f"check the MTU, and {bed.roce_offload}"
        )
    first = {packet.envelope.outermost.dscp for packet in writes if not packet.bth.rtx}
    yield from _dscp(bed, "writes", "trimmable", first - {dscps.trimmable, dscps.no_trim})


def latency(bed: BedUnderCheck) -> Iterator[Check]:
    bench, timing, times = bed.bench, bed.profile.timing, list[float]()
    wire, resent = _new_wire(bench), bench.sentinel.resent
    for _ in range(_PINGS):
        start = bench.attachment.now()
        if not bench.sentinel.ping(wire, bed.declared.planes[0]) or bench.sentinel.resent != resent:
            yield problem(
                f"exchange {len(times) + 1} of {_PINGS} was lost, or took over "
                f"{timing.reply_timeout_ms:g} ms",
                "look for errors on the link, and for other traffic",
            )
            return
        times.append((bench.attachment.now() - start) / 1e6)
    seen = f"a round trip takes {median(times):.2f} ms, and the slowest of {_PINGS} took {max(times):.2f}"
    timer = (TIMEOUT_UNIT_NS << timing.short_timeout) / 1e6
    if median(times) > timing.settle_ms:
        yield warning(f"{seen}: more than the settle time", f"raise timing.settle_ms above {max(times):.0f}")
    elif max(times) * _TIMER_MARGIN > timer:
        mend = (
            "leave the tester's machine idle, or raise timing.short_timeout; cases may be retried otherwise"
        )
        yield warning(f"{seen}: too near the {timer:.0f} ms timer of some cases", mend)
    else:
        yield ok(f"{seen}; the clock is {CLOCKS[bench.attachment.clock]}")
