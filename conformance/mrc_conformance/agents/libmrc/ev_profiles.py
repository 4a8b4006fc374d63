"""EV profiles, the format profiles under them, and their events."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.changes import Changes
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.ev_layout import Layout, api_value, layout
from mrc_conformance.device.protocol.schema import Message

FORMATS = {
    "udp": "MRC_CTL_EV_FMT_MODE_UDP",
    "structured": "MRC_CTL_EV_FMT_MODE_STEV",
    "srv6": "MRC_CTL_EV_FMT_MODE_SRV6",
}
MODES = {
    "auto": "MRC_CTL_EV_MODE_AUTO",
    "explicit": "MRC_CTL_EV_MODE_EXP",
    "generated": "MRC_CTL_EV_MODE_GEN",
}
_STATES = {"good": "MRC_CTL_EV_GOOD", "denied": "MRC_CTL_EV_DENIED"}
_EVENTS = {"good": "MRC_CTL_EV_GOOD", "assumed_bad": "MRC_CTL_EV_ASSUMED_BAD"}
_EVENT_DEPTH = 1024
_EV, _FORMAT = "ev_profile", "ev_fmt_profile"
_ENTRY, _FORMAT_FIELD = "mrc_ctl_ev_op_entry", "mrc_ctl_ev_fmt_field"


class _Made(NamedTuple):
    format_id: int | None
    values: dict[bytes, bytes]  # maps each EV as the tester gives it to the API's 32 bytes


class EvProfiles:
    def __init__(self, device: Device, changes: Changes, offer: Any, *, host_order: bool) -> None:
        self._device = device
        self._changes = changes
        self._api = api = device.library.api
        self._limits = offer
        self._ranges_only = bool(offer.opt_attr & api["MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE"])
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
        api, changes, mode = self._api, self._changes, request.get("mode", "explicit")
        attributes = changes.attributes(_EV, ev_mode=api[MODES[mode]], ev_count=count)
        mask = api["MRC_CTL_EV_PROFILE_MODE"]
        if mode != "auto":
            laid = layout(request, self._limits.ev_max_width)
            attributes.ev_fmt_profile_id = self._format(request["format"], laid)
            values = {
                theirs: api_value(ours, request["format"], host_order=self._host_order)
                for theirs, ours in laid.values.items()
            }
            self._made[number] = _Made(attributes.ev_fmt_profile_id, values)
            fields = api.array("mrc_ctl_ev_field", map(self._field, laid.fields))
            attributes.fields_op = api["MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS"]
            attributes.fields, attributes.field_count = ctypes.addressof(fields), len(fields)
            mask |= api.bits("MRC_CTL_EV_PROFILE_", "FMT_ID", "COUNT", "EV_FIELDS_OP")
        changes.modify(_EV, number, attributes, mask, api["MRC_CTL_PROFILE_OFFLINE"])

        good = api["MRC_CTL_EV_GOOD"]
        entries = [
            api.new(_ENTRY, ev_new_val=self._value(number, ev), ev_new_port=ev["port"], state=good)
            for ev in evs
        ]
        self._operate(number, api["MRC_CTL_EV_OP_REPLACE_EV"], entries)

        attributes = changes.attributes(
            _EV,
            ev_min_active=min(request.get("min_active", 1), count),
            ev_event_mask=api.bits("", *_EVENTS.values()) if request.get("events") else 0,
        )
        mask = api.bits("MRC_CTL_EV_PROFILE_", "MIN_ACTIVE", "EVENT_MASK")
        changes.modify(_EV, number, attributes, mask, api["MRC_CTL_PROFILE_ONLINE"])

    def _field(self, field: Message) -> Any:
        values = {f"{key}_val": field[key] for key in ("init", "min", "max")}
        return self._api.new("mrc_ctl_ev_field", width=field["width"], mask=field["mask"], **values)

    def _format(self, form: str, laid: Layout) -> int:
        if (form, laid.widths) not in self._formats:
            api, changes = self._api, self._changes
            number = changes.take_profile(_FORMAT, self._limits.ev_max_fmt_profiles)
            self._formats[form, laid.widths] = number
            fields = api.array(_FORMAT_FIELD, (api.new(_FORMAT_FIELD, width=each) for each in laid.widths))
            attributes = changes.attributes(
                _FORMAT,
                ev_fmt_mode=api[FORMATS[form]],
                op=api["MRC_CTL_EV_FMT_OP_MODIFY_FIELDS"],
                fmt_fields=ctypes.addressof(fields),
                fmt_field_count=len(fields),
            )
            for part, state in (("MODE", "OFFLINE"), ("OP", "ONLINE")):
                mask = api[f"MRC_CTL_EV_FMT_PROFILE_{part}"]
                changes.modify(_FORMAT, number, attributes, mask, api[f"MRC_CTL_PROFILE_{state}"])
        return self._formats[form, laid.widths]

    def _value(self, number: int, ev: Message) -> bytes:
        value = self._made[number].values.get(bytes.fromhex(ev["value"])) if number in self._made else None
        if value is None:
            raise CallRefused(f"{ev['value']} is not an explicit EV of a profile that this agent made")
        return value

    def _operate(self, number: int, operation: int, entries: Sequence[Any]) -> None:
        step = self._limits.ev_op_max_entries or len(entries) or 1
        for start in range(0, len(entries), step):
            batch = self._api.array(_ENTRY, entries[start : start + step])
            attributes = self._changes.attributes(
                _EV, op=operation, entries=ctypes.addressof(batch), entry_count=len(batch)
            )
            self._changes.modify(_EV, number, attributes, self._api["MRC_CTL_EV_PROFILE_EV_OP"])

    def set_state(self, request: Message) -> None:
        api, number = self._api, request["ev_profile_id"]
        value, state = self._value(number, request), api[_STATES[request["state"]]]
        entry = api.new(_ENTRY, val=value, port=request["port"], state=state)
        self._operate(number, api["MRC_CTL_EV_OP_MODIFY_EV_STATE"], [entry])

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
        entries = (self._api.type("mrc_ctl_ev_event") * _EVENT_DEPTH)()
        states = {self._api[constant]: name for name, constant in _EVENTS.items()}
        for event in entries[
            : self._device.library.call("mrc_ctl_poll_ev_event", self._event_queue, len(entries), entries)
        ]:
            self.events_lost += event.drop_count
            if (made := self._made.get(event.profile_id)) and event.state in states:
                reported = bytes(event.val)
                value = next((theirs for theirs, ours in made.values.items() if ours == reported), reported)
                yield {
                    "ev_profile_id": event.profile_id,
                    "port": event.port,
                    "value": value.hex(),
                    "state": states[event.state],
                }
