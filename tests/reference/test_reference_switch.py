"""The reference switch against values worked out by hand, with no judge."""

from dataclasses import replace
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_conformance.device.profile.model import Profile
from mrc_conformance.device.profile.simulated_switch import SIMULATED_SWITCH
from mrc_conformance.device.protocol.schema import check
from mrc_conformance.device.protocol.switch_messages import switch_from_json, switch_to_json
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow, build
from mrc_reference.switching.switch import Hardware, Switch
from mrc_spec.decode import decode
from mrc_spec.device import Link
from mrc_spec.packets import Trimmed
from mrc_spec.switches import Ecn, Moment

LINKS = {port: Link(bytes([2, 0, 0, 0, 2, port]), bytes([2, 0, 0, 0, 1, port])) for port in range(1, 7)}
TRIMMABLE, NO_TRIM, CONTROL = Load(26), Load(24), Load(48, FrameKind.SACK, ecn=0)
LATER = 10**9


def packed(text):
    return ip_address(text).packed


def frame(to="2001:db8:a::1", load=TRIMMABLE, container=None, segments=(), left=0, sport=0xC000, label=0):
    flow = SwitchFlow(
        packed(to), container and packed(container), tuple(map(packed, segments)), left, sport, label
    )
    return build(Profile(), Link(LINKS[1].peer_mac, LINKS[1].mac), flow, load, 7, 1)


def new_switch(**changes):
    return Switch(replace(SIMULATED_SWITCH, **changes), Hardware(LINKS))


def out(switch, now=0):
    return [(port, decode(data, trimmed_dscps=(9, 11))) for port, data in switch.transmit(now)]


def through(data, **changes):
    switch = new_switch(**changes)
    switch.receive(1, data, 0)
    return out(switch)


@pytest.mark.parametrize(
    ("container", "port", "after"),
    [
        ("fcbb:bb00:1:2:3:4:5:6", 2, "fcbb:bb00:2:3:4:5:6:0"),
        ("fcbb:bb00:1:4::", 4, "fcbb:bb00:4::"),
        ("fcbb:bb00:e001:2::", 3, "fcbb:bb00:2::"),
        ("fcbb:bb00:1:e001:2::", 3, "fcbb:bb00:2::"),
        ("fcbb:bb00:2:1::", 2, "fcbb:bb00:2:1::"),
        ("fcbc:101:102:3:4:5:6:7", 2, "fcbc:102:3:4:5:6:7:0"),
    ],
)
def test_usids(container, port, after):
    ((left_by, packet),) = through(frame(container=container))
    outer, inner = packet.envelope.outer, packet.envelope.ip
    assert (left_by, outer.dst, outer.hop_limit) == (port, packed(after), 63)
    assert (inner.hop_limit, packet.icrc_ok) == (64, True)


@pytest.mark.parametrize(("usid", "segments_left"), [(1, 0), (3, None)])
def test_promotion_with_and_without_psp(usid, segments_left):
    ((port, packet),) = through(frame(container=f"fcbb:bb00:{usid}::", segments=["fcbb:bb00:4:9::"], left=1))
    assert (port, packet.envelope.outer.dst) == (4, packed("fcbb:bb00:4:9::"))
    assert (packet.envelope.srh and packet.envelope.srh.segments_left) == segments_left


def test_usd_routes_the_inner_packet():
    ((port, packet),) = through(frame("203.0.113.1", container="fcbb:bb00:3::"))
    assert (port, packet.envelope.outer, packet.envelope.ip.ttl, packet.icrc_ok) == (3, None, 63, True)


