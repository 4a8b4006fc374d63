"""Tells a frame whose sender computed the iCRC wrongly from one that was damaged on its way.

Nothing in a damaged frame can be trusted. A frame with a miscomputed iCRC is as it was sent, so its other
faults count.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from mrc_conformance.judge.trace import Frame
from mrc_spec.icrc_mistakes import Icrc, Mistake
from mrc_spec.packets import Packet

# Frames are held back this far, so that a sender's first wrong iCRC is judged by those that follow it.
_LOOK_AHEAD = 1024
_MOST_SENDERS = 1 << 15
_WRONG_FOR_EACH_RIGHT = 4
_MOST_SEARCHES = 64  # per sender, since each search tries every known mistake


@dataclass(slots=True, eq=False)
class Miscomputed(Frame):
    """A frame whose sender computed its iCRC wrongly."""

    mutual: bool = False  # Both ends usually get the iCRC wrong, so the receiver may well accept it.


def is_as_sent(frame: Frame, packet: Packet) -> bool:
    """Returns whether nothing shows the frame to have been damaged on its way."""
    return packet.icrc_ok is not False or type(frame) is Miscomputed


def is_acceptable(frame: Frame, packet: Packet) -> bool:
    """Returns whether the frame's iCRC can be taken to pass its receiver's check."""
    return packet.icrc_ok is not False or (type(frame) is Miscomputed and frame.mutual)


@dataclass(slots=True)
class _Sender:
    right: int = 0
    wrong: int = 0
    mistake: Mistake | None = None  # the last that explained one of its frames
    searches: int = 0

    @property
    def is_seldom_right(self) -> bool:
        """Whether the great majority of the sender's iCRCs are wrong.

        A mistake can give the right value by chance, as when the four bytes read the same both ways.
        """
        return self.wrong > _WRONG_FOR_EACH_RIGHT * self.right

    def explains(self, frame: Frame) -> bool:
        """Returns whether a known mistake gives the frame's iCRC."""
        icrc = Icrc(frame.data)
        if self.mistake and icrc.under(self.mistake) == icrc.found:
            return True
        if self.searches >= _MOST_SEARCHES:
            return False
        self.searches += 1
        mistakes = icrc.mistakes()
        self.mistake = mistakes[0] if mistakes else self.mistake
        return bool(mistakes)


def with_miscomputed_marked(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yields the frames in order, each as a Miscomputed if its sender is to blame for a wrong iCRC."""
    senders: dict[bytes, _Sender] = {}
    ahead: deque[Frame] = deque()
    for frame in frames:
        packet: Packet = frame.content  # type: ignore[assignment]  # a cast would cost a call for each frame
        if (right := packet.icrc_ok) is not None:
            sender = senders.get(packet.envelope.ip.src)
            if sender is None:
                sender = _Sender()
                if len(senders) < _MOST_SENDERS:
                    senders[packet.envelope.ip.src] = sender
            if right:
                sender.right += 1
            else:
                sender.wrong += 1
        if right is not False and not ahead:
            yield frame  # Nothing is held back until the first wrong iCRC.
            continue
        ahead.append(frame)
        if len(ahead) > _LOOK_AHEAD:
            yield _marked(ahead.popleft(), senders)
    for frame in ahead:
        yield _marked(frame, senders)


def _marked(frame: Frame, senders: dict[bytes, _Sender]) -> Frame:
    packet = cast(Packet, frame.content)
    if packet.icrc_ok is not False or not (sender := senders.get(packet.envelope.ip.src)):
        return frame
    # Damage does not strike nearly every frame, and does not give the value that a known mistake does.
    habitual = sender.wrong > 1 and sender.is_seldom_right
    if not (habitual or sender.explains(frame)):
        return frame
    receiver = senders.get(packet.envelope.ip.dst)
    mutual = sender.is_seldom_right and receiver is not None and receiver.is_seldom_right
    return Miscomputed(
        frame.number,
        frame.time,
        frame.port,
        frame.from_device,
        frame.data,
        packet,
        False,
        frame.uncaptured,
        mutual,
    )
