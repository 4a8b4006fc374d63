"""How the suite calls pytest, so that the user's own configuration and plugins have no effect."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from mrc_conformance import cases
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.interruption import hide_abandoned_hooks

ENVIRONMENT = {"PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
ARGUMENTS = (
    *("--noconftest", "--assert=plain", "--capture=no", "--tb=line", "-qq"),
    *(f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging", "stepwise")),
)


@contextmanager
def environment() -> Iterator[None]:
    saved = {name: os.environ.get(name) for name in ENVIRONMENT}
    os.environ.update(ENVIRONMENT)
    try:
        yield
    finally:
        for name, value in saved.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def own_cases() -> list[str]:
    """Returns the pytest arguments that find the suite's cases in this process."""
    root = Path(cases.__file__).parent
    return [str(root), "-c", str(root / "pytest.ini"), f"--rootdir={root}", f"--confcutdir={root}"]


def run_pytest(plugin: object, arguments: list[str], keyword: str) -> tuple[int, str]:
    """Returns pytest's exit status and its output, which matters only if pytest itself goes wrong."""
    said = io.StringIO()
    sys.unraisablehook = hide_abandoned_hooks
    with environment(), redirect_stdout(said), redirect_stderr(said):
        status = pytest.main([*arguments, *ARGUMENTS, "-k", f" {keyword}"], plugins=[plugin])
    if status == pytest.ExitCode.USAGE_ERROR:
        raise UsageError(said.getvalue().strip().removeprefix("ERROR: "))
    return status, said.getvalue()
