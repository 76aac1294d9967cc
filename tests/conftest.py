import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARTWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which isn't distributed with the project."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("PARTWISE_SHARED", beside_checkout))
    if not folder.is_dir():
        unavailable(f"needs the reference data in {folder} (or set PARTWISE_SHARED)")
    return folder


@pytest.fixture
def logged(caplog):
    """pytest's caplog, attached to partwise's logger, which doesn't propagate."""
    logger = logging.getLogger("partwise")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)
