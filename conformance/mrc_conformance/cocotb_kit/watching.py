"""The passive monitor, bound to the AXI-Stream buses of a cocotb bench."""

import logging
from typing import Any

import cocotb
from cocotbext.axi import AxiStreamBus

from mrc_conformance.cocotb_kit.stream import check_the_signals, frames_on, now_ns
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.monitor import Finding, Monitor

_LOG = logging.getLogger("cocotb.mrc")


class BusMonitor(Monitor):
    """It drives nothing. Each finding is logged as it arises, and a failure ends the test."""

    stops_at_a_failure = True

    def watch(self, clock: Any, *buses: AxiStreamBus, port: int = 1) -> None:
        """Starts to take frames from the buses of one port. `clock` is their signal. Call it after reset."""
        for bus in buses:
            check_the_signals(bus)
            cocotb.start_soon(self._watch(clock, bus, port))

    def finish(self) -> None:
        """Closes the monitor, and fails the test unless its frames passed."""
        _log(self.close())
        assert self.report
        failures = [str(each) for each in self.findings if each.verdict == "fail"]
        troubles = [each["message"] for each in self.report["incidents"]] + self.report["warnings"]
        unproven = [
            f"{each['id']}: {each['reason']}"
            for each in self.report["requirements"]
            if each["verdict"] == "inconclusive"
        ]
        counts = self.report["summary"]["requirements"]
        _LOG.info(
            "%d requirements passed, and %d were not exercised",
            counts[Verdict.PASS],
            counts[Verdict.NOT_EXERCISED],
        )
        for warning in self.report["warnings"]:
            _LOG.warning("%s", warning)
        if not self.passed:
            raise AssertionError(
                "\n".join([*failures, *troubles, *unproven]) or "the MRC monitor's gate failed"
            )

    async def _watch(self, clock: Any, bus: AxiStreamBus, port: int) -> None:
        async for frame in frames_on(bus, clock):
            if self.report:
                return
            findings = self.feed(frame, now_ns(), port)
            _log(findings)
            if self.stops_at_a_failure and any(each.verdict == "fail" for each in findings):
                self.finish()


def _log(findings: list[Finding]) -> None:
    for each in findings:
        _LOG.log(logging.ERROR if each.verdict == "fail" else logging.WARNING, "%s", each)
