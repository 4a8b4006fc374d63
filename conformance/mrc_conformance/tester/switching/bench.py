"""A switch on the test bed, from its greeting to the end of a run."""

from collections.abc import Iterator
from dataclasses import asdict
from ipaddress import ip_address
from random import Random

from mrc_conformance.device import protocol
from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.profile.model import AttachmentKind, Profile
from mrc_conformance.device.protocol.switch_messages import switch_to_json
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.switch.thresholds import main_data_dscp
from mrc_conformance.tester.declaration import check_greeting, declared_latency, digest_of, undeclared
from mrc_conformance.tester.history import History
from mrc_conformance.tester.pace import Pace, scaled_to
from mrc_conformance.tester.switching.frames import Load, SwitchFlow
from mrc_conformance.tester.switching.holder import Holder
from mrc_conformance.tester.switching.subjects import evs_for, onward
from mrc_conformance.tester.switching.wire import SwitchWire
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.switches import Route

USUAL_PMTUS = (1024, 4096)
_IP_PACKET_OVERHEAD = 40 + 8 + 12 + 4 + 4 + 16 + 4  # IPv6, UDP, BTH, METH, TSETH, RETH, iCRC
_SRV6_OVERHEAD = 40 + 24
_FLOWS_FOR_EACH_PORT = 16


def pmtus_of(profile: Profile) -> tuple[int, ...]:
    return tuple(sorted(profile.pmtus or USUAL_PMTUS))


def largest_packet(profile: Profile) -> int:
    return pmtus_of(profile)[-1] + _IP_PACKET_OVERHEAD + _SRV6_OVERHEAD * bool(profile.switch.usid_blocks)


