"""Records what each SACK, NACK and ACK has told a requestor."""

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.connection import FARTHEST
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.episodes import LASTING
from mrc_conformance.judge.trackers.requestor.records import Copy, Disturbance, FatalCause, Track
from mrc_conformance.judge.trackers.requestor.rounds import RttDistortion
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec import psn
from mrc_spec.constants import (
    ACK_SYNDROMES,
    RCVD_BYTES_UNIT,
    TIMESTAMP_UNIT_NS,
    TRIM_REASONS,
    NackReason,
    PathMark,
)
from mrc_spec.device import NAK_STATUSES, Status
from mrc_spec.packets import Ack, Nack, Packet, Sack, timestamp_of

_BRIEFLY = 0.25  # as a fraction of the time that a packet has been in flight
_A_FEW = 8  # the most packets that may overtake one that counts as only reordered


def note_feedback(sender: Sender, frame: Frame, packet: Sack | Nack | Ack) -> None:
    # A probe's answer does not count as activity, or a device could probe for ever while it owes data.
    if not (isinstance(packet, Sack) and packet.seth.pr):
        sender.rouse(frame.time)
    sender.envelopes.add(packet.envelope.outer is not None)
    if sender.rounds and not isinstance(packet, Ack):
        sender.rounds.note_feedback(frame.time)
    if isinstance(packet, Sack):
        _note_sack(sender, frame, packet)
    elif isinstance(packet, Nack):
        _note_nack(sender, frame, packet)
    else:
        _note_ack(sender, frame, packet)
    if not isinstance(packet, Ack) and _is_odd(packet):
        sender.note_disturbance(Disturbance.ODD_BTH)
    sender.last_feedback = frame.number


def _is_odd(packet: Packet) -> bool:
    """Returns whether the packet sets BTH fields that the requestor must ignore."""
    bth = packet.bth
    return bool(bth.se or bth.m or bth.pad or bth.var_res or bth.inv_res)


def _report(sender: Sender, cack: int, base: int, bits: int) -> None:
    """Records that every packet up to `cack` has arrived, and so has base + i for each bit i."""
    shift = base - sender.cack - 1
    told = (bits << shift if shift >= 0 else bits >> -shift) | (1 << max(cack - sender.cack, 0)) - 1
    new = told & ~sender.reported & (1 << max(sender.span, 0)) - 1
    for bit in psn.set_bits(new):
        if track := sender.tracks.get(sender.cack + 1 + bit):
            _arrived(sender, track)
    sender.reported = (sender.reported | new) >> max(cack - sender.cack, 0)
    sender.cack = max(sender.cack, cack)


def _arrived(sender: Sender, track: Track) -> None:
    if track.nack_reason is None:
        sender.unreported_bytes -= track.size
    track.reported_in = sender.shared.epoch
    if sender.rounds:
        sender.rounds.now.delivered += track.size
        sender.rounds.cancelled += 0 if track.nack_reason is None else track.size
    sender.recovery.holes.pop(track.index, None)
    sender.progress += 1
    for hole in sender.recovery.holes.values():
        hole.sacks_passed_it += hole.latest.frame.number < track.first.frame.number


def _sent_together(track: Track, overtaker: Track | None, now: int) -> bool:
    """Returns whether a missing packet and the one that overtook it were sent at about the same time.

    If not, the packet is already late by much of a round trip when a SACK first shows it missing.
    """
    sent = overtaker.latest.frame.time if overtaker else now
    return sent - track.first.frame.time <= (now - sent) / 2


def _note_holes(sender: Sender, time: int, cack: int, base: int, *, by_probe: bool) -> None:
    """Marks the packets that a SACK shows to be missing.

    A probe's answer shows every packet that has not arrived. Any other SACK shows only those below the
    highest that has been reported.
    """
    reach = sender.span if by_probe else sender.reported.bit_length()
    newest = sender.tracks.get(sender.cack + sender.reported.bit_length())
    for bit in psn.set_bits(~sender.reported & (1 << max(reach, 0)) - 1):
        if track := sender.tracks.get(sender.cack + 1 + bit):
            sender.recovery.loss_suspected |= track.nack_reason is None
            sender.paths.undisturbed = False
            track.shown_by_probe |= by_probe
            track.missing_since = time if track.missing_since is None else track.missing_since
            track.first_missing = time if track.first_missing is None else track.first_missing
            track.left_behind |= (sender.reported >> bit).bit_count() > _A_FEW or not _sent_together(
                track, newest, time
            )
            if bit < sender.reported.bit_length():
                sender.recovery.holes[track.index] = track
            # Outside the bitmap, a packet may seem missing only because the SACK that reported it was lost.
            shown = track.index == cack + 1 or 0 <= track.index - base < psn.BITMAP_BITS
            enough = shown and (sender.reported >> bit).bit_count() >= sender.context.facts.loss_packets
            if enough and track.evident_since is None:
                track.evident_since = time


