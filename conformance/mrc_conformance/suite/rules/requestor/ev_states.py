"""How a QP treats paths that are congested, dead or denied (§7.4.8, §9.3.1, §9.3.2, §10.2.2)."""

from dataclasses import replace

from mrc_conformance.judge.assumptions import EV_RECOVERY, FAILOVER_LOSSES, FAILOVER_TIME, REPLY_TIMEOUT
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor import chance
from mrc_conformance.judge.trackers.requestor.episodes import BRIEF, LASTING, Episode
from mrc_conformance.judge.trackers.requestor.observations import EvAnnounced, InEpisode, Silent, Transmitted
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.evs import Ev, EvEvent, EvState

# Skipping an EV once for each report leaves it about 0.6 of its share (§11.2.2); longer skips leave less.
_SHARE_IF_SKIPPED = 0.7
_REPORTS_TO_HEED = 32  # of ALWAYS_SKIP for one EV: more than can be in flight on it before the first arrives


def _counts(episode: Episode) -> str:
    return f"{episode.hits} of {episode.packets} packets, against a usual share of {episode.share:.0%}"


def _stays_away(seen: InEpisode, since: int, packets: int) -> bool:
    """Whether a path that is fit again has been left out for longer than chance or patience allow."""
    episode, sender = seen.episode, seen.sender
    waited = sender.scene.time - since >= seen.context.facts.failover_ns
    return waited and chance.neglected(packets, max(len(sender.paths.uses), len(episode.victims), 2))


def _comes_back(seen: InEpisode, what: str) -> Outcome:
    episode = seen.episode
    if episode.over:
        return MET
    if (
        episode.avoided_at is None
        or episode.ended_at is None
        or not _stays_away(seen, episode.ended_at, episode.packets_since)
    ):
        return None
    return Broken(
        f"{what} carried none of the {episode.packets_since} packets after that ended",
        "data on it again",
        assumes=(FAILOVER_TIME,),
    )


def _ignored(episode: Episode, sender: Sender, strikes: int, subject: str) -> Broken | None:
    """A victim that was shown to be bad so many times in a row, and each time used again without a rest."""
    facts = sender.context.facts
    if episode.avoided_at is not None or (most := max(episode.strikes.values(), default=0)) < strikes:
        return None
    seen_at_once = facts.ev_recovery_ns is None and not facts.real_time
    return Broken(
        f"{subject} is still in use after {most} times in a row",
        "no data on that EV",
        assumes=() if seen_at_once else (EV_RECOVERY,),
    )


