"""A layer around any device in lock step that does only what hardware may.

It delays and batches frames, doorbells, control calls, DMA and completions, shrinks the device's limits, and
starts its clock anywhere. A lawful device stays lawful behind it, and is no longer like the reference.
"""

import heapq
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple

from mrc_conformance.device.protocol.schema import Message
from mrc_spec.constants import PMTUS
from mrc_spec.decode import FrameError, decode
from mrc_spec.device import Part
from mrc_spec.packets import Ack, EndpointResponse, Nack, Packet, Sack, Write, timestamp_of

# These return nothing, so they can be answered first and carried out later. Destroying a CC profile is left
# out, since a refusal is all that could show of it.
DEFERRABLE = frozenset(
    {
        *("post_receive", "deregister_memory", "destroy_qp", "destroy_ev_profile"),
        *("set_ev_state", "set_port", "configure", "send_endpoint_request"),
        *("refuse_next", "set_penalty", "set_mpr", "preset_counters", "preset_received_bytes"),
    }
)
CONTROL_CALLS = DEFERRABLE | {"connect_qp", "register_memory"}
_OPERATIONS_OF = {
    Part.MEMORY: ("fill_memory", "read_memory", "write_memory"),
    Part.COMPLETIONS: ("post_receive", "poll"),
    Part.REQUESTOR: ("post_write",),
}
_POLLED = ("completions", "events", "ev_events")
_FRAMES_IN_A_STEP = 200  # so that a batch fits into one line of the protocol
_REPLIES = (Sack, Nack, Ack, EndpointResponse)
_DEFAULT_PORTS = 8  # A profile that lists its ports offers only those, and they all have to stay.


class Latency(NamedTuple):
    longest_ns: int = 0
    shortest_ns: int = 0
    batched: bool = False  # all wait for the next tick of a clock with the longest delay as its period

    def due(self, now: int, random: Random) -> int:
        if self.batched and self.longest_ns:
            return now + self.longest_ns - now % self.longest_ns
        return now + random.randint(self.shortest_ns, self.longest_ns)


AT_ONCE = Latency()


@dataclass(frozen=True)
class LayerSettings:
    ingress: Latency = AT_ONCE
    egress: Latency = AT_ONCE
    doorbell: Latency = AT_ONCE
    control: Latency = AT_ONCE
    dma: Latency = AT_ONCE
    completion: Latency = AT_ONCE
    late_calls: frozenset[str] = CONTROL_CALLS
    clock_offset_ns: int = 0
    ports: tuple[int, ...] | None = None
    pmtus: tuple[int, ...] = PMTUS
    max_mpr: int = 255
    max_wimm: int = 0xFFFF
    undeclared: frozenset[str] = frozenset()  # optional limits and hooks that the greeting leaves out
    latency_ns: int | None = None  # for the greeting to declare
    lacks: tuple[Part, ...] = ()  # It hides these parts of the device, and declares them missing.
    seed: int = 0


class _Dma(NamedTuple):
    due: int
    r_key: int
    offset: int
    before: bytes  # what the host still reads there


