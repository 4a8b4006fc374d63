"""The report's account of the coverage model: which bins were hit, and why not the others."""

from collections.abc import Container

from mrc_conformance.report.model import CoverageSection, DeviceSection, SelectionSection
from mrc_spec import coverage

UNEXPLAINED = "no case that ran reached it"


def section(hit: Container[str], device: DeviceSection, selection: SelectionSection) -> CoverageSection:
    others = {
        "two_planes": device["planes_tested"] > 1,
        "immediates": bool(device["limits"].get("max_wimm")),
        "soak": selection.get("soak", False),
    }
    offered = frozenset(
        [*device["capabilities"], *device["hooks"], *device["envelopes"], *filter(others.get, others)]
    )
    return {
        "hit": [name for name in coverage.all_bins() if name in hit],
        "missed": [
            {"bin": name, "reason": coverage.why_missed(name, offered) or UNEXPLAINED}
            for name in coverage.all_bins()
            if name not in hit
        ],
    }
