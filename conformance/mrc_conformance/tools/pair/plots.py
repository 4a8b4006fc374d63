"""Draws two plots of a pair: goodput, and the longest wait for a completion, over time."""

from mrc_conformance.report.chart import DATA, FAULT, INK, TOP, WIDTH, Chart
from mrc_conformance.tools.pair.running import PairRun

_COLOURS = (DATA, INK)
_MOST_COLUMNS = 200


def _plot(run: PairRun, title: str, unit: str, values: list[list[float]], merged: int) -> bytes:
    """`values` has a list for each device as the writer."""
    step_ns = merged * run.interval_ns
    chart = Chart(title, max(map(len, values)) * step_ns, "real time")
    for span in run.faults:
        chart.span(span.start_ns, span.end_ns or chart.end, FAULT, 0.1)
    chart.scale(max(max(each, default=0) for each in values), unit)
    for line, span in enumerate(run.faults):
        place = min(chart.x(span.start_ns) + 4, WIDTH - 200)
        chart.text(place, chart.y(0) - 8 - 15 * (line % 6), span.fault.name[:30], colour=FAULT)
    for device, own, colour in zip(run.devices, values, _COLOURS, strict=True):
        chart.line((((n + side) * step_ns, value) for n, value in enumerate(own) for side in (0, 1)), colour)
        chart.text(chart.left + 8 + 380 * device.side, TOP - 4, f"from {device.name[:50]}", colour=colour)
    return chart.svg()


def plots(run: PairRun) -> dict[str, bytes]:
    merged = max(len(each.samples) for each in run.tallies) // _MOST_COLUMNS + 1
    columns = [
        [each.samples[start : start + merged] for start in range(0, len(each.samples), merged)]
        for each in run.tallies
    ]
    # A device's writes are counted where they are checked, at its peer.
    rates = [
        [8 * sum(each["bytes"] for each in column) / (merged * run.interval_ns) for column in own]
        for own in reversed(columns)
    ]
    waits = [[max(each["wait_ns"] for each in column) / 1e6 for column in own] for own in columns]
    return {
        "goodput.svg": _plot(run, "Goodput", "Gb/s", rates, merged),
        "stalls.svg": _plot(run, "The longest wait of any QP for a completion", "ms", waits, merged),
    }