class Layer:
    def __init__(self, device: Callable[[Message], Message], habits: LayerSettings) -> None:
        """`device` answers a request of the device protocol, as `answer` does."""
        self._device, self._habits = device, habits
        self._random = Random(habits.seed)
        self._order = count()
        self._is_an_endpoint = False
        self._now = 0
        self._inbound: list[tuple[int, int, Message]] = []  # a heap of frames and calls
        self._outbound: list[tuple[int, int, Message]] = []  # a heap of frames
        self._last_due: dict[object, int] = {}  # of each queue that keeps its order
        self._ready_at: dict[tuple[str, int], int] = {}  # of QPs and keys
        self._destroyed: set[int] = set()
        self._addresses: dict[int, int] = {}  # of regions, by key
        self._denied: set[tuple[int, int, str]] = set()
        self._dmas: deque[_Dma] = deque()
        self._notices: deque[tuple[int, str, Message]] = deque()

    def answer(self, request: Message) -> Message:
        op = request["op"]
        self._is_an_endpoint |= op == "hello"
        if not self._is_an_endpoint:
            reply = self._device(request)
            if op == "hello_switch" and self._habits.latency_ns and "result" in reply:
                reply["result"]["limits"] = {"latency_ns": self._habits.latency_ns}
            return reply
        if any(op in _OPERATIONS_OF.get(part, ()) for part in self._habits.lacks):
            return {"id": request["id"], "error": "the block has no such part"}
        if op in DEFERRABLE and op in self._habits.late_calls:
            return self._defer(request)
        if op in ("step", "poll", "post_write"):
            result = {"step": self._step, "poll": self._poll, "post_write": self._ring}[op](request)
            return {"id": request["id"], "result": result}
        reply = self._device(self._narrowed(request) if op == "hello" else request)
        if "result" in reply:
            self._after(request, reply["result"])
        return reply

    def _call(self, op: str, **arguments: object) -> Message:
        result: Message = self._device({"id": 0, "op": op, **arguments}).get("result", {})
        return result

    def _in_order(self, queue: object, due: int) -> int:
        self._last_due[queue] = max(due, self._last_due.get(queue, 0))
        return self._last_due[queue]

    # The greeting

    def _narrowed(self, hello: Message) -> Message:
        kept = self._habits.ports
        if kept is None or len(hello["ports"]) != _DEFAULT_PORTS:
            return hello
        return hello | {"ports": [port for port in hello["ports"] if port["number"] in kept]}

    def _declare(self, limits: Message) -> None:
        habits = self._habits
        pmtus = limits.get("pmtus", PMTUS)
        limits["pmtus"] = [each for each in pmtus if each in habits.pmtus] or list(pmtus)
        limits["max_mpr"] = min(limits["max_mpr"], max(habits.max_mpr, limits.get("mpr_resolution", 1)))
        limits["max_wimm"] = min(limits["max_wimm"], habits.max_wimm)
        # The device cannot count this time as its service time.
        if on_the_way := habits.ingress.longest_ns + habits.egress.longest_ns:
            limits["unaccounted_ns"] = limits.get("unaccounted_ns", 0) + on_the_way
        if habits.latency_ns:
            limits["latency_ns"] = habits.latency_ns
        for name in habits.undeclared:
            limits.pop(name, None)

    # Control calls

    def _control_due(self) -> int:
        return self._in_order("control", self._habits.control.due(self._now, self._random))

    def _after(self, request: Message, result: Message) -> None:
        """For a call that the device has carried out at once."""
        op = request["op"]
        if op == "hello":
            self._declare(result["limits"])
            if self._habits.lacks:
                result["lacks"] = list(self._habits.lacks)
            result["hooks"] = [
                each for each in result.get("hooks", ()) if each not in self._habits.undeclared
            ]
            self._call("step", frames=[], until=self._habits.clock_offset_ns)
        elif op == "create_qp":
            self._destroyed.discard(result["qpn"])
        elif op == "connect_qp" and op in self._habits.late_calls:
            self._ready_at["qp", request["qpn"]] = self._control_due()
        elif op == "register_memory":
            self._addresses[result["r_key"]] = result["address"]
            if op in self._habits.late_calls:
                self._ready_at["key", result["r_key"]] = self._control_due()
        elif op == "destroy_qp":
            self._forget(request["qpn"])
        elif op == "fill_memory":
            self._dmas = deque(each for each in self._dmas if each.r_key != request["r_key"])
        elif op == "read_memory":
            result["data"] = self._as_the_host_sees(request, bytearray.fromhex(result["data"])).hex()

    def _defer(self, request: Message) -> Message:
        if request["op"] == "set_ev_state":
            # Setting the state that the EV already has shows whether the device would refuse.
            ev = request["ev_profile_id"], request["port"], request["value"]
            if "error" in (
                reply := self._device(request | {"state": "denied" if ev in self._denied else "good"})
            ):
                return reply
        elif request["op"] == "destroy_qp":
            self._forget(request["qpn"])
        heapq.heappush(self._inbound, (self._control_due(), next(self._order), request))
        return {"id": request["id"], "result": {}}

    def _forget(self, qpn: int) -> None:
        """As in verbs, nothing more is reported of a QP once it is destroyed."""
        self._destroyed.add(qpn)
        self._notices = deque(each for each in self._notices if each[2].get("qpn") != qpn)
        self._inbound = [each for each in self._inbound if each[2].get("qpn") != qpn]
        heapq.heapify(self._inbound)

    def _ring(self, post: Message) -> Message:
        due = max(
            self._habits.doorbell.due(self._now, self._random), self._ready_at.get(("qp", post["qpn"]), 0)
        )
        heapq.heappush(self._inbound, (self._in_order("doorbell", due), next(self._order), post))
        return {}

    def _carry_out(self, request: Message) -> None:
        self._device(request)
        if request["op"] == "set_ev_state":
            ev = request["ev_profile_id"], request["port"], request["value"]
            (self._denied.add if request["state"] == "denied" else self._denied.discard)(ev)

    # DMA and completions

    def _begin_dma(self, write: Write) -> None:
        r_key, size = write.reth.r_key, len(write.payload)
        offset = write.reth.va - self._addresses.get(r_key, 1 << 64)
        before = (
            self._call("read_memory", r_key=r_key, offset=offset, length=size) if size and offset >= 0 else {}
        )
        if before:
            due = self._in_order("dma", self._habits.dma.due(self._now, self._random))
            self._dmas.append(_Dma(due, r_key, offset, bytes.fromhex(before["data"])))

    def _as_the_host_sees(self, read: Message, data: bytearray) -> bytearray:
        for dma in reversed(self._dmas):
            start = dma.offset - read["offset"]
            low, high = max(start, 0), min(start + len(dma.before), len(data))
            if dma.r_key == read["r_key"] and dma.due > self._now and low < high:
                data[low:high] = dma.before[low - start : high - start]
        return data

    def _collect_notices(self, since: int) -> None:
        polled = self._call("poll")
        for kind in _POLLED:
            for notice in polled.get(kind, ()):
                # A completion never overtakes the data that it announces (§6.3.2).
                due = max(self._habits.completion.due(since, self._random), self._last_due.get("dma", 0))
                if notice.get("qpn") not in self._destroyed:
                    self._notices.append((self._in_order("completions", due), kind, notice))

    def _poll(self, request: Message) -> Message:
        self._collect_notices(self._now)
        result: Message = {kind: [] for kind in _POLLED}
        while self._notices and self._notices[0][0] <= self._now:
            _, kind, notice = self._notices.popleft()
            result[kind].append(notice)
        return result

    # Frames

    def _gets_in(self, frame: Message) -> bool:
        """A frame for a QP or a key that is not ready yet is dropped."""
        if Part.RESPONDER in self._habits.lacks and not isinstance(_packet_in(frame), _REPLIES):
            return False
        if not (self._habits.dma.longest_ns or self._last_due.get("control", 0) > self._now):
            return True
        packet = _packet_in(frame)
        write = packet if isinstance(packet, Write) else None
        needs = [("qp", packet.bth.dqp if packet else 0), ("key", write.reth.r_key if write else -1)]
        if any(self._ready_at.get(each, 0) > self._now for each in needs):
            return False
        if write and self._habits.dma.longest_ns:
            self._begin_dma(write)
        return True

    def _hold(self, frame: Message) -> None:
        delay, sent = self._habits.egress, frame["time"] - self._habits.clock_offset_ns
        # §6.2.2.3 allows next to no jitter after a timestamp, so those packets pass through a fixed pipeline.
        stamped = delay.longest_ns and (packet := _packet_in(frame)) and timestamp_of(packet)
        due = sent + delay.longest_ns if stamped else delay.due(sent, self._random)
        heapq.heappush(self._outbound, (self._in_order(frame["port"], due), next(self._order), frame))

    def _step(self, request: Message) -> Message:
        until, offset = request["until"], self._habits.clock_offset_ns
        for frame in request["frames"]:
            heapq.heappush(
                self._inbound, (self._habits.ingress.due(self._now, self._random), next(self._order), frame)
            )
        while True:
            arriving = []
            while self._inbound and self._inbound[0][0] <= self._now:
                item = heapq.heappop(self._inbound)[2]
                if "op" in item:
                    self._carry_out(item)
                elif self._gets_in(item):
                    arriving.append(item)
            stops = [until, *(heap[0][0] for heap in (self._inbound, self._outbound) if heap)]
            began = self._now
            result = self._call("step", frames=arriving, until=max(min(stops), began) + offset)
            self._now = result["now"] - offset
            for frame in result["frames"]:
                self._hold(frame)
            if self._habits.completion.longest_ns:
                self._collect_notices(began)
            while self._dmas and self._dmas[0].due <= self._now:
                self._dmas.popleft()
            leaving: list[Message] = []
            while self._outbound and self._outbound[0][0] <= self._now and len(leaving) < _FRAMES_IN_A_STEP:
                leaving.append(heapq.heappop(self._outbound)[2] | {"time": self._now})
            if leaving or self._now >= until:
                return {"now": self._now, "frames": leaving}


def _packet_in(frame: Message) -> Packet | None:
    with suppress(FrameError):
        return decode(bytes.fromhex(frame["data"]), udp_ports=None)
    return None
