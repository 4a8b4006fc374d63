"""What goes into a write packet and a reliability probe (§6.2.2, §7.5.5.7)."""

from mrc_reference.framing import Framer
from mrc_reference.memory import Memory
from mrc_reference.paths.profiles import Path
from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.constants import ECN_CAPABLE, Opcode, write_opcode
from mrc_spec.headers import Bth, Immdt, Peth, Reth, Tseth
from mrc_spec.packets import Envelope, Probe, Write


class Builder:
    def __init__(self, qp: QueuePair, memory: Memory, framer: Framer) -> None:
        self.qp = qp
        self.memory = memory
        self.framer = framer

    def envelope(self, path: Path, dscp: int) -> Envelope:
        attributes = self.qp.attributes
        return self.framer.envelope_on(
            path, attributes.local_address, attributes.peer_address, dscp, ECN_CAPABLE
        )

    def data_dscp(self, *, again: bool) -> int:
        """The DSCP tells switches whether they may trim the packet (MRC-7.5.5.1-2)."""
        dscps = self.qp.config.dscps
        if not self.qp.attributes.peer_trim_nack:
            return dscps.no_trim  # A trim that draws no NACK would only be a loss.
        return dscps.retransmit if again else dscps.trimmable

    def payload_size(self, flight: Flight) -> int:
        """Every packet but a message's last holds one PMTU (MRC-6.2.2.2-1)."""
        pmtu = self.qp.attributes.pmtu
        return min(pmtu, flight.message.request.length - (flight.number - flight.message.first) * pmtu)

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        attributes, message = self.qp.attributes, flight.message
        request = message.request
        again = flight.transmissions > 0
        last = flight.number == message.last
        offset = (flight.number - message.first) * attributes.pmtu
        size = self.payload_size(flight)

        bth = Bth(
            opcode=write_opcode(first=offset == 0, last=last, immediate=message.has_immediate),  # MRC-6.2.2-2
            dqp=attributes.peer_qpn,
            psn=psn.add(attributes.send_psn, flight.number),  # MRC-6.2.2.1-4
            p_key=attributes.p_key,
            a=ack_request,
            rtx=again,  # MRC-7.4.4-1
            ts=stamp is not None,  # MRC-6.2.2.1-2
        )
        # Each packet has its own address (MRC-6.2.2.2-2), but the whole message's length (MRC-6.2.2.2-4).
        reth = Reth((request.remote_address + offset) % (1 << 64), request.r_key, request.length)
        immdt = Immdt(request.immediate) if last and request.immediate is not None else None
        payload = self.memory.read(request.local_key, request.local_address + offset, size) if size else b""
        envelope = self.envelope(path, self.data_dscp(again=again))
        return Write(envelope, bth, message.meth, stamp, reth, immdt, payload=payload)

    def probe(self, probe_id: int, path: Path, stamp: Tseth | None) -> Probe:
        attributes = self.qp.attributes
        peth = Peth(probe_id, spdcid=self.qp.qpn & 0xFFFF, dpdcid=attributes.peer_qpn & 0xFFFF)
        if stamp:
            peth.tx_timestamp, peth.tsr, peth.ftype = stamp.tx_timestamp, stamp.tsr, stamp.ftype
        bth = Bth(Opcode.PROBE, attributes.peer_qpn, 0, attributes.p_key)  # It uses no PSN (MRC-6.5.1-1).
        return Probe(self.envelope(path, self.data_dscp(again=False)), bth, peth)
