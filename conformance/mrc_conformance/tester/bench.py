"""A device on the test bed, from its greeting to the end of a run."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from ipaddress import ip_address
from random import Random

from mrc_conformance.device import protocol
from mrc_conformance.device.attachment import Attachment, Controlled
from mrc_conformance.device.profile.model import Encapsulation, Profile
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.engine import Judge
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tester.case import NotExercised, TooSlow
from mrc_conformance.tester.control import Control
from mrc_conformance.tester.declaration import Declaration, declare
from mrc_conformance.tester.history import History
from mrc_conformance.tester.pace import Pace, scaled_to
from mrc_conformance.tester.requests import RequestPath
from mrc_conformance.tester.sentinel import Sentinel
from mrc_conformance.tester.wire import Wire
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.device import Capability, Part, QpAttributes
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Write

_SENTINEL_FIRST_PSN = 0x1000
_IP_PACKET_OVERHEAD = 40 + 8 + 12 + 4 + 4 + 16 + 4 + 4  # IPv6, UDP, BTH, METH, TSETH, RETH, ImmDt, iCRC
_SRV6_OVERHEAD = 40 + 24
_UNTRIED = "each port has addresses of its own, and no QP was seen to use another port than its address's"


class Unanswered(DeviceLost):
    """The device did not answer a sentinel's write in the sanity exchange."""

    def __init__(self, sentinel: Sentinel, port: int, size: int, hint: str) -> None:
        super().__init__(
            f"the sanity exchange failed: no answer to a {size}-byte write over {sentinel.route.envelope} "
            f"on port {port}; {hint}"
        )
        self.sentinel, self.port, self.size = sentinel, port, size


def _with_addresses(profile: Profile, offered: Message) -> Message:
    """Returns one of hello's `ports`, with both ends' addresses on it if it has its own."""
    for port in profile.ports:
        if port.number == offered["number"] and port.device and port.tester:
            return offered | {
                "addresses": [str(ip_address(address)) for address in port.device.all],
                "peer_addresses": [str(ip_address(address)) for address in port.tester.all],
            }
    return offered


def greet(profile: Profile, attachment: Controlled, seed: int) -> Declaration:
    """Sends `hello`, disables the uncabled ports, and returns what the device declares.

    Raises UsageError if the profile does not fit the device. May also raise DeviceRefused or DeviceLost.
    """
    mode = protocol.REAL_TIME if attachment.real_time else protocol.LOCK_STEP
    hello = {
        "protocol": protocol.VERSION,
        "mode": mode,
        "seed": seed,
        "ports": [_with_addresses(profile, port) for port in attachment.ports_on_offer()],
        "addresses": [str(ip_address(address)) for address in profile.device_addresses],
        "udp_port": profile.udp_port,
        "p_key": profile.p_key,
        "dscp": asdict(profile.dscp),
    }
    declared = declare(profile, attachment.call("hello", hello), mode)
    if not set(declared.ports) <= {port["number"] for port in attachment.ports_on_offer()}:
        raise DeviceLost("the agent broke the device protocol: it has a port that hello did not offer")
    for port in profile.uncabled_ports:
        attachment.call("set_port", {"port": port, "enabled": False})
    return declared


def largest_packet(declared: Declaration) -> int:
    """Returns the size of the largest IP packet that the tester may send to this device."""
    srv6 = any(envelope.is_srv6 for envelope in declared.envelopes)
    return declared.pmtus[-1] + _IP_PACKET_OVERHEAD + _SRV6_OVERHEAD * srv6