class SwitchBench:
    """What the tester keeps about a switch between cases, such as which ports are known to work."""

    def __init__(self, profile: Profile, attachment: Attachment, seed: int) -> None:
        """Greets the agent, if there is one. Raises UsageError or DeviceLost."""
        self.profile = profile
        self.attachment = attachment
        self.ports = [port["number"] for port in attachment.ports_on_offer()]
        self.ingress = self.ports[0]
        self.name, self._agent_holds = profile.name, False
        self.greeting_digest: str | None = None
        if profile.agent or profile.attachment is AttachmentKind.BUILTIN:
            self._greet(seed)
        profile = self.profile
        self.link, *_ = (attachment.link(port, largest_packet(profile)) for port in self.ports)
        self.facts = Facts(
            capabilities=profile.switch.capabilities,
            real_time=attachment.real_time,
            dscps=profile.dscp,
            udp_port=profile.udp_port,
            leak_frames=profile.congestion.leak_frames,
        )
        self.history = History({False: Pace.of(profile, undeclared(profile))}, idling_is_free=False)
        self.data_dscp = main_data_dscp(profile.switch, profile.dscp)
        random = Random(seed)
        # Every frame of the run has this QP number, and a PSN of its own.
        self.qpn = int.from_bytes(bytes(random.sample(range(0x81, 0xFF), 3)))
        self.first_serial = self.next_serial = random.randrange(1 << 20, 1 << 23)
        self.heard_on: set[int] = set()
        self.drops_zero_checksums: set[int] = set()  # IP versions, as address sizes in bytes
        self.holder = Holder(profile, attachment, agent_holds=self._agent_holds)
        self._surveyed = False

    def _greet(self, seed: int) -> None:
        profile = self.profile
        mode = protocol.REAL_TIME if self.attachment.real_time else protocol.LOCK_STEP
        hello = {
            "protocol": protocol.VERSION,
            "mode": mode,
            "seed": seed,
            "ports": self.attachment.ports_on_offer(),
            "addresses": [str(ip_address(address)) for address in profile.device.all],
            "dscp": asdict(profile.dscp),
            "switch": switch_to_json(profile.switch),
        }
        try:
            greeting = self.attachment.call("hello_switch", hello)
        except DeviceRefused as error:
            raise DeviceLost(str(error)) from None
        check_greeting(profile, greeting, mode)
        self.greeting_digest = digest_of(greeting)
        self.profile = scaled_to(profile, declared_latency(profile, greeting))
        self.name, self._agent_holds = greeting["name"][:200], protocol.HOLD_HOOK in greeting.get("hooks", [])

    def new_wire(self, readings: Readings, random: Random, pace: Pace | None = None) -> SwitchWire:
        return SwitchWire(self, readings, random, pace or self.history.paces[False])

    def sanity_exchange(self, wire: SwitchWire) -> None:
        """Raises DeviceLost unless every route works, so that a bad cable fails no requirement."""
        for route in self.profile.switch.routes:
            self.try_route(wire, route)
        if not self._surveyed:
            self.survey(wire)

    def try_route(self, wire: SwitchWire, route: Route) -> None:
        """Sends a control frame, and a small and a large data frame. Raises DeviceLost if one goes astray."""
        dscps, largest = self.profile.dscp, pmtus_of(self.profile)[-1]
        small = "check the cables, the VLANs, the switch's MAC, the route and its next hop"
        for load, hint in (
            (Load(dscps.control, size=4, udp_checksum=True), small),
            (
                Load(self.data_dscp, size=4, udp_checksum=True),
                "control frames do, so is its queue still held?",
            ),
            (Load(self.data_dscp, size=largest, udp_checksum=True), "check the MTU, or list smaller pmtus"),
        ):
            transit = wire.send(SwitchFlow(route.to), load, sentinel=True)
            wire.insist([transit])
            if not (ports := {left.port for left in transit.exits}) & set(route.egress):
                where = f"came out of port {min(ports)}, not" if ports else "did not come out of"
                raise DeviceLost(
                    f"the sanity exchange failed: a {load.size}-byte write to {ip_address(route.to)} "
                    f"with DSCP {load.dscp} {where} port {' or '.join(map(str, route.egress))}; "
                    f"{'are the cables crossed?' if ports else hint}"
                )

    def survey(self, wire: SwitchWire) -> None:
        """Learns whether zero UDP checksums pass, and which of the other ports' cables work."""
        self._surveyed, config = True, self.profile.switch
        for size, route in {len(route.to): route for route in config.routes}.items():
            load = Load(self.profile.dscp.control, size=4, udp_checksum=False)
            if wire.insist([wire.send(SwitchFlow(route.to), load, sentinel=True)]):
                self.drops_zero_checksums.add(size)
        for ports, flows in self._ways_out() if self.attachment.real_time else ():
            for flow in flows:
                if self.heard_on >= set(ports):
                    break
                wire.linger(wire.send(flow, Load(self.data_dscp, size=4), sentinel=True))

    def _ways_out(self) -> Iterator[tuple[list[int], list[SwitchFlow]]]:
        """Yields groups of ports, each with flows that together should come out of every port in it."""
        config, random = self.profile.switch, Random(0)

        def spread(ports: list[int], flow: SwitchFlow) -> tuple[list[int], list[SwitchFlow]]:
            entropies = random.sample(range(0xC000, 0x10000), _FLOWS_FOR_EACH_PORT * len(ports))
            return ports, [SwitchFlow(flow.to, flow.container, sport=each, label=each) for each in entropies]

        for route in config.routes:
            yield spread(list(route.egress), SwitchFlow(route.to))
        for group in config.ecmp:
            yield spread([port for egress in group.egresses for port in egress], SwitchFlow(group.to))
        for field in config.hop_fields:
            for each in {each.egress: each for each in field.egresses}.values():
                flows = evs_for(config, field, each.value, random)
                yield list(each.egress), flows[: _FLOWS_FOR_EACH_PORT * len(each.egress)]
        for block in config.usid_blocks:
            for usid in (*block.ua, *block.next):
                container = block.container([usid.usid, onward(block)])
                yield spread(list(usid.egress), SwitchFlow(config.routes[0].to, container))
