"""The rules under stimulus that no case has: they must find nothing in a lawful device."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bed import Bed
from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge.trace import Asserted, Frame
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tester.case import Setup
from mrc_spec.constants import NackReason, PathMark
from mrc_spec.device import Status

# At most one from each group, since those of a group are different answers to one question.
GROUPS = [
    ["jittery", "probes-first"],
    ["merged-acks", "ack-everything"],
    ["merged-sacks", "sack-everything", "sack-when-no-hole-remains", "bitmap-below-cack"],
    ["short-of-buffers", "cold-start", "probes-counted", "nacks-every-trim", "nack-beyond-window"],
    ["msb-first-bitmap"],
    ["port-high-entropy", "outer-flow-label", "masks-service-time"],
    ["replies-on-any-plane"],
    ["no-trim-nack", "no-service-time"],
]
variants = st.tuples(*(st.sampled_from([None, *group]) for group in GROUPS))
actions = st.sampled_from(
    ["send", "send", "send", "again", "mark", "ask", "trim", "probe", "settle", "audit"]
)


def test_the_groups_name_variants():
    assert all(CHANGES[name].requirement is None for group in (*GROUPS, *REQUESTOR_GROUPS) for name in group)


@settings(max_examples=2 * settings().max_examples)
@given(
    variants=variants,
    setup=st.builds(Setup, st.sampled_from(Encapsulation), st.just(256), st.booleans()),
    messages=st.lists(st.tuples(st.sampled_from([1, 1, 2, 3, 70]), st.booleans()), min_size=1, max_size=6),
    steps=st.lists(st.tuples(actions, st.integers(0, 500), st.integers(1, 3)), max_size=60),
    finish=st.booleans(),
)
@pytest.mark.rotated(8)
def test_no_order_of_arrivals_fails_a_lawful_device(variants, setup, messages, steps, finish):
    def script(peer):
        packets = [
            packet for count, immediate in messages for packet in peer.write(count, immediate=immediate)
        ]
        for action, pick, port in steps:
            packet = packets[pick % len(packets)].but(port=port)
            requests = {
                "send": packet,
                "again": packet.but(rtx=True),
                "mark": packet.but(marked=True),
                "ask": packet.but(ack_request=True),
                "trim": peer.trimmed(packet),
                "probe": peer.probe(port=port),
            }
            peer.send(requests[action]) if action in requests else getattr(peer, action)()
        if finish:
            peer.send(*(packet.but(rtx=True) for packet in packets))

    attempt = Bed(*filter(None, variants)).run(script, setup=setup)
    assert [finding for finding in attempt.findings if finding.verdict == "fail"] == []
    assert attempt.reason is None
    assert attempt.exercised


def test_frames_that_the_network_duplicated_are_each_matched_to_their_reply():
    def script(peer):
        session, wire = peer._session, peer._session.wire
        (only,) = peer.singles(1, ack_request=True)
        peer.send(only, peer.probe())
        for frame in [event for event in wire.events if isinstance(event, Frame)] * 2:
            wire.wait(5000)
            wire.record(replace(frame, number=wire.number(), time=session.bench.attachment.now()))
            session.bench.attachment.send(frame.port, frame.data)

    attempt = Bed().run(script, "MRC-7.4.6-1")
    assert (attempt.findings, attempt.reason) == ([], None)


def test_a_reply_for_a_request_that_is_no_longer_remembered_is_not_judged_against_another():
    def script(peer):
        (only,) = peer.singles(1, ack_request=True)
        for copy in (only, *[only.but(rtx=True)] * 1100):
            peer._session.wire.send(peer.route, copy, 1)
        peer.send(peer.probe())

    attempt = Bed().run(script, "MRC-7.4.6-1")
    assert (attempt.findings, attempt.reason) == ([], None)


REQUESTOR_GROUPS = [
    ["jittery", "probes-first"],
    ["stored-send-times", "own-timestamp-units"],
    ["slowest-timer", "tail-loss-retransmission"],
    ["timer-per-qp", "probes-on-timeout", "nscc-always-on", "completes-by-aeth-msn", "buffer-freed-by-acks"],
    ["random-evs", "fixed-ev-order"],
    ["loss-by-count"],
    ["paced"],
    ["msb-first-bitmap"],
]
fates = st.sampled_from(["deliver", "deliver", "sack", "hold", "trim", "refuse", "mark", "bad", "stale"])


@given(
    variants=st.tuples(*(st.sampled_from([None, *group]) for group in REQUESTOR_GROUPS)),
    setup=st.builds(Setup, st.sampled_from(Encapsulation), st.just(256), st.booleans()),
    short_timer=st.booleans(),
    rounds=st.lists(
        st.tuples(
            st.sampled_from([1, 3, 20]),
            st.lists(st.tuples(fates, st.integers(0, 99)), max_size=20),
            st.sampled_from([0, 10, 700]),
            st.sampled_from(["settle", "audit", "serve_until_silent", None]),
        ),
        min_size=1,
        max_size=5,
    ),
)
@pytest.mark.rotated(8)
def test_no_order_of_feedback_fails_a_lawful_requestor(variants, setup, short_timer, rounds):
    def script(peer):
        peer.connect(**({"timeout": 9} if short_timer else {}))
        copies, sacks, inbox = [], [], peer.inbox
        for packets, steps, microseconds, pause in rounds:
            peer.post(packets)
            copies += peer.wait_for()
            for disposition, pick in steps if copies else ():
                copy = copies[pick % len(copies)]
                if disposition in ("trim", "refuse"):
                    peer.send(
                        inbox.nack(
                            copy, NackReason.TRIMMED if disposition == "trim" else NackReason.NO_BITMAP
                        )
                    )
                elif disposition == "stale":
                    peer.send(*sacks[:1])
                elif disposition != "hold":
                    peer.responder.receive(copy)
                    sacks.append(
                        inbox.sack(
                            copy, {"mark": PathMark.SKIP, "bad": PathMark.ALWAYS_SKIP}.get(disposition, 0)
                        )
                    )
                    peer.send(sacks[-1], *[inbox.ack()] * (disposition == "deliver"))
            peer.wait(1000 * microseconds)
            if pause:
                getattr(peer, pause)()

    attempt = Bed(*filter(None, variants)).run(script, setup=setup, judges_requestor=True)
    assert [finding for finding in attempt.findings if finding.verdict == "fail"] == []
    assert attempt.reason is None
    assert "MRC-6.2.2-2" in attempt.exercised


def test_a_requestor_that_ran_out_of_retries_before_a_late_ack_is_not_blamed():
    def script(peer):
        peer.connect(timeout=9, linear_retries=1, exponential_retries=0)
        copies = peer.request()
        peer.wait(3 * peer.scoreboard.attributes.wait_ns())
        peer.deliver(*copies)
        peer.audit()
        assert (peer.scoreboard.acked, peer.scoreboard.posted.failed[0].status) == (0, Status.RETRY_EXCEEDED)

    attempt = Bed().run(script, judges_requestor=True)
    assert (attempt.findings, attempt.reason) == ([], None)


@pytest.mark.parametrize("variants", [(), ("tail-loss-retransmission",)])
def test_a_packet_sent_again_for_its_transport_ack_says_nothing_of_loss_detection(variants):
    def script(peer):
        peer.connect(timeout=12)
        late, *overtakers = peer.request() + peer.request(peer.profile.limits.loss_packets)
        for copy in (*overtakers, late):
            peer.responder.receive(copy)
            peer.send(peer.inbox.sack(copy))
        track = peer.scoreboard.tracks[0]
        assert (track.copies, track.evident_since is None) == (1, False)
        assert peer.wait_for(within=2 * peer.scoreboard.attributes.wait_ns())[0].index == 0

    attempt = Bed(*variants).run(script, judges_requestor=True)
    assert (attempt.findings, attempt.reason) == ([], None)
    assert "MRC-6.2.3-2" not in attempt.exercised


def test_a_cancelled_retransmission_may_still_go_for_its_transport_ack():
    def script(peer):
        peer.connect(timeout=16, peer_mpr=2, peer_dynamic_mpr=True)
        first, *rest, last = peer.request(200)
        peer.inbox.mpr = 1
        peer.deliver(first, ack=False)
        peer.settle()
        peer.send(peer.inbox.nack(last, NackReason.NO_BITMAP))
        peer.wait(peer.profile.timing.settle_ns)
        peer.settle()
        assert peer.scoreboard.tracks[last.index].held_back
        peer.deliver(last, *rest, ack=False)
        peer.settle()
        assert peer.wait_for(within=peer.scoreboard.attributes.wait_ns())[0].index == last.index

    attempt = Bed("tail-loss-retransmission").run(script, judges_requestor=True)
    assert (attempt.findings, attempt.reason) == ([], None)


def test_a_cases_own_assertion_becomes_a_finding():
    def script(peer):
        peer.send(*peer.write())
        peer.wire.record(Asserted("MRC-6.4-1", "the counter did not move"))

    found = [(each.requirement, each.message) for each in Bed().run(script).findings]
    assert found == [("MRC-6.4-1", "the counter did not move")]
