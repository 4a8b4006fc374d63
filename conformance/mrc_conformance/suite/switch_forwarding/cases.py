"""How a switch forwards a frame: the cases."""

from dataclasses import replace

from mrc_conformance.judge.trackers.switch.spread import evs_to_reach
from mrc_conformance.tester import SwitchPeer, exercises_switch
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow
from mrc_conformance.tester.switching.subjects import GROUPS, HOP_FIELDS, ROUTES, ROUTES_AND_TUNNELS, evs_for
from mrc_spec.switches import EcmpGroup, HopField

_VALUES_TRIED_IN_FULL = 4


@exercises_switch("MRC-6.2.2.1-5", "MRC-9.3-1", each=ROUTES)
def test_every_kind_of_frame_is_forwarded(peer: SwitchPeer[SwitchFlow]) -> None:
    dscps = peer.dscps
    for size in (0, 1, 255, *peer.pmtus):
        peer.send(peer.subject, replace(peer.data, size=size))
    for dscp in (dscps.no_trim, dscps.trimmable, dscps.retransmit):
        for ecn in range(4):
            peer.send(peer.subject, Load(dscp, ecn=ecn, rtx=dscp == dscps.retransmit))
    peer.send(peer.subject, Load(dscps.trimmable, FrameKind.PROBE))
    for kind in (FrameKind.SACK, FrameKind.ACK):
        peer.send(peer.subject, Load(dscps.control, kind, ecn=0))


@exercises_switch("MRC-9.3-1", each=ROUTES)
def test_a_few_frames_come_back_to_back(peer: SwitchPeer[SwitchFlow]) -> None:
    peer.needs_a_queue()
    peer.send(peer.subject)
    peer.settle()
    peer.send_back_to_back(peer.subject, 4)


@exercises_switch("MRC-9.3-1", each=ROUTES)
def test_a_frame_that_is_not_ip_disturbs_nothing(peer: SwitchPeer[SwitchFlow]) -> None:
    peer.send(peer.subject)
    peer.wire.send_other_than_ip()
    peer.send(peer.subject)


@exercises_switch("MRC-7.5.5.2-4", each=ROUTES)
def test_a_zero_udp_checksum_is_forwarded(peer: SwitchPeer[SwitchFlow]) -> None:
    for has_one in (True, False):
        peer.send(peer.subject, replace(peer.data, udp_checksum=has_one))
        peer.send(peer.subject, Load(peer.dscps.control, FrameKind.SACK, ecn=0, udp_checksum=has_one))


@exercises_switch("MRC-7.5.5.6-4", each=ROUTES_AND_TUNNELS)
def test_odd_udp_lengths_are_forwarded(peer: SwitchPeer[SwitchFlow]) -> None:
    peer.send(peer.subject, Load(peer.dscps.control, FrameKind.SACK, ecn=0))
    for size in (4, peer.pmtus[-1]):  # One UDP length is near the NACK's own, and one far above it.
        peer.send(peer.subject, Load(peer.dscps.control, FrameKind.TRIM_NACK, size=size + 4, ecn=0))
    peer.send(peer.subject, Load(peer.dscps.trimmable, FrameKind.TRIMMED_WRITE, size=peer.pmtus[-1]))


@exercises_switch("MRC-9.1-2", each=HOP_FIELDS)
def test_the_hop_field_alone_picks_the_port(peer: SwitchPeer[HopField]) -> None:
    field = peer.subject
    values = [each.value for each in field.egresses]
    in_full = peer.random.sample(values, min(len(values), _VALUES_TRIED_IN_FULL))
    for value in values:
        for flow in evs_for(peer.config, field, value, peer.random)[: None if value in in_full else 1]:
            peer.send(flow)


@exercises_switch("MRC-9.3.3-1", each=GROUPS)
def test_ecmp_keeps_each_ev_to_a_path_and_uses_all(peer: SwitchPeer[EcmpGroup]) -> None:
    """Only the source port varies, since a switch need not hash the flow label."""
    group, dscps = peer.subject, peer.dscps
    sports = peer.random.sample(range(0xC000, 0x10000), evs_to_reach(len(group.egresses)))
    for load in (peer.data, Load(dscps.retransmit, size=8, rtx=True), Load(dscps.trimmable, FrameKind.PROBE)):
        for sport in peer.random.sample(sports, len(sports)):
            peer.send(SwitchFlow(group.to, sport=sport), load)
        peer.settle()