@pytest.mark.parametrize(
    "data",
    [
        frame(container="fcbb:bb00:1::"),
        frame(container="fcbb:bb00:7bad:2::"),
        frame(container="fcbb:bb00:1:2::", load=replace(TRIMMABLE, hops=1)),
        frame(container="fcbb:bb00:1::", segments=["fcbb:bb00:2::"], left=2),
        frame("2001:db8:f::1"),
        frame()[:-1],
        bytes(6) + frame()[6:],
    ],
    ids=["arrived", "unknown", "hop limit", "segments left", "no route", "cut short", "not its MAC"],
)
def test_what_is_discarded(data):
    assert through(data) == []


def test_hop_fields_are_those_of_table_9_2():
    """Hop 0 is 11 and hop 1 is 2: 0000001011 00000010, and 14 bits that are neither."""
    label, sport = 0b0000001011_000000, 0b10_11111111111111
    assert [through(frame(f"2001:db8:c::{n}", sport=sport, label=label))[0][0] for n in (1, 2)] == [4, 3]
    assert through(frame("2001:db8:c::1", sport=label, label=sport), port_high=True)[0][0] == 4


def filled(to, load, count, **changes):
    switch = new_switch(limit_bytes=1100, **changes)
    for port in (2, 3):
        switch.set_held(port, load.dscp, 0, held=True)
    for _ in range(count):
        switch.receive(1, frame(to, load), 0)  # 358 bytes over IPv6
    return switch


@pytest.mark.parametrize(("to", "dscp", "ip_length"), [("2001:db8:a::1", 9, 74), ("203.0.113.1", 11, 114)])
def test_the_fourth_frame_is_trimmed(to, dscp, ip_length):
    ((_, packet),) = out(filled(to, TRIMMABLE, 4))
    ip = packet.envelope.ip
    assert isinstance(packet, Trimmed)
    assert (ip.dscp, ip.length, packet.envelope.udp.length, packet.stale_length) == (
        dscp,
        ip_length,
        304,
        False,
    )


def test_no_trim_is_dropped_and_control_goes_first():
    switch = filled("2001:db8:a::1", NO_TRIM, 5)
    assert (out(switch), switch.next_deadline()) == ([], None)
    switch.set_held(2, NO_TRIM.dscp, 0, held=False)
    switch.receive(1, frame(load=CONTROL), 1)
    assert [packet.envelope.ip.dscp for _, packet in out(switch, LATER)] == [24, 48, 24, 24]


@pytest.mark.parametrize(("at", "marks"), [(Moment.ENQUEUE, [2, 2, 3]), (Moment.DEQUEUE, [3, 2, 2])])
def test_marking(at, marks):
    switch = filled("2001:db8:a::1", NO_TRIM, 3, ecn=Ecn(400, 400, at))
    switch.set_held(2, NO_TRIM.dscp, 0, held=False)
    assert [packet.envelope.ip.ecn for _, packet in out(switch, LATER)] == marks


def test_a_port_sends_at_its_rate():
    switch = Switch(SIMULATED_SWITCH, Hardware(LINKS, gbps=1))
    for _ in range(2):
        switch.receive(1, frame(), 0)
    assert (len(out(switch)), switch.next_deadline()) == (1, (358 + 24) * 8)
    assert (len(out(switch, 3055)), len(out(switch, 3056))) == (0, 1)


@given(st.data(), st.sampled_from([None, "fcbb:bb00:3::", "fcbb:bb00:1:2::"]))
def test_a_damaged_frame_leaves_once_at_most(data, container):
    damaged = bytearray(frame(container=container, segments=["fcbb:bb00:3::"] * bool(container), left=1))
    for place in data.draw(st.lists(st.integers(12, 130), max_size=4)):
        damaged[place] = data.draw(st.integers(0, 255))
    switch = new_switch()
    switch.receive(1, bytes(damaged[: data.draw(st.integers(0, len(damaged)))]), 0)
    assert len(switch.transmit(LATER)) <= 1


def test_the_configuration_crosses_the_protocol_whole():
    message = switch_to_json(SIMULATED_SWITCH)
    check(message, "switch")
    assert switch_from_json(message) == SIMULATED_SWITCH
