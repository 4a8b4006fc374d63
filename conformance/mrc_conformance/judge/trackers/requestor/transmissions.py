"""Compares a requestor's packets with its work requests and its earlier packets."""

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.trace import Frame, Trouble
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.requestor import neighbours
from mrc_conformance.judge.trackers.requestor import observations as seen
from mrc_conformance.judge.trackers.requestor.clock import ClockSample, ClockStep
from mrc_conformance.judge.trackers.requestor.records import UNKNOWN_PATH, Copy, Disturbance, Track, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.judge.trackers.requestor.timers import (
    MOST_EARLY_COPIES,
    longest_wait,
    may_have_no_ev_left,
    shortest_wait,
)
from mrc_spec import headers
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, FTYPE_TIMESTAMP, PMTUS
from mrc_spec.packets import Probe, Write

STRETCH = 32  # first transmissions between two `CountsDue` observations
_COARSEST_CLOCK_NS = 20_000  # The clock's resolution is only a SHOULD.
_MOST_PROBES = 256
_LONG_AGO = -(1 << 63)


def note_write(sender: Sender, frame: Frame, packet: Write) -> bool:
    """Returns whether it is the first copy of its PSN."""
    index, context = sender.index_of(packet.bth.psn), sender.context
    path = sender.paths.identify(packet.envelope, frame.port) if sender.is_watched else UNKNOWN_PATH
    copy, track = Copy(index, frame, packet, path), sender.tracks.get(index)
    if index < sender.floor and (index >= 0 or not context.is_a_run):
        if (same := sender.hashes.matches(copy)) is not None:
            context.rules.check(seen.RepeatedLate(context, frame.number, sender, copy, same))
        return False
    if rounds := sender.rounds:
        now = rounds.now
        rounds.note_response(frame.time)
        if now.began is None and (work := sender.posted.work_of(copy.index)):
            now.slowest_start = max(now.slowest_start, frame.time - work.posted_at)
        now.sent += 1
        now.ended = frame.time
        if track is None or track.waiting:
            now.peak = max(now.peak, sender.unreported_bytes)
        if track and track.waiting:
            now.peak_before_retransmission = max(now.peak_before_retransmission, sender.unreported_bytes)
    if track:
        _repeated(sender, copy, track)
    elif context.is_a_run:
        _first_of_posted_work(sender, copy)
    else:
        _first_in_a_capture(sender, copy)
    sender.newest = copy
    if sender.is_watched:
        _note_departure(sender, copy, first=track is None)
    return track is None


def _note_departure(sender: Sender, copy: Copy, *, first: bool) -> None:
    """Records what only a trace at the requestor shows: when a packet left, and by which path."""
    context, frame, check = sender.context, copy.frame, sender.context.rules.check
    sender.last_data, sender.last_activity = frame.number, max(sender.last_activity, frame.time)
    if context.is_a_run:
        _note_timestamp(sender, copy)
    if (error := sender.told_to_stop) and frame.time - error.time >= context.facts.settle_ns:
        check(seen.SentAfterError(context, frame.number, sender, copy, error))
    if episode := sender.episode:
        episode.note(copy.path, frame.port, frame.time, sender.shared.epoch, first=first)
        if first and (work := sender.posted.work_of(copy.index)):
            episode.note_release(copy.path, work.posted_at, frame.time, context.facts.at_once_ns)
    if first and sender.paths.total % STRETCH == 0:
        check(seen.CountsDue(context, frame.number, sender))
        if episode:
            episode.review(frame.time)
            check(seen.InEpisode(context, frame.number, sender, episode, audited=False))


def _expected_reth(sender: Sender, index: int) -> headers.Reth | None:
    if work := sender.posted.work_of(index):
        request, offset = work.request, (index - work.first) * sender.attributes.pmtu
        return headers.Reth(request.remote_address + offset, request.r_key, request.length)
    return None


def _slip(sender: Sender, copy: Copy) -> seen.Misplacement | None:
    """Returns how a packet departs from the posted work, if in one of the ways of `Misplacement`."""
    expected, reth = _expected_reth(sender, copy.index), copy.packet.reth
    if reth == expected:
        return None
    if expected and headers.RETH.pack(expected) in copy.frame.data:
        return seen.Misplacement.TS_BIT
    if any(
        _expected_reth(sender, copy.index - used) == reth
        for used in range(1, min(sender.probes.sent, 64) + 1)
    ):
        return seen.Misplacement.AFTER_PROBE
    return None if expected else seen.Misplacement.NOT_POSTED


