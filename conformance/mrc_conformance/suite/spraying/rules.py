"""Spraying over EVs and planes, and leaving a bad path: the rules.

An EV's state cannot be seen on the wire, so the rules infer it from how often the EV is used. An episode
is a time in which the tester disturbs some EVs, the victims, together with the time after it. A device may
pick its EVs at random, so a share of the traffic is a violation only if chance would give it less than
once in 10^12.
"""

from collections import Counter
from dataclasses import replace
from math import comb, inf

from mrc_conformance.judge.assumptions import EV_RECOVERY, FAILOVER_LOSSES, FAILOVER_TIME, REPLY_TIMEOUT
from mrc_conformance.judge.needs import Needs, Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor import chance
from mrc_conformance.judge.trackers.requestor.episodes import BRIEF, LASTING, Episode
from mrc_conformance.judge.trackers.requestor.observations import (
    CountsDue,
    EvAnnounced,
    Finished,
    InEpisode,
    Silent,
    Transmitted,
)
from mrc_conformance.judge.trackers.requestor.paths import OPENING
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.shared.ev_states import comes_back, forbidding_episode, unused_for_too_long
from mrc_spec.evs import Ev, EvEvent, EvState

# Skipping an EV once for each report leaves it about 0.6 of its share (§11.2.2); longer skips leave less.
_SHARE_IF_SKIPPED = 0.7
# So many ALWAYS_SKIP reports for one EV are more than the packets that can be in flight on it before the
# first report arrives.
_REPORTS_TO_HEED = 32
_ENOUGH_TO_ROTATE = 512
_ACTIVE_SET_CAP = 64  # A device may use only about 100 EVs of a larger profile (§11.2.1).
_TURNS = 8


def _counts(episode: Episode) -> str:
    return f"{episode.hits} of {episode.packets} packets, against a usual share of {episode.share:.0%}"


def _ignored(episode: Episode, sender: Sender, strikes: int, subject: str) -> Violation | None:
    """Returns a violation if an EV was shown to be bad `strikes` times in a row, and was never left."""
    facts = sender.context.facts
    if episode.avoided_at is not None or (most := max(episode.strikes.values(), default=0)) < strikes:
        return None
    seen_at_once = facts.ev_recovery_ns is None and not facts.real_time
    return Violation(
        f"{subject} is still in use after {most} times in a row",
        "no data on that EV",
        assumes=() if seen_at_once else (EV_RECOVERY,),
    )


@rule("MRC-9.3.1-5", InEpisode)
def congested_evs_are_skipped_for_a_while(seen: InEpisode) -> Outcome:
    """An EV that is reported with m = SKIP or a TRIMMED NACK should be passed over, and used again later.

    It is a violation if an EV that is reported at every use keeps over 70% of its usual share of the
    packets that leave right after its reports; this is not judged in real time, where a skip may be too
    brief to see. It is also one if an EV that was skipped stays unused for `timing.failover_ms` after the
    reports end. Either needs a count that chance would give less than once in 10^12.
    """
    episode = seen.episode
    if episode.trouble not in BRIEF:
        return None
    # A skip may last for microseconds, which is over before a real-time tester has looked.
    if episode.avoided_at is None and not seen.context.facts.real_time:
        most = _SHARE_IF_SKIPPED * episode.share
        if chance.at_least(episode.released_hits, episode.released, most) < chance.FALSE_ALARM:
            return Violation(
                f"an EV that was {episode.trouble} at every use carried {episode.released_hits} of the "
                f"{episode.released} packets that left right after its reports",
                f"under {most:.0%} of them",
            )
    return comes_back(seen, f"an EV that had been {episode.trouble}")


