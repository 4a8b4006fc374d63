"""Sorts packets into flows, and pairs each flow with its replies."""

from collections.abc import Callable
from ipaddress import ip_address

from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import Flow
from mrc_conformance.judge.capture_trackers.hosts import Host
from mrc_conformance.judge.capture_trackers.options import CaptureOptions, Tap, WrongTap
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_spec.packets import Ack, Nack, Packet, Sack

Key = tuple[bytes, bytes, int]  # a packet's source, destination and QPN
MOST_CONNECTIONS = 16_384
_MOST_HOSTS = 2 * MOST_CONNECTIONS
_CANDIDATES = 64
_FULL_MEMBER = 0x8000
_MATCHES_TO_OVERRULE_IDS = 4


class Directory:
    """The hosts and flows of a capture. A flow's view is where the tap lies for that flow."""

    def __init__(self, engine: CaptureEngine, terms: CaptureOptions, on_end: Callable[[Flow], None]) -> None:
        self.hosts: dict[bytes, Host] = {}
        self.flows: list[Flow] = []
        self.by_request: dict[Key, Flow] = {}
        self.by_reply: dict[Key, Flow] = {}
        self.overflowed = False
        self._engine, self._terms, self._on_end = engine, terms, on_end
        self._between: dict[tuple[bytes, bytes], list[Flow]] = {}  # by requestor and responder
        self._by_context: dict[Key, list[Flow]] = {}
        self._orphans: dict[tuple[bytes, bytes], Flow] = {}
        self._matches: dict[tuple[Flow, int], int] = {}
        self._requestors: set[bytes] = set()
        self._responders: set[bytes] = set()

    def host(self, address: bytes) -> Host:
        host = self.hosts.get(address)
        if host is None:
            host = Host(address, self._terms)
            if len(self.hosts) < _MOST_HOSTS:
                self.hosts[address] = host
            else:
                self.overflowed = True
        return host

    def _view_by_address(self, requestor: bytes, responder: bytes) -> Tap | None:
        terms = self._terms
        at = terms.at or (terms.profile.device.all if terms.profile and terms.gives("device") else ())
        if terms.tap is not Tap.MIDDLE and (responder in at or requestor in at):
            return Tap.RESPONDER if responder in at else Tap.REQUESTOR
        return Tap.MIDDLE if terms.tap is Tap.MIDDLE or terms.at else None

    def view_of_writes(self, requestor: bytes, responder: bytes) -> Tap:
        """Returns the view of writes between two hosts, and records their roles.

        Raises WrongTap if an address has both roles and nothing says which device was tapped.
        """
        if view := self._view_by_address(requestor, responder):
            return view
        if requestor in self._responders or responder in self._requestors:
            both = ip_address(requestor if requestor in self._responders else responder)
            raise WrongTap(
                f"{both} both sends and receives writes, so --tap {self._terms.tap} does not say "
                "which device was tapped (--at ADDRESS would)"
            )
        self._requestors.add(requestor)
        self._responders.add(responder)
        return self._terms.tap

    def endpoint_view(self, asker: bytes, asked: bytes) -> Tap:
        """Returns the view of an endpoint request, which either end of a connection may send."""
        if view := self._view_by_address(asker, asked):
            return view
        tapped = self._responders if self._terms.tap is Tap.RESPONDER else self._requestors
        return Tap.RESPONDER if asked in tapped else Tap.REQUESTOR if asker in tapped else Tap.MIDDLE

    def _view_of_probes(self, asker: bytes, asked: bytes) -> Tap:
        """Returns the view of a probe. Either end may probe, so it does not show who sends the writes."""
        like_the_writes = asker in self._requestors and asked in self._responders
        return self._view_by_address(asker, asked) or (self._terms.tap if like_the_writes else Tap.MIDDLE)

    def open(self, key: Key, frame: Frame, *, by_probe: bool = False) -> Flow | None:
        """Starts a flow for these requests, and ends any earlier one. Returns None if there are too many."""
        if old := self.by_request.pop(key, None):
            self._close(key, old)
        if len(self.flows) >= MOST_CONNECTIONS:
            self.overflowed = True
            return None
        source, destination, qpn = key
        view = (self._view_of_probes if by_probe else self.view_of_writes)(source, destination)
        flow = Flow.between(self._engine, self.host(source), self.host(destination), qpn, view, frame.time)
        flow.restarted = old is not None
        self.flows.append(flow)
        self.by_request[key] = flow
        self._between.setdefault((source, destination), []).append(flow)
        self._by_context.setdefault((source, destination, qpn & 0xFFFF), []).append(flow)
        return flow

    def _close(self, key: Key, flow: Flow) -> None:
        self._on_end(flow)
        flow.closed = True
        self._between[key[:2]].remove(flow)
        self._by_context[key[0], key[1], key[2] & 0xFFFF].remove(flow)
        self._unpair(flow)

    def _unpair(self, flow: Flow) -> None:
        for key in flow.reply_keys:
            if self.by_reply.get(key) is flow:
                del self.by_reply[key]

    def flow_for_unpaired(self, key: Key, frame: Frame) -> Flow:
        """Returns a stand-in flow for replies to requests that the capture does not hold."""
        flow = self._orphans.get(key[:2])
        if flow is None:
            flow = Flow.between(self._engine, self.host(key[1]), self.host(key[0]), 0, Tap.MIDDLE, frame.time)
            if len(self._orphans) < MOST_CONNECTIONS:
                self._orphans[key[:2]] = flow
        return flow

    def pair(self, key: Key, packet: Sack | Nack) -> Flow | None:
        """Returns the flow that a SACK or NACK belongs to, or None if that is unclear.

        It goes by the context ids, or if those are wrong, by what the reply names and reflects.
        """
        responder, requestor, dqp = key
        own, (ids, near) = dqp & 0xFFFF, ids_and_psn(packet)
        if own in ids:
            other = ids[1] if ids[0] == own else ids[0]
            named = [f for f in self._by_context.get((requestor, responder, other), ()) if f.is_near(near)]
            free = len(named) == 1 and all(taken[2] & 0xFFFF == own for taken in named[0].reply_keys)
            named = named if free else [flow for flow in named if _is_answered(flow, packet)]
            if len(named) == 1:
                return self._join(named[0], key, packet, ids)
        if (known := self.by_reply.get(key)) and _is_answered(known, packet):
            return known
        unpaired = (
            f for f in self._between.get((requestor, responder), [])[-_CANDIDATES:] if not f.reply_keys
        )
        answered = [flow for flow in unpaired if _is_answered(flow, packet)]
        if len(answered) != 1:
            return None
        # The ids may be right, and name a flow of which nothing has been seen yet.
        if own in ids:
            self._matches[answered[0], dqp] = matches = self._matches.get((answered[0], dqp), 0) + 1
            if answered[0].view is Tap.MIDDLE or matches < _MATCHES_TO_OVERRULE_IDS:
                return None
        return self._join(answered[0], key, packet, ids)

    def pair_by_elimination(self, key: Key, ack: Ack) -> Flow | None:
        """Returns the flow of an ACK that has a full QPN, where the SACKs have only its low 16 bits.

        The ACK's PSN must fit no other flow between the two hosts.
        """
        flow = self.by_reply.get((key[0], key[1], key[2] & 0xFFFF))
        if flow is None or not flow.anchor.from_start or flow.index_of(ack.bth.psn) not in flow.by_index:
            return None
        if sum(other.is_near(ack.bth.psn) for other in self._between[key[1], key[0]]) > 1:
            return None
        return self._join(flow, key, ack, flow.context_ids)

    def _join(self, flow: Flow, key: Key, packet: Packet, ids: tuple[int, int] | None) -> Flow:
        """Records that replies with this key belong to the flow."""
        flow.context_ids = ids
        if any((other[2] ^ key[2]) & 0xFFFF for other in flow.reply_keys):
            self._unpair(flow)  # two QPNs share their low 16 bits, and the first guess was wrong
            flow.reply_keys = []
        if key not in flow.reply_keys:
            flow.reply_keys = [*flow.reply_keys[-3:], key]
            flow.describe(peer_qpn=key[2])
            # One end may be a full member of the partition, and the other a limited one.
            if packet.bth.p_key in (flow.attributes.p_key ^ _FULL_MEMBER, flow.context.p_key):
                flow.describe(p_key=packet.bth.p_key)
            flow.choose_rule_sets()
        self.by_reply[key] = flow
        return flow


def ids_and_psn(packet: Sack | Nack) -> tuple[tuple[int, int], int]:
    """Returns a reply's context ids, and a PSN that is near those of its flow."""
    if isinstance(packet, Sack):
        return (packet.seth.spdcid, packet.seth.dpdcid), packet.seth.cack_psn
    return (packet.neth.spdcid, packet.neth.dpdcid), packet.neth.nack_psn


def _is_answered(flow: Flow, packet: Sack | Nack) -> bool:
    """Returns whether the reply names a request of this flow and reflects its entropy."""
    if isinstance(packet, Nack):
        copies, entropy = flow.by_index.get(flow.index_of(packet.neth.nack_psn), []), packet.neth.entropy
    elif packet.seth.pr:
        copies, entropy = list(flow.probes.get(packet.seth.ack_psn_offset & 0xFFFF, ())), packet.seth.entropy
    else:
        index = flow.index_of(packet.seth.cack_psn) + packet.seth.ack_psn_offset
        copies, entropy = flow.by_index.get(index, []), packet.seth.entropy
    return any(entropy_readings(copy.packet, entropy) for copy in copies)
