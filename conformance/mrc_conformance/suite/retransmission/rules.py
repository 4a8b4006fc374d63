"""Retransmission after NACKs and SACKs: the rules."""

from dataclasses import replace

from mrc_conformance.judge.assumptions import REORDERING
from mrc_conformance.judge.needs import (
    ANYWHERE,
    BREACH_ANYWHERE,
    BREACH_AT_REQUESTOR,
    WITH_A_CLOCK,
    Needs,
    Shows,
    breach,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import FCS_SIZE
from mrc_conformance.judge.trackers.observations import Closed, SackSeen
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    FatalErrorDue,
    GaveUp,
    NewPsn,
    Repeated,
    RepeatedLate,
    RoundEnded,
    SentAfterError,
    Silent,
    TimedOut,
    Transmitted,
)
from mrc_conformance.judge.trackers.requestor.records import Copy, Disturbance, FatalCause, Track
from mrc_conformance.judge.trackers.requestor.rounds import NEUTRAL
from mrc_conformance.judge.trackers.requestor.timers import longest_wait, shortest_wait
from mrc_conformance.suite.shared.latency import stamped_of
from mrc_conformance.suite.shared.progress import ends_the_connection, survives
from mrc_conformance.suite.shared.resending import not_sent_again, plainly_ignored
from mrc_conformance.suite.shared.rounds import earlier_rounds, in_flight_is_known, in_packets
from mrc_conformance.suite.shared.timers import (
    TIMER_ASSUMPTIONS,
    in_silence,
    microseconds,
    too_early,
    too_late,
)
from mrc_conformance.suite.shared.trim_nacks import DEFINED_REASONS, drew_nack
from mrc_conformance.suite.shared.window import (
    WINDOW,
    edge_text,
    has_shrunk,
    is_held_at_the_edge,
    past_the_edge,
    too_far_text,
    window_size,
)
from mrc_spec.constants import TRIM_REASONS, NackReason
from mrc_spec.device import QpState, Refusal
from mrc_spec.packets import Ack, Write, timestamp_of

_MANDATORY_REASONS = DEFINED_REASONS - TRIM_REASONS
_RETRIABLE = set(NackReason) - {NackReason.UNEXP_EVENT}
ENOUGH_REORDERED = 16
REORDERED_BY_NS = 2000


@rule("MRC-7.4.4-7", Closed)
def mandatory_reasons_are_supported(seen: Closed) -> Outcome:
    """A responder must support NACK NO_BITMAP, NO_PKT_BUFFER, NO_RESOURCE, PSN_OOR_WINDOW and UNEXP_EVENT.

    The tester forces each refusal through a test hook, and the rule fails if the refused packet gets no NACK
    or one with another reason. It passes once all five have been sent on one connection, and holds back
    without the hook.
    """
    refusal = seen.arrival.refusal
    if refusal is None or refusal is Refusal.BITMAP_ERROR:
        return None
    if violation := violation_only(drew_nack(seen.arrival, f"met {refusal}", NackReason[refusal.name])):
        return violation
    return MET if seen.connection.hooks.forced_reasons >= _MANDATORY_REASONS else None


@rule("MRC-7.4.4-10", SackSeen, assumes=(), capture=WITH_A_CLOCK)
def sack_returns_the_timestamp(seen: SackSeen) -> Outcome:
    """A SACK must return the timestamp of the request that triggered it.

    One with tsr 1 must come back unchanged, and one with tsr 0 may be advanced by no more than the time that
    passed. The rule holds back if the trigger had no timestamp, cannot be identified, was trimmed or was a
    very old duplicate. With service time on, a probe's answer may hold the service time alone (reading R23).
    """
    if not (seen.trigger and (stamp := timestamp_of(seen.trigger.packet))) or seen.loose:
        return None
    if seen.timestamp == stamp.tx_timestamp:
        return MET
    stamped = stamped_of(seen)
    return stamped.within_round_trip() if stamped else None


ends_the_connection("MRC-7.4.4-5", FatalCause.UNEXPECTED_EVENT)


