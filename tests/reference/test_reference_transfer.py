"""The reference requestor and responder, joined by a bad network."""

import heapq
from itertools import count
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endpoints import connected_pair
from mrc_spec import psn
from mrc_spec.device import QpState, Status, WriteRequest
from mrc_spec.encode import trim


def run_until_idle(ends, random, loss=0.0, trims=0.0, duplicates=0.0):
    flying, order, now = [], count(), 0
    for _ in range(200_000):
        for side, end in enumerate(ends):
            for port, frame in end.transmit(now):
                for _ in range((random.random() >= loss) * (1 + (random.random() < duplicates))):
                    sent = trim(frame, 100, 9) if side == 0 and random.random() < trims else frame
                    heapq.heappush(
                        flying, (now + random.randrange(1000, 30_000), next(order), 1 - side, port, sent)
                    )
        times = [
            time
            for time in (*(end.next_deadline() for end in ends), flying[0][0] if flying else None)
            if time
        ]
        if not times:
            return
        now = min(times)
        while flying and flying[0][0] <= now:
            _, _, side, port, frame = heapq.heappop(flying)
            ends[side].receive(port, frame, now)
    pytest.fail("the transfer does not end")


@given(
    messages=st.lists(st.tuples(st.integers(0, 50_000), st.booleans()), min_size=1, max_size=5),
    first_psn=st.sampled_from([0, psn.MODULUS - 5]),
    rates=st.tuples(*[st.sampled_from([0, 0.05, 0.3])] * 3),
    seed=st.integers(0, 1000),
)
def test_writes_cross_a_network_that_drops_trims_repeats_and_reorders(messages, first_psn, rates, seed):
    limits = {
        "mpr": 1,
        "peer_mpr": 1,
        "max_wimm": 2,
        "peer_max_wimm": 2,
        "timeout": 7,
        "exponential_retries": 25,
    }
    (requestor, sending), (responder, receiving) = connected_pair(first_psn, **limits)
    random, size = Random(seed), sum(length for length, _ in messages) + 1
    source, target, content = (
        requestor.memory.register(size),
        responder.memory.register(size),
        random.randbytes(size),
    )
    requestor.memory.write(source.r_key, source.address, content)
    offset = 0
    for number, (length, has_immediate) in enumerate(messages):
        if has_immediate:
            responder.post_receive(receiving, number)
        local, remote = source.address + offset, target.address + offset
        immediate = number if has_immediate else None
        requestor.post_write(
            sending, WriteRequest(number, source.r_key, local, length, target.r_key, remote, immediate)
        )
        offset += length

    run_until_idle((requestor, responder), random, *rates)
    assert responder.memory.read(target.r_key, target.address, size) == content[:-1] + b"\0"
    assert [(c.wr_id, c.status) for c in requestor.poll()[0]] == [
        (n, Status.SUCCESS) for n in range(len(messages))
    ]
    assert [c.immediate for c in responder.poll()[0]] == [
        n for n, (_, immediate) in enumerate(messages) if immediate
    ]


@pytest.mark.parametrize(
    ("flaw", "loss", "status"),
    [
        ({}, 1, Status.RETRY_EXCEEDED),
        ({"r_key": 0}, 0, Status.REMOTE_ACCESS_ERROR),
        ({"immediate": 5}, 0, Status.REMOTE_OPERATION_ERROR),
        ({"local_key": 0}, 0, Status.LOCAL_PROTECTION_ERROR),
    ],
)
def test_an_error_fails_its_request_and_flushes_the_next(flaw, loss, status):
    (requestor, qpn), (responder, _) = connected_pair()
    source, target = requestor.memory.register(64), responder.memory.register(64)
    good = {"local_key": source.r_key, "local_address": source.address, "length": 64}
    good |= {"r_key": target.r_key, "remote_address": target.address}
    requestor.post_write(qpn, WriteRequest(1, **good | flaw))
    requestor.post_write(qpn, WriteRequest(2, **good))
    run_until_idle((requestor, responder), Random(0), loss)
    assert [(c.wr_id, c.status) for c in requestor.poll()[0]] == [(1, status), (2, Status.FLUSHED)]
    assert requestor.state(qpn) is QpState.ERROR
