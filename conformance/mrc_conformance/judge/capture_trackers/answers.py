"""Records the NACKs, transport ACKs and NAKs in a capture, and passes them to the rules."""

from typing import cast

from mrc_conformance.judge.capture_trackers import owed_replies, triggers
from mrc_conformance.judge.capture_trackers.arrivals import CapturedArrival
from mrc_conformance.judge.capture_trackers.delivery import note_acknowledged
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import LONG_AGO, Flow
from mrc_conformance.judge.capture_trackers.sacks import take_damaged
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_acceptable
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Disposition
from mrc_conformance.judge.trackers.observations import AckSeen, NackSeen, NakSeen
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_spec.constants import ACK_SYNDROMES, TRIM_REASONS, NackReason, Syndrome
from mrc_spec.packets import Ack, Nack, Packet

_FATAL_SYNDROMES = (Syndrome.INVALID_REQUEST, Syndrome.REMOTE_ACCESS_ERROR, Syndrome.REMOTE_OPERATIONAL_ERROR)


def note_nack(engine: CaptureEngine, flow: Flow, frame: Frame, nack: Nack) -> None:
    neth, reason = nack.neth, nack.neth.nack_reason
    index = flow.index_of(neth.nack_psn)
    copies = flow.by_index.get(index, [])
    echo = triggers.CapturedReflection(
        frame.time, neth.entropy, neth.tx_timestamp, nack.bth.rtx, reason in TRIM_REASONS, None
    )
    # A probe may be trimmed or refused too, and its BTH.PSN may be any packet's.
    probes = [probe for same_id in flow.probes.values() for probe in same_id]
    if refused := [probe for probe in probes if entropy_readings(probe.packet, neth.entropy)]:
        for probe in refused:
            probe.nack_reason = probe.nack_reason or (
                reason if probe.packet.bth.psn == neth.nack_psn else None
            )
    if (
        flow.anchor.holds
        and index > flow.forgotten_through
        and not refused
        and (copies or not flow.probe_bytes)
    ):
        trigger, loose = triggers.among_all(engine, flow, copies, echo)
    elif refused and any(probe.packet.bth.psn == neth.nack_psn for probe in refused):
        trigger, loose = None, True
    else:
        trigger, loose = triggers.among_some(flow, copies, echo)
    elapsed = triggers.elapsed(trigger, frame.time) if trigger else 0
    ids = neth.spdcid, neth.dpdcid
    seen = NackSeen(
        flow.context,
        frame.number,
        flow,
        trigger,
        trigger in copies,
        loose,
        elapsed,
        neth.entropy,
        ids,
        neth.tx_timestamp,
        nack,
    )
    if reason == NackReason.UNEXP_EVENT:
        _end(flow, frame, index, by_nak=False)
    if trigger and flow.at_responder:
        owed_replies.note_answer(engine, flow, frame, trigger, None)
    engine.hear(flow.rule_set, seen)

    flow.replies.last_nack = frame.number
    flow.statistics.nacks += 1
    flow.statistics.trim_nacks += reason in TRIM_REASONS
    # Where it is unclear which copy was refused, none is held against the device.
    for copy in [trigger] if trigger and trigger.disposition is Disposition.TRIMMED else copies:
        if copy is trigger or copy.disposition is not Disposition.TRIMMED:
            copy.nack_reason = reason
        else:
            cast(CapturedArrival, copy).doubtful |= copy.nack_reason is None
    flow.faults = [fault for fault in flow.faults if fault.arrival not in copies]
    if trigger and trigger.disposition is Disposition.TRIMMED and reason in TRIM_REASONS:
        flow.owed.nacked_dscps[trigger.packet.envelope.outermost.dscp] = reason
        flow.epoch += 1  # Later arrivals find the trimmed packet already dealt with.


def note_ack(engine: CaptureEngine, flow: Flow, frame: Frame, ack: Ack) -> None:
    index = flow.index_of(ack.bth.psn)
    if ack.aeth.syndrome not in ACK_SYNDROMES:
        # Only the responder knows its memory regions, so no NAK can be shown to be the wrong one.
        if ack.aeth.syndrome in _FATAL_SYNDROMES:
            _end(flow, frame, index, by_nak=True)
        flow.ended, flow.faults = True, []
        flow.owed.held.clear()
        flow.statistics.naks += 1
        engine.hear(flow.rule_set, NakSeen(flow.context, frame.number, flow, ack, index, []))
        return
    if flow.anchor.holds and index > flow.possible.cack:
        take_damaged(
            engine,
            flow,
            [untaken for untaken in flow.not_taken if untaken.disposition is Disposition.DISCARDED],
        )
    if flow.owed.held and not (flow.newest and flow.newest.number > flow.owed.held_after):
        flow.owed.held.clear()  # The ACK was only late.
    engine.hear(flow.rule_set, AckSeen(flow.context, frame.number, flow, ack, index))
    flow.statistics.acks += 1
    flow.replies.last_ack = frame.number
    if index != LONG_AGO:
        flow.replies.highest_ack = max(flow.replies.highest_ack, index)
        note_acknowledged(engine, flow, index)


def _end(flow: Flow, frame: Frame, index: int, *, by_nak: bool) -> None:
    """Ends the flow on a fatal NAK or NACK, and records whether the requestor must then stop."""
    flow.ended = True
    if not is_acceptable(frame, cast(Packet, frame.content)):
        return  # The requestor drops a reply with a bad iCRC, and so has no reason to stop.
    # A requestor drops an error for a packet that it never sent, or knows to be complete.
    outstanding = (flow.replies.highest_ack if by_nak else flow.acknowledged) < index <= flow.top
    if outstanding and flow.anchor.holds and not flow.fatal and (by_nak or not flow.certain.psns.has(index)):
        flow.fatal = frame, by_nak
