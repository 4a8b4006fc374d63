"""What a device's API offers and refuses: the cases."""

import pytest

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge import trace
from mrc_conformance.suite.interface.rules import MANY_QPS, MANY_QPS_MPR, MPR_RANGE, WIMM_RANGE
from mrc_conformance.suite.shared.requestor_steps import (
    STOPS_EARLY,
    send_beyond_holes,
    transfer_over,
    two_mprs,
)
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.device import Capability, CcProfile, Hook
from mrc_spec.evs import EvFormat, EvProfile
from mrc_spec.psn import MPR_UNIT


@exercises("MRC-11.1-1")
def test_sixteen_qps_and_the_ends_of_each_range(peer: RequestorPeer) -> None:
    limits = [*zip(MPR_RANGE, WIMM_RANGE, strict=True), *[(MANY_QPS_MPR, WIMM_RANGE[1])] * MANY_QPS]
    for mpr, max_wimm in limits:
        each = peer.another()
        if each.connect_if_able(mpr=mpr, max_wimm=max_wimm):
            each.send(*reversed(each.write(packets=2, immediate=max_wimm > 0)))


@exercises("MRC-10.2.1-1", once=True)
@pytest.mark.parametrize("operation", ["read", "send", "atomic"])
def test_only_writes_can_be_posted(peer: ResponderPeer, operation: str) -> None:
    peer.needs_hook(Hook.POST_UNSUPPORTED)
    refused = peer.call("post_unsupported", operation=operation)["refused"]
    peer.session.wire.record(trace.UnsupportedPosted(peer.sent.qpn, operation, refused))


@exercises("MRC-10.1.2.2-1", once=True)
def test_the_peers_mpr_is_smaller_than_the_devices(peer: ResponderPeer) -> None:
    small, large = two_mprs(peer)
    peer.connect(mpr=large, peer_mpr=small)
    send_beyond_holes(peer, {0}, large * MPR_UNIT + 16)
    peer.insist("MRC-10.1.2.2-1", otherwise=STOPS_EARLY)


@exercises("MRC-10.2.1-2", once=True)
def test_nscc_is_taken_with_its_defaults(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.NSCC)
    peer.controller.try_an_unused_cc_profile()
    peer.connect(cc=CcProfile())
    peer.transfer(2)


@exercises("MRC-10.2.1-2", over=[Encapsulation.IPV6], once=True)
def test_structured_evs_are_taken(peer: ResponderPeer) -> None:
    values = [port * 2 for port in peer.controller.ports(4)]
    peer.controller.needs(Capability.EXPLICIT_EV)
    transfer_over(peer, EvProfile(EvFormat.STRUCTURED, evs=peer.controller.on_planes(values)))