@rule("MRC-9.3.1-6", InEpisode)
def a_last_hop_trim_skips_nothing(seen: InEpisode) -> Outcome:
    """A TRIMMED_LASTHOP NACK should not make the requestor skip the EV.

    It is a violation if such an EV carries so much less than its usual share that chance would give that
    less than once in 10^12. A pass needs a count so high that an EV with 70% of its usual share would reach
    it less than once in 10,000. A count in between gives no verdict.
    """
    episode = seen.episode
    if episode.trouble is not Trouble.TRIMMING_LASTHOP:
        return None
    if chance.at_most(episode.hits, episode.packets, episode.share) < chance.FALSE_ALARM:
        return Violation(
            f"an EV whose packets were trimmed at the last hop carried only {_counts(episode)}",
            "its usual share",
        )
    unskipped = (
        chance.at_least(episode.hits, episode.packets, _SHARE_IF_SKIPPED * episode.share) < chance.BY_LUCK
    )
    return MET if unskipped else None


@rule("MRC-9.3.1-7", InEpisode)
def always_skip_takes_an_ev_out(seen: InEpisode) -> Outcome:
    """A SACK with m = ALWAYS_SKIP should make its EV ASSUMED_BAD, so that the EV carries no data.

    It is a violation if the EV stays in use through 32 such reports in a row, with no pause that could
    have been a recovery. In real time that is inconclusive unless `limits.ev_recovery_ns` is declared.
    Reports that all arrive on another plane are left to MRC-9.3.2-2.
    """
    episode = seen.episode
    if episode.trouble is not Trouble.REPORTED_BAD or episode.crossed:
        return None
    ignored = _ignored(episode, seen.sender, _REPORTS_TO_HEED, "an EV that was reported with ALWAYS_SKIP")
    return ignored if episode.avoided_at is None else MET


@rule("MRC-9.3.1-9", InEpisode)
def a_dead_path_is_left(seen: InEpisode) -> Outcome:
    """A requestor must detect a path that delivers nothing, and stop sending data on its EV.

    It is a violation if the EV is still in use after both `timing.failover_ms` and
    `limits.failover_losses` timeouts on it in a row, with no pause that could have been a recovery. MRC
    gives no such figures, so that is inconclusive unless the profile declares them or the tester has
    waited out the retry budget. In real time it also needs `limits.ev_recovery_ns` to be declared.
    """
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
    """An ASSUMED_BAD EV should be probed from time to time, by reliability probes or EV probes.

    It is a violation if an EV that the requestor has left has had fewer than two probes after twice
    `timing.failover_ms`. The rule holds back if the EV was never seen to be left, or if its path was
    restored or the QP went idle before that time was up.
    """
    episode = seen.episode
    if episode.trouble not in LASTING or episode.avoided_at is None:
        return None
    fewest = min(episode.probes[ev] for ev in episode.affected_evs)
    if fewest >= 2:
        return MET
    waited = min(episode.ended_at or inf, seen.sender.last_activity) - episode.avoided_at
    if waited < 2 * seen.context.facts.failover_ns:
        return None
    return Violation(
        f"an EV that was left as bad had {fewest} probes in {waited / 1e6:.0f} ms",
        "two probes or more",
        assumes=(FAILOVER_TIME,),
    )


@rule("MRC-9.3.1-11", InEpisode)
def an_answered_probe_brings_an_ev_back(seen: InEpisode) -> Outcome:
    """When a reliability probe on an ASSUMED_BAD EV is answered with m = NONE or SKIP, the EV should come
    back into use.

    It is a violation if the EV stays unused for `timing.failover_ms` after the answer, and for more
    packets than chance can explain. The rule holds back if the EV was never seen to be left, or if no
    reliability probe on it was answered.
    """
    episode = seen.episode
    if episode.avoided_at is None or not episode.answered:
        return None
    for ev, (time, packets) in episode.answered.items():
        since = episode.packets_since - packets
        if ev not in episode.returned and unused_for_too_long(seen, time, since):
            return Violation(
                f"a bad EV answered a probe, and carried none of the next {since} packets",
                "data on that EV",
                assumes=(FAILOVER_TIME,),
            )
    return MET if episode.returned_after_answer >= episode.answered.keys() else None


def _announced(sender: Sender, ev: Ev, state: EvState) -> tuple[int, int] | None:
    """Returns the epoch and time of the device's latest event that gave this EV this state, if any."""
    profile_id = sender.attributes.ev_profile_id
    return None if profile_id is None else sender.shared.announced.get(EvEvent(profile_id, ev, state))


