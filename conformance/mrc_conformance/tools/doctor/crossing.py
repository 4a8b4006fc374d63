"""Checks that the unusual frames that cases need can cross the test bed.

Ordinary switches and NICs may filter trimmed frames, frames whose UDP length is not their own, and frames
with a bad iCRC. They may also drop part of a full window.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.suite.shared.trim_nacks import TRUE_UDP_LENGTH
from mrc_conformance.tester import RequestorPeer, ResponderPeer
from mrc_conformance.tester.requests import ProbePacket, Reply, Request, Trim, WritePacket
from mrc_conformance.tools.doctor.bed import SEED, BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, ok, problem, warning
from mrc_conformance.tools.doctor.writes import device_packets
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec import psn
from mrc_spec.constants import TRIM_REASONS, NackReason, Opcode
from mrc_spec.device import Capability
from mrc_spec.headers import Neth
from mrc_spec.packets import Ack, Nack

_COPIES = 64  # far more than other traffic would add to a counter meanwhile
_LOOKS = 10
_DSCPS = 64
_LENGTH_FILTER = "check that nothing on the way drops frames for their UDP length"
_NO_COUNTER = "the device's port has no counter that would show it arriving"
_WRITE = WritePacket(index=-1, opcode=Opcode.WRITE_ONLY, va=0, r_key=0, dmalen=256, payload=bytes(256), msn=0)


class _Way(NamedTuple):
    """A port and an encapsulation. Each plane has its own switches, and a filter may match one IP version."""

    port: int
    over: Encapsulation


def _on_every_way(bed: BedUnderCheck, check: Callable[[BedUnderCheck, _Way], Check]) -> Iterator[Check]:
    """Runs a check on every plane and IP version, and reports identical results once."""
    declared = bed.declared
    plain = [each for each in declared.envelopes if not each.is_srv6] or declared.envelopes[:1]
    alike: dict[Check, list[_Way]] = {}
    for way in map(_Way._make, product(declared.planes, plain)):
        alike.setdefault(check(bed, way), []).append(way)
    for result, ways in alike.items():
        where = ", ".join(f"port {way.port} over {way.over}" for way in ways)
        yield replace(result, message=f"{result.message} ({where})") if len(alike) > 1 else result


def _is_counted(bed: BedUnderCheck, way: _Way, request: Request) -> bool:
    """Whether copies of a request raise the device's count of received frames.

    They go to the sentinel QP, which treats them as stale.
    """
    bench, timing = bed.bench, bed.profile.timing
    wire, route = bench.new_wire(Readings(), Random(SEED)), replace(bench.sentinel.route, envelope=way.over)
    if (before := _counter(bed, "received")) is None:
        return False
    for _ in range(_COPIES):
        wire.send(route, request, way.port, sentinel=True)
    for _ in range(_LOOKS):
        wire.wait(timing.settle_ns)
        if (_counter(bed, "received") or 0) - before >= _COPIES:
            return True
        wire.wait(timing.reply_timeout_ns // _LOOKS)
    return False


def _counter(bed: BedUnderCheck, name: str) -> int | None:
    with suppress(DeviceRefused):
        count: int | None = bed.bench.control.call("counters").get(name)
        return count
    return None


def _arrives(bed: BedUnderCheck, way: _Way, request: Request) -> bool | None:
    """Whether the request reaches the device. Returns None if its counter misses ordinary MRC frames too."""
    if _is_counted(bed, way, request):
        return True
    return False if _is_counted(bed, way, ProbePacket(probe_id=0xFFFF)) else None


def _filtered(bed: BedUnderCheck, what: str, check: str) -> Check:
    return problem(
        f"{what} do not cross the bed",
        f"cable the device directly, or switch off {check} on the way; or {bed.roce_offload}",
    )


def _send_trimmed(bed: BedUnderCheck, way: _Way, count: int) -> tuple[list[Nack], int]:
    """Sends trimmed writes. Returns the trim NACKs received, and the device's count of frames sent."""
    sent = [0]

    def send(peer: RequestorPeer) -> None:
        peer.warm_up()
        before = _counter(bed, "sent") or 0
        peer.send(*(peer.trimmed(each).but(port=way.port) for each in peer.write(length=count * peer.pmtu)))
        peer.settle()
        sent.append((_counter(bed, "sent") or 0) - before)

    nacks = device_packets(bed.play(send, over=way.over).events, Nack)
    return [nack for nack in nacks if nack.neth.nack_reason in TRIM_REASONS], sent[-1]


