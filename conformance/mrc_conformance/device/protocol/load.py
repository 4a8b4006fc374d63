"""The load of `mrc pair`, which an agent posts and checks by itself. See docs/device-protocol.md.

Each QP carries a stream of messages each way. Both ends derive every message from the seed, so nothing but
the messages passes between them.
"""

from __future__ import annotations

import hashlib
import struct
import time
import zlib
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from mrc_conformance.device.protocol.schema import Message

GUARD = b"\xa5" * 64  # It follows each slot, and no write may touch it.
MOST_ERRORS = 32  # listed for one load; the rest are only counted
_OFFSETS = 1 << 16
_NUMBERS = struct.Struct("<IQ")
_BYTES_SHOWN = 8


class Piece(NamedTuple):
    """One work request. `source` is an offset in the pool, and `target` one in the peer's ring."""

    source: int
    target: int
    length: int
    immediate: int | None


class Plan:
    """What each message holds, and where it goes.

    A message is cut from a pool of random bytes. It goes to the end of a slot in a ring of `2 * depth` slots.
    """

    def __init__(self, seed: int, sizes: Sequence[int], depth: int) -> None:
        self.seed, self.sizes, self.depth = seed, sizes, depth
        self._slot = max(sizes) + len(GUARD)
        self.ring_length = 2 * depth * self._slot
        self.pool = hashlib.shake_128(seed.to_bytes(4, "little")).digest(max(sizes) + _OFFSETS)

    def message(self, stream: int, number: int) -> tuple[int, int, int]:
        """Returns the message's offset in the pool, its offset in the ring, and its length."""
        drawn = zlib.crc32(_NUMBERS.pack(stream, number), self.seed)
        length = self.sizes[(drawn >> 16) % len(self.sizes)]
        end = (number % (2 * self.depth) + 1) * self._slot - len(GUARD)
        return drawn % _OFFSETS, end - length, length

    def pieces(self, stream: int, number: int) -> list[Piece]:
        """Returns the message's work requests. Every second one has a plain write before its WriteIMM."""
        source, target, length = self.message(stream, number)
        plain = length // 2 if number % 2 else 0
        last = Piece(source + plain, target + plain, length - plain, number & 0xFFFFFFFF)
        return [Piece(source, target, plain, None), last] if plain else [last]


class Nic(Protocol):
    """What a load needs of its agent."""

    refusals: tuple[type[Exception], ...]

    def op_register_memory(self, request: Message) -> Message: ...
    def op_fill_memory(self, request: Message) -> None: ...
    def op_post_receive(self, request: Message) -> None: ...
    def op_post_write(self, request: Message) -> None: ...
    def op_poll(self, request: Message) -> Message: ...
    def read_bytes(self, key: int, offset: int, length: int) -> bytes | memoryview: ...
    def write_bytes(self, key: int, offset: int, data: bytes) -> None: ...


class _Qp:
    def __init__(self, index: int, qpn: int, ring: Message) -> None:
        self.index, self.qpn, self.ring = index, qpn, ring
        self.peer_ring: Message = {}
        self.posted = self.completed = self.checked = 0  # messages
        self.requests = 0
        self.incomplete: deque[tuple[int, bool]] = deque()  # each wr_id, and whether it ends a message
        self.waiting_since = 0
        self.mark = 0  # how many messages must complete for one to have been posted after the mark
        self.failed = False


