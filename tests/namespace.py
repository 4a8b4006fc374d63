"""A network namespace that lasts for one test."""

import json
import os
import subprocess
from contextlib import contextmanager

from helpers import MRC, execute, need_namespaces

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Namespace:
    def __init__(self, prefix):
        self.prefix = prefix

    def execute(self, *command, **options):
        return execute([*self.prefix, *command], env=os.environ | {"PATH": PATH}, **options)

    def shell(self, script):
        done = self.execute("sh", "-ec", script)
        assert done.status == 0, done.stderr

    def cable(self, near, far, mtu=9000):
        self.shell(
            f"ip link add {near} mtu {mtu} up type veth peer name {far} mtu {mtu}; ip link set {far} up"
        )

    @contextmanager
    def running(self, *command, **options):
        """For a helper that says when it is ready, and ends with its stdin."""
        with subprocess.Popen([*self.prefix, *command], **PIPES, **options) as process:
            assert process.stdout.readline() == b"ready\n"
            yield
            assert process.poll() is None

    def mrc(self, command, profile, folder, *arguments, prefix=()):
        """Runs a command with --json on a profile that is given as a dict."""
        (folder / "bed.yaml").write_text(json.dumps(profile))
        return self.execute(*prefix, *MRC, command, "--json", "--device", folder / "bed.yaml", *arguments)


@contextmanager
def new_namespace():
    unshare = need_namespaces()
    with subprocess.Popen([*unshare, "sh", "-c", "echo; exec cat"], **PIPES) as holder:
        holder.stdout.readline()
        as_its_root = ["--user", "--preserve-credentials"] if "U" in unshare[1] else []
        yield Namespace(["nsenter", f"--target={holder.pid}", "--net", *as_its_root])