@rule("MRC-9.3.1-8", Transmitted)
def data_uses_active_evs_only(seen: Transmitted) -> Outcome:
    """Data must use active EVs only, so a write on a DENIED EV is a violation once the denial has had time
    to take effect.

    A write on an ASSUMED_BAD EV is one only if the device has itself announced that state in an event, and
    its declared `limits.ev_recovery_ns` has not passed since the path went bad (reading R25). Even then
    the rule holds back if the EV has been announced as GOOD or has had a probe answered, or if the QP may
    have lost packets, since the minimum of active EVs may then force its use. An EV in SKIP is not judged.
    """
    sender, copy = seen.sender, seen.copy
    if forbidding_episode(seen, Trouble.DENIED):
        return Violation(f"{copy} took a denied EV", "an active EV")
    episode = forbidding_episode(seen, *LASTING)
    said, recovery = _announced(sender, copy.path, EvState.ASSUMED_BAD), seen.context.facts.ev_recovery_ns
    if episode is None or said is None or recovery is None or _announced(sender, copy.path, EvState.GOOD):
        return None
    if copy.path in episode.answered:
        return None  # The answered probe has made the EV GOOD, and that event may not have been polled yet.
    # After a loss the other EVs may have gone bad too, and the minimum of active EVs may force this one.
    if (
        said[0] >= sender.shared.epoch
        or copy.frame.time - episode.began > recovery
        or sender.recovery.loss_suspected
    ):
        return None
    return Violation(
        f"{copy} took an EV that the device itself had announced as bad",
        "an active EV",
        assumes=(EV_RECOVERY,),
    )


@rule("MRC-9.3.1-8", InEpisode)
def inactive_evs_carry_nothing(seen: InEpisode) -> Outcome:
    """Data must use active EVs only.

    This rule can only pass, and does when the requestor keeps off an EV that is DENIED, on a disabled port
    or announced as ASSUMED_BAD for more packets than chance can explain.
    """
    episode = seen.episode
    announced = all(_announced(seen.sender, ev, EvState.ASSUMED_BAD) for ev in episode.affected_evs)
    inactive = episode.trouble in (Trouble.DENIED, Trouble.DISABLED) or (
        episode.trouble in LASTING and announced
    )
    return MET if inactive and episode.avoided_at is not None else None


@rule("MRC-9.3.2.1-1", Transmitted)
def what_is_denied_carries_no_data(seen: Transmitted) -> Outcome:
    """No write, not even a retransmission, may take a DENIED EV or leave by a disabled port.

    If the QP already had work when the change was made, the rule holds back until the requestor has had
    the settle time to act on it. Probes are not judged.
    """
    episode = forbidding_episode(seen, Trouble.DENIED, Trouble.DISABLED)
    if episode is None:
        return None
    return Violation(
        f"{seen.copy} took a {episode.trouble} {'port' if episode.ports else 'EV'}",
        "an active EV on an enabled port",
    )


@rule("MRC-9.3.2.1-1", Silent)
def no_packet_vanishes_into_a_disabled_port(seen: Silent) -> Outcome:
    """With a port disabled, the other ports must take its share, so every packet's first transmission must
    appear on one of them.

    It is a violation if the requestor falls silent having skipped a PSN, or having sent it only with
    BTH.rtx set. Only a QP that had work posted before a port was disabled is judged.
    """
    sender, episode = seen.sender, seen.sender.episode
    if episode is None or episode.trouble is not Trouble.DISABLED:
        return None
    unseen = (index for index, track in sender.tracks.items() if not track.original_seen)
    index = next(unseen, sender.first_gap)
    return (
        None
        if index is None
        else Violation(
            f"with a port disabled, psn {index:+d} at first left by no other",
            f"WRITE psn {index:+d} on an enabled port",
        )
    )


@rule("MRC-9.3.2.1-1", InEpisode)
def the_others_take_its_share(seen: InEpisode) -> Outcome:
    """The other EVs must take the share of a DENIED EV or a disabled port.

    This rule can only pass, and does when traffic goes on without that EV or port for more packets than
    chance can explain.
    """
    episode = seen.episode
    return (
        MET
        if episode.trouble in (Trouble.DENIED, Trouble.DISABLED) and episode.avoided_at is not None
        else None
    )


