"""Answers to EV probes and port status updates, which belong to no QP (§7.3)."""

from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_spec.constants import ENDPOINT_QPN, EndpointOp, Opcode
from mrc_spec.device import Capability
from mrc_spec.headers import Bth, Eeth
from mrc_spec.packets import EndpointRequest, EndpointResponse


class EndpointOps:
    def __init__(self, framer: Framer) -> None:
        self.framer = framer
        self.config = framer.config

    def supports(self, op: int) -> bool:
        if op == EndpointOp.EV_PROBE:
            return Capability.EV_PROBE in self.config.capabilities
        return op == EndpointOp.PORT_STATUS

    def on_request(self, request: Received[EndpointRequest], now: int) -> None:
        packet = request.packet
        if not self.supports(packet.erth.op):
            return
        port, envelope = self.framer.reply_envelope(request, None)
        service_time = Capability.SERVICE_TIME in self.config.capabilities
        bth = Bth(Opcode.ENDPOINT_RESPONSE, ENDPOINT_QPN, packet.bth.psn & 0xFFFF, self.config.p_key)
        eeth = Eeth(packet.erth.op, request.reflected_timestamp(now, service_time=service_time))
        self.framer.send(port, EndpointResponse(envelope, bth, eeth))
