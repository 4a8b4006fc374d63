"""Runs the agent in a child process, and restores the device if the child crashes, hangs or is stopped.

Profiles and port states persist in the driver (§10.2.2), and a library under development may crash.
"""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import time
import traceback
from contextlib import suppress

from mrc_conformance.agents.libmrc.agent import LibmrcAgent
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.changes import Changes, ControllerChange
from mrc_conformance.agents.libmrc.device import Device, open_device
from mrc_conformance.agents.libmrc.library import Library, log
from mrc_conformance.agents.libmrc.settings import Settings
from mrc_conformance.device.net.host import new_token, take_name
from mrc_conformance.util.errors import UsageError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_S = 2  # the child's time to exit once the tester hangs up; the tester waits 3 s
_TICK_MS = 20
_BAD_USAGE, _LOST = 2, 3


def serve(settings: Settings) -> int:
    # Redirect stdout to stderr, so that a library that prints cannot corrupt the protocol.
    replies = os.dup(1)
    os.dup2(2, 1)
    (from_child, to_guardian), stopped = os.pipe(), []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, frame: stopped.append(number))
    # Parent and child both hold the claim, so the device stays claimed until it has been restored.
    with new_token() as claim:
        if (child := os.fork()) == 0:
            os._exit(_child(settings, claim, replies, to_guardian))
        os.close(to_guardian)
        status, pending_changes = _watch(child, from_child, stopped)
        if os.WIFSIGNALED(status) and not stopped:
            log(f"the library's process ended with {signal.Signals(os.WTERMSIG(status)).name}")
        restored = _put_back(settings, pending_changes)
    return os.WEXITSTATUS(status) if restored and os.WIFEXITED(status) else _LOST


def _child(settings: Settings, claim: socket.socket, replies: int, to_guardian: int) -> int:
    def record(device: str, changes: list[ControllerChange]) -> None:
        os.write(to_guardian, json.dumps([device, changes]).encode() + b"\n")

    def take(device: Device) -> Changes:
        if not claim.getsockname() and not take_name(claim, f"device/{device.name}"):
            raise CallRefused(f"another run's agent is using {device.name}")
        return Changes(device, record)

    try:
        agent = LibmrcAgent(Library(settings), settings, take)
        try:
            with suppress(BrokenPipeError), open(0, "rb") as requests, open(replies, "wb") as answers:
                agent.serve(requests, answers)
        finally:
            agent.close()
    except UsageError as error:
        log(str(error))
        return _BAD_USAGE
    except BaseException:  # the child must never return into the parent's half of `serve`
        log(traceback.format_exc())
        return _LOST
    return 0


def _watch(child: int, from_child: int, stopped: list[int]) -> tuple[int, bytes]:
    """Waits for the child, killing it if need be. Returns its status and its last whole line."""
    waiting, written, deadline = select.poll(), b"", None
    waiting.register(from_child, select.POLLIN)
    waiting.register(0, select.POLLRDHUP)  # watch only for hang-up, since the child reads the requests
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        events = dict(waiting.poll(0 if ended else _TICK_MS))
        if 0 in events:
            waiting.unregister(0)
            deadline = time.monotonic() + _GRACE_S
        if from_child in events:
            if chunk := os.read(from_child, 1 << 20):
                written = b"\n".join((written + chunk).split(b"\n")[-2:])
            else:
                waiting.unregister(from_child)
        if ended:
            return status, written.rpartition(b"\n")[0]
        if stopped or (deadline and time.monotonic() > deadline):
            os.kill(child, signal.SIGKILL)


def _put_back(settings: Settings, pending_changes: bytes) -> bool:
    name, standing = json.loads(pending_changes or b'["", []]')
    if not standing:
        return True
    try:
        device = open_device(Library(settings), name, ())
        device.start_mrc()
    except (CallRefused, UsageError) as error:
        log(f"could not put back {', '.join(f'{kind} {n}' for kind, n, _ in standing)} of {name}: {error}")
        return False
    return Changes(
        device, lambda name, changes: None, [ControllerChange(*each) for each in standing]
    ).undo_all()