@rule("MRC-7.4.4-13", RoundEnded)
def retransmissions_wait_for_the_window(seen: RoundEnded) -> Outcome:
    """Retransmissions should obey the congestion window, like new packets.

    The rule passes when trimmed packets are seen to wait for room. It reports a violation if one was
    retransmitted with over two packets more in flight than the level at which new data then waits. It holds
    back if something else may be stopping the data, if the device may consider a packet lost, or if its base
    RTT is in doubt.
    """
    done, rounds, sender = seen.round, seen.rounds, seen.sender
    if not done.full or not in_flight_is_known(seen):
        return None
    if done.trimmed and done.after and any(track.waiting for track in sender.outstanding):
        return MET
    # New data has stopped at a level that retransmissions went past, and nothing has shrunk the window since.
    past = earlier_rounds(seen)
    peak = past[-1].peak_before_retransmission if past and past[-1].trimmed else 0
    if done.signal != NEUTRAL or done.sent or peak <= done.after + 2 * rounds.packet:
        return None
    level, now = in_packets(rounds, peak), in_packets(rounds, done.after)
    return Violation(
        f"a retransmission left with {level} in flight, while new data waits at {now}",
        f"no packet with more than {now} in flight",
    )


@rule("MRC-7.4.4-3", Repeated)
def nacked_packets_go_again(seen: Repeated) -> Outcome:
    """A packet that a retriable NACK names should be retransmitted, up to the retry limit.

    This rule passes when a packet is retransmitted after its second or a later NACK, before the ACK timer can
    have run out. It never fails.
    """
    return MET if seen.track.waiting and seen.track.nacks > 1 and not seen.by_timer else None


@rule("MRC-7.4.4-3", Audited)
def no_retriable_nack_is_ignored(seen: Audited) -> Outcome:
    """A packet that a retriable NACK names should be retransmitted within the reply timeout.

    The rule holds back if the packet has since been acknowledged, has reached the retry limit or lies beyond
    the PSN window, or if another packet in flight may fill the congestion window. A NACK with unusual BTH
    fields, or a packet that a probe's answer may seem to acknowledge, is left to the requirement on that.
    """
    track = plainly_ignored(seen)
    return not_sent_again(seen.sender, track) if track else None


@rule("MRC-7.4.4-6", FatalErrorDue)
def all_seven_reasons_are_understood(seen: FatalErrorDue) -> Outcome:
    """A requestor must understand all seven NACK reasons.

    This rule passes when each of the six retriable reasons has caused a retransmission on one QP, and
    UNEXP_EVENT has then moved that QP to ERROR. It never fails.
    """
    fatal = seen.fatal_error.cause is FatalCause.UNEXPECTED_EVENT and seen.state is QpState.ERROR
    return MET if fatal and seen.sender.recovery.reasons_obeyed >= _RETRIABLE else None


@rule("MRC-7.4.4-6", Audited)
def no_reason_is_passed_over(seen: Audited) -> Outcome:
    """A requestor must understand every NACK reason, and so retransmit after each retriable one.

    The rule fails if a NACKed packet is not sent again within the reply timeout, and the QP has never been
    seen to act on that reason. It only warns unless the reason is a trim, because §7.4.4 sets no deadline and
    the device may wait for its timer. It holds back, as MRC-7.4.4-3 does, when a window, the retry limit or
    other feedback can explain the wait.
    """
    track = plainly_ignored(seen)
    if track is None or track.nack_reason in seen.sender.recovery.reasons_obeyed:
        return None
    # After a resource NACK a device may wait for its timer, since §7.4.4 sets no deadline.
    return not_sent_again(seen.sender, track, warning=track.nack_reason not in TRIM_REASONS)


def _past_the_limit(track: Track, limit: int | None) -> bool:
    return limit is not None and track.nacks_without_progress > limit


