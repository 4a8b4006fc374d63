"""Endpoint requests from the device, and what its interfaces must refuse (§7.4.7, §7.4.8, §9.4.3, §10.2)."""

from mrc_conformance.judge.assumptions import DSCPS
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import (
    EndpointAsked,
    OrderIgnored,
    ProfileTried,
    UnsupportedTried,
)
from mrc_conformance.judge.trackers.requestor.paths import on_wire
from mrc_conformance.judge.trackers.requestor.senders import FIRST_PORT_BIT, port_mask
from mrc_spec.constants import EndpointOp


@rule("MRC-7.5.6.1-1", EndpointAsked)
def erth_has_a_known_op_and_no_stray_mask(seen: EndpointAsked) -> Outcome:
    erth = seen.request.erth
    if erth.op not in (EndpointOp.PORT_STATUS, EndpointOp.EV_PROBE) or (
        seen.order and seen.order.op != erth.op
    ):
        return Broken(
            f"an endpoint request has op {erth.op}", f"op {seen.order.op:d}" if seen.order else "op 0 or 1"
        )
    if erth.op == EndpointOp.EV_PROBE and erth.port_status_mask:
        return Broken(f"an EV probe has the port mask 0x{erth.port_status_mask:X}", "mask 0")
    return MET


@rule("MRC-7.4.7-3", EndpointAsked)
def ev_probes_leave_as_asked(seen: EndpointAsked) -> Outcome:
    order, envelope = seen.order, seen.request.envelope
    if order is None or seen.request.erth.op != EndpointOp.EV_PROBE:
        return None
    if seen.frame.port != order.ev.port:
        return Broken(
            f"an EV probe left by port {seen.frame.port}; port {order.ev.port} was asked for",
            f"port {order.ev.port}",
        )
    values = {on_wire(envelope, order.format, option) for option in seen.context.readings.still_open("R4")}
    if order.ev.value not in values:
        return Broken(
            f"an EV probe has EV {min(values).hex()}; {order.ev.value.hex()} was asked for",
            f"EV {order.ev.value.hex()}",
        )
    dscp = envelope.outermost.dscp
    return (
        MET
        if dscp == order.dscp
        else Broken(f"an EV probe has DSCP {dscp}; {order.dscp} was asked for", f"DSCP {order.dscp}")
    )


@rule("MRC-7.4.7-3", OrderIgnored)
def ev_probes_are_sent(seen: OrderIgnored) -> Outcome:
    order = seen.order
    return (
        Broken(
            f"the EV probe with id {order.request_id:#x} was not sent",
            f"ENDPOINT request id {order.request_id:#x}",
        )
        if order.op is EndpointOp.EV_PROBE
        else None
    )


@rule("MRC-7.4.8-1", EndpointAsked)
def port_status_has_a_bit_for_each_port(seen: EndpointAsked) -> Outcome:
    order, mask = seen.order, seen.request.erth.port_status_mask
    if order is None or order.op is not EndpointOp.PORT_STATUS or seen.request.erth.op != order.op:
        return None
    behaviour = f"the mask is 0x{mask:X} with ports {list(order.reachable)} reachable"
    fitting = {option for option in FIRST_PORT_BIT if port_mask(order.reachable, option) == mask}
    return (
        seen.context.readings.judge("R19", fitting, behaviour)
        if fitting
        else Broken(
            behaviour, f"mask 0x{port_mask(order.reachable, 'port_1_in_bit_0'):X}, or that shifted by one bit"
        )
    )


@rule("MRC-7.4.8-3", EndpointAsked, assumes=(DSCPS,))
def port_status_updates_travel_in_the_control_class(seen: EndpointAsked) -> Outcome:
    if seen.request.erth.op != EndpointOp.PORT_STATUS:
        return None
    dscp, control = seen.request.envelope.outermost.dscp, seen.context.dscps.control
    return (
        MET
        if dscp == control
        else Broken(f"the update has DSCP {dscp}; the control DSCP is {control}", f"DSCP {control}")
    )


@rule("MRC-9.4.3-2", ProfileTried)
def formats_that_are_too_wide_are_refused(seen: ProfileTried) -> Outcome:
    profile = seen.profile
    if not profile.too_wide:
        return None
    if not seen.refused:
        return Broken(f"a {profile.format} format of {sum(profile.widths)} bits was accepted", "a refusal")
    return MET if seen.widest_taken else None  # otherwise it may have been refused for anything


@rule("MRC-10.2.1-1", UnsupportedTried)
def only_writes_are_taken(seen: UnsupportedTried) -> Outcome:
    return MET if seen.refused else Broken(f"a {seen.operation} work request was accepted", "a refusal")
