"""Carries out the operations of the device protocol through OCP's API."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cached_property
from ipaddress import ip_address

from mrc_conformance.agents.libmrc import controller, early_controller, wanted
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.background import AsyncEvents
from mrc_conformance.agents.libmrc.changes import Changes
from mrc_conformance.agents.libmrc.controller import LibmrcController, Trial
from mrc_conformance.agents.libmrc.device import Device, open_device
from mrc_conformance.agents.libmrc.library import Library, dotted, log
from mrc_conformance.agents.libmrc.memory import HostMemory
from mrc_conformance.agents.libmrc.queue_pair import LibmrcQp
from mrc_conformance.agents.libmrc.settings import CHOICES, Settings
from mrc_conformance.agents.libmrc.transitions import Connector
from mrc_conformance.agents.libmrc.verbs import Verbs
from mrc_conformance.device import protocol
from mrc_conformance.device.net.host import interface_counters, link_losses
from mrc_conformance.device.protocol.real_time import RealTimeServer
from mrc_conformance.device.protocol.schema import Message

_ESSENTIAL = ("ibv_get_device_list", "_ibv_query_gid_ex", "ibv_reg_mr", *wanted.ESSENTIAL_FUNCTIONS)
_DEVICE_CAPABILITIES = {"trim_nack": "TRIM_NACK", "dynamic_mpr": "DYNAMIC_MPR", "service_time": "SVC_TIME"}
_UNSUPPORTED = {
    "read": Verbs.IBV_WR_RDMA_READ,
    "send": Verbs.IBV_WR_SEND,
    "atomic": Verbs.IBV_WR_ATOMIC_FETCH_AND_ADD,
}
_REFUSAL_WAIT_S = 0.5
_NO_HELLO = "the first operation must be hello"


def _up_to(mtu: int) -> list[int]:
    return [256 << step for step in range(max(min(mtu, Verbs.IBV_MTU_4096) - Verbs.IBV_MTU_256, 0) + 1)]


class LibmrcAgent(RealTimeServer):
    refusals = (CallRefused,)

    def __init__(self, library: Library, settings: Settings, take: Callable[[Device], Changes]) -> None:
        """`take` claims a device, and returns the Changes in which to record what is changed on it."""
        self._library = library
        self._settings = settings
        self._take = take
        self._notes: list[str] = []
        self._qps: dict[int, LibmrcQp] = {}
        self._opened: tuple[Device, HostMemory, Changes] | None = None
        self._controller: LibmrcController | None = None
        self._events: AsyncEvents | None = None
        self._connector: Connector | None = None
        self._chosen = dict(settings.chosen)

    # The greeting

    def op_hello(self, request: Message) -> Message:
        if request["mode"] != self.mode:
            raise CallRefused("a NIC runs in real time; its profile needs ports with interfaces")
        if self._opened:
            raise CallRefused("hello was said already")
        self._library.need(*_ESSENTIAL)
        device = open_device(self._library, self._settings.device, request["addresses"])
        changes = self._take(device)
        device.start_mrc()
        self._opened = device, HostMemory(device), changes
        self._connector = Connector(device, request["dscp"]["trimmable"], self._settings.service_level)
        api, capabilities, limits = self._library.api, self._capabilities(), device.attributes
        port = device.port(device.place_of(request["addresses"][0]).port)
        pmtus = _up_to(port.active_mtu)
        if larger := _up_to(port.max_mtu)[len(pmtus) :]:
            self._note([f"PMTU {size}" for size in larger], "the MTU of the device's interface is too small")
        receives = self._able(["WriteIMM"], lambda: self._library.need("mrc_post_recv"))
        return {
            "protocol": protocol.VERSION,
            "mode": self.mode,
            "name": f"{device.name} through libmrc {dotted(device.version)}, as in {api.source}",
            "ports": (self._controller and self._controller.ports) or [p["number"] for p in request["ports"]],
            "capabilities": sorted(capabilities.union(self._settings.declared)),
            "hooks": ["post_unsupported"],
            "cannot_set": [
                *["linear_retries", "exponential_retries"] * (not api.sets_retries),
                *["peer_trim_nack", "peer_dynamic_mpr"] * (not api.negotiates),
            ],
            "choices": [name for name in CHOICES if not self._settings.chosen[name]],
            "limits": {
                "max_mpr": limits.max_mpr or 1,
                "mpr_resolution": limits.mpr_resolution or 1,
                "max_wimm": min(limits.max_wimm, limits.max_wimm_dest) if receives else 0,
                "pmtus": pmtus,
                "ip_versions": sorted({ip_address(address).version for address in request["addresses"]}),
            },
            "notes": self._notes,
        }

    def _note(self, names: Iterable[str], why: str) -> None:
        self._notes.append(f"not offered: {', '.join(names)}: {why}")
        log(self._notes[-1])

    def _able(self, names: Iterable[str], trial: Trial) -> bool:
        try:
            trial()
        except CallRefused as refusal:
            self._note(names, str(refusal))
            return False
        return True

    def _capabilities(self) -> set[str]:
        device, _, changes = self._open

        def start_controller() -> None:
            self._controller = LibmrcController(device, changes, self._settings)

        def listen() -> None:
            self._events = AsyncEvents(device, self._qpn_of)

        self._able(["asynchronous events"], listen)
        self._able(controller.NEEDED_FOR, start_controller)
        trials: list[tuple[list[str], Trial]] = [(["requestor"], lambda: self._library.need("mrc_post_send"))]
        trials += self._controller.trials() if self._controller else ()
        api = self._library.api
        for names, why in api.not_offered():
            self._note([names], why)
        bits = _DEVICE_CAPABILITIES.items() if api.negotiates else ()
        offered = {name for name, bit in bits if device.attributes.cap & api[f"MRC_DEVICE_CAP_{bit}"]}
        return offered.union(*(names for names, trial in trials if names and self._able(names, trial)))

    @property
    def _open(self) -> tuple[Device, HostMemory, Changes]:
        if self._opened is None:
            raise CallRefused(_NO_HELLO)
        return self._opened

    @property
    def _memory(self) -> HostMemory:
        return self._open[1]

    @property
    def _control(self) -> LibmrcController:
        if self._controller is None:
            raise CallRefused("the library's controller API is not available" if self._opened else _NO_HELLO)
        return self._controller

    def close(self) -> None:
        """Destroys the QPs and regions, and undoes the changes to the device.

        The contexts stay open until the process exits, because a thread may still be blocked in one.
        """
        if self._opened:
            for qp in self._qps.values():
                with suppress(CallRefused):
                    qp.destroy()
            for key in list(self._memory.regions):
                with suppress(CallRefused):
                    self._memory.deregister(key)
            self._opened[2].undo_all()

    # QPs

    def _qp(self, request: Message) -> LibmrcQp:
        if request["qpn"] not in self._qps:
            raise CallRefused(f"QP {request['qpn']} does not exist")
        return self._qps[request["qpn"]]

    def _qpn_of(self, handle: int) -> int | None:
        return next((qp.qpn for qp in list(self._qps.values()) if qp.handle == handle), None)

    def op_create_qp(self, request: Message) -> Message:
        qp = LibmrcQp(self._open[0], self._memory.domain)
        self._qps[qp.qpn] = qp
        return {"qpn": qp.qpn}

    @cached_property
    def _usual_profiles(self) -> Message:
        device, _, changes = self._open
        if self._library.api.has_the_early_controller:
            with suppress(CallRefused):
                return {"ev_profile_id": early_controller.automatic_profile(device, changes)}
        return self._controller.usual_profiles() if self._controller else {}

    def op_choose(self, request: Message) -> None:
        if request["option"] not in CHOICES.get(request["name"], ()):
            raise CallRefused(f"{request['name']} has no option {request['option']}")
        self._chosen[request["name"]] = request["option"]

    def _connect(self, qp: LibmrcQp, request: Message) -> None:
        assert self._connector
        self._connector.dest_is_the_peer = self._chosen["dest"] == "peer"
        self._connector.connect(qp.handle, request)
        qp.connection = request

    def op_connect_qp(self, request: Message) -> None:
        qp = self._qp(request)
        if "ev_profile_id" not in request or (self._controller and "cc_profile_id" not in request):
            request = {**self._usual_profiles, **request}
        self._connect(qp, request)

    def op_query_qp(self, request: Message) -> Message:
        return {"state": self._qp(request).state()}

    def op_destroy_qp(self, request: Message) -> None:
        self._qp(request).destroy()
        del self._qps[request["qpn"]]

    def op_post_receive(self, request: Message) -> None:
        self._qp(request).post_receive(request["wr_id"])

    def op_post_write(self, request: Message) -> None:
        opcode = Verbs.IBV_WR_RDMA_WRITE_WITH_IMM if "immediate" in request else Verbs.IBV_WR_RDMA_WRITE
        self._qp(request).post_send(opcode, request, self._memory.region(request["local_key"]).local_key)

    def op_post_unsupported(self, request: Message) -> Message:
        """Posts the operation on a copy of the QP, since an error completion would end the connection."""
        connection = self._qp(request).connection
        if connection is None:
            raise CallRefused(f"QP {request['qpn']} is not connected")
        with ExitStack() as made:
            key = self._memory.register(8, remote_write=False)
            made.callback(self._memory.deregister, key)
            twin, region = LibmrcQp(self._open[0], self._memory.domain), self._memory.region(key)
            made.callback(twin.destroy)
            self._connect(twin, connection)
            work = {
                "wr_id": 1,
                "local_address": region.address,
                "length": 8,
                "r_key": 1,
                "remote_address": 4096,
            }
            try:
                twin.post_send(_UNSUPPORTED[request["operation"]], work, region.local_key)
            except CallRefused:
                return {"refused": True}
            deadline = time.monotonic() + _REFUSAL_WAIT_S
            while not (done := list(twin.completions())) and time.monotonic() < deadline:
                time.sleep(_REFUSAL_WAIT_S / 100)
            # A request that ran out of retries was sent, so it was not refused.
            return {"refused": any(each["status"] not in ("success", "retry_exceeded") for each in done)}

    def op_poll(self, request: Message) -> Message:
        return {
            "completions": [completion for qp in self._qps.values() for completion in qp.completions()],
            "events": [event for event in self._events.take() if event["qpn"] in self._qps]
            if self._events
            else [],
            "ev_events": list(self._controller.ev_profiles.events()) if self._controller else [],
        }

    def op_counters(self, request: Message) -> Message:
        """Returns the frame counters. Losses in the agent or link are `dropped`, so the case is rerun."""
        interfaces, control = self._open[0].interfaces(), self._controller
        frames = {
            key: sum(interface_counters(name)[key] for name in interfaces) for key in ("received", "sent")
        }
        lost = control.ev_profiles.events_lost + control.endpoint_requests.failed_late if control else 0
        return {**frames, "dropped": lost + sum(map(link_losses, interfaces))}

    # Memory

    def op_register_memory(self, request: Message) -> Message:
        key = self._memory.register(request["length"], remote_write=request["remote_write"])
        return {"r_key": key, "address": self._memory.region(key).address}

    def op_deregister_memory(self, request: Message) -> None:
        self._memory.deregister(request["r_key"])

    def op_fill_memory(self, request: Message) -> None:
        region = self._memory.region(request["r_key"])
        region.pages[region.span(0, region.length)] = bytes([request["byte"]]) * region.length

    def op_write_memory(self, request: Message) -> None:
        self.write_bytes(request["r_key"], request["offset"], bytes.fromhex(request["data"]))

    def op_read_memory(self, request: Message) -> Message:
        return {"data": self.read_bytes(request["r_key"], request["offset"], request["length"]).hex()}

    def write_bytes(self, key: int, offset: int, data: bytes) -> None:
        region = self._memory.region(key)
        region.pages[region.span(offset, len(data))] = data

    def read_bytes(self, key: int, offset: int, length: int) -> memoryview:
        region = self._memory.region(key)
        return memoryview(region.pages)[region.span(offset, length)]

    # The controller

    def op_create_ev_profile(self, request: Message) -> Message:
        return {"ev_profile_id": self._control.ev_profiles.create(request)}

    def op_destroy_ev_profile(self, request: Message) -> None:
        self._control.ev_profiles.destroy(request["ev_profile_id"])

    def op_set_ev_state(self, request: Message) -> None:
        self._control.ev_profiles.set_state(request)

    def op_create_cc_profile(self, request: Message) -> Message:
        in_packets = self._chosen["nscc_unit"] == "packets"
        return {"cc_profile_id": self._control.create_cc_profile(request, in_packets=in_packets)}

    def op_destroy_cc_profile(self, request: Message) -> None:
        self._control.destroy_cc_profile(request["cc_profile_id"])

    def op_send_endpoint_request(self, request: Message) -> None:
        self._control.send_endpoint_request(request)

    def op_set_port(self, request: Message) -> None:
        self._control.set_port(request["port"], enabled=request["enabled"])
