"""Loads a vendor's library, and turns each way in which a call can fail into CallRefused."""

from __future__ import annotations

import ctypes
import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mrc_conformance.agents.libmrc import abi
from mrc_conformance.util.errors import UsageError

_VERBS = "libibverbs.so.1"
_COUNTING = ("mrc_poll_cq", "mrc_ctl_poll_ev_event")


class CallRefused(Exception):
    """An operation that the agent or the device will not carry out."""


class Failure(CallRefused):
    def __init__(self, function: str, number: int) -> None:
        hint = (
            "; it takes CAP_NET_ADMIN"
            if number in (errno.EPERM, errno.EACCES) and "_ctl_" in function
            else ""
        )
        super().__init__(f"{function}: {os.strerror(number) if number else 'it failed, with no errno'}{hint}")
        self.number = number


def log(message: str) -> None:
    try:
        print(f"mrc agent: {message}", file=sys.stderr, flush=True)
    except OSError:  # the tester has gone, but the clean-up must go on
        return


def _load(name: str) -> ctypes.CDLL:
    # The dynamic loader does not search the current folder, so a file there needs its full path.
    path = str(Path(name).absolute()) if Path(name).is_file() else name
    try:
        return ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL, use_errno=True)
    except OSError as error:
        raise UsageError(f"cannot load {name} ({error}); give the library's path after --libmrc") from None


class Library:
    def __init__(self, names: Sequence[str]) -> None:
        """Loads the libraries.

        A handle also finds the symbols of its dependencies, so verbs come from the vendor's libibverbs.
        """
        handles = [_load(name) for name in names]
        if not any(hasattr(handle, "ibv_get_device_list") for handle in handles):
            handles.append(_load(_VERBS))
        self._functions: dict[str, Any] = {}
        for name, (result, *arguments) in abi.FUNCTIONS.items():
            for handle in reversed(handles):
                if function := getattr(handle, name, None):
                    function.restype, function.argtypes = result, arguments
                    self._functions[name] = function

    def has(self, name: str) -> bool:
        return name in self._functions

    def need(self, *names: str) -> None:
        if missing := [name for name in names if not self.has(name)]:
            raise CallRefused(f"the library lacks {', '.join(missing)}")

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls a function, passing ctypes structs, arrays and numbers by reference. Raises CallRefused."""
        self.need(name)
        function = self._functions[name]
        by_reference = (ctypes.Structure, ctypes.Array, ctypes._SimpleCData)
        ctypes.set_errno(0)
        result = function(
            *(ctypes.byref(each) if isinstance(each, by_reference) else each for each in arguments)
        )
        if function.restype is ctypes.c_int:
            # OCP's calls return -1 and set errno. Those modelled on verbs return the error number itself.
            if result < 0 or (result and name not in _COUNTING):
                raise Failure(name, ctypes.get_errno() if result == -1 else abs(result))
        elif function.restype and not result:
            raise Failure(name, ctypes.get_errno())
        return result

    def versions(self, function: str) -> tuple[int, int]:
        """Returns the newest and oldest API versions supported. A library without the call is 1.0.0."""
        if not self.has(function):
            return 1 << 24, 0
        numbers = [ctypes.c_uint32() for _ in range(4)]
        self.call(function, *numbers)
        return numbers[0].value, numbers[1].value


def dotted(version: int) -> str:
    return f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}"
