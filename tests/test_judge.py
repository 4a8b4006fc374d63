"""The rules under stimulus that no case has: they must find nothing in a lawful device."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bed import Bed
from mrc_conformance.agent.changes import CHANGES
from mrc_conformance.profile.model import Encapsulation
from mrc_conformance.tester.case import Setup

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
    assert all(CHANGES[name].requirement is None for group in GROUPS for name in group)


@settings(max_examples=2 * settings().max_examples)
@given(
    variants=variants,
    setup=st.builds(Setup, st.sampled_from(Encapsulation), st.just(256), st.booleans()),
    messages=st.lists(st.tuples(st.sampled_from([1, 1, 2, 3, 70]), st.booleans()), min_size=1, max_size=6),
    steps=st.lists(st.tuples(actions, st.integers(0, 500), st.integers(1, 3)), max_size=60),
    finish=st.booleans(),
)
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
