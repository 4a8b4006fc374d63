"""§6.2.2: what goes into write packets."""

from mrc_conformance.judge import trace
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.device import Hook

_LAST_MSN = 0xFFFF


@exercises(
    "MRC-6.2.2-1",
    "MRC-6.2.2-2",
    "MRC-6.2.2.1-1",
    "MRC-6.2.2.1-2",
    "MRC-6.2.2.1-3",
    "MRC-6.2.2.1-4",
    "MRC-6.2.2.2-1",
    "MRC-6.2.2.2-2",
    "MRC-6.2.2.2-3",
    "MRC-6.2.2.2-4",
    "MRC-6.2.2.2-6",
    "MRC-6.2.2.4-1",
    "MRC-7.5.2-5",
    "MRC-7.5.5.1-2",
    "MRC-7.5.5.2-2",
)
def test_messages_of_every_shape(peer: ResponderPeer) -> None:
    pmtu = peer.pmtu
    for length in (0, 1, 2, 3, 4, pmtu - 1, pmtu, pmtu + 1, 2 * pmtu, 3 * pmtu + 2):
        peer.transfer(length=length)
        if peer.declared.max_wimm:
            peer.transfer(length=length, immediate=True)
    peer.request(4)
    peer.settle()


def _mixed_messages(peer: ResponderPeer) -> None:
    if not peer.declared.max_wimm:
        peer.cannot("the device takes no WriteIMM")
    for immediate in (False, True, True, False, False, True, False, True):
        peer.transfer(3, immediate=immediate)


@exercises("MRC-6.2.2.4-1", "MRC-6.2.2.4-2")
def test_rqmsn_steps_only_for_write_immediates(peer: ResponderPeer) -> None:
    _mixed_messages(peer)


@exercises("MRC-6.2.2.4-1", "MRC-6.2.2.4-2", once=True)
def test_msn_and_rqmsn_wrap(peer: ResponderPeer) -> None:
    peer.needs_hook(Hook.PRESET_COUNTERS)
    peer.call("preset_counters", msn=_LAST_MSN - 2, rqmsn=_LAST_MSN - 1, rcvd_bytes=0)
    peer.session.wire.record(trace.CountersPreset(peer.sender.qpn, 0))
    _mixed_messages(peer)


@exercises("MRC-6.2.1-1", "MRC-6.2.2.4-2", once=True)
def test_as_many_write_immediates_as_the_peer_takes(peer: ResponderPeer) -> None:
    if peer.declared.max_wimm < 2:
        peer.cannot("it takes a WriteIMM limit of two")
    peer.connect(peer_max_wimm=min(peer.declared.max_wimm, peer.profile.limits.burst))
    peer.post()
    for _ in range(peer.sender.attributes.peer_max_wimm):
        peer.post(immediate=True)
