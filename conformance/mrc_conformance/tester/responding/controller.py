"""The device's controller interface: profiles, denials and endpoint requests, all undone afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.device.protocol import messages
from mrc_conformance.judge import trace
from mrc_conformance.tester.case import NotExercised, Setup
from mrc_conformance.tester.session import Session
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability, CcProfile, EndpointOrder
from mrc_spec.evs import SEGMENT_SIZE, Ev, EvField, EvFormat, EvMode, EvProfile, EvState

_EPHEMERAL_PORTS = range(0xC000, 0x10000)
_DEFAULT_BLOCK = bytes.fromhex("fcbbbb00")


class Evs(NamedTuple):
    """An EV profile on the device."""

    id: int
    profile: EvProfile


class ControllerDriver:
    def __init__(self, session: Session, setup: Setup) -> None:
        self._session = session
        self._setup = setup
        self._declared = session.bench.declared
        self._profile = session.bench.profile
        self._random = session.random
        self._offered: list[Evs] = []

    def needs(self, *capabilities: Capability) -> None:
        """Ends the case as not exercised unless the device declares all of these capabilities."""
        for capability in capabilities:
            if capability not in self._declared.capabilities:
                raise NotExercised(f"it takes {capability}, which the device does not declare")

    @contextmanager
    def trying(self, capability: Capability | None) -> Iterator[None]:
        """Records whether the device takes the call in the block, if it declares this capability."""
        if capability is None or capability not in self._declared.capabilities:
            yield
            return
        try:
            yield
        except DeviceRefused as error:
            self._session.wire.record(trace.CapabilityTried(capability, str(error)))
            raise
        self._session.wire.record(trace.CapabilityTried(capability, None))

    def _ask(self, op: str, uses: Capability | None = None, **arguments: object) -> None:
        """Makes a call that the specification leaves optional. A refusal ends the case as not exercised."""
        try:
            with self.trying(uses):
                self._session.control.call(op, **arguments)
        except DeviceRefused as error:
            raise NotExercised(str(error)) from None

    # EV profiles

    def offer(self, profile: EvProfile) -> Evs:
        """Creates an EV profile, and records whether the device accepted it. Raises DeviceRefused."""
        session = self._session
        try:
            profile_id = session.control.call("create_ev_profile", **messages.ev_profile_to_json(profile))[
                "ev_profile_id"
            ]
        except DeviceRefused:
            session.wire.record(trace.EvProfileOffered(profile, refused=True))
            raise
        session.wire.record(trace.EvProfileOffered(profile, refused=False))
        evs = Evs(profile_id, profile)
        self._offered.append(evs)
        session.on_exit(lambda: self.withdraw(evs))
        return evs

    def withdraw(self, evs: Evs) -> None:
        """Destroys an EV profile, unless it is already destroyed."""
        if evs in self._offered:
            self._offered.remove(evs)
            self._session.control.call("destroy_ev_profile", ev_profile_id=evs.id)

    def if_able(self, profile: EvProfile) -> Evs | None:
        """Creates an EV profile, or returns None if the device refuses it."""
        with suppress(DeviceRefused):
            return self.offer(profile)
        return None

    @property
    def _structured_evs_fit(self) -> bool:
        version = 4 if self._setup.envelope is Encapsulation.IPV4 else 6
        return version in self._declared.structured_ev_ip_versions

    def create(self, profile: EvProfile) -> Evs:
        """Creates an EV profile, cut down to `max_evs`. If it cannot, the case ends as not exercised."""
        if profile.format is EvFormat.STRUCTURED and not self._structured_evs_fit:
            raise NotExercised(f"the device has no structured EVs over {self._setup.envelope}")
        if (most := self._declared.max_evs) and max(len(profile.evs), profile.count) > most:
            profile = replace(profile, evs=profile.evs[:most], count=min(profile.count, most))
        if profile.format is not EvFormat.UDP and self._profile.routed:
            raise NotExercised(
                "a router would act on the source routes that this case makes up; cable the device directly"
            )
        try:
            return self.offer(profile)
        except DeviceRefused as error:
            raise NotExercised(str(error)) from None

    def container(self, block_size: int = 4, usids: int | None = None) -> bytes:
        """Returns a container of random uSIDs, in the uSID block of the profile's return path.

        `block_size` is 4 bytes for F3216, and 2 for F1616. By default the container is full.
        """
        srv6 = self._profile.srv6
        block = ((srv6 and srv6.return_path) or _DEFAULT_BLOCK)[:block_size]
        count = (SEGMENT_SIZE - block_size) // 2 if usids is None else usids
        hops = b"".join(self._random.randrange(1, 0xE000).to_bytes(2) for _ in range(count))
        return (block + hops).ljust(SEGMENT_SIZE, b"\0")

    def on_planes(self, values: list[bytes], planes: tuple[int, ...] = ()) -> tuple[Ev, ...]:
        """Returns an EV for each value, assigned to the planes in turn."""
        planes = planes or self._declared.planes
        return tuple(Ev(planes[number % len(planes)], value) for number, value in enumerate(values))

    def ports(self, count: int) -> list[bytes]:
        """Returns distinct random UDP source ports, as EV values."""
        return [port.to_bytes(2) for port in self._random.sample(_EPHEMERAL_PORTS, count)]

    def _candidates(self, count: int, planes: tuple[int, ...]) -> list[EvProfile]:
        """Returns the EV profiles to try for `count` EVs, the most preferred first."""
        has = self._declared.capabilities.__contains__
        events = has(Capability.EV_EVENTS)
        count = min(count, self._declared.max_evs or count)
        if self._setup.envelope.is_srv6:
            containers = [self.container(usids=3) for _ in range(count)]
            return [EvProfile(EvFormat.SRV6, evs=self.on_planes(containers, planes), events=events)]
        ports, candidates = self.ports(count), []
        if has(Capability.EXPLICIT_EV):
            candidates.append(EvProfile(EvFormat.UDP, evs=self.on_planes(ports, planes), events=events))
            if has(Capability.STRUCTURED_EV) and self._structured_evs_fit and not self._profile.routed:
                doubled = self.on_planes([port * 2 for port in ports], planes)
                candidates.append(EvProfile(EvFormat.STRUCTURED, evs=doubled, events=events))
        if has(Capability.GENERATED_EV):
            field = EvField(16, init=0xC000, mask=0x3FFF, max=0x3FFF)
            candidates.append(EvProfile(EvFormat.UDP, EvMode.GENERATED, (16,), (field,), count=count))
        return [*candidates, EvProfile(EvFormat.UDP, EvMode.AUTO)]

    def spraying(self, count: int, planes: tuple[int, ...] = (), min_active: int = 1) -> Evs | None:
        """Creates an EV profile with as close to `count` EVs as the device allows.

        Returns None if the device profile names an EV profile, or if the device refuses every kind. A QP then
        uses its usual EV profile.
        """
        profile = self._profile
        named = (
            (profile.srv6 and profile.srv6.ev_profile_id)
            if self._setup.envelope.is_srv6
            else profile.qp.ev_profile_id
        )
        if named is not None:
            return None
        candidates = (replace(each, min_active=min_active) for each in self._candidates(count, planes))
        return next(filter(None, map(self.if_able, candidates)), None)

    def explicit(self, count: int, min_active: int = 1) -> Evs:
        """Creates an EV profile that lists its EVs, or ends the case as not exercised."""
        self.needs(Capability.EXPLICIT_EV)
        evs = self.spraying(count, min_active=min_active)
        if evs is None or not evs.profile.evs:
            raise NotExercised(
                f"it takes an explicit profile of {count} EVs, which the device or its profile rules out"
            )
        return evs

    def set_state(self, evs: Evs, ev: Ev, state: EvState) -> None:
        self._ask("set_ev_state", ev_profile_id=evs.id, state=state, **messages.ev_to_json(ev))
        self._session.wire.record(trace.EvStateSet(evs.id, ev, state))

    # Congestion control

    def cc_profile(self, profile: CcProfile) -> int:
        """Creates a CC profile, and returns its id. Raises DeviceRefused."""
        profile_id, control = self._create_cc_profile(profile), self._session.control
        self._session.on_exit(lambda: control.call("destroy_cc_profile", cc_profile_id=profile_id))
        return profile_id

    def try_an_unused_cc_profile(self) -> None:
        """Creates a profile with NSCC's defaults and destroys it. A refusal is recorded."""
        with suppress(DeviceRefused):
            profile_id = self._create_cc_profile(CcProfile())
            self._session.await_control()
            with self.trying(Capability.NSCC):
                self._session.control.call("destroy_cc_profile", cc_profile_id=profile_id)

    def _create_cc_profile(self, profile: CcProfile) -> int:
        wanted = (
            messages.without_nulls(profile) | {"pmtu": self._setup.pmtu}
            if profile.algorithm == "nscc"
            else {"algorithm": profile.algorithm}
        )
        with self.trying(Capability.NSCC if profile == CcProfile() else None):
            profile_id: int = self._session.control.call("create_cc_profile", **wanted)["cc_profile_id"]
        return profile_id

    def without_congestion_control(self) -> int | None:
        """Returns the id of the CC profile to use when a case wants no congestion control.

        That is the one that the device profile names, or else a new one with no algorithm. If the device
        refuses that, it returns None, which selects the device's default.
        """
        if self._profile.qp.cc_profile_id is None:
            with suppress(DeviceRefused):
                return self.cc_profile(CcProfile("none"))
        return self._profile.qp.cc_profile_id

    # Endpoint requests

    def order(self, order: EndpointOrder) -> None:
        """Tells the device to send an endpoint request."""
        self._session.await_control()
        uses = Capability.EV_PROBE if order.op is EndpointOp.EV_PROBE else Capability.PORT_STATUS
        self._ask("send_endpoint_request", uses, **messages.order_to_json(order))
        self._session.wire.record(trace.EndpointOrdered(order))
