"""Converts an EV profile of the device protocol to the fields and values that the API takes."""

from __future__ import annotations

import sys
from functools import reduce
from operator import or_
from typing import NamedTuple

from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.device.protocol.schema import Message

VALUE_SIZE = 32
_CONTAINER = (32, 16, 16, 16, 16, 16, 16)  # the field widths of a uSID container in the F3216 format
_WORD_SIZES = {"udp": 2, "structured": 4}


class Layout(NamedTuple):
    widths: tuple[int, ...]
    fields: list[Message]
    values: dict[bytes, bytes]  # maps each EV as the tester gives it to the API's value


def api_value(value: bytes, form: str, *, host_order: bool) -> bytes:
    """Returns an EV as the API's 32 bytes.

    OCP's examples disagree on byte order. One reads the value from its first byte, and others store a C
    integer, which `host_order` selects.
    """
    if len(value) > VALUE_SIZE:
        raise CallRefused(f"an EV has at most {VALUE_SIZE} bytes")
    if host_order and form in _WORD_SIZES and sys.byteorder == "little":
        value = value.ljust(_WORD_SIZES[form], b"\0")[::-1]
    return value.ljust(VALUE_SIZE, b"\0")


def layout(request: Message, max_width: int) -> Layout:
    """Returns a profile's layout. A format that is too wide is left for the device to refuse (§9.4.3)."""
    values = [bytes.fromhex(ev["value"]) for ev in request.get("evs", ())]
    size = max(map(len, values), default=_WORD_SIZES.get(request["format"], 16))
    usual = _CONTAINER * -(-size // 16) if request["format"] == "srv6" else (16,) * (size // 2)
    widths = tuple(request.get("widths") or usual)
    if request.get("fields"):
        fields = [{"init": 0, "mask": 0, "min": 0, "max": 0, **field} for field in request["fields"]]
        return Layout(widths, fields, {value: value for value in values})
    return _from_wire_values(widths, values, max_width)


def _from_wire_values(widths: tuple[int, ...], values: list[bytes], max_width: int) -> Layout:
    """Derives fields from EVs that are given as they appear on the wire.

    Normally every bit comes from the EV. If the device's EVs are too narrow for that, only the bits that
    differ between the values do, and the rest become the fields' initial values.
    """
    total = sum(widths)
    numbers = {value: int.from_bytes(value, "big") << total >> 8 * len(value) for value in values}
    first = next(iter(numbers.values()), 0)
    differing = reduce(or_, (number ^ first for number in numbers.values()), 0)
    variable = differing if min(max_width or total, 8 * VALUE_SIZE) < total else (1 << total) - 1

    fields, left = [], total
    for width in widths:
        left -= width
        mask, init = (bits >> left & (1 << width) - 1 for bits in (variable, first & ~variable))
        fields.append(
            {"width": width, "init": init, "mask": mask, "min": 0, "max": (1 << bin(mask).count("1")) - 1}
        )

    places = [place for place in range(total) if variable >> place & 1]
    size = -(-len(places) // 8)
    packed = {
        value: (
            sum((number >> place & 1) << n for n, place in enumerate(places)) << 8 * size - len(places)
        ).to_bytes(size, "big")
        for value, number in numbers.items()
    }
    return Layout(widths, fields, packed)
