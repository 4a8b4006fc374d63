"""Connects a QP between two devices as their controllers would, within the limits that each declared."""

from dataclasses import asdict, replace
from random import Random

from mrc_conformance.device.protocol import messages
from mrc_conformance.judge import trace
from mrc_conformance.tools.fabric.members import FabricEndpoint
from mrc_conformance.tools.fabric.monitor import QpEnd
from mrc_conformance.tools.fabric.routing import Routes
from mrc_conformance.tools.fabric.scenario import Routing, Scenario
from mrc_conformance.util.errors import DeviceRefused, UsageError
from mrc_spec import psn
from mrc_spec.device import Capability, CcProfile, QpAttributes
from mrc_spec.evs import EvProfile

_MOST_IMMEDIATES = 32
_NEEDS = {
    Routing.SRV6: {Capability.SRV6},
    Routing.STRUCTURED: {Capability.STRUCTURED_EV, Capability.EXPLICIT_EV},
    Routing.ECMP: {Capability.EXPLICIT_EV},
}


def planes_of(member: FabricEndpoint, scenario: Scenario) -> list[int]:
    return [port for port in member.declared.planes if port <= scenario.topology.planes]


def _evs(
    routes: Routes, member: FabricEndpoint, peer: FabricEndpoint, count: int, random: Random, *, sends: bool
) -> EvProfile | None:
    """Returns the EV profile for reaching `peer`, or None to leave the device with its default.

    A device that lacks SRv6 falls back on ECMP.
    """
    scenario, has = routes.scenario, member.declared.capabilities
    if scenario.ip_version not in member.declared.structured_ev_ip_versions:
        has -= {Capability.STRUCTURED_EV}
    planes = [plane for plane in planes_of(member, scenario) if plane in planes_of(peer, scenario)]
    if not planes:
        raise UsageError(
            f"{member.name} and {peer.name} have no port number in common among the fabric's planes"
        )
    for routing in (scenario.routing, Routing.ECMP):
        if has >= _NEEDS[routing] and (sends or routing is Routing.SRV6):
            return routes.evs(member.number, peer.number, planes, routing, count, random)
        if sends and (routing is Routing.STRUCTURED or scenario.single_path):
            raise UsageError(f"{member.name} lacks {min(_NEEDS[routing] - has)}, which this run needs")
    return None


def _create_ev_profile(
    routes: Routes, member: FabricEndpoint, peer: FabricEndpoint, random: Random, *, sends: bool
) -> tuple[EvProfile | None, int | None]:
    """Creates an EV profile on the device, and returns it with its id.

    A device may have room for fewer EVs than it declared, so the count is halved after each refusal.
    """
    wanted = 1 if routes.scenario.single_path else routes.scenario.qp.evs
    count = min(wanted, member.declared.max_evs or wanted)
    while evs := _evs(routes, member, peer, count, random, sends=sends):
        try:
            return evs, member.control.call("create_ev_profile", **messages.ev_profile_to_json(evs))[
                "ev_profile_id"
            ]
        except DeviceRefused:
            if count == 1:
                raise
            count //= 2
    return None, None


def _cc_profile(scenario: Scenario, member: FabricEndpoint) -> CcProfile:
    if not scenario.qp.congestion_control:
        return CcProfile("none")
    planes = 1 if scenario.single_path else len(planes_of(member, scenario))
    window = 1024 * scenario.qp.window_kib if scenario.qp.window_kib else 3 * planes * scenario.plane_bdp // 2
    base_rtt = scenario.base_rtt_ns
    return CcProfile("nscc", base_rtt, base_rtt * 3 // 4 if scenario.queues.trimming else base_rtt, window)


def _attributes(
    scenario: Scenario, member: FabricEndpoint, peer: FabricEndpoint, peer_qpn: int
) -> QpAttributes:
    qp, theirs = scenario.qp, peer.declared.capabilities
    return QpAttributes(
        member.address,
        peer.address,
        peer_qpn,
        qp.pmtu,
        p_key=member.profile.p_key,
        mpr=member.declared.nearest_mpr(qp.mpr),
        peer_mpr=peer.declared.nearest_mpr(qp.mpr),
        max_wimm=min(member.declared.max_wimm, _MOST_IMMEDIATES),
        peer_max_wimm=min(peer.declared.max_wimm, _MOST_IMMEDIATES),
        peer_dynamic_mpr=Capability.DYNAMIC_MPR in peer.declared.offered,
        peer_service_time=Capability.SERVICE_TIME in peer.declared.offered,
        peer_trim_nack=Capability.TRIM_NACK in theirs and scenario.queues.trimming,
        timeout=qp.timeout,
        linear_retries=qp.linear_retries,
        exponential_retries=qp.exponential_retries,
        **asdict(member.profile.qp),
    )


def _create_cc_profile(scenario: Scenario, member: FabricEndpoint) -> tuple[CcProfile, int | None]:
    """Creates the scenario's CC profile. A device that refuses it keeps its own congestion control."""
    wanted = _cc_profile(scenario, member)
    nscc = messages.without_nulls(wanted) | {"pmtu": scenario.qp.pmtu}
    try:
        made = member.control.call(
            "create_cc_profile", **(nscc if wanted.algorithm == "nscc" else {"algorithm": "none"})
        )
    except DeviceRefused:
        return CcProfile(), None
    return wanted, made["cc_profile_id"]


def connect(
    routes: Routes, source: FabricEndpoint, destination: FabricEndpoint, random: Random
) -> tuple[QpEnd, QpEnd]:
    """Returns the requestor's and the responder's end of a new connection. Raises DeviceRefused.

    If a device's profile names an EV or CC profile, that one is used unchanged.
    """
    scenario, first_psn, ends = routes.scenario, random.randrange(psn.MODULUS), []
    qpns = {member: member.control.create_qp() for member in (source, destination)}
    for member, peer in ((source, destination), (destination, source)):
        attributes = replace(
            _attributes(scenario, member, peer, qpns[peer]), receive_psn=first_psn, send_psn=first_psn
        )
        evs, cc = None, CcProfile()  # the congestion control is unknown until a CC profile is created
        if attributes.ev_profile_id is None:
            evs, ev_profile_id = _create_ev_profile(routes, member, peer, random, sends=member is source)
            attributes = replace(attributes, ev_profile_id=ev_profile_id)
        if member is source and attributes.cc_profile_id is None:
            cc, cc_profile_id = _create_cc_profile(scenario, member)
            attributes = replace(attributes, cc_profile_id=cc_profile_id)
        member.control.connect_qp(qpns[member], attributes)
        ends.append(
            QpEnd(
                member,
                peer,
                trace.Connected(qpns[member], attributes, bool(evs and evs.format == "srv6"), evs, cc),
            )
        )
    return ends[0], ends[1]
