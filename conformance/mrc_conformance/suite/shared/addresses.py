"""Which IP addresses a QP's packet may carry on each port.

A QP has one pair of addresses, and only the EV differs between its packets (§7.4.3), whichever plane they
take (§9.3.2). MRC does not say how that pair is to cross a plane that is another subnet. So a device that
puts that plane's addresses in its place is not proven wrong, though a peer that checks them drops the packet.
"""

from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.suite.shared.fields import ends
from mrc_spec.device import QpAttributes
from mrc_spec.packets import Packet


def misaddressing(
    facts: Facts, attributes: QpAttributes, what: str, packet: Packet, port: int
) -> Violation | None:
    """Returns what is wrong with the addresses of a packet that left the device by this port, or None."""
    ip, own, peer = packet.envelope.ip, attributes.local_address, attributes.peer_address
    if (ip.src, ip.dst) == (own, peer):
        return None
    went, pairs = f"{what} went {ends(ip.src, ip.dst)}", facts.port_addresses.get(port, ())
    if all(device != own or tester != peer for device, tester in pairs) and any(
        ip.src in (own, device) and ip.dst in (peer, tester) for device, tester in pairs
    ):
        return Violation(
            f"{went}, which is port {port}'s addressing and not its QP's, so a peer may drop it",
            ends(own, peer),
            warning=True,
        )
    return Violation(f"{went} on port {port}" if pairs else went, ends(own, peer))
