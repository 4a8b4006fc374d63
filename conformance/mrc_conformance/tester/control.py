"""The control operations of the device protocol, with types."""

from collections import deque
from itertools import count

from mrc_conformance.device import protocol
from mrc_conformance.device.attachment import Controlled
from mrc_conformance.device.protocol import messages
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.tester.case import NotExercised
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.device import AsyncEvent, Completion, Part, QpAttributes, QpState, Region
from mrc_spec.evs import EvEvent

# Later traffic does not depend on these operations, so the tester need not wait for them to take effect.
_CHANGE_NOTHING = {"poll", "query_qp", "read_memory", "counters", "post_write"}
_ON_MEMORY = ("fill_memory", "write_memory")
_FIRST_MADE_UP_KEY = 0x1234_0000
_KEYS_REMEMBERED = 256
_USUAL_REGION = 64 * 1024
_LARGE_REGION = 64 << 20
# Small flips are left out, because a device that numbers its keys in order gives the nearest ones out next.
_KEY_FLIPS = range(0x80, 1 << 16)


class Control:
    """Makes control calls, and tracks the QPNs and R_Keys that are in use."""

    def __init__(self, attachment: Controlled, lacks: frozenset[Part] = frozenset()) -> None:
        self._attachment = attachment
        self._lacks = lacks
        self._made_up: set[int] = set()  # the keys of regions that a block with no memory does not know
        self._qpns: set[int] = set()
        self._r_keys: set[int] = set()
        self._offsets: dict[int, int] = {}  # by key, where the part of a large region that is in use begins
        self._freed_keys: deque[int] = deque(maxlen=_KEYS_REMEMBERED)  # They may work for a while yet.
        self.changed_at: int | None = None  # the time of the last change that has not been waited for
        self.setting_changed = False  # since the tester last waited for control calls

    def call(self, op: str, **arguments: object) -> Message:
        if op in _ON_MEMORY and Part.MEMORY in self._lacks:
            return {}
        try:
            result = self._attachment.call(op, arguments)
        except DeviceRefused as error:
            if self._lacks and op in ("create_qp", "register_memory"):
                raise NotExercised(f"{error}; a block may have few of them") from None
            raise
        if op not in _CHANGE_NOTHING:
            self.changed_at = self._attachment.now()
        return result

    def create_qp(self) -> int:
        return _claim(self.call("create_qp")["qpn"], self._qpns, "QPN")

    def connect_qp(self, qpn: int, attributes: QpAttributes) -> None:
        self.call("connect_qp", qpn=qpn, **messages.attributes_to_json(attributes))

    def query_qp(self, qpn: int) -> QpState:
        return QpState(self.call("query_qp", qpn=qpn)["state"])

    def destroy_qp(self, qpn: int) -> None:
        self.call("destroy_qp", qpn=qpn)
        self._qpns.remove(qpn)

    def register_memory(
        self, length: int, *, remote_write: bool = True, address: int | None = None
    ) -> Region:
        """Raises NotExercised if the device refuses a region that is unusually large or placed."""
        try:
            return self._register(length, remote_write, address)
        except NotExercised:
            if Part.MEMORY not in self._lacks or self._r_keys - self._made_up:
                raise
        # A block that translates no address takes any key.
        r_key = next(key for key in count(_FIRST_MADE_UP_KEY) if key not in self._r_keys)
        self._made_up.add(_claim(r_key, self._r_keys, "R_Key"))
        return Region(r_key, r_key << 16 if address is None else address, length, remote_write)

    def _register(self, length: int, remote_write: bool, address: int | None) -> Region:
        placed = {} if address is None else {"address": address}
        try:
            result = self.call("register_memory", length=length, remote_write=remote_write, **placed)
        except DeviceRefused as error:
            if placed or length > _USUAL_REGION:
                raise NotExercised(str(error)) from None
            raise
        if address not in (None, result["address"]):
            raise NotExercised(f"the agent cannot put a region at {address:#x}")
        if result["address"] + length > 1 << 64:
            raise DeviceLost(
                "the agent broke the device protocol: a region runs past the end of the address space"
            )
        return Region(_claim(result["r_key"], self._r_keys, "R_Key"), result["address"], length, remote_write)

    def register_around(self, boundary: int, reach: int) -> Region | None:
        """Registers large regions in turn until one holds a multiple of `boundary`, with no hook.

        Returns the part of it within `reach` of that address. Returns None if the device uses an address
        again.
        """
        tried: set[int] = set()
        while len(tried) <= boundary // _LARGE_REGION:
            whole = self.register_memory(_LARGE_REGION)
            start = whole.address + -(whole.address + reach) % boundary
            if whole.holds(start, 2 * reach):
                self._offsets[whole.r_key] = start - whole.address
                return Region(whole.r_key, start, 2 * reach)
            self.deregister_memory(whole)
            if whole.address in tried:
                break
            tried.add(whole.address)
        return None

    def deregister_memory(self, region: Region) -> None:
        self._offsets.pop(region.r_key, None)
        if region.r_key not in self._made_up:
            self.call("deregister_memory", r_key=region.r_key)
        self._r_keys.remove(region.r_key)
        self._freed_keys.append(region.r_key)

    def unused_r_key(self, near: int) -> int:
        """Returns an unused key that differs from `near` only in low bits, a tag on many devices."""
        used = {*self._r_keys, *self._freed_keys}
        return next(key for flip in _KEY_FLIPS if (key := near ^ flip) not in used)

    def unused_qpn(self, near: int) -> int:
        """Returns an unused QPN that differs from `near` only above the 16 bits of a context id."""
        return next(qpn for flip in range(0x80, 0x100) if (qpn := near ^ flip << 16) not in self._qpns)

    def read_memory(self, region: Region) -> bytes:
        data, start = b"", self._offsets.get(region.r_key, 0)
        while len(data) < region.length:
            length = min(region.length - len(data), protocol.MAX_MEMORY_CHUNK)
            chunk = bytes.fromhex(
                self.call("read_memory", r_key=region.r_key, offset=start + len(data), length=length)["data"]
            )
            if len(chunk) != length:
                raise DeviceLost(
                    f"the agent broke the device protocol: {len(chunk)} bytes for a read of {length}"
                )
            data += chunk
        return data

    def poll(self) -> tuple[list[Completion], list[AsyncEvent | EvEvent]]:
        result = self.call("poll")
        events = [AsyncEvent(event["qpn"], event["kind"]) for event in result.get("events", ())]
        ev_events = map(messages.ev_event_from_json, result.get("ev_events", ()))
        return list(map(messages.completion_from_json, result["completions"])), [*events, *ev_events]


def _claim(number: int, in_use: set[int], what: str) -> int:
    if number in in_use:
        raise DeviceLost(f"the agent broke the device protocol: it gave out {what} {number:#x} twice")
    in_use.add(number)
    return number
