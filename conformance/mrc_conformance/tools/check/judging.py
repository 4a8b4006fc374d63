"""Reads the captures and judges their conversations, on several cores if the files are large."""

import multiprocessing
import os
import signal
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection

from mrc_conformance.capture.mirrors import Unwrapper, as_truncated
from mrc_conformance.capture.ordering import CaptureInfo, Merger, Place, Placed
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.judge.registry import all_rules
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tools.check.conversation import Conversation
from mrc_conformance.tools.check.endpoints import EndpointConversation
from mrc_conformance.tools.check.flow import Setting
from mrc_conformance.tools.check.frames import Fragment, FrameCounts, Survey
from mrc_conformance.tools.check.options import CaptureOptions
from mrc_conformance.tools.check.results import ConversationResult
from mrc_conformance.tools.check.routing import BEYOND_THE_LIMIT, Router
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.processes import cores
from mrc_spec.decode import FrameError
from mrc_spec.packets import Packet

SMALLEST_TO_SHARE = 2 << 20  # bytes; below this, more processes save nothing
MOST_PROCESSES = 8  # Each reads every frame, which soon outweighs its share of the judging.
_SURVEYED = 256
_UNREAD = FrameError("eth", 0, "it has not been decoded")


@dataclass
class Judgement:
    """What the judges made of the captures, before it is held against the captures' own faults."""

    options: CaptureOptions
    info: CaptureInfo
    counts: FrameCounts  # of the frames that belong to no conversation
    began: int = 0
    mirror_losses: int = 0
    conversations: list[ConversationResult] = field(default_factory=list)


class Share:
    """Judges one conversation in every `shares`."""

    def __init__(self, options: CaptureOptions, info: CaptureInfo, share: int = 0, shares: int = 1) -> None:
        self._options, self._info, self._share, self._shares = options, info, share, shares
        self._router, self._unwrapper = Router(options.ports), Unwrapper()
        self._conversations: dict[int, Conversation] = {}
        self._setting, self._survey = Setting(options, 0, 0), Survey()
        self.frames = self._last_time = 0

    def so_far(self) -> Judgement:
        """Returns the judgement of the frames up to now. More may follow."""
        return self._judgement([each.so_far() for each in self._conversations.values()])

    def conclude(self) -> Judgement:
        return self._judgement([each.conclude(self._last_time) for each in self._conversations.values()])

    def _judgement(self, results: list[ConversationResult]) -> Judgement:
        counts, began = self._router.counts, self._setting.began
        return Judgement(self._options, self._info, counts, began, self._unwrapper.lost, results)

    def take(self, batch: list[Placed], *, several_files: bool = False) -> list[Conversation]:
        """Judges the next frames, and returns the conversations that they were of."""
        if not self.frames:
            self._setting = Setting(self._options, batch[0][0], self._info.tick_ns)
            unwrapped = (Unwrapper().inner(CaptureRecord(*each[:3])) for each in batch[:_SURVEYED])
            self._survey = Survey.of(each.data for each in unwrapped)
        by_conversation: defaultdict[int, deque[Frame]] = defaultdict(deque)
        known = self._router.known
        cut_at, share, shares, rank = self._options.truncated_at, self._share, self._shares, self.frames
        for time, data, uncaptured, port, number, file in batch:
            rank += 1
            which = known(data)
            if which is None or cut_at:
                outer = CaptureRecord(time, data, uncaptured)
                record = self._unwrapper.inner(outer)
                _, data, uncaptured, _ = record = (
                    as_truncated(record) if cut_at and len(data) >= cut_at else record
                )
                if (which := known(data)) is None and (which := self._router.route(record)) is None:
                    continue
            if which % shares != share:
                continue
            if number != rank or several_files:
                place = Place(rank)
                place.file, place.number = file if several_files else None, number
                number = place
            by_conversation[which].append(Frame(number, time, port, False, data, _UNREAD, False, uncaptured))
        self.frames, self._last_time = rank, batch[-1][0]
        # One conversation at a time, its state stays in the processor's cache.
        for which, frames in by_conversation.items():
            (self._conversations.get(which) or self._open(which)).take(frames)
        return [self._conversations[which] for which in by_conversation]

    def _open(self, number: int) -> Conversation:
        if number == BEYOND_THE_LIMIT:
            kind: type[Conversation] = _Unsorted
        else:
            kind = EndpointConversation if self._router.addresses[number].is_of_endpoints else Conversation
        self._conversations[number] = kind(number, self._setting, self._survey)
        return self._conversations[number]


