"""The example responder, through the cocotb kit and through the DPI package."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from helpers import MRC, ROOT, TIMEOUT_S, execute, need_tool, run

RTL = ROOT / "examples/rtl"
BUGS = re.findall(r"\| `(BUG_\w+)` \|.*\| (MRC-\S+) \| (yes|no) \|", (RTL / "README.md").read_text())


def simulated(*arguments, folder=RTL):
    need_tool("iverilog")
    return "--socket", "--agent", shlex.join([sys.executable, str(folder / "simulate.py"), *arguments])


def edited(tmp_path, name, old, new):
    shutil.copytree(RTL, tmp_path / "rtl")
    text = (RTL / name).read_text()
    assert text.count(old) == 1
    (tmp_path / "rtl" / name).write_text(text.replace(old, new))
    return tmp_path / "rtl"


def test_the_readme_lists_every_bug():
    parameters = re.findall(r"parameter bit (BUG_\w+)", (RTL / "mrc_responder.sv").read_text())
    assert sorted(parameters) == sorted(name for name, _, _ in BUGS)


@pytest.mark.rotated(12)
@pytest.mark.parametrize(("bug", "requirement", "in_the_smoke_set"), BUGS)
def test_each_bug_fails_its_own_requirement(bug, requirement, in_the_smoke_set):
    selection = ["--smoke"] if in_the_smoke_set == "yes" else ["--requirement", requirement, "-x"]
    result = run(*simulated(f"{bug}=1"), *selection)
    assert (result.status, result.verdicts[requirement]) == (1, "fail")
    assert result.report["causes"][0]["requirement"] == requirement


@pytest.mark.rotated(2)
def test_a_finding_has_the_time_of_the_waveform(tmp_path):
    """The bench logs each frame that leaves, with the simulator's own time."""
    log = 'always @(posedge clk) if (tvalid && tready && tlast) $display("left at %0d", $time);\nendmodule'
    folder = edited(tmp_path, "mrc_tx.sv", "endmodule", log)
    agent = simulated("BUG_NACK_DROPS_RTX=1", "--waves", str(tmp_path / "run.fst"), folder=folder)
    result = run(*agent, "--requirement", "MRC-7.5.3-6", "-x", "--out", tmp_path / "out")
    (finding,) = result.report["findings"]
    assert f"left at {finding['time_ns']}\n" in (tmp_path / "out/private/log.txt").read_text()
    assert (tmp_path / "run.fst").stat().st_size > 10_000
    assert "left at" not in result.stderr


LATE = "$time > 60000"
TROUBLES = {
    "x-in-data": (
        "mrc_tx.sv",
        "= frame[255:0];",
        f"= {LATE} && tlast ? 'x : frame[255:0];",
        "tx_tdata is X at",
    ),
    "z-on-valid": (
        "mrc_tx.sv",
        "= stage == SEND;",
        f"= stage == SEND && {LATE} ? 1'bz : stage == SEND;",
        "tx_tvalid is Z at",
    ),
    "x-on-ready": ("mrc_rx.sv", "= !valid;", f"= valid && {LATE} ? 1'bx : !valid;", "rx_tready is X at"),
    "no-last": (
        "mrc_tx.sv",
        "= left <= 32;",
        f"= left <= 32 && !({LATE});",
        "with no mrc_responder.tx_tlast at",
    ),
    "finish": ("mrc_tx.sv", "endmodule", "initial #60000 $finish;\nendmodule", "the agent exited"),
    "stalled": (
        "mrc_responder.sv",
        "      if (rx_valid) begin",
        f"      if (rx_valid && !({LATE})) begin",
        "the device has stalled",
    ),
    "stuck-call": (
        "bench.py",
        "        self.qpns.remove(",
        "        await RisingEdge(self.dut.rst)\n        self.qpns.remove(",
        "op_destroy_qp has stalled",
    ),
}


@pytest.mark.rotated(7)
@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_simulation_that_goes_wrong_gives_its_time_and_the_results_so_far(tmp_path, trouble):
    *edit, words = TROUBLES[trouble]
    folder = edited(tmp_path, *edit)
    with (folder / "bench.py").open("a") as bench:
        bench.write("Responder.longest_call_ns = 10_000\n")
    result = run(*simulated(folder=folder), "--smoke")
    message = result.report["incidents"][0]["message"]
    assert result.status == 3
    assert words in message
    assert re.search(r"\d ns of simulated time", message)
    assert result.report["summary"]["cases"]["pass"] > 0 or trouble == "stuck-call"