def _trimmed_dscps(bed: BedUnderCheck, way: _Way) -> dict[str, int]:
    """Tries all 64 DSCPs to find those that the device treats as trimmed.

    Returns them by profile key, or an empty dict unless the trimmed DSCP differs from the profile's.
    """
    first_psns: list[int] = []

    def try_each(peer: RequestorPeer) -> None:
        first_psns.append(peer.route.first_psn)
        size, packets = peer.profile.limits.trim_size, peer.write(length=_DSCPS * peer.pmtu)
        peer.send(*(each.but(trim=Trim(size, dscp=each.index), port=way.port) for each in packets))

    keys = {NackReason.TRIMMED: "trimmed", NackReason.TRIMMED_LASTHOP: "trimmed_lasthop"}
    found = {
        key: psn.diff(nack.neth.nack_psn, first_psns[-1])
        for nack in device_packets(bed.play(try_each, over=way.over).events, Nack)
        for reason, key in keys.items()
        if nack.neth.nack_reason == reason
    }
    return found if found.get("trimmed", bed.profile.dscp.trimmed) != bed.profile.dscp.trimmed else {}


def trimmed(bed: BedUnderCheck) -> Iterator[Check]:
    return _on_every_way(bed, _trimmed)


def _trimmed(bed: BedUnderCheck, way: _Way) -> Check:
    nacks_trims = Capability.TRIM_NACK in bed.declared.capabilities
    if nacks_trims and (nacks := _send_trimmed(bed, way, 1)[0]):
        odd = nacks[0].envelope.udp.length != TRUE_UDP_LENGTH
        return ok(f"a trimmed write draws a NACK{', whose odd UDP length comes back intact' * odd}")
    if nacks_trims and (found := _trimmed_dscps(bed, way)):
        bed.found.setdefault("dscp", {}).update(found)
        return problem(
            f"the trimmed DSCP is wrong: the profile has {bed.profile.dscp.trimmed}, "
            f"and the device NACKs trims with {found['trimmed']}",
            "set dscp in the profile to what the device is configured with",
        )
    arrives = _arrives(bed, way, _WRITE.but(trim=Trim(bed.profile.limits.trim_size)))
    dscp = f"check that the device's trimmed DSCP is {bed.profile.dscp.trimmed}, as in the profile"
    if arrives is False:
        return _filtered(bed, "trimmed frames", "checks of the UDP length, and filters on the trimmed DSCP,")
    if not nacks_trims:
        return (
            ok("trimmed frames arrive")
            if arrives
            else Check(CheckStatus.UNKNOWN, f"it NACKs no trim, and {_NO_COUNTER}")
        )
    if not arrives:
        return problem("a trimmed write draws no NACK", f"{dscp}; {_LENGTH_FILTER}; or {bed.roce_offload}")
    if _send_trimmed(bed, way, _COPIES)[1] >= _COPIES:
        return _filtered(
            bed, "the device's trim NACKs, with their odd UDP length,", "checks of the UDP length"
        )
    return warning("trimmed frames arrive, and draw no NACK", f"{dscp}; if so, the fault is the device's")


def odd_length(bed: BedUnderCheck) -> Iterator[Check]:
    if not bed.sends:
        return iter(
            [Check(CheckStatus.SKIPPED, "only a requestor is sent a NACK whose UDP length is not its own")]
        )
    return _on_every_way(bed, _odd_length)


