"""Sorts frames into conversations without decoding them, so that a process can skip those of another."""

import struct
from collections.abc import Container
from typing import NamedTuple

from mrc_conformance.capture.mirrors import unwrap
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.judge.trackers.requests import PARTITION
from mrc_conformance.tools.check.frames import FrameCounts
from mrc_spec import headers, psn
from mrc_spec.constants import MRC_OPCODE_SPACE, ROCE_UDP_PORT, VLAN_ETHERTYPES, Opcode
from mrc_spec.decode import FrameError, decode
from mrc_spec.envelopes import MAX_VLAN_TAGS, Layout, read_envelope

MOST_CONVERSATIONS = 16_384
PLAIN_ROCE = "plain RoCE"
_MOST_SHAPES = 16
_CANDIDATES = 64
_WITH_IDS = (int(Opcode.SACK), int(Opcode.NACK))
_ACK = int(Opcode.ACK)
_ENDPOINTS, _UNPAIRED = -1, -2

# A frame's source, destination, UDP port, opcode and QPN, as they stand in it.
_Key = tuple[bytes, bytes, bytes, bytes, bytes]


class Address(NamedTuple):
    """Names a conversation. Replies carry only the low 16 bits of the responder's QPN."""

    requestor: bytes
    responder: bytes  # empty for endpoint operations, which a device may answer from another address
    context_id: int

    @property
    def is_of_endpoints(self) -> bool:
        return self.context_id == _ENDPOINTS


def _reader(fields: list[list[int]]) -> struct.Struct:
    """Returns a struct that picks out each field, given the offsets of its bytes."""
    ends = [0, *(field[-1] + 1 for field in fields)]
    return struct.Struct("".join(f"{f[0] - end}x{len(f)}s" for f, end in zip(fields, ends, strict=False)))


