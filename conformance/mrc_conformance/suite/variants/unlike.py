"""Lawful devices that send unprompted, number things their own way, or declare less than the reference."""

from itertools import count

from mrc_conformance.suite.mutations import (
    also,
    configure,
    configured_variant,
    layered_variant,
    leave_undeclared,
    variant,
)
from mrc_conformance.suite.variants.layer import LayerSettings
from mrc_reference.endpoint import Connection, Endpoint
from mrc_reference.feedback import Feedback
from mrc_reference.memory import Memory
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_spec.constants import EndpointOp, Syndrome
from mrc_spec.device import Capability, EndpointOrder, Hook, QpState
from mrc_spec.evs import Ev, EvFormat, EvState
from mrc_spec.headers import CcState
from mrc_spec.packets import Packet, Write

OPTIONAL_LIMITS = frozenset(
    {
        "sack_threshold",
        "first_msn",
        "control_p_key",
        "ev_recovery_ns",
        "rcvd_bytes_width",
        "max_message",
        "max_evs",
        "structured_ev_ip_versions",
    }
)

configured_variant("at-most-32-evs", "An EV profile holds 32 EVs at most.", max_evs=32)
configured_variant("structured-evs-on-ipv6-only", "Structured EVs need IPv6.", structured_ev_ip_versions=(6,))
layered_variant(
    "no-hooks",
    "Its agent has no hook, as a NIC's has none.",
    LayerSettings(late_calls=frozenset(), undeclared=frozenset(Hook) - {Hook.SKIP_IDLE_TIME}),
)
layered_variant(
    "declares-no-optional-limit",
    "Its greeting has no optional limit, and none of its limits is the default.",
    LayerSettings(undeclared=OPTIONAL_LIMITS | {"unaccounted_ns", "fast_path_ns"}),
)
configure("declares-no-optional-limit", sack_threshold=64 << 10, max_evs=32, structured_ev_ip_versions=(6,))


class Unprompted(Endpoint):
    """From time to time, every connected QP does something that nothing has asked of it."""

    period_ns = 700_000
    due = 0

    def unprompted(self, connection: Connection, now: int) -> None:
        raise NotImplementedError

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        if now >= self.due:
            self.due = now + self.period_ns
            for connection in self._connections.values():
                if connection.qp.state is QpState.READY:
                    self.unprompted(connection, now)
        return super().transmit(now)

    def next_deadline(self) -> int | None:
        deadline = super().next_deadline()
        return self.due if deadline is None else min(deadline, self.due)


@variant("probes-on-every-qp")
class ProbesOnEveryQp(Unprompted):
    """Every connected QP sends a reliability probe each 700 µs (§7.4.6)."""

    def unprompted(self, connection: Connection, now: int) -> None:
        requestor = connection.requestor
        path = self._random.choice(requestor.selector.order)
        if requestor.selector.state(path) is EvState.GOOD and path.ev.port in self.config.usable_ports:
            requestor.send_probe(requestor.prober.next_id(), path, now)


@variant("probes-now-and-then")
class ProbesNowAndThen(ProbesOnEveryQp):
    """Every connected QP sends a reliability probe each 20 ms, which a software fabric can keep up with."""

    period_ns = 20_000_000


@variant("endpoint-requests-of-its-own", never_with=("no-ev-probe", "no-port-status"))
class EndpointRequestsOfItsOwn(Unprompted):
    """For every connected QP it sends an EV probe and a port status update each 700 µs (§7.3)."""

    def unprompted(self, connection: Connection, now: int) -> None:
        attributes, ports = connection.qp.attributes, tuple(self.config.usable_ports)
        ends, ev = (attributes.local_address, attributes.peer_address), Ev(ports[0], b"\xc0\x00")
        for op in EndpointOp:
            request_id, dscp = self._random.getrandbits(16), self.config.dscps.control
            self.endpoint_ops.send(EndpointOrder(op, request_id, *ends, EvFormat.UDP, ev, dscp, ports), now)


@variant("repeats-its-feedback")
class RepeatsItsFeedback(Unprompted):
    """Every QP sends its SACK and its transport ACK again each 700 µs, in case they were lost."""

    def unprompted(self, connection: Connection, now: int) -> None:
        responder = connection.responder
        if isinstance(responder, RemembersItsLastWrite) and (write := responder.last_write):
            responder.feedback.send_sack(write, responder.sacks.next_base(), now)
            responder.feedback.send_ack(
                write, Syndrome.ACK, responder.window.cack_psn, responder.messages_done
            )


@also("repeats-its-feedback")
class RemembersItsLastWrite(Responder):
    last_write: Received[Write] | None = None

    def accept(self, write: Received[Write], now: int) -> None:
        super().accept(write, now)
        self.last_write = write


@variant("undeclared-penalty")
class UndeclaredPenalty(Feedback):
    """It does not declare flow_control, and asks for a penalty of 16 while it has a hole (§7.5.1)."""

    def cc_state(self, trigger: Received[Packet], now: int) -> CcState:
        self.penalty = 16 if self.window.out_of_order else 0
        return super().cc_state(trigger, now)


configure("undeclared-penalty", without={Capability.FLOW_CONTROL})


@variant("regions-at-address-zero")
class RegionsAtOneAddress(Memory):
    """Every region starts at address 0, and only its R_Key tells it from the others."""

    address = 0

    def new_address(self, length: int) -> int:
        return self.address


@variant("lowest-free-numbers")
class LowestFreeKey(Memory):
    """Each QP and each key gets the lowest number that is free, so that numbers are soon used again."""

    def new_key(self) -> int:
        return next(key for key in count() if self.region(key) is None)


@also("lowest-free-numbers")
class LowestFreeQpn(Endpoint):
    def new_qpn(self) -> int:
        return next(qpn for qpn in count(3) if not self.has_qp(qpn))


@variant("rqmsn-from-zero-undeclared", never_with=("spare-stash",))
class ExpectsRqmsnFromZero(Responder):
    """Reading R13: it finds a WriteIMM's receive by an RQMSN that starts at 0, and does not declare that."""

    receives_used = 0

    def accept(self, write: Received[Write], now: int) -> None:
        packet, waiting = write.packet, len(self.qp.receives)
        is_next = packet.immdt and self.window.distance(packet.bth.psn) == 0
        if is_next and packet.meth.rqmsn != self.receives_used & 0xFFFF:
            self.fail(write, Syndrome.INVALID_REQUEST, packet.bth.psn)
        else:
            super().accept(write, now)
        self.receives_used += waiting - len(self.qp.receives)


configure("rqmsn-from-zero-undeclared", first_msn=0)
leave_undeclared("rqmsn-from-zero-undeclared", "first_msn")
