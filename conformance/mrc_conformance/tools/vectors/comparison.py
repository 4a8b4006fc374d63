"""Describes the differences between two sets of vectors, for a reviewer."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from mrc_conformance.vector_files.folder import VectorSet
from mrc_conformance.vector_files.spelling import Entry

_LONGEST_VALUE = 40
_MOST_DIFFERENCES = 4  # shown for one vector
_FOLLOWS_FROM_FIELDS = ("bytes", "icrc", "offsets")
_LAYOUTS_OF = {"ip": ("ipv4", "ipv6"), "outer": ("ipv6",), "inner_vlan": ("vlan",)}
Moves = dict[str, list[str]]  # by header layout, the fields whose position or width changed


def _place(field: Entry) -> str:
    byte, bit = divmod(field["bit"], 8)
    width = f"{field['width']} bit{'s' * (field['width'] != 1)}{', signed,' * field['signed']}"
    return f"{width} at byte {byte}" + (f", bit {bit} from the top" if bit else "")


def _layout_changes(old: Entry, new: Entry, moves: Moves) -> Iterator[str]:
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield f"{name} is {'new' if name in new else 'gone'}"
            continue
        before, after = old[name]["fields"], new[name]["fields"]
        for field in {**before, **after}:
            if before.get(field) != after.get(field):
                moves.setdefault(name, []).append(f"{name}.{field}")
                was, now = (_place(each[field]) if field in each else "absent" for each in (before, after))
                yield f"{name}.{field} was {was}; it is now {now}"
        for key in ("size", "basis", "source", "revision"):
            if old[name][key] != new[name][key]:
                yield f"{name}: its {key} was {old[name][key]}; it is now {new[name][key]}"


def _requirement_changes(old: Entry, new: Entry) -> Iterator[str]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if not before or not after:
            entry = before or new[name]
            yield f"{name} is {'gone' if before else 'new'} ({entry['level']}): {entry['statement']}"
            continue
        if before["level"] != after["level"]:
            yield f"{name} was {before['level']}; it is now {after['level']}"
        if before["statement"] != after["statement"]:
            yield f'{name} said "{before["statement"]}"; it now says "{after["statement"]}"'


def _reading_changes(old: Entry, new: Entry) -> Iterator[str]:
    def state(reading: Entry | None) -> str:
        if reading is None:
            return "absent"
        options = f" ({', '.join(reading['options'])})" * bool(reading["options"])
        return f"settled as {reading['settled']}" if reading["settled"] else f"open{options}"

    for name in {**old, **new}:
        if (was := state(old.get(name))) != (now := state(new.get(name))):
            yield f"{name} was {was}; it is now {now}"


def _variant_changes(old: Entry, new: Entry) -> Iterator[str]:
    yield from (
        f"{name} fails {', '.join(broken)}" for name, broken in new.items() if old.get(name) != broken
    )
    yield from (f"{name} passes again" for name in old if name not in new)


def _frame_differences(old: Entry, new: Entry, path: str, moves: Moves) -> Iterator[str]:
    """Yields the differences between two frames, by field. The bytes only follow from the fields."""
    own = [
        {key: value for key, value in each.items() if key not in _FOLLOWS_FROM_FIELDS} for each in (old, new)
    ]
    found = list(_members(own[0], own[1], path, moves))
    layouts = (layout for header in new["fields"] for layout in _LAYOUTS_OF.get(header, (header,)))
    moved = [field for layout in dict.fromkeys(layouts) for field in moves.get(layout, ())]
    if moved and old["bytes"] != new["bytes"]:
        yield f"the bytes follow {' and '.join(moved)}"
    elif not found:
        yield from (f"{path}{key} changed" for key in _FOLLOWS_FROM_FIELDS if old.get(key) != new.get(key))
    yield from found


def _members(old: Entry, new: Entry, path: str, moves: Moves) -> Iterator[str]:
    for key in {**old, **new}:
        if key in old and key in new:
            yield from _differences(old[key], new[key], path if key == "fields" else f"{path}{key}.", moves)
        else:
            yield f"{path}{key} is {'new' if key in new else 'gone'}"


def _differences(old: Any, new: Any, path: str, moves: Moves) -> Iterator[str]:
    # The JSON is compared because in Python True equals 1.
    if json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        is_frame = all("bytes" in each and isinstance(each.get("fields"), dict) for each in (old, new))
        yield from (_frame_differences if is_frame else _members)(old, new, path, moves)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path[:-1]}[{place}].", moves)
    else:
        was, now = json.dumps(old), json.dumps(new)
        yield f"{path[:-1]} " + (
            "changed" if max(len(was), len(now)) > _LONGEST_VALUE else f"was {was}; it is now {now}"
        )


def _folded(differences: Iterable[str]) -> list[str]:
    """Merges differences that vary only in a list index into one line, with [*] for the index."""
    alike: dict[str, set[str]] = {}
    for each in differences:
        alike.setdefault(re.sub(r"\[[0-9]+\]", "[*]", each), set()).add(each)
    return [starred if len(members) > 1 else min(members) for starred, members in alike.items()]


def _listed(heading: str, names: list[str]) -> Iterator[str]:
    if names:
        yield f"{heading} ({len(names)})"
        yield from (f"  {name}" for name in names)


def _vector_changes(old: dict[str, Entry], new: dict[str, Entry], moves: Moves) -> Iterator[str]:
    changed: dict[str, list[str]] = {}
    for name in (name for name in new if name in old):
        if found := _folded(_differences(old[name], new[name], "", moves)):
            more = f"; and {len(found) - _MOST_DIFFERENCES} more" * (len(found) > _MOST_DIFFERENCES)
            changed.setdefault("; ".join(found[:_MOST_DIFFERENCES]) + more, []).append(name)
    added, removed = ([name for name in one if name not in other] for one, other in ((new, old), (old, new)))
    yield from _listed("added", added)
    yield from _listed("removed", removed)
    for how, names in changed.items():
        yield from _listed(how, names)
    touched = (*added, *removed, *(name for names in changed.values() for name in names))
    if bearing := sorted({each for name in touched for each in (new.get(name) or old[name])["requirements"]}):
        yield from textwrap.wrap(f"They bear on {', '.join(bearing)}.", 100, break_on_hyphens=False)


def compared(old: VectorSet, new: VectorSet) -> list[str]:
    """Returns the differences as lines of text, or an empty list if the two sets are the same."""
    moves: Moves = {}

    def both(key: str) -> tuple[Entry, Entry]:
        return old.index.get(key, {}), new.index.get(key, {})

    was, now = old.index.get("revision"), new.index.get("revision")
    sections = {
        "Revision": [f"it was {was}; it is now {now}"] * (was != now),
        "Layouts": list(_layout_changes(*both("layouts"), moves)),
        "Requirements": list(_requirement_changes(*both("requirements"))),
        "Readings": list(_reading_changes(*both("readings"))),
        "Legal variants that would no longer pass": list(_variant_changes(*both("no_longer_passing"))),
        "Vectors": list(_vector_changes(old.by_id, new.by_id, moves)),
    }
    return [
        line
        for title, lines in sections.items()
        if lines
        for line in (title, *(f"  {each}" for each in lines))
    ]
