"""The two devices: their profiles, their agents, and the QPs between them."""

import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from random import Random

from mrc_conformance.device import beds
from mrc_conformance.device.channel import Channel
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.device.protocol import messages
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.tester.bench import greet
from mrc_conformance.tester.control import Control
from mrc_conformance.tools.pair.options import MOST_DEPTH, PairOptions
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_spec import psn
from mrc_spec.device import Capability, CcProfile, QpAttributes, Role

LABELS = ("A", "B")
_EVERY_PORT = range(1, 33)
_LINEAR_RETRIES = 7
_LEAST_BUDGET_NS = 2 * 10**9  # A lab's switch may take this long to notice a fault.


def claim(paths: list[Path], exits: ExitStack) -> list[Profile]:
    """Returns the two profiles, each with the other's addresses as the tester's. Raises UsageError."""
    if len(paths) != len(LABELS):
        raise UsageError("a pair takes --device twice, with a profile for each device")
    loaded, profiles = [load_profile(path, with_a_tester=False) for path in paths], []
    for profile in loaded:
        if profile.role is Role.SWITCH:
            raise UsageError(f"{profile.path} is a switch's profile, and a pair is two endpoints")
        bed, held = beds.claim(profile.beds or [profile])
        exits.enter_context(held)
        profiles.append(bed)
    a, b = profiles
    if shared := set(a.device_addresses) & set(b.device_addresses):
        raise UsageError(f"both devices have the address {ip_address(min(shared))}")
    for key in ("udp_port", "p_key"):
        if getattr(a, key) != getattr(b, key):
            raise UsageError(f"the profiles differ in {key}, so the devices would not hear each other")
    return [_facing(a, b), _facing(b, a)]


def _facing(own: Profile, peer: Profile) -> Profile:
    ports = tuple(replace(port, tester=port.device and peer.device_on(port.number)) for port in own.ports)
    return replace(own, tester=peer.device, ports=ports)


class _Agent:
    """A device's control channel. Its errors name the device."""

    real_time = True

    def __init__(self, profile: Profile, name: str) -> None:
        self._profile, self._name = profile, name
        self._channel = Channel(profile.agent, profile.folder, profile.timing.control_timeout_s)

    def ports_on_offer(self) -> list[Message]:
        cabled = [
            {"number": each.number} | ({"vlan": each.vlan} if each.vlan else {})
            for each in self._profile.ports
        ]
        others = self._profile.uncabled_ports if cabled else _EVERY_PORT
        return [*cabled, *({"number": number} for number in others)]

    def call(self, op: str, arguments: Message) -> Message:
        try:
            return self._channel.call(op, arguments)
        except (DeviceLost, DeviceRefused) as error:
            error.args = (f"{self._name}: {error}",)
            raise

    def now(self) -> int:
        return time.monotonic_ns()

    def close(self) -> None:
        private_output.keep(f"{self._name}: the agent's last stderr", self._channel.close())


class Device:
    def __init__(self, side: int, profile: Profile, seed: int, exits: ExitStack) -> None:
        """Starts the agent and greets it. Raises UsageError, DeviceLost or DeviceRefused."""
        self.side, self.profile, self.label = side, profile, LABELS[side]
        self.name = f"{self.label} ({profile.name})"
        agent = exits.enter_context(closing(_Agent(profile, self.name)))
        self.declared = greet(profile, agent, Random(f"{seed}/{side}").getrandbits(48))
        self.control = Control(agent)
        if Capability.REQUESTOR not in self.declared.capabilities or not self.declared.max_wimm:
            raise UsageError(f"{self.name} must declare requestor and take WriteIMMs to be one of a pair")


@dataclass(frozen=True)
class End:
    """One device's end of a connection."""

    qpn: int
    attributes: QpAttributes


class Connector:
    """Connects QPs within what both devices declare."""

    def __init__(self, devices: list[Device], options: PairOptions) -> None:
        self._devices, self._random = devices, Random(options.seed)
        a, b = (each.declared for each in devices)
        self._homes = _address_pairs(*devices)
        if not (pmtus := set(a.pmtus) & set(b.pmtus)):
            raise UsageError("the devices have no PMTU in common")
        for device in devices:
            if max(options.sizes) > (device.declared.max_message or 1 << 32):
                raise UsageError(f"--sizes: {device.name} takes up to {device.declared.max_message} bytes")
        self.depth = min(MOST_DEPTH, a.max_wimm, b.max_wimm)
        timeout = max(each.profile.timing.short_timeout for each in devices)
        self.usual = QpAttributes(
            b"",
            b"",
            0,
            max(pmtus),
            timeout=timeout if options.timeout is None else options.timeout,
            linear_retries=_LINEAR_RETRIES,
            exponential_retries=0,
        )
        while self.usual.retry_budget_ns < _LEAST_BUDGET_NS:
            self.usual = replace(self.usual, exponential_retries=self.usual.exponential_retries + 1)
        self._extras = [asdict(each.profile.qp) | self._nscc(each, options) for each in devices]

    def _nscc(self, device: Device, options: PairOptions) -> Message:
        if options.nscc is None:
            return {}
        if Capability.NSCC not in device.declared.capabilities:
            raise UsageError(f"--nscc: {device.name} does not declare nscc")
        rtt, window = options.nscc
        wanted = messages.without_nulls(CcProfile("nscc", rtt, rtt * 3 // 4, window))
        made = device.control.call("create_cc_profile", **wanted, pmtu=self.usual.pmtu)
        return {"cc_profile_id": made["cc_profile_id"]}

    def connect(self, index: int) -> list[End]:
        """Returns both ends of a new connection. `index` picks its addresses."""
        addresses = self._homes[index % len(self._homes)]
        qpns = [each.control.create_qp() for each in self._devices]
        psns = [self._random.randrange(psn.MODULUS) for _ in self._devices]
        ends = []
        for device, peer in zip(self._devices, reversed(self._devices), strict=True):
            own, theirs = device.declared, peer.declared
            attributes = replace(
                self.usual,
                local_address=addresses[device.side],
                peer_address=addresses[peer.side],
                peer_qpn=qpns[peer.side],
                send_psn=psns[device.side],
                receive_psn=psns[peer.side],
                p_key=device.profile.p_key,
                mpr=own.nearest_mpr(own.max_mpr),
                peer_mpr=theirs.nearest_mpr(theirs.max_mpr),
                max_wimm=self.depth,
                peer_max_wimm=self.depth,
                peer_service_time=Capability.SERVICE_TIME in theirs.offered,
                peer_trim_nack=Capability.TRIM_NACK in theirs.capabilities,
                **self._extras[device.side],
            )
            device.control.connect_qp(qpns[device.side], attributes)
            ends.append(End(qpns[device.side], attributes))
        return ends


def _address_pairs(a: Device, b: Device) -> list[tuple[bytes, bytes]]:
    """Returns A's and B's address for each IP version, and for each port that has addresses of its own."""
    ports: list[int | None] = [port for port in a.declared.planes if port in b.declared.planes]
    pairs = []
    for port in ports or [None]:
        for version in (4, 6):
            ours, theirs = (each.profile.device_on(port).of_version(version) for each in (a, b))
            if ours and theirs and all(f"ipv{version}" in each.declared.envelopes for each in (a, b)):
                pairs.append((ours, theirs))
    if not pairs:
        raise UsageError("the devices have no IP version in common; see `device` and `envelopes`")
    return list(dict.fromkeys(pairs))
