"""Derives the JSON Schema of report.json from `model`.

Run as a module, it prints docs/report.schema.json. It needs msgspec, which the `test` extra installs.
"""

import json
from typing import Any

import msgspec

from mrc_conformance.report.model import CaptureReport, FabricReport, PairReport, Report, SimulatedReport


def schema() -> dict[str, Any]:
    (report, simulated, capture, fabric, pair), definitions = msgspec.json.schema_components(
        [Report, SimulatedReport, CaptureReport, FabricReport, PairReport]
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "report.json of mrc-conformance, format 1",
        "allOf": [
            report,
            # A check, a fabric run or a pair that was killed leaves only the keys that every report has.
            {"if": {"required": ["tap"]}, "then": capture},
            {"if": {"required": ["simulated_ns"]}, "then": simulated},
            {"if": {"required": ["scenario"]}, "then": fabric},
            {"if": {"required": ["pair"]}, "then": pair},
        ],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
