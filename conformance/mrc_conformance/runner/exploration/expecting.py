"""A story's `expect` step, by which a team states what its own device must do."""

from collections.abc import Mapping
from typing import Any

from mrc_conformance.judge import trace
from mrc_conformance.judge.extensions import private_requirement
from mrc_conformance.tester import RequestorPeer, ResponderPeer
from mrc_conformance.util import typed_yaml as typed
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, NackReason
from mrc_spec.device import Part, QpState, Status
from mrc_spec.packets import Ack, EndpointResponse, Nack, Packet, Probe, Sack, Write

EXPECT = "expect"
REQUIREMENT = private_requirement(
    "stories", "STORY-1", "MUST", "any", "The device does what the story's expect steps say.", ()
)
_KINDS = {Sack: "sack", Nack: "nack", Write: "write", Probe: "probe", EndpointResponse: "endpoint_response"}
_KIND = typed.choice([*_KINDS.values(), "ack", "nak"])
_OF_A_PACKET = ("psn", "cack", "reason", "rtx")


def _offset(value: typed.Value) -> int:
    what = "a PSN, counted from the story's first, or -1 for the one before it"
    return -1 if value.text(what) == "-1" else typed.integer(0, psn.MODULUS // 2 - 1)(value)


_FIELDS = typed.mapping(
    {
        "sent": _KIND,
        "not_sent": _KIND,
        "psn": _offset,
        "cack": _offset,
        "reason": typed.choice([each.name.lower() for each in NackReason]),
        "rtx": typed.boolean,
        "state": typed.choice(QpState),
        "completions": typed.integer(0, 1 << 16),
    },
    never_blank=("sent", "not_sent", *_OF_A_PACKET, "state", "completions"),
)


def parse(value: typed.Value) -> dict[str, Any]:
    fields = {} if value.blank else _FIELDS(value)
    kinds = [fields[key] for key in ("sent", "not_sent") if key in fields]
    if not fields or len(kinds) > 1 or (not kinds and fields.keys() & _OF_A_PACKET):
        value.expected("one of sent and not_sent, with the packet's fields; or state, or completions")
    # A field that the packet lacks would match nothing, and `not_sent` could then never fail.
    for key, kind in (("cack", "sack"), ("reason", "nack")):
        if key in fields and kinds != [kind]:
            value.fail(f"{key}: only a {kind} has it")
    if "psn" in fields and kinds[0] in ("probe", "endpoint_response"):
        value.fail(f"psn: a {kinds[0]} has none")
    return fields


def _described(packet: Packet, first_psn: int) -> dict[str, Any]:
    fields: dict[str, Any] = {"kind": _KINDS.get(type(packet)), "rtx": bool(packet.bth.rtx)}
    fields["psn"] = psn.diff(packet.bth.psn, first_psn)
    if isinstance(packet, Ack):
        fields["kind"] = "ack" if packet.aeth.syndrome in ACK_SYNDROMES else "nak"
    elif isinstance(packet, Sack):
        fields["cack"] = psn.diff(packet.seth.cack_psn, first_psn)
        fields["psn"] = None if packet.seth.pr else fields["cack"] + packet.seth.ack_psn_offset
    elif isinstance(packet, Nack):
        fields["psn"] = psn.diff(packet.neth.nack_psn, first_psn)
        fields["reason"] = next((r.name.lower() for r in NackReason if r == packet.neth.nack_reason), None)
    return fields


def _text(kind: object, fields: Mapping[str, Any]) -> str:
    return " ".join(
        [str(kind), *(f"{key} {str(fields[key]).lower()}" for key in _OF_A_PACKET if key in fields)]
    )


class Expecting:
    """Checks `expect` steps. Those in a row look at the same packets: all since the last such row."""

    def __init__(self, first_psn: int) -> None:
        self._first_psn = first_psn
        self._start = self._end = 0
        self._has_settled = False

    def note_a_step(self) -> None:
        self._start, self._has_settled = self._end, False

    def check(self, number: int, fields: Mapping[str, Any], peer: RequestorPeer | ResponderPeer) -> None:
        if not self._has_settled:
            peer.settle()
            self._has_settled = True
        trouble = self._of_the_packets(fields, peer) or _of_the_qp(fields, peer)
        peer.wire.record(trace.Asserted(REQUIREMENT.id, trouble and f"step {number}: {trouble}"))

    def _of_the_packets(self, fields: Mapping[str, Any], peer: RequestorPeer | ResponderPeer) -> str | None:
        kind = fields.get("sent") or fields.get("not_sent")
        wanted = {"kind": kind} | {key: fields[key] for key in _OF_A_PACKET if key in fields}

        def sent() -> list[dict[str, Any]]:
            frames = (each for each in peer.wire.replies[self._start :] if not each.sentinel)
            return [
                _described(each.content, self._first_psn)
                for each in frames
                if isinstance(each.content, Packet)
            ]

        def came() -> bool:
            return any(wanted.items() <= each.items() for each in sent())

        if "sent" in fields:
            peer.wire.wait(peer.pace.reply_timeout_ns, came)
        self._end = len(peer.wire.replies)
        if "sent" in fields and not came():
            others = [_text(kind, each) for each in sent() if each["kind"] == kind][-3:]
            return f"no {_text(kind, fields)} was sent" + (f", only {'; '.join(others)}" if others else "")
        return f"{_text(kind, fields)} was sent" if "not_sent" in fields and came() else None


def _of_the_qp(fields: Mapping[str, Any], peer: RequestorPeer | ResponderPeer) -> str | None:
    session = peer.session

    def completions() -> int:
        events = (each for each in peer.wire.events if isinstance(each, trace.Completed))
        return sum(each.completion.status is Status.SUCCESS for each in events)

    if "completions" in fields:
        session.needs(Part.COMPLETIONS)
        session.poll_until(lambda: completions() >= fields["completions"])
        if completions() != fields["completions"]:
            return f"there were {completions()} completions, not {fields['completions']}"
    qpn = peer.route.qpn if isinstance(peer, RequestorPeer) else peer.sent.qpn
    if "state" in fields and (state := session.control.query_qp(qpn)) is not fields["state"]:
        return f"the QP is {state}, not {fields['state']}"
    return None
