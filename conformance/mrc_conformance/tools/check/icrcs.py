"""Works out why a frame's iCRC is wrong, since only one of the reasons is its sender's fault."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto

from mrc_conformance.capture.mirrors import outermost_ip
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tools.check.frames import Fragment
from mrc_spec.checksums import ICRC_SIZE, ends_in_its_icrc, internet_checksum
from mrc_spec.decode import FrameError, ip_offsets
from mrc_spec.headers import IPV4
from mrc_spec.icrc_mistakes import Icrc, Mistake
from mrc_spec.packets import Packet

_HABIT = 3  # frames of one kind
_WRONG_FOR_EACH_RIGHT = 4
_MOST_SEARCHES = 8  # since each tries every known mistake


class Cause(Enum):
    DAMAGE = auto()  # Nothing in the frame can be trusted.
    UNFILLED = auto()  # The sender's sniffer saw it before the iCRC was filled in.
    MISTAKE = auto()  # A known mistake gives this value.
    HABIT = auto()  # Nearly every frame of its kind is wrong.
    NONE = auto()  # The frame is malformed, and its iCRC shows that it was sent so.


def is_suspect(packet: Packet) -> bool:
    return packet.icrc_ok is False or (type(packet) is Fragment and isinstance(packet.whole, FrameError))


def _kind(frame: Frame) -> tuple[int, int, bool]:
    assert isinstance(frame.content, Packet)
    bth = frame.content.bth
    return bth.opcode, bth.rtx, bth.pad != 0


def _is_wrong_alike(other: Frame, frame: Frame) -> bool:
    """Returns whether the other is malformed like this one, or has a wrong iCRC that is not blank."""
    if not isinstance(other.content, Packet) or not is_suspect(other.content):
        return False
    if type(other.content) is Fragment or type(frame.content) is Fragment:
        return type(other.content) is type(frame.content)
    return any(Icrc(other.data).found)


class IcrcHistory:
    """The wrong iCRCs of one sender in one conversation."""

    def __init__(self) -> None:
        self.has_right_ones = False
        self.blank_ones = 0
        self._wrong: Counter[object] = Counter()
        self._habits: set[object] = set()
        self._mistake: Mistake | None = None
        self._searches = 0
        self._filler = bytes(ICRC_SIZE)

    def cause(self, frame: Frame, ahead: Iterable[Frame] | None) -> Cause | None:
        """Returns None if it takes the frames `ahead` to tell, and they are not given."""
        if type(frame.content) is Fragment:
            if _ends_in_its_icrc(frame.data):
                return Cause.NONE
        elif (icrc := Icrc(frame.data)).found in (self._filler, bytes(ICRC_SIZE)):
            self.blank_ones += 1
            return Cause.UNFILLED
        elif self._is_explained(icrc):
            return Cause.MISTAKE
        if _kind(frame) in self._habits:
            return Cause.HABIT
        if ahead is None:
            return None
        return self._by_its_kind(frame, [each for each in ahead if each.from_device == frame.from_device])

    def _by_its_kind(self, frame: Frame, later: list[Frame]) -> Cause:
        """Damage does not strike nearly every frame, of the sender or of one kind."""
        kind = _kind(frame)
        self._wrong[kind] += 1
        for alike, before in (
            (later, self._wrong.total()),
            ([e for e in later if _kind(e) == kind], self._wrong[kind]),
        ):
            wrong = [each for each in alike if _is_wrong_alike(each, frame)]
            right = len(alike) - len(wrong)
            # With none ahead to compare, only a sender that has never been right can have a habit.
            enough = before + len(wrong) >= _HABIT and (
                len(wrong) >= _HABIT - 1 or not (self.has_right_ones or self.blank_ones)
            )
            if enough and len(wrong) + 1 > _WRONG_FOR_EACH_RIGHT * right:
                if type(frame.content) is Fragment:
                    self._habits.add(kind)
                    return Cause.HABIT
                found = Icrc(frame.data).found
                others = [
                    each for each in wrong if type(each.content) is not Fragment and each.data != frame.data
                ]
                if others and all(Icrc(each.data).found == found for each in others):
                    self._filler = found
                    return Cause.UNFILLED
                self._habits.add(kind)
                return Cause.HABIT
        return Cause.DAMAGE

    def _is_explained(self, icrc: Icrc) -> bool:
        if self._mistake and icrc.under(self._mistake) == icrc.found:
            return True
        if self._searches >= _MOST_SEARCHES:
            return False
        self._searches += 1
        mistakes = icrc.mistakes()
        self._mistake = mistakes[0] if mistakes else self._mistake
        return bool(mistakes)


def _ends_in_its_icrc(data: bytes) -> bool:
    """Checks a frame that cannot be decoded. The iCRC leaves out the IPv4 checksum and an outer header."""
    (envelope, _, start), outer = ip_offsets(data), outermost_ip(data)
    assert outer
    if outer.end > len(data) or not ends_in_its_icrc(data, start, outer.end, envelope.ip.version):
        return False
    return envelope.ip.version == 6 or not internet_checksum(data[start : start + IPV4.size])
