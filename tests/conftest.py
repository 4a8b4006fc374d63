import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import rotation
from fake_nic.bed import build_library
from namespace import new_namespace

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", max_examples=5000, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_addoption(parser):
    parser.addoption(
        "--switch", choices=["linux", "ovs", "srv6"], help="leave out the other outside switches"
    )


def pytest_configure():
    # The workers inherit this, so a commit that is made meanwhile cannot set them at odds.
    chosen = os.environ["MRC_ROTATION"] = rotation.current()
    if not re.fullmatch(f"{rotation.EVERYTHING}|[0-9a-fA-F]+", chosen):
        raise pytest.UsageError(f"MRC_ROTATION must be {rotation.EVERYTHING} or a commit's hash")


def rotates(config):
    """Whoever names tests gets all of them."""
    named = config.option.keyword or config.option.markexpr or config.args_source is config.ArgsSource.ARGS
    return not named and rotation.current() != rotation.EVERYTHING


def pytest_terminal_summary(terminalreporter, config):
    if rotates(config):
        terminalreporter.line(
            f"Of the rotated tests this took the share of MRC_ROTATION={rotation.current()}; "
            f"MRC_ROTATION={rotation.EVERYTHING} takes every one."
        )


def pytest_collection_modifyitems(config, items):
    others = set(rotation.left_out(items, rotation.current()) if rotates(config) else ())
    if switch := config.option.switch:
        others |= {
            item for item in items for mark in item.iter_markers("xdist_group") if mark.args != (switch,)
        }
    config.hook.pytest_deselected(items=list(others))
    items[:] = sorted(
        (item for item in items if item not in others), key=lambda item: not item.get_closest_marker("early")
    )


@pytest.fixture(scope="session")
def shared():
    if "MRC_SHARED_DIR" not in os.environ:
        pytest.skip("MRC_SHARED_DIR does not name a folder of outside frames and captures")
    return Path(os.environ["MRC_SHARED_DIR"])


@pytest.fixture
def namespace():
    with new_namespace() as made:
        yield made


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"))
