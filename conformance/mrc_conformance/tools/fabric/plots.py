"""Draws two SVG plots of a run: goodput over time, and the traffic into each spine."""

from collections import Counter
from collections.abc import Iterator
from html import escape

from mrc_conformance.report.fabric_digest import duration
from mrc_conformance.tools.fabric.experiment import Experiment
from mrc_conformance.util.text import printable

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 900, 110, 30, 44, 44
_PLOT_HEIGHT, _ROW_HEIGHT = 240, 14
_MOST_COLUMNS, _MOST_ROWS, _MOST_LABELS = 200, 32, 6
_INK, _DATA, _FAULT, _GRID = "#1c2128", "#0a5dc2", "#c3222d", "#d3d9e0"


def _text(x: float, y: float, text: str, anchor: str = "start", fill: str = _INK) -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}">{escape(printable(text))}</text>'
    )


def _rect(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" {style}/>'


def _ticks(top: float) -> list[float]:
    step = next(
        each for power in range(-9, 15) for each in (10.0**power * m for m in (1, 2, 5)) if top / each <= 6
    )
    return [step * n for n in range(int(top / step) + 1)]


class _Canvas:
    """The time axis of a plot. Each column covers a whole number of the experiment's intervals."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        intervals = max(experiment.goodput, default=0) + 2
        self.merged = -(-intervals // _MOST_COLUMNS)
        self.columns = -(-intervals // self.merged)
        self.column_ns = self.merged * experiment.interval_ns
        self.end = self.columns * self.column_ns

    def x(self, time: float) -> float:
        return _LEFT + min(time / self.end, 1) * (_WIDTH - _LEFT - _RIGHT)

    def gbps(self, by_interval: Counter[int]) -> list[float]:
        sizes = (
            sum(by_interval[column * self.merged + n] for n in range(self.merged))
            for column in range(self.columns)
        )
        return [8 * size / self.column_ns for size in sizes]

    def faults(self, height: float, style: str) -> Iterator[str]:
        for fault in self.experiment.scenario.faults:
            if fault.start < self.end:
                yield _rect(self.x(fault.start), _TOP, self.x(fault.end) - self.x(fault.start), height, style)

    def svg(self, title: str, height: float, marks: list[str]) -> bytes:
        whole = _TOP + height + _BOTTOM
        axis = [
            _text(self.x(time), _TOP + height + 18, duration(time), "middle") for time in _ticks(self.end)
        ]
        heading = _text(_LEFT, 26, f"{self.experiment.scenario.name}: {title}")
        clock = "real" if self.experiment.real_time else "virtual"
        lines = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {whole}" '
            f'width="{_WIDTH}" font-family="sans-serif" font-size="12">',
            _rect(0, 0, _WIDTH, whole, 'fill="#fff"'),
            f'<g font-size="15" font-weight="bold">{heading}</g>',
            *marks,
            *axis,
            _text(_WIDTH - _RIGHT, whole - 6, f"{clock} time", "end"),
            "</svg>\n",
        )
        return "\n".join(lines).encode()


def _goodput(canvas: _Canvas) -> bytes:
    experiment = canvas.experiment
    rates = canvas.gbps(experiment.goodput)
    top = 1.1 * max(rates) or 1

    def y(rate: float) -> float:
        return _TOP + _PLOT_HEIGHT * (1 - rate / top)

    marks = list(canvas.faults(_PLOT_HEIGHT, f'fill="{_FAULT}" opacity="0.1"'))
    for rate in _ticks(top):
        marks += [
            _rect(_LEFT, y(rate), _WIDTH - _LEFT - _RIGHT, 1, f'fill="{_GRID}"'),
            _text(_LEFT - 8, y(rate) + 4, f"{rate:,g} Gb/s", "end"),
        ]
    for line, fault in enumerate(
        [each for each in experiment.scenario.faults if each.start < canvas.end][:_MOST_LABELS]
    ):
        marks.append(
            _text(min(canvas.x(fault.start) + 4, _WIDTH - 280), y(0) - 8 - 15 * line, str(fault), fill=_FAULT)
        )
    if experiment.ideal_ns < canvas.end:
        ideal = canvas.x(experiment.ideal_ns)
        marks += [
            _rect(ideal, _TOP, 1, _PLOT_HEIGHT, f'fill="{_INK}"'),
            _text(ideal - 4, _TOP + 12, "ideal", "end"),
        ]
    corners = (
        f"{canvas.x((n + end) * canvas.column_ns):.1f},{y(rate):.1f}"
        for n, rate in enumerate(rates)
        for end in (0, 1)
    )
    marks.append(f'<polyline points="{" ".join(corners)}" fill="none" stroke="{_DATA}" stroke-width="2"/>')
    return canvas.svg("goodput of all flows", _PLOT_HEIGHT, marks)


def _paths(canvas: _Canvas) -> bytes:
    topology, rows = canvas.experiment.scenario.topology, {}
    planes = range(1, topology.planes + 1)
    carried = canvas.experiment.network.carried
    by_spine = topology.planes * topology.spines <= _MOST_ROWS
    for plane in planes:
        for spine in range(topology.spines) if by_spine else (None,):
            own = [
                each for (at, through), each in carried.items() if at == plane and spine in (None, through)
            ]
            rows[f"plane {plane}" + f", spine {spine}" * by_spine] = canvas.gbps(sum(own, Counter()))
    top, marks = max(max(rates) for rates in rows.values()), []
    for row, (name, rates) in enumerate(rows.items()):
        y, width = _TOP + row * _ROW_HEIGHT, canvas.x(canvas.column_ns) - _LEFT
        marks.append(_text(_LEFT - 8, y + 11, name, "end"))
        marks += [
            _rect(
                _LEFT + n * width,
                y,
                width,
                _ROW_HEIGHT - 1,
                f'fill="{_DATA}" opacity="{rate / top:.2f}" shape-rendering="crispEdges"',
            )
            for n, rate in enumerate(rates)
            if rate
        ]
    height = len(rows) * _ROW_HEIGHT
    marks += canvas.faults(height, f'fill="none" stroke="{_FAULT}" stroke-dasharray="4 3"')
    return canvas.svg(f"traffic into the spines, from none (white) to {top:,.4g} Gb/s", height, marks)


def plots(experiment: Experiment) -> dict[str, bytes]:
    canvas = _Canvas(experiment)
    return {"goodput.svg": _goodput(canvas), "paths.svg": _paths(canvas)}
