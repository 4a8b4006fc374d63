"""The EVs of automatic, explicit and generated profiles (§9.4), and how each goes into a packet."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

from mrc_reference.config import Config, Refused
from mrc_spec.evs import Ev, EvFormat, EvMode, EvProfile, EvState

AUTOMATIC_EVS = 128  # more gain little (§11.2.1)
_EPHEMERAL_PORTS = range(0xC000, 0x10000)


@dataclass(frozen=True, slots=True, eq=False)
class Path:
    """An EV, and the header fields that carry it (MRC-7.4.3-1, MRC-7.4.3-2)."""

    ev: Ev
    sport: int
    label: int
    segments: bytes = b""  # under SRv6: the outer destination, then what the SRH is to hold


def path_of(ev: Ev, expanded: bytes, form: EvFormat, number: int = 0) -> Path:
    if form is EvFormat.SRV6:
        # The switches shift the address away, so the port and label name the EV for the feedback.
        sport = _EPHEMERAL_PORTS[number]
        return Path(ev, sport, sport, expanded)
    return Path(ev, int.from_bytes(expanded[-2:]), int.from_bytes(expanded[:2]))


class Profile:
    """A set of EVs that QPs share. Each QP has its own `Selector`, and so its own view of which work."""

    def __init__(self, profile_id: int, settings: EvProfile, config: Config, random: Random) -> None:
        self.id = profile_id
        self.settings = settings
        self.config = config
        self.random = random
        self.denied: set[Ev] = set()
        self.check()

    def check(self) -> None:
        settings = self.settings
        try:
            settings.check()
        except ValueError as error:
            raise Refused(str(error)) from None
        if max(len(settings.evs), settings.count) > self.config.max_evs:
            raise Refused(f"a profile holds {self.config.max_evs} EVs at most")
        if strange := {ev.port for ev in settings.evs} - self.config.links.keys():
            raise Refused(f"there is no port {min(strange)}")
        if settings.mode is EvMode.AUTO and settings.format is not EvFormat.UDP:
            raise Refused("source routes cannot be chosen automatically; use the udp format")

    @cached_property
    def paths(self) -> list[Path]:
        form = self.settings.format
        return [path_of(ev, self.expand(ev.value), form, number) for number, ev in enumerate(self.evs())]

    def expand(self, value: bytes) -> bytes:
        return value if self.settings.mode is EvMode.AUTO else self.settings.expand(value)

    def evs(self) -> list[Ev]:
        settings, ports = self.settings, self.config.planes
        if settings.mode is EvMode.EXPLICIT:
            return list(settings.evs)
        if settings.mode is EvMode.AUTO:
            count = min(AUTOMATIC_EVS, self.config.max_evs)
            values = [sport.to_bytes(2) for sport in self.random.sample(_EPHEMERAL_PORTS, count)]
        else:
            values = self.generate()
        return [Ev(ports[number % len(ports)], value) for number, value in enumerate(values)]

    def generate(self) -> list[bytes]:
        """Draws values within the fields' ranges (MRC-9.4.3-1). They repeat only if too few are found."""
        settings = self.settings
        values: dict[bytes, None] = {}
        for _ in range(16 * settings.count):
            values[settings.pack([self.random.randint(f.min, f.max) for f in settings.fields])] = None
            if len(values) == settings.count:
                break
        distinct = list(values)
        return [distinct[number % len(distinct)] for number in range(settings.count)]

    def set_state(self, ev: Ev, state: EvState) -> None:
        if all(path.ev != ev for path in self.paths):
            raise Refused(f"the profile has no EV {ev.value.hex()} on port {ev.port}")
        if state is EvState.DENIED:
            self.denied.add(ev)
        else:
            self.denied.discard(ev)
