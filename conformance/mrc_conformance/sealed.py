"""How the suite calls pytest, so that the user's own set-up has no say."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_conformance import cases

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
    """The arguments that find the cases in this process."""
    root = Path(cases.__file__).parent
    return [str(root), "-c", str(root / "pytest.ini"), f"--rootdir={root}", f"--confcutdir={root}"]
