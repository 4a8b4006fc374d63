"""What the transcripts of a responder and of a requestor share."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mrc_conformance.judge import trace
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tester.case import NotExercised
from mrc_conformance.tester.requests import RequestPath
from mrc_conformance.tester.session import Session
from mrc_conformance.tester.transcripts.expectations import Expectations, call_in
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec.constants import ONLY_OPCODES, WRITE_OPCODES, PathMark
from mrc_spec.device import Part
from mrc_spec.packets import Packet


def pmtu_for(transcript: Entry, pmtus: Sequence[int]) -> int:
    """Returns the PMTU to play a transcript with: its own, if the device supports that.

    Otherwise any PMTU will do if every message is a single packet. If not, it raises NotExercised.
    """
    own: int = call_in(transcript["setup"], "connect_qp")["pmtu"]
    opcodes = {
        each["fields"]["bth"]["opcode"]
        for step in transcript["steps"]
        for each in (*step["inputs"], *step["outputs"])
    }
    if own in pmtus:
        return own
    if opcodes & WRITE_OPCODES <= ONLY_OPCODES:
        return pmtus[0]
    raise NotExercised(f"the transcript is for a PMTU of {own}")


def expectations_for(transcript: Entry, session: Session, route: RequestPath) -> Expectations:
    """Returns expectations that translate the transcript's DSCPs, QPN and addresses to this test bed's."""
    golden_qpn = call_in(transcript["setup"], "connect_qp")["peer_qpn"]
    names = {value: name for name, value in call_in(transcript["setup"], "hello")["dscp"].items()}
    tester, device = route.addresses()

    def translate(name: str, value: Any) -> list[Any]:
        if name == "ip.dscp":
            return [getattr(session.bench.profile.dscp, names[value])]
        if name == "seth.m" and value:
            return [PathMark.SKIP.value, PathMark.ALWAYS_SKIP.value]
        if name == "bth.dqp" and value == golden_qpn:
            return [route.own_qpn]
        return [{"ip.src": device.hex(), "ip.dst": tester.hex()}.get(name, value)]

    return Expectations(session.wire, translate)


def frames_since(session: Session, start: int) -> list[tuple[Frame, Packet]]:
    frames = session.wire.replies[start:]
    return [(each, each.content) for each in frames if isinstance(each.content, Packet) and not each.sentinel]


def expect_the_end(transcript: Entry, session: Session, expectations: Expectations) -> None:
    """Checks the final completions and QP state. Call it after an audit, which puts them in the trace."""

    def gist(completions: list[Entry]) -> list[tuple[int, str, int | None]]:
        return [(each["wr_id"], str(each["status"]), each.get("immediate")) for each in completions]

    events, final = session.wire.events, transcript["final"]
    completions = [asdict(each.completion) for each in events if isinstance(each, trace.Completed)]
    if Part.COMPLETIONS not in session.bench.declared.lacks:
        expectations.expect_outcome(final, "completions", gist(completions), gist)
    state = next(each.state for each in reversed(events) if isinstance(each, trace.StateRead))
    expectations.expect_outcome(final, "qp_state", state.value)