def _first_of_posted_work(sender: Sender, copy: Copy) -> None:
    context, number, packet, index = sender.context, copy.frame.number, copy.packet, copy.index
    work: Work | None = None
    if not sender.astray and (misplacement := _slip(sender, copy)):
        context.rules.check(seen.Misplaced(context, number, sender, copy, misplacement))
        sender.astray = True
    if not sender.astray and (work := sender.posted.work_of(index)):
        offset, final, actual = (index - work.first) * sender.pmtu, index == work.last, len(packet.payload)
        size = min(sender.pmtu, work.request.length - offset)
        context.rules.check(seen.FirstSeen(context, number, sender, copy, actual, final, work, offset, size))
        sender.astray = final != (packet.bth.opcode in FINAL_OPCODES) or not (final or actual == size)
        _note_meth(sender, work, packet.meth)
    if 0 <= index < sender.posted.packets + STRETCH:
        _begin_track(sender, copy, work)


def _first_in_a_capture(sender: Sender, copy: Copy) -> None:
    context, frame, packet = sender.context, copy.frame, copy.packet
    size, final = packet.payload_size, packet.bth.opcode in FINAL_OPCODES
    if size != sender.pmtu and not sender.astray and neighbours.has_a_wrong_ts_bit(packet):
        context.rules.check(seen.Misplaced(context, frame.number, sender, copy, seen.Misplacement.TS_BIT))
        sender.astray = True
    if not sender.astray:
        if not (sender.pmtu or final) and size in PMTUS:
            sender.pmtu = size
        if sender.is_watched and sender.top <= sender.acked:
            # Until the capture shows the QP idle, or starting, its timer may have been running for long.
            known = sender.last_feedback or (
                packet.meth.msn in FIRST_MSNS and packet.bth.opcode in FIRST_OPCODES
            )
            sender.posted.busy_since = frame.time - context.facts.clock_error_ns if known else _LONG_AGO
            sender.paths.undisturbed &= bool(known)
        context.rules.check(seen.NewPsn(context, frame.number, sender, copy, size, final))
    if copy.index > sender.top:
        sender.posted.packets = copy.index + (1 if final else 2)  # The rest of its message is yet to be sent.
    _begin_track(sender, copy, None)


def _begin_track(sender: Sender, copy: Copy, work: Work | None) -> None:
    packet, index = copy.packet, copy.index
    if not sender.astray:
        neighbours.note_first_copy(sender, copy)
    track = sender.tracks[index] = Track(work, copy)
    if index > sender.top:
        sender.top = index
    if not sender.is_watched:
        return
    track.armed_after = _sent_after(sender, copy, work.posted_at if work else sender.posted.busy_since)
    sender.unreported_bytes += track.size
    sender.widest = max(sender.widest, index - sender.cack)
    sender.most_unacked = max(sender.most_unacked, index - sender.acked)
    if (before := sender.tracks.get(index - 1)) and before.first.path != copy.path:
        sender.paths.varies_in_a_message |= before.work is work and (
            bool(work) or not before.ends_its_message
        )
    sender.paths.note(copy.path, packet.envelope, copy.frame.port)


def _note_meth(sender: Sender, work: Work, meth: headers.Meth) -> None:
    work.meth = work.meth or meth
    if sender.posted.msn_origin is None:
        sender.posted.msn_origin = meth.msn - work.ordinal & 0xFFFF
    if sender.posted.rqmsn_origin is None and work.request.immediate is not None:
        sender.posted.rqmsn_origin = meth.rqmsn - work.immediate_ordinal & 0xFFFF


def _sent_after(sender: Sender, copy: Copy, otherwise: int) -> int:
    """Returns the earliest time at which the device can have decided to send this copy.

    A frame's arrival shows that only in virtual time. In real time the result is `otherwise`.
    """
    facts = sender.context.facts
    return otherwise if facts.real_time else copy.frame.time - facts.unaccounted_ns


def _repeated(sender: Sender, copy: Copy, track: Track) -> None:
    frame, packet, previous = copy.frame, copy.packet, track.latest
    by_timer, nacked = sender.timer_may_have_fired(frame.time), track.nack_reason is not None
    sender.context.rules.check(seen.Repeated(sender.context, frame.number, sender, copy, track, by_timer))
    track.asked |= bool(packet.bth.a)
    if not packet.bth.rtx and not track.original_seen:
        track.original_seen = True  # This is the original, which its retransmission overtook.
        return

    if track.nack_reason is not None:
        if track.missing_since is None and not by_timer:  # nothing else can have been the cause
            sender.recovery.reasons_obeyed.add(track.nack_reason)
        sender.unreported_bytes += track.size * track.waiting
        track.backoff_undone, track.timeouts, track.early_copies = track.timeouts, 0, 0
        track.armed_after = _sent_after(sender, copy, sender.last_activity)
    else:
        _note_own_retry(sender, copy, track, by_timer=by_timer)
    if not (nacked or by_timer) and track.index in sender.recovery.late_arrivals:
        sender.recovery.late_arrivals.remove(track.index)
        sender.recovery.reordered_and_repeated += 1
    if by_timer and not nacked and sender.episode and sender.episode.trouble is Trouble.DEAD:
        sender.episode.strike(previous.path, frame.time)
    track.earlier_paths |= {previous.path}
    track.latest, track.copies = copy, track.copies + 1
    track.nack_reason = track.missing_since = track.evident_since = None
    track.held_back = track.shown_by_probe = False
    track.sacks_passed_it = 0
    sender.paths.undisturbed = False


