"""Checks that a requestor acted on a NACK."""

from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.trackers.requestor.observations import Audited
from mrc_conformance.judge.trackers.requestor.records import Track
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec import psn
from mrc_spec.constants import TRIM_REASONS, NackReason, name_of

ODD_LENGTH = (
    "a trim NACK's UDP length is the trimmed packet's and not its own (§7.5.5.6, reading R7), "
    "so check that no length test drops it"
)


def ignored_nack(seen: Audited) -> Track | None:
    """Returns a NACKed packet whose retransmission is overdue, and that no window or limit holds back."""
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    outstanding = sender.outstanding if seen.overdue else []
    if any(track.reported_in is None and not track.waiting for track in outstanding):
        return None  # A packet that is still in flight may fill the congestion window.
    edge = sender.cack + min(sender.mpr.possible) * psn.MPR_UNIT
    owed = (t for t in outstanding if t.waiting and t.index <= edge and (limit is None or t.nacks < limit))
    return next(owed, None)


def suspects_a_probes_answer(seen: Audited, track: Track) -> bool:
    """Returns whether the device may have mistaken a probe's answer for an acknowledgement of this packet.

    That is the likely cause only if the device has obeyed a NACK with the same reason before.
    """
    return track.misnamed and track.nack_reason in seen.sender.recovery.reasons_obeyed


def plainly_ignored(seen: Audited) -> Track | None:
    """Returns `ignored_nack`'s packet, unless unusual BTH fields or a probe's answer may be the cause."""
    track = ignored_nack(seen)
    return None if track is None or track.odd_nack or suspects_a_probes_answer(seen, track) else track


def not_sent_again(sender: Sender, track: Track, *, warning: bool = False) -> Violation:
    reason = name_of(NackReason, track.nack_reason or 0)
    message = f"{track} was not sent again after NACK {reason}"
    if track.nack_reason in TRIM_REASONS and sender.recovery.reasons_obeyed.isdisjoint(TRIM_REASONS):
        message += f"; {ODD_LENGTH}"
    return Violation(message, f"WRITE {track} rtx", warning=warning)
