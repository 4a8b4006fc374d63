"""What a case can make a device do other than by traffic: its hooks, settings and ports."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from mrc_conformance.judge import trace
from mrc_conformance.tester.requests import WritePacket
from mrc_conformance.tester.session import Session
from mrc_spec.device import Hook, Refusal, Setting

if TYPE_CHECKING:
    from mrc_conformance.tester.peer import RequestorPeer


class Hooks:
    """A method that needs a hook or a setting ends the case as not exercised if the device lacks it."""

    def __init__(self, peer: "RequestorPeer", session: Session) -> None:
        self._peer = peer
        self._session = session

    def needs(self, hook: Hook) -> None:
        if hook not in self._peer.declared.hooks:
            self._peer.cannot(f"the agent has no {hook} hook")

    def have_refused(self, packet: WritePacket, refusal: Refusal) -> None:
        """Sends a packet that a hook makes the device refuse."""
        self.needs(Hook.REFUSE_NEXT)
        self._peer.settle()
        self._session.control.call("refuse_next", qpn=self._peer.route.qpn, cause=refusal)
        self._session.wire.record(trace.RefusalArmed(self._peer.route.qpn, refusal))
        self._peer.send(packet)
        self._peer.wait_for_nack()
        self._peer.settle()

    def set_penalty(self, penalty: int) -> None:
        """Makes the responder congested to this degree. With flow control, it reports that in its SACKs."""
        self.needs(Hook.SET_PENALTY)
        self._session.control.call("set_penalty", qpn=self._peer.route.qpn, penalty=penalty)
        self._session.wire.record(trace.PenaltySet(self._peer.route.qpn, penalty))

    def set_mpr(self, mpr: int) -> None:
        """Makes the responder want the nearest MPR that it supports. It takes dynamic MPR to change it."""
        self.needs(Hook.SET_MPR)
        self._peer.settle()
        self._session.control.call(
            "set_mpr", qpn=self._peer.route.qpn, mpr=self._peer.declared.nearest_mpr(mpr)
        )

    def preset_received_bytes(self, rcvd_bytes: int) -> None:
        """Sets the responder's byte counter, in a SACK's units, before the QP's first packet."""
        self.needs(Hook.PRESET_RECEIVED_BYTES)
        self._session.control.call("preset_received_bytes", qpn=self._peer.route.qpn, rcvd_bytes=rcvd_bytes)
        self._session.wire.record(trace.ReceivedBytesPreset(self._peer.route.qpn, rcvd_bytes))

    def switch_off_flow_control(self) -> None:
        self._peer.settle()
        self._session.configure(Setting.FLOW_CONTROL, 0, self._peer.route.qpn)

    def changed(self, setting: Setting, value: int) -> AbstractContextManager[None]:
        """Returns a context manager that changes a device-wide setting, and restores it on exit."""
        usual = {
            Setting.UDP_PORT: self._peer.profile.udp_port,
            Setting.DSCP_TRIMMED: self._peer.profile.dscp.trimmed,
            Setting.DSCP_TRIMMED_LASTHOP: self._peer.profile.dscp.trimmed_lasthop,
        }
        return self._session.changed(setting, value, usual[setting])

    def disable_port(self, port: int) -> None:
        """Disables one of the device's ports until the end of the case."""
        self._peer.settle()
        self._session.on_exit(lambda: self._session.set_port(port, enabled=True))
        self._session.set_port(port, enabled=False)
