"""Stimulus that crosses circumstances which other cases take one at a time."""

from collections.abc import Callable
from itertools import product

import pytest

from mrc_conformance.suite.shared.requestor_steps import (
    await_timeout,
    connect_with_a_short_timer,
    refuse_and_await,
)
from mrc_conformance.tester import RequestorPeer, ResponderPeer
from mrc_conformance.tester.requests import WritePacket
from mrc_spec import psn
from mrc_spec.constants import NackReason

_BEHIND_THE_HOLE = 3
_SETBACKS = {"trim": NackReason.TRIMMED, "refusal": NackReason.NO_RESOURCE, "loss": None}

every_crossing: Callable[[Callable[..., None]], Callable[..., None]] = pytest.mark.parametrize(
    ("hole", "history"), list(product(("lost", "trimmed"), ("first", "after_trim", "duplicate")))
)
every_two_setbacks: Callable[[Callable[..., None]], Callable[..., None]] = pytest.mark.parametrize(
    ("first", "second"), list(product(_SETBACKS, repeat=2))
)


def cross_behind_a_hole(peer: RequestorPeer, hole: str, history: str, *, immediate: bool) -> None:
    """Has packets wait behind a hole while a probe passes, on a QP for each pair of a mark and a plane.

    In a set-up with the PSN wrap, it lies between the hole and those packets.
    """
    planes = peer.declared.planes
    qps: list[tuple[RequestorPeer, WritePacket, list[WritePacket], bool]] = []
    for marked, port in product((False, True), dict.fromkeys((planes[0], planes[-1]))):
        own = peer.another() if qps else peer
        own.connect(first_psn=psn.MODULUS - 1 if peer.setup.wrap else None)
        (missing,), (*others, last) = own.singles(1), own.singles(_BEHIND_THE_HOLE, immediate=immediate)
        packets = [each.but(marked=marked, port=port) for each in (*others, last.but(ack_request=True))]
        qps.append((own, missing, packets, marked))

    for own, missing, packets, _ in qps:
        own.send(*map(own.trimmed, [missing] if hole == "trimmed" else []))
        own.send(*map(own.trimmed, packets if history == "after_trim" else []))
    peer.settle()
    for rtx in (False, True) if history == "duplicate" else (history == "after_trim",):
        for own, _, packets, _ in qps:
            own.send(*(each.but(rtx=rtx) for each in packets))
        peer.settle()
    for own, _, _, marked in qps:
        own.send(own.probe(marked=marked))
    peer.settle()
    for own, missing, _, _ in qps:
        own.send(missing.but(rtx=True))


def set_back_twice(peer: ResponderPeer, first: str, second: str, *, immediate: bool) -> None:
    """Has a message's first packet sent again for two causes in turn, while its last has been SACKed."""
    connect_with_a_short_timer(peer)
    copy, *later = peer.request(2, immediate=immediate)
    peer.deliver(*later)
    for setback in (first, second):
        if reason := _SETBACKS[setback]:
            copy = refuse_and_await(peer, copy, reason)
        else:
            # Loss detection may send it once, and after that only the timer can.
            for number in range(2):
                again = await_timeout(peer, number)
                copy = again if again and again.index == copy.index else copy
