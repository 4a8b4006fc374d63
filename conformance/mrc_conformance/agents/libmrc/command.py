"""The agent's command line, for both `mrc agent --libmrc` and the bundle."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from mrc_conformance import __version__
from mrc_conformance.agents.libmrc import guardian, revisions
from mrc_conformance.agents.libmrc.api import Unfit
from mrc_conformance.agents.libmrc.settings import Settings, add_arguments
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import printable


def run(given: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise UsageError("OCP's API needs Linux")
    if given.headers and given.revision:
        raise UsageError("give --headers or --revision, and not both")
    return guardian.serve(Settings.of(given)) if given.verify_abi is None else _verify(given.verify_abi)


def _verify(headers: Path) -> int:
    try:
        api = revisions.of_headers(headers)
    except Unfit as cause:
        print(printable(f"No: {cause}."))
        return 1
    print(printable(f"The agent can drive a library with these headers, given --headers {headers}."))
    controller = [("the controller's capabilities", api.no_controller)] if api.no_controller else []
    for what, why in (*api.not_offered(), *controller):
        print(printable(f"Not offered: {what}: {why}."))
    return 0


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
