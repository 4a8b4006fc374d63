"""Carries out the control operations of the device protocol on the reference."""

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance import __version__
from mrc_conformance.device import protocol
from mrc_conformance.device.protocol import messages
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.device.protocol.server import Server
from mrc_conformance.device.protocol.switch_messages import switch_from_json
from mrc_conformance.suite.changes import build_endpoint, build_switch, find
from mrc_reference.config import Config, Refused
from mrc_reference.endpoint import Connection, Endpoint
from mrc_reference.memory import MAX_REGION_SIZE
from mrc_reference.switching.switch import Hardware, Switch
from mrc_spec.constants import PMTUS, RCVD_BYTES_UNIT
from mrc_spec.device import CcProfile, Dscps, Hook, Link, Refusal, Region, Role, Setting, WriteRequest
from mrc_spec.evs import EvState

# The reference takes no time outside its transport or on its fast path, so these are only margins.
_UNACCOUNTED_NS = 2000
_FAST_PATH_NS = 10_000


class Agent(Server):
    """The base class of the lock-step agent and the live agent."""

    refusals = (Refused,)

    def __init__(self, changes: Sequence[str]) -> None:
        self._changes = [find(name) for name in changes]
        self.layers = [change.layer for change in self._changes if change.layer]
        self.device: Endpoint | Switch | None = None

    @property
    def endpoint(self) -> Endpoint:
        if not isinstance(self.device, Endpoint):
            raise Refused("the first operation must be hello")
        return self.device

    @property
    def switch(self) -> Switch:
        if not isinstance(self.device, Switch):
            raise Refused("the first operation must be hello_switch")
        return self.device

    def now(self) -> int:
        raise NotImplementedError

    def links(self, ports: list[Message], addresses: frozenset[bytes]) -> dict[int, Link]:
        raise NotImplementedError

    def _cabling(self, request: Message) -> tuple[dict[int, Link], frozenset[bytes]]:
        if request["mode"] != self.mode:
            hint = "with" if self.mode == protocol.LOCK_STEP else "without"
            raise Refused(f"the profile's attachment needs `mrc agent` {hint} --interface")
        addresses = frozenset(ip_address(address).packed for address in request["addresses"])
        return self.links(request["ports"], addresses), addresses

    def _greeting(self) -> Message:
        name = f"mrc-conformance reference {__version__}"
        return {"protocol": protocol.VERSION, "mode": self.mode, "name": name}

    def op_hello_switch(self, request: Message) -> Message:
        hardware = Hardware(self._cabling(request)[0], Dscps(**messages.known_fields(Dscps, request["dscp"])))
        config = switch_from_json(request["switch"])
        self.device = build_switch(config, hardware, self._changes, request["seed"])
        return self._greeting() | {"hooks": [protocol.HOLD_HOOK]}

    def op_hold_queue(self, request: Message) -> None:
        self.switch.set_held(request["port"], request["dscp"], self.now(), held=True)

    def op_release_queue(self, request: Message) -> None:
        self.switch.set_held(request["port"], request["dscp"], self.now(), held=False)

    def op_hello(self, request: Message) -> Message:
        config = Config(
            *self._cabling(request),
            dscps=Dscps(**messages.known_fields(Dscps, request["dscp"])),
            udp_port=request["udp_port"],
            p_key=request["p_key"],
        )
        self.device = build_endpoint(config, self._changes, request["seed"])
        config = self.device.config
        return self._greeting() | {
            "roles": list(Role),
            "ports": list(config.links),
            "capabilities": sorted(config.capabilities),
            "hooks": [
                hook for hook in Hook if hook is not Hook.SKIP_IDLE_TIME or self.mode == protocol.LOCK_STEP
            ],
            "settings": list(Setting),
            "limits": {
                "max_mpr": config.max_mpr,
                "max_wimm": config.max_wimm,
                "pmtus": list(PMTUS),
                "sack_threshold": config.sack_threshold,
                "default_udp_port": config.default_udp_port,
                "control_p_key": config.p_key,
                "first_msn": config.first_msn,
                "ev_recovery_ns": config.ev_recovery_ns,
                "max_evs": config.max_evs,
                "structured_ev_ip_versions": list(config.structured_ev_ip_versions),
                "rcvd_bytes_width": 24,
                "max_message": MAX_REGION_SIZE,
                "unaccounted_ns": _UNACCOUNTED_NS,
                "fast_path_ns": _FAST_PATH_NS,
                "link_gbps": round(config.port_gbps * len(config.planes)),
            },
        }

    def op_create_qp(self, request: Message) -> Message:
        return {"qpn": self.endpoint.create_qp()}

    def op_connect_qp(self, request: Message) -> None:
        self.endpoint.connect(request["qpn"], messages.attributes_from_json(request))

    def op_query_qp(self, request: Message) -> Message:
        return {"state": self.endpoint.state(request["qpn"])}

    def op_destroy_qp(self, request: Message) -> None:
        self.endpoint.destroy_qp(request["qpn"])

    def op_register_memory(self, request: Message) -> Message:
        region = self.endpoint.memory.register(
            request["length"], remote_write=request["remote_write"], address=request.get("address")
        )
        return {"r_key": region.r_key, "address": region.address}

    def op_deregister_memory(self, request: Message) -> None:
        self.endpoint.memory.deregister(request["r_key"])

    def _region(self, key: int) -> Region:
        if region := self.endpoint.memory.region(key):
            return region
        raise Refused(f"no region has key {key:#x}")

    def write_bytes(self, key: int, offset: int, data: bytes) -> None:
        self.endpoint.memory.write(key, self._region(key).address + offset, data)

    def read_bytes(self, key: int, offset: int, length: int) -> bytes:
        return self.endpoint.memory.read(key, self._region(key).address + offset, length)

    def op_fill_memory(self, request: Message) -> None:
        key = request["r_key"]
        self.write_bytes(key, 0, bytes([request["byte"]]) * self._region(key).length)

    def op_write_memory(self, request: Message) -> None:
        self.write_bytes(request["r_key"], request["offset"], bytes.fromhex(request["data"]))

    def op_read_memory(self, request: Message) -> Message:
        return {"data": self.read_bytes(request["r_key"], request["offset"], request["length"]).hex()}

    def op_post_receive(self, request: Message) -> None:
        self.endpoint.post_receive(request["qpn"], request["wr_id"])

    def op_post_write(self, request: Message) -> None:
        self.endpoint.post_write(request["qpn"], WriteRequest(**messages.known_fields(WriteRequest, request)))

    def op_poll(self, request: Message) -> Message:
        completions, events = self.endpoint.poll()
        return {
            "completions": [messages.without_nulls(completion) for completion in completions],
            "events": [messages.without_nulls(event) for event in events],
            "ev_events": list(map(messages.ev_event_to_json, self.endpoint.poll_ev_events())),
        }

    def op_post_unsupported(self, request: Message) -> Message:
        return {"refused": not self.endpoint.post_unsupported(request["qpn"], request["operation"])}

    def op_create_ev_profile(self, request: Message) -> Message:
        return {
            "ev_profile_id": self.endpoint.controller.create_ev_profile(
                messages.ev_profile_from_json(request)
            )
        }

    def op_destroy_ev_profile(self, request: Message) -> None:
        self.endpoint.controller.destroy_ev_profile(request["ev_profile_id"])

    def op_set_ev_state(self, request: Message) -> None:
        profile = self.endpoint.controller.ev_profile(request["ev_profile_id"])
        profile.set_state(messages.ev_from_json(request), EvState(request["state"]))

    def op_create_cc_profile(self, request: Message) -> Message:
        profile = CcProfile(**messages.known_fields(CcProfile, request))
        return {"cc_profile_id": self.endpoint.controller.create_cc_profile(profile)}

    def op_destroy_cc_profile(self, request: Message) -> None:
        self.endpoint.controller.destroy_cc_profile(request["cc_profile_id"])

    def op_send_endpoint_request(self, request: Message) -> None:
        self.endpoint.endpoint_ops.order(messages.order_from_json(request))

    def op_set_port(self, request: Message) -> None:
        disabled = self.endpoint.config.disabled_ports
        (disabled.discard if request["enabled"] else disabled.add)(request["port"])

    def _connection(self, request: Message) -> Connection:
        if "qpn" not in request:
            raise Refused("this setting belongs to a QP, so it needs a qpn")
        return self.endpoint.connection(request["qpn"])

    def op_configure(self, request: Message) -> None:
        config, setting, value = self.endpoint.config, Setting(request["setting"]), request["value"]
        if setting is Setting.FLOW_CONTROL:
            self._connection(request).responder.feedback.flow_control = bool(value)
        elif setting is Setting.TIMESTAMPS:
            self._connection(request).requestor.round_trip.timestamps = bool(value)
        elif setting is Setting.UDP_PORT:
            config.udp_port = value
        elif value > 63:
            raise Refused("a DSCP is 0 to 63")
        else:
            config.dscps = replace(config.dscps, **{setting.removeprefix("dscp_"): value})

    def op_refuse_next(self, request: Message) -> None:
        self._connection(request).responder.refusal = Refusal(request["cause"])

    def op_set_penalty(self, request: Message) -> None:
        feedback = self._connection(request).responder.feedback
        feedback.penalty, feedback.restore_cwnd = request["penalty"], request.get("restore", False)

    def op_set_mpr(self, request: Message) -> None:
        self._connection(request).responder.resize_window(request["mpr"])

    def op_preset_received_bytes(self, request: Message) -> None:
        window = self._connection(request).responder.window
        if window.bytes_received:
            raise Refused("the counter can be preset only before the first packet")
        window.bytes_received = request["rcvd_bytes"] * RCVD_BYTES_UNIT

    def op_preset_counters(self, request: Message) -> None:
        requestor = self._connection(request).requestor
        if requestor.queue.posted:
            raise Refused("counters can be preset only before the first write")
        requestor.queue.msn, requestor.queue.rqmsn = request["msn"], request["rqmsn"]
        requestor.in_flight.prev_rcvd_bytes = request["rcvd_bytes"]
