"""Lawful devices that depend on their own option of a reading, so that a peer with the other trips them."""

from dataclasses import replace

from mrc_conformance.suite.mutations import also, variant
from mrc_reference.endpoint import Endpoint
from mrc_reference.framing import Framer
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.switching.congestion import Trimmer
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import ENDPOINT_QPN, TRIM_REASONS, EndpointOp, Opcode, PathMark, Syndrome
from mrc_spec.datagram import Datagram
from mrc_spec.packets import EndpointRequest, EndpointResponse, Envelope, Nack, Packet, Write

_NACK_SIZE = headers.UDP.size + headers.BTH.size + headers.NETH.size + ICRC_SIZE


@variant("checks-nack-lengths", never_with=("every-nack-has-request-length",))
class ChecksNackLengths(Reader):
    """Reading R7: it drops a NACK whose UDP length is not its own, unless that is for a trim."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        packet = feedback.packet
        odd = (
            isinstance(packet, Nack)
            and packet.neth.nack_reason not in TRIM_REASONS
            and packet.envelope.udp.length != _NACK_SIZE
        )
        return not odd and super().accepts(feedback)


@variant("checks-first-rqmsn")
class ChecksFirstRqmsn(Responder):
    """Reading R13: it refuses a WriteIMM whose RQMSN is the one before its own first."""

    has_had_one = False

    def accept(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        if (
            packet.immdt
            and not self.has_had_one
            and packet.meth.rqmsn == self.qp.config.first_msn - 1 & 0xFFFF
        ):
            self.fail(write, Syndrome.INVALID_REQUEST, packet.bth.psn)
        else:
            self.has_had_one |= packet.immdt is not None
            super().accept(write, now)


@variant("own-outer-label", never_with=("outer-flow-label",))
class OwnOuterLabel(Framer):
    """Reading R27: the outer flow label is not the inner one, by which it knows its paths."""

    def encapsulate(self, envelope: Envelope, container: bytes, further: bytes) -> None:
        super().encapsulate(envelope, container, further)
        assert envelope.outer
        envelope.outer.flow_label ^= 0x2A55


@variant("recovers-by-ev-probes", never_with=("no-ev-probe", "short-eeth"))
class RecoversByEvProbes(Requestor):
    """Readings R24 and R29: a bad EV is tried with EV probes, and only a whole EETH brings it back."""

    def send_probe(self, probe_id: int, path: Path, now: int) -> None:
        attributes, framer = self.qp.attributes, self.builder.framer
        if path.segments or self.prober.outstanding.get(probe_id) is not path:
            super().send_probe(probe_id, path, now)
        elif path.ev.port in self.planes.towards(attributes.peer_address):
            envelope = self.builder.envelope(path, self.qp.config.dscps.no_trim)
            bth = headers.Bth(
                Opcode.ENDPOINT_REQUEST, ENDPOINT_QPN, probe_id ^ self.qp.qpn & 0xFFFF, attributes.p_key
            )
            framer.send(path.ev.port, EndpointRequest(envelope, bth, headers.Erth(EndpointOp.EV_PROBE)))


@also("recovers-by-ev-probes")
class HearsEvProbeAnswers(Endpoint):
    def _process(self, received: Received[Packet], now: int) -> None:
        packet = received.packet
        if not isinstance(packet, EndpointResponse):
            super()._process(received, now)
        elif packet.eeth.op == EndpointOp.EV_PROBE and not packet.missing_bytes:
            for qp, requestor, _ in self._connections.values():
                if path := requestor.prober.answered((packet.bth.psn ^ qp.qpn) & 0xFFFF):
                    requestor.selector.on_probe_answered(path, PathMark.NONE)


@variant("stale-ip-length")
class StaleIpLength(Trimmer):
    """Reading R26: a switch that leaves a trimmed frame's IP length as it was."""

    def trim(self, packet: Datagram) -> None:
        length = packet.ip.length
        super().trim(packet)
        packet.ip = replace(packet.ip, length=length)