@rule("MRC-10.2.2-1", Transmitted)
def a_denial_takes_effect_during_traffic(seen: Transmitted) -> Outcome:
    """The controller should be able to deny an EV while a QP is using its profile.

    A write on that EV is a violation once the requestor has had the settle time to act on the denial. An
    EV that was denied before the QP's first packet is left to MRC-9.3.2.1-1.
    """
    during = (
        forbidding_episode(seen, Trouble.DENIED)
        and seen.sender.episode
        and seen.sender.episode.during_traffic
    )
    return (
        Violation(f"{seen.copy} took an EV that was denied during traffic", "an active EV")
        if during
        else None
    )


@rule("MRC-10.2.2-1", InEpisode)
def an_ev_can_be_denied_and_allowed_again(seen: InEpisode) -> Outcome:
    """An EV that the controller denies during traffic, and then allows again, should come back into use.

    It is a violation if the EV stays unused for `timing.failover_ms` after it is allowed, and for more
    packets than chance can explain. The rule holds back if the EV was never seen to be left.
    """
    episode = seen.episode
    if episode.trouble is not Trouble.DENIED or not episode.during_traffic:
        return None
    return comes_back(seen, "an EV that had been denied")


@rule("MRC-9.3.2-2", InEpisode)
def feedback_counts_for_the_plane_of_the_request(seen: InEpisode) -> Outcome:
    """Feedback that arrives on another plane must be credited to the EV and plane that the request used.

    It is a violation if an EV stays in use through 32 ALWAYS_SKIP reports in a row that all arrive on
    another plane; in real time that is inconclusive unless `limits.ev_recovery_ns` is declared. The rule
    reports this only if the device has been seen to obey ALWAYS_SKIP on the request's own plane. A pass
    needs the reported EV to be left while all the others stay in use.
    """
    sender, episode, paths = seen.sender, seen.episode, seen.sender.paths
    if episode.trouble is not Trouble.REPORTED_BAD or not episode.crossed or episode.ended_at is not None:
        return None
    others = [ev for ev in paths.uses if ev not in episode.affected_evs]
    if episode.avoided_at is not None:
        return MET if all(paths.total - paths.last_use[ev] < episode.since_hit for ev in others) else None
    same_plane = (each.episode for each in sender.shared.senders)
    heeds = any(each and each.crossed is False and each.avoided_at is not None for each in same_plane)
    subject = "ALWAYS_SKIP works on its own plane, but an EV reported on another"
    return _ignored(episode, sender, _REPORTS_TO_HEED, subject) if heeds else None


@rule("MRC-10.2.2-2", EvAnnounced)
def events_name_an_ev_of_the_profile(seen: EvAnnounced) -> Outcome:
    """An EV event should name, by value and port, an EV of the profile that it is raised for.

    The rule holds back if that profile lists no EVs or no QP uses it, and never counts as a pass.
    """
    ev, listed = seen.event.ev, seen.sender.paths.listed
    return (
        Violation(
            f"an event names EV {ev.value.hex()} on port {ev.port}, which its profile lacks",
            "an EV of its profile",
        )
        if listed and ev not in listed
        else None
    )


@rule("MRC-10.2.2-2", InEpisode)
def each_change_raises_an_event(seen: InEpisode) -> Outcome:
    """An EV that turns bad should raise an ASSUMED_BAD event, and a GOOD event when it recovers.

    It is a violation if an EV that was dead or reported with ALWAYS_SKIP has been left and then used
    again, and either event is still missing after the reply timeout. Only an explicit profile with events
    enabled is judged.
    """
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
        if not all(_announced(sender, ev, state) for ev in episode.affected_evs):
            if sender.shared.time - sender.last_activity < sender.patience:
                return None
            message = f"an EV was left and used again, with no {state} event"
            return Violation(message, f"event {state}", assumes=(REPLY_TIMEOUT,))
    return MET


