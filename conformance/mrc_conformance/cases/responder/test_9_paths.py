"""§9.3.2 and §9.3.5.1: planes, and SRv6 as it arrives."""

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.tester import RequestorPeer, exercises


@exercises("MRC-6.3.1-2", "MRC-6.3.2-4")
def test_one_message_arrives_over_every_plane(peer: RequestorPeer) -> None:
    ports = peer.declared.planes
    if len(ports) < 2:
        peer.cannot("it takes multi_plane and two cabled ports")
    first, *others = peer.write(packets=len(ports) + 1)
    peer.send(*(packet.but(port=port) for packet, port in zip(others, ports, strict=True)))
    peer.audit()
    peer.send(first.but(port=ports[-1]), others[0].but(port=ports[1], rtx=True))


@exercises("MRC-7.5.2-3", "MRC-7.5.2.3-2")
def test_a_mark_is_echoed_from_every_plane(peer: RequestorPeer) -> None:
    ports = peer.declared.planes
    if len(ports) < 2:
        peer.cannot("it takes multi_plane and two cabled ports")
    peer.warm_up()
    for port, packet in zip(ports[1:], peer.singles(len(ports) - 1), strict=True):
        peer.send(packet.but(port=port, marked=True), peer.probe(port=port, marked=True))
        peer.settle()


@exercises("MRC-9.3.5.1-1", over=[Encapsulation.SRV6, Encapsulation.SRV6_SRH])
def test_packets_arrive_with_the_outer_header_on(peer: RequestorPeer) -> None:
    peer.send(*reversed(peer.write(packets=3)))


@exercises("MRC-9.3.5.1-2", over=[Encapsulation.SRV6_DECAPSULATED])
def test_packets_arrive_decapsulated(peer: RequestorPeer) -> None:
    peer.send(*reversed(peer.write(packets=3)))
