"""Derives the JSON Schema of report.json from `model`.

Run as a module, it prints docs/report.schema.json. It needs msgspec, which the `test` extra installs.
"""

import json
from typing import Any

import msgspec

from mrc_conformance.report.model import CaptureReport, FabricReport, Report, SimulatedReport


def schema() -> dict[str, Any]:
    (report, simulated, capture, fabric), definitions = msgspec.json.schema_components(
        [Report, SimulatedReport, CaptureReport, FabricReport]
    )
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "report.json of mrc-conformance, format 1",
        "allOf": [
            report,
            # A check or a fabric run that was killed leaves only the keys that every report has.
            {"if": {"required": ["tap"]}, "then": capture},
            {"if": {"required": ["simulated_ns"]}, "then": simulated},
            {"if": {"required": ["scenario"]}, "then": fabric},
        ],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
