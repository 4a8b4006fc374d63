"""Reliability probes: the cases."""

import pytest

from mrc_conformance.judge.trace import Frame, Trouble
from mrc_conformance.suite.shared.requestor_steps import BATCH, begin_trouble, learn_paths
from mrc_conformance.suite.shared.responder_steps import time_against_data
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec import psn
from mrc_spec.constants import NackReason
from mrc_spec.packets import Probe


@exercises("MRC-7.4.6-1", "MRC-7.4.6-2")
def test_each_probe_is_answered_with_its_id(peer: RequestorPeer) -> None:
    for probe_id in (0, 1, 0x7FFF, 0x8000, 0xFFFF):
        peer.ask_state(probe_id=probe_id)


@exercises("MRC-7.4.6-1")
def test_probes_in_flight_together_are_all_answered(peer: RequestorPeer) -> None:
    peer.send(peer.probe(), *peer.write(packets=2), peer.probe(timestamp=False), peer.probe(tsr=1))


@exercises("MRC-7.4.6-3")
@pytest.mark.parametrize("distance", [-3, 1 << 20])
def test_a_probes_psn_means_nothing(peer: RequestorPeer, distance: int) -> None:
    peer.send(peer.probe().with_bth(psn=psn.add(peer.route.first_psn, distance)))


@exercises("MRC-6.5.1-1", "MRC-6.3.2-4")
def test_a_probe_uses_up_no_psn(peer: RequestorPeer) -> None:
    peer.send(peer.probe().with_bth(psn=peer.route.first_psn))
    peer.audit()
    peer.send(*peer.write())


@exercises("MRC-7.4.6-7")
def test_a_probes_answer_shows_the_holes(peer: RequestorPeer) -> None:
    packets = peer.singles(9)
    peer.send(*(packets[index] for index in (0, 1, 3, 4, 8)))
    peer.settle()
    peer.ask_state()


@exercises("MRC-7.4.6-6")
def test_a_probe_is_answered_about_as_fast_as_data(peer: RequestorPeer) -> None:
    time_against_data(peer, "MRC-7.4.6-6", peer.ask_state)


def _draw_probes(peer: ResponderPeer, count: int) -> list[Frame]:
    """Gets the device to send at least `count` reliability probes, and returns them unanswered.

    It reports half of the paths as bad, and then leaves a burst of writes unanswered.
    """
    peer.connect(evs=peer.controller.spraying(8))
    # This shows that the device acts on such a NACK, which the rule for MRC-7.4.6-4 needs to know.
    peer.send(peer.inbox.nack(peer.request()[0], NackReason.TRIMMED_LASTHOP))
    peer.complete()
    paths = learn_paths(peer)
    begin_trouble(peer, paths[: len(paths) // 2], Trouble.REPORTED_BAD)
    peer.transfer(BATCH)
    peer.responder.probes.clear()
    peer.request(BATCH)
    peer.session.wire.wait(2 * peer.pace.failover_ns, lambda: len(peer.responder.probes) >= count)
    if len(peer.responder.probes) < count:
        peer.cannot("the device sent too few reliability probes, for bad paths and unanswered packets")
    return peer.responder.probes


@exercises("MRC-7.5.5.7-1", "MRC-7.5.5.1-3", "MRC-7.5.5-2", "MRC-7.5.5.3-1", "MRC-7.5.5.3-4", "MRC-6.5.1-1")
def test_probes_are_well_formed_and_take_no_psn(peer: ResponderPeer) -> None:
    _draw_probes(peer, 1)
    peer.responder.answer(list(peer.responder.withheld.values()))
    peer.transfer(2)


@exercises("MRC-7.4.6-5", once=True)
def test_several_probes_are_outstanding(peer: ResponderPeer) -> None:
    _draw_probes(peer, 3)
    peer.insist("MRC-7.4.6-5", otherwise="the device only ever repeated one probe")


@exercises("MRC-7.4.6-4", once=True)
def test_a_probes_answer_looks_like_an_acknowledgement(peer: ResponderPeer) -> None:
    frame = _draw_probes(peer, 1).pop(0)
    assert isinstance(frame.content, Probe)
    held, top = dict(peer.responder.withheld), peer.sent.top
    peer.send(peer.inbox.probe_answer(frame, frame.content).but(psn=peer.inbox.psn_of(top)))
    peer.settle()
    held |= {copy.index: copy for copy in peer.responder.take_fresh()}
    named = held.pop(peer.inbox.received.cack + frame.content.peth.probe_id, None) or held.pop(top)
    peer.send(peer.inbox.nack(named, NackReason.TRIMMED_LASTHOP))
    peer.deliver(*held.values())
    peer.serve(lambda: peer.judged("MRC-7.4.6-4"))
    peer.audit()
