"""EV probes and port status updates: the cases."""

import pytest

from mrc_conformance.judge.trackers.requestor.senders import port_mask
from mrc_conformance.suite.shared.requestor_steps import BATCH, keep_sending, learn_paths
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_conformance.tester.requests import ALL_PORTS_UP, EndpointPacket
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability, EndpointOrder
from mrc_spec.evs import Ev, EvFormat
from mrc_spec.packets import Packet


def exchange(peer: RequestorPeer, request: EndpointPacket) -> bool:
    """Sends an endpoint request, and returns whether it was answered."""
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
    for _ in peer.timing_service("MRC-7.3-4"):
        peer.send(peer.endpoint_request(op, timestamp=timestamp))
        peer.wait_for_endpoint_responses()
    if peer.took("R24", "other_layout"):
        peer.cannot("the device lays its EETH out another way, so its timestamp cannot be found for sure")


def _order(peer: ResponderPeer, op: EndpointOp, dscps: list[int], reachable: tuple[int, ...] = ()) -> None:
    """Asks the device for one endpoint request with each DSCP, waits for them, and answers them."""
    attributes, controller = peer.sent.attributes, peer.controller
    srv6 = peer.setup.envelope.is_srv6
    values = [controller.container(usids=2) for _ in dscps] if srv6 else controller.ports(len(dscps))
    ids = peer.random.sample(range(1 << 16), len(dscps))
    for request_id, ev, dscp in zip(ids, controller.on_planes(values), dscps, strict=True):
        form, ends = (
            EvFormat.SRV6 if srv6 else EvFormat.UDP,
            (attributes.local_address, attributes.peer_address),
        )
        controller.order(EndpointOrder(op, request_id, *ends, form, Ev(*ev), dscp, reachable))

    def all_have_come() -> bool:
        packets = (frame.content for frame in peer.responder.endpoint_requests)
        return {each.bth.psn & 0xFFFF for each in packets if isinstance(each, Packet)} >= set(ids)

    peer.session.await_control()
    peer.session.wire.wait(peer.session.patience_ns, all_have_come)
    peer.responder.answer_probes()


@exercises("MRC-7.4.7-3", "MRC-7.5.6.1-1", "MRC-7.3-1", "MRC-10.2.1-2")
def test_ev_probes_leave_as_asked(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.EV_PROBE)
    dscp = peer.profile.dscp
    _order(peer, EndpointOp.EV_PROBE, [dscp.control, dscp.trimmable, dscp.no_trim, dscp.control])


def _ask_for_an_update(peer: ResponderPeer, reachable: tuple[int, ...]) -> None:
    _order(peer, EndpointOp.PORT_STATUS, [peer.profile.dscp.control], reachable)


@exercises("MRC-7.4.8-1", "MRC-7.4.8-3", "MRC-7.5.6.1-1", over=PLAIN)
def test_a_port_status_update_names_the_reachable_ports(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.PORT_STATUS)
    ports = peer.declared.ports
    for reachable in dict.fromkeys([ports, ports[::2], ports[-1:]]):
        _ask_for_an_update(peer, reachable)


def _report(peer: ResponderPeer, mask: int) -> None:
    """Sends the device a port status update with that mask."""
    update = EndpointPacket(op=EndpointOp.PORT_STATUS, request_id=peer.random.getrandbits(16), port_mask=mask)
    peer.session.send(peer.responder.route, update)
    peer.session.settle()


@exercises("MRC-7.4.8-4", over=PLAIN, once=True)
def test_the_peer_reports_a_plane_down_and_up(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    peer.connect(evs=peer.controller.spraying(2 * len(peer.declared.planes)))
    learn_paths(peer)
    if peer.has(Capability.PORT_STATUS):
        _ask_for_an_update(peer, peer.declared.ports[:1])
    options = peer.session.wire.judge.context.readings.still_open("R19")
    down = sum({port_mask(peer.declared.planes[-1:], option) for option in options})
    if any(not port_mask(peer.declared.planes, option) & ~down for option in options):
        peer.cannot("with two planes, no mask means the same under both options; pin reading R19")
    try:
        _report(peer, ALL_PORTS_UP & ~down)
        peer.settle()
        for _ in range(8 * len(peer.declared.planes)):
            if (
                peer.scoreboard.episode is None
                or peer.scoreboard.episode.avoided_at
                or peer.judged("MRC-7.4.8-4")
            ):
                break
            peer.transfer(BATCH)
    finally:
        _report(peer, ALL_PORTS_UP)
    keep_sending(peer, "MRC-7.4.8-4", otherwise="too few packets showed which planes are used")


@exercises("MRC-7.3-3", over=PLAIN)
@pytest.mark.parametrize("op", list(EndpointOp), ids=lambda op: op.name.lower())
def test_stray_endpoint_responses_disturb_no_transfer(peer: ResponderPeer, op: EndpointOp) -> None:
    copies = peer.request(3)
    for request_id in (0, copies[0].packet.bth.psn & 0xFFFF) * 2:
        stray = EndpointPacket(op=op, request_id=request_id, as_response=True)
        peer.session.wire.send(peer.responder.route, stray, peer.declared.planes[0])
    peer.audit()
