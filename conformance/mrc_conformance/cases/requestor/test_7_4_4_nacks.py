"""§7.4.4 and §7.5.3: NACKs, and retransmission."""

import pytest

from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.constants import ENDLESS_RETRIES, NackReason

_RETRIABLE = [reason for reason in NackReason if reason is not NackReason.UNEXP_EVENT]


def _again(peer: ResponderPeer, copy: Copy, reason: NackReason) -> Copy:
    again = peer.refuse(copy, reason)
    if again is None:
        peer.audit()
        peer.cannot(f"NACK {reason.name} drew no retransmission")
    return again


@exercises("MRC-7.4.4-6", "MRC-7.4.4-5", once=True)
def test_all_seven_reasons(peer: ResponderPeer) -> None:
    for reason in _RETRIABLE:
        peer.deliver(_again(peer, peer.request()[0], reason))
    peer.audit()
    peer.send(peer.inbox.nack(peer.request()[0], NackReason.UNEXP_EVENT))


@exercises("MRC-7.5.3-8", "MRC-7.4.4-1", "MRC-7.4.4-12")
def test_each_packet_of_a_message_is_trimmed(peer: ResponderPeer) -> None:
    reasons = [NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP]
    for place in (2, 0, 1, 2):
        copies = peer.request(3, immediate=peer.declared.max_wimm > 0)
        peer.deliver(*copies[:place])
        peer.send(peer.inbox.nack(copies[place], reasons[0]))
        peer.deliver(*copies[place + 1 :])
        peer.deliver(*peer.wait_for())  # before any probe is answered, which would be another cause for it
        peer.complete()
        reasons.reverse()


@exercises("MRC-7.4.4-3", once=True)
@pytest.mark.parametrize("reason", _RETRIABLE, ids=lambda reason: reason.name.lower())
def test_one_packet_is_refused_within_the_limit(peer: ResponderPeer, reason: NackReason) -> None:
    peer.connect(linear_retries=3, exponential_retries=2)
    (copy,) = peer.request()
    for _ in range(4):
        copy = _again(peer, copy, reason)


@exercises("MRC-7.4.4-4", "MRC-6.2.4-2", once=True)
@pytest.mark.parametrize("reason", _RETRIABLE, ids=lambda reason: reason.name.lower())
@pytest.mark.parametrize(("linear", "exponential"), [(2, 0), (1, 3)])
def test_nacks_use_up_the_retries(
    peer: ResponderPeer, reason: NackReason, linear: int, exponential: int
) -> None:
    peer.connect(linear_retries=linear, exponential_retries=exponential)
    peer.post()
    peer.post()
    copy, *_ = peer.collect()
    for _ in range(linear + exponential + 1):
        peer.send(peer.inbox.nack(copy, reason))
        peer.session.poll_until(lambda: peer.responder.fresh or peer.sender.failed)
        again = [each for each in peer.responder.take_fresh() if each.index == copy.index]
        if not again:
            break
        copy = again[0]
    peer.audit(patiently=not peer.sender.failed)
    peer.insist(
        "MRC-7.4.4-4", otherwise="the device does not send a NACKed packet again while another is in flight"
    )


@exercises("MRC-7.4.2-4", once=True)
def test_endless_retry_outlasts_many_nacks(peer: ResponderPeer) -> None:
    (copy,) = peer.request()
    for _ in range(ENDLESS_RETRIES + 15):
        copy = _again(peer, copy, NackReason.TRIMMED_LASTHOP)


@exercises("MRC-7.4.4-9", once=True)
def test_a_retransmission_takes_another_ev(peer: ResponderPeer) -> None:
    peer.connect(evs=peer.controller.spraying(4))
    for number in range(48):
        first, *others = peer.request(1 + number % 5)  # so that a rotation may have come round to its EV
        peer.deliver(_again(peer, first, NackReason.TRIMMED_LASTHOP), *others)
    peer.insist("MRC-7.4.4-9", otherwise="the device uses one EV only")


@exercises("MRC-7.4.4-3", once=True)
def test_nacks_are_repeated_or_come_after_the_sack(peer: ResponderPeer) -> None:
    first, second = peer.request(2)
    peer.deliver(first)
    peer.send(peer.inbox.nack(first, NackReason.TRIMMED), peer.inbox.nack(second, NackReason.NO_RESOURCE))
    again = _again(peer, second, NackReason.NO_RESOURCE)
    peer.settle()
    _again(
        peer,
        max([again, *peer.responder.take_fresh()], key=lambda copy: copy.frame.number),
        NackReason.TRIMMED,
    )
