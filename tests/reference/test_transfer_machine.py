"""The reference requestor and responder, joined by a network that Hypothesis runs, and each judged."""

from itertools import count
from random import Random

import pytest
from hypothesis import event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from endpoints import ADDRESSES, endpoint_pair
from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Judge
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, ENDLESS_RETRIES
from mrc_spec.decode import decode
from mrc_spec.device import CcProfile, Dscps, QpAttributes, QpState, Queue, Status, WriteRequest
from mrc_spec.encode import encode, trim
from mrc_spec.evs import Ev, EvFormat, EvProfile
from mrc_spec.packets import Write

REQUESTOR, RESPONDER = 0, 1
PORTS = (1, 2)
EVS = tuple(Ev(PORTS[number % 2], (0xC000 + number).to_bytes(2)) for number in range(4))
MEMORY = 256 * 1024
DSCPS = Dscps()
picks = st.lists(st.integers(0, 1000), min_size=1, max_size=12)


class Tap:
    """The trace at one endpoint's own ports."""

    def __init__(self, endpoint):
        capabilities = endpoint.config.capabilities
        self.judge = Judge(Facts(capabilities, capabilities), Readings())
        self.numbers = count(1)

    def frame(self, time, port, data, *, from_device):
        content = decode(data, trimmed_dscps=(DSCPS.trimmed, DSCPS.trimmed_lasthop))
        self.judge.feed(trace.Frame(next(self.numbers), time, port, from_device, data, content))


