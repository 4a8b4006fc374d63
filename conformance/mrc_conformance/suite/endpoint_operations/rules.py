"""EV probes and port status updates: the rules."""

from ipaddress import ip_address

from mrc_conformance.judge.assumptions import DSCPS
from mrc_conformance.judge.needs import (
    AT_EITHER_END,
    AT_RESPONDER,
    ONE_FRAME,
    WITH_DSCPS,
    Needs,
    Shows,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.arrivals import Trait
from mrc_conformance.judge.trackers.observations import ControlSent, EndpointAnswer, Exchange, ExchangeClosed
from mrc_conformance.judge.trackers.requestor.observations import (
    EndpointAsked,
    InEpisode,
    OrderIgnored,
    Transmitted,
)
from mrc_conformance.judge.trackers.requestor.paths import on_wire
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.requestor.senders import FIRST_PORT_BIT, port_mask
from mrc_conformance.suite.shared.acceptance import must_be_taken
from mrc_conformance.suite.shared.ev_states import comes_back, forbidding_episode
from mrc_conformance.suite.shared.latency import TimestampEcho
from mrc_conformance.suite.shared.progress import survives
from mrc_spec import headers
from mrc_spec.constants import ENDPOINT_QPN, EndpointOp
from mrc_spec.device import Capability
from mrc_spec.packets import EndpointRequest, EndpointResponse, timestamp_of

must_be_taken("MRC-7.3-3", Trait.AFTER_ENDPOINT_NOISE, "followed repeated or stray endpoint packets")


def _body(response: EndpointResponse) -> bytes:
    """Returns the bytes between the response's BTH and its iCRC, as the device sent them."""
    eeth = headers.EETH.pack(response.eeth)
    return eeth[: len(eeth) - response.missing_bytes] + response.payload


def _stamped(seen: EndpointAnswer, exchange: Exchange, timestamp: int) -> TimestampEcho:
    return TimestampEcho(
        exchange.request,
        timestamp,
        seen.context.facts.most_between(exchange.frame, seen.frame),
        seen.context.facts.least_held(exchange.frame, seen.frame),
        exchange.alone,
        seen.context.facts.stamped_span(exchange.frame, seen.frame),
        exchange.frame.number,
    )


def _other_layout(seen: EndpointAnswer, behaviour: str) -> Outcome:
    """Records that the EETH is not laid out as reading R24 infers. That warns, unless R24 is pinned."""
    return seen.context.readings.judge("R24", {"other_layout"}, behaviour)


def _is_answered(exchange: Exchange, op: EndpointOp, *, warning: bool = False) -> Outcome:
    if exchange.request.erth.op != op:
        return None
    if exchange.answered:
        return MET
    request_id = exchange.request.bth.psn & 0xFFFF
    name = "an EV probe" if op is EndpointOp.EV_PROBE else "a port status update"
    dscp = exchange.request.envelope.outermost.dscp
    # Endpoint requests are best-effort (§7.3), so dropping one that followed other requests only warns.
    expected = f"ENDPOINT response id {request_id:#x}"
    return Violation(
        f"{name} with DSCP {dscp} got no answer", expected, warning=warning or not exchange.alone
    )


def _is_in_control_class(seen: EndpointAnswer, op: EndpointOp) -> Outcome:
    if seen.exchange is None or seen.exchange.request.erth.op != op:
        return None
    dscp, control = seen.response.envelope.outermost.dscp, seen.context.dscps.control
    return (
        MET
        if dscp == control
        else Violation(f"the answer has DSCP {dscp}; the control DSCP is {control}", f"DSCP {control}")
    )


@rule("MRC-7.3-1", ControlSent, capture=ONE_FRAME)
def endpoint_packets_go_to_qpn_2(seen: ControlSent) -> Outcome:
    """Every endpoint request and response from the device must have destination QPN 2."""
    if not isinstance(seen.packet, (EndpointRequest, EndpointResponse)):
        return None
    dqp = seen.packet.bth.dqp
    return (
        MET
        if dqp == ENDPOINT_QPN
        else Violation(f"an endpoint packet went to QPN 0x{dqp:06X}", f"QPN 0x{ENDPOINT_QPN:06X}")
    )


@rule("MRC-7.3-2", EndpointAnswer, capture=AT_EITHER_END)
def response_repeats_op_and_id(seen: EndpointAnswer) -> Outcome:
    """An endpoint response must repeat its request's op, and the low 16 bits of its BTH.PSN.

    If the op field is zero and the right op is at 0x03 or 0x30 of the EETH's byte 1, the rule only warns,
    unless reading R24 is pinned.
    """
    if seen.exchange is None:
        return Violation(
            f"an endpoint response has id {seen.response.bth.psn & 0xFFFF:#x}, which no request had",
            "the id of a request",
        )
    asked, answered = seen.exchange.request.erth.op, seen.response.eeth.op
    if answered == asked:
        return MET
    for shift in (0, 4) if not answered else ():
        if _body(seen.response)[1] >> shift & 3 == asked:
            return _other_layout(seen, f"the EETH has op at 0x{3 << shift:02X} of byte 1")
    return Violation(f"the response's op is {answered}; the request's was {asked}", f"op {asked}")


@rule("MRC-7.4.7-1", ExchangeClosed, capture=AT_RESPONDER)
def ev_probes_are_answered(seen: ExchangeClosed) -> Outcome:
    """An EV probe in any traffic class must get an endpoint response with its id.

    One response is enough for a probe that was repeated. The rule only warns if the device does not declare
    EV probes (reading R29), or if the probe followed other requests with no pause, since endpoint operations
    are best-effort.
    """
    undeclared = Capability.EV_PROBE not in seen.context.facts.capabilities  # reading R29
    return _is_answered(seen.exchange, EndpointOp.EV_PROBE, warning=undeclared)


@rule("MRC-7.4.7-1", EndpointAnswer)
def answer_goes_to_the_probes_source(seen: EndpointAnswer) -> Outcome:
    """The response to an EV probe must go to the probe's source IP address.

    A response whose id matches no request is left to MRC-7.3-2.
    """
    if seen.exchange is None or seen.exchange.request.erth.op != EndpointOp.EV_PROBE:
        return None
    if seen.response.envelope.ip.dst != seen.exchange.request.envelope.ip.src:
        return Violation(
            f"the answer to an EV probe went to {ip_address(seen.response.envelope.ip.dst)}",
            f"a reply to {ip_address(seen.exchange.request.envelope.ip.src)}",
        )
    return None


@rule("MRC-7.4.7-2", EndpointAnswer, assumes=(DSCPS,), capture=WITH_DSCPS)
def ev_probe_answers_travel_in_the_control_class(seen: EndpointAnswer) -> Outcome:
    """The response to an EV probe should carry the control DSCP, whatever the probe's class (reading R10).

    The outermost IP header counts. A response whose id matches no request is left to MRC-7.3-2.
    """
    return _is_in_control_class(seen, EndpointOp.EV_PROBE)


@rule("MRC-7.4.8-2", ExchangeClosed, capture=AT_RESPONDER)
def port_status_updates_are_answered(seen: ExchangeClosed) -> Outcome:
    """A port status update must get an endpoint response with its id.

    One response is enough for an update that was repeated. The rule only warns if the update followed other
    requests with no pause, since endpoint operations are best-effort.
    """
    return _is_answered(seen.exchange, EndpointOp.PORT_STATUS)


@rule("MRC-7.4.8-3", EndpointAnswer, assumes=(DSCPS,), capture=WITH_DSCPS)
def port_status_answers_travel_in_the_control_class(seen: EndpointAnswer) -> Outcome:
    """The response to a port status update should carry the control DSCP.

    The outermost IP header counts. A response whose id matches no request is left to MRC-7.3-2.
    """
    return _is_in_control_class(seen, EndpointOp.PORT_STATUS)


@rule("MRC-7.5.6.2-1", EndpointAnswer, capture=Needs(Shows.TAPPED | Shows.CLOCK))
def response_returns_the_timestamp(seen: EndpointAnswer) -> Outcome:
    """An EETH must return the request's timestamp, advanced by no more than the time that passed.

    A timestamp with tsr 1 must come back unchanged, and for a request with none the field must be zero or a
    possible service time. An EETH that is not 36 bytes long, has the timestamp at another offset, or has
    unknown bits set only warns, unless reading R24 is pinned. A response whose id matches no request is left
    to MRC-7.3-2.
    """
    exchange, body = seen.exchange, _body(seen.response)
    if exchange is None:
        return None
    if len(body) != headers.EETH.size:
        return _other_layout(seen, f"the EETH is {len(body)} bytes long, not {headers.EETH.size}")
    stamped = _stamped(seen, exchange, seen.response.eeth.tx_timestamp)
    outcome = stamped.within_round_trip()
    if not timestamp_of(exchange.request):
        return violation_only(outcome)  # The field may hold a service time, even an undeclared one.
    if isinstance(outcome, Violation):
        for offset in range(2, len(body) - 1):
            candidate = int.from_bytes(body[offset : offset + 2])
            if candidate and not violation_only(_stamped(seen, exchange, candidate).within_round_trip()):
                return _other_layout(seen, f"the EETH has the timestamp at byte {offset}")
        return outcome
    if seen.response.eeth.reserved:
        return _other_layout(seen, "the EETH has bits set where none are known")
    return outcome and seen.context.readings.judge("R24", {"as_inferred"}, "the EETH is laid out as inferred")


@rule("MRC-7.3-4", EndpointAnswer)
def response_accounts_for_service_time(seen: EndpointAnswer) -> Outcome:
    """An endpoint response should add the service time to the request's timestamp, or to zero if it had none.

    It should add no more than the time that passed, and nothing to a timestamp with tsr 1. Adding too little
    is judged as under MRC-7.5.5.8-4: for a request that queued behind no other, with an allowance of
    `timing.unaccounted_ns`, and on real interfaces only as far as their timestamps prove it.
    The rule holds back if the response matches no request, or if its size or reserved bits show another
    layout (reading R24).
    """
    response = seen.response
    if seen.exchange is None or response.missing_bytes or response.payload or response.eeth.reserved:
        return None
    return _stamped(seen, seen.exchange, response.eeth.tx_timestamp).accounts_for_service_time(seen.context)


@rule("MRC-7.5.6.1-1", EndpointAsked, capture=ONE_FRAME)
def erth_has_a_known_op_and_no_stray_mask(seen: EndpointAsked) -> Outcome:
    """An ERTH must have op 0 (port status update) or 1 (EV probe), and an EV probe's port mask must be zero.

    If the tester asked for the request, its op must be the one asked for.
    """
    erth = seen.request.erth
    if erth.op not in (EndpointOp.PORT_STATUS, EndpointOp.EV_PROBE) or (
        seen.order and seen.order.op != erth.op
    ):
        return Violation(
            f"an endpoint request has op {erth.op}", f"op {seen.order.op:d}" if seen.order else "op 0 or 1"
        )
    if erth.op == EndpointOp.EV_PROBE and erth.port_status_mask:
        return Violation(f"an EV probe has the port mask 0x{erth.port_status_mask:X}", "mask 0")
    return MET


@rule("MRC-7.4.7-3", EndpointAsked)
def ev_probes_leave_as_asked(seen: EndpointAsked) -> Outcome:
    """An EV probe should leave by the port, on the EV and with the DSCP that the controller asked for.

    Probes that the device sends of its own accord are not checked.
    """
    order, envelope = seen.order, seen.request.envelope
    if order is None or seen.request.erth.op != EndpointOp.EV_PROBE:
        return None
    if seen.frame.port != order.ev.port:
        return Violation(
            f"an EV probe left by port {seen.frame.port}; port {order.ev.port} was asked for",
            f"port {order.ev.port}",
        )
    values = {on_wire(envelope, order.format, option) for option in seen.context.readings.still_open("R4")}
    if order.ev.value not in values:
        return Violation(
            f"an EV probe has EV {min(values).hex()}; {order.ev.value.hex()} was asked for",
            f"EV {order.ev.value.hex()}",
        )
    dscp = envelope.outermost.dscp
    return (
        MET
        if dscp == order.dscp
        else Violation(f"an EV probe has DSCP {dscp}; {order.dscp} was asked for", f"DSCP {order.dscp}")
    )


@rule("MRC-7.4.7-3", OrderIgnored)
def ev_probes_are_sent(seen: OrderIgnored) -> Outcome:
    """An EV probe that the controller asks for should be sent, with the id that was given.

    The rule reports a violation if no endpoint request with that id has appeared after the reply timeout.
    """
    order = seen.order
    return (
        Violation(
            f"the EV probe with id {order.request_id:#x} was not sent",
            f"ENDPOINT request id {order.request_id:#x}",
        )
        if order.op is EndpointOp.EV_PROBE
        else None
    )


@rule("MRC-7.4.8-1", EndpointAsked)
def port_status_has_a_bit_for_each_port(seen: EndpointAsked) -> Outcome:
    """The mask of a port status update must have a 1 for each reachable local port, and no other bit set.

    Port 1 may be bit 0 or bit 1, but the device must keep to one choice, and to the profile's if it pins
    reading R19. Only updates that the tester asked for are checked.
    """
    order, mask = seen.order, seen.request.erth.port_status_mask
    if order is None or order.op is not EndpointOp.PORT_STATUS or seen.request.erth.op != order.op:
        return None
    behaviour = f"the mask is 0x{mask:X} with ports {list(order.reachable)} reachable"
    fitting = {option for option in FIRST_PORT_BIT if port_mask(order.reachable, option) == mask}
    return (
        seen.context.readings.judge("R19", fitting, behaviour)
        if fitting
        else Violation(
            behaviour, f"mask 0x{port_mask(order.reachable, 'port_1_in_bit_0'):X}, or that shifted by one bit"
        )
    )


@rule("MRC-7.4.8-3", EndpointAsked, assumes=(DSCPS,), capture=WITH_DSCPS)
def port_status_updates_travel_in_the_control_class(seen: EndpointAsked) -> Outcome:
    """A port status update should carry the control DSCP in its outermost IP header."""
    if seen.request.erth.op != EndpointOp.PORT_STATUS:
        return None
    dscp, control = seen.request.envelope.outermost.dscp, seen.context.dscps.control
    return (
        MET
        if dscp == control
        else Violation(f"the update has DSCP {dscp}; the control DSCP is {control}", f"DSCP {control}")
    )


@rule("MRC-7.4.8-4", Transmitted)
def planes_that_are_down_carry_no_data(seen: Transmitted) -> Outcome:
    """A requestor should send no write on a plane that its peer's port status update has reported down.

    Packets are allowed until the device has had the settle time to act on the update. A plane counts as down
    only if the mask says so under every option of reading R19 that is still open.
    """
    if not forbidding_episode(seen, Trouble.DOWN_AT_PEER):
        return None
    return Violation(
        f"{seen.copy} left by port {seen.copy.frame.port}, whose plane the peer has reported down",
        "a port whose plane is up",
    )


@rule("MRC-7.4.8-4", InEpisode)
def planes_that_are_up_again_are_used(seen: InEpisode) -> Outcome:
    """A requestor should use a plane again once its peer reports it up.

    The rule applies only if the device was seen to avoid the plane while it was down. It reports a violation
    only after `timing.failover_ms`, and after too many packets for chance to explain that none used the
    plane.
    """
    down = seen.episode.trouble is Trouble.DOWN_AT_PEER
    return comes_back(seen, "a plane that had been reported down") if down else None


survives("MRC-7.3-3", Disturbance.ENDPOINT_NOISE, exercises=True)
