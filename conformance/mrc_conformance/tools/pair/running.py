"""Runs the load, brings the faults, and keeps what the agents report. It blames nobody."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mrc_conformance.device.profile.model import Command, LabFault, Profile
from mrc_conformance.device.protocol.load import Plan
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.report.model import CommandEntry
from mrc_conformance.tools.pair.devices import Connector, Device, End
from mrc_conformance.tools.pair.mirror import Mirror
from mrc_conformance.tools.pair.options import PairOptions
from mrc_conformance.util import processes
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.constants import MAX_TIMEOUT, TIMEOUT_UNIT_NS

_POLL_S = 0.1
_INTERVALS = 400
_SHORTEST_INTERVAL_NS = 10**6
_MARGIN_NS = 500_000_000  # for the agents, the counters and the mirror to catch up
_LATENESS = 4  # How late a timer may be is each profile's to say, but a stall is given at least this.


class CommandFailed(Exception):
    pass


@dataclass
class Tally:
    """What one agent has reported of its load."""

    latest: Message = field(default_factory=lambda: {"qps": [], "error_counts": {}})
    samples: list[Message] = field(default_factory=list)
    errors: list[Message] = field(default_factory=list)
    states: list[str] = field(default_factory=list)  # of its QPs, at the end
    first_counters: Message = field(default_factory=dict)
    counters: Message = field(default_factory=dict)
    last_sent_ns: int = 0  # when its count of sent frames was last seen to have grown

    def total(self, key: str) -> int:
        return sum(qp[key] for qp in self.latest["qps"])

    def counted(self, key: str) -> int | None:
        return (
            self.counters[key] - self.first_counters[key]
            if key in self.counters.keys() & self.first_counters
            else None
        )


@dataclass
class FaultSpan:
    """A fault as it was brought. Times count from the start of the load."""

    device: Device
    fault: LabFault
    start_ns: int
    end_ns: int | None = None
    recovered_ns: int | None = None


class PairRun:
    def __init__(self, profiles: list[Profile], options: PairOptions, exits: ExitStack) -> None:
        """Starts the agents, and connects the QPs. Raises UsageError, DeviceLost or DeviceRefused."""
        self.options = options
        self.devices = [Device(side, each, options.seed, exits) for side, each in enumerate(profiles)]
        self._connector = Connector(self.devices, options)
        self.usual = self._connector.usual
        self.plan = Plan(options.seed & 0xFFFFFFFF, options.sizes, self._connector.depth)
        self.interval_ns = max(round(options.seconds * 1e9 / _INTERVALS), _SHORTEST_INTERVAL_NS)
        self.connections = [self._connector.connect(index) for index in range(options.qps)]
        self.rings = self._create_loads(self.connections)
        self.tallies = [Tally(), Tally()]
        self.mirrors: list[Mirror] = []
        self.faults: list[FaultSpan] = []
        self.commands: list[CommandEntry] = []
        self.identities: dict[int, str] = {}
        self.incidents: list[str] = []
        self.interrupted = False
        self.posted_until_ns = self.ended_ns = 0
        self.drained = False  # Every QP has finished, failed, or been given up on.
        self.new_qp_works = [False, False]  # tried only after a stall
        self._began = time.monotonic_ns()

    def _now(self) -> int:
        return time.monotonic_ns() - self._began

    def _create_loads(self, connections: list[list[End]]) -> list[list[Message]]:
        shared = {
            "seed": self.plan.seed,
            "sizes": self.plan.sizes,
            "depth": self.plan.depth,
            "interval_ns": self.interval_ns,
            "stall_ns": self.usual.wait_ns(),
        }
        rings = []
        for device in self.devices:
            qpns = [ends[device.side].qpn for ends in connections]
            try:
                made = device.control.call("create_load", qpns=qpns, side=device.side, **shared)
            except DeviceRefused as refusal:
                raise DeviceRefused(
                    f"{refusal}; it takes an agent with the load operations, and memory for --qps and --sizes"
                ) from None
            rings.append(made["rings"])
            _expect(device, rings[-1], qpns)
        return rings

    def _start_loads(self, rings: list[list[Message]]) -> None:
        for device in self.devices:
            device.control.call("start_load", rings=rings[1 - device.side])

    def run(self, folder: Path, ignore_signals: Callable[[], None]) -> None:
        """However it ends, the lab's faults are put back. The mirrors' captures stay in `folder`."""
        try:
            self._prepare(folder)
            self._load()
            self._drain()
            self._close_mirrors()
            if self.stalled(0) or self.stalled(1):
                self._try_a_new_qp()
            ignore_signals()
        except (DeviceLost, DeviceRefused, CommandFailed) as error:
            self.incidents.append(str(error))
        except KeyboardInterrupt:
            self.incidents.append("the run was interrupted")
            self.interrupted = True
        finally:
            ignore_signals()
            self._put_back()
            self._close_mirrors()
        for device in self.devices if self.posted_until_ns and not self.drained else ():
            with suppress(DeviceLost, DeviceRefused):
                self._query(device)

    def _prepare(self, folder: Path) -> None:
        for device, tally in zip(self.devices, self.tallies, strict=True):
            if identify := device.profile.commands.identify:
                result = self._command(device, "identify", identify)
                self.identities[device.side] = result.output or result.trouble or ""
            if device.profile.pair.mirror:
                self.mirrors.append(Mirror(device.label, device.profile, folder))
                self.mirrors[-1].await_start()
            tally.first_counters = _counters(device)
        time.sleep(max(each.profile.timing.control_delay_ms for each in self.devices) / 1e3)

    def _close_mirrors(self) -> None:
        for mirror in self.mirrors:
            mirror.watch()
            mirror.close()

    # The load and the faults

    def _load(self) -> None:
        """Each fault lasts for one share of the time, with a share before it and a share after it."""
        planned = [(each, fault) for each in self.devices for fault in each.profile.pair.faults]
        planned *= self.options.faults
        share_s = self.options.seconds / (2 * len(planned) + 1)
        self._began = time.monotonic_ns()
        self._start_loads(self.rings)
        self._watch(share_s)
        for device, fault in planned:
            self.faults.append(span := FaultSpan(device, fault, self._now()))
            self._must(device, f"{fault.name}: start", fault.start)
            for each in self.devices:
                each.control.call("mark_load")
            self._watch(share_s)
            passed = [each.latest.get("mark_passed_ns") for each in self.tallies]
            span.recovered_ns = None if None in passed else max(each or 0 for each in passed)
            self._put_back()
            if span.end_ns is None:
                raise CommandFailed("the load was ended, since a fault could not be put back")
            self._watch(share_s)
        for device in self.devices:
            device.control.call("stop_load")
        self.posted_until_ns = self._now()

    def _put_back(self) -> None:
        """Ends the fault that stands, even if its start failed, since that may have done half its work."""
        if self.faults and (span := self.faults[-1]).end_ns is None:
            try:
                self._must(span.device, f"{span.fault.name}: stop", span.fault.stop)
                span.end_ns = self._now()
            except CommandFailed as error:
                if (warning := f"{error}; the fault may still be in place") not in self.incidents:
                    self.incidents.append(warning)

    def _command(self, device: Device, name: str, command: Command) -> processes.CommandResult:
        profile = device.profile
        result = processes.run(name, command, profile.folder, profile.timing.command_timeout_s)
        self.commands.append(
            {"name": name, "case": None, "command": result.program, "status": result.status, "output": ""}
        )
        return result

    def _must(self, device: Device, name: str, command: Command) -> None:
        if trouble := self._command(device, name, command).trouble:
            raise CommandFailed(f"{device.name}: {trouble}")

    def _watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_S))
            self._poll()
            self.posted_until_ns = self.ended_ns

    def _poll(self) -> None:
        for device in self.devices:
            self._query(device)
        for mirror in self.mirrors:
            if not mirror.ended_early:
                mirror.posted = [[qp["posted"] for qp in each.latest["qps"]] for each in self.tallies]
            mirror.watch()

    def _query(self, device: Device) -> None:
        tally, progress = self.tallies[device.side], device.control.call("query_load")
        _expect(device, progress["qps"], self.connections)
        if any(each["qp"] >= len(self.connections) for each in progress["errors"]):
            raise DeviceLost(f"{device.name}: the agent broke the device protocol: an error names no QP")
        tally.latest = progress
        tally.samples += progress["samples"]
        tally.errors += progress["errors"]
        counters = _counters(device)
        self.ended_ns = self._now()
        if counters.get("sent") != tally.counters.get("sent"):
            tally.last_sent_ns = self.ended_ns
        tally.counters = counters

    # The end

    def qps(self, side: int) -> list[tuple[Message, Message]]:
        """Returns each connection's counts at this side and at the other."""
        return list(zip(self.tallies[side].latest["qps"], self.tallies[1 - side].latest["qps"], strict=False))

    def stalled(self, side: int) -> list[int]:
        """Returns the connections on which this side has incomplete messages, and no error."""
        return [
            n
            for n, (own, _) in enumerate(self.qps(side))
            if own["completed"] < own["posted"] and not own["failed"]
        ]

    def unreceived(self, side: int) -> list[int]:
        """Returns the sound connections on which the two ends count this side's messages differently."""
        return [
            n
            for n, (own, peer) in enumerate(self.qps(side))
            if own["posted"] == own["completed"] != peer["checked"] and not (own["failed"] or peer["failed"])
        ]

    def sets_retries(self, side: int) -> bool:
        return self.devices[side].declared.sets_retries

    def _late(self, side: int, nanoseconds: int) -> int:
        return (
            round(max(self.devices[side].profile.timing.timer_lateness, _LATENESS) * nanoseconds) + _MARGIN_NS
        )

    def longest_silence_ns(self, side: int, since_ns: int) -> int:
        """Returns how long a requestor with incomplete messages may send nothing, from that time on."""
        if self.sets_retries(side):
            return self._late(side, self.usual.wait_ns(self.usual.exponential_retries))
        # A wait at most doubles, so it is no longer than all that went before it and one timeout more.
        return self._late(side, min(since_ns + self.usual.wait_ns(), TIMEOUT_UNIT_NS << MAX_TIMEOUT))

    def _patience_ns(self, side: int, progress_ns: int) -> int:
        """Returns how long after the last progress a QP of this side has run out of retries."""
        budget = self._late(side, self.usual.retry_budget_ns)
        if self.sets_retries(side):
            return budget
        silence = self.longest_silence_ns(side, progress_ns) + _MARGIN_NS
        return max(budget, min(silence, round(self.devices[side].profile.timing.patience_s * 1e9)))

    def _drain(self) -> None:
        counts, progress_ns = None, 0
        while True:
            time.sleep(_POLL_S)
            self._poll()
            if counts != (latest := [each.latest["qps"] for each in self.tallies]):
                counts, progress_ns = latest, self.ended_ns
            # The counts must hold for one more poll, so that a spare completion and the last samples show.
            elif (
                all(
                    self.ended_ns - progress_ns > self._patience_ns(side, progress_ns)
                    for side in (0, 1)
                    if self.stalled(side) or self.unreceived(side)
                )
                and self.ended_ns - progress_ns > self.interval_ns
            ):
                break
        for device, tally in zip(self.devices, self.tallies, strict=True):
            tally.states = [device.control.query_qp(ends[device.side].qpn) for ends in self.connections]
        self.drained = True

    def _try_a_new_qp(self) -> None:
        """Shows whether the network still carries data, since a device may be silent on a dead link."""
        index = min(self.stalled(0) + self.stalled(1))
        self._start_loads(self._create_loads([self._connector.connect(index)]))
        deadline = self._now() + self.usual.retry_budget_ns
        while not all(self.new_qp_works) and self._now() < deadline:
            time.sleep(_POLL_S)
            for device in self.devices:
                counts = device.control.call("query_load")["qps"]
                self.new_qp_works[device.side] = any(each["completed"] >= self.plan.depth for each in counts)
        for device in self.devices:
            device.control.call("stop_load")


def _counters(device: Device) -> Message:
    try:
        return device.control.call("counters")
    except DeviceRefused:
        return {}


def _expect(device: Device, listed: list[Message], qps: list[int] | list[list[End]]) -> None:
    if len(listed) != len(qps):
        raise DeviceLost(
            f"{device.name}: the agent broke the device protocol: it lists {len(listed)} QPs of {len(qps)}"
        )
