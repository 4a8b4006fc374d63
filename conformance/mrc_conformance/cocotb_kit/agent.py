"""Serves the device protocol in lock step, from inside a cocotb test.

The simulation stands still while the agent waits for a request, because the socket is read without `await`.
"""

import inspect
import json
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import convert, get_sim_time
from cocotb.triggers import Event, FallingEdge, First, RisingEdge, SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSource

from mrc_conformance.cocotb_kit.greeting import BenchError, check_the_greeting
from mrc_conformance.cocotb_kit.stream import BusError, bits, check_the_signals, frames_on, now_ns
from mrc_conformance.device import protocol
from mrc_conformance.device.control_socket import VARIABLE
from mrc_conformance.device.protocol.schema import Message, ProtocolError, check, parse_line

_LOG = logging.getLogger("cocotb.mrc")
_CYCLES_BETWEEN_LOOKS = 16  # at whether the design is idle
_Operation = Callable[[Message], Coroutine[Any, Any, Message | None]]


class Refused(Exception):
    """An operation raises this to answer with an error, as when the design has no QP left."""


@dataclass(frozen=True)
class Port:
    """One Ethernet port, as the design sees it. Frames have no FCS, and their first byte is in lane 0."""

    rx: AxiStreamBus
    tx: AxiStreamBus