class Transfer(RuleBasedStateMachine):
    @initialize(
        first_psn=st.sampled_from([0, psn.MODULUS - 5]),
        nscc=st.booleans(),
        timestamps=st.booleans(),
        dynamic_mpr=st.booleans(),
        seed=st.integers(0, 1000),
    )
    def connect(self, first_psn, nscc, timestamps, dynamic_mpr, seed):
        self.ends = endpoint_pair(PORTS, seed, timestamps=timestamps)
        self.taps = [Tap(end) for end in self.ends]
        self.qpns = [end.create_qp() for end in self.ends]
        self.now, self.flying, self.dead = 0, [], set()
        self.posted, self.completions, self.used = [], [[], []], 0
        evs = EvProfile(EvFormat.UDP, evs=EVS)
        cc = CcProfile("nscc", 20_000, 15_000, 40 * 348) if nscc else CcProfile("none")
        for side, end in enumerate(self.ends):
            attributes = QpAttributes(
                *(ADDRESSES[side], ADDRESSES[1 - side], self.qpns[1 - side], 256, first_psn, first_psn),
                **dict.fromkeys(("mpr", "peer_mpr"), 1),
                **dict.fromkeys(("max_wimm", "peer_max_wimm"), 2),
                peer_dynamic_mpr=dynamic_mpr,
                peer_service_time=True,
                timeout=7,
                exponential_retries=ENDLESS_RETRIES,
                ev_profile_id=end.controller.create_ev_profile(evs),
                cc_profile_id=end.controller.create_cc_profile(cc),
            )
            end.connect(self.qpns[side], attributes)
            self.taps[side].judge.feed(trace.Connected(self.qpns[side], attributes, False, evs, cc))
        self.source, self.target = (end.memory.register(MEMORY) for end in self.ends)
        self.content = Random(seed).randbytes(MEMORY)
        self.ends[REQUESTOR].memory.write(self.source.r_key, self.source.address, self.content)
        self.taps[RESPONDER].judge.feed(trace.MemoryFilled(self.target, 0))

    def run_ends(self):
        for side, end in enumerate(self.ends):
            for port, data in end.transmit(self.now):
                self.taps[side].frame(self.now, port, data, from_device=True)
                self.flying.append((1 - side, port, data))
            for completion in end.poll()[0]:
                self.completions[side].append(completion)
                self.taps[side].judge.feed(trace.Completed(completion))

    def deadline(self):
        return min((time for end in self.ends if (time := end.next_deadline()) is not None), default=None)

    def run_until(self, time):
        while (deadline := self.deadline()) is not None and deadline <= time:
            self.now = max(self.now, deadline)
            self.run_ends()
        self.now = time

    def arrive(self, side, port, data):
        if Ev(port, decode(data).envelope.udp.sport.to_bytes(2)) not in self.dead:
            self.taps[side].frame(self.now, port, data, from_device=False)
            self.ends[side].receive(port, data, self.now)

    def take(self, chosen):
        return [self.flying.pop(pick % len(self.flying)) for pick in chosen[: len(self.flying)]]

    def edit_writes(self, chosen, edit):
        for side, port, data in self.take(chosen):
            packet = decode(data)
            self.flying.append((side, port, edit(packet, data) if isinstance(packet, Write) else data))

    @precondition(lambda self: self.used < MEMORY - 40_000)
    @rule(length=st.sampled_from([0, 1, 256, 700, 5000, 40_000]), immediate=st.booleans())
    def post(self, length, immediate):
        number = len(self.posted)
        if immediate:
            self.ends[RESPONDER].post_receive(self.qpns[RESPONDER], number)
            self.taps[RESPONDER].judge.feed(trace.ReceivePosted(self.qpns[RESPONDER], number))
        local, remote = self.source.address + self.used, self.target.address + self.used
        request = WriteRequest(
            number, self.source.r_key, local, length, self.target.r_key, remote, number if immediate else None
        )
        self.ends[REQUESTOR].post_write(self.qpns[REQUESTOR], request)
        data = self.content[self.used : self.used + length]
        self.taps[REQUESTOR].judge.feed(trace.WritePosted(self.qpns[REQUESTOR], request, data, self.now))
        self.posted.append(request)
        self.used += length
        self.run_ends()

    @rule(microseconds=st.sampled_from([1, 5, 30, 200]))
    def wait(self, microseconds):
        self.run_until(self.now + 1000 * microseconds)

    @rule(chosen=picks)
    def deliver_out_of_order(self, chosen):
        for flying in self.take(chosen):
            self.arrive(*flying)
        self.run_until(self.now + 5000)

    @rule(frames=st.sampled_from([1, 10, 200]))
    def deliver_in_order(self, frames):
        self.deliver_out_of_order([0] * frames)

    @rule(chosen=picks)
    def drop(self, chosen):
        self.take(chosen)

    @rule(chosen=picks)
    def duplicate(self, chosen):
        self.flying += self.take(chosen) * 2

    @rule(chosen=picks, dscp=st.sampled_from([DSCPS.trimmed, DSCPS.trimmed_lasthop]))
    def cut(self, chosen, dscp):
        self.edit_writes(chosen, lambda packet, data: trim(data, 66, dscp))

    @rule(chosen=picks)
    def mark(self, chosen):
        def marked(packet, data):
            packet.envelope.ip.ecn = ECN_CONGESTED
            return encode(packet)

        self.edit_writes(chosen, marked)

    @rule(dead=st.sets(st.sampled_from(EVS), max_size=len(EVS) - 1))
    def blackhole(self, dead):
        self.dead = dead

    @invariant()
    def no_rule_fires(self):
        assert [tap.judge.findings for tap in self.taps] == [[], []]

    @invariant()
    def completions_come_once_in_order_and_after_their_data(self):
        sends, receives = self.completions
        assert [(c.queue, c.wr_id, c.status) for c in sends] == [
            (Queue.SEND, n, Status.SUCCESS) for n in range(len(sends))
        ]
        immediates = [request.wr_id for request in self.posted if request.immediate is not None]
        assert [c.immediate for c in receives] == immediates[: len(receives)]
        done = max([len(sends), *(c.immediate + 1 for c in receives)])
        placed = sum(request.length for request in self.posted[:done])
        assert (
            self.ends[RESPONDER].memory.read(self.target.r_key, self.target.address, placed)
            == self.content[:placed]
        )

    @invariant()
    def bytes_in_flight_are_those_of_the_packets_in_flight(self):
        requestor = self.ends[REQUESTOR].connection(self.qpns[REQUESTOR]).requestor
        flights = requestor.board.flights.values()
        assert requestor.in_flight.bytes <= sum(f.size for f in flights if not (f.delivered or f.waiting))

    def teardown(self):
        """The blackholes stay, and all else works."""
        if not hasattr(self, "content"):
            return
        for _ in range(5000):
            if self.flying:
                self.deliver_in_order(len(self.flying))
            elif (deadline := self.deadline()) is not None:
                self.run_until(deadline)
            else:
                break
        assert len(self.completions[REQUESTOR]) == len(self.posted)
        assert len(self.completions[RESPONDER]) == sum(
            request.immediate is not None for request in self.posted
        )
        assert self.ends[REQUESTOR].connection(self.qpns[REQUESTOR]).requestor.in_flight.bytes == 0
        memory = self.ends[RESPONDER].memory.read(self.target.r_key, self.target.address, MEMORY)
        assert memory == self.content[: self.used].ljust(MEMORY, b"\0")
        for side, tap in enumerate(self.taps):
            closing = [trace.Settled(0), trace.Quiesced(self.now, silent=True), trace.CompletionsDrained()]
            closing += [trace.MemoryRead(self.target, memory)] * (side == RESPONDER)
            for each in (*closing, trace.StateRead(self.qpns[side], QpState.READY)):
                tap.judge.feed(each)
            assert self.ends[side].state(self.qpns[side]) is QpState.READY
        self.no_rule_fires()
        self.completions_come_once_in_order_and_after_their_data()
        assert not self.posted or all("MRC-6.2.2.1-1" in tap.judge.exercised for tap in self.taps)
        event("retransmitted", "MRC-7.4.4-1" in self.taps[REQUESTOR].judge.exercised)
        event("finished with dead paths", bool(self.dead and self.posted))


TestTransfer = pytest.mark.rotated(8)(Transfer.TestCase)
TestTransfer.settings = settings(max_examples=2 * settings().max_examples, stateful_step_count=40)
