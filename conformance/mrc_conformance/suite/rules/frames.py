"""What every frame from a device must look like (§6.2.2, §7.5.5)."""

from ipaddress import ip_address

from mrc_conformance.judge.assumptions import CONTROL_P_KEY, DSCPS
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import ControlSent, Malformed, Replied, Sent
from mrc_spec.constants import DEFAULT_UDP_PORT, ROCE_UDP_PORT
from mrc_spec.headers import Ipv4
from mrc_spec.icrc_mistakes import Icrc
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Foreign, Nack, Probe, Sack, Write

_ZERO_IN_CONTROL_PACKETS = ("tver", "se", "m", "pad", "var_res", "inv_res")
_CNP = 0x81  # RoCEv2 answers an ECN mark with it, and MRC neither lists nor withdraws that.
_RESPONSES = (Sack, Nack, Ack, EndpointResponse)


@rule("MRC-6.2.2-1", Malformed)
def frames_are_well_formed(seen: Malformed) -> Outcome:
    return Broken(f"a malformed frame: {seen.error}", "the headers of Table 6-2")


@rule("MRC-6.2.2-1", Sent)
def opcodes_have_their_own_header_stacks(seen: Sent) -> Outcome:
    packet = seen.packet
    if isinstance(packet, Write):
        reserved = (
            "bth" if packet.bth.reserved else "tseth" if packet.tseth and packet.tseth.reserved else None
        )
    elif isinstance(packet, Foreign):
        return Broken(
            f"opcode 0x{packet.bth.opcode:02X} is not one of MRC's twelve",
            "an opcode of Table 6-2",
            warning=packet.bth.opcode == _CNP,
        )
    elif isinstance(packet, EndpointResponse):
        return MET  # its size and reserved bits are a matter of reading R24
    elif packet.payload:
        return Broken(
            f"{len(packet.payload)} bytes follow the last header of a control packet",
            "the iCRC right after the headers",
        )
    else:
        reserved = None
        for name in ("bth", *packet.STACK):
            reserved = reserved or (name if getattr(getattr(packet, name), "reserved", 0) else None)
    return (
        Broken(f"reserved bits are set in the {reserved.upper()}", "zeros", warning=True) if reserved else MET
    )


@rule("MRC-6.2.2.1-1", Sent)
def icrc_is_correct(seen: Sent) -> Outcome:
    if seen.packet.icrc_ok is None:
        return None
    if seen.packet.icrc_ok:
        return MET
    icrc = Icrc(seen.frame.data)
    return Broken(icrc.explanation(), f"iCRC {icrc.right.hex(' ')}")


@rule("MRC-7.5.5.2-1", Sent)
def udp_port_is_the_configured_one(seen: Sent) -> Outcome:
    context, port = seen.context, seen.packet.envelope.udp.dport
    if port not in (context.udp_port, context.previous_udp_port):
        if isinstance(seen.packet, Probe | EndpointRequest) and port in context.earlier_udp_ports:
            return None  # It may have left unprompted, before the change took effect.
        return Broken(
            f"sent to UDP port {port}, while {context.udp_port} is configured", f"UDP port {context.udp_port}"
        )
    if port == context.facts.udp_port:
        return None  # only a change shows that it can be configured
    default = context.facts.default_udp_port
    if default is None:
        return MET
    if default not in (DEFAULT_UDP_PORT, ROCE_UDP_PORT):
        return Broken(f"the device declares a default UDP port of {default}", f"{DEFAULT_UDP_PORT}")
    return context.readings.judge("R1", {f"port_{default}"}, f"the default UDP port is {default}")


@rule("MRC-7.5.5.2-2", Sent)
def udp_checksum_is_zero(seen: Sent) -> Outcome:
    checksum = seen.packet.envelope.udp.checksum
    return Broken(f"the UDP checksum is 0x{checksum:04X}, not zero", "checksum 0") if checksum else MET


