"""Writes a trace's frames as pcapng, with an interface for each port."""

import struct
from collections.abc import Mapping, Sequence

from mrc_conformance.capture import layout, links
from mrc_conformance.judge.trace import Frame

_INBOUND, _OUTBOUND = 1, 2
_MAX_COMMENT_BYTES = 4096


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes, options: Mapping[int, bytes]) -> bytes:
    body += b"".join(
        struct.pack("<HH", code, len(value)) + _padded(value) for code, value in options.items() if value
    )
    length = struct.pack("<I", len(body) + 16)
    return struct.pack("<I", kind) + length + body + bytes(4) + length


def pcapng(frames: Sequence[Frame], comments: Mapping[int, str], epoch_ns: int = 0) -> bytes:
    """Returns the frames as a pcapng file, with `epoch_ns` added to each time.

    `comments` is keyed by frame number. Inbound and outbound are as the device sees them.
    """
    ports = sorted({frame.port for frame in frames})
    blocks = [_block(layout.SECTION, struct.pack("<IHHq", layout.BYTE_ORDER_MARK, 1, 0, -1), {})]
    for port in ports:
        options = {layout.INTERFACE_NAME: f"port {port}".encode(), layout.TIME_RESOLUTION: bytes([9])}
        blocks.append(_block(layout.INTERFACE, struct.pack("<HHI", links.ETHERNET, 0, 0), options))
    for frame in frames:
        high, low = divmod((frame.time + epoch_ns) % (1 << 64), 1 << 32)
        size = len(frame.data)
        header = struct.pack("<5I", ports.index(frame.port), high, low, size, size + frame.uncaptured)
        comment = comments.get(frame.number, "sentinel" if frame.sentinel else "")
        options = {
            layout.COMMENT: comment.encode(errors="replace")[:_MAX_COMMENT_BYTES],
            layout.PACKET_FLAGS: struct.pack("<I", _OUTBOUND if frame.from_device else _INBOUND),
        }
        blocks.append(_block(layout.ENHANCED_PACKET, header + _padded(frame.data), options))
    return b"".join(blocks)
