"""Computes the measurements in a fabric run's report. See docs/fabric.md."""

from math import isfinite

from mrc_conformance.report import interop
from mrc_conformance.report.record import Document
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


def _flow(flow: TrafficFlow) -> Document:
    return {
        "source": flow.demand.source,
        "destination": flow.demand.destination,
        "bytes": sum(flow.demand.messages),
        "finished_ns": flow.finished_at,
        "error": flow.error and {"message": flow.error.wr_id, "status": flow.error.status},
        "bytes_wrong": flow.bytes_wrong,
        **{name: getattr(flow, name) for name in ("packets", "retransmissions", "trims", "marks")},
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


def _fault(experiment: Experiment, fault: Fault, fault_counts: FaultCounts) -> Document:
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


def _clashes(experiment: Experiment) -> list[Document]:
    """Returns an entry for each reading and pair of options, with the first two endpoints that clash."""
    found: dict[object, Document] = {}
    for flow in experiment.flows:
        ends = [flow.demand.source, flow.demand.destination]
        for split in clashes_on(experiment, flow):
            entry = {"reading": split.reading, "endpoints": ends, "positions": list(split.positions)}
            found.setdefault(
                (split.reading, frozenset(split.positions)),
                entry | {"seen": catalogue.readings()[split.reading].breaks},
            )
    return list(found.values())


def _topology(experiment: Experiment) -> Document:
    topology = experiment.scenario.topology
    counts = {
        name: getattr(topology, name)
        for name in ("planes", "leaves", "spines", "gbps", "nics", "switches", "optics")
    }
    is_full = (
        topology.leaves
        == 2 * topology.spines
        == 2 * topology.nics_per_leaf
        >= _FEWEST_PORTS * topology.planes
    )
    ratios = zip(("switches", "optics"), map(str, topology.against_three_tiers()), strict=True)
    return counts | {
        "switches_built": experiment.network.switches,
        "against_three_tiers": dict(ratios) if is_full else None,
    }


def figures(experiment: Experiment) -> Document:
    scenario, flows = experiment.scenario, [_flow(flow) for flow in experiment.flows]
    counts_by_fault = experiment.network.counts_by_fault
    faults = [_fault(experiment, *pair) for pair in counts_by_fault.items()]
    failovers = [
        each["failover_ns"]
        for fault, each in zip(counts_by_fault, faults, strict=True)
        if fault.is_outage and each["packets_lost"]
    ]
    times = [each["finished_ns"] for each in flows]
    slowest = max(times) if times and None not in times else None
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
        **{
            name: sum(each[name] for each in flows)
            for name in ("bytes_wrong", "packets", "retransmissions", "trims", "marks")
        },
        "failover_ns": None if None in failovers else max(failovers, default=None),
        "faults": faults,
        "clashes": _clashes(experiment),
        "flows": flows,
    }
