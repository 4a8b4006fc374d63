"""Two endpoints that talk across a bad network, and what taps at three places see of it."""

import heapq
from dataclasses import dataclass, field
from ipaddress import ip_address
from itertools import count
from random import Random

from endpoints import MACS
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.suite.changes import CHANGES, build_endpoint
from mrc_reference.config import Config, Refused
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, ENDLESS_RETRIES, WRITE_OPCODES, EndpointOp, Opcode
from mrc_spec.datagram import Datagram
from mrc_spec.decode import FrameError, envelope_and_bth
from mrc_spec.device import Capability, CcProfile, Dscps, EndpointOrder, Link, QpAttributes, WriteRequest
from mrc_spec.evs import Ev, EvFormat, EvProfile

REQUESTOR, RESPONDER = 0, 1
TAPS = ("requestor", "middle", "responder")
PORTS = (1, 2, 3, 4)
DSCPS = Dscps()
EPOCH_NS = 1_790_000_000 * 10**9
ADDRESSES = {
    4: [ip_address(text).packed for text in ("192.0.2.1", "192.0.2.2")],
    6: [ip_address(text).packed for text in ("2001:db8::1", "2001:db8::2")],
}


@dataclass(frozen=True)
class Scene:
    envelope: str = "ipv6"  # or ipv4, or srv6
    pmtu: int = 256
    first_psn: int = 0x1000
    qps: int = 2
    rounds: int = 2  # of messages, with a pause after each
    pause_ns: int = 1_500_000
    messages: int = 6  # on each QP in each round
    most_packets: int = 24  # in a message
    mishaps: float = 0.02  # the chance of each, on each half of the way
    jitter_ns: int = 3000
    timeout: int = 9
    mpr: int = 1
    evs: int = 16
    negotiated: bool = True  # dynamic MPR and service time
    nscc: bool = False

    @classmethod
    def drawn(cls, seed):
        random = Random(seed)
        return cls(
            envelope=random.choice(["ipv4", "ipv6", "srv6"]),
            pmtu=random.choice([256, 256, 1024]),
            first_psn=random.choice([0, 0x1000, psn.HALF - 40, psn.MODULUS - 40]),
            mishaps=random.choice([0.005, 0.03]),
            jitter_ns=random.choice([0, 3000, 30_000]),
            timeout=random.choice([9, 11]),
            evs=random.choice([2, 16, 64]),
            negotiated=random.random() < 0.5,
            nscc=random.random() < 0.5,
        )


@dataclass
class Traffic:
    taps: dict = field(default_factory=lambda: {tap: [] for tap in TAPS})
    payload_bytes: int = 0
    completed: int = 0
    trims: int = 0
    marks: int = 0


def _ev_profile(scene, end):
    ports = end.config.planes
    if scene.envelope == "srv6" and Capability.SRV6 in end.config.capabilities:
        values, kind = (
            [b"\xfc\0\0\0" + (n + 1).to_bytes(2) + bytes(10) for n in range(scene.evs)],
            EvFormat.SRV6,
        )
    else:
        values, kind = [(0xC000 + 37 * n).to_bytes(2) for n in range(scene.evs)], EvFormat.UDP
    try:
        evs = tuple(Ev(ports[n % len(ports)], value) for n, value in enumerate(values))
        return end.controller.create_ev_profile(EvProfile(kind, evs=evs))
    except Refused:
        return None


def _cc_profile(scene, end):
    try:
        return end.controller.create_cc_profile(CcProfile("nscc" if scene.nscc else "none", 20_000, 15_000))
    except Refused:
        return None


def _connect(scene, ends, addresses):
    qpns = [end.create_qp() for end in ends]
    for side, end in enumerate(ends):
        has = ends[1 - side].config.capabilities if scene.negotiated else ()
        attributes = QpAttributes(
            *(
                addresses[side],
                addresses[1 - side],
                qpns[1 - side],
                scene.pmtu,
                scene.first_psn,
                scene.first_psn,
            ),
            **dict.fromkeys(("mpr", "peer_mpr"), scene.mpr),
            **dict.fromkeys(("max_wimm", "peer_max_wimm"), min(each.config.max_wimm for each in ends)),
            peer_dynamic_mpr=Capability.DYNAMIC_MPR in has,
            peer_service_time=Capability.SERVICE_TIME in has,
            peer_trim_nack=Capability.TRIM_NACK in ends[1 - side].config.capabilities,
            timeout=scene.timeout,
            exponential_retries=ENDLESS_RETRIES,
            ev_profile_id=_ev_profile(scene, end),
            cc_profile_id=_cc_profile(scene, end),
        )
        end.connect(qpns[side], attributes)
    return qpns


