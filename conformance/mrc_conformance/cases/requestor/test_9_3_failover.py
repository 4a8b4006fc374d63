"""§9.3.1, §9.3.2 and §10.2.2: paths that die or are reported bad, and their return."""

import pytest

from mrc_conformance.cases.requestor.steps import (
    BATCH,
    begin,
    connect_with_a_short_timer,
    keep_sending,
    learn_paths,
    send_at_once,
)
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import PathMark
from mrc_spec.device import Capability
from mrc_spec.evs import Ev
from mrc_spec.psn import MPR_UNIT

_UNDECIDED = "the device neither left the path nor kept to it for long enough; see limits.ev_recovery_ns"
_PACE_NS = 1000  # for four packets, in virtual time
_MOST_PACKETS = 8192


def _let_it_rest(peer: ResponderPeer, episode: Episode) -> None:
    """Once the victims seem to have been left, time passes, to show whether that lasts."""
    if episode.hits and episode.since_hit * episode.share >= 4 and not episode.clean_run:
        peer.idle(episode.rest)


def _kill(peer: ResponderPeer, victims: list[Ev]) -> None:
    """The paths die in a steady stream. If that is not noticed, lone packets time out on them."""
    sender, pace = peer.sender, peer.pace
    peer.post(4)
    episode = begin(peer, victims, Trouble.DEAD)
    while episode.avoided_at is None and episode.packets < 24 * len(sender.paths.uses):
        peer.post(4)
        peer.idle(_PACE_NS)
        if sender.posted - peer.responder.acked > 96:
            peer.complete()
    peer.complete()
    while not peer.judged("MRC-9.3.1-9"):
        if episode.packets > _MOST_PACKETS:
            peer.cannot(_UNDECIDED)
        _let_it_rest(peer, episode)
        hits = episode.hits
        # Where the EV may soon be back, a burst right after its timeout shows whether it was left at all.
        soon_back = episode.struck_at and episode.recovery < pace.failover_ns
        send_at_once(peer, min(4 * len(sender.paths.uses), MPR_UNIT) if soon_back else 1)
        if episode.hits > hits and peer.now() - episode.began < pace.failover_ns:
            peer.idle(pace.failover_ns // pace.failover_losses)


def _restore(peer: ResponderPeer, episode: Episode | None) -> None:
    if episode is None or episode.avoided_at is None:
        peer.cannot("the path was never left, so there is no return to see")
    keep_sending(peer, "MRC-9.3.1-10", otherwise=_UNDECIDED)
    peer.trouble((), None)
    keep_sending(
        peer,
        "MRC-9.3.1-11",
        otherwise="the device sends no reliability probe on a bad path before it uses it again",
    )


@exercises("MRC-9.3.1-9", "MRC-9.3.1-10", "MRC-9.3.1-11", once=True)
def test_a_path_is_blackholed_and_restored(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer)
    _kill(peer, [peer.random.choice(learn_paths(peer))])
    _restore(peer, peer.sender.episode)


@exercises("MRC-9.3.1-9", once=True)
def test_a_plane_is_lost(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    connect_with_a_short_timer(peer, evs=2 * len(peer.declared.planes))
    paths = learn_paths(peer)
    plane = [path for path in paths if path.port == paths[0].port]
    if len(plane) == len(paths):
        peer.cannot("the QP uses one plane only")
    _kill(peer, plane)


def _report_bad(peer: ResponderPeer, requirement: str) -> Episode:
    peer.connect(evs=peer.controller.spraying(8))
    episode = begin(peer, [peer.random.choice(learn_paths(peer))], Trouble.REPORTED_BAD)
    while episode.avoided_at is None and not peer.judged(requirement):
        if episode.packets > _MOST_PACKETS // 2:
            peer.cannot(_UNDECIDED)
        send_at_once(peer, BATCH)
        _let_it_rest(peer, episode)
        if episode.packets == 2 * BATCH:
            peer.settle()  # so that an event which announces the EV binds the device from here on
    return episode


@exercises("MRC-9.3.1-7", "MRC-9.3.1-10", "MRC-9.3.1-11", once=True)
@pytest.mark.parametrize("answer", [PathMark.NONE, PathMark.SKIP], ids=["none", "skip"])
def test_a_path_is_reported_bad_and_then_answers_probes(peer: ResponderPeer, answer: PathMark) -> None:
    episode = _report_bad(peer, "MRC-9.3.1-7")
    peer.network.probe_mark = answer
    _restore(peer, episode)


@exercises("MRC-10.2.2-2", "MRC-9.3.1-8", once=True)
def test_events_announce_a_bad_ev_and_its_return(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.EXPLICIT_EV, Capability.EV_EVENTS)
    episode = _report_bad(peer, "MRC-9.3.1-7")
    _restore(peer, episode)
    peer.audit()
    if not peer.judged("MRC-10.2.2-2"):
        peer.audit(patiently=True)
    peer.insist(
        "MRC-10.2.2-2",
        "MRC-9.3.1-8",
        otherwise="the device has no explicit profile with events, or announced nothing",
    )


@exercises("MRC-9.3.2-2", once=True)
def test_feedback_comes_back_on_another_plane(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    if _report_bad(peer, "MRC-9.3.1-7").avoided_at is None:
        peer.cannot("the device does not act on ALWAYS_SKIP, so which plane it credits cannot be seen")
    crossed = peer.another()
    crossed.connect(evs=peer.controller.spraying(8))
    crossed.network.crosses_planes = True
    episode = begin(crossed, [peer.random.choice(learn_paths(crossed))], Trouble.REPORTED_BAD)
    for _ in peer.until_judged("MRC-9.3.2-2", rounds=_MOST_PACKETS // 2 // BATCH, otherwise=_UNDECIDED):
        send_at_once(crossed, BATCH)
        _let_it_rest(crossed, episode)
