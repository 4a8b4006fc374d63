"""One revision of mrc.h and mrc_ctl.h, as ctypes structs and constants that are built from a measurement."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator
from typing import Any

from mrc_conformance.agents.libmrc import wanted
from mrc_conformance.agents.libmrc.wanted import name_of
from mrc_conformance.util.errors import UsageError

Measurement = dict[str, Any]  # as `probe.measure` gives it
NVIDIAS_EARLIER = (
    "it is NVIDIA's earlier mrc.h, or OCP's of 2024, which has EV arrays and no way to set or query a QP's "
    "window (MPR), so the tester could not know what is lawful"
)
_TYPES: dict[tuple[object, int], Any] = {
    **{(wanted.INTEGER, size): getattr(ctypes, f"c_uint{8 * size}") for size in (1, 2, 4, 8)},
    (wanted.FLOAT, 4): ctypes.c_float,
    (wanted.FLOAT, 8): ctypes.c_double,
    (wanted.POINTER, ctypes.sizeof(ctypes.c_void_p)): ctypes.c_void_p,
}


class CallRefused(Exception):
    """An operation that the agent or the device will not carry out."""


class Unfit(UsageError):
    """The agent cannot drive a library that has these headers."""


def _type_of(name: str, kinds: dict[str, str | int], measured: dict[str, Any]) -> Any:
    """Returns a flat struct with the members that the agent uses. The rest of it stays zero."""
    fields: list[tuple[str, Any]] = []
    end = 0
    for member, (_, offset, size) in sorted(measured["members"].items(), key=lambda each: each[1][1]):
        if offset < end:
            raise Unfit(f"{member} of struct {measured['tag']} overlaps another member")
        fields.append((f"before_{member}", ctypes.c_uint8 * (offset - end)))
        fields.append((member, _TYPES.get((kinds[member], size)) or ctypes.c_uint8 * size))
        end = offset + size
    fields.append(("after_all", ctypes.c_uint8 * (measured["size"] - end)))
    # With no __dict__, setting a member that this revision lacks is an error, and is not silently lost.
    return type(
        name, (ctypes.Structure,), {"__slots__": (), "_pack_": 1, "_layout_": "ms", "_fields_": fields}
    )


class Api:
    """`api["MRC_QP_MPR"]` is a constant, and `api.new("mrc_qp_attr", timeout=9)` a struct."""

    def __init__(self, measurement: Measurement, source: str) -> None:
        """`source` says where the measurement is from. Raises Unfit, with the cause."""
        self.source = source
        self.declared = frozenset(measurement["declared"])
        self.functions = frozenset(measurement["functions"])
        self.has_a_controller_header = measurement["no_controller"] is None
        self._constants: dict[str, int] = measurement["constants"]
        self._structs: dict[str, Any] = measurement["structs"]
        if cause := next(self._why_unfit(measurement), None):
            raise Unfit(cause)
        self._types = {
            name: _type_of(name, {name_of(each): kind for each, kind in members.items()}, self._structs[name])
            for entry, members in wanted.STRUCTS.items()
            if (name := name_of(entry)) in self._structs
        }
        lacking = next(self._lacking(wanted.OF_THE_CONTROLLER, wanted.CONTROLLER_CONSTANTS), None)
        self.no_controller: str | None = measurement["no_controller"] or (
            lacking and f"this revision's controller API is an earlier one: it has no {lacking}"
        )
        self.has_the_early_controller = self.has("MRC_CTL_EV_MODE_AUTO") and not any(
            self._lacking(wanted.OF_THE_EARLY_CONTROLLER, ())
        )

    def _lacking(self, structs: dict[str, dict[str, str | int]], constants: Iterable[str]) -> Iterator[str]:
        for entry, members in structs.items():
            if name_of(entry) not in self._structs:
                yield f"struct {name_of(entry)}"
            for member, kind in members.items():
                if not (
                    member.startswith(wanted.OPTIONAL) or self.has(f"{name_of(entry)}.{name_of(member)}")
                ):
                    what = f"{kind}-byte" if isinstance(kind, int) else kind
                    yield f"{what} {wanted.forms(member)[0]} in struct {name_of(entry)}"
        yield from (name_of(each) for each in constants if not self.has(name_of(each)))

    def _why_unfit(self, measurement: Measurement) -> Iterator[str]:
        if measurement["pointer"] != ctypes.sizeof(ctypes.c_void_p):
            yield f"its layouts are for {8 * measurement['pointer']}-bit pointers"
        if wanted.NVIDIAS_EARLIER in self.declared and not self.has("MRC_QP_MPR"):
            yield NVIDIAS_EARLIER
        yield from (
            f"it has no {each}" for each in self._lacking(wanted.OF_MRC_H, wanted.ESSENTIAL_CONSTANTS)
        )
        for name, prototype in wanted.ESSENTIAL_FUNCTIONS.items():
            if name not in self.functions:
                yield f"it has no {name} of the form {prototype}"
        if self.has("mrc_qp_attr.qp_state"):
            yield "it has a QP's state in both ibv_qp_attr and mrc_qp_attr, and does not say which counts"
        masks = {n: v for n, v in self._constants.items() if n.startswith("MRC_QP_") and "_CAP_" not in n}
        for name, value in masks.items():
            yield from (
                f"{name} and {other} are the same bit"
                for other in masks
                if masks[other] == value and other != name
            )

    def has(self, *names: str) -> bool:
        """Returns whether the revision has each constant, and each member given as `struct.member`."""
        parts = (name.partition(".") for name in names)
        return all(
            member in self._structs.get(name, {}).get("members", ()) if member else name in self._constants
            for name, _, member in parts
        )

    def __getitem__(self, constant: str) -> int:
        return self._constants[constant]

    def bits(self, prefix: str, *names: str) -> int:
        return sum(self[prefix + name] for name in names)

    def type(self, struct: str) -> Any:
        return self._types[struct]

    def new(self, struct: str, /, **members: Any) -> Any:
        made = self._types[struct]()
        for name, value in members.items():
            self.put(made, name, value)
        return made

    def put(self, struct: Any, member: str, value: object) -> None:
        if isinstance(value, bytes):
            getattr(struct, member)[: len(value)] = value
        else:
            setattr(struct, member, value)

    def array(self, struct: str, entries: Iterable[Any]) -> Any:
        listed = list(entries)
        return (self._types[struct] * len(listed))(*listed)

    @property
    def sets_retries(self) -> bool:
        return self.has("MRC_QP_RETRY_CNT", "mrc_qp_attr.linear_cnt", "mrc_qp_attr.exp_cnt")

    @property
    def negotiates(self) -> bool:
        """Whether it can tell of trim NACKs, dynamic MPR and service time, in the device and in its peer."""
        bits = [each for each in wanted.CONSTANTS if each.startswith(("MRC_QP_CAP", "MRC_DEVICE_CAP"))]
        return self.has("mrc_device_attr.cap", "mrc_qp_attr.cap", *bits)

    def not_offered(self) -> Iterator[tuple[str, str]]:
        """Yields what this revision gives the agent no means for, each with the cause."""
        if not self.negotiates:
            yield "trim_nack, dynamic_mpr, service_time", "this revision cannot negotiate them for both roles"
        if not self.sets_retries:
            yield "retry counts", "this revision has no linear and exponential counts"
