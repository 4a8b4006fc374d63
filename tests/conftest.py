import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
