"""Makes a connection's requests, and the memory and receives that they need."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

from mrc_conformance.tester.case import NotExercised
from mrc_conformance.tester.requests import (
    EndpointPacket,
    ProbePacket,
    Request,
    RequestPath,
    Trim,
    WritePacket,
)
from mrc_conformance.tester.session import FILL, Session
from mrc_conformance.tester.wire import Wire
from mrc_spec.constants import EndpointOp, write_opcode
from mrc_spec.device import Hook, Region

_REGION_SIZE = 32 * 1024
_GAP = 8  # bytes between messages, where a stray pad would show
_SMALL = 16
# A payload byte that equals the fill byte or a pad byte would hide a fault, so this table replaces them.
_DISTINCT = bytes(0x5A if byte in (0, FILL) else byte for byte in range(256))


class Composer(ABC):
    """Builds requests without sending them. Each write takes the next PSNs, even if it is never sent."""

    def __init__(self, session: Session, pmtu: int) -> None:
        self.pmtu = pmtu
        self.random = session.random
        self.profile = session.bench.profile
        self.declared = session.bench.declared
        self.pace = session.pace
        self._session = session
        self._region: Region | None = None
        self._used = 0
        self._next_index = 0
        self._msn = self._rqmsn = self.declared.first_msn - 1
        self._ids = iter(self.random.sample(range(1, 1 << 16), 256))

    @property
    @abstractmethod
    def route(self) -> RequestPath: ...

    @property
    def session(self) -> Session:
        return self._session

    @property
    def wire(self) -> Wire:
        return self._session.wire

    def cannot(self, reason: str) -> NoReturn:
        """Ends the case as not exercised."""
        raise NotExercised(reason)

    def needs_immediates(self, count: int) -> None:
        """Ends the case as not exercised unless the device's max_wimm is at least `count`."""
        if self.declared.max_wimm < count:
            self.cannot(f"it needs a max_wimm of {count}, and the device's is {self.declared.max_wimm}")

    def write(
        self,
        packets: int = 1,
        *,
        length: int | None = None,
        immediate: bool = False,
        receive: bool = True,
        at: tuple[Region, int] | None = None,
    ) -> list[WritePacket]:
        """Returns the packets of a new message. The last one requests an ack.

        `length` is in bytes, and overrides `packets`. A WriteIMM also posts its receive, unless `receive` is
        false. `at` is the region and offset to write to; by default the message gets unused memory.
        """
        route, pmtu = self.route, self.pmtu
        if length is None:
            length = (packets - 1) * pmtu + self.random.randint(_SMALL, pmtu)
        region, offset = at or self._allocate(length)
        data = self.payload(length)
        self._msn += 1
        if immediate:
            self.needs_immediates(1)
            self._rqmsn += 1
            if receive:
                self._session.post_receive(route.qpn, wr_id=self._rqmsn + 1)
        message = []
        for start in range(0, max(length, 1), pmtu):
            last = start + pmtu >= length
            message.append(
                WritePacket(
                    index=self._next_index,
                    opcode=write_opcode(first=start == 0, last=last, immediate=immediate),
                    va=region.address + offset + start,
                    r_key=region.r_key,
                    dmalen=length,
                    payload=data[start : start + pmtu],
                    msn=self._msn,
                    rqmsn=self._rqmsn if immediate else None,
                    immediate=self.random.getrandbits(32) if immediate and last else None,
                    ack_request=last,
                )
            )
            self._next_index += 1
        return message

    def singles(self, count: int, *, immediate: bool = False, ack_request: bool = False) -> list[WritePacket]:
        """Returns the packets of `count` short messages, which have one packet each."""
        return [
            self.write(length=_SMALL, immediate=immediate)[0].but(ack_request=ack_request)
            for _ in range(count)
        ]

    def stray(self, like: WritePacket, **changes: Any) -> WritePacket:
        """Returns a copy of `like` with a new address and payload, so that memory shows if it is placed."""
        region, offset = self._allocate(_SMALL)
        fresh = {"va": region.address + offset, "r_key": region.r_key, "payload": self.payload(_SMALL)}
        return like.but(**fresh | changes)

    def trimmed(self, packet: Request, size: int | None = None, **how: bool) -> Request:
        """Returns the packet as a switch would trim it, by default to the profile's trim size.

        `how` sets fields of `Trim`.
        """
        return packet.but(trim=Trim(self.profile.limits.trim_size if size is None else size, **how))

    def probe(self, **changes: Any) -> ProbePacket:
        """Returns a reliability probe with a new probe id."""
        return ProbePacket(probe_id=next(self._ids)).but(**changes)

    def endpoint_request(self, op: EndpointOp, **changes: Any) -> EndpointPacket:
        """Returns an endpoint request with a new request id."""
        return EndpointPacket(op=op, request_id=next(self._ids)).but(**changes)

    def payload(self, length: int) -> bytes:
        """Returns random bytes, none of which is zero or the fill byte."""
        return self.random.randbytes(length).translate(_DISTINCT)

    def region(self, length: int, *, remote_write: bool = True, address: int | None = None) -> Region:
        """Registers a memory region on the device, and fills it with the fill byte.

        The case ends as not exercised if the device cannot put it at `address`, or has no room for a large
        one.
        """
        if address is not None and Hook.PLACE_MEMORY not in self.declared.hooks:
            self.cannot(f"the agent has no {Hook.PLACE_MEMORY} hook")
        return self._session.register(length, remote_write=remote_write, address=address)

    def unused_r_key(self, near: int) -> int:
        """Returns an R_Key that no region of the tester's has, and that differs from `near` in low bits."""
        return self._session.control.unused_r_key(near)

    def unused_qpn(self) -> int:
        """Returns an unused QPN that has the same low 16 bits as the device's QPN on this connection."""
        return self._session.control.unused_qpn(self.route.qpn)

    def _allocate(self, length: int) -> tuple[Region, int]:
        if self._region is None or self._used + length + 2 * _GAP > self._region.length:
            self._region, self._used = self.region(max(length + 2 * _GAP, _REGION_SIZE)), 0
        offset = self._used + _GAP
        self._used = offset + length
        return self._region, offset
