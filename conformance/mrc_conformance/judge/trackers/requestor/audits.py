"""What falls due for a requestor when it has quiesced, and when its completions and state are read."""

from collections.abc import Iterator

from mrc_conformance.judge.trace import Quiesced
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.requestor import observations as seen
from mrc_conformance.judge.trackers.requestor.nscc_bounds import step_ending
from mrc_conformance.judge.trackers.requestor.records import Disturbance, FatalCause
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec import psn
from mrc_spec.device import Completion, Part, QpState, Status


def note_quiesced(sender: Sender, quiesce: Quiesced) -> Iterator[Observation]:
    """Ends the sender's epoch: fixes the MPR that binds it, and closes its congestion-control round."""
    if sender.mpr.moved_at is not None and len(sender.mpr.advertised) == 1:
        sender.mpr.possible = sender.mpr.advertised
        sender.mpr.narrowest = min(sender.mpr.narrowest, *sender.mpr.possible)
    sender.mpr.advertised, sender.mpr.moved_at, sender.settled_ack = set(), None, sender.acked
    if sender.posted.failed and sender.posted.failed_by is None:
        sender.posted.failed_by = quiesce.time
    if quiesce.silent and sender.sound:
        yield seen.Silent(sender.context, None, sender)
        shrunk = max(sender.mpr.possible) < sender.attributes.peer_mpr
        sender.mpr.held_by_shrink |= (
            shrunk and sender.backlog > 0 and sender.span >= max(sender.mpr.possible) * psn.MPR_UNIT
        )
        for track in sender.outstanding:
            track.held_back = track.waiting or track.held_back
    if (rounds := sender.rounds) and (rounds.now.sent or rounds.now.began is not None):
        free = sender.span < min(sender.mpr.possible) * psn.MPR_UNIT - 1 and not sender.timer_may_have_fired(
            quiesce.time
        )
        # Any window lets one packet out, so with none in flight something else holds the data back.
        full = (
            quiesce.silent and sender.sound and sender.has_data_ready and free and sender.unreported_bytes > 0
        )
        facts = sender.context.facts
        if not facts.real_time:
            doubt = facts.jitter_ns
        elif sender.timestamps.latest:
            doubt = sender.timestamps.clock_of(0).doubt(quiesce.time)
        else:  # A stored send time can be as early as the post or the feedback that let its packet out.
            doubt = (rounds.past[-1] if rounds.past else rounds.now).slowest_start
        done = rounds.close(sender.unreported_bytes, doubt, full=full)
        done.step = None if sender.recovery.loss_suspected else step_ending(rounds)
        rounds.steps += [done.step] if done.step else []
        if (trend := rounds.trend) and trend not in sender.shared.trials:
            sender.shared.trials.append(trend)
        yield seen.RoundEnded(sender.context, None, sender, rounds, done)
        if done.restore and not any(done.penalties):
            rounds.before_penalty = None
    sender.recovery.late_arrivals.clear()
    sender.roused_at = None


def note_completion(sender: Sender, completion: Completion) -> Iterator[Observation]:
    work = next((work for work in sender.posted.incomplete if work.request.wr_id == completion.wr_id), None)
    if not sender.astray:
        yield seen.SendCompleted(sender.context, None, sender, completion, work)
    if work is None:
        return
    work.status = completion.status
    sender.posted.incomplete.remove(work)
    if completion.status is not Status.SUCCESS:
        sender.posted.failed.append(work)


def foresee_protection_error(sender: Sender) -> None:
    """Records that the QP must fail, if a posted write has a buffer that its local key does not cover."""
    if sender.fatal_error is None and (
        work := next((work for work in sender.posted.works if work.data is None), None)
    ):
        sender.expect_fatal_error(FatalCause.PROTECTION, work, Status.LOCAL_PROTECTION_ERROR)


def note_state(sender: Sender, state: QpState, quiesce: Quiesced) -> Iterator[Observation]:
    """Yields `Audited` for a QP whose state was read, then whatever else that state shows."""
    context = sender.context
    if sender.failure_reported or sender.astray:
        return
    audited = seen.Audited(context, None, sender, state, quiesce.time - sender.last_activity)
    yield audited
    if sender.episode and sender.sound:
        yield seen.InEpisode(context, None, sender, sender.episode, audited=True)
    ending = _ending(audited, quiesce.time)
    if ending:
        yield ending
    sender.failure_reported = ending is not None and not isinstance(ending, seen.Finished)


def _ending(audited: seen.Audited, time: int) -> Observation | None:
    """Returns the observation of how the QP's work ended, or None if there is nothing to judge yet."""
    sender, context, state = audited.sender, audited.context, audited.state
    if sender.fatal_error:
        return seen.FatalErrorDue(context, None, sender, state, sender.fatal_error)
    disturbance = next(reversed(sender.disturbances), None)
    if sender.posted.failed or state is QpState.ERROR:
        limit, outstanding = sender.attributes.retry_limit, sender.outstanding
        # A device that sends probes on a timeout, and never data, may count the probes as retries.
        retries = sender.recovery.retries or sender.probes.after_timeouts
        counted = retries + sender.timer_may_have_fired(time)
        if limit is not None and outstanding and counted >= limit:
            return seen.GaveUp(context, None, sender, state, max(outstanding, key=lambda track: track.copies))
        if (
            limit is not None
            and counted >= limit
            and any(work.status is Status.RETRY_EXCEEDED for work in sender.posted.failed)
        ):
            return None  # It may have given up before the acknowledgements came.
        if disturbance is None and sender.timer_may_have_fired(time) and not sender.last_feedback:
            disturbance = Disturbance.SILENCE
        if not sender.posted.failed and not sender.posted.incomplete:
            return (
                None
                if disturbance is None
                else seen.StoppedWithoutCause(context, None, sender, "the QP went to ERROR", disturbance)
            )
        how = (
            f"{sender.posted.failed[0]} ended as {sender.posted.failed[0].status}"
            if sender.posted.failed
            else "the QP went to ERROR"
        )
        return seen.StoppedWithoutCause(context, None, sender, how, disturbance)
    if owed := sender.completions_owed:
        return seen.StoppedWithoutCause(
            context, None, sender, f"{owed[0]} was acknowledged, and did not complete", disturbance
        )
    if audited.overdue and sender.backlog and sender.acked == sender.top and not sender.others_wait:
        how = f"all that it sent was acknowledged, and it did not send psn {sender.top + 1:+d}"
        return seen.StoppedWithoutCause(context, None, sender, how, disturbance)
    if Part.COMPLETIONS in context.facts.lacks:
        finished = bool(sender.posted.works) and sender.acked >= sender.posted.works[-1].last
    else:
        finished = sender.posted.all_succeeded()
    return seen.Finished(context, None, sender) if finished else None
