"""A user's folder, with a device in it whose firmware a test can change."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from helpers import MRC, ROOT, mrc

AGENT = [sys.executable, str(Path(__file__).with_name("changeable_agent.py"))]
STORED = ROOT / "tests/stored/first-release"
ONE_SETUP = ("-k", "gap_before and ipv4")
CREDIT = "MRC-6.4-1"
NO_CREDIT = ("--fault", "ack-credit-zero")


def files_in(folder, *, private=True):
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    return {name: content for name, content in files.items() if private or not name.startswith("private/")}


class Lab:
    RUN = ("run", "--device", "lab.yaml", "--out", "out")

    def __init__(self, folder, **profile):
        self.folder, self.out = folder, folder / "out"
        (folder / "lab.yaml").write_text(json.dumps({"agent": AGENT, **profile}))
        self.flash()

    def flash(self, **firmware):
        (self.folder / "firmware.json").write_text(json.dumps(firmware))

    def run(self, *arguments):
        return mrc(*self.RUN, *arguments, cwd=self.folder)

    @contextmanager
    def stalled_run(self, *arguments):
        """A run that has reached the device. It is killed at the end."""
        self.flash(stall_at=1)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*MRC, *self.RUN, *arguments], cwd=self.folder, **quiet) as process:
            try:
                while not (self.folder / "stalled").exists():
                    assert process.poll() is None
                    time.sleep(0.02)
                yield
            finally:
                process.kill()
        (self.folder / "stalled").unlink()
