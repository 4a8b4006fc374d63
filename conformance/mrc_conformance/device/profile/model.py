"""A device profile, as loaded. docs/profiles.md describes each key."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from mrc_conformance.device.profile.simulated_switch import SIMULATED_SWITCH
from mrc_spec.constants import DEFAULT_P_KEY, DEFAULT_UDP_PORT, ENDLESS_RETRIES
from mrc_spec.device import Capability, Dscps, Part, Role, Setting
from mrc_spec.switches import SwitchConfig

FORMAT = 1
Command = tuple[str, ...]


class AttachmentKind(StrEnum):
    BUILTIN = "builtin"
    PROCESS = "process"
    INTERFACES = "interfaces"


class Encapsulation(StrEnum):
    """How a request looks when it reaches the device."""

    IPV4 = "ipv4"
    IPV6 = "ipv6"
    SRV6 = "srv6"
    SRV6_SRH = "srv6_srh"
    SRV6_DECAPSULATED = "srv6_decapsulated"

    @property
    def is_srv6(self) -> bool:
        return self not in (Encapsulation.IPV4, Encapsulation.IPV6)


@dataclass(frozen=True)
class Addresses:
    ipv4: bytes | None = None
    ipv6: bytes | None = None

    def of_version(self, version: int) -> bytes | None:
        return self.ipv4 if version == 4 else self.ipv6

    @property
    def all(self) -> list[bytes]:
        return [address for address in (self.ipv4, self.ipv6) if address]


@dataclass(frozen=True)
class Port:
    number: int
    interface: str | None = None
    vlan: int | None = None
    device_mac: bytes | None = None
    next_hop_mac: bytes | None = None
    name: str | None = None  # a switch's own name for it
    addresses: tuple[bytes, ...] = ()  # of a switch's next hops, which the tester answers for
    # Once loaded, every port has both of these, or no port has either.
    device: Addresses | None = None
    tester: Addresses | None = None


def _distinct(*groups: Addresses | None) -> list[bytes]:
    return list(dict.fromkeys(address for group in groups if group for address in group.all))


# From the ranges kept for documentation: in lock step they reach no network.
SIMULATED_DEVICE = Addresses(ip_address("192.0.2.2").packed, ip_address("2001:db8::2").packed)
SIMULATED_TESTER = Addresses(ip_address("192.0.2.1").packed, ip_address("2001:db8::1").packed)


@dataclass(frozen=True)
class Srv6:
    device_sid: bytes | None = None
    return_path: bytes | None = None
    ev_profile_id: int | None = None
    inner_ip_version: int = 6


@dataclass(frozen=True)
class Limits:
    """The profile's `limits`. None leaves a value to the agent's greeting."""

    max_mpr: int | None = None
    max_wimm: int | None = None
    sack_threshold: int | None = None
    rcvd_bytes_width: int | None = None
    max_message: int | None = None
    trim_size: int = 128
    burst: int = 24
    loss_packets: int = 96
    failover_losses: int = 16
    ev_recovery_ns: int | None = None
    max_evs: int | None = None
    structured_ev_ip_versions: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Timing:
    settle_ms: float = 1
    reply_timeout_ms: float = 10
    control_delay_ms: float = 0
    control_timeout_s: float = 10
    command_timeout_s: float = 120
    patience_s: float = 60
    unaccounted_ns: int = 2000
    fast_path_ns: int = 10_000
    ack_timeout: int = 20
    retries: int = 3
    short_timeout: int = 9
    timer_lateness: float = 4
    failover_ms: float = 100
    captured_timeout: int | None = None
    latency_ns: int | None = None
    path_ns: int | None = None

    @property
    def settle_ns(self) -> int:
        return round(self.settle_ms * 1e6)

    @property
    def reply_timeout_ns(self) -> int:
        return round(self.reply_timeout_ms * 1e6)

    @property
    def control_delay_ns(self) -> int:
        return round(self.control_delay_ms * 1e6)

    @property
    def failover_ns(self) -> int:
        return round(self.failover_ms * 1e6)


REAL_TIMING = Timing(settle_ms=50, reply_timeout_ms=1000, short_timeout=15, failover_ms=1000)
SIMULATOR_TIMING = Timing(control_timeout_s=300, patience_s=300)


@dataclass(frozen=True)
class QpExtras:
    ev_profile_id: int | None = None
    cc_profile_id: int | None = None
    vendor_cfg: bytes = b""


@dataclass(frozen=True)
class CapturedQps:
    """How the QPs in a capture were set up, where the user knows. Only `mrc check` reads it."""

    mpr: int | None = None
    dynamic_mpr: bool = False
    linear_retries: int | None = None
    exponential_retries: int = ENDLESS_RETRIES
    evs: int | None = None


@dataclass(frozen=True)
class Commands:
    reset: Command | None = None
    identify: Command | None = None
    on_failure: Command | None = None


@dataclass(frozen=True)
class LabFault:
    name: str
    start: Command
    stop: Command


@dataclass(frozen=True)
class PairCommands:
    """What `mrc pair` does to the lab. The mirror command writes a capture to its stdout."""

    faults: tuple[LabFault, ...] = ()
    mirror: Command | None = None
    mirror_limit_mib: int = 1024


@dataclass(frozen=True)
class Congestion:
    """How a switch's egress queue is stopped. With no commands, its agent may do it."""

    hold: Command | None = None
    release: Command | None = None
    classes: tuple[str, ...] = ("no_trim", "trimmable", "retransmit", "control")  # those that can be held
    leak_frames: int = 2
    timeout_s: float = 90


