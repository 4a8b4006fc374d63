"""Samples a case's trace for the coverage model. A sample is a group's name and its points' values."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Judge
from mrc_conformance.judge.trace import Event, Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Trait
from mrc_conformance.judge.trackers.connection import Connection
from mrc_spec import coverage, psn
from mrc_spec.constants import (
    ACK_SYNDROMES,
    FIRST_OPCODES,
    IMMEDIATE_OPCODES,
    TRIM_REASONS,
    WRITE_OPCODES,
    Opcode,
    PathMark,
)
from mrc_spec.device import Region
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Trimmed, Write

Sample = tuple[str, tuple[tuple[str, str], ...]]
_BOUNDARY_BITS = (16, 31, 32, 48, 63)
_RING = 1024
_REQUESTS = {Write: "write", Trimmed: "trimmed", Probe: "probe"}
_FATES = {Disposition.TRIMMED: "trimmed", Disposition.DUPLICATE: "duplicate", Disposition.INVALID: "invalid"}
_USES = {
    Trait.WINDOW_EDGE: "window_edge",
    Trait.FILLS_STASH: "stash_full",
    Trait.OVERFLOWS_STASH: "past_the_stash",
}


def _sample(group: str, **points: str) -> Sample:
    return group, tuple(points.items())


def bins_of(events: Sequence[Event], judge: Judge) -> set[str]:
    """Returns the bins that a case has hit. Of its requests, only those that the judge remembers count."""
    frames = [each for each in events if type(each) is Frame and not each.sentinel]
    packets = [(each.from_device, each.content) for each in frames if isinstance(each.content, Packet)]
    connections = judge.observer.connections
    samples = chain(
        *map(_of_a_responder, connections.values()),
        _of_control(events, connections),
        _of_feedback(packets),
        _of_counters(packets),
    )
    sent = [packet for from_device, packet in packets if not from_device]
    return _edges_in(sent).union(*map(_bins, set(samples)))


@cache
def _bins(sample: Sample) -> list[str]:
    return coverage.bins_in(sample[0], dict(sample[1]))


def _edges_in(packets: list[Packet]) -> set[str]:
    by_type: defaultdict[type, list[Any]] = defaultdict(list)
    for packet in packets:
        envelope = packet.envelope
        after_the_bth = (getattr(packet, name) for name in packet.STACK)
        for header in (envelope.ip, envelope.outer, envelope.srh, envelope.udp, packet.bth, *after_the_bth):
            by_type[type(header)].append(header)
    return {
        edges[value]
        for kind, fields in coverage.field_bins().items()
        for name, edges in fields.items()
        for value in edges.keys() & map(attrgetter(name), by_type[kind])
    }


def _of_a_message(role: str, address: int, length: int, pmtu: int) -> Iterator[Sample]:
    exact = {0: "0", 1: "1", pmtu: "pmtu", pmtu + 1: "pmtu+1", 1 << 16: "2^16"}
    above = {
        (1 << 31) - 1: "from_2^31",
        1 << 20: "over_2^20",
        1 << 16: "over_2^16",
        pmtu: "more",
        0: "under_pmtu",
    }
    size = exact.get(length) or next(name for least, name in above.items() if length > least)
    yield _sample("size", role=role, bytes=size)
    # The highest bit in which the first and last addresses differ is the one that the carry reached.
    carried = (address ^ address + length - 1).bit_length() - 1 if length else 0
    yield from (
        _sample("address", role=role, boundary=f"2^{bit}") for bit in _BOUNDARY_BITS if bit <= carried
    )
    if length and address + length == 1 << 64:
        yield _sample("address", role=role, boundary="2^64")


def _of_a_responder(connection: Connection) -> Iterator[Sample]:
    for arrival in connection.history:
        packet, disposition = arrival.packet, arrival.disposition
        if disposition is Disposition.OUTSIDE:
            yield _sample("resource", use="past_the_window")
        elif disposition is not Disposition.DISCARDED and type(packet) in _REQUESTS:
            state = "error" if disposition is Disposition.AFTER_ERROR else "ready"
            yield _sample("qp_state", packet=_REQUESTS[type(packet)], state=state)
        if disposition is Disposition.PROBE and arrival.known.psns.ahead:
            copies = connection.by_index.get(arrival.known.psns.cack + 1, ())
            trimmed = any(each.disposition is Disposition.TRIMMED for each in copies)
            yield _sample("probe_at_a_hole", hole="trimmed" if trimmed else "lost", mark=_mark(arrival))
        elif packet.bth.opcode in WRITE_OPCODES and (disposition is Disposition.NEW or disposition in _FATES):
            yield from _of_a_write(connection, arrival)
    if connection.receive_queue.posted > _RING:
        yield _sample("resource", use="over_1024_receives")
    if connection.receive_queue.posted_in_error:
        yield _sample("resource", use="receive_posted_in_error")


def _mark(arrival: Arrival) -> str:
    return "ce" if arrival.marked else "none"


def _of_a_write(connection: Connection, arrival: Arrival) -> Iterator[Sample]:
    packet, traits, is_new = arrival.packet, arrival.traits, arrival.disposition is Disposition.NEW
    fate = _FATES.get(arrival.disposition, "ahead" if Trait.AHEAD in traits else "in_order")
    yield _sample("write", opcode=Opcode(packet.bth.opcode).name.removeprefix("WRITE_").lower(), fate=fate)
    yield from (_sample("resource", use=_USES[trait]) for trait in traits if trait in _USES)
    if is_new and isinstance(packet, Write) and packet.bth.opcode in FIRST_OPCODES:
        yield from _of_a_message("responder", packet.reth.va, packet.reth.dmalen, connection.attributes.pmtu)
    if Trait.AHEAD in traits and fate in ("ahead", "duplicate"):
        yield _sample(
            "behind_a_hole",
            kind="immediate" if packet.bth.opcode in IMMEDIATE_OPCODES else "plain",
            history=("after_trim" if Trait.AFTER_TRIM in traits else "first") if is_new else "duplicate",
            mark=_mark(arrival),
            plane="first" if arrival.frame.port == min(connection.context.facts.links) else "other",
            psn="across_the_wrap" if Trait.ACROSS_WRAP in traits else "plain",
        )


def _of_control(events: Sequence[Event], connections: dict[int, Connection]) -> Iterator[Sample]:
    """Samples what was set up and posted, and the requests that name a QP or a region that is gone."""
    unready: dict[int, str] = {}
    regions: dict[int, Region | None] = {}  # None once it is deregistered
    posts: Counter[int] = Counter()
    for event in events:
        if type(event) is Frame:
            packet = event.content
            if event.from_device or event.sentinel or not isinstance(packet, Write | Trimmed | Probe):
                continue
            if packet.bth.dqp in unready:
                yield _sample("qp_state", packet=_REQUESTS[type(packet)], state=unready[packet.bth.dqp])
            elif isinstance(packet, Write) and packet.payload:
                yield _sample("key", region=_region_named(packet, regions))
        elif isinstance(event, trace.QpUnready):
            unready[event.qpn] = "destroyed" if event.destroyed else "unconnected"
        elif isinstance(event, trace.MemoryFilled | trace.MemoryFreed):
            regions[event.region.r_key] = event.region if isinstance(event, trace.MemoryFilled) else None
        elif isinstance(event, trace.WritePosted):
            posts[event.qpn] += 1
            request, pmtu = event.request, connections[event.qpn].attributes.pmtu
            yield from _of_a_message("requestor", request.remote_address, request.length, pmtu)
    uses = {
        "over_1024_posts": max(posts.values(), default=0) > _RING,
        "over_256_qps": len(connections) > 256,
        "several_peers": len({each.attributes.peer_address for each in connections.values()}) > 1,
    }
    yield from (_sample("resource", use=use) for use, reached in uses.items() if reached)


def _region_named(write: Write, regions: dict[int, Region | None]) -> str:
    region = regions.get(write.reth.r_key)
    if region is None:
        return "deregistered" if write.reth.r_key in regions else "unknown"
    offset = write.reth.va - region.address
    if not region.holds(write.reth.va, 1) and offset % (1 << 32) < region.length:
        return "wrong_above_bit_31"
    return "live" if region.remote_write else "read_only"


def _of_feedback(packets: list[tuple[bool, Packet]]) -> Iterator[Sample]:
    """Samples the SACKs that the device's requestor was sent, and why it sent a packet again."""
    sacked: dict[int, int] = {}  # the highest PSN, by the device's QPN
    acked: dict[int, int] = {}
    causes: dict[int, list[str]] = {}  # of each retransmission, by PSN
    nacked: dict[int, str] = {}
    writes = (packet for from_device, packet in packets if from_device and isinstance(packet, Write))
    immediates = {(each.bth.dqp, each.meth.msn) for each in writes if each.immdt}
    for from_device, packet in packets:
        bth = packet.bth
        if from_device and isinstance(packet, Write):
            own = causes.setdefault(bth.psn, [])
            own[:] = [*own[-1:], nacked.pop(bth.psn, "loss")] if bth.rtx else []
            if len(own) == 2:
                kind = "immediate" if (bth.dqp, packet.meth.msn) in immediates else "plain"
                yield _sample("setbacks", kind=kind, first=own[0], second=own[1])
        elif from_device:
            continue
        elif isinstance(packet, Nack):
            nacked[packet.neth.nack_psn] = "trim" if packet.neth.nack_reason in TRIM_REASONS else "refusal"
        elif isinstance(packet, Ack) and packet.aeth.syndrome in ACK_SYNDROMES:
            acked[bth.dqp] = bth.psn
        elif isinstance(packet, Sack) and not packet.seth.pr and packet.seth.m in tuple(PathMark):
            cack, order = packet.seth.cack_psn, "newest"
            if bth.dqp in acked and psn.diff(cack + packet.seth.ack_psn_offset, acked[bth.dqp]) <= 0:
                order = "overtaken_by_an_ack"
            elif psn.diff(cack, sacked.get(bth.dqp, cack)) < 0:
                order = "overtaken_by_a_sack"
            sacked[bth.dqp] = psn.later(cack, sacked.get(bth.dqp, cack))
            yield _sample("sack", order=order, mark=PathMark(packet.seth.m).name.lower())


def _of_counters(packets: list[tuple[bool, Packet]]) -> Iterator[Sample]:
    """A counter has wrapped if it went from its last sixteenth to its first on one QP."""
    values: defaultdict[tuple[bool, str, int, int], list[int]] = defaultdict(list)
    for from_device, packet in packets:
        qpn = packet.bth.dqp
        if isinstance(packet, Write):
            values[from_device, "psn", 24, qpn].append(packet.bth.psn)
            values[from_device, "msn", 16, qpn].append(packet.meth.msn)
            if packet.immdt:
                values[from_device, "rqmsn", 16, qpn].append(packet.meth.rqmsn)
        elif isinstance(packet, Sack):
            values[not from_device, "rcvd_bytes", 24, qpn].append(packet.cc_state.rcvd_bytes)
    for (of_a_requestor, counter, width, _), seen in values.items():
        if any(before >> width - 4 == 15 and not after >> width - 4 for before, after in pairwise(seen)):
            yield _sample("wrap", role="requestor" if of_a_requestor else "responder", counter=counter)
