"""Tracks changes to profiles and ports, which outlive the agent. Each is recorded before it is made."""

from __future__ import annotations

import errno
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.library import Failure, log

PORT = "port"
_UNSET = 0xFF
_IDS_TRIED = 4096
_BUSY_S = 0.5  # how long the driver may take to free the QPs of a process that has ended


# The kinds are in the order in which they can be torn down. Each is named as in the API's functions.
PROFILES = ("ev_profile", "ev_fmt_profile", "cc_profile")
EARLY_PROFILE = "early ev_profile"


class ControllerChange(NamedTuple):
    kind: str
    number: int
    before: int  # the state to put back


class Changes:
    def __init__(
        self,
        device: Device,
        record: Callable[[str, list[ControllerChange]], None],
        standing: Iterable[ControllerChange] = (),
    ) -> None:
        """`record` is called with the device's name and the changes still to undo, after each update."""
        self._device = device
        self._call = device.library.call
        self._api = device.library.api
        self._record = record
        self._standing = {(change.kind, change.number): change for change in standing}

    def _note(self, change: ControllerChange) -> None:
        self._standing.setdefault((change.kind, change.number), change)
        self._record(self._device.name, list(self._standing.values()))

    def owns(self, kind: str, number: int) -> bool:
        return (kind, number) in self._standing

    # Profiles

    def attributes(self, kind: str, **members: Any) -> Any:
        return self._api.new(f"mrc_ctl_{kind}_attr", **members)

    def _bit(self, kind: str, name: str) -> int:
        return self._api[f"MRC_CTL_{kind.upper()}_{name}"]

    def _state(self, kind: str, number: int) -> int | None:
        """Returns a profile's state, or None if the query is refused, as the header allows in INIT."""
        attributes = self.attributes(kind, profile_state=_UNSET, cur_profile_state=_UNSET)
        try:
            self._call(
                f"mrc_ctl_query_{kind}", self._device.context, number, attributes, self._bit(kind, "STATE")
            )
        except Failure as failure:
            if failure.number in (errno.EINVAL, errno.ENOENT):
                return None
            raise
        # The header does not say which of the two members a query fills.
        states = {attributes.profile_state, attributes.cur_profile_state} - {_UNSET}
        return int(max(states, default=_UNSET))

    def take_profile(self, kind: str, most: int) -> int:
        """Claims a free profile, and returns its id.

        The API has no call that allocates an id, and does not say whether ids count from 0 or 1. Only a
        profile in INIT is taken. The search starts from the highest id, away from those that operators use.
        """
        self._device.library.need(f"mrc_ctl_query_{kind}", f"mrc_ctl_modify_{kind}")
        for number in [*range(most - 1, max(most - _IDS_TRIED, 0), -1), most, 0]:
            state = _UNSET if self.owns(kind, number) else self._state(kind, number)
            if state == self._api["MRC_CTL_PROFILE_INIT"] or (state is None and 0 < number < most):
                self._note(ControllerChange(kind, number, self._api["MRC_CTL_PROFILE_INIT"]))
                return number
        raise CallRefused(f"none of the device's {most} {kind}s is free")

    def modify(self, kind: str, number: int, attributes: Any, mask: int, state: int | None = None) -> None:
        if state == self._api["MRC_CTL_PROFILE_OFFLINE"] and self._state(kind, number) is None:
            # The profile was only assumed to be in INIT, so have the device refuse if it is not.
            attributes.cur_profile_state, mask = (
                self._api["MRC_CTL_PROFILE_INIT"],
                mask | self._bit(kind, "CUR_STATE"),
            )
        if state is not None:
            attributes.profile_state, mask = state, mask | self._bit(kind, "STATE")
        self._call(f"mrc_ctl_modify_{kind}", self._device.context, number, attributes, mask)

    def _exists_early(self, number: int) -> bool:
        try:
            self._call(
                "mrc_ctl_query_ev_profile early",
                self._device.context,
                number,
                self._api.new("mrc_ctl_ev_profile"),
            )
        except Failure as failure:
            if failure.number in (errno.EINVAL, errno.ENOENT):
                return False
            raise
        return True

    def take_early_profile(self, most: int) -> int:
        """Claims an id under the early controller API, where a profile exists only once it is modified."""
        for number in range(most - 1, max(most - _IDS_TRIED, -1), -1):
            if not self._exists_early(number):
                self._note(ControllerChange(EARLY_PROFILE, number, 0))
                return number
        raise CallRefused(f"none of the device's {most} EV profiles is free")

    # Ports

    def port_state(self, port: int) -> int:
        attributes = self._api.new("mrc_ctl_port_attr")
        self._call(
            "mrc_ctl_query_port",
            self._device.context,
            port,
            attributes,
            self._api["MRC_CTL_PORT_ADMIN_STATE"],
        )
        return int(attributes.port_admin_state)

    def _put_port(self, port: int, state: int) -> None:
        self._call(
            "mrc_ctl_modify_port",
            self._device.context,
            port,
            self._api.new("mrc_ctl_port_attr", port_admin_state=state),
            self._api["MRC_CTL_PORT_ADMIN_STATE"],
        )

    def set_port(self, port: int, state: int) -> None:
        if (before := self.port_state(port)) != state:
            self._note(ControllerChange(PORT, port, before))
        self._put_port(port, state)

    # Undoing

    def undo(self, kind: str, number: int) -> None:
        if not self.owns(kind, number):
            raise CallRefused(f"{kind} {number} is not one that this agent made")
        before = self._standing[kind, number].before
        if kind == PORT:
            if self.port_state(number) != before:
                self._put_port(number, before)
        elif kind == EARLY_PROFILE:
            if self._exists_early(number):
                self._call("mrc_ctl_destroy_ev_profile early", self._device.context, number)
        else:
            for state in (self._api["MRC_CTL_PROFILE_OFFLINE"], self._api["MRC_CTL_PROFILE_INIT"]):
                if (self._state(kind, number) or self._api["MRC_CTL_PROFILE_INIT"]) > state:
                    self.modify(kind, number, self.attributes(kind), 0, state)
        del self._standing[kind, number]
        self._record(self._device.name, list(self._standing.values()))

    def abandon(self, kind: str, number: int) -> None:
        """Undoes a change and ignores any failure. `undo_all` tries again when the agent ends."""
        with suppress(CallRefused):
            self.undo(kind, number)

    def undo_all(self) -> bool:
        order, deadline = [PORT, EARLY_PROFILE, *PROFILES], time.monotonic() + _BUSY_S
        for kind, number in sorted(self._standing, key=lambda key: order.index(key[0])):
            while self.owns(kind, number):
                try:
                    self.undo(kind, number)
                except CallRefused as failure:
                    if getattr(failure, "number", None) != errno.EBUSY or time.monotonic() > deadline:
                        log(f"could not put back {kind} {number} of {self._device.name}: {failure}")
                        break
                    time.sleep(_BUSY_S / 25)
        return not self._standing
