"""Drives the privileged controller API (mrc_ctl.h), and finds which capabilities the agent can offer."""

from __future__ import annotations

import ctypes
import errno
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mrc_conformance.agents.libmrc import cc_profiles
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.background import EndpointRequests
from mrc_conformance.agents.libmrc.changes import Changes
from mrc_conformance.agents.libmrc.device import Device, gid_of
from mrc_conformance.agents.libmrc.ev_layout import api_value
from mrc_conformance.agents.libmrc.ev_profiles import FORMATS, MODES, EvProfiles
from mrc_conformance.agents.libmrc.library import Failure, log
from mrc_conformance.agents.libmrc.settings import Settings
from mrc_conformance.agents.libmrc.verbs import Verbs
from mrc_conformance.device.protocol.schema import Message

NEEDED_FOR = (
    "nscc",
    "explicit_ev",
    "generated_ev",
    "structured_ev",
    "srv6",
    "ev_events",
    "ev_probe",
    "port_status",
    "multi_plane",
)
_KINDS = {"ev_probe": "MRC_CTL_EP_OP_EV_PROBE", "port_status": "MRC_CTL_EP_OP_PORT_STATUS_UPDATE"}
_FIRST_EPHEMERAL_PORT = 0xC000
_ANY_EPHEMERAL_PORT = {"width": 16, "init": 0xC000, "mask": 0x3FFF, "max": 0x3FFF}

Trial = Callable[[], object]


