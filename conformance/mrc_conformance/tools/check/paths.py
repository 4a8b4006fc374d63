"""Counts a connection's traffic and trouble by path, to answer the question which path is bad."""

from collections import Counter
from dataclasses import dataclass, field
from ipaddress import ip_address
from statistics import median

from mrc_conformance.judge.trace import Frame
from mrc_conformance.report.model import AbsenceEntry, PathEntry, PercentilesSection
from mrc_spec.headers import Ipv6
from mrc_spec.packets import Packet

MOST_PATHS = 4096
_ROTATIONS_TO_BE_ABSENT = 16  # Even a random choice of paths seldom leaves one out for so long.
_MOST_ABSENCES = 16
_SIGNIFICANT_BITS = 6  # of a round trip, so that a path's histogram stays small
_MOST_SAMPLES = 256

# The plane, UDP source port, flow label and SRv6 destination.
PathKey = tuple[int, int, int, bytes | None]


def path_of(frame: Frame, packet: Packet) -> PathKey:
    envelope = packet.envelope
    ip, outer = envelope.ip, envelope.outer
    return (
        frame.port,
        envelope.udp.sport,
        ip.flow_label if type(ip) is Ipv6 else 0,
        outer.dst if outer else None,
    )


@dataclass(slots=True, eq=False)
class Path:
    key: PathKey
    last_time: int
    last_turn: int  # the connection's count of packets when it last carried one
    packets: int = 0
    lost: int = 0
    trimmed: int = 0
    marked: int = 0
    behind: int = 0  # the sum of the PSNs by which its first transmissions came behind the highest
    round_trips: dict[int, int] = field(default_factory=dict)  # a count for each time, rounded down
    absences: list[AbsenceEntry] = field(default_factory=list)

    def note_round_trip(self, elapsed: int) -> None:
        shift = (elapsed >> _SIGNIFICANT_BITS).bit_length()
        rounded = elapsed >> shift << shift
        self.round_trips[rounded] = self.round_trips.get(rounded, 0) + 1


@dataclass(slots=True)
class History:
    """A connection's progress and trouble over time, in a bounded number of steps."""

    step_ns: int = 1000
    due: int = 0
    samples: list[tuple[int, int, int]] = field(default_factory=list)  # time, payload bytes and highest index
    trouble: Counter[tuple[PathKey, int]] = field(default_factory=Counter)  # by path and time

    def sample(self, time: int, payload_bytes: int, top: int) -> None:
        self.samples.append((time, payload_bytes, top))
        if len(self.samples) > _MOST_SAMPLES:
            del self.samples[1::2]
            self.step_ns = max(2 * self.step_ns, (time - self.samples[0][0]) // _MOST_SAMPLES)
            earlier, self.trouble = self.trouble, Counter()
            for (path, at), count in earlier.items():
                self.note_trouble(path, at, count)
        self.due = time + self.step_ns

    def note_trouble(self, path: PathKey, time: int, count: int = 1) -> None:
        self.trouble[path, time - time % self.step_ns] += count


class PathCounts:
    def __init__(self) -> None:
        self.by_key: dict[PathKey, Path] = {}
        self.history = History()
        self.unlisted_packets = 0
        self.unseen_losses = 0  # retransmissions of which the capture holds no earlier copy
        self._turns = 0

    def note_packet(self, key: PathKey, time: int) -> Path:
        self._turns = turn = self._turns + 1
        path = self.by_key.get(key)
        if path is None:
            path = Path(key, time, turn)
            if len(self.by_key) < MOST_PATHS:
                self.by_key[key] = path
            else:
                self.unlisted_packets += 1
        elif turn - path.last_turn > _ROTATIONS_TO_BE_ABSENT * len(self.by_key):
            self._note_absence(path, time)
        path.packets += 1
        path.last_time, path.last_turn = time, turn
        return path

    def _note_absence(self, path: Path, back: int | None) -> None:
        if len(path.absences) < _MOST_ABSENCES:
            path.absences.append({"left_ns": path.last_time, "back_ns": back})

    def entries(self, began: int) -> list[PathEntry]:
        """Returns an entry for each path, with times from `began`. Call it once, at the connection's end."""
        paths = list(self.by_key.values())
        for path in paths:
            if self._turns - path.last_turn > _ROTATIONS_TO_BE_ABSENT * len(paths):
                self._note_absence(path, None)
        percentiles = [_percentiles(path.round_trips) for path in paths]
        usual = _Usual(paths, percentiles, self.unseen_losses)
        return [_entry(*each, usual, began) for each in zip(paths, percentiles, strict=True)]


def _percentiles(round_trips: dict[int, int]) -> PercentilesSection | None:
    if not round_trips:
        return None
    samples, times = sum(round_trips.values()), sorted(round_trips)

    def percentile(share: float) -> int:
        below = 0
        for time in times:
            below += round_trips[time]
            if below >= share * samples:
                break
        return time

    return {
        "samples": samples,
        "p50": percentile(0.5),
        "p90": percentile(0.9),
        "p99": percentile(0.99),
        "max": times[-1],
    }


class _Usual:
    """What is usual among a connection's paths, so that each can be weighed against it."""

    def __init__(self, paths: list[Path], rtts: list[PercentilesSection | None], unseen_losses: int) -> None:
        self._paths, self._unseen_losses = len(paths), unseen_losses
        self._rtt = median([each["p50"] for each in rtts if each] or [0])
        self._packets = median([path.packets for path in paths] or [0])
        self._behind = median([path.behind / path.packets for path in paths] or [0])
        self._shortfall = sum(map(self._shortfall_of, paths))

    def _shortfall_of(self, path: Path) -> float:
        return max(self._packets - path.packets, 0)

    def severity_of(self, path: Path, rtt: PercentilesSection | None) -> float:
        """Weighs a path's trouble. The added counts keep a path with one unlucky packet from leading."""
        # A packet that was lost before the tap names no path, but leaves its path short of packets.
        maybe_lost = self._shortfall_of(path) * min(self._unseen_losses / (self._shortfall or 1), 1)
        trouble = (4 * path.lost + maybe_lost + path.trimmed + path.marked / 4) / (path.packets + 8)
        if rtt and self._rtt:
            trouble += max(rtt["p50"] / self._rtt - 1, 0) / 4 * rtt["samples"] / (rtt["samples"] + 4)
        later = max(path.behind - self._behind * path.packets, 0) / (path.packets + 8)
        trouble += later / (later + self._behind + self._paths) / 32  # It is less sure than a round trip.
        return round(trouble + bool(path.absences) / 8, 4)


def _entry(path: Path, rtt: PercentilesSection | None, usual: _Usual, began: int) -> PathEntry:
    plane, port, label, usids = path.key
    return {
        "connection": 0,
        "ev": ev_name(path.key),
        "plane": plane,
        "udp_source_port": port,
        "flow_label": label,
        "usids": str(ip_address(usids)) if usids else None,
        "packets": path.packets,
        "lost": path.lost,
        "trimmed": path.trimmed,
        "marked": path.marked,
        "behind": round(path.behind / path.packets, 1),
        "rtt_ns": rtt,
        "out_of_use": [
            {"left_ns": each["left_ns"] - began, "back_ns": each["back_ns"] and each["back_ns"] - began}
            for each in path.absences
        ],
        "severity": usual.severity_of(path, rtt),
    }


def ev_name(key: PathKey) -> str:
    """Returns the EV in hex, as an EV profile would list it."""
    _, port, label, usids = key
    if usids:
        return usids.hex()
    return f"{port:04x}" if label & 0xFFFF in (0, port) else f"{label & 0xFFFF:04x}{port:04x}"
