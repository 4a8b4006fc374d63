"""Interface counters and exclusive names in a Linux network namespace. It needs only the standard library."""

from __future__ import annotations

import errno
import socket
from pathlib import Path

from mrc_conformance.util.errors import UsageError

_PACKETS_IN, _ERRORS_IN, _PACKETS_OUT = 1, 2, 9
_LINK_LOSSES = ("rx_crc_errors", "rx_missed_errors", "rx_fifo_errors", "rx_over_errors")
_DROPS = (2, 3, 4, 10, 11)  # errors, drops and overruns in; errors and drops out


def interface_counters(name: str) -> dict[str, int]:
    """Counts the frames `received` (good or not), `sent` and `dropped`. A missing interface gives zeros."""
    columns = [0] * 16
    # Unlike /sys, this file follows the process's network namespace.
    for line in Path("/proc/net/dev").read_text(errors="replace").splitlines():
        found, _, counters = line.partition(":")
        if found.strip() == name:
            columns = list(map(int, counters.split()))
    dropped = sum(columns[column] for column in _DROPS)
    return {
        "received": columns[_PACKETS_IN] + columns[_ERRORS_IN],
        "sent": columns[_PACKETS_OUT],
        "dropped": dropped,
    }


def link_losses(name: str, sysfs: Path = Path("/sys/class/net")) -> int:
    """Counts the frames that a port lost at the link layer. That leaves out those that the cases malform."""
    paths = [sysfs / name / "statistics" / counter for counter in _LINK_LOSSES]
    return sum(int(path.read_text()) for path in paths if path.exists())


def new_token() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)


def take_name(token: socket.socket, name: str) -> bool:
    """Claims a name, and returns whether it was free. The claim lasts until the token or its process is gone.

    The name is an abstract socket's, which belongs to the network namespace, as an interface does. Nothing
    listens on it.
    """
    try:
        token.bind(f"\0mrc-conformance/{name}".encode(errors="replace")[:100])
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise UsageError(f"cannot claim {name}: {error.strerror}") from None
        return False
    return True
