"""The addresses, traffic classes and fixed fields of SACKs, NACKs, ACKs and probes: the cases."""

from mrc_conformance.suite.shared.requestor_steps import BATCH
from mrc_conformance.tester import RequestorPeer, ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_spec.constants import NackReason
from mrc_spec.device import Setting
from mrc_spec.psn import MPR_UNIT

_UNUSED = {"se": 1, "m": 1, "pad": 3, "var_res": 0x3F, "inv_res": 0xF}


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