def _note_late_original(sender: Sender, track: Track, time: int) -> None:
    """Counts a packet as only reordered, if its first transmission filled the hole soon enough."""
    since = track.first_missing
    if (
        since is None
        or track.left_behind
        or track.shown_by_probe
        or track.nacks
        or sender.timer_may_have_fired(time)
    ):
        return
    if time - since <= _BRIEFLY * (since - track.first.frame.time):
        sender.recovery.reordered += 1
        if track.copies > 1:
            sender.recovery.reordered_and_repeated += 1
        else:
            sender.recovery.late_arrivals.add(track.index)  # its retransmission may be on the way


def _allow_for_missed_packets(sender: Sender, acknowledged: int) -> None:
    if not sender.context.is_a_run and 0 < acknowledged - sender.top < FARTHEST:
        sender.top, sender.posted.packets = acknowledged, acknowledged + 2


def _note_sack(sender: Sender, frame: Frame, sack: Sack) -> None:
    seth, state = sack.seth, sack.cc_state
    cack = sender.index_of(seth.cack_psn)
    _allow_for_missed_packets(sender, cack)
    if cack > sender.top:
        sender.note_disturbance(Disturbance.UNSENT_PSN_ACKED)
        return
    trigger = None if seth.pr else sender.tracks.get(cack + seth.ack_psn_offset)
    if trigger and trigger.reported_in is None and not sack.bth.rtx:
        _note_late_original(sender, trigger, frame.time)
    _note_mpr(sender, seth.mpr, cack)
    fresh = _note_counter(sender, state.rcvd_bytes)
    bitmap = (
        seth.sack_bitmap if sender.shared.dialect.get("R5") != "msb_first" else psn.mirrored(seth.sack_bitmap)
    )
    _report(sender, cack, cack + seth.sack_offset, bitmap)
    if trigger:
        _report(sender, cack, trigger.index, 1)
    _note_holes(sender, frame.time, cack, cack + seth.sack_offset, by_probe=bool(seth.pr))
    sender.paths.undisturbed &= seth.m == PathMark.NONE
    if seth.pr:
        _note_probe_answer(sender, frame, sack, cack)
    elif trigger:
        _note_path_report(sender, frame, trigger.latest if sack.bth.rtx else trigger.first, seth.m)
        _note_sample(
            sender, frame, trigger.latest.frame, state.tx_timestamp, trigger.copies != 1 + sack.bth.rtx
        )
    if rounds := sender.rounds:
        rounds.now.stale_sacks += not fresh
        rounds.now.marks.add(seth.m != PathMark.NONE)
        rounds.now.penalties.add(state.rcv_cwnd_pen)
        rounds.now.restore |= bool(state.restore_cwnd)


def _note_mpr(sender: Sender, mpr: int, cack: int) -> None:
    if not sender.dynamic_mpr:
        if mpr and (sender.mpr.foreign is None or sender.mpr.foreign[0] != mpr):
            sender.mpr.foreign = mpr, sender.shared.epoch
            sender.note_disturbance(Disturbance.FOREIGN_MPR)
    elif not mpr:
        sender.note_disturbance(Disturbance.ZERO_MPR)
    else:
        sender.mpr.possible.add(mpr)
        sender.mpr.advertised.add(mpr)
        if cack > sender.cack:
            sender.mpr.moved_at = cack


def _note_counter(sender: Sender, rcvd_bytes: int) -> bool:
    """Records a SACK's rcvd_bytes. Returns False if it is older than a value already sent."""
    if psn.diff(rcvd_bytes, sender.rcvd_bytes) < 0:
        return False
    if rcvd_bytes < sender.rcvd_bytes:
        sender.note_disturbance(Disturbance.COUNTER_WRAP)
        sender.at_counter_wrap = sender.acked, sender.most_unacked
    if sender.rounds:
        sender.rounds.now.counted += psn.diff(rcvd_bytes, sender.rcvd_bytes) * RCVD_BYTES_UNIT
    sender.rcvd_bytes = rcvd_bytes
    return True


def _note_path_report(sender: Sender, frame: Frame, copy: Copy, mark: int) -> None:
    episode = sender.episode
    sender.marked |= mark != PathMark.NONE
    if episode and mark == PathMark.SKIP and copy.path in episode.affected_evs:
        episode.reported_at = frame.time
    if episode and mark == PathMark.ALWAYS_SKIP and copy.path in episode.affected_evs:
        episode.strike(copy.path, frame.time)
        episode.crossed = frame.port != copy.frame.port and episode.crossed is not False


def _note_probe_answer(sender: Sender, frame: Frame, sack: Sack, cack: int) -> None:
    asked = sender.probes.unanswered.pop(sack.seth.ack_psn_offset & 0xFFFF, None)
    if asked is None:
        return
    probe_frame, path = asked
    sender.probes.last_answered = max(sender.probes.last_answered, probe_frame.number)
    _note_sample(sender, frame, probe_frame, sack.cc_state.tx_timestamp, False)
    # Zero and cack_psn are what BTH.PSN usually holds here (reading R9).
    by_bth = range(cack + 1, min(sender.index_of(sack.bth.psn), sender.top) + 1) if sack.bth.psn else ()
    for index in (cack + sack.seth.ack_psn_offset, *by_bth):
        if (track := sender.tracks.get(index)) and track.reported_in is None:
            track.misnamed = True
    episode = sender.episode
    if (
        episode
        and episode.trouble in LASTING
        and path in episode.affected_evs
        and sack.seth.m != PathMark.ALWAYS_SKIP
    ):
        episode.answered.setdefault(path, (frame.time, episode.packets_since))


