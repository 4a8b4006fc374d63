"""Whether the odd traffic that the cases need crosses the bed. Ordinary switches and NICs may filter it."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from mrc_conformance.doctor.checks import Check, Status, ok, problem, warning
from mrc_conformance.doctor.patient import SEED, Patient
from mrc_conformance.doctor.writes import device_packets
from mrc_conformance.errors import DeviceRefused
from mrc_conformance.observe.readings import Readings
from mrc_conformance.rules.nacks import TRUE_UDP_LENGTH
from mrc_conformance.tester import RequestorPeer, ResponderPeer
from mrc_conformance.tester.requests import ProbePacket, Reply, Request, Trim, WritePacket
from mrc_conformance.trace import Frame
from mrc_spec import psn
from mrc_spec.constants import TRIM_REASONS, NackReason, Opcode
from mrc_spec.device import Capability
from mrc_spec.headers import Neth
from mrc_spec.packets import Ack, Nack

_COPIES = 64  # far more than other traffic would add to a counter meanwhile
_LOOKS = 10
_LENGTH_FILTER = "check that nothing on the way drops frames for their UDP length"
_NO_COUNTER = "the device's port has no counter that would show it arriving"
_WRITE = WritePacket(index=-1, opcode=Opcode.WRITE_ONLY, va=0, r_key=0, dmalen=256, payload=bytes(256), msn=0)


def _is_counted(patient: Patient, request: Request, counter: str) -> bool:
    """Sends copies to the sentinel's QP, for which they are stale, and watches the device's port."""
    bench, timing = patient.bench, patient.profile.timing
    wire = bench.new_wire(Readings(), Random(SEED))
    with suppress(DeviceRefused):
        before = bench.control.call("counters").get(counter)
        for _ in range(_COPIES if before is not None else 0):
            wire.send(bench.sentinel.route, request, patient.declared.planes[0], sentinel=True)
        for _ in range(_LOOKS if before is not None else 0):
            wire.wait(timing.settle_ns)
            if bench.control.call("counters").get(counter, 0) - before >= _COPIES:
                return True
            wire.wait(timing.reply_timeout_ns // _LOOKS)
    return False


def _arrives(patient: Patient, request: Request) -> bool | None:
    """None unless the counter is one that counts ordinary MRC frames."""
    if _is_counted(patient, request, "received"):
        return True
    return False if _is_counted(patient, ProbePacket(probe_id=0xFFFF), "received") else None


def _filtered(patient: Patient, what: str, check: str) -> Check:
    return problem(
        f"{what} do not cross the bed",
        f"cable the device directly, or switch off {check} on the way; or {patient.roce_offload}",
    )


def _trim_nacks(patient: Patient) -> list[Nack]:
    def send_trimmed(peer: RequestorPeer) -> None:
        peer.warm_up()
        (packet,) = peer.write(length=peer.pmtu)
        peer.send(peer.trimmed(packet))
        peer.settle()

    nacks = device_packets(patient.play(send_trimmed).events, Nack)
    return [nack for nack in nacks if isinstance(nack, Nack) and nack.neth.nack_reason in TRIM_REASONS]


def trimmed(patient: Patient) -> Iterator[Check]:
    nacks_trims = Capability.TRIM_NACK in patient.declared.capabilities
    if nacks_trims and (nacks := _trim_nacks(patient)):
        odd = nacks[0].envelope.udp.length != TRUE_UDP_LENGTH
        yield ok(f"a trimmed write draws a NACK{', whose odd UDP length comes back intact' * odd}")
        return
    arrives = _arrives(patient, _WRITE.but(trim=Trim(patient.profile.limits.trim_size)))
    dscp = f"check that the device's trimmed DSCP is {patient.profile.dscp.trimmed}, as in the profile"
    if arrives is False:
        yield _filtered(
            patient, "trimmed frames", "checks of the UDP length, and filters on the trimmed DSCP,"
        )
    elif not nacks_trims:
        yield (
            ok("trimmed frames arrive")
            if arrives
            else Check(Status.UNKNOWN, f"it NACKs no trim, and {_NO_COUNTER}")
        )
    elif arrives and _nacks_leave(patient):
        yield _filtered(
            patient, "the device's trim NACKs, with their odd UDP length,", "checks of the UDP length"
        )
    elif arrives:
        yield warning("trimmed frames arrive, and draw no NACK", f"{dscp}; if so, the fault is the device's")
    else:
        mend = f"{dscp}; {_LENGTH_FILTER}; or {patient.roce_offload}"
        yield problem("a trimmed write draws no NACK", mend)


def _nacks_leave(patient: Patient) -> bool:
    """Whether the device sends a frame for each new trimmed write, which the tester then does not get."""
    left: list[bool] = []

    def flood(peer: RequestorPeer) -> None:
        peer.warm_up()
        control = patient.bench.control
        before = control.call("counters").get("sent", 0)
        peer.send(*(peer.trimmed(packet) for packet in peer.write(length=_COPIES * peer.pmtu)))
        peer.settle()
        left.append(control.call("counters").get("sent", 0) - before >= _COPIES)

    patient.play(flood)
    return any(left)


def odd_length(patient: Patient) -> Iterator[Check]:
    if not patient.sends:
        yield Check(Status.SKIPPED, "only a requestor is sent a NACK whose UDP length is not its own")
        return
    resent: list[object] = []

    def nack_a_trim(peer: ResponderPeer) -> None:
        resent.append(peer.refuse(peer.request(length=peer.pmtu)[0], NackReason.TRIMMED))

    patient.play(nack_a_trim, device_sends=True)
    if any(resent):
        yield ok("a NACK with the trimmed packet's UDP length draws a retransmission")
        return
    nack = Reply(opcode=Opcode.NACK, psn=0, headers=(Neth(NackReason.TRIMMED),), udp_length=300)
    arrives = _arrives(patient, nack)
    if arrives:
        yield ok("a NACK with an odd UDP length arrives, though it draws no retransmission")
    elif arrives is False:
        yield _filtered(patient, "frames with an odd UDP length", "checks of the UDP length")
    else:
        yield warning(
            f"a NACK with an odd UDP length draws no retransmission, and {_NO_COUNTER}",
            f"{_LENGTH_FILTER}; or {patient.roce_offload}",
        )


def bad_icrc(patient: Patient) -> Iterator[Check]:
    def send_damaged(peer: RequestorPeer) -> None:
        (packet,) = peer.write()
        peer.send(packet.but(bad_icrc=True))
        peer.settle()

    events = patient.play(send_damaged).events
    answers = [event.content for event in events if isinstance(event, Frame) and not event.sentinel]
    if any(isinstance(answer, Ack) for answer in answers):
        yield warning(
            "a write with a bad iCRC is acknowledged",
            "unless the device ignores the iCRC, something on the way repairs it, such as "
            f"{patient.roce_offload}",
        )
    elif arrives := _arrives(patient, _WRITE.but(bad_icrc=True)):
        yield ok("frames with a bad iCRC arrive")
    elif arrives is False:
        yield _filtered(patient, "frames with a bad iCRC", "checks of the iCRC")
    else:
        yield Check(Status.UNKNOWN, f"a bad iCRC draws no answer, as it should, and {_NO_COUNTER}")


def full_window(patient: Patient) -> Iterator[Check]:
    window, burst = psn.MPR_UNIT, patient.profile.limits.burst
    taken: list[bool] = []

    def fill(peer: RequestorPeer) -> None:
        packets = peer.write(packets=window)
        peer.send(*packets)
        taken.append(peer.wait_for_ack(covering=packets[-1]))

    attempt = patient.play(fill, full_size=True)
    if all(taken) and not attempt.reason:
        yield ok(f"{window} full-size packets reach the device, {burst} at a time")
    else:
        mend = f"lower limits.burst in the profile from {burst}, or give the switches on the way more buffer"
        yield problem(
            f"of {window} full-size packets to the device, some are lost{_why(attempt.reason)}", mend
        )
    if patient.sends:
        yield _window_from_the_device(patient, window)


def _why(reason: str | None) -> str:
    return f": {reason}" if reason else ""


def _window_from_the_device(patient: Patient, window: int) -> Check:
    counts: list[tuple[int, bool]] = []

    def drain(peer: ResponderPeer) -> None:
        peer.post(window)
        counts.append((len(peer.wait_for(window)), peer.sender.first_gap is not None))

    attempt = patient.play(drain, device_sends=True, full_size=True)
    count, holes = counts[-1] if counts else (0, False)
    if count >= window and not attempt.spoilt:
        return ok(f"{window} full-size packets come from the device at once")
    seen = f"{count} of {window} full-size packets come from the device{_why(attempt.reason)}"
    if holes or attempt.spoilt:
        ring = f"ethtool -G {patient.links[0].quoted} rx 4096"
        return problem(
            seen, f"enlarge the tester's receive ring ({ring}) and the buffers on the way, or slow the link"
        )
    return warning(seen, "unless its congestion control holds the rest back, the bed loses them")