class Bench:
    """What the tester keeps about an endpoint between cases: its declaration, sentinels and history."""

    def __init__(
        self, profile: Profile, attachment: Attachment, seed: int, declared: Declaration | None = None
    ) -> None:
        """Greets the device, unless `declared` is given. Raises UsageError or DeviceLost."""
        self.profile = profile
        self.attachment = attachment
        self.dialect: dict[str, str] | None = None  # found out before the first requestor case
        self._random = Random(seed)
        self._sentinels: list[Sentinel] = []
        self._port_sentinels: dict[int | None, Sentinel] = {}  # the extra ones, by their `home`
        self._resent_by_retired = 0
        # Whether the device accepts a QP with each further port's addresses, once that has been tried.
        self.homes: dict[int, bool] = {}
        self._retired_qpns: deque[int] = deque(maxlen=64)
        self._srv6_profile_id = profile.srv6.ev_profile_id if profile.srv6 else None
        try:
            self.declared = declared = declared or greet(profile, attachment, seed)
        except DeviceRefused as error:
            raise DeviceLost(str(error)) from None
        self.greeting_digest: str | None = declared.digest
        profile = scaled_to(profile, declared.latency_ns)
        self.profile = profile = replace(profile, control_p_key=declared.control_p_key)
        self.control = Control(attachment, declared.lacks)
        self.facts = Facts(
            capabilities=declared.capabilities,
            offered=declared.offered,
            real_time=attachment.real_time,
            clock=attachment.clock,
            path_ns=profile.timing.path_ns,
            links={port: attachment.link(port, largest_packet(declared)) for port in declared.ports},
            uncabled_ports=frozenset(profile.uncabled_ports),
            port_addresses={
                port.number: tuple(zip(port.device.all, port.tester.all, strict=True))
                for port in profile.ports
                if port.device and port.tester
            },
            dscps=profile.dscp,
            udp_port=profile.udp_port,
            default_udp_port=declared.default_udp_port,
            control_p_key=profile.control_p_key,
            first_msn=declared.first_msn,
            sack_threshold=declared.sack_threshold,
            rcvd_bytes_width=declared.rcvd_bytes_width,
            unaccounted_ns=declared.unaccounted_ns,
            fast_path_ns=declared.fast_path_ns,
            link_gbps=declared.link_gbps,
            hooks=declared.hooks,
            lacks=declared.lacks,
            retries_are_set=declared.sets_retries,
            timer_lateness=profile.timing.timer_lateness,
            ev_recovery_ns=declared.ev_recovery_ns,
        )
        pace = Pace.of(profile, declared.ours)
        self.history = History({False: pace, True: pace}, idling_is_free=not attachment.real_time)
        if profile.has_port_addresses and len(declared.planes) > 1:
            self.confine(_UNTRIED)  # until `runner.spanning` has tried the other planes

    def confine(self, reason: str | None) -> None:
        """Keeps each QP's traffic to the port that has its address, or with None lets it use every plane."""
        self.declared = replace(self.declared, confined=reason)
        self.facts = replace(self.facts, confined=reason is not None)
        named = self.profile.srv6.ev_profile_id if self.profile.srv6 else None
        if self._srv6_profile_id != named:
            with suppress(DeviceRefused):  # A sentinel may be using it.
                self.control.call("destroy_ev_profile", ev_profile_id=self._srv6_profile_id)
            self._srv6_profile_id = named

    @property
    def sentinel(self) -> Sentinel:
        return self._sentinels[0]

    @property
    def responds(self) -> bool:
        """Whether the device has a responder. Without one it has no sentinel, which lock step can spare."""
        return Part.RESPONDER not in self.declared.lacks

    @property
    def sentinels_resent(self) -> int:
        return self.sentinel.resent + self._resent_by_retired if self.responds else 0

    def sentinel_on(self, port: int) -> Sentinel:
        return self._port_sentinels.get(port, self.sentinel)

    @contextmanager
    def extra_sentinel(
        self, wire: Wire, envelope: Encapsulation, home: int | None = None
    ) -> Iterator[Sentinel]:
        """Yields a sentinel with that port's addresses, and retires it, since a device may have few QPs.

        Raises Unanswered, or DeviceRefused if the device has no such QP.
        """
        sentinel = self._answering_sentinel(wire, envelope, home)
        self._port_sentinels[home] = sentinel
        yield sentinel  # After an error it stays, for `mrc doctor` to look into.
        del self._port_sentinels[home]
        self.retire_sentinel(sentinel)

    def retire_sentinel(self, sentinel: Sentinel) -> None:
        self._sentinels.remove(sentinel)
        self._resent_by_retired += sentinel.resent
        with suppress(DeviceRefused):
            self.retire(sentinel.route)
            self.control.deregister_memory(sentinel.region)

    def new_wire(self, readings: Readings, random: Random, pace: Pace | None = None) -> Wire:
        history, pace = self.history, pace or self.history.paces[False]
        facts = replace(
            pace.applied_to(self.facts), proven=history.proven, queues_writes=history.queues_writes
        )
        return Wire(self.attachment, self.profile, pace, Judge(facts, readings), random, self._is_aside)

    def count_messages_from(self, first_msn: int) -> None:
        """Sets the first MSN and RQMSN, for both the tester and the rules (reading R13)."""
        self.declared = replace(self.declared, first_msn=first_msn)
        self.facts = replace(self.facts, first_msn=first_msn)

    def allow_for_latency(self) -> None:
        """Lengthens the tester's waits to suit the latency that the sentinel has measured.

        It does nothing on real interfaces, where most of that latency is the tester's own.
        """
        history, latencies = self.history, self.sentinel.latencies if self.responds else ()
        for role, pace in history.paces.items() if latencies and not self.attachment.real_time else ():
            jitter = max(latencies) - min(latencies)
            history.paces[role] = paced = replace(pace.for_latency(max(latencies)), jitter_ns=jitter)
            history.was_late |= paced.settle_ns > pace.settle_ns

    def _is_aside(self, packet: Packet) -> bool:
        """Returns whether a packet from the device is for a sentinel's QP or a retired one."""
        if isinstance(packet, Write | Probe):
            of_a_sentinel = any(packet.bth.dqp == each.route.own_qpn for each in self._sentinels)
            return of_a_sentinel or packet.bth.dqp in self._retired_qpns
        if not isinstance(packet, Sack | Nack | Ack):
            return False
        # Only the low 16 bits must match, so that a device that addresses its replies wrongly is still seen
        # to be alive.
        return packet.bth.dqp in self._retired_qpns or packet.bth.dqp & 0xFFFF in self._sentinel_ids()

    def _sentinel_ids(self) -> set[int]:
        return {qpn & 0xFFFF for each in self._sentinels for qpn in (each.route.qpn, each.route.own_qpn)}

    def new_route(
        self,
        envelope: Encapsulation,
        first_psn: int,
        random: Random,
        taken: set[int],
        home: int | None = None,
    ) -> RequestPath:
        """Creates a QP on the device, and picks a QPN for the tester's end.

        That QPN is wider than 16 bits, and its low 16 bits differ from those of the other QPNs in use.
        """
        qpn = self.control.create_qp()
        taken = {number & 0xFFFF for number in (qpn, *taken, *self._retired_qpns)} | self._sentinel_ids()
        while (own_qpn := random.randrange(1 << 16, (1 << 24) - 1)) & 0xFFFF in taken:
            # Draw again from the bench's generator, so that a collision does not change the case's own random
            # sequence.
            random = self._random
        return RequestPath(self.profile, envelope, qpn, own_qpn, first_psn, home=home)

    def retire(self, route: RequestPath) -> None:
        """Destroys a QP, and remembers it so that its late packets do not count against the next case."""
        self._retired_qpns.append(route.own_qpn)
        self.control.destroy_qp(route.qpn)

    def attributes(self, route: RequestPath, pmtu: int, pace: Pace | None = None) -> QpAttributes:
        """Returns the default attributes for connecting a QP to the tester."""
        profile, declared, pace = self.profile, self.declared, pace or self.history.paces[False]
        tester, device = route.addresses()
        mpr, max_wimm = declared.nearest_mpr(1), min(declared.max_wimm, 32)
        attributes = QpAttributes(
            local_address=device,
            peer_address=tester,
            peer_qpn=route.own_qpn,
            pmtu=pmtu,
            receive_psn=route.first_psn,
            p_key=profile.p_key,
            mpr=mpr,
            peer_mpr=mpr,
            max_wimm=max_wimm,
            peer_max_wimm=max_wimm,
            peer_service_time=Capability.SERVICE_TIME in declared.capabilities,
            timeout=profile.timing.ack_timeout,
            linear_retries=pace.linear_retries,
            exponential_retries=pace.exponential_retries,
            **asdict(profile.qp),
        )
        return (
            replace(attributes, ev_profile_id=self._srv6_profile()) if route.envelope.is_srv6 else attributes
        )

    def _srv6_profile(self) -> int:
        """Returns the id of the EV profile that SRv6 QPs use, and creates the profile if there is none."""
        if self._srv6_profile_id is None:
            profile, declared = self.profile, self.declared
            given = profile.srv6 and profile.srv6.return_path
            ports = declared.planes if profile.has_port_addresses else declared.ports
            evs = [
                {"port": port, "value": (given or profile.tester_on(port).ipv6 or b"").hex()}
                for port in ports[: declared.max_evs]
            ]
            self._srv6_profile_id = self.control.call("create_ev_profile", format="srv6", evs=evs)[
                "ev_profile_id"
            ]
        return self._srv6_profile_id

    def sanity_exchange(self, wire: Wire) -> None:
        """Checks that traffic crosses the test bed, so that a bad cable fails no requirement.

        Raises DeviceLost if it does not.
        """
        if not self.responds:
            return
        if not self._sentinels:
            try:
                self._set_up_sentinels(wire)
            except (DeviceRefused, NotExercised) as error:
                raise DeviceLost(f"the sanity exchange failed: {error}") from None
        for sentinel in self._sentinels:
            for port in self.declared.planes:
                self._try_sizes(wire, sentinel, port)
        for port in self.declared.ports[1:] if self.profile.has_port_addresses else ():
            self.homes[port] = self._takes_qps_on(wire, port)
        if assumptions.CONTROL_P_KEY in self.declared.ours and self.sentinel.p_keys - {self.profile.p_key}:
            self.facts = replace(self.facts, has_another_p_key=True)
        self.allow_for_latency()

    def _try_sizes(self, wire: Wire, sentinel: Sentinel, port: int) -> None:
        # Only a real test bed can drop a frame for being too large.
        for size in (4, self.declared.pmtus[-1]) if self.attachment.real_time else (4,):
            if not sentinel.ping(wire, port, size):
                raise self._unanswered_error(sentinel, port, size)

    def _takes_qps_on(self, wire: Wire, port: int) -> bool:
        """Tries a port with its own addresses. An agent may refuse them, as those of another RDMA device."""
        plain = [each for each in self.declared.envelopes if not each.is_srv6]
        try:
            for envelope in plain:
                with self.extra_sentinel(wire, envelope, port) as sentinel:
                    self._try_sizes(wire, sentinel, port)
        except DeviceRefused:
            return False
        return bool(plain)

    def _set_up_sentinels(self, wire: Wire) -> None:
        declared = self.declared
        plain = [envelope for envelope in declared.envelopes if not envelope.is_srv6] or [
            declared.envelopes[0]
        ]
        # A real bed may carry one IP version and not the other.
        for envelope in plain if self.attachment.real_time else plain[:1]:
            self._answering_sentinel(wire, envelope, None)

    def _answering_sentinel(self, wire: Wire, envelope: Encapsulation, home: int | None) -> Sentinel:
        port = home or self.declared.ports[0]
        sentinel = self._new_sentinel(wire, envelope, home, wire.pace.control_delay_ns)
        answered = sentinel.learn(wire, port)
        if not answered and sentinel.was_refused and assumptions.CONTROL_DELAY in self.declared.ours:
            # The write may have come before its region was ready.
            self.retire(self._sentinels.pop().route)
            sentinel = self._new_sentinel(wire, envelope, home, sentinel.patience_ns)
            answered = sentinel.learn(wire, port)
        if not answered:
            raise self._unanswered_error(sentinel, port, 4)
        return sentinel

    def _new_sentinel(
        self, wire: Wire, envelope: Encapsulation, home: int | None, control_delay_ns: int
    ) -> Sentinel:
        declared, real_time = self.declared, self.attachment.real_time
        route = self.new_route(envelope, _SENTINEL_FIRST_PSN, self._random, set(), home)
        try:
            attributes = self.attributes(route, declared.pmtus[-1])
            self.control.connect_qp(route.qpn, attributes)
        except DeviceRefused:
            with suppress(DeviceRefused):
                self.retire(route)
            raise
        budget = replace(attributes, linear_retries=1, exponential_retries=0) if real_time else attributes
        patience = budget.retry_budget_ns if assumptions.REPLY_TIMEOUT in declared.ours else 0
        sentinel = Sentinel(
            route, self.control.register_memory(declared.pmtus[-1]), declared.first_msn, patience
        )
        self._sentinels.append(sentinel)
        if control_delay_ns:
            with suppress(TooSlow):
                wire.wait(control_delay_ns)
        return sentinel

    def _unanswered_error(self, sentinel: Sentinel, port: int, size: int) -> DeviceLost:
        hint = f"check the addresses, the DSCPs, the iCRC and the UDP port ({self.profile.udp_port})"
        if size > 4:
            hint = "small ones are answered, so check the MTU along the path, or list smaller pmtus"
        elif self.attachment.real_time:
            hint += ", and the cable, VLAN and MAC"
        elif Part.MEMORY in self.declared.lacks:
            hint += ", and that a block with no register_memory takes any R_Key"
        return Unanswered(sentinel, port, size, f"{hint}; `mrc doctor` looks for the cause")