def _note_sample(sender: Sender, frame: Frame, request: Frame, field: int, ambiguous: bool) -> None:
    """Records the RTT sample that the device should take from this reply.

    The sample leaves out the time that the frames take between the tester and the device.
    """
    if sender.rounds is None or not isinstance(request.content, Packet):
        return
    stamp, held = timestamp_of(request.content), frame.time - request.time
    if stamp and not stamp.tsr:
        rtt = (
            sender.timestamps.clock_of(request.port).reading(frame.time) - field * TIMESTAMP_UNIT_NS
        ) % WRAP_NS
        sender.rounds.note_sample(rtt, RttDistortion.NONE, stamped=True)
    elif stamp or not (field or ambiguous):
        sender.rounds.note_sample(held, RttDistortion.NONE, stamped=False)
    elif ambiguous:
        sender.rounds.note_sample(held, RttDistortion.AMBIGUOUS, stamped=False)
    elif sender.service_time:
        sender.rounds.note_sample(held - field * TIMESTAMP_UNIT_NS, RttDistortion.SERVICE_TIME, stamped=False)
    else:
        sender.rounds.note_sample(held, RttDistortion.JUNK, stamped=False)


def _note_nack(sender: Sender, frame: Frame, nack: Nack) -> None:
    reason, index = nack.neth.nack_reason, sender.index_of(nack.neth.nack_psn)
    track, rounds = sender.tracks.get(index), sender.rounds
    sender.paths.undisturbed = False
    if track is None:
        sender.note_disturbance(Disturbance.UNSENT_PSN_ACKED)
        return
    if reason == NackReason.UNEXP_EVENT:
        if not sender.context.is_a_run and track.reported_in is None:
            sender.told_to_stop = sender.told_to_stop or frame
        if track.work and index > sender.acked:
            sender.expect_fatal_error(FatalCause.UNEXPECTED_EVENT, track.work, Status.REMOTE_OPERATION_ERROR)
        return
    sender.recovery.retries += 1
    _note_sample(sender, frame, track.latest.frame, nack.neth.tx_timestamp, False)
    if track.reported_in is not None or track.nack_reason is not None:
        if rounds:
            rounds.now.late_nacks += 1
        return
    if nack.bth.rtx < track.latest.packet.bth.rtx:
        # The NACK is for an earlier copy, which a device may not notice.
        sender.recovery.loss_suspected = True
        return
    trim = reason in TRIM_REASONS
    first = Disturbance.TRIM_NACK if trim else Disturbance.OTHER_NACK
    sender.note_disturbance(Disturbance.REPEATED_NACK if track.nacks else first)
    track.odd_nack = _is_odd(nack)
    track.nack_reason, track.nacks = reason, track.nacks + 1
    track.nacks_without_progress = 1 + track.nacks_without_progress * (track.progress == sender.progress)
    track.progress = sender.progress
    sender.recovery.trims += reason == NackReason.TRIMMED
    # With jitter, the SACK that releases the next packets may overtake this NACK.
    if sender.episode and reason == NackReason.TRIMMED and not sender.context.facts.jitter_ns:
        sender.episode.reported_at = frame.time
    sender.unreported_bytes -= track.size
    if rounds:
        rounds.now.trimmed += track.size * trim
        rounds.now.refused += track.size * (not trim)


def _note_ack(sender: Sender, frame: Frame, ack: Ack) -> None:
    index, syndrome = sender.index_of(ack.bth.psn), ack.aeth.syndrome
    if syndrome in NAK_STATUSES:
        index += sender.shared.dialect.get("R14") == "cack_psn"
        if not sender.context.is_a_run and sender.acked < index <= sender.top:
            sender.told_to_stop = sender.told_to_stop or frame
    else:
        _allow_for_missed_packets(sender, index)
    if index > sender.top or index < sender.settled_ack - 1:
        sender.note_disturbance(Disturbance.UNSENT_PSN_ACKED)
    elif syndrome in ACK_SYNDROMES:
        _acknowledge(sender, index)
    elif (
        syndrome in NAK_STATUSES
        and index > sender.acked
        and (track := sender.tracks.get(index))
        and track.work
    ):
        cause = FatalCause.NAK if track.reported_in is None else FatalCause.NAK_AFTER_SACK
        sender.expect_fatal_error(cause, track.work, NAK_STATUSES[syndrome])
        _acknowledge(sender, index - 1)  # As in RC, a NAK may acknowledge all earlier PSNs.


def _acknowledge(sender: Sender, index: int) -> None:
    if sender.mpr.moved_at is not None and index >= sender.mpr.moved_at:
        sender.mpr.moved_at = None  # The ACK may overtake the SACK, which then advances nothing.
    _report(sender, index, 0, 0)
    sender.progress += index > sender.acked
    sender.acked = max(sender.acked, index)
    sender.forget_old()