@dataclass(frozen=True)
class Profile:
    name: str = "built-in reference"
    role: Role | None = None  # None, with no profile file, means every role that the agent serves
    attachment: AttachmentKind = AttachmentKind.BUILTIN
    agent: Command = ()
    socket: bool = False  # The agent serves the protocol on a Unix socket, and not on stdin and stdout.
    lacks: tuple[Part, ...] = ()
    ports: tuple[Port, ...] = ()
    uncabled_ports: tuple[int, ...] = ()
    hardware_stamps: bool = True
    # If the ports have addresses of their own, these are those of the port with the lowest number.
    device: Addresses = SIMULATED_DEVICE
    tester: Addresses = SIMULATED_TESTER
    srv6: Srv6 | None = field(default_factory=Srv6)
    envelopes: tuple[Encapsulation, ...] | None = None
    pmtus: tuple[int, ...] | None = None
    udp_port: int = DEFAULT_UDP_PORT
    p_key: int = DEFAULT_P_KEY
    control_p_key: int | None = None
    dscp: Dscps = field(default_factory=Dscps)
    capabilities: Mapping[Capability, bool] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    readings: Mapping[str, str] = field(default_factory=dict)
    timing: Timing = field(default_factory=Timing)
    settings: Mapping[Setting, Literal["api", "fixed"] | Command] = field(default_factory=dict)
    qp: QpExtras = field(default_factory=QpExtras)
    captured: CapturedQps = field(default_factory=CapturedQps)
    commands: Commands = field(default_factory=Commands)
    pair: PairCommands = field(default_factory=PairCommands)
    switch: SwitchConfig = SIMULATED_SWITCH
    congestion: Congestion = field(default_factory=Congestion)
    beds: tuple["Profile", ...] = ()
    bed: str | None = None  # the bed's name, if this profile is one of `beds`
    path: Path | None = None
    text: str = ""
    public_text: str = ""  # with no comments and no command's arguments
    # The keys that the file gives, including those under `timing` and `limits`.
    given: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def routed(self) -> bool:
        """Whether a router lies between the device and the tester."""
        return any(port.next_hop_mac for port in self.ports)

    @property
    def has_port_addresses(self) -> bool:
        """Whether the addresses differ from port to port, as with a subnet for each plane."""
        return any(port.device for port in self.ports)

    def device_on(self, number: int | None) -> Addresses:
        return next((port.device for port in self.ports if port.number == number), None) or self.device

    def tester_on(self, number: int | None) -> Addresses:
        return next((port.tester for port in self.ports if port.number == number), None) or self.tester

    @cached_property
    def device_addresses(self) -> list[bytes]:
        """The device's addresses on all ports."""
        return _distinct(self.device, *(port.device for port in self.ports))

    @cached_property
    def tester_addresses(self) -> list[bytes]:
        """The tester's addresses on all ports."""
        return _distinct(self.tester, *(port.tester for port in self.ports))

    @property
    def command_lines(self) -> list[Command]:
        settings = (way for way in self.settings.values() if not isinstance(way, str))
        congestion = self.congestion.hold, self.congestion.release
        of_a_pair = self.pair.mirror, *(way for each in self.pair.faults for way in (each.start, each.stop))
        lines = self.agent, *astuple(self.commands), *settings, *congestion, *of_a_pair
        return [each for each in lines if each]

    @property
    def folder(self) -> Path | None:
        """Where the profile's commands run. A worker on another machine may lack the folder."""
        folder = self.path.resolve().parent if self.path else None
        return folder if folder and folder.is_dir() else None
