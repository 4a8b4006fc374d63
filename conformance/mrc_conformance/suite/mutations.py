"""A change replaces parts of the reference with subclasses, or alters its configuration."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from mrc_conformance.judge import extensions
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.suite.variants.expected_warnings import EXPECTED_WARNINGS
from mrc_conformance.suite.variants.layer import LayerSettings
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import suggestion
from mrc_reference.config import Config
from mrc_reference.endpoint import Endpoint
from mrc_reference.framing import Framer
from mrc_reference.parts import Parts
from mrc_reference.switching.switch import Hardware, Switch, SwitchParts
from mrc_spec import catalogue
from mrc_spec.device import Part, Role
from mrc_spec.packets import Packet
from mrc_spec.switches import SwitchConfig

P = TypeVar("P", bound=Packet)
T = TypeVar("T")
_PARTS: dict[str, type] = {part.name: getattr(Parts, part.name) for part in fields(Parts)}
_PARTS["endpoint"] = Endpoint
_SWITCH_PARTS: dict[str, type] = {part.name: getattr(SwitchParts, part.name) for part in fields(SwitchParts)}
_SWITCH_PARTS["switch"] = Switch


@dataclass(frozen=True)
class Change:
    name: str
    description: str
    requirement: str | None  # the one that a fault breaks; None for a legal variant
    parts: tuple[type, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    profile: Mapping[str, Any] = field(default_factory=dict)  # what a lawful device's profile has to say
    deep: bool = False  # a fault that is left to exploration
    doubtful: bool = False  # a fault that only warns, because its requirement can be read to allow it
    never_with: tuple[str, ...] = ()  # variants that are lawful apart from this one, and not with it
    layer: LayerSettings | None = None  # what the hardware layer does around the device
    small_limits: bool = False  # below those that §11.1 recommends
    source: Callable[..., Any] | None = None  # the class or function that makes the change
    extension: str | None = None  # the name of the one that brings it

    @property
    def warns(self) -> tuple[str, ...]:
        """The requirements that a variant rightly draws a warning on."""
        return ("MRC-11.1-1",) if self.small_limits else EXPECTED_WARNINGS.get(self.name, ())

    @property
    def due(self) -> Verdict:
        """The verdict that a fault has to draw on its requirement."""
        binding = catalogue.requirements()[self.requirement or ""].level.binding
        return Verdict.FAIL if binding and not self.doubtful else Verdict.WARN

    @property
    def role(self) -> Role:
        of_a_switch = any(issubclass(part, tuple(_SWITCH_PARTS.values())) for part in self.parts)
        return Role.SWITCH if of_a_switch or "switch" in self.profile else Role.ENDPOINT


CHANGES: dict[str, Change] = {}
FAMILIES: dict[re.Pattern[str], Callable[[int], Change]] = {}  # variants with a seed in their name


def _add(change: Change) -> None:
    loading = extensions.being_loaded()
    if change.source and not change.source.__module__.startswith("mrc_conformance.") and loading:
        change = replace(change, extension=loading.name)
    elif change.source and extensions.owner_of(change.source):
        return  # pytest has imported a loaded file again.
    if change.name in CHANGES:
        raise ValueError(f"two faults or variants are named {change.name}")
    CHANGES[change.name] = change


def _register(name: str, requirement: str | None, **more: Any) -> Callable[[type[T]], type[T]]:
    def register(part: type[T]) -> type[T]:
        _add(Change(name, part.__doc__ or "", requirement, (part,), source=part, **more))
        return part

    return register


def also(name: str) -> Callable[[type[T]], type[T]]:
    """A further part of a change, as where a reading shows in both roles."""

    def register(part: type[T]) -> type[T]:
        CHANGES[name] = replace(CHANGES[name], parts=(*CHANGES[name].parts, part))
        return part

    return register


def configure(name: str, **config: Any) -> None:
    CHANGES[name] = replace(CHANGES[name], config=config)


def declare(name: str, **profile: Any) -> None:
    CHANGES[name] = replace(CHANGES[name], profile=profile)


def fault(name: str, requirement: str, *, doubtful: bool = False) -> Callable[[type[T]], type[T]]:
    return _register(name, requirement, doubtful=doubtful)


def deep_fault(name: str, requirement: str) -> Callable[[type[T]], type[T]]:
    return _register(name, requirement, deep=True)


def variant(name: str, never_with: tuple[str, ...] = ()) -> Callable[[type[T]], type[T]]:
    return _register(name, None, never_with=never_with)


def configured_fault(name: str, requirement: str, description: str, **config: Any) -> None:
    _add(Change(name, description, requirement, config=config))


def configured_variant(name: str, description: str, **config: Any) -> None:
    _add(Change(name, description, None, config=config))


def declared_variant(name: str, description: str, **profile: Any) -> None:
    _add(Change(name, description, None, profile=profile))


def layered_variant(name: str, description: str, habits: LayerSettings) -> None:
    _add(Change(name, description, None, layer=habits))


def leave_undeclared(name: str, *limits: str) -> None:
    CHANGES[name] = replace(
        CHANGES[name], layer=LayerSettings(late_calls=frozenset(), undeclared=frozenset(limits))
    )


def lacking(name: str, part: Part) -> None:
    layer = LayerSettings(late_calls=frozenset(), lacks=(part,))
    CHANGES[name] = replace(CHANGES[name], layer=layer)


def on_the_way_out(
    name: str, requirement: str | None, kind: type[P], *, doubtful: bool = False
) -> Callable[[Callable[[P], None]], None]:
    """A change whose framer edits each packet of one kind before it is built."""

    def register(edit: Callable[[P], None]) -> None:
        class Editing(Framer):
            def build(self, packet: Packet, udp_length: int | None) -> bytes:
                if isinstance(packet, kind):
                    edit(packet)
                return super().build(packet, udp_length)

        _add(Change(name, edit.__doc__ or "", requirement, (Editing,), doubtful=doubtful, source=edit))

    return register


def find(name: str, *, is_fault: bool | None = None) -> Change:
    known = {n: c for n, c in CHANGES.items() if is_fault in (None, c.requirement is not None)}
    for pattern, draw in () if is_fault else FAMILIES.items():
        if numbered := pattern.fullmatch(name):
            return draw(int(numbered[1]))
    if name not in known:
        kind = "fault" if is_fault else "variant"
        raise UsageError(
            f"there is no {kind} {name!r}{suggestion(name, known)}; `mrc agent --list` names them all"
        )
    return known[name]


def _replaced(originals: Mapping[str, type], changes: Sequence[Change]) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, original in originals.items():
        replacements = tuple(
            dict.fromkeys(part for change in changes for part in change.parts if issubclass(part, original))
        )
        if replacements:
            parts[name] = type(f"Changed{original.__name__}", replacements, {})
    return parts


def build_switch(config: SwitchConfig, hardware: Hardware, changes: Sequence[Change], seed: int) -> Switch:
    parts = _replaced(_SWITCH_PARTS, changes)
    kind: type[Switch] = parts.pop("switch", Switch)
    return kind(config, hardware, SwitchParts(**parts), seed)


def build_endpoint(config: Config, changes: Sequence[Change], seed: int) -> Endpoint:
    for change in changes:
        values = dict(change.config)
        values["capabilities"] = config.capabilities - values.pop("without", frozenset())
        config = replace(config, **values)
    parts = _replaced(_PARTS, changes)
    kind: type[Endpoint] = parts.pop("endpoint", Endpoint)
    return kind(config, Parts(**parts), seed)
