"""Loads a vendor's library, and turns its ways of failing into one exception."""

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
    except OSError:  # the tester has gone, and there is still clearing up to do
        return


def _load(name: str) -> ctypes.CDLL:
    # The loader would not look for a bare name in this folder.
    path = str(Path(name).absolute()) if Path(name).is_file() else name
    try:
        return ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL, use_errno=True)
    except OSError as error:
        raise UsageError(f"cannot load {name} ({error}); give the library's path after --libmrc") from None


class Library:
    def __init__(self, names: Sequence[str]) -> None:
        """A handle finds the symbols of what it links too, so verbs come from the vendor's libibverbs."""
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
        """A struct, array or number of ctypes goes by reference. Raises Refused."""
        self.need(name)
        function = self._functions[name]
        by_reference = (ctypes.Structure, ctypes.Array, ctypes._SimpleCData)
        ctypes.set_errno(0)
        result = function(
            *(ctypes.byref(each) if isinstance(each, by_reference) else each for each in arguments)
        )
        if function.restype is ctypes.c_int:
            # OCP's calls return -1 and set errno; those modelled on verbs return the number itself.
            if result < 0 or (result and name not in _COUNTING):
                raise Failure(name, ctypes.get_errno() if result == -1 else abs(result))
        elif function.restype and not result:
            raise Failure(name, ctypes.get_errno())
        return result

    def versions(self, function: str) -> tuple[int, int]:
        """The newest and the oldest that it supports. A library from before that call has 1.0.0."""
        if not self.has(function):
            return 1 << 24, 0
        numbers = [ctypes.c_uint32() for _ in range(4)]
        self.call(function, *numbers)
        return numbers[0].value, numbers[1].value


def dotted(version: int) -> str:
    return f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}"
