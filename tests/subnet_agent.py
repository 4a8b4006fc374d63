"""The reference, as each kind of device that a bed with a subnet for each plane may hold.

It takes the options of `mrc agent`, with these variants besides.
"""

import sys
from ipaddress import ip_address

from mrc_conformance import cli
from mrc_conformance.agents.reference.control import Agent
from mrc_conformance.suite.mutations import variant
from mrc_reference.config import Refused
from mrc_reference.endpoint import Endpoint
from mrc_reference.framing import Framer
from mrc_reference.paths.planes import Planes

OWN, PEERS = {}, {}  # the addresses on each port
adopt = Agent.op_hello


def hello(self, request):
    for port in request["ports"]:
        OWN[port["number"]] = [ip_address(each).packed for each in port["addresses"]]
        PEERS[port["number"]] = [ip_address(each).packed for each in port["peer_addresses"]]
    return adopt(self, request)


def like(address, addresses):
    return next(each for each in addresses if len(each) == len(address))


@variant("strong-host")
class StrongHost(Framer):
    """A port takes only the packets for its own addresses."""

    def parse(self, port, frame):
        packet = super().parse(port, frame)
        return packet if packet and packet.envelope.ip.dst in OWN[port] else None


@variant("routes-by-subnet")
class RoutesBySubnet(Planes):
    """Data leaves only by the port whose subnet has the peer."""

    def towards(self, peer):
        return {port for port in super().towards(peer) if peer in PEERS[port]}


@variant("readdresses")
class Readdresses(Framer):
    """A packet gets both addresses of the port that it leaves by."""

    def envelope(self, port, src, dst, *others):
        if dst in [each for addresses in PEERS.values() for each in addresses]:
            src, dst = like(src, OWN[port]), like(dst, PEERS[port])
        return super().envelope(port, src, dst, *others)


@variant("first-port-only")
class FirstPortOnly(Endpoint):
    """The other ports' addresses belong to RDMA devices that the agent has not opened."""

    def connect(self, qpn, attributes):
        if attributes.local_address not in OWN[1]:
            raise Refused("no GID has that address")
        super().connect(qpn, attributes)


if __name__ == "__main__":
    Agent.op_hello = hello
    sys.exit(cli.main(["agent", *sys.argv[1:]]))
