"""EV probes and port status updates: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping
from mrc_reference.endpoint_ops import EndpointOps
from mrc_reference.paths.planes import Planes
from mrc_reference.pipeline import Received
from mrc_spec.constants import EndpointOp
from mrc_spec.device import EndpointOrder
from mrc_spec.packets import EndpointRequest, EndpointResponse, Packet, Write


@fault("ev-probe-control-class-only", "MRC-7.4.7-1")
class EvProbeControlClassOnly(Dropping):
    """An EV probe is answered only in the control class."""

    def drops(self, packet: Packet) -> bool:
        other_class = packet.envelope.outermost.dscp != self.config.dscps.control
        return (isinstance(packet, EndpointRequest) and other_class) or super().drops(packet)


@fault("stray-endpoint-response-wedges", "MRC-7.3-3")
class StrayEndpointResponseWedges(Dropping):
    """The write after an endpoint response that nothing asked for is lost."""

    wedged = False

    def drops(self, packet: Packet) -> bool:
        lost = self.wedged and isinstance(packet, Write)
        self.wedged = isinstance(packet, EndpointResponse) or (self.wedged and not lost)
        return lost or super().drops(packet)


@fault("port-status-ignored", "MRC-7.4.8-2")
class PortStatusIgnored(EndpointOps):
    """A port status update gets no answer."""

    def supports(self, op: int) -> bool:
        return op != EndpointOp.PORT_STATUS and super().supports(op)


@fault("endpoint-service-time-left-out", "MRC-7.3-4")
class EndpointServiceTimeLeftOut(EndpointOps):
    """An endpoint response's timestamp ignores the service time."""

    def on_request(self, request: Received[EndpointRequest], now: int) -> None:
        super().on_request(request, request.time)


@on_the_way_out("endpoint-response-qpn", "MRC-7.3-1", EndpointResponse)
def endpoint_response_qpn(response: EndpointResponse) -> None:
    """An endpoint response goes to QPN 1."""
    response.bth.dqp = 1


@on_the_way_out("endpoint-op-not-echoed", "MRC-7.3-2", EndpointResponse)
def endpoint_op_not_echoed(response: EndpointResponse) -> None:
    """An endpoint response's op is always EV probe."""
    response.eeth.op = EndpointOp.EV_PROBE


@on_the_way_out("endpoint-timestamp-zero", "MRC-7.5.6.2-1", EndpointResponse)
def endpoint_timestamp_zero(response: EndpointResponse) -> None:
    """An endpoint response never returns the timestamp."""
    response.eeth.tx_timestamp = 0


@on_the_way_out("ev-probe-answer-class", "MRC-7.4.7-2", EndpointResponse)
def ev_probe_answer_class(response: EndpointResponse) -> None:
    """An EV probe's answer is sent with DSCP 0."""
    if response.eeth.op == EndpointOp.EV_PROBE:
        response.envelope.ip.dscp = 0


@on_the_way_out("port-status-answer-class", "MRC-7.4.8-3", EndpointResponse)
def port_status_answer_class(response: EndpointResponse) -> None:
    """A port status update's answer is sent with DSCP 0."""
    if response.eeth.op == EndpointOp.PORT_STATUS:
        response.envelope.ip.dscp = 0


@on_the_way_out("ev-probe-answer-misaddressed", "MRC-7.4.7-1", EndpointResponse)
def ev_probe_answer_misaddressed(response: EndpointResponse) -> None:
    """An EV probe's answer keeps the probe's destination address."""
    if response.eeth.op == EndpointOp.EV_PROBE:
        response.envelope.ip.dst = response.envelope.ip.src


@on_the_way_out("ev-probe-with-mask", "MRC-7.5.6.1-1", EndpointRequest)
def ev_probe_with_mask(request: EndpointRequest) -> None:
    """An EV probe has a port mask."""
    request.erth.port_status_mask |= request.erth.op == EndpointOp.EV_PROBE


@on_the_way_out("port-status-in-default-class", "MRC-7.4.8-3", EndpointRequest)
def port_status_in_default_class(request: EndpointRequest) -> None:
    """A port status update has DSCP 0."""
    if request.erth.op == EndpointOp.PORT_STATUS:
        request.envelope.outermost.dscp = 0


@fault("ev-probes-on-first-port", "MRC-7.4.7-3")
class EvProbesOnFirstPort(EndpointOps):
    """EV probes all leave by the first port."""

    def send(self, order: EndpointOrder, now: int) -> None:
        super().send(replace(order, ev=order.ev._replace(port=self.config.usable_ports[0])), now)


@fault("port-mask-inverted", "MRC-7.4.8-1")
class PortMaskInverted(EndpointOps):
    """A port status update has a 1 for each port that is down."""

    def send(self, order: EndpointOrder, now: int) -> None:
        super().send(replace(order, reachable=tuple(self.config.links.keys() - set(order.reachable))), now)


@fault("port-status-unheeded", "MRC-7.4.8-4")
class PortStatusUnheeded(Planes):
    """Planes that the peer reports down stay in use."""

    def on_port_status(self, peer: bytes, mask: int) -> None:
        pass


@fault("plane-stays-down", "MRC-7.4.8-4")
class PlaneStaysDown(Planes):
    """A plane that the peer reports up again is never used."""

    def on_port_status(self, peer: bytes, mask: int) -> None:
        super().on_port_status(peer, mask & ~self.mask(self.down_at_peer.get(peer, ())))


@fault("ev-probes-never-sent", "MRC-7.4.7-3")
class EvProbesNeverSent(EndpointOps):
    """An EV probe is accepted, and not sent."""

    def send(self, order: EndpointOrder, now: int) -> None:
        if order.op is not EndpointOp.EV_PROBE:
            super().send(order, now)


@on_the_way_out("endpoint-id-15-bits", "MRC-7.3-2", EndpointResponse)
def endpoint_id_15_bits(response: EndpointResponse) -> None:
    """An endpoint response repeats only 15 bits of its request's id."""
    response.bth.psn &= 0x7FFF


@on_the_way_out("endpoint-op-counted-from-one", "MRC-7.5.6.1-1", EndpointRequest)
def endpoint_op_counted_from_one(request: EndpointRequest) -> None:
    """A port status update has op 1, and an EV probe op 2."""
    request.erth.op += 1


@on_the_way_out("ev-probe-on-a-fixed-ev", "MRC-7.4.7-3", EndpointRequest)
def ev_probe_on_a_fixed_ev(request: EndpointRequest) -> None:
    """Every endpoint request has the same UDP source port."""
    request.envelope.udp.sport = 0xC000


@fault("ev-probe-always-in-the-control-class", "MRC-7.4.7-3")
class EvProbeAlwaysInTheControlClass(EndpointOps):
    """An EV probe has the control DSCP, whichever was asked for."""

    def send(self, order: EndpointOrder, now: int) -> None:
        super().send(replace(order, dscp=self.config.dscps.control), now)
