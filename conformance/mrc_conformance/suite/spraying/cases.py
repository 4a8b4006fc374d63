"""Spraying over EVs and planes, and leaving a bad path: the cases."""

import pytest

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.judge.trackers.requestor.paths import OPENING
from mrc_conformance.suite.interface.rules import MANY_QPS
from mrc_conformance.suite.shared.requestor_steps import (
    BATCH,
    begin_trouble,
    connect_with_a_short_timer,
    keep_sending,
    learn_paths,
    refuse_and_await,
    send_at_once,
)
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_spec.constants import NackReason, PathMark
from mrc_spec.device import Capability
from mrc_spec.evs import Ev, EvFormat, EvMode, EvProfile, EvState
from mrc_spec.psn import MPR_UNIT

_UNDECIDED = "the device neither left the path nor kept to it for long enough; see limits.ev_recovery_ns"
_PACE_NS = 1000  # for four packets, in virtual time
_MOST_PACKETS = 8192
_PACKETS_TO_SHOW_A_SKIP = 1024
_UNTELLING = "the EVs that the device picked were too uneven to tell"


def _let_it_rest(peer: ResponderPeer, episode: Episode) -> None:
    """Idles once the victim EVs seem to have been left, to show whether the device stays off them."""
    if episode.hits and episode.since_hit * episode.share >= 4 and not episode.clean_run:
        peer.idle(episode.rest)


