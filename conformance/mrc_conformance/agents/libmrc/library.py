"""Loads a vendor's library, and turns each way in which a call can fail into CallRefused."""

from __future__ import annotations

import ctypes
import errno
import os
import sys
from pathlib import Path
from typing import Any

from mrc_conformance.agents.libmrc import revisions, verbs, wanted
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.settings import Settings
from mrc_conformance.util.errors import UsageError

_VERBS = "libibverbs.so.1"
_COUNTING = ("mrc_poll_cq", "mrc_ctl_poll_ev_event")
_BY_REFERENCE = (ctypes.Structure, ctypes.Array, ctypes._SimpleCData)
# An integer argument fills a whole register, whatever width a revision gives it.
_ARGUMENTS = {"int": ctypes.c_size_t}
_RESULTS = {"int": ctypes.c_int, "void": None}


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
    """Only a function whose signature is known to fit can be called."""

    def __init__(self, settings: Settings) -> None:
        """Loads the libraries, and finds their revision of the API. Raises UsageError.

        A handle also finds the symbols of its dependencies, so verbs come from the vendor's libibverbs.
        """
        self._handles = [_load(name) for name in settings.libraries]
        first = self._find("mrc_create_context")
        paths = revisions.files_of(first) if first else []
        self.api = revisions.api_of(settings, paths, lambda name: self._find(name) is not None)
        if not self._find("ibv_get_device_list"):
            self._handles.append(_load(_VERBS))
        signatures = dict(verbs.FUNCTIONS)
        for name in self.api.functions:
            result, arguments = wanted.signature(name)
            signatures[name] = (
                _RESULTS.get(result, ctypes.c_void_p),
                *(_ARGUMENTS.get(each, ctypes.c_void_p) for each in arguments),
            )
        self._functions: dict[str, Any] = {}
        for name, (result_type, *argument_types) in signatures.items():
            if function := self._find(name.split()[0]):
                function.restype, function.argtypes = result_type, argument_types
                self._functions[name] = function

    def _find(self, name: str) -> Any:
        return next((getattr(each, name) for each in self._handles if hasattr(each, name)), None)

    def has(self, name: str) -> bool:
        return name in self._functions

    def need(self, *names: str) -> None:
        for name in (each.split()[0] for each in names if not self.has(each)):
            has_it = self._find(name) is not None
            raise CallRefused(
                f"the library's {name} has other arguments" if has_it else f"the library lacks {name}"
            )

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls a function, passing ctypes structs, arrays and numbers by reference. Raises CallRefused."""
        if name not in self._functions:
            self.need(name)
        function = self._functions[name]
        ctypes.set_errno(0)
        result = function(
            *[ctypes.byref(each) if isinstance(each, _BY_REFERENCE) else each for each in arguments]
        )
        if function.restype is ctypes.c_int:
            # OCP's calls return -1 and set errno. Those modelled on verbs return the error number itself.
            if result < 0 or (result and name not in _COUNTING):
                raise Failure(name.split()[0], ctypes.get_errno() if result == -1 else abs(result))
        elif function.restype and not result:
            raise Failure(name, ctypes.get_errno())
        return result

    def check_version(self, function: str, of_the_headers: int) -> None:
        """Raises CallRefused if the library says that it lacks the version that its layouts are from."""
        if not self.has(function):
            return
        numbers = [ctypes.c_uint32() for _ in range(4)]
        self.call(function, *numbers)
        newest, oldest = numbers[0].value, numbers[1].value
        if not oldest <= of_the_headers <= newest:
            raise CallRefused(
                f"the library has versions {dotted(oldest)} to {dotted(newest)} of the API, and "
                f"{self.api.source} is {dotted(of_the_headers)}; give --headers with its own mrc.h"
            )


def dotted(version: int) -> str:
    return f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}"
