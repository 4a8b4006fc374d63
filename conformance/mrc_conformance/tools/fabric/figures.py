"""Computes the measurements in a fabric run's report. See docs/fabric.md."""

from math import isfinite

from mrc_conformance.report import interop
from mrc_conformance.report.model import ClashEntry, FabricFigures, FaultEntry, FlowEntry, TopologySection
from mrc_conformance.tools.fabric.experiment import Experiment
from mrc_conformance.tools.fabric.flows import TrafficFlow
from mrc_conformance.tools.fabric.network import FaultCounts
from mrc_conformance.tools.fabric.scenario import Fault, Routing
from mrc_spec import catalogue
from mrc_spec.constants import EndpointOp
from mrc_spec.device import QpState

# A sender that still used a failed path would hit it within this many rotations through its EVs.
_ROTATIONS = 2
_FEWEST_PORTS = 4  # the smallest switch that can form a fat tree


def clashes_on(experiment: Experiment, flow: TrafficFlow) -> list[interop.Split]:
    """Returns the readings on which a flow's two ends differ, among those that this run exercised."""
    pair = flow.requestor.member, flow.responder.member
    probed, told = (
        (frozenset(pair), op) in experiment.operations for op in (EndpointOp.EV_PROBE, EndpointOp.PORT_STATUS)
    )
    under_srv6 = experiment.scenario.routing is Routing.SRV6
    in_play = {"R19": told, "R24": probed, "R27": under_srv6, "R29": probed, "R32": under_srv6}
    found = interop.splits(pair[0].habits, pair[1].habits)
    return [split for split in found if split.known and in_play.get(split.reading, True)]


def _flow(flow: TrafficFlow) -> FlowEntry:
    return {
        "source": flow.demand.source,
        "destination": flow.demand.destination,
        "bytes": sum(flow.demand.messages),
        "finished_ns": flow.finished_at,
        "error": {"message": flow.error.wr_id, "status": flow.error.status} if flow.error else None,
        "bytes_wrong": flow.bytes_wrong,
        "packets": flow.packets,
        "retransmissions": flow.retransmissions,
        "trims": flow.trims,
        "marks": flow.marks,
        "paths": len(flow.requestor.judge.observer.senders.by_qpn[flow.requestor.qpn].paths.uses),
    }


def _was_left(experiment: Experiment, fault: Fault, fault_counts: FaultCounts) -> bool:
    """Whether the senders were seen to fail over from the faulty path.

    Losses also stop when a sender stalls or the fault ends. So each flow that lost packets must have kept
    sending, or finished, during the fault, and at least one must have kept sending.
    """
    carried_on = {
        each
        for each, count in fault_counts.sent_since.items()
        if count >= _ROTATIONS * experiment.scenario.qp.evs
    }
    finished = {
        (flow.requestor.member.address, flow.responder.member.address)
        for flow in experiment.flows
        if flow.finished_at is not None and flow.finished_at < fault.end
    }
    return bool(carried_on) and fault_counts.sent_since.keys() <= carried_on | finished


def _fault(experiment: Experiment, fault: Fault, fault_counts: FaultCounts) -> FaultEntry:
    last_loss = None if fault_counts.last_loss is None else fault_counts.last_loss - fault.start
    return {
        "kind": fault.kind,
        "what": str(fault),
        "start_ns": fault.start,
        "end_ns": fault.end if isfinite(fault.end) else None,
        "met_data": fault_counts.met_data,
        "packets_lost": fault_counts.lost,
        "last_loss_ns": last_loss,
        "failover_ns": last_loss if fault.is_outage and _was_left(experiment, fault, fault_counts) else None,
        "used_again_ns": fault_counts.used_again - fault.end
        if fault.is_outage and fault_counts.used_again is not None
        else None,
    }


def _clashes(experiment: Experiment) -> list[ClashEntry]:
    """Returns an entry for each reading and pair of options, with the first two endpoints that clash."""
    found: dict[object, ClashEntry] = {}
    for flow in experiment.flows:
        ends = [flow.demand.source, flow.demand.destination]
        for split in clashes_on(experiment, flow):
            entry: ClashEntry = {
                "reading": split.reading,
                "endpoints": ends,
                "positions": list(split.positions),
                "seen": catalogue.readings()[split.reading].breaks,
            }
            found.setdefault((split.reading, frozenset(split.positions)), entry)
    return list(found.values())


def _topology(experiment: Experiment) -> TopologySection:
    topology = experiment.scenario.topology
    is_full = (
        topology.leaves
        == 2 * topology.spines
        == 2 * topology.nics_per_leaf
        >= _FEWEST_PORTS * topology.planes
    )
    ratios = zip(("switches", "optics"), map(str, topology.against_three_tiers()), strict=True)
    return {
        "planes": topology.planes,
        "leaves": topology.leaves,
        "spines": topology.spines,
        "gbps": topology.gbps,
        "nics": topology.nics,
        "switches": topology.switches,
        "optics": topology.optics,
        "switches_built": experiment.network.switches,
        "against_three_tiers": dict(ratios) if is_full else None,
    }


def _worst(times: list[float | None]) -> float | None:
    """Returns the longest time, or None if there are none or one is unknown."""
    known = [each for each in times if each is not None]
    return max(known) if known and len(known) == len(times) else None


def figures(experiment: Experiment) -> FabricFigures:
    scenario, flows = experiment.scenario, [_flow(flow) for flow in experiment.flows]
    counts_by_fault = experiment.network.counts_by_fault
    faults = [_fault(experiment, *pair) for pair in counts_by_fault.items()]
    failovers = [
        each["failover_ns"]
        for fault, each in zip(counts_by_fault, faults, strict=True)
        if fault.is_outage and each["packets_lost"]
    ]
    times = [each["finished_ns"] for each in flows]
    slowest = _worst(times)
    erring = {end for end, state in experiment.states.items() if state is QpState.ERROR}
    return {
        "scenario": {
            "name": scenario.name,
            "description": scenario.description,
            "endpoints": [member.profile.name for member in experiment.members],
            "routing": scenario.routing,
            "single_path": scenario.single_path,
            "convergence_ns": round(1000 * scenario.convergence_us) if scenario.single_path else None,
            "base_rtt_ns": scenario.base_rtt_ns,
            "real_time": experiment.real_time,
        },
        "topology": _topology(experiment),
        "completion_ns": slowest,
        "ideal_ns": round(experiment.ideal_ns),
        "completion_over_ideal": slowest and round(slowest / experiment.ideal_ns, 4),
        "flows_unfinished": times.count(None),
        "gave_up": experiment.gave_up,
        "tester_lag_ns": experiment.lag_ns if experiment.real_time else None,
        "qp_errors": len(erring | {flow.requestor for flow in experiment.flows if flow.error}),
        "bytes_wrong": sum(each["bytes_wrong"] for each in flows),
        "packets": sum(each["packets"] for each in flows),
        "retransmissions": sum(each["retransmissions"] for each in flows),
        "trims": sum(each["trims"] for each in flows),
        "marks": sum(each["marks"] for each in flows),
        "failover_ns": _worst(failovers),
        "faults": faults,
        "clashes": _clashes(experiment),
        "flows": flows,
    }
