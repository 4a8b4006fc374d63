"""What the judge is told about a device and its test bed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.needs import EVERYTHING, Shows
from mrc_conformance.judge.trace import Configured, Frame, PortSet
from mrc_conformance.judge.trackers.readings import Readings
from mrc_spec.constants import DEFAULT_SACK_THRESHOLD, DEFAULT_UDP_PORT, TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.device import Capability, Dscps, Hook, Link, Part, Setting

_STAMP_DRIFT = 1e-3  # between the stamps' clock and the device's, even while NTP slews it


class Span(NamedTuple):
    """The nanoseconds for which a device had a request before its reply, by the two frames' stamps."""

    least: int | None  # None if the tester's own delay, or the test bed's, could be all of it
    most: int


@dataclass(frozen=True)
class Facts:
    """The device's capabilities and limits, and the test bed's settings. They hold for a whole trace."""

    capabilities: frozenset[Capability] = frozenset()  # those under test
    offered: frozenset[Capability] = frozenset()  # those the device has, before the profile narrowed them
    shows: Shows = EVERYTHING  # the most that the trace can show
    real_time: bool = False
    clock: Clock = Clock.VIRTUAL  # in a run
    path_ns: int | None = None  # the most that the way between the tester's stamps and the device adds
    links: Mapping[int, Link] = field(default_factory=dict)  # seen from the tester
    uncabled_ports: frozenset[int] = frozenset()
    # The device's and the tester's addresses on each port, in pairs, if they differ from port to port.
    port_addresses: Mapping[int, tuple[tuple[bytes, bytes], ...]] = field(default_factory=dict)
    confined: bool = False  # A QP may keep to the port that has its address.
    dscps: Dscps = field(default_factory=Dscps)
    udp_port: int = DEFAULT_UDP_PORT
    default_udp_port: int | None = None
    control_p_key: int | None = None
    first_msn: int = 1  # reading R13
    sack_threshold: int | None = DEFAULT_SACK_THRESHOLD
    rcvd_bytes_width: int = 24  # 0 if it is not known
    unaccounted_ns: int = 2000  # time in the device that its service time need not cover
    fast_path_ns: int = 10_000
    link_gbps: int | None = None  # the speed that NSCC's defaults follow from
    hooks: frozenset[Hook] = frozenset()
    lacks: frozenset[Part] = frozenset()
    retries_are_set: bool = True  # If not, any of a QP's retries may be linear or exponential.
    # What a finding may rest on
    ours: frozenset[Assumption] = frozenset()  # the assumptions that are not declared
    # The specification's bounds that replace some of `ours` in this trace.
    bounds: Mapping[Assumption, Assumption] = field(default_factory=dict)
    proven: Collection[tuple[str, str, str]] = ()  # the kinds of finding that have been proven already
    # What the device has shown before this trace
    latency_ns: int = 0
    jitter_ns: int = 0
    has_another_p_key: bool = False  # Its SACKs carry a P_Key that nothing has declared.
    queues_writes: bool = False  # It may hold a posted write until earlier ones are acknowledged.
    earlier_timeout: int | None = None  # the short timeout of the case's first attempt
    # Bounds on a requestor that the specification leaves open
    patience_ns: int = 10_000_000  # the wait for anything that is owed with no deadline
    budget_ns: int = 0  # replaces `patience_ns`, if longer, while no packet is outstanding
    timer_lateness: float = 4
    loss_packets: int = 96
    failover_losses: int = 16
    failover_ns: int = 100_000_000
    ev_recovery_ns: int | None = None  # reading R25
    leak_frames: int = 0  # frames that a switch's held queue may let out
    # Only for a capture
    clock_error_ns: int = 0  # how far off the time between two of its frames may be
    tick_ns: int = 0  # the resolution of its timestamps, if they are coarse
    settle_ns: int = 0

    @property
    def at_once_ns(self) -> int:
        """The delay within which a packet counts as an immediate reaction to feedback, in virtual time."""
        return 8 * self.latency_ns

    def most_between(self, earlier: Frame, later: Frame) -> int:
        """Returns the most nanoseconds that can have passed between two frames."""
        return (later.time - earlier.time if later.time > earlier.time else 0) + self.clock_error_ns

    def least_held(self, request: Frame, reply: Frame) -> int:
        """Returns the fewest nanoseconds for which the device can have had a request before its reply."""
        return max(reply.time - max(request.time, reply.intake), 0)

    def stamped_span(self, request: Frame, reply: Frame) -> Span | None:
        """Returns None unless both frames were stamped on a real interface, by one clock."""
        sent, seen = request.stamp, reply.stamp
        if sent is None or seen is None or sent.scale != seen.scale:
            return None
        between, error = seen.time - sent.time, sent.clock.error_ns + seen.clock.error_ns
        if not -error < between < self.most_between(request, reply) + error:
            return None  # The clock was set meanwhile.
        error += round(between * _STAMP_DRIFT)
        if self.path_ns is None or not (sent.clock.is_at_the_wire and seen.clock.is_at_the_wire):
            return Span(None, between + error)
        return Span(max(between - error - self.path_ns, 0), between + error)


class Settings:
    """The facts, and the device's settings as the control calls so far have left them."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.dscps = facts.dscps
        self.udp_port = facts.udp_port
        self.has_another_udp_port = False  # than that of the facts
        self.previous_udp_port: int | None = None  # replies that were under way may still use it
        self.earlier_udp_ports: set[int] = set()
        self.dead_ports = set(facts.uncabled_ports)

    def set_port(self, change: PortSet) -> None:
        (self.dead_ports.discard if change.enabled else self.dead_ports.add)(change.port)

    def configure(self, change: Configured, *, replies_pending: bool) -> None:
        if change.setting is Setting.UDP_PORT:
            self.previous_udp_port = self.udp_port if replies_pending else None
            self.earlier_udp_ports.add(self.udp_port)
            self.udp_port, self.has_another_udp_port = change.value, change.value != self.facts.udp_port
        elif change.setting is Setting.DSCP_TRIMMED:
            self.dscps = replace(self.dscps, trimmed=change.value)
        elif change.setting is Setting.DSCP_TRIMMED_LASTHOP:
            self.dscps = replace(self.dscps, trimmed_lasthop=change.value)


class RuleRunner(Protocol):
    """What a tracker needs of the rule engine."""

    shows: Shows

    def check(self, observation: Any) -> None:
        """Passes the observation to the rules that watch it."""

    def show(self, shows: Shows) -> None:
        """Says what the trace shows from here on."""


class Context(Settings):
    """The settings, and what the trace has shown of the device as a whole."""

    def __init__(self, facts: Facts, readings: Readings, rules: RuleRunner) -> None:
        super().__init__(facts)
        self.readings = readings
        self.rules = rules
        self.is_a_run = Shows.CONTROL in facts.shows  # and not a capture
        self.endpoint_noise = False  # It has been sent a repeated endpoint request, or a stray response.
        self.flow_control_switched_off = False  # on any QP
        self.requestor_uses_service_time = False
        self.wrong_icrcs = 0
        # By the frame of each stamped request, whether its reply reported too little service time.
        self.service_shortfalls: dict[int, bool] = {}


def service_time_is_measurable(context: Settings, elapsed: int) -> bool:
    """Returns whether a reply this long after its request shows if the device adds its service time."""
    if context.facts.real_time or elapsed >= TIMESTAMP_MODULUS // 2 * TIMESTAMP_UNIT_NS:
        return False
    return elapsed >= context.facts.unaccounted_ns + TIMESTAMP_UNIT_NS