@rule("MRC-9.3.1-5", InEpisode)
def congested_evs_are_skipped_for_a_while(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble not in BRIEF:
        return None
    # A skip may last for microseconds, which is over before a real-time tester has looked.
    if episode.avoided_at is None and not seen.context.facts.real_time:
        most = _SHARE_IF_SKIPPED * episode.share
        if chance.at_least(episode.released_hits, episode.released, most) < chance.FALSE_ALARM:
            return Broken(
                f"an EV that was {episode.trouble} at every use carried {episode.released_hits} of the "
                f"{episode.released} packets that left right after its reports",
                f"under {most:.0%} of them",
            )
    return _comes_back(seen, f"an EV that had been {episode.trouble}")


@rule("MRC-9.3.1-6", InEpisode)
def a_last_hop_trim_skips_nothing(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble is not Trouble.TRIMMING_LASTHOP:
        return None
    if chance.at_most(episode.hits, episode.packets, episode.share) < chance.FALSE_ALARM:
        return Broken(
            f"an EV whose packets were trimmed at the last hop carried only {_counts(episode)}",
            "its usual share",
        )
    unskipped = (
        chance.at_least(episode.hits, episode.packets, _SHARE_IF_SKIPPED * episode.share) < chance.BY_LUCK
    )
    return MET if unskipped else None


@rule("MRC-9.3.1-7", InEpisode)
def always_skip_takes_an_ev_out(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble is not Trouble.REPORTED_BAD or episode.crossed:
        return None
    ignored = _ignored(episode, seen.sender, _REPORTS_TO_HEED, "an EV that was reported with ALWAYS_SKIP")
    return ignored if episode.avoided_at is None else MET


@rule("MRC-9.3.1-9", InEpisode)
def a_dead_path_is_left(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble is not Trouble.DEAD:
        return None
    facts = seen.context.facts
    ignored = _ignored(episode, seen.sender, facts.failover_losses, "an EV whose packets time out")
    if ignored and episode.last_hit_at - episode.began >= facts.failover_ns:
        return replace(ignored, assumes=(*ignored.assumes, FAILOVER_TIME, FAILOVER_LOSSES))
    return None if episode.avoided_at is None else MET


@rule("MRC-9.3.1-10", InEpisode)
def bad_evs_are_probed(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble not in LASTING or episode.avoided_at is None:
        return None
    fewest = min(episode.probes[ev] for ev in episode.victims)
    if fewest >= 2:
        return MET
    waited = (episode.ended_at or seen.sender.scene.time) - episode.avoided_at
    if waited < 2 * seen.context.facts.failover_ns:
        return None
    return Broken(
        f"an EV that was left as bad had {fewest} probes in {waited / 1e6:.0f} ms",
        "two probes or more",
        assumes=(FAILOVER_TIME,),
    )


@rule("MRC-9.3.1-11", InEpisode)
def an_answered_probe_brings_an_ev_back(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.avoided_at is None or not episode.answered:
        return None
    for ev, (time, packets) in episode.answered.items():
        since = episode.packets_since - packets
        if ev not in episode.returned and _stays_away(seen, time, since):
            return Broken(
                f"a bad EV answered a probe, and carried none of the next {since} packets",
                "data on that EV",
                assumes=(FAILOVER_TIME,),
            )
    return MET if episode.returned_after_answer >= episode.answered.keys() else None


def _forbidden(seen: Transmitted, *troubles: Trouble) -> Episode | None:
    episode, copy = seen.sender.episode, seen.copy
    if episode is None or episode.trouble not in troubles or not episode.binds(seen.sender.scene.epoch):
        return None
    return episode if episode.covers(copy.path, copy.frame.port) else None


def _announced(sender: Sender, ev: Ev, state: EvState) -> tuple[int, int] | None:
    profile_id = sender.attributes.ev_profile_id
    return None if profile_id is None else sender.scene.announced.get(EvEvent(profile_id, ev, state))


@rule("MRC-9.3.1-8", Transmitted)
def data_uses_active_evs_only(seen: Transmitted) -> Outcome:
    sender, copy = seen.sender, seen.copy
    if _forbidden(seen, Trouble.DENIED):
        return Broken(f"{copy} took a denied EV", "an active EV")
    episode = _forbidden(seen, *LASTING)
    said, recovery = _announced(sender, copy.path, EvState.ASSUMED_BAD), seen.context.facts.ev_recovery_ns
    if episode is None or said is None or recovery is None or _announced(sender, copy.path, EvState.GOOD):
        return None
    if copy.path in episode.answered:
        return None  # the probe has made it good, and that event may not have been polled yet
    # Under a timer the others may have gone bad too, and the minimum of active EVs may force this one.
    if said[0] >= sender.scene.epoch or copy.frame.time - episode.began > recovery or sender.loss_suspected:
        return None
    return Broken(
        f"{copy} took an EV that the device itself had announced as bad",
        "an active EV",
        assumes=(EV_RECOVERY,),
    )


@rule("MRC-9.3.1-8", InEpisode)
def inactive_evs_carry_nothing(seen: InEpisode) -> Outcome:
    episode = seen.episode
    announced = all(_announced(seen.sender, ev, EvState.ASSUMED_BAD) for ev in episode.victims)
    inactive = episode.trouble in (Trouble.DENIED, Trouble.DISABLED) or (
        episode.trouble in LASTING and announced
    )
    return MET if inactive and episode.avoided_at is not None else None


@rule("MRC-9.3.2.1-1", Transmitted)
def what_is_denied_carries_no_data(seen: Transmitted) -> Outcome:
    episode = _forbidden(seen, Trouble.DENIED, Trouble.DISABLED)
    if episode is None:
        return None
    return Broken(
        f"{seen.copy} took a {episode.trouble} {'port' if episode.ports else 'EV'}",
        "an active EV on an enabled port",
    )


@rule("MRC-9.3.2.1-1", Silent)
def no_packet_vanishes_into_a_disabled_port(seen: Silent) -> Outcome:
    sender, episode = seen.sender, seen.sender.episode
    if episode is None or episode.trouble is not Trouble.DISABLED:
        return None
    unseen = (index for index, track in sender.tracks.items() if not track.original_seen)
    index = next(unseen, sender.first_gap)
    return (
        None
        if index is None
        else Broken(
            f"with a port disabled, psn {index:+d} at first left by no other",
            f"WRITE psn {index:+d} on an enabled port",
        )
    )


@rule("MRC-9.3.2.1-1", InEpisode)
def the_others_take_its_share(seen: InEpisode) -> Outcome:
    episode = seen.episode
    return (
        MET
        if episode.trouble in (Trouble.DENIED, Trouble.DISABLED) and episode.avoided_at is not None
        else None
    )


@rule("MRC-10.2.2-1", Transmitted)
def a_denial_takes_effect_during_traffic(seen: Transmitted) -> Outcome:
    during = _forbidden(seen, Trouble.DENIED) and seen.sender.episode and seen.sender.episode.during_traffic
    return (
        Broken(f"{seen.copy} took an EV that was denied during traffic", "an active EV") if during else None
    )


@rule("MRC-10.2.2-1", InEpisode)
def an_ev_can_be_denied_and_allowed_again(seen: InEpisode) -> Outcome:
    episode = seen.episode
    if episode.trouble is not Trouble.DENIED or not episode.during_traffic:
        return None
    return _comes_back(seen, "an EV that had been denied")


@rule("MRC-7.4.8-4", Transmitted)
def planes_that_are_down_carry_no_data(seen: Transmitted) -> Outcome:
    if not _forbidden(seen, Trouble.DOWN_AT_PEER):
        return None
    return Broken(
        f"{seen.copy} left by port {seen.copy.frame.port}, whose plane the peer has reported down",
        "a port whose plane is up",
    )


@rule("MRC-7.4.8-4", InEpisode)
def planes_that_are_up_again_are_used(seen: InEpisode) -> Outcome:
    down = seen.episode.trouble is Trouble.DOWN_AT_PEER
    return _comes_back(seen, "a plane that had been reported down") if down else None


@rule("MRC-9.3.2-2", InEpisode)
def feedback_counts_for_the_plane_of_the_request(seen: InEpisode) -> Outcome:
    sender, episode, paths = seen.sender, seen.episode, seen.sender.paths
    if episode.trouble is not Trouble.REPORTED_BAD or not episode.crossed or episode.ended_at is not None:
        return None
    others = [ev for ev in paths.uses if ev not in episode.victims]
    if episode.avoided_at is not None:
        return MET if all(paths.total - paths.last_use[ev] < episode.since_hit for ev in others) else None
    same_plane = (each.episode for each in sender.scene.senders)
    heeds = any(each and each.crossed is False and each.avoided_at is not None for each in same_plane)
    subject = "ALWAYS_SKIP works on its own plane, but an EV reported on another"
    return _ignored(episode, sender, _REPORTS_TO_HEED, subject) if heeds else None


@rule("MRC-10.2.2-2", EvAnnounced)
def events_name_an_ev_of_the_profile(seen: EvAnnounced) -> Outcome:
    ev, listed = seen.event.ev, seen.sender.paths.listed
    return (
        Broken(
            f"an event names EV {ev.value.hex()} on port {ev.port}, which its profile lacks",
            "an EV of its profile",
        )
        if listed and ev not in listed
        else None
    )


@rule("MRC-10.2.2-2", InEpisode)
def each_change_raises_an_event(seen: InEpisode) -> Outcome:
    sender, episode, profile = seen.sender, seen.episode, seen.sender.paths.profile
    if not (
        seen.audited
        and profile
        and profile.events
        and profile.evs
        and episode.trouble in LASTING
        and episode.over
    ):
        return None
    for state in (EvState.ASSUMED_BAD, EvState.GOOD):
        if not all(_announced(sender, ev, state) for ev in episode.victims):
            if sender.scene.time - sender.last_activity < sender.patience:
                return None
            message = f"an EV was left and used again, with no {state} event"
            return Broken(message, f"event {state}", assumes=(REPLY_TIMEOUT,))
    return MET