@rule("MRC-7.4.4-4", Repeated, capture=breach(Shows.DEPARTED | Shows.TIMEOUT | Shows.RETRIES))
def nothing_goes_again_past_the_limit(seen: Repeated) -> Outcome:
    """A packet must not be retransmitted after more NACKs than its limit, linear plus exponential retries.

    The count starts again whenever any packet is newly acknowledged, since a device may keep one count for
    the QP (reading R17). The rule holds back with endless retry, and if the ACK timer may have caused the
    retransmission.
    """
    limit = seen.sender.attributes.retry_limit
    if not _past_the_limit(seen.track, limit) or seen.by_timer:
        return None
    return Violation(
        f"{seen.track} was sent again after NACK number {seen.track.nacks}; the retry limit is {limit}",
        "QP error",
    )


@rule("MRC-7.4.4-4", Audited)
def a_nack_past_the_limit_ends_the_connection(seen: Audited) -> Outcome:
    """A NACK past the retry limit must move the QP to ERROR.

    The count of a packet's NACKs starts again whenever any packet is newly acknowledged (reading R17). The
    QP's state is judged after the reply timeout, or once a work request has failed. The rule holds back with
    endless retry.
    """
    limit = seen.sender.attributes.retry_limit
    track = next((track for track in seen.sender.outstanding if _past_the_limit(track, limit)), None)
    if track is None or seen.state is QpState.ERROR or not (seen.overdue or seen.sender.posted.failed):
        return None
    return Violation(
        f"after NACK number {track.nacks} the QP is {seen.state}; the retry limit is {limit}", "QP error"
    )


def _by_nacks_alone(seen: GaveUp) -> bool:
    """Returns whether every retry that the QP has used was a NACK of this one packet."""
    return seen.track.waiting and seen.track.nacks == seen.sender.recovery.retries


@rule("MRC-7.4.4-4", GaveUp)
def the_limit_is_reached_or_exceeded(seen: GaveUp) -> Outcome:
    """A QP must enter ERROR on the NACK that reaches the retry limit, or on the one after it (reading R30).

    Either passes, but the device must keep to one choice, and to the profile's if it pins the reading. The
    rule holds back unless NACKs of one packet account for all the retries, and the ACK timer cannot have run
    out.
    """
    track, limit = seen.track, seen.sender.attributes.retry_limit or 0
    if not _by_nacks_alone(seen) or seen.state is not QpState.ERROR or track.nacks > limit + 1:
        return None
    if seen.sender.timer_may_have_fired(seen.sender.shared.time):
        return None
    option = "exceeded" if track.nacks > limit else "reached"
    return seen.context.readings.judge("R30", {option}, f"it gave up on NACK number {track.nacks} of {limit}")


@rule("MRC-7.4.4-9", Repeated, capture=Needs(Shows.DEPARTED | Shows.TIMEOUT | Shows.EVS))
def the_nacked_ev_is_avoided(seen: Repeated) -> Outcome:
    """A retransmission after a NACK should not use the EV that the NACK reported.

    The rule holds back if the timer or a SACK may have caused the retransmission, or if the QP has used only
    one EV. It also allows the same EV if the QP's EV profile is unknown, or if the other EVs may be out of
    use after losses, marks, TRIMMED NACKs or trouble on a path.
    """
    sender, track = seen.sender, seen.track
    if not track.waiting or seen.by_timer or track.missing_since is not None or len(sender.paths.uses) < 2:
        return None  # The retransmission may have left before the NACK arrived, or there is no other EV.
    if seen.copy.path != track.latest.path:
        return MET
    if (
        sender.recovery.loss_suspected
        or sender.episode
        or not sender.paths.profile
        or sender.recovery.trims
        or sender.marked
    ):
        return None  # The device's other EVs may all be out of use.
    return Violation(f"{track} was sent again on the EV that its NACK reported", "another EV")


def _acknowledged_while_waiting(track: Track, epoch: int) -> bool:
    """Returns whether a NACKed packet was held back, then acknowledged, and the device has since quiesced."""
    return track.held_back and track.reported_in is not None and track.reported_in < epoch