@rule("MRC-7.5.5.3-1", ControlSent)
def unused_bth_fields_are_zero(seen: ControlSent) -> Outcome:
    bth = seen.packet.bth
    # Table 7-11 leaves the transport ACK to RC, where m is often 1 and byte 4 may carry BECN.
    if isinstance(seen.packet, Ack) and not bth.tver:
        return None
    if not (bth.tver or bth.se or bth.m or bth.pad or bth.var_res or bth.inv_res):
        return MET
    name = next(name for name in _ZERO_IN_CONTROL_PACKETS if getattr(bth, name))
    # Table 7-11 does not name endpoint packets either, and §7.5.6 gives them only the headers below the BTH.
    by_analogy = isinstance(seen.packet, EndpointRequest | EndpointResponse) and not bth.tver
    return Broken(
        f"BTH.{name} is {getattr(bth, name)} in a control packet", f"BTH.{name} 0", warning=by_analogy
    )


@rule("MRC-7.5.5.3-3", ControlSent)
def responses_announce_no_timestamp_header(seen: ControlSent) -> Outcome:
    if not isinstance(seen.packet, _RESPONSES):
        return None
    return Broken("BTH.ts is set on a response", "BTH.ts 0") if seen.packet.bth.ts else MET


@rule("MRC-7.5.5.3-4", Replied)
def control_packets_carry_the_provisioned_p_key(seen: Replied) -> Outcome:
    if seen.connection is None:
        return None
    p_key, own, declared = (
        seen.packet.bth.p_key,
        seen.connection.attributes.p_key,
        seen.context.facts.control_p_key,
    )
    fitting = {option for option, key in (("qp_p_key", own), ("declared_p_key", declared)) if key == p_key}
    if not fitting:
        return Broken(
            f"the P_Key is 0x{p_key:04X}; the QP's is 0x{own:04X}, and the profile declares no such other",
            f"P_Key 0x{own:04X}",
            assumes=() if isinstance(seen.packet, Ack) else (CONTROL_P_KEY,),
        )
    if isinstance(seen.packet, Ack):
        return None
    return seen.context.readings.judge("R21", fitting, f"a control packet has P_Key 0x{p_key:04X}")


def ends(source: bytes, destination: bytes) -> str:
    return f"from {ip_address(source)} to {ip_address(destination)}"


@rule("MRC-7.5.1.1-1", Replied)
def replies_go_to_the_requestors_qp(seen: Replied) -> Outcome:
    dqp, ip = seen.packet.bth.dqp, seen.packet.envelope.ip
    if seen.connection is None:
        return Broken(
            f"a reply went to QPN 0x{dqp:06X}, which is no requestor's", "the peer_qpn of a connected QP"
        )
    attributes = seen.connection.attributes
    if dqp != attributes.peer_qpn:
        return Broken(
            f"a reply went to QPN 0x{dqp:06X}; the requestor's is 0x{attributes.peer_qpn:06X}",
            f"QPN 0x{attributes.peer_qpn:06X}",
        )
    if (ip.src, ip.dst) != (attributes.local_address, attributes.peer_address):
        return Broken(
            f"a reply went {ends(ip.src, ip.dst)}",
            f"{ends(attributes.local_address, attributes.peer_address)}",
        )
    return MET


@rule("MRC-7.5.5.1-1", Replied, assumes=(DSCPS,))
def replies_travel_in_the_control_class(seen: Replied) -> Outcome:
    dscp, control = seen.packet.envelope.outermost.dscp, seen.context.dscps.control
    return (
        MET
        if dscp == control
        else Broken(f"a reply has DSCP {dscp}; the control DSCP is {control}", f"DSCP {control}")
    )


@rule("MRC-7.5.2.1-3", Replied)
def replies_take_a_working_path(seen: Replied) -> Outcome:
    context, port, envelope = seen.context, seen.frame.port, seen.packet.envelope
    if port in context.dead_ports:
        return Broken(f"a reply left by port {port}, which is disabled", "a port that is enabled")
    link, ip = context.facts.links.get(port), envelope.outermost
    if link and envelope.eth.dst != link.mac:
        return Broken(
            f"a reply on port {port} went to MAC {envelope.eth.dst.hex(':')}, not {link.mac.hex(':')}",
            f"MAC {link.mac.hex(':')}",
        )
    vlan = envelope.vlans[0].vid or None if envelope.vlans else None
    if link and vlan != link.vlan:
        return Broken(f"a reply on port {port} has VLAN {vlan or 'none'}", f"VLAN {link.vlan or 'none'}")
    if not (ip.ttl if isinstance(ip, Ipv4) else ip.hop_limit):
        return Broken("a reply has a hop limit of zero", "a hop limit of 1 or more")
    return (
        MET if context.dead_ports else None
    )  # with every path working, the device had no choice to get wrong
