"""The agent's command line, for both `mrc agent --libmrc` and the bundle."""

from __future__ import annotations

import argparse
import sys

from mrc_conformance import __version__
from mrc_conformance.agents.libmrc import guardian
from mrc_conformance.agents.libmrc.settings import Settings, add_arguments
from mrc_conformance.agents.libmrc.verify import verify
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import printable


def run(given: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise UsageError("OCP's API needs Linux")
    if given.verify_abi is None:
        return guardian.serve(Settings.of(given))
    count, differences = verify(given.verify_abi)
    for difference in differences:
        print(printable(difference))
    if differences:
        print("The agent does not fit these headers; do not use it with their library.")
    else:
        print(f"All {count} sizes, offsets and constants agree.")
    return 1 if differences else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Serves mrc-conformance's device protocol on stdin and stdout."
    )
    parser.add_argument("--version", action="version", version=f"mrc-conformance {__version__}")
    add_arguments(parser)
    try:
        return run(parser.parse_args())
    except UsageError as error:
        print(printable(f"mrc agent: {error}"), file=sys.stderr)
        return 2