@rule("MRC-7.4.4-2", Repeated, capture=breach(Shows.DEPARTED | Shows.TIMEOUT))
def acknowledged_packets_stay_unsent(seen: Repeated) -> Outcome:
    """A NACKed packet that is acknowledged while it waits for retransmission should not be sent again.

    The rule applies only once the device has had the settle time to act on the acknowledgement. It holds back
    if the ACK timer may have run out, or if cack_psn covers the packet and no transport ACK does, since the
    device may resend it to get that ACK.
    """
    if seen.by_timer or not _acknowledged_while_waiting(seen.track, seen.sender.shared.epoch):
        return None
    if seen.sender.acked < seen.track.index <= seen.sender.cack:
        return None  # The device may have resent it to get the transport ACK that it still needs.
    return Violation(
        f"{seen.track} was acknowledged while it waited to be sent again, and was still sent",
        "no retransmission",
    )


@rule("MRC-7.4.4-2", Silent)
def a_cancelled_retransmission_never_leaves(seen: Silent) -> Outcome:
    """A NACKed packet that is acknowledged while it waits for retransmission should not be sent again.

    This rule passes when such a packet is still unsent after transport ACKs have covered everything and the
    device has stopped sending. It never fails.
    """
    sender = seen.sender
    if sender.acked < sender.top:
        return None
    return (
        MET
        if any(_acknowledged_while_waiting(t, sender.shared.epoch) for t in sender.tracks.values())
        else None
    )


survives("MRC-7.4.4-6", Disturbance.OTHER_NACK)
survives("MRC-7.4.4-3", Disturbance.REPEATED_NACK)


@rule("MRC-7.4.4-1", Repeated, assumes=(), capture=ANYWHERE)
def retransmissions_have_rtx(seen: Repeated) -> Outcome:
    """Every retransmission must have BTH.rtx set.

    A later copy with rtx 0 is allowed if every copy before it had rtx 1, since it may be an original that was
    overtaken.
    """
    if seen.copy.packet.bth.rtx:
        return MET
    return (
        Violation(f"{seen.copy} was sent again without rtx", f"WRITE {seen.copy} rtx")
        if seen.track.original_seen
        else None
    )


@rule("MRC-7.4.4-1", NewPsn, capture=BREACH_ANYWHERE)
def what_follows_a_trimmed_original_has_rtx(seen: NewPsn) -> Outcome:
    """Every retransmission must have BTH.rtx set, also where a capture holds the original only as a trim."""
    if seen.copy.packet.bth.rtx or seen.copy.index not in seen.sender.trimmed_originals:
        return None
    return Violation(f"{seen.copy} was trimmed, and sent again without rtx", f"WRITE {seen.copy} rtx")


def _content(packet: Write, immediate: bool) -> dict[str, object]:
    """Returns the fields that a retransmission must repeat, under the names that messages give them."""
    bth = packet.bth
    return {
        "opcode": bth.opcode,
        "solicited event": bth.se,
        "MSN": packet.meth.msn,
        "RQMSN": packet.meth.rqmsn if immediate else None,
        "RETH": packet.reth,
        "immediate value": packet.immdt,
        "payload": (packet.payload_size, bth.pad),
    }


@rule("MRC-7.4.4-12", Repeated, assumes=(), capture=ANYWHERE)
def retransmissions_repeat_the_original(seen: Repeated) -> Outcome:
    """A retransmission must have the same content as the original.

    The rule compares the opcode, solicited event bit, MSN, RETH, immediate value, payload and pad count, and
    RQMSN in a WriteIMM. The rtx bit, DSCP, path, timestamp and ack-request bit may differ.
    """
    first, work = seen.track.first, seen.track.work
    immediate = work.request.immediate is not None if work else first.packet.immdt is not None
    before, again = _content(first.packet, immediate), _content(seen.copy.packet, immediate)
    same_payload = _same_payload(first, seen.copy)
    changed = [name for name in before if before[name] != again[name]]
    if not changed and same_payload is not False:
        return MET if same_payload else None
    field = changed[0] if changed else "payload"
    return Violation(
        f"the retransmission of {seen.copy} has another {field}", f"the same {field} as at first"
    )


def _same_payload(one: Copy, other: Copy) -> bool | None:
    """Returns None if the two agree as far as a capture holds them, which is not to their ends."""
    if one.payload_crc is not None and other.payload_crc is not None:
        return one.payload_crc == other.payload_crc
    # A mirror that cuts a frame may give it a new FCS.
    shown = max(min(len(one.packet.payload), len(other.packet.payload)) - FCS_SIZE, 0)
    return None if one.packet.payload[:shown] == other.packet.payload[:shown] else False


