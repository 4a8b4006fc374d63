"""Draws three plots of a capture: goodput, each connection's progress, and trouble by path and time."""

from collections import Counter
from itertools import pairwise

from mrc_conformance.report.chart import FAULT, GRID, ROW_HEIGHT, TOP, Chart
from mrc_conformance.tools.check.paths import History, ev_name
from mrc_conformance.tools.check.proof import Outcome
from mrc_conformance.tools.check.results import FlowResult

_COLUMNS, _MOST_ROWS = 120, 32
_COLOURS = ("#0a5dc2", "#c3222d", "#1a7f37", "#9a6700", "#8250df", "#1b7c83", "#bf3989", "#57606a")
_CLOCK = "time from the first frame"

_Connection = tuple[int, FlowResult, History]  # with its index in the report


def _goodput(connections: list[_Connection], began: int, end: int) -> bytes:
    width, carried = end / _COLUMNS, [0.0] * _COLUMNS
    for _, _, history in connections:
        for (start, before, _), (stop, after, _) in pairwise(history.samples):
            first, last = (min(max(int((time - began) / width), 0), _COLUMNS - 1) for time in (start, stop))
            for column in range(first, last + 1):
                carried[column] += (after - before) / (last + 1 - first)
    chart, rates = Chart("Goodput of all connections", end, _CLOCK), [8 * each / width for each in carried]
    chart.scale(max(rates), "Gb/s")
    chart.steps(rates)
    return chart.svg()


def _sequence(connections: list[_Connection], began: int, end: int) -> bytes:
    busiest = sorted(connections, key=lambda each: -each[2].samples[-1][1])[: len(_COLOURS)]
    chart = Chart("The highest PSN sent, from the first, on the busiest connections", end, _CLOCK)
    chart.scale(max(max(history.samples[-1][2] for _, _, history in busiest), 0), "")
    for line, ((number, _, history), colour) in enumerate(zip(busiest, _COLOURS, strict=False)):
        chart.line(((time - began, max(top, 0)) for time, _, top in history.samples), colour)
        chart.text(chart.left + 8, TOP + 14 + 14 * line, f"connection {number}", colour=colour)
    return chart.svg()


def _trouble(connections: list[_Connection], began: int, end: int) -> bytes:
    paths = [(path, number, history) for number, flow, history in connections for path in flow.paths]
    worst = sorted(paths, key=lambda each: -each[0]["severity"])[:_MOST_ROWS]
    title = "Losses and trims (red) and time out of use (grey), on the worst paths"
    chart, width = Chart(title, end, _CLOCK, height=len(worst) * ROW_HEIGHT, left=330), end / _COLUMNS
    for row, (path, number, history) in enumerate(worst):
        chart.row(row, f"connection {number}, plane {path['plane']}, EV {path['usids'] or path['ev']}")
        for absence in path["out_of_use"]:
            chart.cell(row, absence["left_ns"], absence["back_ns"] or end, GRID, 1)
        counts: Counter[int] = Counter()
        for (key, time), count in history.trouble.items():
            if (key[0], key[1], ev_name(key)) == (path["plane"], path["udp_source_port"], path["ev"]):
                counts[int(max(time - began, 0) / width)] += count
        for column, count in (+counts).items():
            chart.cell(row, column * width, (column + 1) * width, FAULT, min(0.3 + count / 8, 1))
    return chart.svg()


def plots(outcome: Outcome, began: int) -> dict[str, bytes]:
    """Returns the plots by file name. There are none if the capture holds no writes."""
    flows = [flow for flow in outcome.flows if flow.entry]
    connections = [(n, flow, flow.history) for n, flow in enumerate(flows) if flow.history and flow.paths]
    if not connections:
        return {}
    end = max(max(flow.last_time for _, flow, _ in connections) - began, 1)
    return {
        "goodput.svg": _goodput(connections, began, end),
        "sequence.svg": _sequence(connections, began, end),
        "paths.svg": _trouble(connections, began, end),
    }