def _odd_length(bed: BedUnderCheck, way: _Way) -> Check:
    resent: list[object] = []

    def nack_a_trim(peer: ResponderPeer) -> None:
        copies = peer.request(length=4 * len(peer.declared.planes) * peer.pmtu)
        on_the_port = [copy for copy in copies if copy.frame.port == way.port]
        resent.extend(peer.refuse(copy, NackReason.TRIMMED) for copy in on_the_port[:1])

    bed.play(nack_a_trim, device_sends=True, over=way.over)
    if any(resent):
        return ok("a NACK with the trimmed packet's UDP length draws a retransmission")
    arrives = _arrives(
        bed, way, Reply(opcode=Opcode.NACK, psn=0, headers=(Neth(NackReason.TRIMMED),), udp_length=300)
    )
    if arrives:
        return ok("a NACK with an odd UDP length arrives")
    if arrives is False:
        return _filtered(bed, "frames with an odd UDP length", "checks of the UDP length")
    if not resent:
        return Check(CheckStatus.UNKNOWN, f"the device sent nothing there to be NACKed, and {_NO_COUNTER}")
    return warning(
        f"a NACK with an odd UDP length draws no retransmission, and {_NO_COUNTER}",
        f"{_LENGTH_FILTER}; or {bed.roce_offload}",
    )


def bad_icrc(bed: BedUnderCheck) -> Iterator[Check]:
    return _on_every_way(bed, _bad_icrc)


def _bad_icrc(bed: BedUnderCheck, way: _Way) -> Check:
    def send_damaged(peer: RequestorPeer) -> None:
        peer.send(peer.write()[0].but(bad_icrc=True, port=way.port))

    events = bed.play(send_damaged, over=way.over).events
    if any(isinstance(e, Frame) and not e.sentinel and isinstance(e.content, Ack) for e in events):
        return warning(
            "a write with a bad iCRC is acknowledged",
            "unless the device ignores the iCRC, something on the way repairs it, "
            f"such as {bed.roce_offload}",
        )
    if arrives := _arrives(bed, way, _WRITE.but(bad_icrc=True)):
        return ok("frames with a bad iCRC arrive")
    if arrives is False:
        return _filtered(bed, "frames with a bad iCRC", "checks of the iCRC")
    return Check(CheckStatus.UNKNOWN, f"a bad iCRC draws no answer, as it should, and {_NO_COUNTER}")


def full_window(bed: BedUnderCheck) -> Iterator[Check]:
    yield from _on_every_way(bed, _window_to_the_device)
    if bed.sends:
        yield _window_from_the_device(bed, psn.MPR_UNIT)


def _window_to_the_device(bed: BedUnderCheck, way: _Way) -> Check:
    window, burst = psn.MPR_UNIT, bed.profile.limits.burst
    taken: list[bool] = []

    def fill(peer: RequestorPeer) -> None:
        packets = [packet.but(port=way.port) for packet in peer.write(packets=window)]
        peer.send(*packets)
        taken.append(peer.wait_for_ack(covering=packets[-1]))

    attempt = bed.play(fill, full_size=True, over=way.over)
    if all(taken) and not attempt.reason:
        return ok(f"{window} full-size packets reach the device, {burst} at a time")
    mend = f"lower limits.burst in the profile from {burst}, or give the switches on the way more buffer"
    return problem(f"of {window} full-size packets to the device, some are lost{_why(attempt.reason)}", mend)


def _why(reason: str | None) -> str:
    return f": {reason}" if reason else ""


def _window_from_the_device(bed: BedUnderCheck, window: int) -> Check:
    counts: list[tuple[int, bool]] = []

    def drain(peer: ResponderPeer) -> None:
        peer.post(window)
        counts.append((len(peer.wait_for(window)), peer.sent.has_a_gap))

    attempt = bed.play(drain, device_sends=True, full_size=True)
    count, holes = counts[-1] if counts else (0, False)
    if count >= window and not attempt.spoilt:
        return ok(f"{window} full-size packets come from the device at once")
    seen = f"{count} of {window} full-size packets come from the device{_why(attempt.reason)}"
    if holes or attempt.spoilt:
        ring = f"ethtool -G {bed.links[0].quoted} rx 4096"
        return problem(
            seen, f"enlarge the tester's receive ring ({ring}) and the buffers on the way, or slow the link"
        )
    return warning(seen, "unless its congestion control holds the rest back, the bed loses them")