@rule("MRC-10.2.2-3", InEpisode)
def the_minimum_of_active_evs_is_kept(seen: InEpisode) -> Outcome:
    """A requestor should not take so many EVs for bad that fewer than its profile's minimum stay active.

    The rule counts the EVs that are neither DENIED nor announced as ASSUMED_BAD, and passes if just the
    minimum are left after all of them were reported bad. It needs an explicit profile with events and a
    minimum above one. It holds back once an EV has been announced as GOOD again.
    """
    sender, profile = seen.sender, seen.sender.paths.profile
    if not (seen.audited and profile and profile.evs and profile.min_active > 1):
        return None
    if any(_announced(sender, ev, EvState.GOOD) for ev in profile.evs):
        return None
    denied = sender.shared.denied.get(sender.attributes.ev_profile_id or 0, set())
    active = [
        ev for ev in profile.evs if ev not in denied and not _announced(sender, ev, EvState.ASSUMED_BAD)
    ]
    if len(active) < profile.min_active:
        return Violation(f"its events leave {len(active)} EVs active", f"{profile.min_active} at least")
    return MET if len(active) == profile.min_active and all(map(seen.episode.strikes.get, active)) else None


def _good_evs(sender: Sender) -> list[Ev]:
    """Returns the EVs of an explicit profile that the device has had no reason to leave.

    The list is empty if the device cannot be expected to use them all, or if there is only one.
    """
    paths, facts = sender.paths, sender.context.facts
    if (
        not paths.undisturbed
        or len(paths.listed) > _ACTIVE_SET_CAP
        or sender.context.dead_ports - facts.uncabled_ports
    ):
        return []
    denied = sender.episode.affected_evs if sender.episode else frozenset()
    good = [ev for ev in paths.listed if ev not in denied]
    return good if len(good) > 1 else []


def _choices(sender: Sender, packets: int) -> int:
    """Returns how often an EV was chosen for so many packets. A device may choose once for each message."""
    paths = sender.paths
    if paths.varies_in_a_message:
        return packets
    return packets * min(sender.posted.messages, paths.total) // paths.total


def _name(ev: Ev) -> str:
    return f"EV {ev.value.hex()} on port {ev.port}"


@rule("MRC-9.3.1-1", CountsDue, capture=Needs(Shows.DEPARTED | Shows.EVS))
def packets_rotate_over_the_evs(seen: CountsDue) -> Outcome:
    """A QP's packets must rotate over the EVs of its profile, and two consecutive packets of a message on
    different EVs earn a pass.

    It is a violation if 512 packets all take one EV, unless the profile lists only one or the vendor
    chooses the EVs (§9.4.1). An EV that changes only between messages only warns, and only if the messages
    average eight packets or more. No violation is reported after a loss, mark, NACK or other reason to
    leave an EV.
    """
    paths = seen.sender.paths
    if paths.varies_in_a_message:
        return MET
    if paths.total < _ENOUGH_TO_ROTATE or not paths.undisturbed or len(paths.listed) == 1:
        return None
    if len(paths.uses) > 1:
        long_messages = paths.total >= OPENING * seen.sender.posted.messages
        # §9.3 describes an EV for each packet, but the order of the rotation is the device's.
        return (
            Violation("the EV changes only between messages", "another EV for each packet", warning=True)
            if long_messages
            else None
        )
    if paths.format is None:
        return None  # An automatic profile is the vendor's (§9.4.1), and may hold one EV.
    return Violation(f"{paths.total} packets all took one EV", "a rotation over several EVs")


