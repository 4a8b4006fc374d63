from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endpoints import ADDRESSES, connected_pair
from mrc_reference.config import Refused
from mrc_spec import psn
from mrc_spec.constants import write_opcode
from mrc_spec.decode import decode
from mrc_spec.device import QpAttributes, QpState, Status
from mrc_spec.encode import encode, trim
from mrc_spec.headers import Bth, Ethernet, Immdt, Ipv4, Meth, Reth, Udp
from mrc_spec.packets import Ack, Envelope, Sack, Write

PMTU = 256


class Bed:
    """A responder, fed by hand."""

    def __init__(self, first_psn=0, **attributes):
        _, (self.endpoint, self.qpn) = connected_pair(first_psn, **attributes)
        self.first_psn, self.now = first_psn, 0
        self.region = self.endpoint.memory.register(1 << 16)

    def frame(
        self, index, payload=b"data", offset=0, dmalen=4, first=True, last=True, immediate=None, ack=False
    ):
        link = self.endpoint.config.links[1]
        envelope = Envelope(Ethernet(link.mac, link.peer_mac), Ipv4(*ADDRESSES), Udp(50000, 4971))
        opcode = write_opcode(first=first, last=last, immediate=immediate is not None)
        bth = Bth(opcode, self.qpn, psn.add(self.first_psn, index), a=ack)
        reth = Reth(self.region.address + offset, self.region.r_key, dmalen)
        immdt = Immdt(immediate) if last and immediate is not None else None
        return encode(Write(envelope, bth, Meth(), None, reth, immdt, payload=payload))

    def deliver(self, *frames):
        for frame in frames:
            self.endpoint.receive(1, frame, self.now)
        self.now += 10_000
        return [decode(frame) for _, frame in self.endpoint.transmit(self.now)]

    def memory(self):
        return self.endpoint.memory.read(self.region.r_key, self.region.address, self.region.length)


def test_the_specifications_sack_example():
    """§7.5.2.2: with cack_psn 405, packets 673, 704, 705 and 680 give base 673 and sack_offset 268."""
    bed = Bed(first_psn=0)
    bed.deliver(*(bed.frame(index) for index in range(406)))
    for _ in range(7):  # SACKs that move the lowest unreported PSN above 673
        bed.deliver(bed.frame(900, ack=True))
    assert bed.endpoint.connection(bed.qpn).responder.sacks.lowest_unsacked > 705
    (sack,) = bed.deliver(bed.frame(673), bed.frame(704), bed.frame(705), bed.frame(680, ack=True))
    assert (sack.seth.cack_psn, sack.seth.sack_offset, sack.seth.ack_psn_offset) == (405, 268, 680 - 405)
    assert sack.seth.sack_bitmap == sum(1 << number - 673 for number in (673, 680, 704, 705))


def test_a_bitmap_reports_a_packet_whose_sack_was_coalesced():
    bed = Bed(first_psn=0)
    for _ in range(7):
        bed.deliver(bed.frame(900, ack=True))
    bed.endpoint.connection(bed.qpn).responder.sacks.delay_ns = 5000
    (sack,) = bed.deliver(bed.frame(100, ack=True), bed.frame(500, ack=True)) + bed.deliver()
    assert (sack.seth.ack_psn_offset, sack.seth.sack_offset, sack.seth.sack_bitmap) == (501, 101, 1)


def test_a_duplicate_too_old_for_a_sack_to_name_gets_only_an_ack():
    bed = Bed(first_psn=100_000)
    assert [type(reply) for reply in bed.deliver(bed.frame(-40_000, ack=True))] == [Ack]


@pytest.mark.parametrize("attributes", [{"pmtu": 1500}, {"mpr": 33}, {"max_wimm": 33}, {"ev_profile_id": 7}])
def test_attributes_beyond_its_limits_are_refused(attributes):
    endpoint = Bed().endpoint
    qpn = endpoint.create_qp()
    with pytest.raises(Refused):
        endpoint.connect(qpn, QpAttributes(ADDRESSES[1], ADDRESSES[0], 5, **attributes))
    assert endpoint.state(qpn) is QpState.INIT


@given(
    messages=st.lists(st.tuples(st.integers(0, 4 * PMTU), st.booleans()), min_size=1, max_size=12),
    first_psn=st.sampled_from([0, 1000, psn.HALF - 3, psn.MODULUS - 3, psn.MODULUS - 1]),
    data=st.data(),
)
def test_any_order_loss_and_duplication(messages, first_psn, data):
    bed, random = Bed(first_psn, mpr=1), Random(0)
    frames, extents, immediates, offset = [], [], [], 0
    for number, (length, has_immediate) in enumerate(messages):
        for start in range(0, max(length, 1), PMTU):
            payload, last = random.randbytes(min(PMTU, length - start)), start + PMTU >= length
            immediate = number + 1000 if has_immediate else None
            frames.append(
                bed.frame(len(frames), payload, offset + start, length, start == 0, last, immediate, ack=last)
            )
            extents.append((offset + start, payload))
        if has_immediate:
            bed.endpoint.post_receive(bed.qpn, number)
            immediates.append((len(frames) - 1, (number, number + 1000)))
        offset += length + 3

    # Any packet may come early, twice, trimmed or not at all; then retransmission makes good the losses.
    chaos = data.draw(st.lists(st.tuples(st.sampled_from(range(len(frames))), st.booleans()), max_size=80))
    repair = [(index, False) for index in data.draw(st.permutations(range(len(frames))))]
    arrived, expected, completed, acked = set(), bytearray(bed.region.length), [], -1
    for index, trimmed in chaos + repair:
        replies = bed.deliver(trim(frames[index], 90, 9) if trimmed else frames[index])
        if not trimmed:
            arrived.add(index)
            start, payload = extents[index]
            expected[start : start + len(payload)] = payload
        hole = min({*range(len(frames) + 1)} - arrived)
        completed += bed.endpoint.poll()[0]
        assert bed.memory() == expected
        assert [(c.wr_id, c.immediate) for c in completed] == [
            value for end, value in immediates if end < hole
        ]
        for reply in replies:
            if isinstance(reply, Sack):
                assert psn.diff(reply.seth.cack_psn, first_psn) == hole - 1
                assert reply.cc_state.ooo_count == len(arrived) - hole
            elif isinstance(reply, Ack):
                acked = psn.diff(reply.bth.psn, first_psn)
                assert acked == hole - 1
    assert acked == len(frames) - 1
    assert all(completion.status is Status.SUCCESS for completion in completed)
