"""Draws two plots of a run: goodput over time, and the traffic into each spine."""

from collections import Counter

from mrc_conformance.report.chart import DATA, FAULT, INK, PLOT_HEIGHT, ROW_HEIGHT, TOP, WIDTH, Chart
from mrc_conformance.tools.fabric.experiment import Experiment

_MOST_COLUMNS, _MOST_ROWS, _MOST_LABELS = 200, 32, 6


class _Columns:
    """The time axis of a plot. Each column covers a whole number of the experiment's intervals."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        intervals = max(experiment.goodput, default=0) + 2
        self.merged = -(-intervals // _MOST_COLUMNS)
        self.count = -(-intervals // self.merged)
        self.each_ns = self.merged * experiment.interval_ns
        self.end = self.count * self.each_ns
        self.faults = [fault for fault in experiment.scenario.faults if fault.start < self.end]

    def gbps(self, by_interval: Counter[int]) -> list[float]:
        sizes = (
            sum(by_interval[column * self.merged + n] for n in range(self.merged))
            for column in range(self.count)
        )
        return [8 * size / self.each_ns for size in sizes]

    def chart(self, title: str, height: float = PLOT_HEIGHT) -> Chart:
        clock = "real time" if self.experiment.real_time else "virtual time"
        return Chart(f"{self.experiment.scenario.name}: {title}", self.end, clock, height=height)


def _goodput(columns: _Columns) -> bytes:
    chart, rates = columns.chart("goodput of all flows"), columns.gbps(columns.experiment.goodput)
    for fault in columns.faults:
        chart.span(fault.start, fault.end, FAULT, 0.1)
    chart.scale(max(rates), "Gb/s")
    for line, fault in enumerate(columns.faults[:_MOST_LABELS]):
        chart.text(
            min(chart.x(fault.start) + 4, WIDTH - 280), chart.y(0) - 8 - 15 * line, str(fault), colour=FAULT
        )
    if (ideal := columns.experiment.ideal_ns) < columns.end:
        chart.span(ideal, ideal, INK)
        chart.text(chart.x(ideal) - 4, TOP + 12, "ideal", "end")
    chart.steps(rates)
    return chart.svg()


def _paths(columns: _Columns) -> bytes:
    topology, carried, rows = columns.experiment.scenario.topology, columns.experiment.network.carried, {}
    by_spine = topology.planes * topology.spines <= _MOST_ROWS
    for plane in range(1, topology.planes + 1):
        for spine in range(topology.spines) if by_spine else (None,):
            own = [
                each for (at, through), each in carried.items() if at == plane and spine in (None, through)
            ]
            name = f"plane {plane}, spine {spine}" if by_spine else f"plane {plane}"
            rows[name] = columns.gbps(sum(own, Counter()))
    top = max(max(rates) for rates in rows.values())
    chart = columns.chart(
        f"traffic into the spines, from none (white) to {top:,.4g} Gb/s", len(rows) * ROW_HEIGHT
    )
    for row, (name, rates) in enumerate(rows.items()):
        chart.row(row, name)
        for n, rate in enumerate(rates):
            if rate:
                chart.cell(row, n * columns.each_ns, (n + 1) * columns.each_ns, DATA, rate / top)
    for fault in columns.faults:
        chart.span(fault.start, fault.end, FAULT, outline=True)
    return chart.svg()


def plots(experiment: Experiment) -> dict[str, bytes]:
    columns = _Columns(experiment)
    return {"goodput.svg": _goodput(columns), "paths.svg": _paths(columns)}
