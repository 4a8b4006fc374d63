"""§7.4.4 and §7.5.3: trimmed packets and NACKs."""

from dataclasses import astuple

import pytest

from mrc_conformance.cases.responder.steps import time_against_data
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.tester.requests import HEADERS_ONLY, WHOLE
from mrc_spec.device import Capability, Refusal, Setting

TRIM_SIZES = {"headers_only": HEADERS_ONLY, "declared": None, "206": 206, "256": 256}


@exercises("MRC-6.2.3-3", "MRC-7.5-4", "MRC-7.5.3-3", "MRC-7.5.5.6-1")
@pytest.mark.parametrize("size", TRIM_SIZES)
def test_a_trimmed_packet_is_nacked_and_then_taken_whole(peer: RequestorPeer, size: str) -> None:
    first, middle, last = peer.write(packets=3)
    peer.send(peer.trimmed(middle, TRIM_SIZES[size]), peer.trimmed(first, TRIM_SIZES[size]), last)
    peer.audit()
    peer.send(first.but(rtx=True), middle.but(rtx=True))


@exercises("MRC-7.5.3-1", "MRC-7.5-4")
@pytest.mark.parametrize("size", [256, WHOLE], ids=["cut", "only_remarked"])
def test_what_is_left_of_a_trimmed_packet_is_not_used(peer: RequestorPeer, size: int) -> None:
    (only,) = peer.write(length=peer.pmtu, immediate=peer.declared.max_wimm > 0)
    peer.send(peer.trimmed(only, size))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-6.2.3-3", "MRC-7.5.3-1")
def test_a_trimmed_packet_gets_no_semantic_checks(peer: RequestorPeer) -> None:
    (only,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(only.but(r_key=peer.unused_r_key(only.r_key)), 256))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-6.2.3-3")
def test_a_trim_may_leave_the_ip_length_stale(peer: RequestorPeer) -> None:
    (only,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(only, 200, stale_length=True))
    peer.audit()
    peer.send(only.but(rtx=True))


@exercises("MRC-7.5-2")
def test_trimmed_duplicates_and_probes_change_nothing(peer: RequestorPeer) -> None:
    first, hole, ahead = peer.write(length=3 * peer.pmtu)
    peer.send(first, ahead)
    peer.settle()
    peer.send(peer.trimmed(first.but(rtx=True)), peer.trimmed(ahead.but(rtx=True)))
    peer.settle()
    peer.send(peer.trimmed(peer.probe(), WHOLE))
    peer.audit()
    peer.send(hole)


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
        (only,) = peer.write(length=peer.pmtu)  # connects, since a QP may take its settings only then
        peer.send(peer.trimmed(only, lasthop=lasthop))
        peer.settle()
    peer.send(only.but(rtx=True))


@exercises("MRC-6.2.2-1", "MRC-6.3-3", "MRC-7.5.3-6", "MRC-7.5.5.6-2", "MRC-7.5.5.6-3")
def test_a_nack_repeats_its_packets_psn_rtx_and_timestamp(peer: RequestorPeer) -> None:
    first, second, third = peer.write(length=3 * peer.pmtu)
    peer.provoke_nack(third.but(tsr=1))
    peer.provoke_nack(second.but(rtx=True))
    peer.provoke_nack(first.but(timestamp=False))
    peer.send(*(packet.but(rtx=True) for packet in (first, second, third)))


@exercises("MRC-7.5.3-7")
def test_a_nack_goes_out_about_as_fast_as_a_sack(peer: RequestorPeer) -> None:
    time_against_data(peer, "MRC-7.5.3-7", lambda: peer.provoke_nack(*peer.write(length=peer.pmtu)))


@exercises("MRC-7.4.4-7", "MRC-7.5.3-2")
def test_each_mandatory_reason_can_be_sent(peer: RequestorPeer) -> None:
    for refusal in (Refusal.NO_BITMAP, Refusal.NO_PKT_BUFFER, Refusal.NO_RESOURCE, Refusal.PSN_OOR_WINDOW):
        (packet,) = peer.singles(1, ack_request=True)
        peer.hooks.have_refused(packet, refusal)
        peer.ask_state()
        peer.send(packet.but(rtx=True))
    # Last, since a device may end the connection over it.
    peer.hooks.have_refused(peer.singles(1)[0], Refusal.UNEXP_EVENT)


@exercises("MRC-7.5.3-11")
def test_an_error_in_the_bitmap_draws_a_nack(peer: RequestorPeer) -> None:
    (packet,) = peer.singles(1, ack_request=True)
    peer.hooks.have_refused(packet, Refusal.BITMAP_ERROR)