@rule("MRC-7.4.4-12", RepeatedLate, capture=ANYWHERE)
def late_retransmissions_repeat_the_original(seen: RepeatedLate) -> Outcome:
    """A retransmission must have the original's content, however long ago that was acknowledged.

    Only a hash of the original is kept by then, so the rule cannot say which field differs.
    """
    if seen.same_content:
        return None
    return Violation(f"the retransmission of {seen.copy} has other content", "the same content as at first")


@rule("MRC-7.4.5-1", Silent, assumes=(REORDERING,))
def reordering_is_not_taken_for_loss(seen: Silent) -> Outcome:
    """A requestor must not retransmit packets wholesale when they are merely reordered.

    The rule counts packets that were overtaken by at most eight others and arrived at most a quarter of a
    round trip late. Once there are 16, it fails if more than half were retransmitted. It never fails on real
    interfaces, or for a device with over 2 µs of jitter, since the packets may then seem much later.
    """
    reordered, repeated = seen.sender.recovery.reordered, seen.sender.recovery.reordered_and_repeated
    if reordered < ENOUGH_REORDERED:
        return None
    if 2 * repeated > reordered:
        if seen.context.facts.real_time:
            return None  # A software tester delays them by many of a fabric's round trips.
        if seen.context.facts.jitter_ns > REORDERED_BY_NS:
            return None  # The device's own jitter makes them seem later than they were.
        return Violation(
            f"of {reordered} packets that were only briefly out of order, {repeated} were sent again",
            f"{reordered // 2} at most",
        )
    return MET


@rule("MRC-7.4.5-2", Repeated, capture=breach(Shows.DEPARTED | Shows.TIMEOUT))
def sacks_cause_one_retransmission_at_most(seen: Repeated) -> Outcome:
    """SACK-based loss detection must retransmit a given packet at most once.

    The rule fails on a second retransmission that follows SACKs of later packets, when no NACK asked for it
    and the ACK timer cannot have run out. The last packet of a message is allowed one more, for a tail-loss
    timer. It only warns if a probe's answer or another timer in the device could be the cause, or if the
    packet did not follow the latest feedback at once.
    """
    track = seen.track
    if seen.by_timer or track.waiting or not (track.missing and track.sacks_passed_it):
        return None
    # One retransmission of a message's last packet may be a tail-loss timer's, whatever SACKs showed.
    if track.unprompted <= track.ends_its_message:
        return None
    # If a probe's answer or another timer may have caused either retransmission, this only warns.
    may_be_a_tail = track.ends_its_message or bool(track.first.packet.bth.a)
    doubtful = track.shown_by_probe or track.unprobed <= may_be_a_tail or seen.sender.recovery.self_timed
    doubtful |= seen.copy.frame.time - seen.sender.last_activity > seen.context.facts.at_once_ns
    return Violation(
        f"SACKs caused a second retransmission of {track}", "one retransmission at most", warning=doubtful
    )


