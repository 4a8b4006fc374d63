"""What the tester's responder has received, and the feedback that says so. It checks nothing."""

from bisect import bisect_right, insort
from collections.abc import Mapping

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.tester.requests import Reply
from mrc_spec import psn
from mrc_spec.constants import FINAL_OPCODES, RCVD_BYTES_UNIT, TRIM_REASONS, NackReason, Opcode, Syndrome
from mrc_spec.device import QpAttributes
from mrc_spec.headers import Aeth, CcState, Neth, Seth
from mrc_spec.packets import Packet, Probe


class Inbox:
    """Tracks one connection's arrivals, and builds replies in the device's dialect without sending them.

    A packet's index is its PSN counted from the connection's first.
    """

    def __init__(self, qpn: int, attributes: QpAttributes, dialect: Mapping[str, str]) -> None:
        self.received = PsnSet()
        self.unreported: set[int] = set()
        self.bytes = 0
        self.mpr = attributes.peer_mpr if attributes.peer_dynamic_mpr else 0
        self._first_psn = attributes.send_psn
        self._dialect = dialect
        ids = qpn & 0xFFFF, attributes.peer_qpn & 0xFFFF
        self._spdcid, self._dpdcid = ids if dialect["R3"] == "requestor_in_spdcid" else ids[::-1]
        self._message_ends: list[int] = []  # in order

    def psn_of(self, index: int) -> int:
        return psn.add(self._first_psn, index)

    def take(self, copy: Copy) -> None:
        if copy.index < 0 or self.received.has(copy.index):
            return
        self.received = self.received.plus(copy.index)
        self.unreported.add(copy.index)
        self.bytes += copy.packet.nominal_size
        if copy.packet.bth.opcode in FINAL_OPCODES:
            insort(self._message_ends, copy.index)

    def _entropy(self, request: Packet) -> int:
        envelope = request.envelope
        outer = envelope.outer if self._dialect["R27"] == "outer_label" else None
        label, port = (outer.flow_label if outer else envelope.flow_label) & 0xFFFF, envelope.udp.sport
        return label << 16 | port if self._dialect["R4"] == "label_high" else port << 16 | label

    def _sack(
        self, frame: Frame, request: Packet, offset: int, mark: int, penalty: int, restore: bool
    ) -> Reply:
        received, is_probe = self.received, isinstance(request, Probe)
        lowest = min((index for index in self.unreported if index > received.cack), default=0)
        base = max(min(lowest, received.top + 1 - psn.BITMAP_BITS), received.cack + 1)
        self.unreported = {index for index in self.unreported if index >= base + psn.BITMAP_BITS}
        bitmap, cack_psn = received.bitmap(base), self.psn_of(received.cack)
        seth = Seth(
            m=mark,
            pr=is_probe,
            ack_psn_offset=psn.signed16(offset),
            entropy=self._entropy(request),
            spdcid=self._spdcid,
            dpdcid=self._dpdcid,
            cack_psn=cack_psn,
            mpr=self.mpr,
            sack_offset=base - received.cack,
            sack_bitmap=bitmap if self._dialect["R5"] == "lsb_first" else psn.mirrored(bitmap),
        )
        state = CcState(
            0, received.ahead.bit_count(), restore, penalty, -(-self.bytes // RCVD_BYTES_UNIT) % psn.MODULUS
        )
        bth_psn = 0 if is_probe and self._dialect["R9"] == "zero" else cack_psn
        return Reply(opcode=Opcode.SACK, psn=bth_psn, rtx=request.bth.rtx, headers=(seth, state), about=frame)

    def sack(self, copy: Copy, mark: int = 0, penalty: int = 0, *, restore: bool = False) -> Reply:
        """Returns a SACK that this packet triggered. It does not mark the packet as received."""
        return self._sack(copy.frame, copy.packet, copy.index - self.received.cack, mark, penalty, restore)

    def probe_answer(self, frame: Frame, probe: Probe, mark: int = 0) -> Reply:
        """Returns the SACK that answers a reliability probe."""
        self.bytes += probe.nominal_size * (self._dialect["R22"] == "writes_and_probes")
        return self._sack(frame, probe, probe.peth.probe_id, mark, 0, False)

    def nack(self, copy: Copy, reason: NackReason) -> Reply:
        packet = copy.packet
        neth = Neth(reason, 0, self._entropy(packet), self._spdcid, self._dpdcid, packet.bth.psn)
        length = packet.envelope.udp.length if reason in TRIM_REASONS else None
        return Reply(
            opcode=Opcode.NACK,
            psn=packet.bth.psn,
            rtx=packet.bth.rtx,
            headers=(neth,),
            about=copy.frame,
            udp_length=length,
        )

    def _aeth(self, syndrome: Syndrome, through: int) -> tuple[Aeth]:
        messages = bisect_right(self._message_ends, min(through, self.received.cack))
        return (Aeth(syndrome, messages % psn.MODULUS),)

    def ack(self, index: int | None = None) -> Reply:
        """Returns a transport ACK up to this index, by default for all that has arrived in order."""
        through = self.received.cack if index is None else index
        return Reply(opcode=Opcode.ACK, psn=self.psn_of(through), headers=self._aeth(Syndrome.ACK, through))

    def nak(self, index: int, syndrome: Syndrome) -> Reply:
        """Returns a transport NAK for the packet at `index`, the first that has not arrived in order.

        Under one option of reading R14, the NAK carries the PSN before that packet's.
        """
        named = self.psn_of(index - (self._dialect["R14"] == "cack_psn"))
        return Reply(opcode=Opcode.ACK, psn=named, headers=self._aeth(syndrome, index - 1))
