"""SRv6 at an endpoint: the cases."""

import pytest

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.suite.shared.requestor_steps import ONLY_SRV6, transfer_over
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_spec.evs import EvFormat, EvProfile


@exercises("MRC-9.3.5.1-1", over=[Encapsulation.SRV6, Encapsulation.SRV6_SRH])
def test_packets_arrive_with_the_outer_header_on(peer: RequestorPeer) -> None:
    peer.send(*reversed(peer.write(packets=3)))


@exercises("MRC-9.3.5.1-2", over=[Encapsulation.SRV6_DECAPSULATED])
def test_packets_arrive_decapsulated(peer: RequestorPeer) -> None:
    peer.send(*reversed(peer.write(packets=3)))


@exercises("MRC-9.3.5.1-1", over=[Encapsulation.SRV6, Encapsulation.SRV6_SRH])
def test_feedback_arrives_with_the_outer_header_on(peer: ResponderPeer) -> None:
    peer.transfer(3)


@exercises("MRC-9.3.5.1-2", over=[Encapsulation.SRV6_DECAPSULATED])
def test_feedback_arrives_decapsulated(peer: ResponderPeer) -> None:
    peer.transfer(3)


@exercises("MRC-9.3.5-1", "MRC-7.4.3-2", over=ONLY_SRV6, once=True)
@pytest.mark.parametrize("block", [4, 2], ids=["f3216", "f1616"])
def test_usid_containers_are_the_outer_destination(peer: ResponderPeer, block: int) -> None:
    containers = [peer.controller.container(block, usids) for usids in (1, 2, 3, 4, 5, 6, 6, 6)]
    transfer_over(peer, EvProfile(EvFormat.SRV6, evs=peer.controller.on_planes(containers)))