class _Unsorted(Conversation):
    """The frames of all the conversations beyond the limit. Each is judged by itself."""

    def _note_intact(
        self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None, *, acceptable: bool
    ) -> bool:
        self._counts.beyond_the_limit += 1
        self._judge_alone(frame, packet)
        return True

    def _note_cut(self, frame: Frame, packet: Fragment) -> None:
        self._note_intact(frame, packet, None, acceptable=True)


def _judge_a_share(
    sources: Sequence[CaptureSource],
    options: CaptureOptions,
    which: int,
    shares: int,
    on_progress: Callable[[int], None],
) -> Judgement:
    merger = Merger(sources)
    share = Share(options, merger.info, which, shares)
    try:
        for batch in merger.batches():
            share.take(batch, several_files=len(sources) > 1)
            on_progress(share.frames)
    except KeyboardInterrupt:
        merger.info.interrupted = True
    return share.conclude()


def default_processes(sources: Sequence[CaptureSource]) -> int:
    if (
        any(each.size is None for each in sources)
        or sum(each.size or 0 for each in sources) < SMALLEST_TO_SHARE
    ):
        return 1
    return min(cores(), MOST_PROCESSES)


def judge(
    sources: Sequence[CaptureSource],
    options: CaptureOptions,
    on_progress: Callable[[int], None],
    processes: int = 1,
) -> Judgement:
    """Judges the captures, calling `on_progress` at intervals with the frames read. Raises UsageError."""
    all_rules()  # before the fork, so that each process has them
    if any(each.size is None for each in sources):
        processes = 1  # A pipe can be read only once.
    with _helpers(sources, options, processes) as helpers:
        judgement = _judge_a_share(sources, options, 0, processes, on_progress)
        for process, pipe in helpers:
            if judgement.info.interrupted and process.pid and process.is_alive():
                os.kill(process.pid, signal.SIGUSR1)
            try:
                theirs = pipe.recv()
            except EOFError:
                raise UsageError("a process that judged part of the capture has died; try -n 1") from None
            except KeyboardInterrupt:
                judgement.info.interrupted = True
                break
            if isinstance(theirs, UsageError):
                raise theirs
            judgement.conversations += theirs
    judgement.conversations.sort(key=lambda each: each.number)
    return judgement


@contextmanager
def _helpers(
    sources: Sequence[CaptureSource], options: CaptureOptions, shares: int
) -> Iterator[list[tuple[multiprocessing.process.BaseProcess, Connection]]]:
    """Starts a process for each share but the first, and ends them all afterwards."""
    context, helpers = multiprocessing.get_context("fork"), []
    try:
        for share in range(1, shares):
            ours, theirs = context.Pipe(duplex=False)
            work = partial(_judge_a_share, sources, options, share, shares)
            process = context.Process(target=_help, args=(work, theirs), daemon=True)
            process.start()
            theirs.close()
            helpers.append((process, ours))
        yield helpers  # type: ignore[misc]
    finally:
        for process, pipe in helpers:
            process.kill()
            process.join()
            pipe.close()


def _help(work: Callable[[Callable[[int], None]], Judgement], pipe: Connection) -> None:
    """Runs in a helper. Only the first process hears the user, and it passes an interruption on."""
    parent = os.getppid()

    def stop_if_orphaned(frames: int) -> None:
        if os.getppid() != parent:
            os._exit(1)

    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    try:
        result: object = work(stop_if_orphaned).conversations
    except UsageError as error:
        result = error
    except KeyboardInterrupt:
        result = []
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    pipe.send(result)