class LibmrcController:
    def __init__(self, device: Device, changes: Changes, settings: Settings) -> None:
        """Raises CallRefused if the library or the device lacks the controller API."""
        library, self._api = device.library, device.library.api
        if self._api.no_controller:
            raise CallRefused(self._api.no_controller)
        self._offer = self._api.new("mrc_ctl_device_attr")
        self._device = device
        self._changes = changes
        self._settings = settings
        if self._api.has("MRC_CTL_API_VER_USED"):
            library.check_version("mrc_ctl_query_version", self._api["MRC_CTL_API_VER_USED"])
        if library.has("mrc_ctl_query_device_ex"):
            supported = ctypes.c_int()
            library.call("mrc_ctl_query_device_ex", device.verbs, device.context, self._offer, supported)
            if not supported.value:
                raise CallRefused(f"{device.name} does not support the controller API")
        else:
            library.call("mrc_ctl_query_device", device.verbs, self._offer)
        # Ports count from 1, so a library that sets bit 0 means port 1 by it.
        self._first_port_bit = 0 if self._offer.phy_port_mask & 1 else 1
        self.ports = [
            bit + 1 - self._first_port_bit for bit in range(32) if self._offer.phy_port_mask >> bit & 1
        ]
        self.ev_profiles = EvProfiles(device, changes, self._offer, host_order=settings.host_order)
        self.endpoint_requests = EndpointRequests(device)
        self._were_up: set[int] = set()

    def trials(self) -> Iterator[tuple[list[str], Trial]]:
        """Yields the capabilities that the device claims, with harmless calls that show if they work."""
        offer, options = self._offer, self._offer.opt_attr
        if cc_profiles.NSCC in cc_profiles.algorithms(self._offer):
            yield ["nscc"], partial(self._try_profile, "cc_profile", self._offer.cc_max_profiles)
        explicit, generated = (
            offer.ev_mode_mask & self._api[MODES[mode]] for mode in ("explicit", "generated")
        )
        structured, srv6 = (
            offer.ev_fmt_mode_mask & self._api[FORMATS[form]] for form in ("structured", "srv6")
        )
        by_lists = ["explicit_ev"] * bool(explicit) + ["srv6"] * bool(explicit and srv6)
        yield by_lists, self._try_explicit_evs
        by_fields = ["generated_ev"] * bool(generated) + ["structured_ev"] * bool(
            structured and (explicit or generated)
        )
        yield by_fields, self._try_ev_profiles
        if options & self._api["MRC_CTL_OPT_CAP_EV_EVENT"]:
            yield ["ev_events"], self._try_events
        yield (
            ["port_status", *["ev_probe"] * bool(options & self._api["MRC_CTL_OPT_CAP_EP_OP_EV_PROBE"])],
            self._try_requests,
        )
        if len(self.ports) > 1:
            yield (
                ["multi_plane"],
                lambda: self._changes.set_port(self.ports[0], self._changes.port_state(self.ports[0])),
            )

    def _try_profile(self, kind: str, most: int) -> None:
        """Tries an empty change to a profile, since the agent may be allowed to query but not modify."""
        number = self._changes.take_profile(kind, most)
        try:
            self._unless_forbidden(
                lambda: self._changes.modify(kind, number, self._changes.attributes(kind), 0)
            )
        finally:
            self._changes.abandon(kind, number)

    def _unless_forbidden(self, empty_call: Trial) -> None:
        try:
            empty_call()
        except Failure as failure:
            if failure.number in (errno.EPERM, errno.EACCES):
                raise

    def _try_ev_profiles(self) -> None:
        self._try_profile("ev_fmt_profile", self._offer.ev_max_fmt_profiles)
        self._try_profile("ev_profile", self._offer.ev_max_profiles)

    def _try_explicit_evs(self) -> None:
        if self._offer.opt_attr & self._api["MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE"]:
            raise CallRefused(
                "the device takes explicit EVs only as a contiguous range, and the cases list others"
            )
        self._try_ev_profiles()

    def _try_events(self) -> None:
        if not self._api.has("mrc_ctl_ev_event.state"):
            raise CallRefused("in this revision of the controller API, an event does not give the EV's state")
        self._try_ev_profiles()
        self.ev_profiles.open_events()

    def _try_requests(self) -> None:
        nothing = self._api.array("mrc_ctl_ep_req", ())
        self._unless_forbidden(
            lambda: self.endpoint_requests.send(self._api[_KINDS["port_status"]], 0, nothing)
        )

    def usual_profiles(self) -> Message:
        """Creates default EV and CC profiles. The header requires both for a QP's transition to INIT."""
        ports, made = self.ports or [1], {}
        count = len(ports) * (self._offer.ev_count_align or 1)
        values = [
            (ports[n % len(ports)], (_FIRST_EPHEMERAL_PORT + n).to_bytes(2, "big").hex())
            for n in range(count)
        ]
        for profile in (
            {"format": "udp", "mode": "auto"},
            {"format": "udp", "evs": [{"port": port, "value": value} for port, value in values]},
            {"format": "structured", "evs": [{"port": port, "value": value * 2} for port, value in values]},
            {"format": "udp", "mode": "generated", "count": count, "fields": [_ANY_EPHEMERAL_PORT]},
        ):
            with suppress(CallRefused):
                made["ev_profile_id"] = self.ev_profiles.create(profile)
                break
        with suppress(CallRefused):
            made["cc_profile_id"] = self.create_cc_profile({"algorithm": "none"})
        return made

    def create_cc_profile(self, request: Message, *, in_packets: bool = False) -> int:
        most = self._offer.cc_max_profiles
        return cc_profiles.create(self._api, self._changes, most, request, in_packets=in_packets)

    def destroy_cc_profile(self, number: int) -> None:
        self._changes.undo(cc_profiles.KIND, number)

    def send_endpoint_request(self, order: Message) -> None:
        reachable = set(order.get("reachable", ()))
        request = self._api.new(
            "mrc_ctl_ep_req",
            req_id=order["request_id"],
            ev_fmt_mode=self._api[FORMATS[order["format"]]],
            sgid=gid_of(order["local_address"]),
            dgid=gid_of(order["peer_address"]),
            val=api_value(
                bytes.fromhex(order["value"]), order["format"], host_order=self._settings.host_order
            ),
            port=order["port"],
            port_status=sum(1 << port - 1 + self._first_port_bit for port in reachable),
        )
        req_tc = order["dscp"] << 2 if self._settings.req_tc_is_a_byte else order["dscp"]
        self.endpoint_requests.send(
            self._api[_KINDS[order["kind"]]], req_tc, self._api.array("mrc_ctl_ep_req", [request])
        )

    def _is_up(self, port: int) -> bool:
        with suppress(Failure):  # verbs may not list the port of every plane
            return bool(self._device.port(port).state == Verbs.IBV_PORT_ACTIVE)
        return False

    def set_port(self, port: int, *, enabled: bool) -> None:
        """Enables or disables a port. It waits for the link to return, since the next case needs it."""
        if self._is_up(port):
            self._were_up.add(port)
        self._changes.set_port(
            port,
            self._api["MRC_CTL_PORT_ADMIN_ENABLED"] if enabled else self._api["MRC_CTL_PORT_ADMIN_DISABLED"],
        )
        deadline = time.monotonic() + self._settings.link_wait_s
        while enabled and port in self._were_up and not self._is_up(port):
            if time.monotonic() > deadline:
                log(
                    f"port {port} is not up {self._settings.link_wait_s:g} s after it was enabled; "
                    "see --link-wait"
                )
                return
            time.sleep(0.05)
