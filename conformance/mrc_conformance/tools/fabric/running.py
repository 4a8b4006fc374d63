"""Puts devices on a scenario's fabric, runs the scenario, and builds the report."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrc_conformance.device.profile import Profile, load_profile
from mrc_conformance.device.profile.model import AttachmentKind
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import FabricReport, ReportKind
from mrc_conformance.report.record import Incident, Record, now
from mrc_conformance.suite.changes import Change, find
from mrc_conformance.tools.fabric.account import account
from mrc_conformance.tools.fabric.experiment import Experiment
from mrc_conformance.tools.fabric.members import DeviceChoice, gather
from mrc_conformance.tools.fabric.scenario import Routing, Scenario
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_spec.device import Role


@dataclass(frozen=True)
class FabricOptions:
    scenario: Scenario
    seed: int = 1
    devices: Sequence[Path] = ()  # the profiles of the first endpoints; the rest are built in
    faults: Sequence[str] = ()  # each a name, or NAME@ENDPOINT
    variants: Sequence[str] = ()
    single_path: bool = False
    captures: bool = False
    again: str = ""
    gate: Gate = field(default_factory=Gate)
    every_capture: bool = False
    free_stem: Callable[[str], str] = str  # turns a stem into an unused name for a capture
    on_reaching: Callable[[], None] = lambda: None  # called when an external device is reached


def _cast(orders: FabricOptions) -> tuple[list[DeviceChoice], list[Change]]:
    """Returns the device for each endpoint, and the faults and variants to apply to the switches."""
    count = orders.scenario.endpoints
    if len(orders.devices) > count:
        raise UsageError(f"the scenario has {count} endpoints, and {len(orders.devices)} devices were given")
    choices = [DeviceChoice(next(iter(each.beds), each)) for each in map(load_profile, orders.devices)]
    choices += [DeviceChoice(Profile())] * (count - len(choices))
    built_in = [
        number for number, each in enumerate(choices) if each.profile.attachment is AttachmentKind.BUILTIN
    ]
    switches = []
    for typed, is_fault in (
        *((each, True) for each in orders.faults),
        *((each, False) for each in orders.variants),
    ):
        name, at, place = typed.partition("@")
        change = find(name, is_fault=is_fault)
        if change.role is Role.SWITCH and not at:
            switches.append(change)
            continue
        if change.role is Role.SWITCH or not (chosen := [n for n in built_in if not at or str(n) == place]):
            raise UsageError(
                f"{typed}: expected a change to an endpoint, at a built-in one of 0 to {count - 1}"
            )
        for number in chosen:
            profile, changes = choices[number].profile, (*choices[number].changes, name)
            choices[number] = DeviceChoice(
                replace(profile, **change.profile) if not profile.path else profile, changes
            )
    return choices, switches


def run(orders: FabricOptions) -> tuple[Experiment, FabricReport]:
    """Runs the scenario. Raises UsageError, or DeviceLost if a device cannot be reached at the start."""
    scenario = orders.scenario
    if orders.single_path:
        # ECMP is the only routing in which the switches can route around a failure.
        scenario = replace(scenario, single_path=True, routing=Routing.ECMP)
    choices, switch_changes = _cast(orders)
    record = Record(orders.seed, started=now(), kind=ReportKind.FABRIC, every_capture=orders.every_capture)
    trouble = None
    with ExitStack() as exits:
        members = gather(choices, scenario, orders.seed, exits, orders.on_reaching)
        experiment = Experiment(scenario, members, orders.seed, switch_changes, captures=orders.captures)
        try:
            experiment.run()
        except (DeviceLost, DeviceRefused) as error:
            trouble = str(error)
        except KeyboardInterrupt:
            trouble = "the run was interrupted"
    experiment.catch_up()
    if trouble:
        record.incidents.append(Incident(trouble))
    for monitor in experiment.monitors:
        if monitor.capture:
            monitor.capture_name = f"{orders.free_stem(f'captures/endpoint-{monitor.member.number}')}.pcapng"
    return experiment, account(experiment, record, orders.again, orders.gate)
