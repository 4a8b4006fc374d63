"""Small scenarios, run in this process."""

import json

from mrc_conformance.tools.fabric.running import FabricOptions, run
from mrc_conformance.tools.fabric.scenario_file import load_scenario

# At 10 Gb/s a few hundred packets last for many round trips.
SMALL = {
    "topology": {"planes": 2, "leaves": 2, "spines": 2, "nics_per_leaf": 2, "gbps": 10},
    "qp": {"pmtu": 1024, "evs": 16, "timeout": 8},
    "traffic": {"kib": 256, "message_kib": 64},
}


def write_scenario(folder, **changes):
    merged = {key: SMALL[key] | changes.pop(key, {}) for key in SMALL} | changes
    (folder / "small.yaml").write_text(json.dumps(merged))
    return folder / "small.yaml"


def report_of(folder, changes=(), **orders):
    return run(FabricOptions(load_scenario(str(write_scenario(folder, **dict(changes)))), **orders))[1]
