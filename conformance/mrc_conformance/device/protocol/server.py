"""An agent's side of the control channel. Like all of this package, it needs only the standard library."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import BinaryIO

from mrc_conformance.device import protocol
from mrc_conformance.device.protocol.schema import Message, ProtocolError, check, parse_line
from mrc_conformance.util.errors import UsageError


class Server:
    """The base of an agent. It answers the operation `x` by calling its method `op_x`."""

    mode: str
    refusals: tuple[type[Exception], ...]  # what an operation raises to be answered with an error

    def answer_line(self, line: bytes) -> bytes:
        try:
            reply = self.answer(parse_line(line, "request"))
        except ProtocolError as error:
            reply = {"id": 0, "error": str(error)}
        return json.dumps(reply).encode() + b"\n"

    def answer(self, request: Message) -> Message:
        operation: Callable[[Message], Message | None] | None = getattr(self, f"op_{request['op']}", None)
        if operation is None:
            return {"id": request["id"], "error": f"no operation {request['op']!r} in {self.mode} mode"}
        refusals: tuple[type[Exception], ...] = (ValueError, *self.refusals)
        try:
            check(request, f"{request['op']}.request")
            return {"id": request["id"], "result": operation(request) or {}}
        except refusals as error:
            return {"id": request["id"], "error": str(error)}

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        while line := requests.readline(protocol.MAX_LINE_BYTES + 1):
            if len(line) > protocol.MAX_LINE_BYTES:
                raise UsageError(f"a request is longer than the limit of {protocol.MAX_LINE_BYTES} bytes")
            if line.strip():
                replies.write(self.answer_line(line))
                replies.flush()