def _kill(peer: ResponderPeer, affected_evs: list[Ev]) -> None:
    """Blackholes the victim EVs during a steady stream of packets.

    If the device does not notice, the case goes on with lone packets, which time out on those EVs.
    """
    sent, pace = peer.sent, peer.pace
    peer.post(4)
    episode = begin_trouble(peer, affected_evs, Trouble.DEAD)
    while episode.avoided_at is None and episode.packets < 24 * len(sent.paths.uses):
        peer.post(4)
        peer.idle(_PACE_NS)
        if sent.posted - peer.responder.acked > 96:
            peer.complete()
    peer.complete()
    while not peer.judged("MRC-9.3.1-9"):
        if episode.packets > _MOST_PACKETS:
            peer.cannot(_UNDECIDED)
        _let_it_rest(peer, episode)
        hits = episode.hits
        # If the EV may recover soon, a burst right after its timeout shows whether it was left at all.
        soon_back = episode.struck_at and episode.recovery < pace.failover_ns
        send_at_once(peer, min(4 * len(sent.paths.uses), MPR_UNIT) if soon_back else 1)
        if episode.hits > hits and peer.now() - episode.began < pace.failover_ns:
            peer.idle(pace.failover_ns // pace.failover_losses)


def _restore(peer: ResponderPeer, episode: Episode | None) -> None:
    """Waits for probes on the bad path, restores the path, and waits for data to return to it."""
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
    _restore(peer, peer.scoreboard.episode)


@exercises("MRC-9.3.1-9", once=True)
def test_a_plane_is_lost(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    connect_with_a_short_timer(peer, evs=2 * len(peer.declared.planes))
    paths = learn_paths(peer)
    plane = [path for path in paths if path.port == paths[0].port]
    if len(plane) == len(paths):
        peer.cannot("the QP uses one plane only")
    _kill(peer, plane)


def _report_bad(peer: ResponderPeer, requirement: str, *, after_the_ack: bool = False) -> Episode:
    """Reports one EV with ALWAYS_SKIP at every use, until the device leaves it or has been judged."""
    peer.connect(evs=peer.controller.spraying(8))
    episode = begin_trouble(peer, [peer.random.choice(learn_paths(peer))], Trouble.REPORTED_BAD)
    peer.network.acks_overtake_sacks = after_the_ack
    while episode.avoided_at is None and not peer.judged(requirement):
        if episode.packets > _MOST_PACKETS // 2:
            peer.cannot(_UNDECIDED)
        send_at_once(peer, BATCH)
        _let_it_rest(peer, episode)
        if episode.packets == 2 * BATCH:
            # An event that announces the EV as bad binds the device only once it has quiesced.
            peer.settle()
    return episode


@exercises("MRC-9.3.1-7", "MRC-9.3.1-10", "MRC-9.3.1-11", once=True)
@pytest.mark.parametrize("answer", [PathMark.NONE, PathMark.SKIP], ids=["none", "skip"])
def test_a_path_is_reported_bad_and_then_answers_probes(peer: ResponderPeer, answer: PathMark) -> None:
    episode = _report_bad(peer, "MRC-9.3.1-7")
    peer.network.probe_mark = answer
    _restore(peer, episode)


@exercises("MRC-9.3.1-7", once=True)
def test_a_path_is_reported_bad_by_sacks_that_acks_have_overtaken(peer: ResponderPeer) -> None:
    _report_bad(peer, "MRC-9.3.1-7", after_the_ack=True)


@exercises("MRC-9.3.1-7", once=True)
def test_a_path_is_reported_bad_after_its_packet_has_gone_again(peer: ResponderPeer) -> None:
    """The SACK is for the first copy, so only its entropy field says which EV is meant."""
    peer.connect(evs=peer.controller.spraying(8))
    episode = begin_trouble(peer, [peer.random.choice(learn_paths(peer))], Trouble.REPORTED_BAD)
    for _ in peer.until_judged("MRC-9.3.1-7", rounds=_MOST_PACKETS // 8, otherwise=_UNDECIDED):
        copies = peer.request(8)
        for copy in copies:
            if copy.path in episode.affected_evs:
                refuse_and_await(peer, copy, NackReason.TRIMMED_LASTHOP)
        peer.responder.answer(copies)
        peer.complete()
        _let_it_rest(peer, episode)


@exercises("MRC-10.2.2-3", once=True)
@pytest.mark.parametrize("denied", [0, 2], ids=["none_denied", "two_denied"])
def test_every_path_is_reported_bad(peer: ResponderPeer, denied: int) -> None:
    peer.controller.needs(Capability.EV_EVENTS)
    evs = peer.controller.explicit(8, min_active=3)
    for ev in evs.profile.evs[:denied]:
        peer.controller.set_state(evs, ev, EvState.DENIED)
    peer.connect(evs=evs)
    begin_trouble(peer, evs.profile.evs[denied:], Trouble.REPORTED_BAD)
    for _ in range(3):
        peer.transfer(BATCH)
    peer.audit()
    peer.insist("MRC-10.2.2-3", otherwise="the device announced too few EVs as bad to reach the minimum")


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
    episode = begin_trouble(crossed, [peer.random.choice(learn_paths(crossed))], Trouble.REPORTED_BAD)
    for _ in peer.until_judged("MRC-9.3.2-2", rounds=_MOST_PACKETS // 2 // BATCH, otherwise=_UNDECIDED):
        # The ACK waits, or it could overtake a SACK on another plane and give the device a second reason.
        crossed.post(BATCH)
        crossed.serve(lambda: crossed.inbox.received.cack + 1 == crossed.sent.posted, ack=False)
        crossed.settle()
        crossed.responder.acknowledge()
        crossed.complete()
        _let_it_rest(crossed, episode)


def _spray(peer: ResponderPeer, *requirements: str, at_least: int = 0) -> None:
    for _ in range(at_least // BATCH):
        peer.transfer(BATCH)
    for _ in peer.until_judged(*requirements, rounds=96, otherwise=_UNTELLING):
        peer.transfer(BATCH)


def _spray_with_retransmissions(peer: ResponderPeer, *requirements: str) -> None:
    peer.network.trims_at_the_last_hop = lambda copy: copy.index % 2 == 1 and not copy.packet.bth.rtx
    _spray(peer, *requirements, at_least=192)


@exercises("MRC-9.3.1-1", "MRC-7.4.3-1", over=PLAIN, once=True)
def test_an_automatic_profile_is_sprayed_over(peer: ResponderPeer) -> None:
    fresh = peer.profile.qp.ev_profile_id is None
    peer.connect(evs=peer.controller.if_able(EvProfile(EvFormat.UDP, EvMode.AUTO)) if fresh else None)
    _spray(peer, "MRC-9.3.1-1", "MRC-7.4.3-1", at_least=512)


@exercises("MRC-9.3.1-1", "MRC-9.3.1-4", "MRC-9.3.1-12", once=True)
def test_every_ev_of_a_profile_has_its_turns(peer: ResponderPeer) -> None:
    peer.connect(evs=peer.controller.explicit(8))
    _spray(peer, "MRC-9.3.1-1", "MRC-9.3.1-4", "MRC-9.3.1-12", at_least=256)


@exercises("MRC-9.3.2-1", once=True)
def test_one_qp_sprays_over_all_planes(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    peer.connect(evs=peer.controller.spraying(2 * len(peer.declared.planes)))
    _spray(peer, "MRC-9.3.2-1", at_least=64)


@exercises("MRC-9.3.1-2", once=True)
def test_sixteen_qps_share_a_profile(peer: ResponderPeer) -> None:
    evs = peer.controller.spraying(16)
    for each in [peer, *(peer.another() for _ in range(MANY_QPS - 1))]:
        each.connect(evs=evs)
        # With an odd count, a rotation that all QPs share does not start each at the same EV.
        each.transfer(OPENING + 3)
    peer.audit()
    peer.insist("MRC-9.3.1-2", otherwise=_UNTELLING)


def _trouble_a_quarter(peer: ResponderPeer, trouble: Trouble) -> int:
    """Disturbs a quarter of a new QP's EVs, and returns how many packets to send at a time.

    That number is small enough for a report to be back before its EV's next turn.
    """
    # The EVs share one plane, or a busy port would push packets onto an EV whatever its state (§9.3.2).
    peer.connect(evs=peer.controller.spraying(4, peer.declared.planes[:1]))
    paths = learn_paths(peer)
    begin_trouble(peer, peer.random.sample(paths, max(len(paths) // 4, 1)), trouble)
    return min(len(paths), BATCH)


def _release_by_reports(peer: ResponderPeer, episode: Episode) -> None:
    """Keeps the window full, and opens it only with a report about a victim EV.

    The device then picks its next EVs right after the report, so that even a brief skip shows.
    """
    peer.post(4 * _PACKETS_TO_SHOW_A_SKIP)
    held = peer.wait_for()
    while peer.sent.backlog and episode.avoided_at is None and not peer.judged("MRC-9.3.1-5"):
        peer.wait(2 * peer.pace.latency_ns)
        held = sorted([*held, *peer.responder.take_fresh()], key=lambda copy: copy.index)
        if not held and not (held := peer.wait_for()):
            break
        hits = [copy.path in episode.affected_evs and not copy.packet.bth.rtx for copy in held]
        count = hits.index(True) + 1 if any(hits) else len(held)
        (*earlier, last), held, acked = held[:count], held[count:], peer.inbox.received.cack
        for copy in earlier:
            peer.responder.receive(copy)
        peer.responder.answer([last], ack=False)
        if earlier and episode.trouble is Trouble.TRIMMING:
            peer.send(peer.inbox.sack(earlier[-1]))
        peer.responder.acknowledge(acked)  # The ACK covers only what earlier SACKs have covered.
    peer.responder.answer(held)
    peer.complete()


@exercises("MRC-9.3.1-5", once=True)
@pytest.mark.parametrize("trouble", [Trouble.CONGESTED, Trouble.TRIMMING])
def test_an_ev_is_congested_for_a_while(peer: ResponderPeer, trouble: Trouble) -> None:
    packets = _trouble_a_quarter(peer, trouble)
    episode = peer.scoreboard.episode
    while episode and episode.avoided_at is None and episode.packets < _PACKETS_TO_SHOW_A_SKIP:
        peer.transfer(packets)
    if episode and episode.avoided_at is None and not peer.real_time:
        episode = begin_trouble(peer, episode.affected_evs, trouble)
        _release_by_reports(peer, episode)
    if episode and episode.avoided_at is None and not peer.judged("MRC-9.3.1-5"):
        peer.cannot("the EV's share did not fall, but a skip may be over before the tester has looked")
    peer.trouble((), None)
    keep_sending(peer, "MRC-9.3.1-5", otherwise=_UNTELLING)


@exercises("MRC-9.3.1-6", once=True)
def test_an_ev_is_trimmed_at_the_last_hop(peer: ResponderPeer) -> None:
    _trouble_a_quarter(peer, Trouble.TRIMMING_LASTHOP)
    for _ in peer.until_judged("MRC-9.3.1-6", rounds=3072, otherwise=_UNTELLING):
        # Packets go one at a time, or a hole in the SACKs could be the reason to leave the EV.
        peer.transfer()


@exercises("MRC-9.3.2.1-1", "MRC-9.3.1-8", once=True)
def test_an_ev_is_denied_from_the_start(peer: ResponderPeer) -> None:
    evs = peer.controller.explicit(8)
    peer.controller.set_state(evs, peer.random.choice(evs.profile.evs), EvState.DENIED)
    peer.connect(evs=evs)
    _spray_with_retransmissions(peer, "MRC-9.3.2.1-1", "MRC-9.3.1-8")


@exercises("MRC-9.3.2.1-1", once=True)
def test_a_retransmission_has_only_a_denied_ev_to_change_to(peer: ResponderPeer) -> None:
    evs = peer.controller.explicit(2)
    peer.controller.set_state(evs, peer.random.choice(evs.profile.evs), EvState.DENIED)
    peer.connect(evs=evs)
    _spray_with_retransmissions(peer, "MRC-9.3.2.1-1")


@exercises("MRC-10.2.2-1", "MRC-9.3.2.1-1", once=True)
def test_an_ev_is_denied_and_allowed_during_traffic(peer: ResponderPeer) -> None:
    evs = peer.controller.explicit(8)
    peer.connect(evs=evs)
    victim = peer.random.choice(learn_paths(peer))
    peer.post(BATCH)
    held = peer.wait_for()
    peer.controller.set_state(evs, victim, EvState.DENIED)
    peer.settle()
    peer.responder.answer(held)
    _spray_with_retransmissions(peer, "MRC-9.3.2.1-1")
    peer.controller.set_state(evs, victim, EvState.GOOD)
    keep_sending(peer, "MRC-10.2.2-1", otherwise=_UNTELLING)


@exercises("MRC-9.3.2.1-1", "MRC-9.3.1-8", once=True)
def test_a_port_is_disabled(peer: ResponderPeer) -> None:
    peer.needs_planes(2)
    peer.connect(evs=peer.controller.spraying(2 * len(peer.declared.planes)))
    port = max(path.port for path in learn_paths(peer))
    peer.session.on_exit(lambda: peer.session.set_port(port, enabled=True))
    peer.session.set_port(port, enabled=False)
    peer.settle()
    _spray_with_retransmissions(peer, "MRC-9.3.2.1-1", "MRC-9.3.1-8")
