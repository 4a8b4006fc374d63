"""The dialect: the option of each reading that the tester's feedback follows, to suit the device."""

from collections.abc import Mapping
from contextlib import suppress
from random import Random

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Inconclusive, NotExercised, Setup
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.session import Session
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec import catalogue

FOLLOWED = ("R3", "R4", "R5", "R9", "R14", "R22", "R27")


def dialect_of(bench: Bench) -> dict[str, str]:
    """Returns the options that the profile pins, or else those that the device's own responder follows.

    Findings from the traffic that shows them are discarded.
    """
    if bench.dialect is None:
        bench.dialect = dialect_in(heard_from_responder(bench, bench.profile.readings))
    return bench.dialect


def dialect_in(readings: Readings) -> dict[str, str]:
    """Returns the first option that is still open for each reading in FOLLOWED."""
    return {
        name: next(
            option for option in catalogue.readings()[name].options if option in readings.still_open(name)
        )
        for name in FOLLOWED
    }


def heard_from_responder(bench: Bench, pinned: Mapping[str, str]) -> Readings:
    """Sends a few requests to the device's responder, and returns the readings that its replies show."""
    readings, envelopes = Readings(pinned), bench.declared.envelopes
    for envelope in dict.fromkeys(
        [envelopes[0], *(each for each in envelopes if each is Encapsulation.SRV6)]
    ):
        _listen(Session(bench, readings, Random(0)), Setup(envelope, bench.declared.pmtus[0], wrap=False))
    return readings


def _listen(session: Session, setup: Setup) -> None:
    peer = RequestorPeer(session, setup)
    with suppress(DeviceRefused, Inconclusive, NotExercised):
        peer.warm_up()
        first, late, third, bad = peer.singles(4, ack_request=True)
        peer.send(first, third)
        peer.settle()
        for _ in range(3):  # enough to show whether probes count in rcvd_bytes
            peer.ask_state()
        peer.send(bad.but(r_key=peer.unused_r_key(bad.r_key)))
        peer.settle()
        peer.send(late)
        peer.settle()
    session.close()
