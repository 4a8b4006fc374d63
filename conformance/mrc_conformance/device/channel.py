"""The control channel: JSON lines on an agent's stdin and stdout, or on a socket.

A stuck agent cannot hang the tester.
"""

import contextlib
import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mrc_conformance.device import protocol
from mrc_conformance.device.control_socket import VARIABLE, ControlSocket
from mrc_conformance.device.protocol.schema import Message, ProtocolError, check, parse_line
from mrc_conformance.util import command_lines, private_output, processes
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_conformance.util.text import one_line

_EXIT_PATIENCE_S = 3
_SIMULATOR_EXIT_PATIENCE_S = 60  # It may have a waveform or a coverage database to write.
_EXIT_CHECK_S = 0.1
_READ_SIZE = 1 << 20
_MAX_ERROR_LENGTH = 500


class Channel:
    """Runs an agent, and talks to it on its stdin and stdout."""

    def __init__(self, command: Sequence[str], folder: Path | None, timeout_s: float) -> None:
        self._start(command, folder, timeout_s, subprocess.PIPE, {})
        self._requests, self._replies, log = (pipe.fileno() for pipe in self._pipes)
        self._logs = {log}

    def _start(
        self,
        command: Sequence[str],
        folder: Path | None,
        timeout_s: float,
        stdin: int,
        variables: Mapping[str, str],
    ) -> None:
        try:
            self._process = processes.start(command, folder, stdin, subprocess.PIPE, variables)
        except OSError as error:
            here = "/" not in command[0] and Path(folder or "", command[0]).is_file()
            hint = f"; for the one in this folder, write ./{command[0]}" if here else ""
            program = command_lines.program_of(command)
            raise UsageError(f"cannot start the agent, {program}: {error.strerror}{hint}") from None
        process = self._process
        self._pipes = [pipe for pipe in (process.stdin, process.stdout, process.stderr) if pipe]
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        self._timeout_s = timeout_s
        self._last_id = 0
        self._received = bytearray()
        self._log_tail = b""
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
            logs_to_stdout = self._last_id == 1 and type(self) is Channel and "not JSON" in str(error)
            hint = "; one that logs to stdout, as a simulator does, needs --socket" if logs_to_stdout else ""
            raise DeviceLost(f"the agent broke the device protocol in answer to {op}{hint}") from None
        self._mid_call = False
        if "error" in reply:
            cause = one_line(reply["error"][:_MAX_ERROR_LENGTH])
            raise (
                DeviceLost(cause)
                if reply.get("fatal")
                else DeviceRefused(f"the device refused {op}: {cause}")
            )
        result: Message = reply["result"]
        return result

    def _exchange(self, request: bytes, op: str) -> bytes:
        """Writes a request and returns the reply's line, while draining the log and serving `meanwhile`."""
        unsent = memoryview(request)
        deadline = time.monotonic() + self._timeout_s
        while unsent or (line := self._take_line()) is None:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise DeviceLost(f"the agent did not answer {op} within {self._timeout_s:g} s")
            watched = [self._replies, *self.meanwhile, *self._logs]
            readable, writable, _ = select.select(watched, [self._requests] if unsent else [], [], remaining)
            try:
                if writable:
                    unsent = self._write(unsent)
                if self._replies in readable:
                    self._read_reply(op)
            except ConnectionError:
                raise self._gone(op) from None
            for descriptor in readable:
                if descriptor in self._logs:
                    self._read_log(descriptor)
                elif descriptor != self._replies:
                    self.meanwhile[descriptor]()
        return line

    def _write(self, unsent: memoryview) -> memoryview:
        """Returns what is left to send."""
        try:
            return unsent[os.write(self._requests, unsent) :]
        except BrokenPipeError:
            if not select.select([self._replies], [], [], 0)[0]:
                raise
            return unsent[:0]  # The agent has gone, and what it wrote first may say why.

    def _read_reply(self, op: str) -> None:
        if not (chunk := os.read(self._replies, _READ_SIZE)):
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

    def _read_log(self, descriptor: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (chunk := os.read(descriptor, _READ_SIZE)):
                self._logs.remove(descriptor)
            self._log_tail = (self._log_tail + chunk)[-processes.MAX_OUTPUT_BYTES :]

    def _gone(self, op: str) -> DeviceLost:
        try:
            return DeviceLost(f"the agent exited with status {self._process.wait(1)} before it answered {op}")
        except subprocess.TimeoutExpired:
            return DeviceLost(f"the agent closed the control channel before it answered {op}")

    def close(self) -> str:
        """Ends the agent, and returns the last of its log."""
        if not self._pipes[-1].closed:
            try:
                processes.end(self._process, self._hang_up())
                for descriptor in sorted(self._logs):
                    self._read_log(descriptor)
            finally:
                for pipe in self._pipes:
                    pipe.close()
        return self._log_tail.decode(errors="replace").strip()

    def _hang_up(self) -> float:
        """Tells the agent that the run is over, and returns the seconds that it has left to exit."""
        self._pipes[0].close()
        return 0.2 if self._mid_call else _EXIT_PATIENCE_S


class SocketChannel(Channel):
    """Runs a simulator, and talks to it on a socket. Its stdout and stderr are both its log."""

    def __init__(self, command: Sequence[str], folder: Path | None, timeout_s: float) -> None:
        self._socket = ControlSocket()
        self._connection: socket.socket | None = None
        try:
            self._start(command, folder, timeout_s, subprocess.DEVNULL, self._socket.environment)
        except UsageError:
            self._socket.close()
            raise
        self._logs = {pipe.fileno() for pipe in self._pipes}

    def _drain_logs(self, seconds: float, *others: int) -> bool:
        """Reads the log while the agent runs. Returns True as soon as one of `others` is readable."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._process.poll() is None:
            for descriptor in select.select([*others, *self._logs], [], [], _EXIT_CHECK_S)[0]:
                if descriptor in others:
                    return True
                self._read_log(descriptor)
        return False

    def _exchange(self, request: bytes, op: str) -> bytes:
        if self._connection is None:
            if not self._drain_logs(self._timeout_s, self._socket.listener.fileno()):
                status = self._process.poll()
                late = (
                    f"in {self._timeout_s:g} s"
                    if status is None
                    else f"before it exited with status {status}"
                )
                raise DeviceLost(f"the agent did not connect to the socket that {VARIABLE} names {late}")
            self._connection = self._socket.accept()
            self._requests = self._replies = self._connection.fileno()
        return super()._exchange(request, op)

    def _hang_up(self) -> float:
        self._socket.close()
        if self._connection:
            self._connection.close()
            self._drain_logs(1 if self._mid_call else _SIMULATOR_EXIT_PATIENCE_S)
        return 0
