"""Discovers which option the device takes for the readings on which the tester must agree with it."""

from collections.abc import Iterator
from dataclasses import replace

from mrc_conformance.judge import trace
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.responding.dialect import heard_from_responder
from mrc_conformance.tools.doctor.bed import BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, ok, problem, warning
from mrc_conformance.tools.doctor.writes import device_packets
from mrc_spec.device import Status
from mrc_spec.packets import Write

_SUBJECTS = {"R3": "the context ids", "R4": "the entropy's order", "R13": "the first MSN"}
_FIRST_MSNS = {0: "from_zero", 1: "from_one"}


def _completes_first_immediate(bed: BedUnderCheck, number: int) -> bool:
    def send_immediate(peer: RequestorPeer) -> None:
        (packet,) = peer.write(immediate=True)
        peer.send(replace(packet, msn=number, rqmsn=number))
        peer.wait_for_completion()

    events = bed.play(send_immediate).events
    return any(isinstance(e, trace.Completed) and e.completion.status is Status.SUCCESS for e in events)


def _first_msn(bed: BedUnderCheck) -> Iterator[Check | str]:
    """Yields the device's option for reading R13, or a warning if its agent should declare first_msn.

    A reading pinned in the profile applies to both roles, so an option is given only if the requestor and the
    responder agree.
    """
    taken = {n for n in _FIRST_MSNS if bed.declared.max_wimm and _completes_first_immediate(bed, n)}
    writes = (
        device_packets(bed.play(lambda peer: peer.transfer(), device_sends=True).events, Write)
        if bed.sends
        else []
    )
    sent = {write.meth.msn for write in writes}
    agreed = (taken or set(_FIRST_MSNS)) & (sent or set(_FIRST_MSNS))
    if len(agreed) == 1:
        yield _FIRST_MSNS[agreed.pop()]
    elif taken and bed.declared.first_msn not in taken:
        yield warning(
            f"its responder counts from {min(taken)}, and its requestor from {min(sent)}",
            f"have the agent declare first_msn {min(taken)}",
        )


def readings(bed: BedUnderCheck) -> Iterator[Check]:
    heard, found = heard_from_responder(bed.bench, {}), {}
    for name in ("R3", "R4"):
        if len(options := heard.still_open(name)) == 1:
            found[name] = min(options)
    for result in _first_msn(bed):
        if isinstance(result, str):
            found["R13"] = result
        else:
            yield result
    if found:
        bed.found["readings"] = found
    for name, subject in _SUBJECTS.items():
        pinned = bed.profile.readings.get(name)
        if name not in found:
            yield Check(
                CheckStatus.UNKNOWN,
                f"{subject} ({name}): nothing that the device did tells the options apart",
            )
        elif pinned not in (None, found[name]):
            yield problem(
                f"{subject} ({name}) is {found[name]}, but the profile pins {pinned}", "change the pin"
            )
        else:
            yield ok(f"{subject} ({name}): {found[name]}")
