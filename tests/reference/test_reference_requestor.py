"""What the reference requestor does where the rules leave it a choice."""

from collections import Counter

import pytest

from endpoints import ADDRESSES, endpoint_pair
from mrc_reference.config import Refused
from mrc_reference.policy import take_over
from mrc_reference.policy.probing import FIRST_INTERVAL_NS
from mrc_reference.sending.scheduler import Activity
from mrc_spec.constants import PathMark
from mrc_spec.decode import decode
from mrc_spec.device import CcProfile, QpAttributes, Status, WriteRequest
from mrc_spec.encode import encode
from mrc_spec.evs import Ev, EvFormat, EvProfile, EvState
from mrc_spec.packets import Probe, Write


class Pair:
    """Frames take no time, and cross only when `exchange` is called."""

    def __init__(self, ports=(1, 2), **config):
        self.near, self.far = endpoint_pair(ports, **config)
        self.source, self.target = (end.memory.register(1 << 20) for end in (self.near, self.far))
        self.now, self.peers = 0, {}

    def connect(self, **attributes):
        qpn, far_qpn = self.near.create_qp(), self.far.create_qp()
        self.near.connect(qpn, QpAttributes(*ADDRESSES, far_qpn, **{"pmtu": 256} | attributes))
        self.far.connect(far_qpn, QpAttributes(*ADDRESSES[::-1], qpn, pmtu=256))
        self.peers[qpn] = far_qpn
        return qpn

    def post(self, qpn, packets, immediate=None):
        if immediate is not None:
            self.far.post_receive(self.peers[qpn], 0)
        source, target = self.source, self.target
        self.near.post_write(
            qpn,
            WriteRequest(
                0, source.r_key, source.address, 256 * packets, target.r_key, target.address, immediate
            ),
        )

    def sent(self):
        return self.near.transmit(self.now)

    def exchange(self, frames):
        """Returns what the requestor sends once the responder has answered these."""
        for end in (self.far, self.near):
            for port, frame in frames:
                end.receive(port, frame, self.now)
            self.now += end.config.service_time_ns
            frames = end.transmit(self.now)
        return frames


def test_a_qp_goes_through_the_four_states():
    pair = Pair()
    qpn = pair.connect(
        cc_profile_id=pair.near.controller.create_cc_profile(CcProfile(max_cwnd=4 * 348, base_rtt=4000))
    )
    requestor = pair.near.connection(qpn).requestor
    states = [requestor.activity]
    pair.post(qpn, 6)
    states.append(requestor.activity)
    frames = pair.sent()
    states.append(requestor.activity)
    for _ in range(2):
        frames = pair.exchange(frames)
        states.append(requestor.activity)
    assert states == [Activity.IDLE, Activity.READY, Activity.ACTIVE, Activity.PENDING, Activity.IDLE]


def test_a_hundred_qps_share_busy_ports_a_packet_at_a_time():
    pair = Pair(paced=True)
    qpns = [pair.connect() for _ in range(100)]
    for qpn in qpns:
        pair.post(qpn, 5)
    order = []
    while len(order) < 500:
        frames = pair.sent()
        assert len(frames) <= 2
        order += [decode(frame).bth.dqp for _, frame in frames]
        pair.now = pair.near.next_deadline()
    assert order == [pair.peers[qpn] for qpn in qpns] * 5


def test_write_immediates_beyond_the_peers_limit_are_held():
    pair = Pair()
    qpn = pair.connect(peer_max_wimm=2)
    for value in range(5):
        pair.post(qpn, 1, value)
    frames, bursts = pair.sent(), []
    while frames:
        bursts.append([decode(frame).immdt.value for _, frame in frames])
        frames = pair.exchange(frames)
    assert bursts == [[0, 1], [2, 3], [4]]
    with pytest.raises(Refused, match="takes no WriteIMM"):
        pair.post(pair.connect(peer_max_wimm=0), 1, 7)


def test_the_waits_are_those_of_table_7_1():
    pair = Pair()
    pair.post(pair.connect(timeout=21, linear_retries=2, exponential_retries=4), 1)
    times = []
    while pair.now is not None:
        times += [pair.now for _, frame in pair.sent() if isinstance(decode(frame), Write)]
        last, pair.now = pair.now, pair.near.next_deadline()
    waits = [
        (later - earlier) / (1024 << 21) for earlier, later in zip(times, [*times[1:], last], strict=True)
    ]
    assert waits == [1, 1, 1, 2, 4, 8, 8]
    assert [completion.status for completion in pair.near.poll()[0]] == [Status.RETRY_EXCEEDED]


def test_an_automatic_profile_sprays_evenly_over_eight_planes():
    pair = Pair(ports=range(1, 9))
    pair.post(pair.connect(), 256)
    frames = pair.sent()
    assert Counter(port for port, _ in frames) == dict.fromkeys(range(1, 9), 32)
    assert Counter(Counter(decode(frame).envelope.udp.sport for _, frame in frames).values()) == {2: 128}


