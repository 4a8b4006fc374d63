"""The device's memory that its writes are sent from."""

from mrc_conformance.device import protocol
from mrc_conformance.tester.session import Session
from mrc_spec.device import Part, Region

_SMALLEST = 8192
_SPARE = 256  # so that messages start at different bytes


class SourceMemory:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._region: Region | None = None
        self._content = b""

    def buffer(self, length: int, *, readable: bool) -> tuple[int, int, bytes | None]:
        """Returns the local key, address and contents of a buffer of random bytes.

        A buffer that is not `readable` ends one byte past its region, and its contents are None.
        """
        if not readable:
            self._session.needs(Part.MEMORY)
        if self._region is None or length + _SPARE > self._region.length:
            self._content = self._session.random.randbytes(max(length, _SMALLEST) + _SPARE)
            self._region = self._register(self._content)
        offset = self._session.random.randrange(_SPARE) if readable else self._region.length - length + 1
        data = self._content[offset : offset + length] if readable else None
        return self._region.r_key, self._region.address + offset, data

    def holding(self, data: bytes) -> tuple[int, int]:
        """Returns the local key and address of a new buffer that holds exactly these bytes."""
        region = self._register(data or b"\0")
        return region.r_key, region.address

    def _register(self, content: bytes) -> Region:
        session, length = self._session, len(content)
        region = session.control.register_memory(length, remote_write=False)
        session.last_on_exit(lambda: session.control.deregister_memory(region))
        for offset in range(0, length, protocol.MAX_MEMORY_CHUNK):
            chunk = content[offset : offset + protocol.MAX_MEMORY_CHUNK]
            session.control.call("write_memory", r_key=region.r_key, offset=offset, data=chunk.hex())
        return region
