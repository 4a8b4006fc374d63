"""§6.3.3 and §6.3.5: requests that earn a NAK."""

import pytest

from mrc_conformance.tester import RequestorPeer, exercises
from mrc_conformance.tester.requests import WritePacket
from mrc_spec.constants import Opcode

UNSUPPORTED = {"send": 0xC4, "read": 0xCC, "compare_swap": 0xD3, "fetch_add": 0xD4, "reserved": 0xDF}
RC_WRITE_ONLY = 0x0A


def after_a_good_write(peer: RequestorPeer) -> None:
    (good,) = peer.singles(1, ack_request=True)
    peer.send(good)
    peer.wait_for_ack(good)


def send_bad(peer: RequestorPeer, bad: WritePacket) -> None:
    peer.send(bad)
    peer.wait_for_ack()


@exercises("MRC-6.3.5-1")
@pytest.mark.parametrize("operation", UNSUPPORTED)
def test_an_unsupported_opcode(peer: RequestorPeer, operation: str) -> None:
    after_a_good_write(peer)
    (request,) = peer.singles(1, ack_request=True)
    send_bad(peer, request.but(opcode=UNSUPPORTED[operation]))


@exercises("MRC-6.3.1-4")
def test_another_transports_opcode_is_dropped_or_naked(peer: RequestorPeer) -> None:
    after_a_good_write(peer)
    peer.settle()
    (request,) = peer.singles(1, ack_request=True)
    peer.send(peer.stray(request, opcode=RC_WRITE_ONLY))
    peer.audit()
    peer.send(request)


@exercises("MRC-6.3.5-2")
def test_an_unknown_key_ends_the_connection(peer: RequestorPeer) -> None:
    after_a_good_write(peer)
    bad, later = peer.singles(2, ack_request=True)
    send_bad(peer, bad.but(r_key=peer.unused_r_key(bad.r_key)))
    peer.settle()
    peer.send(peer.stray(bad), later)


@exercises("MRC-6.3.5-2")
def test_a_region_without_remote_write_access(peer: RequestorPeer) -> None:
    after_a_good_write(peer)
    (bad,) = peer.write(length=64, at=(peer.region(4096, remote_write=False), 0))
    send_bad(peer, bad)


@exercises("MRC-6.3.5-2", "MRC-7.5.5-1")
def test_a_bad_packet_that_arrives_early(peer: RequestorPeer) -> None:
    after_a_good_write(peer)
    *holes, bad = peer.singles(3)
    peer.send(bad.but(r_key=peer.unused_r_key(bad.r_key), ack_request=True))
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
@pytest.mark.parametrize("position", ["first", "middle", "last"])
def test_a_payload_too_short_for_its_opcode(peer: RequestorPeer, position: str) -> None:
    message = peer.write(length=3 * peer.pmtu)
    place = ["first", "middle", "last"].index(position)
    peer.send(*message[:place])
    peer.settle()
    bad = message[place]
    send_bad(peer, bad.but(payload=b"" if position == "last" else bad.payload[:-4], ack_request=True))


@exercises("MRC-6.3.5-3")
def test_a_payload_longer_than_the_pmtu(peer: RequestorPeer) -> None:
    if peer.pmtu == peer.declared.pmtus[-1]:
        peer.cannot("above the largest PMTU, a port may drop the frame before any QP sees it")
    first, last = peer.write(length=peer.pmtu + 4)
    send_bad(
        peer, first.but(opcode=Opcode.WRITE_ONLY, payload=first.payload + last.payload, ack_request=True)
    )


@exercises("MRC-6.3.5-4")
@pytest.mark.parametrize("dmalen", [60, 68])
def test_an_only_packet_that_is_not_its_dmalen(peer: RequestorPeer, dmalen: int) -> None:
    after_a_good_write(peer)
    (only,) = peer.write(length=64)
    send_bad(peer, only.but(dmalen=dmalen))


@exercises("MRC-6.3.5-4")
def test_a_last_packet_longer_than_its_dmalen(peer: RequestorPeer) -> None:
    first, last = peer.write(length=peer.pmtu + 64)
    peer.send(first)
    peer.settle()
    send_bad(peer, last.but(dmalen=32))


@exercises("MRC-6.3.3-2")
def test_a_write_with_immediate_and_no_receive(peer: RequestorPeer) -> None:
    peer.send(*peer.write(immediate=True))
    peer.audit()
    (bad,) = peer.write(immediate=True, receive=False)
    send_bad(peer, bad)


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