def test_the_minimum_of_active_evs_stays_and_changes_are_announced():
    pair = Pair()
    evs = tuple(Ev(1, bytes([0xC0, number])) for number in range(5))
    profile_id = pair.near.controller.create_ev_profile(
        EvProfile(EvFormat.UDP, evs=evs, min_active=2, events=True)
    )
    pair.post(qpn := pair.connect(ev_profile_id=profile_id), 5)
    pair.sent()
    pair.now = QpAttributes(*ADDRESSES, 0).wait_ns()
    frames = pair.sent()
    bad = {event.ev for event in pair.near.poll_ev_events() if event.state is EvState.ASSUMED_BAD}
    assert len(bad) == 3
    assert {Ev(port, decode(frame).envelope.udp.sport.to_bytes(2)) for port, frame in frames} == set(
        evs
    ) - bad
    pair.now += FIRST_INTERVAL_NS
    pair.exchange(pair.sent())  # the probes alone
    assert {(event.ev, event.state) for event in pair.near.poll_ev_events()} == {
        (ev, EvState.GOOD) for ev in bad
    }
    assert pair.near.connection(qpn).requestor.selector.bad == []


def test_silence_draws_three_probes_and_then_the_timer_runs_out():
    pair = Pair()
    pair.post(pair.connect(timeout=10), 1)
    pair.sent()
    seen = []
    for _ in range(4):
        pair.now = pair.near.next_deadline()
        seen += [(type(decode(frame)), pair.now) for _, frame in pair.sent()]
    wait = seen[0][1]
    assert seen == [(Probe, wait), (Probe, 2 * wait), (Probe, 3 * wait), (Write, 1024 << 10)]


def test_the_mark_in_the_answer_to_a_probe_in_silence_is_for_its_ev():
    pair = Pair()
    pair.post(qpn := pair.connect(), 1)
    pair.sent()
    pair.now = pair.near.next_deadline()
    ((port, probe),) = pair.sent()
    pair.far.receive(port, probe, pair.now)
    pair.now += pair.far.config.service_time_ns
    ((way_back, frame),) = pair.far.transmit(pair.now)
    answer = decode(frame)
    answer.seth.m = PathMark.ALWAYS_SKIP
    pair.near.receive(way_back, encode(answer), pair.now)
    pair.now += pair.near.config.service_time_ns
    pair.sent()
    requestor = pair.near.connection(qpn).requestor
    assert [(path.ev.port, requestor.reader.entropy(path)) for path in requestor.selector.bad] == [
        (port, answer.seth.entropy)
    ]


def lose_half_of_plane_1(pair):
    """Returns the selector of a QP with 4,000 packets to send, and one of the plane's good EVs."""
    qpn = pair.connect(
        peer_mpr=32, timeout=20, cc_profile_id=pair.near.controller.create_cc_profile(CcProfile("none"))
    )
    pair.post(qpn, 4000)
    selector = pair.near.connection(qpn).requestor.selector
    paths = [path for path in selector.order if path.ev.port == 1]
    for path in paths[::2]:
        selector.assume_bad(path)
    return selector, paths[1]


def load_of_port_1(pair, packets):
    """Against that of port 2."""
    ports = Counter()
    while ports.total() < packets:
        ports.update(port for port, frame in pair.sent() if isinstance(decode(frame), Write))
        pair.now = pair.near.next_deadline()
    return ports[1] / ports[2]


def test_a_plane_takes_over_the_turns_of_its_bad_evs_slowly_and_gives_them_up_when_marked(monkeypatch):
    monkeypatch.setattr(take_over, "TAKE_OVER_PACKETS", 1000)
    pair = Pair(paced=True)
    selector, good = lose_half_of_plane_1(pair)
    loads = [load_of_port_1(pair, packets) for packets in (100, 800, 100, 100)]
    selector.on_mark(good, PathMark.SKIP)
    assert [*loads, load_of_port_1(pair, 100)] == pytest.approx([0.5, 0.7, 1, 1, 0.5], abs=0.06)


def test_another_qp_has_the_turns_that_one_sits_out():
    pair = Pair(paced=True)
    lose_half_of_plane_1(pair)
    pair.post(pair.connect(), 200)
    assert load_of_port_1(pair, 200) == pytest.approx(1, abs=0.02)


def test_work_waits_while_every_ev_is_denied():
    pair = Pair()
    ev = Ev(1, b"\xc0\x00")
    profile_id = pair.near.controller.create_ev_profile(EvProfile(EvFormat.UDP, evs=(ev,)))
    profile = pair.near.controller.ev_profile(profile_id)
    profile.set_state(ev, EvState.DENIED)
    pair.post(pair.connect(ev_profile_id=profile_id), 2)
    assert (pair.sent(), pair.near.next_deadline()) == ([], None)
    profile.set_state(ev, EvState.GOOD)
    assert len(pair.sent()) == 2
