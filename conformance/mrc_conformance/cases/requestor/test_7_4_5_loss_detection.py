"""§6.2.3 and §7.4.5: loss and reordering, as SACKs show them."""

from mrc_conformance.cases.requestor.steps import connect_with_a_short_timer, push_past
from mrc_conformance.suite.rules.requestor.retransmission import ENOUGH_REORDERED, REORDERED_BY_NS
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.psn import MPR_UNIT

_DEPTH = 8  # packets that overtake one: a fraction of any BDP
_ROUND_TRIP_NS = 10_000


def _mpr_to_find_a_loss(peer: ResponderPeer) -> int:
    return peer.pace.loss_packets // MPR_UNIT + 1


@exercises("MRC-6.2.3-2", once=True)
def test_a_hole_is_filled_before_the_timer(peer: ResponderPeer) -> None:
    connect_with_a_short_timer(peer, longer_by=5, peer_mpr=_mpr_to_find_a_loss(peer))
    push_past(peer, {2}, _mpr_to_find_a_loss(peer) * MPR_UNIT + 8)  # past the window's edge
    peer.serve(lambda: peer.judged("MRC-6.2.3-2"))
    peer.insist("MRC-6.2.3-2", otherwise="the timer ran out too soon to tell; raise timing.short_timeout")


@exercises("MRC-7.4.5-2", once=True)
def test_a_retransmission_is_lost_too(peer: ResponderPeer) -> None:
    peer.connect(peer_mpr=2 * _mpr_to_find_a_loss(peer))
    sender, enough = peer.sender, peer.pace.loss_packets
    # One long write fills the window at once.
    # Then an earlier hole keeps packets back, to follow the retransmission.
    hole, earlier = (MPR_UNIT // 2, {0}) if peer.queues_writes else (1, set())

    def sent_again() -> bool:
        return hole in sender.tracks and sender.tracks[hole].copies > 1

    peer.network.loses_probes = sent_again  # so that only SACKs can be the cause of a second retransmission
    while not sender.works or not (sent_again() or sender.top >= enough or sender.backlog):
        push_past(peer, {hole, *earlier}, 16)
    peer.serve(sent_again)
    peer.deliver(*(copy for index, copy in peer.responder.withheld.copy().items() if index in earlier))
    push_past(peer, {hole}, enough)
    peer.idle(peer.pace.settle_ns)
    peer.settle()
    peer.insist("MRC-7.4.5-2", otherwise="SACKs drew no retransmission, or too few packets followed it")


@exercises("MRC-7.4.5-1", once=True)
def test_packets_are_a_little_out_of_order(peer: ResponderPeer) -> None:
    why = "a software tester's round trip is so long that a late packet may fairly be taken for lost"
    for _ in peer.until_judged("MRC-7.4.5-1", rounds=2 * ENOUGH_REORDERED, otherwise=why):
        late, *early = peer.request(1 + _DEPTH)
        peer.wait(peer.pace.settle_ns if peer.real_time else _ROUND_TRIP_NS)
        peer.deliver(*early, ack=False)
        peer.wait(0 if peer.real_time else REORDERED_BY_NS)
        peer.deliver(late)
        peer.serve_until_silent()


@exercises("MRC-6.2.1-1", once=True)
def test_sacks_are_lost_repeated_stale_and_reordered(peer: ResponderPeer) -> None:
    for _ in range(6):
        peer.post(4)
        peer.post(4)
        sacks = []
        for copy in peer.random.sample(copies := peer.collect(), len(copies)):
            peer.responder.receive(copy)
            sacks.append(peer.inbox.sack(copy))
        peer.send(*peer.random.choices(sacks, k=len(sacks)))
        peer.responder.acknowledge()
        # A device need not take an ACK for a SACK (§7.2.1), so the last of them is never lost for good.
        peer.send(peer.random.choice(sacks), sacks[-1], peer.random.choice(sacks))
        peer.complete()
