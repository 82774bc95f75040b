"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REAL_DATA = os.environ.get("BEARINGBENCH_DATA")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep tests away from the user's cache, recordings and tracking server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEARINGBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("BEARINGBENCH_DATA", raising=False)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("set BEARINGBENCH_DATA to test on real recordings")
    return Path(REAL_DATA).resolve()
