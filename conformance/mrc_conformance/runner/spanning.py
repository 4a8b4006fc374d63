"""Finds out whether one QP can use every plane, on a bed where each port has addresses of its own.

A QP has one pair of addresses, which belongs to one port. MRC does not oblige a device to take that pair in,
or to route it out, on another subnet. So the tester tries both before the cases. Unless both work, it keeps
each QP to its own port, and what takes several planes is not exercised.
"""

from random import Random

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attempts import Script, run_case
from mrc_conformance.runner.plain_traffic import calibrate
from mrc_conformance.suite.shared.requestor_steps import BATCH
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.bench import Bench, Unanswered
from mrc_conformance.tester.case import Setup
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.device import Capability
from mrc_spec.packets import Write

_SEED = "spanning"
_BATCHES_PER_PLANE = 4


def _does_not_answer(bench: Bench) -> str | None:
    wire, (first, *others) = bench.new_wire(Readings(), Random(_SEED)), bench.declared.planes
    for envelope in bench.declared.envelopes:
        try:
            with bench.extra_sentinel(wire, envelope) as sentinel:
                silent = next((port for port in others if not sentinel.ping_briefly(wire, port)), None)
        except Unanswered as silence:  # It does not work on the first port either, as the cases will report.
            bench.retire_sentinel(silence.sentinel)
            continue
        except DeviceRefused:
            continue
        if silent:
            return f"a QP with port {first}'s addresses is not answered on port {silent} over {envelope}"
    return None


def _send_on_every_plane(peer: ResponderPeer) -> None:
    planes = peer.declared.planes
    peer.connect(evs=peer.controller.spraying(2 * len(planes)))
    for _ in range(_BATCHES_PER_PLANE * len(planes)):
        if {copy.frame.port for copy in peer.sent.first.values()} >= set(planes):
            return
        peer.transfer(BATCH)


def _does_not_send(bench: Bench) -> str | None:
    declared, script = bench.declared, Script(_send_on_every_plane, judges_requestor=True)
    plain = [each for each in declared.envelopes if not each.is_srv6] or declared.envelopes[:1]
    for envelope in plain if Capability.REQUESTOR in declared.capabilities else ():
        setup = Setup(envelope, declared.pmtus[0], wrap=False)
        attempt = run_case(bench, script, setup, set(), Readings(bench.profile.readings), _SEED)
        if attempt.lost:
            raise attempt.lost
        frames = (each for each in attempt.events if isinstance(each, Frame) and each.from_device)
        if unused := set(declared.planes) - {each.port for each in frames if isinstance(each.content, Write)}:
            return (
                f"a QP with port {declared.planes[0]}'s addresses sent nothing on port {min(unused)} "
                f"over {envelope}"
            )
    return None


def find_the_span(bench: Bench) -> None:
    """Lets the bench's QPs use every plane if the device does. Raises DeviceLost."""
    if not (bench.declared.confined and bench.responds):
        return
    calibrate(bench, requestor=Capability.REQUESTOR in bench.declared.capabilities)
    bench.confine(None)
    if obstacle := _does_not_answer(bench) or _does_not_send(bench):
        bench.confine(f"each port has addresses of its own, and {obstacle}")
