"""§7.3, §7.4.7, §7.4.8 and §7.5.6: EV probes and port status updates.

They belong to no QP, so under SRv6 the way back would be the device's own business.
"""

import pytest

from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_conformance.tester.requests import EndpointPacket
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability


def exchange(peer: RequestorPeer, request: EndpointPacket) -> bool:
    peer.send(request)
    answered = peer.wait_for_endpoint_responses()
    peer.settle()
    return answered


@exercises("MRC-7.4.7-1", "MRC-7.4.7-2", over=PLAIN)
@pytest.mark.parametrize("traffic_class", ["control", "trimmable", "no_trim"])
def test_an_ev_probe_is_answered_in_any_class(peer: RequestorPeer, traffic_class: str) -> None:
    probe = peer.endpoint_request(EndpointOp.EV_PROBE, dscp=getattr(peer.profile.dscp, traffic_class))
    if not exchange(peer, probe) and not peer.has(Capability.EV_PROBE):
        peer.cannot("the device neither declares nor answers EV probes")


@exercises("MRC-7.3-1", "MRC-7.3-2", "MRC-7.4.8-2", "MRC-7.4.8-3", "MRC-7.5.6.2-1", over=PLAIN)
def test_a_port_status_update_is_answered(peer: RequestorPeer) -> None:
    exchange(peer, peer.endpoint_request(EndpointOp.PORT_STATUS, request_id=0xFFFF, tsr=1))
    exchange(peer, peer.endpoint_request(EndpointOp.PORT_STATUS, request_id=0, timestamp=False))


@exercises("MRC-7.3-2", over=PLAIN)
def test_requests_in_flight_together_keep_their_ids(peer: RequestorPeer) -> None:
    other_op = EndpointOp.EV_PROBE if peer.has(Capability.EV_PROBE) else EndpointOp.PORT_STATUS
    peer.send(*(peer.endpoint_request(op) for op in (EndpointOp.PORT_STATUS, other_op, other_op)))
    peer.wait_for_endpoint_responses(3)


@exercises("MRC-7.3-3", over=PLAIN)
def test_repeated_and_stray_endpoint_packets_disturb_no_qp(peer: RequestorPeer) -> None:
    first, middle, last = peer.write(packets=3)
    peer.send(last)
    one, other = (peer.endpoint_request(EndpointOp.PORT_STATUS) for _ in range(2))
    peer.send(other, one, one, other, peer.endpoint_request(EndpointOp.EV_PROBE, as_response=True))
    peer.wait_for_endpoint_responses(2)
    peer.send(first, middle)


@exercises("MRC-7.3-4", over=PLAIN)
@pytest.mark.parametrize("timestamp", [True, False], ids=["stamped", "unstamped"])
def test_an_endpoint_response_accounts_for_service_time(peer: RequestorPeer, timestamp: bool) -> None:
    op = EndpointOp.EV_PROBE if peer.has(Capability.EV_PROBE) else EndpointOp.PORT_STATUS
    with peer.timing_service("MRC-7.3-4"):
        peer.send(peer.endpoint_request(op, timestamp=timestamp))
        peer.wait_for_endpoint_responses()
    if peer.took("R24", "other_layout"):
        peer.cannot("the device lays its EETH out another way, so its timestamp cannot be found for sure")
