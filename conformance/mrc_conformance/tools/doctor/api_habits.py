"""Checks that the libmrc agent and the vendor's library agree where OCP's API is ambiguous."""

from collections.abc import Iterator

from mrc_conformance.runner import api_choices
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tools.doctor.bed import BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, ok, problem
from mrc_conformance.tools.doctor.writes import device_packets
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability, EndpointOrder
from mrc_spec.evs import EvFormat, EvProfile
from mrc_spec.packets import EndpointRequest, Write

# Each value is an ephemeral UDP port in either byte order.
_VALUES = [bytes([0xC0 + n, 0xE0 + n]) for n in range(16)]


def controller(bed: BedUnderCheck) -> Iterator[Check]:
    if api_choices.try_whose_limits(bed.bench) == "peer":
        yield ok("the library takes mpr_dest and wimm_dest for the peer's; runs then act as with --dest peer")
    if not bed.sends:
        yield Check(CheckStatus.SKIPPED, "the agent does not declare requestor")
        return
    checks = [*_ev_byte_order(bed), *_request_class(bed)]
    yield from checks or [Check(CheckStatus.SKIPPED, "it sends neither on explicit UDP EVs nor an EV probe")]


def _ev_byte_order(bed: BedUnderCheck) -> Iterator[Check]:
    def spray(peer: ResponderPeer) -> None:
        peer.controller.needs(Capability.EXPLICIT_EV)
        peer.connect(
            evs=peer.controller.create(EvProfile(EvFormat.UDP, evs=peer.controller.on_planes(_VALUES)))
        )
        peer.transfer(4)

    ports = {
        each.envelope.udp.sport for each in device_packets(bed.play(spray, device_sends=True).events, Write)
    }
    if ports and {port.to_bytes(2, "little") for port in ports} <= set(_VALUES):
        yield problem(
            "explicit EVs go on the wire with their bytes reversed",
            "give the libmrc agent --ev-order host, or take that away if it has it",
        )
    elif ports:
        yield ok("explicit EVs are not reversed on the wire")


def _request_class(bed: BedUnderCheck) -> Iterator[Check]:
    asked = bed.profile.dscp.control

    def probe(peer: ResponderPeer) -> None:
        peer.controller.needs(Capability.EV_PROBE)
        ends = peer.sent.attributes.local_address, peer.sent.attributes.peer_address
        ev = peer.controller.on_planes(_VALUES)[0]
        peer.controller.order(EndpointOrder(EndpointOp.EV_PROBE, 1, *ends, EvFormat.UDP, ev, asked))
        peer.session.wire.wait(peer.patience, lambda: peer.responder.endpoint_requests)

    for request in device_packets(bed.play(probe, device_sends=True).events, EndpointRequest)[:1]:
        dscp = request.envelope.outermost.dscp
        if dscp != asked and dscp in (asked >> 2, asked << 2 & 0x3F):
            yield problem(
                f"an EV probe that was to have DSCP {asked} has {dscp}",
                "give the libmrc agent --req-tc byte, or take that away if it has it",
            )
        else:
            yield ok(f"an EV probe goes out, with DSCP {dscp}")
