"""EV profiles, the format profiles under them, and their events."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mrc_conformance.agents.libmrc import abi
from mrc_conformance.agents.libmrc.abi import C
from mrc_conformance.agents.libmrc.changes import Changes
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.ev_layout import Layout, api_value, layout
from mrc_conformance.agents.libmrc.library import CallRefused
from mrc_conformance.device.protocol.schema import Message

FORMATS = {
    "udp": C.MRC_CTL_EV_FMT_MODE_UDP,
    "structured": C.MRC_CTL_EV_FMT_MODE_STEV,
    "srv6": C.MRC_CTL_EV_FMT_MODE_SRV6,
}
MODES = {
    "auto": C.MRC_CTL_EV_MODE_AUTO,
    "explicit": C.MRC_CTL_EV_MODE_EXP,
    "generated": C.MRC_CTL_EV_MODE_GEN,
}
_STATES = {"good": C.MRC_CTL_EV_GOOD, "denied": C.MRC_CTL_EV_DENIED}
_EVENTS = {C.MRC_CTL_EV_GOOD: "good", C.MRC_CTL_EV_ASSUMED_BAD: "assumed_bad"}
_EVENT_DEPTH = 1024
_EV, _FORMAT = "ev_profile", "ev_fmt_profile"


class _Made(NamedTuple):
    format_id: int | None
    values: dict[bytes, bytes]  # maps each EV as the tester gives it to the API's 32 bytes


def api_ev(port: int, value: bytes) -> Any:
    ev = abi.Ev(port=port)
    ev.val[:] = value
    return ev


class EvProfiles:
    def __init__(self, device: Device, changes: Changes, offer: Any, *, host_order: bool) -> None:
        self._device = device
        self._changes = changes
        self._limits = offer.ev
        self._ranges_only = bool(offer.opt_attr & C.MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE)
        self._host_order = host_order
        self._made: dict[int, _Made] = {}
        # EV profiles share their format profiles, since a device may have only a few.
        self._formats: dict[tuple[str, tuple[int, ...]], int] = {}
        self._event_queue = 0
        self._events: list[Message] = []
        self.events_lost = 0

    def create(self, request: Message) -> int:
        mode = request.get("mode", "explicit")
        evs = self._aligned(request.get("evs", [])) if mode == "explicit" else []
        count = len(evs) or request.get("count", 0)
        if count % (self._limits.ev_count_align or 1):
            raise CallRefused(
                f"the device takes EVs in multiples of {self._limits.ev_count_align}, not {count}"
            )
        if evs and self._ranges_only:
            raise CallRefused("the device takes explicit EVs only as a contiguous range")
        # Ids are reused, so drain the queue before an old profile's events can be taken for the new one's.
        self._events += self._drain()
        number = self._changes.take_profile(_EV, self._limits.ev_max_profiles)
        self._made[number] = _Made(None, {})
        try:
            self._configure(number, request, evs, count)
        except CallRefused:
            self._changes.abandon(_EV, number)
            self._forget(number)
            raise
        return number

    def _aligned(self, evs: list[Message]) -> list[Message]:
        """Pads a list of EVs to the device's alignment by repeating them, if they all have one value.

        Such a list is a return path. Repeating entries of any other would change how a requestor sprays.
        """
        if len({ev["value"] for ev in evs}) != 1:
            return evs
        step = self._limits.ev_count_align or 1
        return [evs[place % len(evs)] for place in range(-(-len(evs) // step) * step)]

    def _configure(self, number: int, request: Message, evs: list[Message], count: int) -> None:
        mode, modify = request.get("mode", "explicit"), self._changes.modify
        attributes = abi.EvProfileAttr(ev_mode=MODES[mode], ev_count=count)
        mask: int = C.MRC_CTL_EV_PROFILE_MODE
        if mode != "auto":
            laid = layout(request, self._limits.ev_max_width)
            attributes.ev_fmt_profile_id = self._format(request["format"], laid)
            values = {
                theirs: api_value(ours, request["format"], host_order=self._host_order)
                for theirs, ours in laid.values.items()
            }
            self._made[number] = _Made(attributes.ev_fmt_profile_id, values)
            fields = (abi.EvField * len(laid.fields))(
                *((f["width"], f["init"], f["min"], f["max"], f["mask"]) for f in laid.fields)
            )
            attributes.ev_fields_op = (
                C.MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS,
                ctypes.addressof(fields),
                len(fields),
            )
            mask |= (
                C.MRC_CTL_EV_PROFILE_FMT_ID | C.MRC_CTL_EV_PROFILE_COUNT | C.MRC_CTL_EV_PROFILE_EV_FIELDS_OP
            )
        modify(_EV, number, attributes, mask, C.MRC_CTL_PROFILE_OFFLINE)

        entries = [abi.EvEntry(ev_new=self._ev(number, ev), state=C.MRC_CTL_EV_GOOD) for ev in evs]
        self._operate(number, C.MRC_CTL_EV_OP_REPLACE_EV, entries)

        events = C.MRC_CTL_EV_GOOD | C.MRC_CTL_EV_ASSUMED_BAD if request.get("events") else 0
        attributes = abi.EvProfileAttr(
            ev_min_active=min(request.get("min_active", 1), count), ev_event_mask=events
        )
        mask = C.MRC_CTL_EV_PROFILE_MIN_ACTIVE | C.MRC_CTL_EV_PROFILE_EVENT_MASK
        modify(_EV, number, attributes, mask, C.MRC_CTL_PROFILE_ONLINE)

    def _format(self, form: str, laid: Layout) -> int:
        if (form, laid.widths) not in self._formats:
            changes = self._changes
            number = changes.take_profile(_FORMAT, self._limits.ev_max_fmt_profiles)
            self._formats[form, laid.widths] = number
            fields = (abi.FormatField * len(laid.widths))(*((width,) for width in laid.widths))
            attributes = abi.FormatProfileAttr(ev_fmt_mode=FORMATS[form])
            attributes.ev_fmt_op = (C.MRC_CTL_EV_FMT_OP_MODIFY_FIELDS, ctypes.addressof(fields), len(fields))
            changes.modify(
                _FORMAT, number, attributes, C.MRC_CTL_EV_FMT_PROFILE_MODE, C.MRC_CTL_PROFILE_OFFLINE
            )
            changes.modify(_FORMAT, number, attributes, C.MRC_CTL_EV_FMT_PROFILE_OP, C.MRC_CTL_PROFILE_ONLINE)
        return self._formats[form, laid.widths]

    def _ev(self, number: int, ev: Message) -> Any:
        value = self._made[number].values.get(bytes.fromhex(ev["value"])) if number in self._made else None
        if value is None:
            raise CallRefused(f"{ev['value']} is not an explicit EV of a profile that this agent made")
        return api_ev(ev["port"], value)

    def _operate(self, number: int, operation: int, entries: Sequence[Any]) -> None:
        step = self._limits.ev_op_max_entries or len(entries) or 1
        for start in range(0, len(entries), step):
            batch = (abi.EvEntry * len(entries[start : start + step]))(*entries[start : start + step])
            attributes = abi.EvProfileAttr(ev_op=(operation, ctypes.addressof(batch), len(batch)))
            self._changes.modify(_EV, number, attributes, C.MRC_CTL_EV_PROFILE_EV_OP)

    def set_state(self, request: Message) -> None:
        number = request["ev_profile_id"]
        entry = abi.EvEntry(self._ev(number, request), state=_STATES[request["state"]])
        self._operate(number, C.MRC_CTL_EV_OP_MODIFY_EV_STATE, [entry])

    def destroy(self, number: int) -> None:
        self._changes.undo(_EV, number)
        self._forget(number)

    def _forget(self, number: int) -> None:
        del self._made[number]
        self._events = [event for event in self._events if event["ev_profile_id"] != number]
        used = {made.format_id for made in self._made.values()}
        for key, format_id in list(self._formats.items()):
            if format_id not in used:
                del self._formats[key]
                self._changes.abandon(_FORMAT, format_id)

    def open_events(self) -> None:
        library = self._device.library
        library.need("mrc_ctl_poll_ev_event")
        self._event_queue = library.call(
            "mrc_ctl_create_ev_event_cq", self._device.context, _EVENT_DEPTH, None, None, 0
        )

    def events(self) -> list[Message]:
        events, self._events = [*self._events, *self._drain()], []
        return events

    def _drain(self) -> Iterator[Message]:
        """Yields the pending EV events of this agent's profiles, and discards those of other profiles."""
        if not self._event_queue:
            return
        entries = (abi.EvEvent * _EVENT_DEPTH)()
        for event in entries[
            : self._device.library.call("mrc_ctl_poll_ev_event", self._event_queue, len(entries), entries)
        ]:
            self.events_lost += event.drop_count
            if (made := self._made.get(event.profile_id)) and event.state in _EVENTS:
                reported = bytes(event.ev.val)
                value = next((theirs for theirs, ours in made.values.items() if ours == reported), reported)
                yield {
                    "ev_profile_id": event.profile_id,
                    "port": event.ev.port,
                    "value": value.hex(),
                    "state": _EVENTS[event.state],
                }