def _note_own_retry(sender: Sender, copy: Copy, track: Track, *, by_timer: bool) -> None:
    """Records a retransmission that no NACK asked for, and makes `TimedOut` if its wait can be timed."""
    time, in_silence = copy.frame.time, sender.last_feedback < track.latest.frame.number
    sender.recovery.retries += 1
    sender.recovery.loss_suspected = True
    if not by_timer and track.missing_since is not None:
        track.unprompted += 1
        track.unprobed += not track.shown_by_probe
    sender.recovery.by_timer |= by_timer and (
        track.missing_since is None or track.copies > 1 or track.shown_by_probe
    )
    sender.recovery.self_timed |= not by_timer and track.missing_since is None and sender.roused_at is None
    if sender.rounds and track.reported_in is None:
        sender.rounds.now.lost += track.size
    if not sender.attributes.peer_trim_nack:
        sender.note_disturbance(Disturbance.SILENT_LOSS)
    # A QP's earlier timeouts may still lengthen its waits, so only a fresh QP's can be found too long.
    fresh = sender.last_feedback == 0 or track.nacks > 0
    since_idle = not sender.context.is_a_run and sender.last_feedback < track.first.frame.number
    if not (sender.is_watched and in_silence and sender.lone is track and (fresh or since_idle)):
        return
    sender.note_disturbance(Disturbance.SILENCE)
    at_most = time - track.armed_after
    if at_most < shortest_wait(sender, 0) and not track.timeouts and track.early_copies < MOST_EARLY_COPIES:
        track.early_copies += 1
        return
    waited = time - track.latest.frame.time
    facts = sender.context.facts
    timed = fresh and not facts.real_time and sender.posted.busy_since > _LONG_AGO
    at_least = waited if timed else 0
    if at_least <= longest_wait(sender, track.timeouts) or not may_have_no_ev_left(sender, track):
        sender.context.rules.check(
            seen.TimedOut(sender.context, copy.frame.number, sender, track, at_most, at_least)
        )
    if track.timeouts < sender.attributes.linear_retries and not track.early_copies:
        sender.recovery.linear_waits.append(waited)
    if at_most >= shortest_wait(sender, track.timeouts) and waited <= longest_wait(sender, track.timeouts):
        sender.shared.timers_shown.add(sender.attributes.timeout)
    track.armed_after = _sent_after(sender, copy, track.armed_after + shortest_wait(sender, track.timeouts))
    track.timeouts += 1


def _note_timestamp(sender: Sender, copy: Copy) -> None:
    stamp, time = copy.packet.tseth, copy.frame.time
    if stamp is None or stamp.tsr or stamp.ftype != FTYPE_TIMESTAMP or copy.packet.bth.rtx:
        return
    work = sender.posted.work_of(copy.index)
    posted_at = work.posted_at if work else 0
    reading = ClockSample(stamp.tx_timestamp, posted_at, time)
    if earlier := sender.timestamps.latest.get(copy.frame.port):  # Each port may have a clock of its own.
        step = ClockStep(earlier, reading, sender.context.facts.unaccounted_ns + _COARSEST_CLOCK_NS)
        sender.context.rules.check(seen.ClockStepped(sender.context, copy.frame.number, sender, step))
        sender.timestamps.confirmed |= step.fits and step.telling
    sender.timestamps.latest[copy.frame.port] = reading
    if copy.frame.stamp and copy.frame.stamp.clock is Clock.HARDWARE:
        sender.timestamps.lags[copy.frame.port].note(stamp.tx_timestamp, copy.frame.stamp.time)
    round_began = sender.rounds.now.began if sender.rounds else None
    earliest = max(posted_at, round_began or 0) if sender.context.facts.real_time else time
    sender.timestamps.clock_of(copy.frame.port).note(stamp.tx_timestamp, time, min(earliest, time))


def note_probe(sender: Sender, frame: Frame, probe: Probe) -> None:
    path = sender.paths.identify(probe.envelope, frame.port)
    sender.context.rules.check(seen.Probed(sender.context, frame.number, sender, frame, probe, path))
    sender.probes.unanswered[probe.peth.probe_id] = frame, path
    sender.probes.sent += 1
    if not sender.context.is_a_run and len(sender.probes.unanswered) > _MOST_PROBES:
        del sender.probes.unanswered[next(iter(sender.probes.unanswered))]
    if frame.time - sender.last_activity < shortest_wait(sender, sender.lone.timeouts if sender.lone else 0):
        sender.probes.last_early = frame.time
    sender.probes.after_timeouts += bool(sender.posted.incomplete) and sender.timer_may_have_fired(frame.time)
    if sender.episode and path in sender.episode.affected_evs:
        sender.episode.probes[path] += 1
