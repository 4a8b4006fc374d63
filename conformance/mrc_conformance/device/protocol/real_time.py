"""The base of an agent that has work to do between requests, such as a load."""

from __future__ import annotations

import os
import select
from typing import BinaryIO, cast

from mrc_conformance.device import protocol
from mrc_conformance.device.protocol.load import Load, Nic
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.device.protocol.server import Server
from mrc_conformance.util.errors import UsageError


class RealTimeServer(Server):
    """A subclass has the methods of `Nic`."""

    mode = protocol.REAL_TIME
    rest_s = 0.0001  # between the turns of a load that finds nothing to do
    _load: Load | None = None
    _load_trouble: str | None = None

    @property
    def load(self) -> Load:
        if self._load is None:
            raise ValueError(self._load_trouble or "there is no load")
        return self._load

    def op_create_load(self, request: Message) -> Message:
        self._load = Load(cast(Nic, self), request)
        return {"rings": self._load.rings}

    def op_start_load(self, request: Message) -> None:
        self.load.start(request["rings"])

    def op_mark_load(self, request: Message) -> None:
        self.load.mark()

    def op_query_load(self, request: Message) -> Message:
        return self.load.progress()

    def op_stop_load(self, request: Message) -> None:
        self.load.stop_posting()

    def descriptors(self) -> list[int]:
        """Returns the descriptors that end a wait, besides the control channel's."""
        return []

    def work(self) -> float | None:
        """Does what is due, and returns the seconds until more is, or None if nothing will be."""
        if not (self._load and self._load.running):
            return None
        try:
            return 0 if self._load.turn() else self.rest_s
        except self.refusals as refusal:
            self._load, self._load_trouble = None, f"the load has ended: {refusal}"
            return None

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        pending, control = b"", requests.fileno()
        watched = [control, *self.descriptors()]
        while True:
            if control not in select.select(watched, [], [], self.work())[0]:
                continue
            chunk = os.read(control, 1 << 20)
            *lines, pending = (pending + (chunk or b"\n")).split(b"\n")
            if len(pending) > protocol.MAX_LINE_BYTES:
                raise UsageError(f"a request is longer than the limit of {protocol.MAX_LINE_BYTES} bytes")
            for line in filter(bytes.strip, lines):
                replies.write(self.answer_line(line))
                replies.flush()
            if not chunk:
                return