class _Shape:
    """Where the fields that name a conversation lie, in the frames of one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.size = layout, layout.bth_start + headers.BTH.size
        self.signature_of, self.signatures = layout.signature_of, layout.signatures
        self.read_key = _reader(
            [
                layout.ip.bytes_of(layout.ip_start, "src"),
                layout.ip.bytes_of(layout.ip_start, "dst"),
                headers.UDP.bytes_of(layout.udp_start, "dport"),
                headers.BTH.bytes_of(layout.bth_start, "opcode"),
                headers.BTH.bytes_of(layout.bth_start, "dqp"),
            ]
        ).unpack_from
        ids = headers.SETH.bytes_of(self.size, "spdcid", "dpdcid")  # A NETH has them in the same place.
        self.ids = slice(ids[0], ids[-1] + 1)


class Router:
    """Numbers the conversations as they appear. Every process sees every frame, so all number them alike."""

    def __init__(self, ports: Container[int]) -> None:
        self.addresses: list[Address] = []
        self.counts = FrameCounts()  # of the frames that belong to no conversation
        self._ports = ports
        self._shapes: list[_Shape] = []
        self._numbers: dict[Address, int] = {}
        self._by_key: dict[object, int] = {}
        self._of_acks: dict[tuple[bytes, bytes, bytes], int] = {}  # as the latest SACK or NACK has shown
        self._unanswered: dict[tuple[bytes, bytes], dict[int, int]] = {}  # the first PSN of each, by hosts

    def known(self, data: bytes) -> int | None:
        """Returns the conversation of a frame that is like an earlier one, and None for any other frame."""
        for shape in self._shapes:
            if len(data) >= shape.size and shape.signature_of(data) in shape.signatures:
                key = shape.read_key(data)
                opcode = key[3][0]
                if opcode == _ACK:
                    return self._of_acks.get((key[0], key[1], key[4])) if key in self._by_key else None
                if opcode not in _WITH_IDS:
                    return self._by_key.get(key)
                if (number := self._by_key.get((key, data[shape.ids]))) is not None:
                    self._of_acks[key[0], key[1], key[4]] = number
                return number
        return None

    def route(self, record: CaptureRecord) -> int | None:
        """Returns the conversation of any frame, which may be a new one. If it has none, it is counted."""
        try:
            envelope, layout = read_envelope(record.data, self._ports)
            bth = headers.BTH.unpack(record.data, layout.bth_start)
        except FrameError as error:
            self._note_unreadable(record, error)
            return None
        shape = self._shape_of(layout)
        key: _Key = shape.read_key(record.data)
        src, dst, _, _, dqp = key
        if bth.opcode not in MRC_OPCODE_SPACE:
            # An MRC device may have used one of RC's opcodes on its connection.
            own = self._of_acks.get((src, dst, dqp), self._numbers.get(Address(src, dst, bth.dqp & 0xFFFF)))
            if own is not None and envelope.udp.dport != ROCE_UDP_PORT:
                return own
        if not _is_roce(record, bth):
            self.counts.note_other(f"other UDP to port {envelope.udp.dport}")
            return None
        if bth.opcode not in MRC_OPCODE_SPACE:
            self.counts.note_other(PLAIN_ROCE)
            return None
        if bth.opcode in _WITH_IDS:
            return self._route_feedback(key, bth, record.data[shape.ids])
        if bth.opcode == _ACK:
            self._remember(key, 0)
            return self._route_ack(key, bth)
        if bth.opcode in (Opcode.ENDPOINT_REQUEST, Opcode.ENDPOINT_RESPONSE):
            address = Address(src if bth.opcode == Opcode.ENDPOINT_REQUEST else dst, b"", _ENDPOINTS)
        else:
            address = Address(src, dst, bth.dqp & 0xFFFF)
        is_new, number = address not in self._numbers, self._number(address)
        if number is not None:
            self._remember(key, number)
            if is_new and not address.is_of_endpoints:
                self._unanswered.setdefault((src, dst), {})[number] = bth.psn
        return number

    def _route_feedback(self, key: _Key, bth: headers.Bth, ids: bytes) -> int | None:
        responder, requestor, _, _, dqp = key
        own, one, other = bth.dqp & 0xFFFF, int.from_bytes(ids[:2]), int.from_bytes(ids[2:])
        address = Address(requestor, responder, other if one == own else one)
        if len(ids) == 4 and own in (one, other) and address in self._numbers:
            number: int | None = self._numbers[address]
            self._remember((key, ids), self._numbers[address])
        else:
            # Its requests are yet to come, or its ids are wrong or cut off. The conversation finds out which.
            number = self._of_acks.get((responder, requestor, dqp))
            number = self._likeliest(requestor, responder, bth.psn) if number is None else number
        if number is None:
            return self._number(Address(requestor, responder, _UNPAIRED))
        self._of_acks[responder, requestor, dqp] = number
        return number

    def _route_ack(self, key: _Key, bth: headers.Bth) -> int | None:
        responder, requestor, _, _, dqp = key
        # A device's SACKs may have only the low 16 bits of the QPN.
        for known in (dqp, bytes(1) + dqp[1:]):
            if (number := self._of_acks.get((responder, requestor, known))) is not None:
                return number
        number = self._likeliest(requestor, responder, bth.psn)
        return self._number(Address(requestor, responder, _UNPAIRED)) if number is None else number

    def _likeliest(self, requestor: bytes, responder: bytes, near: int) -> int | None:
        """Returns the conversation with the nearest PSN, among two hosts' that have had no reply."""
        first_psns = self._unanswered.get((requestor, responder), {})
        answered = set(self._of_acks.values()) if first_psns else ()
        for number in [each for each in first_psns if each in answered] + list(first_psns)[:-_CANDIDATES]:
            first_psns.pop(number, None)
        return min(first_psns, key=lambda each: abs(psn.diff(near, first_psns[each])), default=None)

    def _number(self, address: Address) -> int | None:
        if address not in self._numbers:
            if len(self.addresses) >= MOST_CONVERSATIONS:
                return BEYOND_THE_LIMIT
            self._numbers[address] = len(self.addresses)
            self.addresses.append(address)
        return self._numbers[address]

    def _remember(self, key: object, number: int) -> None:
        if len(self._by_key) < 32 * MOST_CONVERSATIONS:
            self._by_key[key] = number

    def _shape_of(self, layout: Layout) -> _Shape:
        for shape in self._shapes:
            if shape.layout is layout:
                return shape
        self._shapes = [*self._shapes[: _MOST_SHAPES - 1], _Shape(layout)]
        return self._shapes[-1]

    def _note_unreadable(self, record: CaptureRecord, error: FrameError) -> None:
        if not error.other_traffic:
            cut = "cut by the capture before the end of a BTH"
            self.counts.note_other(cut if record.uncaptured else "too short or malformed to tell")
        elif error.header == headers.UDP.name:
            self.counts.nested += unwrap(record) is not None
            self.counts.note_other(f"UDP to port {headers.UDP.unpack(record.data, error.offset).dport}")
        else:
            tags = (record.data[place : place + 2] for place in range(12, 14 + 4 * MAX_VLAN_TAGS, 4))
            too_many_tags = all(int.from_bytes(each) in VLAN_ETHERTYPES for each in tags)
            self.counts.nested += too_many_tags or unwrap(record) is not None
            self.counts.note_other(error.cause)


BEYOND_THE_LIMIT = -1  # in place of a conversation's number


def _is_roce(record: CaptureRecord, bth: headers.Bth) -> bool:
    """Returns whether a datagram has a BTH at all.

    Another protocol's bytes seldom give a valid P_Key with zeros in all the reserved bits, or a right iCRC.
    """
    if bth.p_key & PARTITION and not (bth.tver or bth.reserved or bth.var_res or bth.inv_res):
        return True
    try:
        return decode(record.data, udp_ports=None).icrc_ok is True
    except FrameError:
        return False
