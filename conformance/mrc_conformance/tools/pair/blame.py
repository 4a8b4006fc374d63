"""Lays what went wrong under load at one device, where that can be proved. See docs/pair.md."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from mrc_conformance.capture.writer import pcapng
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.notation import describe
from mrc_conformance.judge.trace import Frame
from mrc_conformance.report.fabric_digest import duration
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_conformance.report.timeline import CAPTURE_ENDS, frame_line
from mrc_conformance.tools.pair import wire
from mrc_conformance.tools.pair.running import PairRun
from mrc_conformance.util.text import one_line
from mrc_spec.device import QpState, Status
from mrc_spec.packets import Packet

SEND_ORDER, PAYLOAD, IMMEDIATE = "MRC-6.2.1-1", "MRC-6.2.2.2-6", "MRC-6.2.2-1"
RECOVERY = "MRC-6.2.3-1"
DATA_FIRST, RECEIVE_ORDER, PLACEMENT = "MRC-6.3.2-2", "MRC-6.3.2-3", "MRC-6.3.2-4"
# A fault of the network can cause these. A flush and a refused post follow from another error.
_OF_THE_NETWORK = (Status.RETRY_EXCEEDED, Status.FLUSHED, "a refused", "asynchronous event fatal")
_LONGEST_TEXT = 80
_MOST = 0.9  # of the frames that a device receives come from its peer

# Stores a capture under a name that starts with the given stem, and returns that name if there is a folder.
Keep = Callable[[str, bytes], str | None]


@dataclass
class Troubles:
    """What went wrong and could not be laid at one device."""

    failures: list[str] = field(default_factory=list)  # The pair has failed.
    doubts: list[str] = field(default_factory=list)  # The network may be the cause.


def _said(error: Message, key: str) -> str:
    return one_line(error[key][:_LONGEST_TEXT])


class Direction:
    """One device's writes to the other, as a case for the requestor and a case for the responder."""

    def __init__(self, run: PairRun, side: int, keep: Keep, again: str, troubles: Troubles) -> None:
        self._run, self._side, self._keep, self._again, self._troubles = run, side, keep, again, troubles
        self._writer, self._target = run.devices[side], run.devices[1 - side]
        self._sent, self._received = run.tallies[side], run.tallies[1 - side]
        self.requestor, self.responder = (
            CaseResult(f"{role}/{device.name}", Verdict.PASS, [], attempts=1, finished=True)
            for role, device in (("requestor", self._writer), ("responder", self._target))
        )
        self._judge_the_order()
        self._judge_the_contents("bytes", PAYLOAD, PLACEMENT)
        self._judge_the_contents("immediate", IMMEDIATE, RECEIVE_ORDER)
        self._note_qp_errors()
        if run.drained:
            self._judge_stalls()
            self._note_the_unreceived()
        self._note_what_was_met()

    @cached_property
    def _mirrored(self) -> list[list[wire.Stream]]:
        """What each mirror shows. It takes a pass over the capture, so it is read only after trouble."""
        if not self._run.qps(self._side) or self._run.interrupted:
            return []
        return [wire.read(self._run, mirror, self._side) for mirror in self._run.mirrors]

    def _fail(
        self,
        case: CaseResult,
        requirement: str,
        message: str,
        expected: str,
        count: int,
        frame: Frame | None = None,
    ) -> None:
        finding = ReportedFinding(
            requirement, Verdict.FAIL, message, None, case.id, expected, count, again=self._again
        )
        if frame and isinstance(frame.content, Packet):
            finding.timeline = [frame_line(frame, describe(frame.content), CAPTURE_ENDS)]
            capture = pcapng([frame], {frame.number: f"{requirement}: {message}"})
            finding.evidence = self._keep(f"findings/{self._writer.label}.{requirement}", capture)
        case.findings.append(finding)

    def _leave_open(self, case: CaseResult, requirement: str, reason: str) -> None:
        case.requirements.append(requirement)
        case.reason = case.reason or reason

    def _errors(self, side: int, kind: str) -> tuple[list[Message], int]:
        """Returns the errors of this kind that an agent listed, and how many it counted."""
        tally = self._run.tallies[side]
        listed = [each for each in tally.errors if each["kind"] == kind]
        return listed, max(tally.latest["error_counts"].get(kind, 0), len(listed))

    def _where(self, error: Message) -> str:
        return f"message {error['message']} of connection {error['qp']}, at {duration(error['at_ns'])}"

    def _judge_the_order(self) -> None:
        """A work request's id never leaves its host, so only its own device can get it wrong."""
        for side, kind, case, requirement in (
            (self._side, "send_order", self.requestor, SEND_ORDER),
            (1 - self._side, "receive_order", self.responder, RECEIVE_ORDER),
        ):
            errors, count = self._errors(side, kind)
            if errors:
                first = errors[0]
                message = f"work request {_said(first, 'seen')} completed out of turn ({self._where(first)})"
                self._fail(case, requirement, message, f"work request {_said(first, 'expected')}", count)

    def _judge_the_contents(self, kind: str, of_the_writer: str, of_the_target: str) -> None:
        errors, count = self._errors(1 - self._side, kind)
        if late := [each for each in errors if each["seen"] == each["expected"]]:
            message = f"{self._where(late[0])} completed before its bytes were in memory"
            self._fail(self.responder, DATA_FIRST, message, "the data before the completion", len(late))
        if not (errors := [each for each in errors if each not in late]):
            return
        count -= len(late)
        streams = [stream for each in self._mirrored for stream in each]
        if misfits := [each.misfit for each in streams if each.misfit]:
            # A misdirected packet can spoil any message, so the target is not judged beside it.
            frame, difference, in_the_immediate = min(misfits, key=lambda each: each.frame.time)
            message = f"on the wire, and with a good iCRC, {difference}"
            times = max(sum(stream.misfits for stream in each) for each in self._mirrored)
            requirement = IMMEDIATE if in_the_immediate else PAYLOAD
            if all(each.requirement != requirement for each in self.requestor.findings):
                self._fail(self.requestor, requirement, message, "what was posted", times, frame)
            self._leave_open(self.responder, of_the_target, f"{self._writer.name} sent it wrong packets")
        elif proof := self._right_on_the_wire(errors):
            error, frame = proof
            message = f"{self._what(error)}, though its packet was right on the wire"
            self._fail(self.responder, of_the_target, message, _said(error, "expected"), count, frame)
        else:
            why = "the mirror does not show the whole packet" if self._run.mirrors else "it takes a mirror"
            reason = f"{self._what(errors[0])}; to say which device is at fault, {why}"
            self._troubles.failures.append(
                f"Wrong messages from {self._writer.name}: {count:,}. First, {reason}"
            )
            self._leave_open(self.requestor, of_the_writer, reason)
            self._leave_open(self.responder, of_the_target, reason)

    def _what(self, error: Message) -> str:
        if error["kind"] == "immediate":
            return f"{self._where(error)} completed with the immediate {_said(error, 'seen')}"
        found = f"{_said(error, 'seen')} at byte {error.get('offset', 0)}"
        return f"{self._where(error)} had {found} in {self._target.label}'s memory"

    def _right_on_the_wire(self, errors: list[Message]) -> tuple[Message, Frame] | None:
        """Returns an error whose packet was as posted.

        The mirror may have missed a wrong copy of it. So it takes two such errors, unless the mirror has the
        first transmission of every packet on that connection.
        """
        for streams in self._mirrored:
            shown = []
            for error in errors:
                stream = streams[error["qp"]]
                index = stream.index_of(error)
                if index is not None and (frame := stream.wanted[index]):
                    shown.append((error, frame))
                    if len(shown) > 1 or stream.seen == stream.packets:
                        return shown[0]
        return None

    def _note_qp_errors(self) -> None:
        errors, count = self._errors(self._side, "qp")
        count = max(count, sum(state != QpState.READY for state in self._sent.states))
        if not count:
            return
        unexplained = [each for each in errors if not each["seen"].startswith(_OF_THE_NETWORK)]
        first = next(iter(unexplained or errors), None)
        cause = f" The first had {_said(first, 'seen')} in {self._where(first)}." if first else ""
        text = f"QPs of {self._writer.name} in error: {count:,}.{cause}"
        if unexplained:
            self._troubles.failures.append(f"{text} `mrc compare` lists readings on which devices clash")
        else:
            self._troubles.doubts.append(f"{text} The network may have lost all their retries")

    def _judge_stalls(self) -> None:
        run, side = self._run, self._side
        if not (stalled := run.stalled(side)):
            return
        silent = {index: silence for index in stalled if (silence := self._silence(index))}
        if silent and run.new_qp_works[side]:
            index, silence = next(iter(silent.items()))
            counts = run.qps(side)[index][0]
            message = (
                f"connection {index} had {counts['posted'] - counts['completed']} incomplete messages and no "
                f"error, and {silence}, while a new QP worked"
            )
            self._fail(self.requestor, RECOVERY, message, "a retransmission, or an error", len(silent))
            return
        why = (
            "a new QP got nothing through either"
            if silent
            else "no counter or mirror shows that it was silent"
        )
        reason = f"{len(stalled):,} QPs of {self._writer.name} stalled with no error, but {why}"
        self._troubles.doubts.append(reason)
        self._leave_open(self.requestor, RECOVERY, reason)

    def _silence(self, index: int) -> str | None:
        """Returns what shows, if anything does, that a stalled QP was silent for longer than any timer."""
        run, side, tally = self._run, self._side, self._sent
        # Many NICs leave RDMA out of their interface's counters, or count one port only.
        packets = sum(each["bytes"] for each in self._received.samples) // run.usual.pmtu
        fewest = max(packets, tally.total("completed"), _MOST * (self._received.counted("received") or 0), 1)
        counts_rdma = (tally.counted("sent") or 0) >= fewest
        quiet_ns = run.ended_ns - tally.last_sent_ns
        if counts_rdma and quiet_ns > run.longest_silence_ns(side, tally.last_sent_ns):
            return f"by its counters the device sent nothing for {duration(quiet_ns)}"
        # A mirror may miss a path. Retries on that path would have run out by now, if their count is known.
        for mirror, streams in (
            zip(run.mirrors, self._mirrored, strict=False) if run.sets_retries(side) else ()
        ):
            stream = streams[index]
            if not mirror.ended_early and stream.last_ns is not None and 2 * stream.seen >= stream.packets:
                quiet_ns = run.ended_ns - stream.last_ns
                if quiet_ns > run.longest_silence_ns(side, stream.last_ns):
                    return f"by the mirror it sent nothing for {duration(quiet_ns)}"
        return None

    def _note_the_unreceived(self) -> None:
        if unreceived := self._run.unreceived(self._side):
            own, peer = self._run.qps(self._side)[unreceived[0]]
            reason = (
                f"On connection {unreceived[0]}, {self._writer.name} completed {own['completed']:,} messages "
                f"and {self._target.name} {peer['checked']:,} receives"
            )
            self._troubles.failures.append(reason)
            self._leave_open(self.responder, RECEIVE_ORDER, reason)

    def _note_what_was_met(self) -> None:
        counts = self._run.qps(self._side)
        had_bytes = any(sample["bytes"] for sample in self._received.samples)
        if any(own["completed"] > 1 for own, _ in counts):
            self.requestor.exercised.append(SEND_ORDER)
        if any(peer["checked"] > 1 for _, peer in counts):
            self.responder.exercised.append(RECEIVE_ORDER)
        if had_bytes:
            self.responder.exercised.append(PLACEMENT)
        # As in a run, this one takes a payload that needs a pad.
        streams = ((2 * n + self._side, peer["checked"]) for n, (_, peer) in enumerate(counts))
        if any(
            self._run.plan.message(n, k)[2] % 4 for n, checked in streams for k in range(min(checked, 256))
        ):
            self.requestor.exercised.append(PAYLOAD)
