"""Builds the library, and starts the NIC in a test's own network namespace."""

import json
import os
import socket
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from fake_nic.building import gcc_options
from fake_nic.headers import NEWEST
from helpers import MRC, execute, need_tool, unavailable

HERE = Path(__file__).parent


def headers_of(library):
    """This is not a folder in which the agent looks by itself."""
    return library.parent / "sdk"


def need_compiler():
    compiler = need_tool("gcc")
    if execute([compiler, "-E", "-include", "infiniband/verbs.h", "-xc", os.devnull]).status:
        unavailable("libibverbs-dev is not installed")
    return compiler


def build_library(folder, *hidden, revision=NEWEST):
    """`hidden` are patterns of symbols that it is not to export. Its headers go to `headers_of(library)`."""
    command = [need_compiler(), *gcc_options(folder, revision)]
    if hidden:
        (folder / "symbols").write_text(f"{{ local: {'; '.join(hidden)}; }};")
        command.append(f"-Wl,--version-script={folder / 'symbols'}")
    built = execute(command)
    assert built.status == 0, built.stderr
    return folder / "libmrc.so"


class Nic:
    def __init__(self, path, planes):
        self.path = path
        self.planes = planes

    def agent(self, library, *options, command=(*MRC, "agent")):
        return ["env", f"FAKE_NIC={self.path}", *map(str, (*command, "--libmrc", library, *options))]

    def profile(self, agent):
        return {
            "agent": agent,
            "ports": [{"interface": f"tester{plane}"} for plane in self.planes],
            "device": {"ipv4": "192.0.2.2", "ipv6": "2001:db8::2"},
            "tester": {"ipv4": "192.0.2.1", "ipv6": "2001:db8::1"},
            "srv6": {"device_sid": "fcbb:bb00:2::", "return_path": "fcbb:bb00:1::"},
            "timing": {"settle_ms": 5},
        }

    def state(self, question="state"):
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(self.path)
            link.sendall(f"{question}\n".encode())
            return json.loads(link.makefile().readline())


@contextmanager
def running_nic(namespace, *quirks, planes=2):
    numbers = range(1, planes + 1)
    for plane in numbers:
        namespace.cable(f"tester{plane}", f"device{plane}")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own may be too long for a socket's name
        path = f"{folder}/nic"
        command = [sys.executable, "-m", "fake_nic.driver", path, *(f"device{n}" for n in numbers), *quirks]
        with namespace.running(*command, env=os.environ | {"PYTHONPATH": str(HERE.parent)}):
            yield Nic(path, numbers)
