"""What a host's controller does when one of its ports goes down or comes back (§7.4.8)."""

from collections import Counter
from contextlib import suppress
from itertools import count

from mrc_conformance.device.protocol import messages
from mrc_conformance.judge import trace
from mrc_conformance.tools.fabric.connecting import planes_of
from mrc_conformance.tools.fabric.monitor import EndpointMonitor
from mrc_conformance.tools.fabric.nics import Nic
from mrc_conformance.tools.fabric.scenario import Routing, Scenario
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Capability, EndpointOrder
from mrc_spec.evs import Ev, EvFormat

# The structured EV selects spine 0, whether its label or its port is the upper half.
_EVS = {EvFormat.UDP: bytes.fromhex("c000"), EvFormat.STRUCTURED: bytes.fromhex("00200020")}


class HostController:
    def __init__(self, scenario: Scenario, nic: Nic, monitor: EndpointMonitor) -> None:
        self.down: Counter[int] = Counter()  # by port, the number of faults that hold it down
        self._scenario, self._nic, self._monitor, self._member = scenario, nic, monitor, nic.member
        self._request_ids = count(1)

    def notice(self, port: int, change: int) -> None:
        """Reacts to a port fault that begins (`change` is 1) or ends (-1)."""
        declared = self._member.declared
        if Capability.MULTI_PLANE not in declared.capabilities or port not in declared.planes:
            return
        self._nic.advance()
        self.down[port] += change
        self._member.control.call("set_port", port=port, enabled=not self.down[port])
        for end in self._monitor.ends:
            end.record(trace.PortSet(port, not self.down[port]))
        if Capability.PORT_STATUS in declared.capabilities:
            for peer in self._monitor.receiving:
                self._tell(peer)
        self._nic.rouse()

    def _tell(self, peer: bytes) -> None:
        """Sends a peer a port status update on every working port, since a lost one need not be retried."""
        member, end = self._member, self._monitor.end_towards(peer)
        working = tuple(port for port in planes_of(member, self._scenario) if not self.down[port])
        form = EvFormat.STRUCTURED if self._scenario.routing is Routing.STRUCTURED else EvFormat.UDP
        for port in working:
            request_id, ev = next(self._request_ids) & 0xFFFF, Ev(port, _EVS[form])
            order = EndpointOrder(
                EndpointOp.PORT_STATUS,
                request_id,
                member.address,
                peer,
                form,
                ev,
                member.profile.dscp.control,
                working,
            )
            with suppress(DeviceRefused):
                member.control.call("send_endpoint_request", **messages.order_to_json(order))
                assert end
                end.record(trace.EndpointOrdered(order))
