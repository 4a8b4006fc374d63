"""A Unix socket for the device protocol, for an agent whose stdout is a simulator's log."""

import socket
import tempfile
from pathlib import Path

VARIABLE = "MRC_SOCKET"
# A socket's path holds about 100 bytes, and a farm's TMPDIR is often longer than that.
_PARENT = "/tmp"


class ControlSocket:
    """Listens for one connection, in a folder that only this user can enter."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="mrc-", dir=_PARENT)
        path = Path(self._folder.name, "control")
        self.environment = {VARIABLE: str(path)}
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen(1)

    def accept(self) -> socket.socket:
        connection, _ = self.listener.accept()
        self.close()
        connection.setblocking(False)
        return connection

    def close(self) -> None:
        self.listener.close()
        self._folder.cleanup()
