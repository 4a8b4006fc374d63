"""Attaches a device to each endpoint, and learns what it declares and which readings it takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from ipaddress import ip_address
from random import Random

from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_conformance.device import beds
from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.lock_step import LockStep
from mrc_conformance.device.profile.model import Addresses, AttachmentKind, Port, Profile
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import interop
from mrc_conformance.runner.attaching import attach
from mrc_conformance.runner.builtin import DirectCalls
from mrc_conformance.runner.plain_traffic import calibrate
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import TooSlow
from mrc_conformance.tester.control import Control
from mrc_conformance.tester.pace import WAITS
from mrc_conformance.tester.responding.dialect import dialect_in, heard_from_responder
from mrc_conformance.tools.fabric.scenario import SERVICE_TIME_NS, Scenario
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_reference.endpoint import Endpoint
from mrc_spec.device import Region, Role

_FIRST_ADDRESSES = ip_address("198.18.0.1"), ip_address("2001:db8:f::1")


@dataclass(frozen=True)
class DeviceChoice:
    """The device to put at one endpoint."""

    profile: Profile
    changes: tuple[str, ...] = ()  # seeded faults and variants, for the built-in reference


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except (DeviceLost, DeviceRefused) as error:
        error.args = (f"{name}: {error}",)
        raise


class _NamedControl(Control):
    def __init__(self, attachment: Attachment, name: str) -> None:
        super().__init__(attachment)
        self._name = name

    def call(self, op: str, **arguments: object) -> Message:
        with naming(self._name):
            return super().call(op, **arguments)


@dataclass(eq=False)
class FabricEndpoint:
    """The device at one endpoint of the fabric."""

    number: int
    bench: Bench
    address: bytes
    heard: Readings  # the readings that its responder showed before the run
    endpoint: Endpoint | None  # the built-in reference, if frames can bypass the device protocol
    answers_ev_probes: bool = False  # set once it is seen to answer one

    def __post_init__(self) -> None:
        self.profile, self.declared = self.bench.profile, self.bench.declared
        self.control = _NamedControl(self.bench.attachment, self.name)
        self.readings = Readings(self.profile.readings)
        # A fabric run waits out the retry budget before its traffic and again at its end, so findings can
        # rest on that bound instead of on the tester's default waits.
        pace = self.bench.history.paces[True]
        bounds = dict.fromkeys(pace.ours.intersection(WAITS), assumptions.RETRY_BUDGET)
        self.facts = replace(pace.applied_to(self.bench.facts), bounds=bounds)
        self._bounds = bounds

    def await_control(self) -> None:
        """Waits for the control calls that set up the run to take effect."""
        bench, usual = self.bench, self.bench.history.paces[False]
        pace = usual.at_bounds_for_a_responder(self.profile.timing.ack_timeout, idling_is_free=False)
        if self.endpoint is None and pace.control_delay_ns:
            try:
                bench.new_wire(Readings(), Random(0), pace).wait(pace.control_delay_ns)
            except TooSlow:
                self._bounds.pop(assumptions.CONTROL_DELAY, None)

    def read(self, region: Region) -> bytes:
        if self.endpoint:
            return self.endpoint.memory.read(region.r_key, region.address, region.length)
        return self.control.read_memory(region)

    @property
    def name(self) -> str:
        return f"endpoint {self.number} ({self.profile.name})"

    @property
    def dialect(self) -> dict[str, str]:
        return dialect_in(self.heard)

    @property
    def habits(self) -> interop.InteropProfile:
        pinned = {name: frozenset([option]) for name, option in self.profile.readings.items()}
        declared = {"R13": frozenset(["from_one" if self.declared.first_msn else "from_zero"])}
        readings = declared | self.heard.taken | self.readings.taken | pinned
        return interop.InteropProfile(
            self.name,
            readings,
            self.declared.capabilities,
            self.profile.udp_port,
            self.profile.control_p_key,
            self.answers_ev_probes,
        )


def _addressed(choices: Sequence[DeviceChoice], scenario: Scenario) -> list[Profile]:
    """Returns the profiles with their addresses set.

    A simulated device is given an address. A real device keeps its own, and the tester answers for the
    peer's.
    """
    profiles = [each.profile for each in choices]
    if any(each.role is Role.SWITCH for each in profiles):
        raise UsageError("--device takes an endpoint's profile; the switches are the reference's")
    if any(each.has_port_addresses for each in profiles):
        raise UsageError(
            "in a fabric an endpoint has the same addresses on every port; take them out of ports"
        )
    if len({each.dscp for each in profiles}) > 1:
        raise UsageError(
            "the endpoints' DSCPs differ, and a fabric has one set; built-in ones have the defaults"
        )
    real = [each for each in profiles if each.attachment is AttachmentKind.INTERFACES]
    if not real:
        addresses = [
            Addresses(*((first + n).packed for first in _FIRST_ADDRESSES)) for n in range(len(profiles))
        ]
        return [
            replace(each, device=own, tester=Profile().tester)
            for each, own in zip(profiles, addresses, strict=True)
        ]
    if len(real) != 2 or len(profiles) != 2:
        raise UsageError("on real interfaces, a run takes two such devices and a scenario of two endpoints")
    own = [each.device.of_version(scenario.ip_version) for each in real]
    if not all(own) or own[0] == own[1]:
        raise UsageError(
            f"each device needs an IPv{scenario.ip_version} address of its own; see the scenario's ip_version"
        )
    version = f"ipv{scenario.ip_version}"
    ends = [Addresses(**{version: each}) for each in own]
    return [replace(each, device=ends[n], tester=ends[1 - n], envelopes=None) for n, each in enumerate(real)]


def _cabled(profile: Profile, scenario: Scenario) -> Profile:
    return replace(profile, ports=profile.ports or tuple(map(Port, range(1, scenario.topology.planes + 1))))


def _listen_to(bench: Bench) -> Readings:
    bench.sanity_exchange(bench.new_wire(Readings(bench.profile.readings), Random(0)))
    calibrate(bench, requestor=False)
    return heard_from_responder(bench, bench.profile.readings)


def _built_in(
    profile: Profile, changes: tuple[str, ...], scenario: Scenario, seed: int
) -> tuple[Bench, LockStepAgent]:
    calls = DirectCalls(changes)
    bench = Bench(profile, LockStep(_cabled(profile, scenario), calls), seed)
    return bench, calls.agent


def _as_a_nic(endpoint: Endpoint, scenario: Scenario) -> None:
    """Paces the reference at the link rate and shortens its service time, unlike in `mrc run`."""
    config = endpoint.config
    config.paced, config.port_gbps = True, scenario.topology.gbps
    config.service_time_ns = min(config.service_time_ns, SERVICE_TIME_NS)


def _close(attachment: Attachment, number: int) -> None:
    private_output.keep(f"endpoint {number}: the agent's last stderr", attachment.close())


def gather(
    choices: Sequence[DeviceChoice],
    scenario: Scenario,
    seed: int,
    exits: ExitStack,
    on_reaching: Callable[[], None],
) -> list[FabricEndpoint]:
    """Attaches the devices, calling `on_reaching` as each agent starts. Raises UsageError or DeviceLost."""
    members, heard_of_built_in = [], {}
    for number, (choice, profile) in enumerate(zip(choices, _addressed(choices, scenario), strict=True)):
        own_seed, endpoint = Random(f"{seed}/{number}").getrandbits(48), None
        try:
            if profile.attachment is AttachmentKind.BUILTIN:
                if (kind := (choice.changes, profile.text)) not in heard_of_built_in:
                    heard_of_built_in[kind] = _listen_to(
                        _built_in(profile, choice.changes, scenario, seed)[0]
                    )
                bench, agent = _built_in(profile, choice.changes, scenario, own_seed)
                _as_a_nic(agent.endpoint, scenario)
                # A hardware layer wraps the device protocol, so with one the frames cannot bypass it.
                endpoint = None if agent.layers else agent.endpoint
                heard = heard_of_built_in[kind]
            else:
                profile, claim = beds.claim([profile])
                exits.enter_context(closing(claim))
                attachment = attach(_cabled(profile, scenario))
                exits.callback(_close, attachment, number)
                on_reaching()
                bench = Bench(profile, attachment, own_seed)
                heard = _listen_to(bench)
        except DeviceLost as error:
            raise DeviceLost(f"endpoint {number} ({profile.name}): {error}") from None
        address = profile.device.of_version(scenario.ip_version)
        if (
            address is None
            or f"ipv{scenario.ip_version}" not in bench.declared.envelopes
            or scenario.qp.pmtu not in bench.declared.pmtus
        ):
            raise UsageError(
                f"endpoint {number} ({profile.name}) lacks the scenario's IPv{scenario.ip_version} "
                f"or its PMTU of {scenario.qp.pmtu}"
            )
        members.append(FabricEndpoint(number, bench, address, heard, endpoint))
    return members
