"""A team's own requirements, beside MRC's. docs/extending.md explains each part."""

from mrc_conformance.extend import (
    MET,
    ONE_FRAME,
    Nack,
    NackSeen,
    Outcome,
    RequestorPeer,
    Sack,
    Violation,
    exercises,
    on_the_way_out,
    requirement,
    rule,
)

requirement("ACME-1", "MUST", "rsp", "A NACK's vendor_info is 0.", needs=["trim_nack"])
requirement("ACME-2", "MUST", "rsp", "Each reliability probe draws exactly one SACK.")


@rule("ACME-1", NackSeen, capture=ONE_FRAME)
def nacks_hide_the_debug_state(seen: NackSeen) -> Outcome:
    """MRC leaves vendor_info free. Ours must not show debug state to a peer."""
    value = seen.nack.neth.vendor_info
    if value:
        return Violation(f"vendor_info is 0x{value:02X}", "vendor_info 0")
    return MET


@exercises("ACME-1")
def test_a_trim_draws_a_clean_nack(peer: RequestorPeer) -> None:
    (packet,) = peer.write(length=peer.pmtu)
    peer.send(peer.trimmed(packet))
    peer.wait_for_nack()
    peer.send(packet.but(rtx=True))


@on_the_way_out("acme-debug-state-in-nacks", "ACME-1", Nack)
def debug_state_in_nacks(nack: Nack) -> None:
    """The debug state is left in vendor_info."""
    nack.neth.vendor_info = 0x5A


@exercises("ACME-2")
def test_probes_are_not_coalesced(peer: RequestorPeer) -> None:
    peer.send(peer.probe(), peer.probe(), peer.probe())
    peer.settle()
    sacks = [each for each in peer.replies if isinstance(each, Sack)]
    assert len(sacks) == 3, f"three probes drew {len(sacks)} SACKs"