@pytest.mark.rotated(8)
def test_lanes_that_are_not_kept_may_be_unknown(tmp_path):
    unknown = "= frame[255:0] | {256{1'bx}} << {left, 3'd0};"
    folder = edited(tmp_path, "mrc_tx.sv", "= frame[255:0];", unknown)
    assert run(*simulated(folder=folder), "-k", "gap_before").status == 0


@pytest.mark.rotated(8)
def test_a_failure_is_proven_without_skipping_idle_time(tmp_path):
    folder = edited(tmp_path, "bench.py", '"skip_idle_time", ', "")
    with (folder / "bench.py").open("a") as bench:
        bench.write("del Responder.skip_idle\n")
    result = run(*simulated("BUG_NO_SACK_AFTER_GAP=1", folder=folder), "-k", "gap_before and 256")
    (finding,) = result.report["findings"]
    assert (finding["requirement"], finding["verdict"], finding["assumes"]) == (
        "MRC-7.5.2-6",
        "fail",
        ["latency_ns"],
    )


@pytest.mark.rotated(8)
@pytest.mark.parametrize(("credit", "caught"), [("1F", False), ("00", True)])
def test_the_bus_monitor_ends_a_test_at_a_failure(tmp_path, credit, caught):
    watching = """
    from mrc_conformance.cocotb_kit import BusMonitor
    monitor = BusMonitor(at="192.0.2.2")
    monitor.watch(dut.clk, AxiStreamBus.from_prefix(dut, "rx"), AxiStreamBus.from_prefix(dut, "tx"))
    await agent.serve()
    monitor.finish()"""
    folder = edited(tmp_path, "bench.py", "\n    await agent.serve()", watching)
    design = folder / "mrc_responder.sv"
    design.write_text(design.read_text().replace("ACKED = 8'h1F", f"ACKED = 8'h{credit}"))
    agent = simulated(folder=folder)
    # The terminal shows cocotb's account of the failed test, which has a traceback.
    command = [*MRC, "run", *agent, "--requirement", "MRC-7.5.3-6", "--out", tmp_path / "out"]
    subprocess.run(command, capture_output=True, check=False, timeout=TIMEOUT_S)
    log = (tmp_path / "out/private/log.txt").read_text()
    assert ("FAIL MRC-6.4-1" in log, "PASS=1" in log) == (caught, not caught)


@pytest.mark.rotated(8)
def test_the_dpi_bench_passes_too(tmp_path):
    for tool in ("verilator", "make", "g++"):
        need_tool(tool)
    built = execute(["make", "-C", ROOT / "examples/dpi", f"BUILD={tmp_path}"])
    assert built.status == 0, built.stderr[-3000:]
    result = run("--socket", "--agent", tmp_path / "Vbench", "-k", "256")
    assert result.status == 0
    assert result.report["summary"]["requirements"]["pass"] >= 70


@pytest.mark.rotated(16)
def test_the_design_synthesizes_with_no_latch():
    sources = " ".join(each.name for each in sorted(RTL.glob("*.sv")))
    script = f"read_verilog -sv -I. {sources}; synth -top mrc_responder -run :fine; check -assert"
    done = execute([need_tool("yosys"), "-q", "-p", f"{script}; select -assert-none t:$dlatch"], cwd=RTL)
    assert done.status == 0, done.stderr[-3000:]


@pytest.mark.rotated(12)
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("def op_destroy_qp", "def destroy_qp", "no method op_destroy_qp"),
        ("async def op_create_qp", "def op_create_qp", "op_create_qp: it must be defined with `async def`"),
        ('"trim_nack"', '"trim_nak"', "did you mean trim_nack"),
        ('"latency_ns"', '"latency"', "did you mean latency_ns"),
        ('"max_mpr": 1,', "", "max_mpr"),
        ("self.memory[r_key] = bytearray", "bytearray", "op_deregister_memory raised KeyError"),
    ],
)
def test_a_mistake_in_the_bench_is_named(tmp_path, old, new, words):
    result = run(*simulated(folder=edited(tmp_path, "bench.py", old, new)), "-k", "gap_before and 256")
    assert (result.status, words in result.stderr) == (3, True), result.stderr[-1500:]
