"""Text about a pair that the terminal, the summary and the page share."""

from collections.abc import Iterator

from mrc_conformance.report.fabric_digest import duration
from mrc_conformance.report.model import LabFaultEntry, PairDeviceEntry, PairSection

PLOTS = {
    "goodput.svg": "Goodput over time, with the faults",
    "stalls.svg": "The longest wait of any QP for a completion, over time",
}


def _rate(gbps: float) -> str:
    return f"{gbps:,.1f} Gb/s" if gbps >= 1 else f"{gbps * 1e3:,.1f} Mb/s"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _device(device: PairDeviceEntry) -> Iterator[str]:
    label = device["label"]
    about = [device["profile"]["name"], device["name"], *(device["identity"] or "").splitlines()[:1]]
    yield f"{label}: {'; '.join(about)}"
    yield (
        f"{label} wrote {device['messages']:,} messages at {_rate(device['goodput_gbps'])}; "
        f"stalls: {device['stalls']:,}; its longest wait was {duration(device['longest_wait_ns'])}, and its "
        f"agent's longest pause {duration(device['longest_turn_ns'])}"
    )
    ends = [
        f"{what}: {_counts(each)}"
        for what, each in (("QPs", device["qp_states"]), ("frames", device["counters"]))
        if each
    ]
    yield from [f"{label}'s {'; '.join(ends)}"] if ends else ()


def _fault(fault: LabFaultEntry) -> str:
    length = "" if fault["end_ns"] is None else f" for {duration(fault['end_ns'] - fault['start_ns'])}"
    recovered = fault["recovered_ns"]
    recovery = (
        "not every QP recovered in that time" if recovered is None else f"recovered in {duration(recovered)}"
    )
    return (
        f"At {duration(fault['start_ns'])}{length}: {fault['name']}; {recovery}; longest wait "
        f"{duration(fault['longest_wait_ns'])}; {_rate(fault['goodput_gbps'])} both ways together"
    )


def notes(pair: PairSection) -> Iterator[str]:
    yield (
        f"Load: {pair['qps']:,} QPs for {duration(pair['duration_ns'])}, messages of "
        f"{min(pair['sizes']):,} to {max(pair['sizes']):,} bytes, PMTU {pair['pmtu']}, "
        f"timeout {duration(pair['timeout_ns'])}"
    )
    for device in pair["devices"]:
        yield from _device(device)
    yield from map(_fault, pair["faults"])
    for mirror in pair["mirrors"]:
        name = f"{mirror['device']}'s mirror"
        yield f"{name}: {mirror['frames']:,} frames, with {mirror['retransmissions']:,} retransmissions"
        yield from (f"{name}: {each}" for each in mirror["warnings"])
    yield from pair["failures"]
    yield from pair["doubts"]
