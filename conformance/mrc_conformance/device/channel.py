"""The control channel: JSON lines on an agent's stdin and stdout. A stuck agent cannot hang the tester."""

import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from mrc_conformance.device import protocol
from mrc_conformance.device.protocol.schema import Message, ProtocolError, check, parse_line
from mrc_conformance.util import command_lines, private_output, processes
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_conformance.util.text import one_line

_EXIT_PATIENCE_S = 3
_READ_SIZE = 1 << 20
_MAX_ERROR_LENGTH = 500


class Channel:
    def __init__(self, command: Sequence[str], folder: Path | None, timeout_s: float) -> None:
        try:
            self._process = processes.start(command, folder, subprocess.PIPE, subprocess.PIPE)
        except OSError as error:
            here = "/" not in command[0] and Path(folder or "", command[0]).is_file()
            hint = f"; for the one in this folder, write ./{command[0]}" if here else ""
            program = command_lines.program_of(command)
            raise UsageError(f"cannot start the agent, {program}: {error.strerror}{hint}") from None
        process = self._process
        self._pipes = [pipe for pipe in (process.stdin, process.stdout, process.stderr) if pipe]
        self._stdin, self._stdout, self._stderr = (pipe.fileno() for pipe in self._pipes)
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        self._timeout_s = timeout_s
        self._last_id = 0
        self._received = bytearray()
        self._stderr_tail = b""
        self._stderr_open = True
        self._mid_call = False
        # Other descriptors, and what to do when one is readable during a call.
        self.meanwhile: dict[int, Callable[[], None]] = {}

    def call(self, op: str, arguments: Message) -> Message:
        self._last_id += 1
        request = json.dumps({"id": self._last_id, "op": op, **arguments}).encode() + b"\n"
        if self._mid_call:
            raise DeviceLost("the control channel was cut in the middle of a call")
        self._mid_call = True
        try:
            reply = parse_line(self._exchange(request, op), "reply")
            if reply["id"] != self._last_id:
                raise ProtocolError(f"the reply has id {reply['id']}, not {self._last_id}")
            if "error" not in reply:
                check(reply.get("result"), f"{op}.result")
        except ProtocolError as error:
            # The agent may have printed a usage message that repeats its arguments, which may hold a secret.
            private_output.keep("the agent's stdout", str(error))
            raise DeviceLost(f"the agent broke the device protocol in answer to {op}") from None
        self._mid_call = False
        if "error" in reply:
            raise DeviceRefused(f"the device refused {op}: {one_line(reply['error'][:_MAX_ERROR_LENGTH])}")
        result: Message = reply["result"]
        return result

    def _exchange(self, request: bytes, op: str) -> bytes:
        """Writes a request and returns the reply's line, while draining stderr and serving `meanwhile`."""
        unsent = memoryview(request)
        deadline = time.monotonic() + self._timeout_s
        while unsent or (line := self._take_line()) is None:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise DeviceLost(f"the agent did not answer {op} within {self._timeout_s:g} s")
            watched = [self._stdout, *self.meanwhile, *([self._stderr] if self._stderr_open else [])]
            readable, writable, _ = select.select(watched, [self._stdin] if unsent else [], [], remaining)
            if writable:
                try:
                    unsent = unsent[os.write(self._stdin, unsent) :]
                except BrokenPipeError:
                    raise self._gone(op) from None
            for descriptor in readable:
                if descriptor == self._stderr:
                    self._read_stderr()
                elif descriptor == self._stdout:
                    self._read_stdout(op)
                else:
                    self.meanwhile[descriptor]()
        return line

    def _read_stdout(self, op: str) -> None:
        if not (chunk := os.read(self._stdout, _READ_SIZE)):
            raise self._gone(op)
        self._received += chunk
        if len(self._received) > protocol.MAX_LINE_BYTES:
            raise ProtocolError(f"a line longer than the limit of {protocol.MAX_LINE_BYTES >> 20} MiB")

    def _take_line(self) -> bytes | None:
        if self._received[:1].isspace():
            self._received = self._received.lstrip()
        end = self._received.find(b"\n")
        if end < 0:
            return None
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return line

    def _read_stderr(self) -> None:
        with contextlib.suppress(BlockingIOError):
            chunk = os.read(self._stderr, _READ_SIZE)
            self._stderr_open = bool(chunk)
            self._stderr_tail = (self._stderr_tail + chunk)[-processes.MAX_OUTPUT_BYTES :]

    def _gone(self, op: str) -> DeviceLost:
        try:
            return DeviceLost(f"the agent exited with status {self._process.wait(1)} before it answered {op}")
        except subprocess.TimeoutExpired:
            return DeviceLost(f"the agent closed the control channel before it answered {op}")

    def close(self) -> str:
        """Ends the agent, and returns the last of its stderr."""
        if not self._pipes[0].closed:
            self._pipes[0].close()
            try:
                processes.end(self._process, 0.2 if self._mid_call else _EXIT_PATIENCE_S)
                self._read_stderr()
            finally:
                for pipe in self._pipes:
                    pipe.close()
        return self._stderr_tail.decode(errors="replace").strip()
