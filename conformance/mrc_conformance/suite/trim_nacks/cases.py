"""Trimmed packets at a responder, and its NACKs: the cases."""

from dataclasses import astuple

import pytest

from mrc_conformance.suite.shared.requestor_steps import connect_with_a_short_timer, lose_at_the_tail
from mrc_conformance.suite.shared.responder_steps import time_against_data
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.requests import WHOLE
from mrc_spec.constants import NackReason
from mrc_spec.device import Capability, Refusal, Setting


@exercises("MRC-7.5.3-1", "MRC-7.5-4")
@pytest.mark.parametrize("size", [256, WHOLE], ids=["cut", "only_remarked"])
def test_what_is_left_of_a_trimmed_packet_is_not_used(peer: RequestorPeer, size: int) -> None:
    (only,) = peer.write(length=peer.pmtu, immediate=peer.declared.max_wimm > 0)
    peer.send(peer.trimmed(only, size))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-7.5.3-5")
def test_a_last_hop_trim_is_nacked(peer: RequestorPeer) -> None:
    (only,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(only, lasthop=True))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-7.5.3-4")
@pytest.mark.parametrize("setting", [Setting.DSCP_TRIMMED, Setting.DSCP_TRIMMED_LASTHOP])
def test_the_trimmed_dscps_can_be_configured(peer: RequestorPeer, setting: Setting) -> None:
    lasthop = setting is Setting.DSCP_TRIMMED_LASTHOP
    if lasthop and not peer.has(Capability.TRIM_LASTHOP):
        peer.cannot("the device has no last-hop DSCP")
    with peer.hooks.changed(setting, min({*range(33, 40)} - {*astuple(peer.profile.dscp)})):
        # The first write connects the QP. That happens here, since a QP may read its settings only then.
        (only,) = peer.write(length=peer.pmtu)
        peer.send(peer.trimmed(only, lasthop=lasthop))
        peer.settle()
    peer.send(only.but(rtx=True))


@exercises("MRC-7.5.3-7")
def test_a_nack_goes_out_about_as_fast_as_a_sack(peer: RequestorPeer) -> None:
    time_against_data(peer, "MRC-7.5.3-7", lambda: peer.provoke_nack(*peer.write(length=peer.pmtu)))


@exercises("MRC-7.5.3-11")
def test_an_error_in_the_bitmap_draws_a_nack(peer: RequestorPeer) -> None:
    (packet,) = peer.singles(1, ack_request=True)
    peer.hooks.have_refused(packet, Refusal.BITMAP_ERROR)


@exercises("MRC-7.5.3-9", once=True)
def test_the_peer_sends_no_trim_nacks(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, peer_trim_nack=False)
    lose_at_the_tail(peer, 1, 1)
    peer.network.loses = lambda copy: copy.index % 5 == 2 and not copy.packet.bth.rtx
    peer.transfer(peer.profile.limits.burst)


@exercises("MRC-7.5.3-8", "MRC-7.4.4-1", "MRC-7.4.4-12")
def test_each_packet_of_a_message_is_trimmed(peer: ResponderPeer) -> None:
    reasons = [NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP]
    for place in (2, 0, 1, 2):
        copies = peer.request(3, immediate=peer.declared.max_wimm > 0)
        peer.deliver(*copies[:place])
        peer.send(peer.inbox.nack(copies[place], reasons[0]))
        peer.deliver(*copies[place + 1 :])
        # Wait for the retransmission before answering any probe, since a probe response could also cause it.
        peer.deliver(*peer.wait_for())
        peer.complete()
        reasons.reverse()
