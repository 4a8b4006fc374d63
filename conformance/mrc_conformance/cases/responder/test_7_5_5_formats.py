"""§7.4.4 and §7.5.5: the fields of control packets, timestamps and service time."""

import pytest

from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec.device import Setting


@exercises(
    "MRC-7.5.1.1-1",
    "MRC-7.5.5-1",
    "MRC-7.5.5-2",
    "MRC-7.5.5.1-1",
    "MRC-7.5.5.2-2",
    "MRC-7.5.5.3-1",
    "MRC-7.5.5.3-3",
    "MRC-7.5.5.3-4",
    "MRC-7.5.5.4-1",
    "MRC-7.5.5.5-1",
)
def test_replies_to_two_qps_are_kept_apart(peer: RequestorPeer) -> None:
    other = peer.another()
    ours, theirs = peer.write(packets=3), other.write(packets=2)
    peer.send(ours[2], peer.trimmed(ours[1]))
    other.send(theirs[1], other.probe())
    peer.settle()
    other.send(theirs[0])
    peer.send(ours[0], ours[1].but(rtx=True))


@exercises("MRC-7.5.5.2-1")
def test_the_udp_port_can_be_configured(peer: RequestorPeer) -> None:
    with peer.hooks.changed(Setting.UDP_PORT, 4972 if peer.profile.udp_port != 4972 else 4973):
        # A QP may keep the port that it was connected under, so this one lives within the change.
        (only,) = peer.write()
        peer.leave_out_of_audit()
        peer.send(only)
        peer.wait_for_ack(only)
        peer.ask_state()


@exercises("MRC-7.5.5.4-2")
def test_rcvd_bytes_counts_headers_and_rounds_up_once(peer: RequestorPeer) -> None:
    first, *others = [*peer.write(packets=3), *peer.singles(9)]
    peer.send(*others)
    peer.audit()
    peer.send(
        peer.trimmed(first),
        *(packet.but(rtx=True) for packet in others[:5]),
        *(peer.probe() for _ in range(4)),
    )
    peer.audit()
    peer.send(first.but(timestamp=False))


@exercises("MRC-7.4.4-10")
@pytest.mark.parametrize("service_time", [False, True], ids=["plain", "service_time"])
def test_a_sack_returns_its_triggers_timestamp(peer: RequestorPeer, service_time: bool) -> None:
    peer.connect(peer_service_time=service_time)
    for packet, tsr in zip(peer.singles(4, ack_request=True), (0, 1, 0, 1), strict=True):
        peer.send(packet.but(tsr=tsr))
        peer.wait_for_sack(cack=packet)


@exercises("MRC-7.5.5.8-4")
def test_a_timestamp_is_advanced_by_the_service_time(peer: RequestorPeer) -> None:
    peer.warm_up()
    with peer.timing_service("MRC-7.5.5.8-4"):
        for packet, tsr in zip(peer.singles(3, ack_request=True), (0, 1, 0), strict=True):
            peer.send(packet.but(tsr=tsr))
            peer.wait_for_sack(cack=packet)
            peer.settle()


@exercises("MRC-7.5.5.8-5")
def test_without_a_timestamp_the_service_time_is_reported(peer: RequestorPeer) -> None:
    peer.warm_up()
    with peer.timing_service("MRC-7.5.5.8-5"):
        (packet,) = peer.singles(1, ack_request=True)
        peer.send(packet.but(timestamp=False))
        peer.wait_for_sack(cack=packet)