class Agent:
    """The base of a bench's agent. It answers the operation `x` by awaiting its method `op_x`."""

    back_pressure = 0.25  # the share of cycles in which tready is low while a frame leaves the design
    longest_call_ns = 1_000_000  # An operation that takes longer has stalled.

    def __init__(self, clock: Clock, ports: Mapping[int, Port]) -> None:
        """`clock` must be running, and the design out of reset, by the time that `serve` is called."""
        self.clock = clock
        self.memory: dict[int, bytearray] = {}  # each region's bytes, by R_Key
        self._ports = dict(ports)
        self._sources: dict[int, AxiStreamSource] = {}
        for port in ports.values():
            check_the_signals(port.rx)
            check_the_signals(port.tx)
            port.rx.tvalid.value = 0
            if hasattr(port.tx, "tready"):
                port.tx.tready.value = 1
        self._random = Random(0)
        self._origin_ns = self._received_at = 0
        self._sent: list[Message] = []
        self._broken: str | None = None  # why the simulation cannot go on
        self._news = Event()

    # For a subclass

    def skip_idle(self, cycles: int) -> int:
        """Returns how many of the next `cycles` the clock may be stopped for, as nothing would change."""
        return 0

    async def op_fill_memory(self, request: Message) -> None:
        region = self._region(request)
        region[:] = bytes([request["byte"]]) * len(region)

    async def op_read_memory(self, request: Message) -> Message:
        return {"data": self._region(request)[request["offset"] :][: request["length"]].hex()}

    async def op_write_memory(self, request: Message) -> None:
        data = bytes.fromhex(request["data"])
        self._region(request)[request["offset"] : request["offset"] + len(data)] = data

    def _region(self, request: Message) -> memoryview:
        if request["r_key"] not in self.memory:
            raise Refused(f"the agent's memory has no region with the R_Key {request['r_key']}")
        return memoryview(self.memory[request["r_key"]])

    # The protocol

    async def serve(self) -> None:
        """Answers the tester until it hangs up."""
        if VARIABLE not in os.environ:
            raise RuntimeError(f"{VARIABLE} is not set; start this with `mrc run --socket --agent COMMAND`")
        self._origin_ns = now_ns()
        for number, port in self._ports.items():
            # A source logs its settings, and then each frame in full.
            logging.getLogger(f"cocotb.{port.rx._entity._name}.{port.rx._name}").setLevel(logging.WARNING)
            self._sources[number] = AxiStreamSource(port.rx, self.clock.signal)
            cocotb.start_soon(self._guarded(self._collect(number, port.tx)))
            cocotb.start_soon(self._guarded(self._check_the_ready(port.rx, self._sources[number])))
            cocotb.start_soon(self._hold_back(port.tx))
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ[VARIABLE])
            for line in connection.makefile("rb"):
                reply = await self._answer(parse_line(line, "request"))
                connection.sendall(json.dumps(reply).encode() + b"\n")
        if self._broken:
            _LOG.error("%s", self._broken)

    async def _answer(self, request: Message) -> Message:
        result: Message = {}
        try:
            if not self._broken:
                result = await (self._step if request["op"] == "step" else self._call)(request)
        except Refused as refusal:
            return {"id": request["id"], "error": str(refusal)}
        if self._broken:
            return {"id": request["id"], "error": self._broken, "fatal": True}
        return {"id": request["id"], "result": result | {"now": self._now}}

    async def _call(self, request: Message) -> Message:
        op, began = request["op"], now_ns()
        operation: _Operation | None = getattr(self, f"op_{op}", None)
        if operation is None:
            raise Refused(f"{type(self).__name__} has no method op_{op}")
        try:
            if not inspect.iscoroutinefunction(operation):
                raise BenchError("it must be defined with `async def`")
            result = await with_timeout(operation(request), self.longest_call_ns, "ns") or {}
            if op.startswith("hello"):
                self._random.seed(request["seed"])
                result = self._greeting() | result
            check(result, f"{op}.result")
            if op == "hello":
                check_the_greeting(result, self)
            return result
        except Refused:
            raise
        except SimTimeoutError:
            self._broken = f"op_{op} has stalled, from {began:,} to {now_ns():,} ns of simulated time"
        except (BenchError, ProtocolError) as error:
            self._broken = f"op_{op}: {error}, at {now_ns():,} ns of simulated time"
        except Exception as error:
            _LOG.exception("op_%s failed", op)
            self._broken = f"op_{op} raised {error!r} at {now_ns():,} ns of simulated time"
        return {}

    def _greeting(self) -> Message:
        return {
            "protocol": protocol.VERSION,
            "mode": protocol.LOCK_STEP,
            "name": type(self).__name__,
            "ports": sorted(self._ports),
            "capabilities": [],
            "time_origin_ns": self._origin_ns,
        }

    # Time

    @property
    def _now(self) -> int:
        return now_ns() - self._origin_ns

    async def _step(self, request: Message) -> Message:
        for frame in request["frames"]:
            self._feed(frame["port"], bytes.fromhex(frame["data"]))
        end = convert(self._origin_ns + request["until"], "ns", to="step")
        period = convert(self.clock.period, self.clock.unit, to="step")
        while not (self._sent or self._broken) and (left := int(end - get_sim_time("step"))) > 0:
            self._news.clear()
            await First(Timer(min(left, _CYCLES_BETWEEN_LOOKS * period), "step"), self._news.wait())
            await self._skip_what_is_idle(int(end - get_sim_time("step")) // period - 2, period)
        frames, self._sent = self._sent, []
        return {"frames": frames, "received_at": self._now if self._is_feeding() else self._received_at}

    async def _skip_what_is_idle(self, cycles: int, period: int) -> None:
        """Stops the clock, while it is low, for as many of the cycles as the bench allows."""
        if cycles <= 0 or self._sent or self._is_feeding():
            return
        await FallingEdge(self.clock.signal)
        is_sending = self._sent or any(str(port.tx.tvalid.value) != "0" for port in self._ports.values())
        if not is_sending and (cycles := min(self.skip_idle(cycles), cycles)) > 0:
            self.clock.stop()
            await Timer(cycles * period, "step")
            self.clock.start(start_high=False)

    # Frames

    def _is_feeding(self) -> bool:
        return not all(source.idle() for source in self._sources.values())

    def _feed(self, number: int, frame: bytes) -> None:
        source = self._sources[number]
        was_idle = source.idle()
        source.send_nowait(frame)
        if was_idle:
            cocotb.start_soon(self._note_when_fed(source))

    async def _note_when_fed(self, source: AxiStreamSource) -> None:
        await source.wait()
        self._received_at = self._now

    async def _collect(self, number: int, bus: AxiStreamBus) -> None:
        async for frame in frames_on(bus, self.clock.signal):
            self._sent.append({"port": number, "time": self._now, "data": frame.hex()})
            self._news.set()

    async def _check_the_ready(self, bus: AxiStreamBus, source: AxiStreamSource) -> None:
        """Stops the source before it reads an X, which would end the simulation with a traceback."""
        while hasattr(bus, "tready"):
            try:
                bits(bus.tready)
            except BusError:
                source.assert_reset(True)
                raise
            await bus.tready.value_change
            await FallingEdge(self.clock.signal)  # A glitch between two edges does no harm.

    async def _hold_back(self, bus: AxiStreamBus) -> None:
        while self.back_pressure and hasattr(bus, "tready"):
            if str(bus.tvalid.value) != "1":
                await RisingEdge(bus.tvalid)
            await RisingEdge(self.clock.signal)
            bus.tready.value = self._random.random() >= self.back_pressure

    async def _guarded(self, work: Awaitable[None]) -> None:
        try:
            await work
        except BusError as error:
            self._broken = str(error)
            self._news.set()
