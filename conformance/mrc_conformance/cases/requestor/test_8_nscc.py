"""§8.2 and §7.5.1: which way the congestion window moves."""

import pytest

from mrc_conformance.cases.requestor.rig import TARGET_DELAY, UNSHAPED, WINDOW, Rig
from mrc_conformance.judge.trackers.requestor.rounds import Delay
from mrc_conformance.suite.rules.requestor.congestion import STARVED_ROUNDS
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import NackReason

ROUNDS = 40


def _let_it_grow(peer: ResponderPeer, requirement: str, delay: Delay) -> Rig:
    rig = Rig(peer)
    for _ in peer.until_judged(requirement, rounds=ROUNDS, otherwise=UNSHAPED):
        if 4 * len(rig.held) > 3 * WINDOW:
            rig.shrink()
        rig.round(delay)
    return rig


@exercises("MRC-8.2-1", once=True)
def test_no_mark_and_little_delay(peer: ResponderPeer) -> None:
    _let_it_grow(peer, "MRC-8.2-1", Delay.FAST)


@exercises("MRC-8.2-2", once=True)
def test_no_mark_and_much_delay(peer: ResponderPeer) -> None:
    _let_it_grow(peer, "MRC-8.2-2", Delay.SLOW).round(Delay.SLOW)


@exercises("MRC-8.2-3", once=True)
def test_marks_and_much_delay(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    for _ in peer.until_judged("MRC-8.2-3", rounds=ROUNDS, otherwise=UNSHAPED):
        if len(rig.held) < WINDOW // 2:
            rig.open()
        rig.round(Delay.SLOW, marked=True)


@exercises("MRC-8.2-4", once=True)
def test_marks_and_little_delay(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    for _ in peer.until_judged("MRC-8.2-4", rounds=ROUNDS, otherwise=UNSHAPED):
        rig.round(Delay.FAST, marked=True)


@exercises("MRC-8.2-5", once=True)
@pytest.mark.parametrize("fate", ["trimmed", "trimmed_lasthop", "lost"])
def test_half_a_window_does_not_arrive(peer: ResponderPeer, fate: str) -> None:
    rig = Rig(peer)
    rig.open()
    half = rig.held[: len(rig.held) // 2]
    rig.lose(half) if fate == "lost" else rig.nack(half, NackReason[fate.upper()])
    for _ in peer.until_judged(
        "MRC-8.2-5", rounds=6, otherwise=f"{UNSHAPED}, or the losses were found a few at a time"
    ):
        rig.round(marked=True)


@exercises("MRC-8.2-5", once=True)
def test_next_to_nothing_is_delivered(peer: ResponderPeer) -> None:
    rig = Rig(peer, quick_adapt=True)
    rig.open()
    for _ in range(STARVED_ROUNDS):
        rig.nack(rig.held[-1:], NackReason.TRIMMED)
        rig.sack(rig.held[:1], marked=True)
        rig.end_round()
        peer.wait(rig.base + TARGET_DELAY)
    rig.round(marked=True)
    peer.insist("MRC-8.2-5", otherwise=UNSHAPED)


@exercises("MRC-7.5.1-2", once=True)
@pytest.mark.parametrize("penalty", [64, 127])
def test_a_round_trip_with_a_penalty(peer: ResponderPeer, penalty: int) -> None:
    rig = Rig(peer)
    rig.open()
    rig.round()
    rig.round(marked=True)  # This leaves no growth pending, which could hide the cut.
    rig.round(penalty=penalty)
    peer.insist("MRC-7.5.1-2", otherwise="the window never opened far enough to shrink")


@exercises("MRC-7.5.1-3", once=True)
def test_a_penalty_ends_with_restore(peer: ResponderPeer) -> None:
    rig = Rig(peer)
    rig.open()
    rig.round(marked=True)
    rig.round(penalty=127, restore=True)
    rig.round(marked=True, restore=True)
    peer.insist("MRC-7.5.1-3", otherwise="the penalty did not shrink the window")
