"""§7.5.5 and §9.3.5.1: feedback in every lawful form, and the UDP port."""

from mrc_conformance.cases.requestor.steps import BATCH
from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_spec.constants import NackReason
from mrc_spec.device import Setting
from mrc_spec.psn import MPR_UNIT

_UNUSED = {"se": 1, "m": 1, "pad": 3, "var_res": 0x3F, "inv_res": 0xF}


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
    sender = peer.sender
    for odd_bth in ({}, _UNUSED):
        peer.network.odd_bth = odd_bth
        batches = sender.attributes.peer_mpr * MPR_UNIT // BATCH + 1
        for packets in [batches * BATCH] if peer.queues_writes else [BATCH] * batches:
            peer.post(packets)
            if not peer.serve(lambda: peer.inbox.received.cack + 1 == sender.posted, ack=False):
                peer.audit()
                peer.cannot("the device waits for transport ACKs, so what it makes of a SACK cannot be seen")
        peer.responder.acknowledge()


@exercises("MRC-9.3.5.1-1", over=[Encapsulation.SRV6, Encapsulation.SRV6_SRH])
def test_feedback_arrives_with_the_outer_header_on(peer: ResponderPeer) -> None:
    peer.transfer(3)


@exercises("MRC-9.3.5.1-2", over=[Encapsulation.SRV6_DECAPSULATED])
def test_feedback_arrives_decapsulated(peer: ResponderPeer) -> None:
    peer.transfer(3)


@exercises("MRC-7.5.5.2-1", over=PLAIN, once=True)
def test_requests_go_to_a_changed_udp_port(peer: ResponderPeer) -> None:
    usual = peer.profile.udp_port
    other = 4972 if usual != 4972 else 4973
    with peer.session.changed(Setting.UDP_PORT, other, usual):
        if (
            peer.request(2)[0].packet.envelope.udp.dport == other
        ):  # else it would not hear the feedback either
            peer.finish()
