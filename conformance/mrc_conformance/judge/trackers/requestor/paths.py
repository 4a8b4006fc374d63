"""Which EV each packet took, and how a QP has spread its packets."""

from collections import Counter

from mrc_conformance.judge.trace import Connected
from mrc_spec.evs import SEGMENT_SIZE, Ev, EvFormat, EvMode
from mrc_spec.packets import Envelope

OPENING = 8  # how many of each QP's first EVs are kept, to compare QPs
_ROTATIONS_TO_KNOW = 4
_MOST_IDENTIFIED = 4096


def segment_list(envelope: Envelope) -> list[bytes]:
    count = envelope.srh.last_entry + 1 if envelope.srh else 0
    return [envelope.segments[n * SEGMENT_SIZE :][:SEGMENT_SIZE] for n in range(count)]


def on_wire(envelope: Envelope, form: EvFormat | None, order: str = "label_high") -> bytes:
    """Returns a packet's EV as a profile of that format would list it.

    An SRH that only repeats the destination address adds nothing to the EV.
    """
    if envelope.outer:
        final = segment_list(envelope)[:1]
        return b"".join(dict.fromkeys([envelope.outer.dst, *final]))
    port, label = envelope.udp.sport.to_bytes(2), (envelope.flow_label & 0xFFFF).to_bytes(2)
    if form is EvFormat.UDP:
        return port
    return label + port if order == "label_high" else port + label


class Paths:
    """The EVs of one QP's profile, and how often the QP has used each."""

    def __init__(self, connected: Connected) -> None:
        self.profile = profile = connected.ev_profile
        self.format = profile.format if profile and profile.mode is not EvMode.AUTO else None
        self.listed = profile.evs if profile else ()  # empty unless the profile lists its EVs
        self.listed_set = frozenset(self.listed)
        self.further_containers: dict[bytes, set[bytes]] = {}  # keyed by an SRv6 EV's first container
        # The counts from here on are of first transmissions only.
        self.uses: Counter[Ev] = Counter()
        self.total = 0
        self.last_use: dict[Ev, int] = {}  # `total` at the time
        self.last_new = 0  # `total` when an EV was last used for the first time
        self.opening: list[Ev] = []
        self.ports: set[int] = set()
        self.sports: set[int] = set()
        self.labels: set[int] = set()
        self.varies_in_a_message = False
        self.undisturbed = True  # nothing has given the device a reason to leave an EV
        self._ipv4 = len(connected.attributes.local_address) == 4
        self._identified: dict[object, Ev] = {}
        self._owners: dict[bytes, list[Ev]] = {}
        for ev in self.listed:
            expanded = profile.expand(ev.value) if profile else ev.value
            self._owners.setdefault(self._comparable(expanded), []).append(ev)
            self.further_containers.setdefault(expanded[:SEGMENT_SIZE], set()).add(expanded[SEGMENT_SIZE:])

    def _comparable(self, expanded: bytes) -> bytes:
        first, second = expanded[:SEGMENT_SIZE], expanded[SEGMENT_SIZE:]
        if self.format is EvFormat.STRUCTURED and self._ipv4:
            return bytes(2) + expanded[2:]
        return first if second == first or not any(second) else expanded

    def orders_that_fit(self, envelope: Envelope) -> set[str]:
        """Returns the options of reading R4 under which the packet carries a listed EV."""
        return {o for o in ("label_high", "port_high") if on_wire(envelope, self.format, o) in self._owners}

    def listed_as(self, envelope: Envelope, port: int) -> Ev | None:
        for order in ("label_high", "port_high"):
            if owners := self._owners.get(on_wire(envelope, self.format, order)):
                return next((ev for ev in owners if ev.port == port), owners[0])
        return None

    def identify(self, envelope: Envelope, port: int) -> Ev:
        key = (
            port,
            envelope.udp.sport,
            envelope.flow_label,
            envelope.outer and envelope.outer.dst,
            envelope.segments,
        )
        if key not in self._identified:
            if len(self._identified) > _MOST_IDENTIFIED:
                self._identified.clear()
            self._identified[key] = self.listed_as(envelope, port) or Ev(port, on_wire(envelope, self.format))
        return self._identified[key]

    def note(self, path: Ev, envelope: Envelope, port: int) -> None:
        self.total += 1
        if path not in self.uses:
            self.last_new = self.total
        self.uses[path] += 1
        self.last_use[path] = self.total
        if len(self.opening) < OPENING:
            self.opening.append(path)
        self.ports.add(port)
        self.sports.add(envelope.udp.sport)
        self.labels.add(envelope.flow_label)

    @property
    def evs_in_use(self) -> list[Ev]:
        """The EVs in use, or an empty list while new ones are still appearing."""
        complete = self.listed and len(self.uses) >= len(self.listed)
        settled = self.total - self.last_new >= _ROTATIONS_TO_KNOW * max(len(self.uses), OPENING)
        return list(self.uses) if complete or settled else []

    def share_of(self, paths: frozenset[Ev]) -> float:
        among = set(self.uses or self.listed)
        return len(paths & among) / len(among) if among else 0
