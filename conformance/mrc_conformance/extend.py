"""All that an extension needs. These names are stable; docs/extending.md explains them."""

from mrc_conformance.judge.extensions import requirement
from mrc_conformance.judge.needs import ANYWHERE, AT_REQUESTOR, AT_RESPONDER, ONE_FRAME
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import AckSeen, NackSeen, NakSeen, SackSeen, Sent
from mrc_conformance.judge.trackers.requestor.observations import Transmitted
from mrc_conformance.suite.mutations import on_the_way_out
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.constants import NackReason
from mrc_spec.packets import Ack, Nack, Probe, Sack, Write

__all__ = [
    "ANYWHERE",
    "AT_REQUESTOR",
    "AT_RESPONDER",
    "MET",
    "ONE_FRAME",
    "Ack",
    "AckSeen",
    "Nack",
    "NackReason",
    "NackSeen",
    "NakSeen",
    "Outcome",
    "Probe",
    "RequestorPeer",
    "ResponderPeer",
    "Sack",
    "SackSeen",
    "Sent",
    "Transmitted",
    "Violation",
    "Write",
    "exercises",
    "on_the_way_out",
    "requirement",
    "rule",
]
