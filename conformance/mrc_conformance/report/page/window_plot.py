"""Plots the congestion windows that a case measured against the bounds that NSCC gives."""

from itertools import groupby

from mrc_conformance.report.chart import DATA, FAULT, TOP, Chart
from mrc_conformance.report.model import MeasurementEntry


def window_plot(case: str, steps: list[MeasurementEntry]) -> bytes:
    chart = Chart(case, len(steps), "each step: the measured window as a line, and NSCC's bounds shaded")
    chart.scale(max(max(each["value"], *each["bounds"]) for each in steps), "packets")
    for place, each in enumerate(steps):
        (least, most), value = each["bounds"], each["value"]
        chart.band(place + 0.1, place + 0.9, least, most)
        chart.line([(place + 0.1, value), (place + 0.9, value)], DATA if least <= value <= most else FAULT)
    for unit, run in groupby(range(len(steps)), key=lambda place: steps[place]["unit"]):
        places = list(run)
        middle = chart.x(places[0] + len(places) / 2)
        chart.text(middle, TOP + chart.height + 18, unit.removeprefix("packets after "), "middle")
    return chart.svg(times=False)
