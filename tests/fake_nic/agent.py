"""The NIC, its library and the libmrc agent in one command, with the options of `mrc agent --interface`.

`tox -e live` runs it as the second device of a pair.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fake_nic.building import gcc_options

AGENT = [sys.executable, "-m", "mrc_conformance", "agent"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--interface", action="append", default=[])
    parser.add_argument("--fault", "--variant", dest="changes", action="append", default=[])
    given, quirks = parser.parse_known_args()
    if not (shutil.which("gcc") and Path("/usr/include/infiniband/verbs.h").exists()):
        print("the test library takes gcc and libibverbs-dev, so the reference stands in", file=sys.stderr)
        return 2 if os.environ.get("CI") else subprocess.call([*AGENT, *sys.argv[1:]])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["gcc", *gcc_options(Path(folder))], check=True)
        driver = [sys.executable, "-m", "fake_nic.driver", f"{folder}/nic", *given.interface, *quirks]
        driver += [f"--change={name}" for name in given.changes]
        with subprocess.Popen(driver, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as nic:
            nic.stdout.readline()
            agent = [*AGENT, "--libmrc", f"{folder}/libmrc.so"]
            return subprocess.call(agent, env=os.environ | {"FAKE_NIC": f"{folder}/nic"})


if __name__ == "__main__":
    sys.exit(main())
