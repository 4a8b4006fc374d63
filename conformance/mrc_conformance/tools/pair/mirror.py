"""Runs a profile's mirror command, which writes a capture to its stdout until it is ended."""

import subprocess
import time
from pathlib import Path

from mrc_conformance.device.profile.model import Profile
from mrc_conformance.util import command_lines, private_output, processes
from mrc_conformance.util.errors import UsageError

_START_S = 5
_TICK_S = 0.02


class Mirror:
    def __init__(self, label: str, profile: Profile, folder: Path) -> None:
        """Starts the command, and waits briefly for the capture's header. Raises UsageError."""
        command = profile.pair.mirror
        assert command
        self.label, self.profile = label, profile
        self.path, self._log = folder / f"mirror-{label}", folder / f"mirror-{label}.log"
        self.name = f"{label}'s mirror command, {command_lines.program_of(command)},"
        self.ended_early: str | None = None  # why
        self.broke = False
        self.posted: list[list[int]] = [[], []]  # the messages of each side and QP, while it was running
        self._closed = False
        with self.path.open("wb") as capture, self._log.open("wb") as log:
            try:
                self._process = processes.start(
                    command, profile.folder, subprocess.DEVNULL, capture, errors=log
                )
            except OSError as error:
                raise UsageError(f"{self.name} cannot be started: {error.strerror}") from None

    def await_start(self) -> None:
        deadline = time.monotonic() + _START_S
        while not (self.path.stat().st_size or self.ended_early) and time.monotonic() < deadline:
            time.sleep(_TICK_S)
            self.watch()

    def watch(self) -> None:
        """Notes if the command has ended, and ends it once the capture has reached its limit."""
        if self._closed:
            return
        limit = self.profile.pair.mirror_limit_mib
        if (status := self._process.poll()) is not None:
            self.ended_early, self.broke = f"{self.name} exited with status {status}", status != 0
        elif self.path.stat().st_size > limit << 20:
            self.ended_early = f"{self.name} was ended at mirror_limit_mib, {limit}"
        if self.ended_early:
            self.close()

    def close(self) -> None:
        if not self._closed:
            processes.end(self._process, 0)
            self._closed = True
            with self._log.open("rb") as log:
                private_output.keep(self.name.rstrip(","), processes.tail(log), for_the_terminal=self.broke)
