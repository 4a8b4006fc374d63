"""Text about a fabric run that the terminal, the summary and the page share."""

from collections.abc import Iterator

from mrc_conformance.report.model import FabricReport, FaultEntry

PLOTS = {
    "goodput.svg": "Goodput over time, with the faults",
    "paths.svg": "Traffic into each spine over time",
}
_FAULTS_SHOWN = 12


def duration(ns: float) -> str:
    unit, size = ("s", 1e9) if ns >= 1e9 else ("ms", 1e6) if ns >= 1e6 else ("µs", 1e3)
    return f"{ns / size:.3g} {unit}"


def troubles(document: FabricReport) -> dict[str, int]:
    """Returns the counts of what went wrong, whether or not a rule assigns blame."""
    return {
        "Bytes wrong": document["bytes_wrong"],
        "QPs in error": document["qp_errors"],
        "Flows unfinished": document["flows_unfinished"],
    }


def failures(document: FabricReport) -> list[str]:
    return [f"{words}: {count:,}" for words, count in troubles(document).items() if count]


def doubts(document: FabricReport) -> Iterator[str]:
    if document.get("bed_trouble") and (document["qp_errors"] or document["flows_unfinished"]):
        yield f"The devices may not be to blame: {document['bed_trouble']}"
    if document["gave_up"]:
        yield "The run gave up on flows that had stalled, though a timer may yet have revived them"
    if document["faults"] and not any(each["met_data"] for each in document["faults"]):
        yield "No fault met any data, so the run shows nothing about recovery"


def _fault(fault: FaultEntry) -> str:
    length = "" if fault["end_ns"] is None else f" for {duration(fault['end_ns'] - fault['start_ns'])}"
    parts = [] if fault["met_data"] else ["it met no data"]
    if fault["packets_lost"]:
        parts.append(f"{fault['packets_lost']:,} packets lost")
    if fault["failover_ns"] is not None:
        parts.append(f"out of use after {duration(fault['failover_ns'])}")
    elif fault["last_loss_ns"] is not None and fault["kind"] != "loss":
        parts.append(f"not seen to go out of use, with the last loss after {duration(fault['last_loss_ns'])}")
    parts += (
        [f"used again {duration(fault['used_again_ns'])} after it mended"]
        if fault["used_again_ns"] is not None
        else []
    )
    return f"At {duration(fault['start_ns'])}{length}: {'; '.join([fault['what'], *parts])}"


def notes(document: FabricReport) -> Iterator[str]:
    scenario, topology = document["scenario"], document["topology"]
    yield f"Scenario {scenario['name']}" + f": {scenario['description']}" * bool(scenario["description"])
    yield (
        f"Fabric: {topology['planes']} planes of {topology['leaves']} leaves and "
        f"{topology['spines']} spines at "
        f"{topology['gbps']:g} Gb/s, {scenario['routing']} routing, "
        f"base RTT {duration(scenario['base_rtt_ns'])}; "
        f"{len(scenario['endpoints'])} of {topology['nics']:,} endpoints and "
        f"{topology['switches_built']:,} of {topology['switches']:,} switches were built"
    )
    if ratios := topology["against_three_tiers"]:
        yield "A NIC takes {switches} of the switches and {optics} of the optics of three tiers".format(
            **ratios
        )
    if scenario["convergence_ns"] is not None:
        yield f"A single path for each QP, and routes heal after {duration(scenario['convergence_ns'])}"
    yield from map(_fault, document["faults"][:_FAULTS_SHOWN])
    if (more := len(document["faults"]) - _FAULTS_SHOWN) > 0:
        yield f"{more} more faults are in the report (--json or --out)"
    for clash in document["clashes"]:
        sides = " against ".join(
            f"{way} at endpoint {n}" for n, way in zip(clash["endpoints"], clash["positions"], strict=True)
        )
        yield f"Reading {clash['reading']} splits them: {sides}. {clash['seen']}"
    yield (
        f"Data packets: {document['packets']:,}, {document['retransmissions']:,} retransmissions, "
        f"{document['trims']:,} trims, {document['marks']:,} marks"
    )
    if document["completion_ns"] is not None:
        yield (
            f"The slowest of {len(document['flows'])} flows took {duration(document['completion_ns'])}, "
            f"{document['completion_over_ideal']:.2f} times the ideal {duration(document['ideal_ns'])}"
        )
    if lag := document["tester_lag_ns"]:
        yield f"The tester fell up to {duration(lag)} behind, which is in these times"
    yield from failures(document) or ["No byte is wrong, and no QP is in error"]
    yield from doubts(document)
