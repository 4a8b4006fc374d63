"""The addresses, traffic classes and fixed fields of SACKs, NACKs, ACKs and probes: the cases."""

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.suite.shared.requestor_steps import BATCH
from mrc_conformance.suite.shared.responder_steps import address_elsewhere, send_in_windows
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_spec.constants import RCVD_BYTES_UNIT, NackReason
from mrc_spec.device import Hook, Setting
from mrc_spec.psn import MPR_UNIT

_PACKETS_WITHOUT_SOAK = 5000
_UNUSED = {"se": 1, "m": 1, "pad": 3, "var_res": 0xFF, "inv_res": 0xF}


@exercises("MRC-7.5.5.3-2")
def test_unused_bth_fields_of_a_probe_are_ignored(peer: RequestorPeer) -> None:
    peer.send(*(peer.probe().with_bth(**{name: value}) for name, value in _UNUSED.items()))


@exercises(
    "MRC-7.5.1.1-1",
    "MRC-7.5.5-1",
    "MRC-7.5.5-2",
    "MRC-7.5.5.1-1",
    "MRC-7.5.5.2-2",
    "MRC-7.5.5.3-1",
    "MRC-7.5.5.3-3",
    "MRC-7.5.5.3-4",
    "MRC-7.5.5.4-1",
    "MRC-7.5.5.5-1",
)
def test_replies_to_two_qps_are_kept_apart(peer: RequestorPeer) -> None:
    other = peer.another()
    ours, theirs = peer.write(packets=3), other.write(packets=2)
    peer.send(ours[2], peer.trimmed(ours[1]))
    other.send(theirs[1], other.probe())
    peer.settle()
    other.send(theirs[0])
    peer.send(ours[0], ours[1].but(rtx=True))


@exercises("MRC-7.5.5.2-1")
def test_the_udp_port_can_be_configured(peer: RequestorPeer) -> None:
    with peer.hooks.changed(Setting.UDP_PORT, 4972 if peer.profile.udp_port != 4972 else 4973):
        # A QP may keep the port that it was connected with, so this QP is used only while the change holds.
        (only,) = peer.write()
        peer.leave_out_of_audit()
        peer.send(only)
        peer.wait_for_ack(only)
        peer.ask_state()


@exercises("MRC-7.5.5.4-2")
def test_rcvd_bytes_counts_headers_and_rounds_up_once(peer: RequestorPeer) -> None:
    first, *others = [*peer.write(packets=3), *peer.singles(9)]
    peer.send(*others)
    peer.audit()
    peer.send(
        peer.trimmed(first),
        *(packet.but(rtx=True) for packet in others[:5]),
        *(peer.probe() for _ in range(4)),
    )
    peer.audit()
    peer.send(first.but(timestamp=False))


def _recover_a_trim(peer: ResponderPeer) -> None:
    first, last = peer.request(2)
    peer.deliver(first)
    peer.send(peer.inbox.nack(last, NackReason.TRIMMED))
    peer.complete()


@exercises("MRC-7.5.5.3-2", once=True)
def test_unused_bth_fields_of_feedback_are_ignored(peer: ResponderPeer) -> None:
    for name, value in _UNUSED.items():
        peer.network.odd_bth = {name: value}
        _recover_a_trim(peer)


@exercises("MRC-7.5.5.3-2", once=True)
def test_such_sacks_alone_move_the_window(peer: ResponderPeer) -> None:
    sent = peer.sent
    for odd_bth in ({}, _UNUSED):
        peer.network.odd_bth = odd_bth
        batches = sent.attributes.peer_mpr * MPR_UNIT // BATCH + 1
        for packets in [batches * BATCH] if peer.queues_writes else [BATCH] * batches:
            peer.post(packets)
            if not peer.serve(lambda: peer.inbox.received.cack + 1 == sent.posted, ack=False):
                peer.audit()
                peer.cannot("the device waits for transport ACKs, so what it makes of a SACK cannot be seen")
        peer.responder.acknowledge()


@exercises("MRC-7.5.5.2-1", over=PLAIN, once=True)
def test_requests_go_to_a_changed_udp_port(peer: ResponderPeer) -> None:
    usual = peer.profile.udp_port
    other = 4972 if usual != 4972 else 4973
    with peer.session.changed(Setting.UDP_PORT, other, usual):
        # A device that still sends to the old port would not receive feedback on the new one either.
        if peer.request(2)[0].packet.envelope.udp.dport == other:
            peer.finish()


@exercises("MRC-7.5.5-3", over=[Encapsulation.IPV4], once=True)
def test_replies_forbid_fragmenting(peer: RequestorPeer) -> None:
    peer.warm_up()


@exercises("MRC-7.5.5-3", over=[Encapsulation.IPV4], once=True)
def test_writes_forbid_fragmenting(peer: ResponderPeer) -> None:
    peer.transfer(2)


@exercises("MRC-7.5.1.1-1", over=PLAIN)
def test_each_of_several_peers_gets_its_own_replies(peer: RequestorPeer) -> None:
    if homes := peer.session.other_homes(peer.setup.envelope):
        peers = [peer, *(peer.another() for _ in homes)]
        for home, other in zip(homes, peers[1:], strict=True):
            other.connect(home=home)
    elif not peer.session.bench.attachment.real_time:
        peers = [peer, peer.another(), peer.another()]
        for number, other in enumerate(peers[1:]):
            other.connect(own_address=address_elsewhere(peer.route.addresses()[0], number))
    elif peer.profile.has_port_addresses:
        peer.cannot("the agent connects QPs with the first port's addresses only")
    else:
        peer.cannot("on real interfaces the tester has one address")
    messages = [each.write(packets=2) for each in peers]
    for turn in (1, 0):
        for each, message in zip(peers, messages, strict=True):
            each.send(message[turn])


def _packets_to_wrap(peer: RequestorPeer) -> int:
    return (RCVD_BYTES_UNIT << peer.declared.rcvd_bytes_width) // peer.pmtu + 1


def _send_full_packets(peer: RequestorPeer, count: int) -> None:
    region = peer.region(peer.pmtu)
    for _ in range(0, count, peer.window):
        peer.forget_traffic()
        packets = [peer.write(length=peer.pmtu, at=(region, 0))[0] for _ in range(peer.window)]
        send_in_windows(peer, [each.but(ack_request=False) for each in packets])


@exercises("MRC-7.5.5.4-2", once=True, largest_pmtu=True)
def test_the_byte_counter_wraps(peer: RequestorPeer) -> None:
    if Hook.PRESET_RECEIVED_BYTES in peer.declared.hooks:
        peer.hooks.preset_received_bytes((1 << peer.declared.rcvd_bytes_width) - 2)
        for _ in range(12):  # Each adds under half a unit, so that the counter takes every value on the way.
            peer.warm_up()
    elif _packets_to_wrap(peer) <= _PACKETS_WITHOUT_SOAK:
        _send_full_packets(peer, _packets_to_wrap(peer))
    else:
        peer.cannot(f"it takes --soak, or the agent's {Hook.PRESET_RECEIVED_BYTES} hook")


@exercises("MRC-7.5.5.4-2", soak=True, largest_pmtu=True)
def test_traffic_alone_wraps_the_byte_counter(peer: RequestorPeer) -> None:
    _send_full_packets(peer, _packets_to_wrap(peer))
