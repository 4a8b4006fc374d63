"""The reference, called directly."""

from collections.abc import Sequence

from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.util.errors import DeviceRefused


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