@rule("MRC-9.3.1-2", Finished)
def qps_do_not_move_in_step(seen: Finished) -> Outcome:
    """The order of EVs should be pseudo-random, so QPs that share a profile should not move in step.

    The rule compares the EVs of each QP's first eight packets, and accepts even one fixed order that each
    QP enters at a random place. It is a violation if so many QPs begin alike that chance would give that
    less than once in 10^12. A pass needs enough QPs for that test, with no more than half of them alike.
    """
    profile_id = seen.sender.attributes.ev_profile_id
    sharing = [
        sender.paths
        for sender in seen.sender.shared.senders
        if sender.attributes.ev_profile_id == profile_id and len(sender.paths.opening) == OPENING
    ]
    evs = max(len({ev for paths in sharing for ev in paths.uses}), 2)
    alike = max(Counter(tuple(paths.opening) for paths in sharing).values(), default=0)

    def by_chance(count: int) -> float:
        """Returns a bound on the chance that `count` of the QPs begin alike.

        It assumes the weakest order that counts as pseudo-random: a fixed one, entered at a random place.
        """
        return float(comb(len(sharing), count) * evs ** (1 - count))

    if alike and by_chance(alike) < chance.FALSE_ALARM:
        return Violation(
            f"{alike} of {len(sharing)} QPs that share a profile began with the same {OPENING} EVs",
            "a pseudo-random order in each QP",
        )
    telling = sharing and by_chance(len(sharing)) < chance.FALSE_ALARM
    return MET if telling and 2 * alike <= len(sharing) else None


@rule("MRC-9.3.1-4", CountsDue)
def evs_start_good(seen: CountsDue) -> Outcome:
    """EVs should start GOOD, so a QP should use every EV of its explicit profile that is not DENIED.

    It is a violation if one has carried nothing after more packets than chance can explain, even at half
    its fair share. The rule holds back for a profile of over 64 EVs or with only one usable, while a port
    is disabled, and after a loss, mark, NACK or other reason to leave an EV.
    """
    paths, good = seen.sender.paths, _good_evs(seen.sender)
    unused = [ev for ev in good if ev not in paths.uses]
    if unused and chance.neglected(_choices(seen.sender, paths.total), len(good)):
        return Violation(
            f"{_name(unused[0])} carried none of the QP's first {paths.total} packets", "data on every EV"
        )
    return MET if good and not unused else None


@rule("MRC-9.3.1-12", CountsDue)
def good_evs_stay_in_use(seen: CountsDue) -> Outcome:
    """A GOOD EV should stay eligible for use.

    It is a violation if an EV of an explicit profile has been used, and then goes unused for more packets
    than chance can explain, even at half its fair share. A pass needs eight packets on every EV that is
    not DENIED. The rule holds back for a profile of over 64 EVs or with only one usable, while a port is
    disabled, and after a loss, mark, NACK or other reason to leave an EV.
    """
    paths, good = seen.sender.paths, _good_evs(seen.sender)
    for ev in good:
        since = paths.total - paths.last_use.get(ev, paths.total)
        if chance.neglected(_choices(seen.sender, since), len(good)):
            return Violation(
                f"{_name(ev)} works, and carried none of the last {since} packets", "data on every EV"
            )
    return MET if good and all(paths.uses[ev] >= _TURNS for ev in good) else None


@rule("MRC-9.3.2-1", CountsDue)
def one_qp_uses_every_plane(seen: CountsDue) -> Outcome:
    """One QP should spray over all the planes that its profile lists, or over all cabled ports if the
    profile lists no EVs.

    It is a violation if a plane has carried nothing after more packets than chance can explain. The rule
    holds back with a single plane, if the QP's profile is not known, and after a loss, mark, NACK, denial
    or other reason to leave an EV. It also holds back if each port has its own addresses, and the device
    keeps a QP to one of them.
    """
    if seen.context.facts.confined:
        return None
    paths = seen.sender.paths
    planes = {ev.port for ev in paths.listed} or set(seen.context.facts.links)
    if len(planes) < 2 or not paths.undisturbed or seen.sender.episode or not paths.profile:
        return None
    if paths.ports >= planes:
        return MET
    if chance.neglected(_choices(seen.sender, paths.total), max(len(planes), len(paths.listed))):
        return Violation(
            f"port {min(planes - paths.ports)} carried none of {paths.total} packets", "data on every plane"
        )
    return None


@rule("MRC-9.3.2-1", Transmitted)
def an_ev_keeps_to_its_port(seen: Transmitted) -> Outcome:
    """A write on an EV of an explicit profile should leave by a port for which the profile lists that EV.

    Other EVs are not judged, and the rule never counts as a pass.
    """
    path, port = seen.copy.path, seen.copy.frame.port
    return None if path.port == port else Violation(f"{_name(path)} left by port {port}", f"port {path.port}")
