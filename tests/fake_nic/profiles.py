"""The state machines of mrc_ctl.h, held to the letter, over the reference's controller."""

import errno
from dataclasses import dataclass, field

from mrc_spec.device import CcProfile
from mrc_spec.evs import Ev, EvField, EvFormat, EvMode, EvProfile, EvState

INIT, OFFLINE, ONLINE = range(3)
SLOTS = 8
OPERATORS = SLOTS - 1  # an EV and a CC profile that were there before, where the agent looks first
MOST_ENTRIES = 5
UNPOPULATED = Ev(0, bytes(32))
NEEDED = {
    ("format", OFFLINE): {"mode"},
    ("format", ONLINE): {"widths"},
    ("ev", OFFLINE): {"mode", "format", "count", "fields"},
    ("ev", ONLINE): {"min_active", "events"},
    ("cc", OFFLINE): {"algorithm"},
    ("cc", ONLINE): {"configured"},
}


def require(condition, number=errno.EINVAL):
    if not condition:
        raise OSError(number, "refused")


@dataclass
class Slot:
    state: int = INIT
    values: dict = field(default_factory=dict)
    evs: list = field(default_factory=list)
    made: int | None = None  # the reference's id


class Profiles:
    def __init__(self, controller, quirks):
        self.controller = controller
        self.quirks = quirks
        self.slots = {(kind, number): Slot() for kind in ("format", "ev", "cc") for number in range(SLOTS)}
        self.slots["ev", OPERATORS].state = self.slots["cc", OPERATORS].state = ONLINE

    def slot(self, kind, number):
        require((kind, number) in self.slots)
        return self.slots[kind, number]

    def online(self, kind, number):
        require(self.slot(kind, number).state == ONLINE)
        return self.slot(kind, number)

    def modify(self, kind, number, values, *, in_use):
        slot = self.slot(kind, number)
        state = values.pop("state", slot.state)
        operation = [values.pop(key, []) for key in ("evs", "new_evs", "states")]
        require(abs(state - slot.state) <= 1 and not (values and state == slot.state != OFFLINE))
        if state < slot.state:
            self._step_down(kind, number, slot, in_use)
            return
        merged = slot.values | values
        if state > slot.state:
            automatic = (kind, state, merged.get("mode")) == ("ev", OFFLINE, "auto")
            require(automatic or NEEDED[kind, state] <= merged.keys())
        if (kind, slot.state, state) == ("ev", INIT, OFFLINE) and merged["mode"] != "auto":
            self.online("format", merged["format"])
            require(merged["count"] % self.quirks.align == 0)
            require(sum(mask.bit_count() for _, _, mask, _, _ in merged["fields"]) <= self.quirks.ev_width)
            slot.evs = [UNPOPULATED] * merged["count"] * (merged["mode"] == "explicit")
        self._operate(slot, *operation)
        if (slot.state, state) == (OFFLINE, ONLINE) and kind != "format":
            slot.made = self._make_ev(slot, merged) if kind == "ev" else self._make_cc(merged)
        slot.state, slot.values = state, merged

    def _step_down(self, kind, number, slot, in_use):
        users = [s for (k, _), s in self.slots.items() if k == "ev" and s.state == ONLINE]
        require(not in_use, errno.EBUSY)
        require(kind != "format" or all(user.values.get("format") != number for user in users), errno.EBUSY)
        if slot.made is not None:
            getattr(self.controller, f"destroy_{kind}_profile")(slot.made)
        self.slots[kind, number] = Slot(OFFLINE, slot.values, slot.evs) if slot.state == ONLINE else Slot()

    def _operate(self, slot, evs, replacements, states):
        require(len(evs) <= MOST_ENTRIES, errno.E2BIG)
        for place, (value, port) in enumerate(evs):
            require(Ev(port, value) in slot.evs, errno.ENOENT)
            if replacements:
                require(slot.state == OFFLINE and states[place] == "good")
                slot.evs[slot.evs.index(Ev(port, value))] = Ev(*reversed(replacements[place]))
            else:
                ev = Ev(port, self.reordered(value, self.format_of(slot)))
                self.controller.ev_profile(slot.made).set_state(ev, EvState(states[place]))

    def format_of(self, slot):
        return (
            self.slots["format", slot.values["format"]].values["mode"] if "format" in slot.values else "udp"
        )

    def reordered(self, value, form):
        """Between the API's bytes and the reference's, either way."""
        size = {"udp": 2, "structured": 4}.get(form, 0) if self.quirks.host_order else 0
        value = value.ljust(32, b"\0")
        return value[:size][::-1] + value[size:]

    def _make_ev(self, slot, values):
        require(UNPOPULATED not in slot.evs)
        events = bool(values["events"])
        if values["mode"] == "auto":
            return self.controller.create_ev_profile(EvProfile(EvFormat.UDP, EvMode.AUTO, events=events))
        form = self.online("format", values["format"]).values
        profile = EvProfile(
            EvFormat(form["mode"]),
            EvMode(values["mode"]),
            tuple(form["widths"]),
            tuple(EvField(*each) for each in values["fields"]),
            tuple(Ev(ev.port, self.reordered(ev.value, form["mode"])) for ev in slot.evs),
            values["count"],
            values["min_active"],
            events,
        )
        return self.controller.create_ev_profile(profile)

    def _make_cc(self, values):
        require(values["algorithm"] == "none" or (values["algorithm"] == "nscc" and "base_rtt" in values))
        if values["algorithm"] == "none":
            return self.controller.create_cc_profile(CcProfile("none"))
        times = {key: values[key] for key in ("base_rtt", "target_delay", "max_cwnd")}
        unit = values["adjust_bytes_threshold"] // 8 if self.quirks.nscc_in_packets else 1
        gains = {key: round(values[key] * unit) for key in ("eta", "fi")}
        return self.controller.create_cc_profile(
            CcProfile(**times, **gains, quick_adapt=not values["disable_qa"])
        )
