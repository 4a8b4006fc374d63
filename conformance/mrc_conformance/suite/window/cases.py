"""The PSN window, and dynamic MPR: the cases."""

from mrc_conformance.suite.shared.requestor_steps import STOPS_EARLY, fill_hole, send_beyond_holes, two_mprs
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.constants import NackReason
from mrc_spec.device import Capability, Hook
from mrc_spec.psn import MPR_UNIT


@exercises("MRC-7.5.4-1", "MRC-10.1.2.2-1")
def test_mpr_is_zero_when_the_peer_has_no_dynamic_mpr(peer: RequestorPeer) -> None:
    peer.connect(mpr=4, peer_dynamic_mpr=False)
    peer.send(*peer.write())
    if not peer.has(Capability.DYNAMIC_MPR):
        peer.cannot("a device without dynamic MPR has nothing to agree on")
    if Hook.SET_MPR in peer.declared.hooks:
        peer.hooks.set_mpr(1)
    peer.send(*peer.write())


@exercises("MRC-7.5.4-1")
def test_mpr_is_zero_when_only_the_peer_has_dynamic_mpr(peer: RequestorPeer) -> None:
    peer.connect(peer_dynamic_mpr=Capability.DYNAMIC_MPR not in peer.declared.offered)
    peer.send(*peer.write())
    peer.settle()
    if peer.advertised_mpr and not peer.judged("MRC-7.5.4-1"):
        peer.cannot("the device advertises a range, so it may have dynamic MPR without declaring it")


@exercises("MRC-7.5.4-3")
def test_every_sack_has_the_dynamic_mpr(peer: RequestorPeer) -> None:
    peer.connect(mpr=2, peer_dynamic_mpr=True)
    first, last = peer.write(packets=2)
    peer.send(last, peer.probe(), first.but(rtx=True))


@exercises("MRC-7.5.4-2", once=True)
def test_a_larger_mpr_with_dynamic_mpr_off(peer: ResponderPeer) -> None:
    mpr = peer.sent.attributes.peer_mpr
    peer.inbox.mpr = 2 * mpr
    send_beyond_holes(peer, {3}, mpr * MPR_UNIT + 32)
    peer.insist("MRC-7.5.4-2", otherwise=STOPS_EARLY)


@exercises("MRC-7.5.4-2", once=True)
def test_a_smaller_mpr_with_dynamic_mpr_off(peer: ResponderPeer) -> None:
    small, large = two_mprs(peer)
    peer.connect(peer_mpr=large)
    send_beyond_holes(peer, {0, 48}, small * MPR_UNIT + 32)
    fill_hole(peer, 0, small)
    send_beyond_holes(peer, {48}, 32)
    peer.audit(patiently=peer.sent.backlog > 0)
    peer.insist("MRC-7.5.4-2", otherwise=STOPS_EARLY)


@exercises("MRC-7.5.4-4", "MRC-7.5.4-5", "MRC-7.4.4-2", once=True)
def test_the_window_shrinks_and_grows(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.DYNAMIC_MPR)
    small, large = two_mprs(peer)
    peer.connect(peer_mpr=large, peer_dynamic_mpr=True)
    beyond = small * MPR_UNIT + 40
    holes = {0, 4, 8, 80, beyond, beyond + 1}
    send_beyond_holes(peer, holes, beyond + 24)
    fill_hole(peer, 0, small)
    if beyond + 1 not in peer.responder.withheld:
        peer.cannot(STOPS_EARLY)
    peer.serve_until_silent()
    waiting, cancelled = (peer.responder.withheld[index] for index in (beyond, beyond + 1))
    peer.send(
        peer.inbox.nack(waiting, NackReason.NO_BITMAP), peer.inbox.nack(cancelled, NackReason.NO_BITMAP)
    )
    peer.post(8)
    fill_hole(peer, 4, small)
    peer.deliver(cancelled, ack=False)
    peer.settle()
    fill_hole(peer, 8, large)
    peer.network.loses = lambda copy: copy.index == 80
    peer.serve_until_silent()
    send_beyond_holes(peer, {80}, 24)
    peer.audit(patiently=peer.sent.backlog > 0)
    peer.finish()
    peer.insist("MRC-7.5.4-4", "MRC-7.5.4-5", "MRC-7.4.4-2", otherwise=STOPS_EARLY)


@exercises("MRC-7.5.4-6", once=True)
def test_a_zero_mpr_with_dynamic_mpr_on(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.ZERO_MPR_EVENT)
    peer.connect(peer_dynamic_mpr=True)
    peer.inbox.mpr = 0
    peer.deliver(*peer.request(2))
    peer.session.poll_until(lambda: peer.scoreboard.mpr.zero_reported)
    peer.audit()
