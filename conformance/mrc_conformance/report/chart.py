"""A plot over time, as SVG. The fabric and the capture check fill it with their own data."""

from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from mrc_conformance.report.fabric_digest import duration
from mrc_conformance.util.text import printable

WIDTH, RIGHT, TOP, BOTTOM = 900, 30, 44, 44
PLOT_HEIGHT, ROW_HEIGHT = 240, 14
INK, DATA, FAULT, GRID = "#1c2128", "#0a5dc2", "#c3222d", "#d3d9e0"


class _Text(NamedTuple):
    x: float
    y: float
    text: str
    anchor: str
    colour: str


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    opacity: float
    outline: bool


def _ticks(top: float) -> list[float]:
    steps = (10.0**power * each for power in range(-9, 20) for each in (1, 2, 5))
    step = next(each for each in steps if top / each <= 6)
    return [step * n for n in range(int(top / step) + 1)]


class Chart:
    """Times are in nanoseconds from 0 to `end`. Later marks are drawn over earlier ones."""

    def __init__(
        self, title: str, end: float, clock: str, *, height: float = PLOT_HEIGHT, left: int = 110
    ) -> None:
        self.title, self.end, self.clock, self.height, self.left = title, max(end, 1), clock, height, left
        self.top_value = 1.0
        self.boxes: list[_Box] = []
        self.lines: list[tuple[str, list[tuple[float, float]]]] = []
        self.texts: list[_Text] = []

    def x(self, time: float) -> float:
        return self.left + min(max(time / self.end, 0), 1) * (WIDTH - self.left - RIGHT)

    def y(self, value: float) -> float:
        return TOP + self.height * (1 - value / self.top_value)

    def text(self, x: float, y: float, text: str, anchor: str = "start", colour: str = INK) -> None:
        self.texts.append(_Text(x, y, printable(text), anchor, colour))

    def span(
        self, start: float, end: float, colour: str, opacity: float = 1, *, outline: bool = False
    ) -> None:
        """Shades or outlines a stretch of time, from top to bottom."""
        width = max(self.x(end) - self.x(start), 1)
        self.boxes.append(_Box(self.x(start), TOP, width, self.height, colour, opacity, outline))

    def scale(self, highest: float, unit: str) -> None:
        """Draws the vertical axis, for values up to `highest`."""
        self.top_value = 1.1 * highest or 1
        for value in _ticks(self.top_value):
            self.boxes.append(_Box(self.left, self.y(value), WIDTH - self.left - RIGHT, 1, GRID, 1, False))
            self.text(self.left - 8, self.y(value) + 4, f"{value:,.10g} {unit}", "end")

    def line(self, points: Iterable[tuple[float, float]], colour: str = DATA) -> None:
        self.lines.append((colour, [(self.x(time), self.y(value)) for time, value in points]))

    def steps(self, values: list[float]) -> None:
        """Draws values that each hold for an equal share of the time."""
        share = self.end / len(values)
        self.line(((n + side) * share, value) for n, value in enumerate(values) for side in (0, 1))

    def row(self, number: int, name: str) -> None:
        self.text(self.left - 8, TOP + number * ROW_HEIGHT + 11, name, "end")

    def cell(self, row: int, start: float, end: float, colour: str, opacity: float) -> None:
        width = max(self.x(end) - self.x(start), 1)
        self.boxes.append(
            _Box(self.x(start), TOP + row * ROW_HEIGHT, width, ROW_HEIGHT - 1, colour, opacity, False)
        )

    def band(self, start: float, end: float, least: float, most: float) -> None:
        """Shades a range of values for a stretch of time."""
        width, height = self.x(end) - self.x(start), self.y(least) - self.y(most)
        self.boxes.append(_Box(self.x(start), self.y(most), width, height, DATA, 0.2, False))

    def svg(self, *, times: bool = True) -> bytes:
        for time in _ticks(self.end) if times else ():
            self.text(self.x(time), TOP + self.height + 18, duration(time), "middle")
        whole = TOP + self.height + BOTTOM
        self.text(WIDTH - RIGHT, whole - 6, self.clock, "end")
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        template = environment.from_string(
            files(__package__).joinpath("chart.svg.j2").read_text(encoding="utf-8")
        )
        return template.render(
            chart=self, title=printable(self.title), width=WIDTH, height=whole, ink=INK
        ).encode()