class Load:
    def __init__(self, nic: Nic, request: Message) -> None:
        """Registers the memory and posts the first receives."""
        self._nic, self._side = nic, request["side"]
        self._plan = plan = Plan(request["seed"], request["sizes"], request["depth"])
        self._interval_ns, self._stall_ns = request["interval_ns"], request["stall_ns"]
        self._source = nic.op_register_memory({"length": len(plan.pool), "remote_write": False})
        nic.write_bytes(self._source["r_key"], 0, plan.pool)
        self._qps: dict[int, _Qp] = {}
        for index, qpn in enumerate(request["qpns"]):
            ring = nic.op_register_memory({"length": plan.ring_length, "remote_write": True})
            nic.op_fill_memory({"r_key": ring["r_key"], "byte": GUARD[0]})
            self._qps[qpn] = _Qp(index, qpn, ring)
            for number in range(2 * plan.depth):
                nic.op_post_receive({"qpn": qpn, "wr_id": number})
        self.running = self._posting = False
        self._began = self._now = 0
        self._samples: list[list[int]] = []  # bytes checked and the longest wait, by interval
        self._samples_taken = self._stalls = self._longest_turn_ns = 0
        self._errors: list[Message] = []
        self._counts: dict[str, int] = {}
        self._marked_at = 0
        self._behind_the_mark: set[int] = set()
        self._mark_passed_ns: int | None = None

    @property
    def rings(self) -> list[Message]:
        return [qp.ring for qp in self._qps.values()]

    def start(self, peer_rings: list[Message]) -> None:
        if len(peer_rings) != len(self._qps):
            raise ValueError(f"the load has {len(self._qps)} QPs, and {len(peer_rings)} rings were given")
        for qp in self._qps.values():
            qp.peer_ring = peer_rings[qp.index]
        self.running = self._posting = True
        self._began = time.monotonic_ns()

    def stop_posting(self) -> None:
        self._posting = False

    def mark(self) -> None:
        """Starts timing how long it takes until every QP has completed a message that is posted after now."""
        self._marked_at, self._mark_passed_ns = self._now, None
        self._behind_the_mark = set(self._qps)
        for qp in self._qps.values():
            qp.mark = qp.posted + 1

    def turn(self) -> bool:
        """Takes the completions, checks what arrived, and posts more. Returns whether it did anything."""
        now = time.monotonic_ns() - self._began
        self._longest_turn_ns, self._now = max(self._longest_turn_ns, now - self._now), now
        while self._samples_taken + len(self._samples) <= now // self._interval_ns:
            self._samples.append([0, 0])
        sample, polled = self._samples[-1], self._nic.op_poll({})
        for qp in self._qps.values():
            if qp.incomplete and not qp.failed:
                sample[1] = max(sample[1], now - qp.waiting_since)
        for each in polled["completions"]:
            if each["qpn"] in self._qps:
                self._on_completion(self._qps[each["qpn"]], each)
        # Earlier work may be flushed ahead of the request that failed, whose status says more.
        for each in polled["completions"]:
            if each["qpn"] in self._qps and each["status"] == "flushed":
                self._fail(self._qps[each["qpn"]], "flushed")
        for each in polled.get("events", ()):
            if each["qpn"] in self._qps:
                self._fail(self._qps[each["qpn"]], f"asynchronous event {each['kind']}")
        posted = [self._post(qp) for qp in self._qps.values()] if self._posting else []
        return bool(polled["completions"]) or any(posted)

    def _post(self, qp: _Qp) -> bool:
        # The peer posted its message n - depth only after it had checked our n - 2 * depth. So once that has
        # been checked here, the slot and the receive for our message n are free.
        end, first = min(qp.completed, qp.checked) + self._plan.depth, qp.posted
        while qp.posted < end and not qp.failed:
            if not qp.incomplete:
                qp.waiting_since = self._now
            for piece in self._plan.pieces(2 * qp.index + self._side, qp.posted):
                request = {
                    "qpn": qp.qpn,
                    "wr_id": qp.requests,
                    "local_key": self._source["r_key"],
                    "local_address": self._source["address"] + piece.source,
                    "length": piece.length,
                    "r_key": qp.peer_ring["r_key"],
                    "remote_address": qp.peer_ring["address"] + piece.target,
                }
                if piece.immediate is not None:
                    request["immediate"] = piece.immediate
                try:
                    self._nic.op_post_write(request)
                except self._nic.refusals as refusal:
                    self._fail(qp, f"a refused write ({refusal})")
                    return True
                qp.incomplete.append((qp.requests, piece.immediate is not None))
                qp.requests += 1
            qp.posted += 1
        return qp.posted > first

    def _on_completion(self, qp: _Qp, completion: Message) -> None:
        if completion["status"] != "success":
            if completion["status"] != "flushed":
                self._fail(qp, completion["status"])
            if completion["queue"] == "send" and qp.incomplete:
                qp.incomplete.popleft()
        elif completion["queue"] == "send":
            self._on_sent(qp, completion["wr_id"])
        else:
            self._on_received(qp, completion)

    def _on_sent(self, qp: _Qp, wr_id: int) -> None:
        expected, ends_a_message = qp.incomplete.popleft() if qp.incomplete else (qp.requests, False)
        if wr_id != expected:
            self._note(qp, "send_order", qp.completed, expected=str(expected), seen=str(wr_id))
        self._stalls += self._now - qp.waiting_since >= self._stall_ns
        qp.waiting_since = self._now
        qp.completed += ends_a_message
        if ends_a_message and qp.completed == qp.mark:
            self._behind_the_mark.discard(qp.qpn)
            if not self._behind_the_mark:
                self._mark_passed_ns = self._now - self._marked_at

    def _on_received(self, qp: _Qp, completion: Message) -> None:
        number, immediate = qp.checked, completion.get("immediate")
        if completion["wr_id"] != number:
            self._note(qp, "receive_order", number, expected=str(number), seen=str(completion["wr_id"]))
        elif immediate != number & 0xFFFFFFFF:
            seen = "none" if immediate is None else str(immediate)
            self._note(qp, "immediate", number, expected=str(number & 0xFFFFFFFF), seen=seen)
        else:
            self._check_bytes(qp, number)
        qp.checked += 1
        try:
            self._nic.op_post_receive({"qpn": qp.qpn, "wr_id": number + 2 * self._plan.depth})
        except self._nic.refusals as refusal:
            self._fail(qp, f"a refused receive ({refusal})")

    def _check_bytes(self, qp: _Qp, number: int) -> None:
        pool, key = self._plan.pool, qp.ring["r_key"]
        source, target, length = self._plan.message(2 * qp.index + 1 - self._side, number)
        found = memoryview(self._nic.read_bytes(key, target, length + len(GUARD)))
        self._samples[-1][0] += length
        # `startswith` compares without a copy.
        if pool.startswith(found[:length], source) and GUARD.startswith(found[length:]):
            return
        seen, expected = bytes(found), pool[source : source + length] + GUARD
        differences = int.from_bytes(seen, "little") ^ int.from_bytes(expected, "little")
        # If the bytes have come right since the first look, they were late, and the place is not known.
        offset = ((differences & -differences).bit_length() - 1) // 8 if differences else 0
        shown = slice(offset, offset + _BYTES_SHOWN)
        self._note(qp, "bytes", number, offset=offset, expected=expected[shown].hex(), seen=seen[shown].hex())
        self._nic.write_bytes(key, target + length, GUARD)

    def _fail(self, qp: _Qp, cause: str) -> None:
        if not qp.failed:
            qp.failed = True
            self._note(qp, "qp", qp.completed, expected="success", seen=cause)

    def _note(self, qp: _Qp, kind: str, number: int, **details: object) -> None:
        self._counts[kind] = self._counts.get(kind, 0) + 1
        if self._counts[kind] <= MOST_ERRORS:
            self._errors.append(
                {"kind": kind, "qp": qp.index, "message": number, "at_ns": self._now, **details}
            )

    def progress(self) -> Message:
        """Returns the counts so far, and the errors and whole intervals since the last call."""
        samples, self._samples = self._samples[:-1], self._samples[-1:]
        errors, self._errors = self._errors, []
        self._samples_taken += len(samples)
        result: Message = {
            "qps": [
                {"posted": qp.posted, "completed": qp.completed, "checked": qp.checked, "failed": qp.failed}
                for qp in self._qps.values()
            ],
            "samples": [{"bytes": checked, "wait_ns": wait_ns} for checked, wait_ns in samples],
            "errors": errors,
            "error_counts": dict(self._counts),
            "stalls": self._stalls,
            "longest_turn_ns": self._longest_turn_ns,
        }
        if self._mark_passed_ns is not None:
            result["mark_passed_ns"] = self._mark_passed_ns
        return result