def _post(scene, ends, qpns, random, traffic):
    source, target = (end.memory.register(scene.most_packets * scene.pmtu) for end in ends)
    ends[REQUESTOR].memory.write(source.r_key, source.address, random.randbytes(source.length))
    for number in range(scene.messages):
        length = random.choice([random.randrange(scene.pmtu), *[random.randrange(source.length)] * 3])
        immediate = number + 1 if number % 3 != 1 and ends[RESPONDER].config.max_wimm else None
        if immediate:
            ends[RESPONDER].post_receive(qpns[RESPONDER], number)
        request = WriteRequest(
            number, source.r_key, source.address, length, target.r_key, target.address, immediate
        )
        ends[REQUESTOR].post_write(qpns[REQUESTOR], request)
        traffic.payload_bytes += length


def _ask_the_endpoint(ends, addresses, turn):
    for number, op in enumerate(sorted(EndpointOp, reverse=turn % 2 == 0)):
        ev, ports = Ev(1, b"\xc1\x23"), PORTS[: len(PORTS) * (op is EndpointOp.PORT_STATUS)]
        dscp = DSCPS.no_trim if op is EndpointOp.EV_PROBE else DSCPS.control
        order = EndpointOrder(op, 2 * turn + number, *addresses, EvFormat.UDP, ev, dscp, ports)
        try:
            ends[REQUESTOR].endpoint_ops.order(order)
        except Refused:
            continue


def _after_half_the_way(scene, data, random):
    """What is left of the frame, if anything."""
    draw = random.random() / scene.mishaps if scene.mishaps else 3
    if draw >= 3:
        return data
    try:
        opcode = envelope_and_bth(data, None)[1].opcode
    except FrameError:
        return data
    datagram = Datagram.of_frame(data)
    if draw < 1:
        return None
    if opcode not in (*WRITE_OPCODES, Opcode.PROBE) or datagram.ip.dscp == DSCPS.control:
        return data
    if draw < 2:
        datagram.ip.ecn = ECN_CONGESTED
    elif datagram.ip.dscp in (DSCPS.trimmable, DSCPS.retransmit):
        datagram.ip.dscp = random.choice([DSCPS.trimmed, DSCPS.trimmed_lasthop])
        datagram.carry(datagram.payload[: 88 + 40 * (scene.envelope == "srv6")])
    return data[:14] + datagram.pack()


def capabilities_of(changes):
    config = Config({1: Link(*MACS)}, frozenset(ADDRESSES[6][:1]))
    return build_endpoint(config, [CHANGES[name] for name in changes], 0).config.capabilities


def transfer(scene=Scene(), changes=(), seed=1, most_frames=6000, qpn_seed=None):
    """`changes` name faults or variants, which both ends get. `qpn_seed` seeds the ends alone."""
    random, addresses = Random(seed), ADDRESSES[4 if scene.envelope == "ipv4" else 6]
    ends = [
        build_endpoint(
            Config({port: Link(MACS[side], MACS[1 - side]) for port in PORTS}, frozenset({addresses[side]})),
            [CHANGES[name] for name in changes],
            2 * (seed if qpn_seed is None else qpn_seed) + side,
        )
        for side in (REQUESTOR, RESPONDER)
    ]
    traffic, flying, order, now = Traffic(), [], count(), 0
    qps = [_connect(scene, ends, addresses) for _ in range(scene.qps)]

    def go_on(place, step, port, data):
        traffic.taps[TAPS[place]].append(CaptureRecord(EPOCH_NS + now, data, 0, port - 1))
        if place + step not in range(len(TAPS)):
            ends[place // 2].receive(port, data, now)
        elif data := _after_half_the_way(scene, data, random):
            arrival = now + 2000 + random.randrange(scene.jitter_ns + 1)
            heapq.heappush(flying, (arrival, next(order), place + step, step, port, data))

    def run(until, messages=None):
        nonlocal now
        while now < until and len(traffic.taps["requestor"]) < most_frames:
            while flying and flying[0][0] <= now:
                go_on(*heapq.heappop(flying)[2:])
            for side, end in enumerate(ends):
                for port, data in end.transmit(now):
                    go_on(2 * side, 1 - 2 * side, port, data)
            traffic.completed += len(ends[REQUESTOR].poll()[0])
            if traffic.completed == messages and not flying:
                return
            times = [*(end.next_deadline() for end in ends), flying[0][0] if flying else None, until]
            now = min(max(time, now) for time in times if time is not None)

    for number in range(1, scene.rounds + 1):
        if len(traffic.taps["requestor"]) >= most_frames:
            break
        _ask_the_endpoint(ends, addresses, number)
        run(now + 20_000)
        for qpns in qps:
            _post(scene, ends, qpns, random, traffic)
        run(now + 50_000_000, number * scene.qps * scene.messages)
        run(now + scene.pause_ns)
    return traffic


def started_late(records, scene, random):
    """From somewhere in the first half, though not among the packets that overtook a connection's first."""
    heads = [envelope_and_bth(record.data, None)[1] for record in records]
    firsts = [
        n
        for n, bth in enumerate(heads)
        if bth.opcode in WRITE_OPCODES and bth.psn == scene.first_psn and not bth.rtx
    ]
    return records[max(random.randrange(len(records) // 2), *(n + 1 for n in firsts), 0) :]


def thinned(records, random):
    return [record for record in records[random.randrange(len(records) // 2) :] if random.random() >= 0.1]
