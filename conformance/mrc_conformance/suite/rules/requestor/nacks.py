"""What a requestor does about a reliability NACK (§6.2.4, §7.4.4, §7.5.3)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import Audited, Doomed, GaveUp, Repeated, Silent
from mrc_conformance.judge.trackers.requestor.records import Cause, Track
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.rules.requestor.completions import ended_in_error
from mrc_spec import psn
from mrc_spec.constants import TRIM_REASONS, NackReason, name_of
from mrc_spec.device import QpState, Status

ODD_LENGTH = (
    "a trim NACK's UDP length is the trimmed packet's and not its own (§7.5.5.6, reading R7), "
    "so check that no length test drops it"
)
_RETRIABLE = set(NackReason) - {NackReason.UNEXP_EVENT}


def ignored_nack(seen: Audited) -> Track | None:
    """A NACKed packet that nothing holds back, and that has still not been sent again."""
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    outstanding = sender.outstanding if seen.overdue else []
    if any(track.reported_in is None and not track.waiting for track in outstanding):
        return None  # that one may fill the congestion window
    edge = sender.cack + min(sender.mprs) * psn.MPR_UNIT
    owed = (t for t in outstanding if t.waiting and t.index <= edge and (limit is None or t.nacks < limit))
    return next(owed, None)


def suspects_a_probes_answer(seen: Audited, track: Track) -> bool:
    return track.misnamed and track.nack_reason in seen.sender.reasons_obeyed


def _plainly_ignored(seen: Audited) -> Track | None:
    track = ignored_nack(seen)
    return None if track is None or track.odd_nack or suspects_a_probes_answer(seen, track) else track


@rule("MRC-7.5.5.3-2", Audited)
def a_nack_counts_whatever_its_unused_fields_hold(seen: Audited) -> Outcome:
    track = ignored_nack(seen)
    if track is None or not track.odd_nack or track.nack_reason not in TRIM_REASONS:
        return None
    return Broken(
        f"{track} was not sent again after a NACK with BTH fields set that are to be ignored",
        f"WRITE {track} rtx",
        symptom_of="MRC-7.5.3-8",
    )


def _not_sent_again(sender: Sender, track: Track, *, warning: bool = False) -> Broken:
    reason = name_of(NackReason, track.nack_reason or 0)
    message = f"{track} was not sent again after NACK {reason}"
    if track.nack_reason in TRIM_REASONS and sender.reasons_obeyed.isdisjoint(TRIM_REASONS):
        message += f"; {ODD_LENGTH}"
    return Broken(message, f"WRITE {track} rtx", warning=warning)


@rule("MRC-7.4.4-3", Repeated)
def nacked_packets_go_again(seen: Repeated) -> Outcome:
    return MET if seen.track.waiting and seen.track.nacks > 1 and not seen.by_timer else None


@rule("MRC-7.4.4-3", Audited)
def no_retriable_nack_is_ignored(seen: Audited) -> Outcome:
    track = _plainly_ignored(seen)
    return _not_sent_again(seen.sender, track) if track else None


@rule("MRC-7.5.3-8", Repeated)
def trimmed_packets_go_again(seen: Repeated) -> Outcome:
    track = seen.track
    if track.nack_reason not in TRIM_REASONS or seen.by_timer or track.missing_since is not None:
        return None
    return MET if seen.sender.reasons_obeyed | {track.nack_reason} >= TRIM_REASONS else None


@rule("MRC-7.5.3-8", Audited)
def no_trim_nack_is_ignored(seen: Audited) -> Outcome:
    track = _plainly_ignored(seen)
    return _not_sent_again(seen.sender, track) if track and track.nack_reason in TRIM_REASONS else None


@rule("MRC-7.4.4-6", Doomed)
def all_seven_reasons_are_understood(seen: Doomed) -> Outcome:
    fatal = seen.doom.cause is Cause.UNEXPECTED_EVENT and seen.state is QpState.ERROR
    return MET if fatal and seen.sender.reasons_obeyed >= _RETRIABLE else None


@rule("MRC-7.4.4-6", Audited)
def no_reason_is_passed_over(seen: Audited) -> Outcome:
    track = _plainly_ignored(seen)
    if track is None or track.nack_reason in seen.sender.reasons_obeyed:
        return None
    # A device may leave a packet that found no resources to its timer, since §7.4.4 sets no deadline.
    return _not_sent_again(seen.sender, track, warning=track.nack_reason not in TRIM_REASONS)


def _past_the_limit(track: Track, limit: int | None) -> bool:
    return limit is not None and track.nacks_without_progress > limit


@rule("MRC-7.4.4-4", Repeated)
def nothing_goes_again_past_the_limit(seen: Repeated) -> Outcome:
    limit = seen.sender.attributes.retry_limit
    if not _past_the_limit(seen.track, limit) or seen.by_timer:
        return None
    return Broken(
        f"{seen.track} was sent again after NACK number {seen.track.nacks}; the retry limit is {limit}",
        "QP error",
    )


@rule("MRC-7.4.4-4", Audited)
def a_nack_past_the_limit_ends_the_connection(seen: Audited) -> Outcome:
    limit = seen.sender.attributes.retry_limit
    track = next((track for track in seen.sender.outstanding if _past_the_limit(track, limit)), None)
    if track is None or seen.state is QpState.ERROR or not (seen.overdue or seen.sender.failed):
        return None
    return Broken(
        f"after NACK number {track.nacks} the QP is {seen.state}; the retry limit is {limit}", "QP error"
    )


def _by_nacks_alone(seen: GaveUp) -> bool:
    return seen.track.waiting and seen.track.nacks == seen.sender.retries


@rule("MRC-7.4.4-4", GaveUp)
def the_limit_is_reached_or_exceeded(seen: GaveUp) -> Outcome:
    track, limit = seen.track, seen.sender.attributes.retry_limit or 0
    if not _by_nacks_alone(seen) or seen.state is not QpState.ERROR or track.nacks > limit + 1:
        return None
    if seen.sender.timer_may_have_fired(seen.sender.scene.time):
        return None
    option = "exceeded" if track.nacks > limit else "reached"
    return seen.context.readings.judge("R30", {option}, f"it gave up on NACK number {track.nacks} of {limit}")


@rule("MRC-6.2.4-2", GaveUp)
def running_out_of_nacks_is_a_class_b_error(seen: GaveUp) -> Outcome:
    if not seen.track.nacks:
        return None
    return ended_in_error(seen.sender, seen.state, Status.RETRY_EXCEEDED, seen.track.work, False)


@rule("MRC-7.4.4-9", Repeated)
def the_nacked_ev_is_avoided(seen: Repeated) -> Outcome:
    sender, track = seen.sender, seen.track
    if not track.waiting or seen.by_timer or track.missing_since is not None or len(sender.paths.uses) < 2:
        return None  # it may have left before the NACK arrived
    if seen.copy.path != track.latest.path:
        return MET
    if sender.loss_suspected or sender.episode or not sender.paths.profile or sender.trims or sender.marked:
        return None  # its other EVs may all be out of use
    return Broken(f"{track} was sent again on the EV that its NACK reported", "another EV")


def _acknowledged_while_waiting(track: Track, epoch: int) -> bool:
    return track.held_back and track.reported_in is not None and track.reported_in < epoch


@rule("MRC-7.4.4-2", Repeated)
def acknowledged_packets_stay_unsent(seen: Repeated) -> Outcome:
    if seen.by_timer or not _acknowledged_while_waiting(seen.track, seen.sender.scene.epoch):
        return None
    if seen.sender.acked < seen.track.index <= seen.sender.cack:
        return None  # it may have gone to draw the transport ACK that is owed
    return Broken(
        f"{seen.track} was acknowledged while it waited to be sent again, and was still sent",
        "no retransmission",
    )


@rule("MRC-7.4.4-2", Silent)
def a_cancelled_retransmission_never_leaves(seen: Silent) -> Outcome:
    sender = seen.sender
    if sender.acked < sender.top:
        return None
    return (
        MET
        if any(_acknowledged_while_waiting(t, sender.scene.epoch) for t in sender.tracks.values())
        else None
    )
