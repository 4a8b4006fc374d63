"""The reference, called directly."""

from collections.abc import Sequence

from mrc_conformance.agent.lock_step import LockStepAgent
from mrc_conformance.errors import DeviceRefused
from mrc_conformance.protocol.schema import Message


class DirectCalls:
    def __init__(self, changes: Sequence[str]) -> None:
        self.agent = LockStepAgent(changes)

    def call(self, op: str, arguments: Message) -> Message:
        reply = self.agent.answer({"id": 0, "op": op, **arguments})
        if "error" in reply:
            raise DeviceRefused(f"the device refused {op}: {reply['error']}")
        result: Message = reply["result"]
        return result

    def close(self) -> str:
        return ""
