"""§7.4.6 and §7.5.5.7: a requestor's probes. Their use is up to it, so paths are reported bad."""

from mrc_conformance.cases.requestor.steps import BATCH, begin, learn_paths
from mrc_conformance.judge.trace import Frame, Trouble
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import NackReason
from mrc_spec.packets import Probe


def _draw_probes(peer: ResponderPeer, count: int) -> list[Frame]:
    """Leaves a burst and that many probes unanswered."""
    peer.connect(evs=peer.controller.spraying(8))
    peer.send(peer.inbox.nack(peer.request()[0], NackReason.TRIMMED_LASTHOP))  # to show that it heeds one
    peer.complete()
    paths = learn_paths(peer)
    begin(peer, paths[: len(paths) // 2], Trouble.REPORTED_BAD)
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
    held, sender = dict(peer.responder.withheld), peer.sender
    peer.send(peer.inbox.probe_answer(frame, frame.content).but(psn=peer.inbox.psn_of(sender.top)))
    peer.settle()
    held |= {copy.index: copy for copy in peer.responder.take_fresh()}
    named = held.pop(sender.cack + frame.content.peth.probe_id, None) or held.pop(sender.top)
    peer.send(peer.inbox.nack(named, NackReason.TRIMMED_LASTHOP))
    peer.deliver(*held.values())
    peer.serve(lambda: peer.judged("MRC-7.4.6-4"))
    peer.audit()
