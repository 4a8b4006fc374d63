"""§8.4 and §7.5.5.8: round trips from stored send times. Each trial has a QP of its own."""

from collections.abc import Callable

from mrc_conformance.cases.requestor.rig import SLOW_BY, Rig
from mrc_conformance.cases.requestor.steps import serve_as_responder
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.rounds import Delay
from mrc_conformance.suite.rules.requestor.round_trips import JUNK_TRIALS
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import TIMESTAMP_UNIT_NS, NackReason

_ROUNDS = 40
_NO_CONTROL = "marks and a true delay did not move the window as NSCC does, so its round trips cannot be seen"


def _trial(
    peer: ResponderPeer, one_round: Callable[[Rig], None], *, service_time: bool = False
) -> ResponderPeer:
    """Marked round trips, until the window has shrunk or has stood for long enough."""
    own = peer.another()
    rig = Rig(own, stored_times=True, service_time=service_time, fair_increase=0)
    rig.open()
    for _ in range(_ROUNDS):
        one_round(rig)
        trend = rig.trend
        if trend and (trend.shrank or trend in own.sender.scene.held(trend.signal)):
            break
    if not service_time:
        own.close()
    return own


def _controls(peer: ResponderPeer) -> None:
    peer.needs_virtual_time()
    _trial(peer, lambda rig: rig.round(Delay.SLOW, marked=True))
    _trial(peer, lambda rig: rig.round(Delay.FAST, marked=True))
    _trial(peer, lambda rig: rig.round(Delay.SLOW))


@exercises("MRC-8.4-2", once=True)
def test_the_timestamp_field_holds_junk(peer: ResponderPeer) -> None:
    """The junk runs like a clock. Read as a send time, it makes one trial fast and another slow."""
    peer.needs_virtual_time()
    _trial(peer, lambda rig: rig.round(Delay.SLOW, marked=True))
    for number in range(JUNK_TRIALS):

        def one_round(rig: Rig, offset: int = number * WRAP_NS // JUNK_TRIALS) -> None:
            rig.peer.network.timestamp_field = lambda held: (
                (peer.now() - offset) % WRAP_NS // TIMESTAMP_UNIT_NS or 1
            )
            rig.round(Delay.FAST, marked=True)

        _trial(peer, one_round)
    if not peer.judged("MRC-8.4-2"):
        # If every trial shrank the window, a field of zero is the control.
        _trial(peer, lambda rig: rig.round(Delay.FAST, marked=True))
        _trial(peer, one_round)
    peer.insist("MRC-8.4-2", otherwise=_NO_CONTROL)


def _delay_is_all_service_time(peer: ResponderPeer) -> ResponderPeer:
    def one_round(rig: Rig) -> None:
        rig.peer.network.timestamp_field = lambda held: SLOW_BY // TIMESTAMP_UNIT_NS
        rig.round(Delay.SLOW, marked=True)

    _controls(peer)
    return _trial(peer, one_round, service_time=True)


@exercises("MRC-7.5.5.8-3", "MRC-7.5.5.8-1", once=True)
def test_the_delay_is_all_service_time(peer: ResponderPeer) -> None:
    own = _delay_is_all_service_time(peer)
    peer.insist("MRC-7.5.5.8-3", otherwise=_NO_CONTROL)
    serve_as_responder(own)


@exercises("MRC-8.4-3", once=True)
def test_a_sack_for_the_original_follows_a_retransmission(peer: ResponderPeer) -> None:
    def one_round(rig: Rig) -> None:
        rig.nack(None, NackReason.NO_PKT_BUFFER)
        rig.end_round()
        rig.round(Delay.SLOW, marked=True, as_original=True)

    _controls(peer)
    _trial(peer, one_round)
    peer.insist("MRC-8.4-3", otherwise=_NO_CONTROL)
