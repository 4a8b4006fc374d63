"""What a run of a scenario measured, as the report has it. See docs/fabric.md."""

from math import isfinite

from mrc_conformance import interop
from mrc_conformance.fabric.experiment import Experiment
from mrc_conformance.fabric.flows import Flow
from mrc_conformance.fabric.network import Toll
from mrc_conformance.fabric.scenario import Fault
from mrc_conformance.report.record import Document
from mrc_spec import catalogue
from mrc_spec.device import QpState

_FEWEST_PORTS = 4  # of a switch in a fat tree


def clashes_on(flow: Flow) -> list[interop.Split]:
    found = interop.splits(flow.requestor.member.habits, flow.responder.member.habits)
    return [split for split in found if split.known]


def _flow(flow: Flow) -> Document:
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


def _fault(fault: Fault, toll: Toll) -> Document:
    return {
        "kind": fault.kind,
        "what": str(fault),
        "start_ns": fault.start,
        "end_ns": fault.end if isfinite(fault.end) else None,
        "packets_lost": toll.lost,
        "failover_ns": toll.last_loss - fault.start
        if fault.is_outage and toll.last_loss is not None
        else None,
        "used_again_ns": toll.used_again - fault.end
        if fault.is_outage and toll.used_again is not None
        else None,
    }


def _clashes(experiment: Experiment) -> list[Document]:
    """One for each reading and pair of positions, with the first two endpoints that take them."""
    found: dict[object, Document] = {}
    for flow in experiment.flows:
        ends = [flow.demand.source, flow.demand.destination]
        for split in clashes_on(flow):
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
    faults = [_fault(*pair) for pair in experiment.network.tolls.items()]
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
        "qp_errors": len(erring | {flow.requestor for flow in experiment.flows if flow.error}),
        **{
            name: sum(each[name] for each in flows)
            for name in ("bytes_wrong", "packets", "retransmissions", "trims", "marks")
        },
        "failover_ns": max(
            (each["failover_ns"] for each in faults if each["failover_ns"] is not None), default=None
        ),
        "faults": faults,
        "clashes": _clashes(experiment),
        "flows": flows,
    }