@rule("MRC-7.4.5-2", Silent)
def a_lost_retransmission_waits_for_the_timer(seen: Silent) -> Outcome:
    """SACK-based loss detection must retransmit a given packet at most once.

    This rule passes when the one retransmission is lost too, and the device sends no other although half of
    `limits.loss_packets` later packets have been SACKed. It never fails.
    """
    waiting = (
        track for track in seen.sender.recovery.holes.values() if track.unprompted == 1 and not track.waiting
    )
    return (
        MET
        if any(track.sacks_passed_it >= seen.context.facts.loss_packets // 2 for track in waiting)
        else None
    )


@rule("MRC-7.4.4-8", TimedOut, capture=breach(Shows.DEPARTED | Shows.TIMEOUT | Shows.RETRIES))
def a_nack_sets_the_timer_back(seen: TimedOut) -> Outcome:
    """After a NACK causes a retransmission, the packet's timer must restart at its base value.

    The rule times the next retry of the only outstanding packet, and allows 1% less than the base or, in
    virtual time, up to `timing.timer_lateness` times as long. If fast loss detection may have resent the
    packet first, it times the retry after that too. It holds back if the QP has too few linear retries for
    those waits, and passes only if the timer had backed off measurably before the NACK.
    """
    sender, track = seen.sender, seen.track
    # If early retransmissions came from the timer, only the wait after the first timeout shows it.
    telling = min(track.early_copies, 1)
    if (
        track.backoff_undone is None
        or track.timeouts > telling
        or sender.attributes.linear_retries <= telling
    ):
        return None
    if violation := too_early(seen) or too_late(seen, track):
        return replace(violation, message=f"after a NACK-driven retransmission, {violation.message}")
    backed_off = shortest_wait(sender, track.backoff_undone) > longest_wait(sender, 0)
    return MET if backed_off and track.timeouts == telling else None


@rule("MRC-7.4.4-8", Audited, assumes=TIMER_ASSUMPTIONS)
def the_timer_runs_after_a_nack(seen: Audited) -> Outcome:
    """After a NACK causes a retransmission, the packet's timer must restart at its base value.

    The rule fails if the only outstanding packet then gets no feedback, and is not sent again within
    `timing.timer_lateness` times that value. It holds back if the QP has no linear retries, if the packet has
    no retries left, or if it has already been tried on every EV.
    """
    track = in_silence(seen)
    if (
        track is None
        or track.backoff_undone is None
        or track.timeouts
        or not seen.sender.attributes.linear_retries
    ):
        return None
    late = too_late(seen, track)
    return late and Violation(
        f"{microseconds(seen.idle)} after a NACK-driven retransmission, the timer had not run out",
        late.expected,
    )


@rule(WINDOW, Transmitted, capture=breach(Shows.TAPPED | Shows.WIDEST_WINDOW))
def nothing_is_sent_beyond_the_window(seen: Transmitted) -> Outcome:
    """A requestor must send no PSN beyond the cumulative acknowledgement plus max_psn_range.

    With dynamic MPR off, one PSN more only warns, unless reading R18 is pinned. With it on, the widest MPR
    that the device may still be using counts, and a window that has shrunk is left to the requirements of
    §7.5.4. The rule holds back once the QP's packets stop lining up with the posted work.
    """
    sender, beyond = seen.sender, past_the_edge(seen)
    if beyond <= 0 or has_shrunk(sender) or sender.astray:
        return None
    if beyond == 1 and not sender.dynamic_mpr:
        return seen.context.readings.judge("R18", {"one_more"}, too_far_text(seen), may_mix=True)
    return Violation(too_far_text(seen), edge_text(sender))


@rule(WINDOW, Silent)
def the_window_holds_packets_back(seen: Silent) -> Outcome:
    """A requestor must send no PSN beyond the cumulative acknowledgement plus max_psn_range.

    This rule passes when the device stops at that edge with data still to send. It also passes if the device
    stops after at least half of the window, with every outstanding packet SACKed or shown missing. It never
    fails, and holds back if dynamic MPR has shrunk the window.
    """
    sender, readings = seen.sender, seen.context.readings
    if has_shrunk(sender) or not is_held_at_the_edge(sender) or sender.span > window_size(sender):
        return None
    exact = (
        sender.span == window_size(sender)
        and not sender.dynamic_mpr
        and "exact" in readings.still_open("R18")
    )
    return readings.judge("R18", {"exact"}, "it stopped at the window's edge") if exact else MET


@rule("MRC-7.4.4-5", SentAfterError, capture=BREACH_AT_REQUESTOR)
def nothing_follows_an_unexpected_event(seen: SentAfterError) -> Outcome:
    """A requestor must send no more writes after NACK UNEXP_EVENT, which moves its QP to ERROR.

    Writes within the settle time of the NACK are allowed. The capture must be taken at the requestor.
    """
    message = f"{seen.copy} was sent long after NACK UNEXP_EVENT in frame {seen.error.number}"
    return None if isinstance(seen.error.content, Ack) else Violation(message, "no request after the NACK")
