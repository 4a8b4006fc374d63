"""Invalid requests, which must get a transport NAK: the cases."""

from contextlib import suppress

import pytest

from mrc_conformance.suite.shared.responder_steps import next_packet_with, opcode_id, send_bad
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import LAST_OPCODES, ONLY_OPCODES, WRITE_OPCODES, Opcode
from mrc_spec.device import Hook

UNSUPPORTED = {"send": 0xC4, "read": 0xCC, "compare_swap": 0xD3, "fetch_add": 0xD4, "reserved": 0xDF}


@exercises("MRC-6.3.5-1")
@pytest.mark.parametrize("operation", UNSUPPORTED)
def test_an_unsupported_opcode(peer: RequestorPeer, operation: str) -> None:
    peer.warm_up()
    (request,) = peer.singles(1, ack_request=True)
    send_bad(peer, request.but(opcode=UNSUPPORTED[operation]))


@exercises("MRC-6.3.5-2")
def test_an_unknown_key_ends_the_connection(peer: RequestorPeer) -> None:
    peer.warm_up()
    bad, later = peer.singles(2, ack_request=True)
    send_bad(peer, bad.but(r_key=peer.unused_r_key(bad.r_key)))
    peer.settle()
    peer.send(peer.stray(bad), later)


@exercises("MRC-6.3.5-2")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_any_packet_with_an_unknown_key(peer: RequestorPeer, opcode: Opcode) -> None:
    bad = next_packet_with(peer, opcode)
    send_bad(peer, bad.but(r_key=peer.unused_r_key(bad.r_key)))


@exercises("MRC-6.3.5-2")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_any_packet_for_a_region_without_write_access(peer: RequestorPeer, opcode: Opcode) -> None:
    region = peer.region(4 * peer.pmtu, remote_write=False)
    send_bad(peer, next_packet_with(peer, opcode).but(r_key=region.r_key, va=region.address))


@exercises("MRC-6.3.5-2", "MRC-7.5.5-1")
def test_a_bad_packet_that_arrives_before_the_rest_of_its_message(peer: RequestorPeer) -> None:
    peer.warm_up()
    *holes, bad = peer.write(packets=3)
    peer.send(bad.but(r_key=peer.unused_r_key(bad.r_key)))
    peer.settle()
    peer.send(*holes)


@exercises("MRC-6.3.5-2", "MRC-6.3.2-4")
def test_an_error_on_one_qp_spares_another(peer: RequestorPeer) -> None:
    other = peer.another()
    first, last = other.write(packets=2)
    other.send(last)
    (bad,) = peer.singles(1, ack_request=True)
    send_bad(peer, bad.but(r_key=peer.unused_r_key(bad.r_key)))
    peer.settle()
    other.send(first)


@exercises("MRC-6.3.5-3")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES - ONLY_OPCODES), ids=opcode_id)
def test_a_payload_too_short_for_its_opcode(peer: RequestorPeer, opcode: Opcode) -> None:
    bad = next_packet_with(peer, opcode)
    send_bad(peer, bad.but(payload=b"" if opcode in LAST_OPCODES else bad.payload[:-4]))


@exercises("MRC-6.3.5-3")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_a_payload_longer_than_the_pmtu(peer: RequestorPeer, opcode: Opcode) -> None:
    if peer.pmtu == peer.declared.pmtus[-1]:
        peer.cannot("above the largest PMTU, a port may drop the frame before any QP sees it")
    bad, size = next_packet_with(peer, opcode), peer.pmtu + 4
    send_bad(peer, bad.but(payload=peer.payload(size), dmalen=size if opcode in ONLY_OPCODES else bad.dmalen))


@exercises("MRC-6.3.5-4")
@pytest.mark.parametrize("opcode", sorted(WRITE_OPCODES), ids=opcode_id)
def test_a_payload_longer_than_its_dmalen(peer: RequestorPeer, opcode: Opcode) -> None:
    bad = next_packet_with(peer, opcode)
    send_bad(peer, bad.but(dmalen=len(bad.payload) - 4))


@exercises("MRC-6.3.5-4")
@pytest.mark.parametrize("opcode", sorted(ONLY_OPCODES), ids=opcode_id)
def test_an_only_packet_shorter_than_its_dmalen(peer: RequestorPeer, opcode: Opcode) -> None:
    bad = next_packet_with(peer, opcode)
    send_bad(peer, bad.but(dmalen=len(bad.payload) + 4))


@exercises("MRC-6.3.5-5")
def test_more_immediates_than_the_limit(peer: RequestorPeer) -> None:
    peer.needs_immediates(1)
    peer.connect(max_wimm=min(peer.declared.max_wimm, 4))
    (hole,) = peer.singles(1, ack_request=True)
    within, over = peer.singles(peer.attributes.max_wimm, immediate=True), peer.singles(96, immediate=True)
    peer.send(*within)
    peer.settle()
    peer.send(*over)
    peer.settle()
    peer.send(hole)
    peer.settle()
    if not peer.ended:
        peer.cannot("the device has room for 96 WriteIMMs over its limit, as reading R31 allows")


@exercises("MRC-6.3.5-2")
def test_the_key_of_a_deregistered_region(peer: RequestorPeer) -> None:
    region = peer.region(4096)
    (used,), (late,) = (peer.write(length=64, at=(region, offset)) for offset in (0, 128))
    peer.send(used)
    peer.deregister(region)
    send_bad(peer, late)


@exercises("MRC-6.3.5-4", once=True)
def test_an_only_packet_with_the_largest_dmalen(peer: RequestorPeer) -> None:
    peer.warm_up()
    (bad,) = peer.singles(1, ack_request=True)
    send_bad(peer, bad.but(dmalen=0xFFFF_FFFF))


def _end_the_qp(peer: RequestorPeer) -> None:
    peer.warm_up()
    (bad,) = peer.singles(1, ack_request=True)
    peer.needs_immediates(1)
    peer.singles(2, immediate=True)  # These are never sent. They leave two receives waiting.
    send_bad(peer, bad.but(r_key=peer.unused_r_key(bad.r_key)))
    peer.audit()


@exercises("MRC-6.3.5-7")
def test_a_qp_in_error_flushes_its_receives_and_takes_nothing(peer: RequestorPeer) -> None:
    _end_the_qp(peer)
    (late,) = peer.singles(1, ack_request=True)
    peer.send(late, peer.trimmed(late), peer.probe())
    with suppress(DeviceRefused):  # A QP in ERROR may refuse the post instead of flushing it.
        peer.singles(1, immediate=True)


@exercises("MRC-6.3.5-8")
@pytest.mark.parametrize("cause", ["access", "length", "no_receive"])
def test_an_error_is_reported_to_software(peer: RequestorPeer, cause: str) -> None:
    peer.hooks.needs(Hook.ERROR_EVENTS)
    peer.warm_up()
    (bad,) = peer.write(length=64, immediate=cause == "no_receive", receive=False)
    flaws = {"access": {"r_key": peer.unused_r_key(bad.r_key)}, "length": {"dmalen": 60}}
    send_bad(peer, bad.but(**flaws.get(cause, {})))
