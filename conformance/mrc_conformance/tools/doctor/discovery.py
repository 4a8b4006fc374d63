"""The readings that the tester has to share with the device."""

from collections.abc import Iterator
from dataclasses import replace

from mrc_conformance.judge import trace
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.responding.dialect import heard_from_responder
from mrc_conformance.tools.doctor.checks import Check, Status, ok, problem, warning
from mrc_conformance.tools.doctor.patient import Patient
from mrc_conformance.tools.doctor.writes import device_packets
from mrc_spec.device import Status as CompletionStatus
from mrc_spec.packets import Write

_SUBJECTS = {"R3": "the context ids", "R4": "the entropy's order", "R13": "the first MSN"}
_FIRST_MSNS = {0: "from_zero", 1: "from_one"}


def _completes_first_immediate(patient: Patient, number: int) -> bool:
    def send_immediate(peer: RequestorPeer) -> None:
        (packet,) = peer.write(immediate=True)
        peer.send(replace(packet, msn=number, rqmsn=number))
        peer.wait_for_completion()

    events = patient.play(send_immediate).events
    return any(
        isinstance(e, trace.Completed) and e.completion.status is CompletionStatus.SUCCESS for e in events
    )


def _first_msn(patient: Patient) -> Iterator[Check | str]:
    """A pin binds both roles, so there is one only if they agree."""
    taken = {n for n in _FIRST_MSNS if patient.declared.max_wimm and _completes_first_immediate(patient, n)}
    writes = (
        device_packets(patient.play(lambda peer: peer.transfer(), device_sends=True).events, Write)
        if patient.sends
        else []
    )
    sent = {write.meth.msn for write in writes}
    agreed = (taken or set(_FIRST_MSNS)) & (sent or set(_FIRST_MSNS))
    if len(agreed) == 1:
        yield _FIRST_MSNS[agreed.pop()]
    elif taken and patient.declared.first_msn not in taken:
        yield warning(
            f"its responder counts from {min(taken)}, and its requestor from {min(sent)}",
            f"have the agent declare first_msn {min(taken)}",
        )


def readings(patient: Patient) -> Iterator[Check]:
    heard, found = heard_from_responder(patient.bench, {}), {}
    for name in ("R3", "R4"):
        if len(options := heard.still_open(name)) == 1:
            found[name] = min(options)
    for result in _first_msn(patient):
        if isinstance(result, str):
            found["R13"] = result
        else:
            yield result
    if found:
        patient.found["readings"] = found
    for name, subject in _SUBJECTS.items():
        pinned = patient.profile.readings.get(name)
        if name not in found:
            yield Check(
                Status.UNKNOWN, f"{subject} ({name}): nothing that the device did tells the options apart"
            )
        elif pinned not in (None, found[name]):
            yield problem(
                f"{subject} ({name}) is {found[name]}, but the profile pins {pinned}", "change the pin"
            )
        else:
            yield ok(f"{subject} ({name}): {found[name]}")
