"""The agent's command: it builds the responder with Icarus Verilog, and runs a cocotb bench on it."""

import argparse
import sys
import tempfile
from pathlib import Path

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

HERE = Path(__file__).resolve().parent
TOP = "mrc_responder"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parameters", nargs="*", metavar="NAME=VALUE", help="such as BUG_SHORT_WINDOW=1")
parser.add_argument("--bench", default="bench", help="the module with the cocotb test (default: bench)")
parser.add_argument("--waves", type=Path, metavar="FILE.fst", help="write the waveform here")
arguments = parser.parse_args()
parameters = dict(each.partition("=")[::2] for each in arguments.parameters)
for name, value in parameters.items():
    # Icarus would only warn, and the run would pass without the bug.
    if not value or f" {name} = " not in (HERE / f"{TOP}.sv").read_text(encoding="utf-8"):
        parser.error(f"expected a parameter of {TOP} and its value, not {name}={value}")

# Each simulator builds in a folder of its own, so that many can run at once.
with tempfile.TemporaryDirectory() as folder:
    runner = get_runner("icarus")
    waves = bool(arguments.waves)
    runner.build(
        sources=sorted(HERE.glob("*.sv")),
        includes=[HERE],
        hdl_toplevel=TOP,
        parameters=parameters,
        build_dir=folder,
        timescale=("1ns", "1ps"),
        waves=waves,
    )
    plusargs = [f"+dumpfile_path={arguments.waves.resolve()}"] if waves else []
    results = runner.test(arguments.bench, TOP, waves=waves, plusargs=plusargs)
    tests, failed = get_results(results)
sys.exit(0 if tests and not failed else 1)
