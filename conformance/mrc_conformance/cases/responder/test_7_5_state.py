"""§7.5, §7.5.1 and §7.5.4: the responder's state, flow control and dynamic MPR."""

import pytest

from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec import psn
from mrc_spec.device import Capability, Hook


@exercises("MRC-7.5-3")
@pytest.mark.parametrize("first_psn", [None, 0, psn.MODULUS - 1], ids=["any", "zero", "highest"])
def test_cack_starts_below_the_first_psn(peer: RequestorPeer, first_psn: int | None) -> None:
    peer.connect(first_psn=first_psn)
    peer.ask_state()
    peer.send(*reversed(peer.write(packets=2)))


@exercises("MRC-7.5-2")
def test_cack_stops_at_each_hole_in_turn(peer: RequestorPeer) -> None:
    packets = peer.singles(8, ack_request=True)
    for arriving in ((0, 2, 3, 7), (1,), (5, 6), (4,)):
        peer.send(*(packets[index] for index in arriving))
        peer.settle()
        peer.ask_state()


@exercises("MRC-7.5-1")
def test_holes_on_both_sides_of_the_wrap(peer: RequestorPeer) -> None:
    peer.connect(first_psn=psn.MODULUS - 3)
    packets = peer.singles(7, ack_request=True)
    peer.send(*(packets[index] for index in (0, 6, 2, 4)))
    peer.audit()
    peer.send(*(packets[index] for index in (3, 1, 5)))
    peer.settle()
    peer.send(packets[1].but(rtx=True))
    signed = peer.another()  # where a comparison of signed numbers wraps
    signed.connect(first_psn=psn.HALF - 1)
    signed.send(*reversed(signed.singles(3, ack_request=True)))


@exercises("MRC-7.5-2")
def test_holes_on_both_sides_of_the_sign_bit(peer: RequestorPeer) -> None:
    peer.connect(first_psn=psn.HALF - 2)
    packets = peer.singles(5, ack_request=True)
    peer.send(packets[0], packets[4], packets[2])
    peer.audit()
    peer.send(packets[1], packets[3])


@exercises("MRC-7.5.1-1")
def test_flow_control_can_be_switched_off_on_one_qp(peer: RequestorPeer) -> None:
    if not peer.has(Capability.FLOW_CONTROL):
        peer.cannot("it takes flow_control, which the device or its profile does not declare")
    for each in (peer, peer.another()):
        each.hooks.set_penalty(127)
        each.ask_state()
    peer.hooks.switch_off_flow_control()
    peer.send(*peer.write())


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


@exercises("MRC-7.5.2-7")
@pytest.mark.parametrize("new_mpr", [None, 1, 3], ids=["as_connected", "shrunk", "grown"])
def test_the_advertised_range_is_really_tracked(peer: RequestorPeer, new_mpr: int | None) -> None:
    if not peer.has(Capability.DYNAMIC_MPR):
        peer.cannot("without dynamic MPR a SACK advertises no range")
    peer.connect(mpr=2, peer_dynamic_mpr=True)
    if new_mpr:
        peer.hooks.set_mpr(new_mpr)
    peer.ask_state()
    if not peer.advertised_mpr:
        peer.cannot("the device advertises no range")
    *earlier, edge = peer.singles(peer.advertised_mpr * psn.MPR_UNIT)
    peer.send(edge)
    peer.settle()
    peer.send(*earlier)
    peer.audit()
    if peer.mpr_has_shrunk:
        peer.cannot("the device shrank its range meanwhile, as §7.5.4 lets it")
