"""Text about a check of captures that the terminal, the summary and the page share."""

from collections.abc import Iterator

from mrc_conformance.report.model import CaptureReport, ConnectionEntry, FindingEntry, PathEntry

COLUMNS = ("PMTU", "writes", "goodput", "rtx", "trims", "marks", "reorder", "RTT", "EVs")
PATH_COLUMNS = (
    "connection",
    "plane",
    "EV",
    "packets",
    "lost",
    "trimmed",
    "marked",
    "behind",
    "RTT p50",
    "p99",
    "out of use",
)
PLOTS = {
    "goodput.svg": "Goodput over time",
    "sequence.svg": "The highest PSN over time",
    "paths.svg": "Trouble on each path over time",
}
_TIME_UNITS = ("ns", "µs", "ms", "s")


def subject(document: CaptureReport) -> str:
    first, *others = ("stdin" if name == "-" else name for name in document["files"])
    return f"{first} and {len(others)} more" if others else first


def culprit(finding: FindingEntry) -> str:
    file = f" of file {finding['file']}" if any(" (file " in line for line in finding["timeline"]) else ""
    times = f"{finding['count']:,} times, first " if finding["count"] > 1 else ""
    others = " and other endpoints" if finding["other_endpoints"] else ""
    trust = "; this rests on the capture having missed no frame" if finding["trusts_the_tap"] else ""
    who = f"the {finding['side']} {finding['address']}{others}"
    return f"{who}, {times}in frame {finding['frame']}{file}{trust}"


def notes(document: CaptureReport) -> Iterator[str]:
    frames = document["frames"]
    yield f"Frames: {frames['total']:,}, with {frames['mrc']:,} of MRC; judged with --tap {document['tap']}"
    if frames["mrc"] and frames["other"]:
        yield "Other traffic: " + ", ".join(
            f"{kind} ({n:,})" for kind, n in list(frames["other"].items())[:6]
        )
    for count, text in (
        (frames["repeated"], "Seen twice, and counted once"),
        (frames["icrc_unchecked"], "iCRCs not checked, since the capture does not hold them"),
        (frames["headers_cut"], "Cut inside their MRC headers, and judged by themselves"),
        (frames["unpaired"], "Replies that no captured request could be paired with"),
        (frames["owed"], "Requests that were still owed a reply at the end, which is no fault"),
    ):
        if count:
            yield f"{text}: {count:,}"


def warnings(document: CaptureReport) -> list[str]:
    return [f"Warning: {each}" for each in document["warnings"]]


def busiest(document: CaptureReport, most: int) -> list[tuple[str, list[str]]]:
    """Returns the name and the COLUMNS figures of the connections that carried the most payload."""
    ranked = sorted(enumerate(document["connections"]), key=lambda each: -each[1]["payload_bytes"])[:most]
    return [(f"{number}: {_name(each)}", _figures(each)) for number, each in ranked]


def worst_paths(document: CaptureReport, most: int) -> list[list[str]]:
    """Returns the PATH_COLUMNS of the paths that stand out most. Reports of earlier releases have none."""
    rows = []
    for path in document.get("paths", [])[:most]:
        rtt, counts = path["rtt_ns"], (path["packets"], path["lost"], path["trimmed"], path["marked"])
        times = [_scaled(rtt["p50"], _TIME_UNITS), _scaled(rtt["p99"], _TIME_UNITS)] if rtt else ["-", "-"]
        names = [str(path["connection"]), str(path["plane"]), path["usids"] or path["ev"]]
        rows.append(
            [
                *names,
                *(f"{count:,}" for count in counts),
                str(path.get("behind", "-")),
                *times,
                _absences(path),
            ]
        )
    return rows


def _absences(path: PathEntry) -> str:
    if not path["out_of_use"]:
        return "-"
    first, *later = path["out_of_use"]
    left, back = _scaled(first["left_ns"], _TIME_UNITS), first["back_ns"]
    text = f"from {left}" if back is None else f"{left} to {_scaled(back, _TIME_UNITS)}"
    return f"{text}, and {len(later)} more" if later else text


def _name(connection: ConnectionEntry) -> str:
    own = connection["requestor_qpn"]
    requestor = connection["requestor"] + ("" if own is None else f" QP 0x{own:06X}")
    return f"{requestor} -> {connection['responder']} QP 0x{connection['responder_qpn']:06X}"


def _figures(connection: ConnectionEntry) -> list[str]:
    rtt, rate = connection["rtt_ns"], connection["goodput_bps"]
    counts = (
        connection["retransmissions"],
        connection["trims"],
        connection["marks"],
        connection["reordering_depth"],
    )
    return [
        str(connection["pmtu"] or "-"),
        f"{connection['writes']:,}",
        "-" if rate is None else _scaled(rate, ("b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s")),
        *(f"{count:,}" for count in counts),
        _scaled(rtt["mean"], _TIME_UNITS) if rtt else "-",
        f"{connection['evs']['used']:,}",
    ]


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}"
